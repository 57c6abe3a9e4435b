//! The settings that every client has, with their defaults and ranges.

mod aws;
mod error;
mod event_hubs;
mod file;
mod kerberos;
mod oauth;
mod sasl;
mod security;
mod tls;

use std::time::Duration;

pub(crate) use aws::Aws;
pub use error::ConfigError;
pub(crate) use error::{likely_slip, needs_feature, shortened, within};
pub(crate) use file::read_at_most;
pub(crate) use kerberos::Kerberos;
#[cfg(feature = "oidc")]
pub(crate) use oauth::Assertion;
pub(crate) use oauth::{Algorithm, Endpoint, Grant, HttpUrl, Oauth, TokenMethod};
pub(crate) use sasl::Mechanism;
pub use sasl::{Sasl, Token};
pub(crate) use security::{HIDDEN, Secret, Security, SecurityProtocol};
pub use tls::Tls;
pub(crate) use tls::{Source, TlsVersion};

use crate::protocol::Address;

/// What "for ever", and any other longer time, becomes. Kafka counts in 32-bit milliseconds, and the bound also keeps
/// every deadline from overflowing.
pub(crate) const DURATION_MAX: Duration = Duration::from_millis(i32::MAX as u64);

/// A backoff of 0 would never grow, and a dead broker would be dialled in a loop.
const BACKOFF_MIN: Backoff = Backoff { first: Duration::from_millis(1), max: Duration::from_millis(20) };

/// Methods of a builder, each of which stores one value in its `settings`.
macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($value:ident: $type:ty) => $($field:ident).+ = $stored:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $value: $type) -> Self {
            self.settings.$($field).+ = $stored;
            self
        }
    )*};
}
pub(crate) use setters;

#[derive(Clone, Debug)]
pub(crate) struct ClientSettings {
    pub bootstrap_servers: String,
    pub metadata_max_age: Duration,
    pub auto_create_topics: bool,
    pub pushes_metrics: bool,
    pub retry_backoff: Backoff,
    pub connection: ConnectionSettings,
    pub security: Security,
}

#[derive(Clone, Debug)]
pub(crate) struct ConnectionSettings {
    pub client_id: String,
    pub max_in_flight: usize,
    pub request_timeout: Duration,
    pub setup_timeout: Duration,
    pub max_idle: Duration,
    pub checks_cluster: bool,
    pub reconnect_backoff: Backoff,
}

impl ClientSettings {
    pub fn new(bootstrap_servers: String) -> Self {
        Self {
            bootstrap_servers,
            metadata_max_age: Duration::from_secs(300),
            auto_create_topics: true,
            pushes_metrics: true,
            retry_backoff: Backoff { first: Duration::from_millis(100), max: Duration::from_secs(1) },
            connection: ConnectionSettings {
                client_id: "kafring".into(),
                max_in_flight: 5,
                request_timeout: Duration::from_secs(30),
                setup_timeout: Duration::from_secs(10),
                max_idle: Duration::from_secs(540),
                checks_cluster: true,
                reconnect_backoff: Backoff { first: Duration::from_millis(50), max: Duration::from_secs(1) },
            },
            security: Security::default(),
        }
    }

    pub fn bootstrap_addresses(&self) -> Result<Vec<Address>, ConfigError> {
        Address::parse_list(&self.bootstrap_servers)
            .map_err(|entry| ConfigError::invalid("bootstrap.servers", entry, "a list like host:9092,[::1]:9093"))
    }

    pub fn check_ranges(&self) -> Result<(), ConfigError> {
        let connection = &self.connection;
        within("max.in.flight.requests.per.connection", connection.max_in_flight, 1..=i32::MAX as usize)?;
        if connection.client_id.len() > 255 {
            return Err(ConfigError::invalid("client.id", &connection.client_id, "at most 255 bytes long"));
        }
        check_durations([
            ("retry.backoff.ms", 0, self.retry_backoff.first),
            ("retry.backoff.max.ms", 0, self.retry_backoff.max),
            ("reconnect.backoff.ms", 0, connection.reconnect_backoff.first),
            ("reconnect.backoff.max.ms", 0, connection.reconnect_backoff.max),
            ("metadata.max.age.ms", 0, self.metadata_max_age),
            ("request.timeout.ms", 1, connection.request_timeout),
            ("socket.connection.setup.timeout.ms", 1, connection.setup_timeout),
            ("connections.max.idle.ms", 1, connection.max_idle),
        ])
    }
}

/// Each row is a setting's name, the fewest milliseconds that it may have, and its value.
pub(crate) fn check_durations<const N: usize>(rows: [(&str, u64, Duration); N]) -> Result<(), ConfigError> {
    rows.into_iter().try_for_each(|(name, min, value)| match value < Duration::from_millis(min) {
        true => Err(ConfigError::invalid(name, format!("{value:?}"), format!("at least {min} ms"))),
        false => within(name, value, Duration::ZERO..=DURATION_MAX),
    })
}

/// A pause that doubles with each failure.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Backoff {
    pub first: Duration,
    pub max: Duration,
}

impl Backoff {
    /// The pause after `failures` in a row, a fifth more or less at random so that clients do not return in step.
    pub fn pause(&self, failures: u32, rng: &mut fastrand::Rng) -> Duration {
        let (first, max) = (self.first.max(BACKOFF_MIN.first), self.max.max(BACKOFF_MIN.max));
        let doubled = first.saturating_mul(1 << failures.saturating_sub(1).min(20));
        doubled.min(max.max(first)).mul_f64(0.8 + 0.4 * rng.f64())
    }
}

#[cfg(test)]
#[test]
fn names_the_bootstrap_server_that_is_wrong() {
    for entry in ["", "[]", "a:", "a:0", "a:70000", "a:1:2", "[::1", "a/b:1", "[::1]9"] {
        let message = ClientSettings::new(entry.into()).bootstrap_addresses().unwrap_err().to_string();
        assert!(message.starts_with(&format!("bootstrap.servers cannot be {entry:?}")), "{message}");
    }
}
