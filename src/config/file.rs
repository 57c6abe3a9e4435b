//! Reads a properties file.

use std::path::Path;
use std::sync::Arc;

use encoding_rs::UTF_8;
use java_properties::{LineContent, PropertiesIter};

use super::{Property, foreign, logged, table};
use crate::client::settings::{ConfigError, read_at_most};

const PROPERTIES_MAX: usize = 1000;

pub(super) fn read(path: &Path) -> Result<Vec<Property>, ConfigError> {
    let unreadable = |reason| ConfigError::Unreadable { path: path.into(), reason };
    let bytes = read_at_most(path, 1).map_err(|error| unreadable(error.to_string()))?;
    parse(&UTF_8.decode(&bytes).0, path.into()).map_err(unreadable)
}

/// The errors quote nothing, because a line that is not a setting may be part of a password.
fn parse(text: &str, path: Arc<Path>) -> Result<Vec<Property>, String> {
    // The parser drops a last line that ends in a backslash, unless another follows.
    let text = text.replace("\r\n", "\n").replace('\r', "\n") + "\n";
    let lines: Vec<_> = text.lines().collect();
    let line_at = |number: usize| lines.get(number - 1).map_or("", |line| line.trim());
    let mut list = Vec::new();
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
        let line = match line.map_err(|error| error.line_number().unwrap_or(1)) {
            Ok(line) => line,
            // The parser reads escapes in comments too, and trips over `C:\users`.
            Err(number) if line_at(number).starts_with(['#', '!']) => continue,
            Err(number) => return Err(format!(r"line {number} has a bad \u escape; write a backslash as \\")),
        };
        let number = line.line_number();
        let LineContent::KVPair(name, value) = line.content() else { continue };
        if logged::is_frame(line_at(number)) {
            continue;
        }
        let property = Property::new(name, value, Some((path.clone(), number)));
        if !looks_like_a_setting(&property) {
            return Err(format!(r"line {number} is not name=value; to continue a line, make \ its last character"));
        }
        if value.contains(char::REPLACEMENT_CHARACTER) {
            return Err(format!(r"line {number} is not UTF-8; save the file in that encoding, or write \u00e9 for é"));
        }
        if list.len() == PROPERTIES_MAX {
            return Err(format!("it has more than {PROPERTIES_MAX} settings"));
        }
        list.push(property);
    }
    Ok(list)
}

fn looks_like_a_setting(Property { name, value, .. }: &Property) -> bool {
    let is_stray_word =
        value.is_empty() && !name.contains('.') && table::find(name).is_none() && !foreign::is_unused(name);
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        && !is_stray_word
}
