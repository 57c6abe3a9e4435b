//! What can be wrong with what a broker says.

/// No more of a broker's own words is kept, so that errors stay small.
const PRINTABLE_BYTES_MAX: usize = 512;

/// A message does not follow the protocol, for this reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Malformed(pub &'static str);

/// The broker speaks no version that we speak of the request with this key.
#[derive(Clone, Copy, Debug)]
pub(crate) struct UnsupportedApi(pub i16);

/// A broker's own words, cut short and made safe to print.
pub(crate) fn printable(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(PRINTABLE_BYTES_MAX)]).replace(char::is_control, " ")
}

#[cfg(test)]
#[test]
fn a_brokers_words_can_neither_forge_a_log_line_nor_steer_a_terminal() {
    assert_eq!(printable(b"no\nERROR \x1b[2J\xff"), "no ERROR  [2J\u{fffd}");
    assert_eq!(printable(&[b'x'; 100_000]).len(), PRINTABLE_BYTES_MAX);
}
