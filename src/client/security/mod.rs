//! What a connection needs to prove who it is and to check the broker: certificates, passwords and tokens.
//!
//! [`Credentials`] read files, call the user's code and take locks, so connections use them only in blocking tasks.
//! What they hand back has no I/O and no clock of its own.

pub(crate) mod sasl;
#[cfg(feature = "tls")]
pub(crate) mod tls;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::client::settings::{ClientSettings, ConfigError, Secret};

/// One client's secrets, shared by all its connections.
#[derive(Clone)]
pub(crate) struct Credentials {
    #[cfg(feature = "tls")]
    pub certificates: Option<Arc<tls::Certificates>>,
    pub login: Option<Arc<sasl::Login>>,
}

impl Credentials {
    /// Loads the certificates, so that a bad file is an error before anything starts.
    pub fn new(settings: &ClientSettings) -> Result<Self, ConfigError> {
        let login = settings.security.sasl().map(|sasl| sasl::Login::new(sasl, settings.connection.setup_timeout));
        Ok(Self {
            #[cfg(feature = "tls")]
            certificates: settings.security.tls().map(tls::Certificates::load).transpose()?.map(Arc::new),
            login: login.transpose()?.map(Arc::new),
        })
    }

    pub fn set_password(&self, username: String, password: Secret) -> Result<(), ConfigError> {
        let none = || ConfigError::unusable("security.protocol", "it has no SASL, so there is no password to change");
        self.login.as_ref().ok_or_else(none)?.set_credentials(username, password)
    }
}

/// Every value under these locks is replaced whole, so a panic cannot leave one half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
