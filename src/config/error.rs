//! What can be wrong with the settings.

/// A setting that cannot be used. Settings go by their Kafka names.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// A value is malformed or out of range.
    #[error("{setting} cannot be {value:?}: it must be {allowed}")]
    #[non_exhaustive]
    Invalid {
        /// The setting's name.
        setting: String,
        /// The value that was given.
        value: String,
        /// What it may be.
        allowed: String,
    },
    /// Two settings rule each other out.
    #[error("{setting} contradicts {other}: {reason}")]
    #[non_exhaustive]
    Contradiction {
        /// One of the settings.
        setting: &'static str,
        /// The other.
        other: &'static str,
        /// Why they cannot both hold.
        reason: String,
    },
}

impl ConfigError {
    pub(crate) fn invalid(setting: &str, value: impl ToString, allowed: impl Into<String>) -> Self {
        Self::Invalid { setting: setting.into(), value: value.to_string(), allowed: allowed.into() }
    }
}
