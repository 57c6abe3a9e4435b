//! The `-D` and `-K` delimiters, written with kcat's escapes.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use memchr::memmem::Finder;

/// One or more bytes.
#[derive(Clone, Debug)]
pub struct Delimiter(Finder<'static>);

impl Delimiter {
    /// Reads `\n`, `\r`, `\t`, `\0`, `\\` and `\xNN`. Any other backslash stands for itself.
    pub fn parse(text: OsString) -> Result<Self, &'static str> {
        let mut bytes = Vec::new();
        let mut rest = text.as_bytes();
        while let Some(&first) = rest.first() {
            let (byte, length) = match rest {
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b'r', ..] => (b'\r', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', b'0', ..] => (0, 2),
                [b'\\', b'\\', ..] => (b'\\', 2),
                [b'\\', b'x', after @ ..] => {
                    let digits = after.iter().take(2).map_while(|&digit| char::from(digit).to_digit(16));
                    let (byte, length) = digits.fold((0, 2), |(byte, length), digit| (byte * 16 + digit, length + 1));
                    if length == 2 {
                        return Err(r"\x needs hexadecimal digits, as in \x1f");
                    }
                    (byte as u8, length)
                }
                _ => (first, 1),
            };
            bytes.push(byte);
            rest = &rest[length..];
        }
        if bytes.is_empty() { Err("a delimiter cannot be empty") } else { Ok(Self(Finder::new(&bytes).into_owned())) }
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.needle()
    }

    pub fn find(&self, bytes: &[u8]) -> Option<usize> {
        self.0.find(bytes)
    }

    /// What stands before and after the first delimiter.
    pub fn split_once<'a>(&self, bytes: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        self.find(bytes).map(|at| (&bytes[..at], &bytes[at + self.bytes().len()..]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_escapes() {
        let cases: [(&str, &[u8]); 6] = [
            (r"\r\n\t\0", b"\r\n\t\0"),
            (r"\x1f\xFFa", b"\x1f\xffa"),
            (r"\x1;", b"\x01;"),
            (r"\\n", br"\n"),
            (r"a\q\", br"a\q\"),
            ("§§", "§§".as_bytes()),
        ];
        for (text, bytes) in cases {
            assert_eq!(Delimiter::parse(text.into()).unwrap().bytes(), bytes, "{text}");
        }
    }

    #[test]
    fn refuses_what_cannot_delimit() {
        for text in ["", r"\x", r"\xzz"] {
            assert!(Delimiter::parse(text.into()).is_err(), "{text}");
        }
    }
}
