//! Settings as names and text, the way that Kafka's other clients take them.

mod apply;
mod compound;
mod file;
mod foreign;
mod forms;
mod jaas;
mod listing;
mod table;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub(super) use compound::Qualifiers;
pub(crate) use file::read_at_most;

use super::ConfigError;

/// Settings by their Kafka names, as in a `client.properties` file.
///
/// Java's names and librdkafka's both work, each with its own units. A later setting beats an earlier one, also under
/// another of its names. Names and values are checked when a builder takes them.
///
/// ```
/// let mut properties = kafring::Properties::new();
/// properties.set("linger.ms", "20").set("queue.buffering.max.ms", "0.5");
/// assert_eq!(properties.get("linger.ms"), Some("0.5"));
/// ```
#[derive(Clone, Default)]
pub struct Properties {
    entries: Vec<Entry>,
}

#[derive(Clone)]
struct Entry {
    name: String,
    value: String,
    /// The file and line, if it came from one.
    place: Option<(Arc<Path>, usize)>,
}

impl Properties {
    /// No settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a file in Java's properties format, as UTF-8 or, with a byte order mark, UTF-16.
    ///
    /// # Errors
    /// If the file cannot be read, is over 1 MiB or 1,000 settings, or has a line that is not a setting.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        file::read(path.as_ref()).map(|entries| Self { entries })
    }

    /// Adds a setting. White space around the name and the value is dropped, as in a file.
    pub fn set(&mut self, name: impl AsRef<str>, value: impl ToString) -> &mut Self {
        self.entries.push(Entry::new(name.as_ref(), &value.to_string(), None));
        self
    }

    /// The last value given to this setting, under any of its names.
    pub fn get(&self, name: &str) -> Option<&str> {
        let name = table::main_name(name);
        self.entries.iter().rfind(|entry| table::main_name(&entry.name) == name).map(|entry| entry.value.as_str())
    }

    /// Every setting with its other names, values, default and meaning, as Markdown tables.
    pub fn reference() -> String {
        listing::reference()
    }
}

/// Shows names only, since any value may be a secret.
impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.entries.iter().map(|entry| &entry.name)).finish()
    }
}

impl Entry {
    fn new(name: &str, value: &str, place: Option<(Arc<Path>, usize)>) -> Self {
        Self { name: name.trim().into(), value: value.trim().into(), place }
    }

    /// Adds the file and line to an error about this entry.
    fn locate(&self, error: ConfigError) -> ConfigError {
        match &self.place {
            Some((path, line)) => ConfigError::InFile { path: path.to_path_buf(), line: *line, error: Box::new(error) },
            None => error,
        }
    }
}
