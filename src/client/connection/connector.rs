//! Makes one client's connections, and holds what they share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::cluster_id::ClusterId;
use super::{Channel, Connection, ListenerHints, SaslSession, State};
use crate::client::security::Credentials;
use crate::client::settings::{ClientSettings, ConfigError, ConnectionSettings};
use crate::protocol::Address;
use crate::runtime::SocketId;

#[derive(Clone)]
pub(crate) struct Connector {
    settings: Arc<ConnectionSettings>,
    pub credentials: Credentials,
    pub cluster_id: ClusterId,
    connections_made: Arc<AtomicU64>,
}

impl Connector {
    pub fn new(settings: &ClientSettings) -> Result<Self, ConfigError> {
        let (credentials, cluster_id) = (Credentials::new(settings)?, ClusterId::default());
        let settings = ConnectionSettings { max_idle: settings.max_idle(), ..settings.connection.clone() };
        Ok(Self { settings: Arc::new(settings), credentials, cluster_id, connections_made: Arc::default() })
    }

    /// A connection that is down. `index` is what its owner finds it by, in the [`SocketId`] of an event.
    pub fn connection(&self, index: usize, address: Address, rng: &mut fastrand::Rng) -> Connection {
        Connection {
            connector: self.clone(),
            address,
            state: State::Down { retry_at: None },
            channel: Channel::new(self.settings.clone(), SocketId { connection: index, attempt: 0 }),
            sasl: SaslSession::new(self.credentials.login.clone()),
            deadline: None,
            failures: 0,
            hints: ListenerHints::default(),
            rng: rng.fork(),
        }
    }

    /// How often one has become ready.
    pub fn connections_made(&self) -> u64 {
        self.connections_made.load(Ordering::Relaxed)
    }

    pub(super) fn count_connection(&self) {
        self.connections_made.fetch_add(1, Ordering::Relaxed);
    }
}
