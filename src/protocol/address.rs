//! A broker's host and port.

use std::fmt;

const DEFAULT_PORT: u16 = 9092;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Address {
    /// A name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Reads a list of `host`, `host:port` or `[v6]:port`, each perhaps behind a `PROTOCOL://`. An error is the part
    /// that cannot be read.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, &str> {
        let entries = list.split([',', ' ', '\t']).filter(|entry| !entry.is_empty());
        let addresses = entries.map(|entry| Self::parse(entry).ok_or(entry)).collect::<Result<Vec<_>, _>>()?;
        if addresses.is_empty() { Err(list) } else { Ok(addresses) }
    }

    /// An address that a broker gave, unless it cannot be one.
    pub fn advertised(host: &str, port: i32) -> Option<Self> {
        let port = u16::try_from(port).ok().filter(|&port| port != 0)?;
        let is_host = (1..=255).contains(&host.len()) && !host.contains(char::is_control);
        is_host.then(|| Self { host: host.trim_matches(['[', ']']).into(), port })
    }

    fn parse(entry: &str) -> Option<Self> {
        let entry = entry.split_once("://").map_or(entry, |(_, rest)| rest);
        let (host, port) = match entry.strip_prefix('[') {
            Some(bracketed) => bracketed.split_once(']')?,
            None => entry.split_at(entry.find(':').unwrap_or(entry.len())),
        };
        let port = if port.is_empty() { DEFAULT_PORT } else { port.strip_prefix(':')?.parse().ok()? };
        let is_host = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:%".contains(c));
        (is_host && port != 0).then(|| Self { host: host.into(), port })
    }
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
        let list = Address::parse_list("a:1, SSL://b.example:2,[::1]:3,c,[fe80::1]").unwrap();
        let shown: Vec<_> = list.iter().map(Address::to_string).collect();
        assert_eq!(shown, ["a:1", "b.example:2", "[::1]:3", "c:9092", "[fe80::1]:9092"]);
    }

    #[test]
    fn an_advertised_host_cannot_carry_control_characters_into_a_log() {
        assert_eq!(Address::advertised("[::1]", 9092).unwrap().to_string(), "[::1]:9092");
        assert_eq!(Address::advertised("kafka\nERROR", 9092), None);
    }
}
