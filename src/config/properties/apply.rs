//! Turns properties into typed settings.

use std::collections::HashSet;

use super::compound::Codec;
use super::foreign::{self, Ignored};
use super::forms::Form;
use super::table::{self, Refusal, Setting, TOPIC_CODEC_PREFIX};
use super::{Entry, Properties};
use crate::config::{Config, ConfigError, KeyHash};

/// What the user should hear of settings that were accepted.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Remarks<'a> {
    pub unused: Vec<&'a str>,
    pub unknown: Vec<&'a str>,
    /// A name that suggests that librdkafka has been placing this user's keys, with another hash.
    pub librdkafka_name: Option<&'a str>,
}

impl Config {
    pub fn apply(&mut self, properties: &Properties) -> Result<(), ConfigError> {
        let Remarks { unused, unknown, librdkafka_name } = self.apply_quietly(properties)?;
        if !unused.is_empty() {
            tracing::info!("ignoring settings that kafring has no use for: {}", unused.join(", "));
        }
        if !unknown.is_empty() {
            tracing::warn!("ignoring unknown settings: {}", unknown.join(", "));
        }
        if let Some(name) = librdkafka_name {
            tracing::warn!(
                "{name} is librdkafka's name, but kafring hashes keys as Java does, so they will land on other \
                 partitions. Set partitioner=consistent_random to keep them in place, or murmur2_random for Java's way"
            );
        }
        Ok(())
    }

    pub(super) fn apply_quietly<'a>(&mut self, properties: &'a Properties) -> Result<Remarks<'a>, ConfigError> {
        let entries = last_of_each(&properties.entries);
        let mut remarks = Remarks::default();
        for entry in &entries {
            self.apply_entry(entry, &mut remarks).map_err(|error| entry.locate(error))?;
        }
        // A range is checked in one place, which knows no lines. What these entries did not set can still change.
        if let Err(ConfigError::Invalid { setting, allowed, .. }) = self.check_ranges()
            && let Some(entry) = entries.iter().find(|entry| table::main_name(&entry.name) == setting)
        {
            return Err(entry.locate(ConfigError::invalid(&entry.name, &entry.value, allowed)));
        }
        let names = || entries.iter().map(|entry| entry.name.as_str());
        let is_partitioner = |name| matches!(table::main_name(name), "partitioner" | "partitioner.class");
        if self.key_hash == KeyHash::default() && !names().any(is_partitioner) {
            remarks.librdkafka_name = names().find(|name| foreign::is_librdkafkas(name));
        }
        Ok(remarks)
    }

    fn apply_entry<'a>(&mut self, entry: &'a Entry, remarks: &mut Remarks<'a>) -> Result<(), ConfigError> {
        let Entry { name, value, .. } = entry;
        if name.ends_with(".location") && value.contains("-----BEGIN") {
            // Taken as a path, a key would show in errors and dumps.
            return Err(ConfigError::unusable(name, "it takes a path; inline PEM has settings of its own"));
        }
        if let Some(Setting { access, .. }) = table::find(name) {
            return (access.write)(self, value).map_err(|refusal| match refusal {
                Refusal::NotAllowed => ConfigError::invalid(name, value, (access.allowed)()),
                Refusal::Because(reason) => ConfigError::unusable(name, reason),
            });
        }
        if let Some(topic) = name.strip_prefix(TOPIC_CODEC_PREFIX).filter(|topic| !topic.is_empty()) {
            let codec = Codec::parse(value).ok_or_else(|| ConfigError::invalid(name, value, Codec::allowed()))?;
            self.topic_compression.insert(topic.into(), self.with_level(codec));
            return Ok(());
        }
        match foreign::judge(entry)? {
            Ignored::Known => remarks.unused.push(name),
            Ignored::Unknown => remarks.unknown.push(name),
        }
        Ok(())
    }
}

/// Drops the entries that a later one beats, so that a flag can mend a value in a file that would be refused.
fn last_of_each(entries: &[Entry]) -> Vec<&Entry> {
    let mut seen = HashSet::new();
    let mut last: Vec<_> = entries.iter().rev().filter(|entry| seen.insert(table::main_name(&entry.name))).collect();
    last.reverse();
    last
}
