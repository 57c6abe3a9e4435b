//! The methods that set and change a producer's security.

use super::{Builder, Producer};
use crate::config::{ConfigError, Sasl, Secret, Tls};
use crate::error::Error;

impl Builder {
    /// Encrypts every connection. This replaces all `ssl.*` settings so far, and adds TLS to `security.protocol`.
    pub fn tls(mut self, tls: Tls) -> Self {
        self.config.security.use_tls(tls);
        self
    }

    /// Authenticates every connection. This replaces the mechanism and the credentials set so far, and adds SASL to
    /// `security.protocol`.
    pub fn sasl(mut self, sasl: Sasl) -> Self {
        self.config.security.use_sasl(sasl);
        self
    }
}

impl Producer {
    /// Changes the user and password of PLAIN or SCRAM. Connections that are open stay so, and every authentication
    /// from now on uses the new ones.
    ///
    /// It fails if either is empty, or if the producer does not authenticate by password.
    pub fn set_credentials(&self, username: impl Into<String>, password: impl Into<String>) -> Result<(), Error> {
        let no_sasl =
            || ConfigError::unusable("security.protocol", "it has no SASL, so there is no password to change");
        let login = self.core.keyring.login.as_ref().ok_or_else(no_sasl)?;
        Ok(login.set_credentials(username.into(), Secret::new(password))?)
    }
}
