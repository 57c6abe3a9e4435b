//! Trying the settings on every broker, without starting a producer.

use std::sync::Arc;

use super::Builder;
use crate::config::Address;
use crate::control::{BrokerProbe, Probe};
use crate::error::Error;
use crate::runtime;
use crate::security::Keyring;

impl Builder {
    /// Connects once to each bootstrap server and to each broker that they advertise, as a producer would, and tells
    /// how it went. The bootstrap servers come first. It writes nothing and creates no topic.
    ///
    /// It blocks until each has answered, failed or timed out. At most 512 addresses are tried.
    ///
    /// # Errors
    ///
    /// If the settings cannot be used. A broker that cannot be reached is a result, not an error.
    pub fn probe(&self) -> Result<Vec<BrokerProbe>, Error> {
        self.config.validate()?;
        let (seeds, config) = (Address::parse_list(&self.config.bootstrap_servers)?, Arc::new(self.config.clone()));
        let mut probe = Probe::new(seeds, config.clone(), Keyring::new(&config)?, fastrand::Rng::new());
        runtime::run_to_end(&mut probe, config).map(|()| probe.into_results())
    }
}
