//! Reads `ssl.cipher.suites`, which holds IANA's names for Java, and a list in OpenSSL's form for librdkafka.

use rustls::SupportedCipherSuite;
use rustls::crypto::ring::ALL_CIPHER_SUITES;

use crate::client::settings::ConfigError;

/// For each part of an IANA name, OpenSSL's words for the suites that have it.
const GROUPS: &[(&str, &[&str])] = &[
    ("_ECDHE_", &["ALL", "DEFAULT", "HIGH", "TLSv1.2", "ECDH", "ECDHE", "EECDH", "kECDHE", "kEECDH"]),
    ("_RSA_", &["aRSA"]),
    ("_ECDSA_", &["aECDSA", "ECDSA"]),
    ("_GCM_", &["AES", "AESGCM", "FIPS"]),
    ("_AES_128_", &["AES128"]),
    ("_AES_256_", &["AES256"]),
    ("_CHACHA20_", &["CHACHA20"]),
];

/// The suites to offer, in our own order. Names of suites that rustls lacks select nothing.
pub(super) fn choose(lists: &[String]) -> Result<Vec<SupportedCipherSuite>, ConfigError> {
    let mut suites = ALL_CIPHER_SUITES.to_vec();
    // AES-128 is the cheapest per byte, and what browsers put first.
    suites.sort_by_key(|suite| !iana_name(suite).contains("AES_128"));
    let rules: Vec<_> = lists.iter().flat_map(|list| list.split([':', ' '])).filter(|rule| !rule.is_empty()).collect();
    if rules.is_empty() {
        return Ok(suites);
    }
    let (mut chosen, others): (Vec<_>, Vec<_>) = suites.into_iter().partition(|suite| is_chosen(suite, &rules));
    if chosen.is_empty() {
        let known: Vec<_> = others.iter().map(iana_name).collect();
        let allowed = format!("some of {}, by these names or OpenSSL's", known.join(", "));
        return Err(ConfigError::invalid("ssl.cipher.suites", lists.join(","), allowed));
    }
    // OpenSSL's list is about TLS 1.2, and leaves the suites of 1.3 alone.
    if !rules.iter().any(|rule| rule.to_ascii_uppercase().starts_with("TLS_")) {
        chosen.splice(..0, others.into_iter().filter(|suite| suite.tls13().is_some()));
    }
    Ok(chosen)
}

/// A rule adds suites. After `-` it takes them out, and after `!` for good.
fn is_chosen(suite: &SupportedCipherSuite, rules: &[&str]) -> bool {
    let iana = iana_name(suite);
    let groups = GROUPS.iter().filter(|(part, _)| suite.tls13().is_none() && iana.contains(part));
    let openssl = openssl_name(&iana);
    let words: Vec<&str> = groups.flat_map(|(_, words)| words.iter().copied()).chain([&*iana, &*openssl]).collect();
    let covers = |rule: &str| rule.split('+').all(|part| words.iter().any(|word| word.eq_ignore_ascii_case(part)));
    let is_banned = rules.iter().any(|rule| rule.strip_prefix('!').is_some_and(covers));
    // A security level or a sorting may follow, as in `DEFAULT@SECLEVEL=1`.
    let mut rules = rules.iter().filter_map(|rule| rule.split('@').next());
    let last = rules.rfind(|rule| covers(rule.strip_prefix('-').unwrap_or(rule)));
    !is_banned && last.is_some_and(|rule| !rule.starts_with('-'))
}

fn iana_name(suite: &SupportedCipherSuite) -> String {
    suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_")
}

/// The suites of TLS 1.3 have only the one name.
fn openssl_name(iana: &str) -> String {
    let Some((key, cipher)) = iana.trim_start_matches("TLS_").split_once("_WITH_") else { return iana.into() };
    format!("{key}_{}", cipher.replace("AES_", "AES").replace("1305_SHA256", "1305")).replace('_', "-")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(list: &str) -> Result<Vec<String>, ConfigError> {
        let lists: Vec<_> = list.split(',').map(String::from).collect();
        Ok(choose(&lists)?.iter().map(|suite| openssl_name(&iana_name(suite))).collect())
    }

    #[test]
    fn a_list_in_openssls_form_limits_only_tls_1_2() {
        for (list, expected) in [
            ("ECDHE-RSA-AES256-GCM-SHA384:AES256-SHA", "ECDHE-RSA-AES256-GCM-SHA384"),
            ("ecdhe-ecdsa-chacha20-poly1305", "ECDHE-ECDSA-CHACHA20-POLY1305"),
            ("EECDH+aRSA+AESGCM", "ECDHE-RSA-AES128-GCM-SHA256 ECDHE-RSA-AES256-GCM-SHA384"),
            ("HIGH:!aNULL:!RSA:!AES:!ECDSA:AES:+aRSA:@STRENGTH", "ECDHE-RSA-CHACHA20-POLY1305"),
            ("DEFAULT@SECLEVEL=1 -aRSA -AES AES128+aRSA", "ECDHE-RSA-AES128-GCM-SHA256 ECDHE-ECDSA-CHACHA20-POLY1305"),
        ] {
            let names = chosen(list).unwrap();
            assert!(names[..3].iter().all(|name| name.starts_with("TLS_")), "{list}: {names:?}");
            assert_eq!(names[3..].join(" "), expected, "{list}");
        }
    }

    #[test]
    fn ianas_names_limit_both_versions() {
        let names = chosen("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_RSA_WITH_AES_128_CBC_SHA").unwrap();
        assert_eq!(names, ["ECDHE-RSA-AES128-GCM-SHA256"]);
        assert_eq!(chosen("TLS_AES_256_GCM_SHA384").unwrap(), ["TLS_AES_256_GCM_SHA384"]);
    }

    #[test]
    fn a_list_that_leaves_nothing_is_told_what_there_is() {
        for list in ["AES256-SHA", "TLS_RSA_WITH_AES_128_CBC_SHA", "ALL:!ECDHE"] {
            assert!(chosen(list).unwrap_err().to_string().contains("some of TLS_AES_128_GCM_SHA256"), "{list}");
        }
    }
}
