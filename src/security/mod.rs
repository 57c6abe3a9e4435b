//! What a connection needs to prove who it is and to check the broker: certificates, passwords and tokens.
//!
//! A [`Keyring`] reads files, calls the user's code and takes locks, so connections use it only in errands. What it
//! hands back has no I/O and no clock of its own.

pub(crate) mod sasl;
#[cfg(feature = "tls")]
pub(crate) mod tls;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::config::{Config, ConfigError};

/// One producer's secrets, shared by all its connections. The default has none, for plaintext.
#[derive(Clone, Default)]
pub(crate) struct Keyring {
    #[cfg(feature = "tls")]
    pub certificates: Option<Arc<tls::Certificates>>,
    pub login: Option<Arc<sasl::Login>>,
}

impl Keyring {
    /// Loads the certificates, so that a bad file is an error before anything starts.
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let login = config.security.sasl().map(|sasl| sasl::Login::new(sasl, config.connection_setup_timeout));
        Ok(Self {
            #[cfg(feature = "tls")]
            certificates: config.security.tls().map(tls::Certificates::load).transpose()?.map(Arc::new),
            login: login.transpose()?.map(Arc::new),
        })
    }
}

/// Every value under these locks is replaced whole, so a panic cannot leave one half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
