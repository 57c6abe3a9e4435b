//! Whether and when batches go to disk.

use std::path::PathBuf;
use std::time::Duration;

use super::ProducerSettings;
use crate::client::settings::ConfigError;

/// When a topic's batches go to the producer's [spool](crate::Builder::spool).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SpoolMode {
    /// Never.
    Off,
    /// When the cluster does not keep up, and when [`Topic::sync`](crate::Topic::sync) asks.
    #[default]
    Overflow,
    /// Always, before they are sent.
    Durable,
}

const LIMIT_MIN: usize = 64 << 10;

#[derive(Clone, Debug)]
pub(crate) struct SpoolSettings {
    pub directory: Option<PathBuf>,
    pub limit: usize,
    pub mode: Option<SpoolMode>,
    /// It can be far longer than any other time, since a spool outlasts its process.
    pub max_age: Option<Duration>,
}

impl Default for SpoolSettings {
    fn default() -> Self {
        Self { directory: None, limit: 1 << 30, mode: None, max_age: None }
    }
}

impl ProducerSettings {
    /// For the topics that have none of their own.
    pub fn spool_mode(&self) -> SpoolMode {
        self.spool.mode.unwrap_or(if self.spool.directory.is_some() { SpoolMode::Overflow } else { SpoolMode::Off })
    }

    pub(super) fn check_spool(&self) -> Result<(), ConfigError> {
        let contradiction = |setting, other, reason| Err(ConfigError::Contradiction { setting, other, reason });
        let Some(directory) = &self.spool.directory else {
            let mut modes = self.topics.values().filter_map(|own| own.spool_mode).chain(self.spool.mode);
            return match modes.any(|mode| mode != SpoolMode::Off) {
                true => contradiction("spool.mode", "spool.dir", "there is no directory to spool to".into()),
                false => Ok(()),
            };
        };
        if !cfg!(feature = "spool") {
            Err(ConfigError::invalid("spool.dir", directory.display(), "unset: kafring's `spool` feature is off"))
        } else if directory.as_os_str().is_empty() {
            Err(ConfigError::invalid("spool.dir", "", "the path of a directory"))
        } else if self.spool.limit < LIMIT_MIN {
            Err(ConfigError::invalid("spool.max.bytes", self.spool.limit, format!("at least {LIMIT_MIN}")))
        } else if self.spool.max_age.is_some_and(|age| age < Duration::from_millis(1)) {
            Err(ConfigError::invalid("spool.max.age.ms", "less than 1", "at least 1"))
        } else if self.transactional_id.is_some() {
            contradiction("spool.dir", "transactional.id", "a transaction cannot outlast its producer".into())
        } else if !self.is_idempotent() {
            let (other, reason) = self.why_not_idempotent();
            contradiction("spool.dir", other, format!("a spool needs idempotence, and {reason}"))
        } else {
            Ok(())
        }
    }
}
