//! Reads a properties file into entries.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use encoding_rs::UTF_8;
use java_properties::{LineContent, PropertiesIter};

use super::{ConfigError, Entry};

const ENTRIES_MAX: usize = 1000;

pub(super) fn read(path: &Path) -> Result<Vec<Entry>, ConfigError> {
    let unreadable = |reason| ConfigError::Unreadable { path: path.into(), reason };
    let bytes = read_at_most(path, 1).map_err(|error| unreadable(error.to_string()))?;
    parse(&UTF_8.decode(&bytes).0, path.into()).map_err(unreadable)
}

/// Reads a whole file, or refuses it quickly if it is too large or has no end.
pub(crate) fn read_at_most(path: &Path, mebibytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let limit = mebibytes << 20;
    if File::open(path)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!("it is larger than {mebibytes} MiB")));
    }
    Ok(bytes)
}

/// The errors quote nothing, because a line that is not a setting may be part of a password.
fn parse(text: &str, path: Arc<Path>) -> Result<Vec<Entry>, String> {
    // The parser drops a last line that ends in a backslash, unless another follows.
    let text = text.replace("\r\n", "\n").replace('\r', "\n") + "\n";
    let lines: Vec<_> = text.lines().collect();
    let is_comment = |number: usize| lines.get(number - 1).is_some_and(|line| line.trim().starts_with(['#', '!']));
    let mut entries = Vec::new();
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
        let line = match line.map_err(|error| error.line_number().unwrap_or(1)) {
            Ok(line) => line,
            // The parser reads escapes in comments too, and trips over `C:\users`.
            Err(number) if is_comment(number) => continue,
            Err(number) => return Err(format!(r"line {number} has a bad \u escape; write a backslash as \\")),
        };
        let number = line.line_number();
        let LineContent::KVPair(name, value) = line.content() else { continue };
        let entry = Entry::new(name, value, Some((path.clone(), number)));
        if !looks_like_a_setting(&entry) {
            return Err(format!(r"line {number} is not name=value; to continue a line, make \ its last character"));
        }
        if value.contains(char::REPLACEMENT_CHARACTER) {
            return Err(format!("line {number} is not UTF-8; save the file in that encoding"));
        }
        if entries.len() == ENTRIES_MAX {
            return Err(format!("it has more than {ENTRIES_MAX} settings"));
        }
        entries.push(entry);
    }
    Ok(entries)
}

fn looks_like_a_setting(Entry { name, value, .. }: &Entry) -> bool {
    let is_stray_word = value.is_empty() && !name.contains('.') && super::table::find(name).is_none();
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        && !is_stray_word
}
