//! How other clients print their settings, so that such a listing can be used as it is.

use super::{Property, table};
use crate::client::settings::HIDDEN;

/// The lines that Java's log has above and below the settings.
pub(super) fn is_frame(line: &str) -> bool {
    let line = line.trim();
    line.ends_with("ProducerConfig values:") || line.starts_with("(org.apache.kafka.") && line.ends_with("Config)")
}

/// Java's `null`, or its empty list. What Java never logs that way may really be the word.
pub(super) fn is_unset(Property { name, value, .. }: &Property) -> bool {
    let is_never_null = matches!(name.as_str(), "client.id" | "bootstrap.servers")
        || table::find(name).is_some_and(|setting| setting.is_librdkafkas);
    matches!(value.as_str(), "null" | "[]") && !is_never_null
}

/// librdkafka lists the codec again among a topic's settings, where this leaves the producer's in force.
pub(super) fn is_inherited(Property { name, value, .. }: &Property) -> bool {
    value == "inherit" && table::main_name(name) == "compression.type"
}

/// What Java and librdkafka show in place of a secret.
pub(super) fn is_hidden(property: &Property) -> bool {
    [HIDDEN, "[redacted]"].contains(&property.value.as_str())
}
