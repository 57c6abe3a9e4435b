//! A broker's host and port.

use std::fmt;
use std::net::Ipv6Addr;

const DEFAULT_PORT: u16 = 9092;
const HOST_BYTES_MAX: usize = 255;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Address {
    /// A name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Reads a list of `host`, `host:port` or `[v6]:port`, each perhaps behind a `PROTOCOL://`. It may be in quotes or
    /// brackets, as programs print lists. An error is the part that cannot be read.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, &str> {
        let is_one_ipv6 = |inner: &str| inner.split([']', '%']).next().is_some_and(is_ipv6);
        let inner = list.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let entries = inner.filter(|inner| !is_one_ipv6(inner)).unwrap_or(list);
        let entries =
            entries.split(|c: char| c.is_whitespace() || ",;\"'".contains(c)).filter(|entry| !entry.is_empty());
        let addresses = entries.map(|entry| Self::parse(entry).ok_or(entry)).collect::<Result<Vec<_>, _>>()?;
        if addresses.is_empty() { Err(list) } else { Ok(addresses) }
    }

    /// An address that a broker gave, unless it cannot be one.
    pub fn advertised(host: &str, port: i32) -> Option<Self> {
        let port = u16::try_from(port).ok().filter(|&port| port != 0)?;
        let is_host = (1..=HOST_BYTES_MAX).contains(&host.len()) && !host.contains(char::is_control);
        is_host.then(|| Self { host: host.trim_matches(['[', ']']).into(), port })
    }

    fn parse(entry: &str) -> Option<Self> {
        let entry = entry.split_once("://").map_or(entry, |(_, rest)| rest);
        // librdkafka names a broker `host:9092/1`, and a URL may end in a slash.
        let entry = entry.split_once('/').filter(|(_, path)| !path.contains(':')).map_or(entry, |(before, _)| before);
        let (host, port) = match (entry.strip_prefix('['), entry.rsplit_once(':')) {
            (Some(bracketed), _) => bracketed.split_once(']')?,
            // Without brackets, Java takes `::1:9092` and librdkafka `::1`.
            (None, Some((host, port))) if is_ipv6(host) && port.len() >= 4 && port.parse::<u16>().is_ok() => {
                entry.split_at(host.len())
            }
            _ if is_ipv6(entry) => (entry, ""),
            (None, Some(("", _))) => ("localhost", entry),
            _ => entry.split_at(entry.find(':').unwrap_or(entry.len())),
        };
        let port = if port.is_empty() { DEFAULT_PORT } else { port.strip_prefix(':')?.parse().ok()? };
        let is_host = (1..=HOST_BYTES_MAX).contains(&host.len())
            && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:%".contains(c));
        (is_host && port != 0).then(|| Self { host: host.into(), port })
    }
}

fn is_ipv6(text: &str) -> bool {
    text.parse::<Ipv6Addr>().is_ok()
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_forms_that_other_clients_accept() {
        for (list, expected) in [
            ("a:1, SSL://b.example:2,[::1]:3,c,[fe80::1]", "a:1 b.example:2 [::1]:3 c:9092 [fe80::1]:9092"),
            ("a:1,\r\n\tb:2,\u{a0}c:3,\n", "a:1 b:2 c:3"),
            ("a:1;b:2", "a:1 b:2"),
            ("[a:1, b:2]", "a:1 b:2"),
            ("[a]", "a:9092"),
            (r#"["a:1", "b:2"]"#, "a:1 b:2"),
            ("'a:1,b:2'", "a:1 b:2"),
            ("[[::1]:1, [::2]:2]", "[::1]:1 [::2]:2"),
            ("[::1]", "[::1]:9092"),
            ("[::1]:1,[::2]", "[::1]:1 [::2]:9092"),
            (
                "::1,::1:9093,fe80::1:2,0:0:0:0:0:0:0:1:19092",
                "[::1]:9092 [::1]:9093 [fe80::1:2]:9092 [0:0:0:0:0:0:0:1]:19092",
            ),
            (":9093", "localhost:9093"),
            ("sasl_ssl://a:1/bootstrap,b:2/2,PLAINTEXT://c:3/", "a:1 b:2 c:3"),
        ] {
            let shown: Vec<_> = Address::parse_list(list).unwrap().iter().map(Address::to_string).collect();
            assert_eq!(shown.join(" "), expected, "{list:?}");
        }
    }

    #[test]
    fn an_advertised_host_cannot_carry_control_characters_into_a_log() {
        assert_eq!(Address::advertised("[::1]", 9092).unwrap().to_string(), "[::1]:9092");
        assert_eq!(Address::advertised("kafka\nERROR", 9092), None);
    }
}
