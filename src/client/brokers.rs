//! The brokers that can be asked about the cluster: those in the last metadata, and always the bootstrap servers too.
//!
//! Requests go to one of them until it fails or keeps us waiting, and then to the next. A late answer is still used.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::ApiKey;

use super::{Cause, Connection, ConnectionError, Connector};
use crate::protocol::Address;
use crate::runtime::{Instant, Io, earliest};

/// How long one broker may keep a request waiting before another is asked as well.
pub(crate) const FAILOVER_TIMEOUT: Duration = Duration::from_secs(1);

struct Broker {
    connection: Connection,
    /// A bootstrap server or a coordinator: metadata has no say in its address.
    is_fixed: bool,
    /// Whether it is worth asking. The place of a broker that is not can be given to another address.
    is_listed: bool,
}

pub(crate) struct Brokers {
    connector: Connector,
    rng: fastrand::Rng,
    brokers: Vec<Broker>,
    current: usize,
    /// When the current broker was first needed for something that it has not yet done.
    waiting_since: Option<Instant>,
    /// Why no broker has answered since the last one did.
    last_error: Option<Arc<ConnectionError>>,
    /// Whether a broker that was needed has failed since then.
    has_outage: bool,
}

impl Brokers {
    pub fn new(mut bootstrap: Vec<Address>, connector: Connector, mut rng: fastrand::Rng) -> Self {
        // Or every producer in a fleet would start with the same broker.
        rng.shuffle(&mut bootstrap);
        let mut brokers = Self {
            connector,
            rng,
            brokers: Vec::new(),
            current: 0,
            waiting_since: None,
            last_error: None,
            has_outage: false,
        };
        bootstrap.into_iter().for_each(|address| brokers.add(address, true));
        brokers
    }

    pub fn connection(&mut self, broker: usize) -> &mut Connection {
        &mut self.brokers[broker].connection
    }

    /// Adds a connection that is never picked, and returns its index. The caller gives it its address, and opens it.
    pub fn reserve(&mut self) -> usize {
        let (broker, address) = (self.brokers.len(), self.brokers[0].connection.address().clone());
        let connection = self.connector.connection(broker, address, &mut self.rng);
        self.brokers.push(Broker { connection, is_fixed: true, is_listed: false });
        broker
    }

    /// Returns whether someone was waiting for that broker.
    pub fn note_failure(&mut self, error: &Arc<ConnectionError>) -> bool {
        let is_current = self.brokers[self.current].connection.address().to_string() == error.address();
        let was_needed = self.waiting_since.is_some() && (is_current || !matches!(error.cause(), Cause::Lost(_)));
        (self.last_error, self.has_outage) = (Some(error.clone()), self.has_outage || was_needed);
        was_needed
    }

    pub fn has_connection(&self) -> bool {
        self.brokers.iter().any(|broker| broker.is_listed && broker.connection.is_ready())
    }

    pub fn has_outage(&self) -> bool {
        self.has_outage
    }

    /// Why someone who has waited for `timeout` has had no answer.
    pub fn obstacle(&self, timeout: Duration, now: Instant) -> Option<Arc<ConnectionError>> {
        let hindrance = || self.brokers.iter().find_map(|broker| broker.connection.hindrance(timeout, now));
        self.last_error.clone().or_else(|| hindrance().map(Arc::new))
    }

    pub fn note_answer(&mut self) {
        (self.waiting_since, self.last_error, self.has_outage) = (None, None, false);
    }

    /// The current broker's answers are of no help, perhaps because it is cut off from the controller.
    pub fn move_on(&mut self) {
        (self.current, self.waiting_since) = ((self.current + 1) % self.brokers.len(), None);
    }

    /// A broker that can take a request now; or when to try again, if no event comes first.
    pub fn pick(&mut self, now: Instant, io: &mut Io) -> Result<usize, Option<Instant>> {
        let mut retry_at = None;
        // One more than a full round, so that a sole broker is looked at again after it has had its time.
        for _ in 0..=self.brokers.len() {
            let Broker { connection, is_listed, .. } = &mut self.brokers[self.current];
            let fail_over_at = *self.waiting_since.get_or_insert(now) + FAILOVER_TIMEOUT;
            if *is_listed && now < fail_over_at {
                match connection.open(now, io) {
                    None if connection.can_send() && connection.in_flight() == 0 => return Ok(self.current),
                    None => return Err(Some(fail_over_at)),
                    backoff => retry_at = earliest([retry_at, backoff]),
                }
            }
            self.move_on();
        }
        Err(retry_at)
    }

    /// A broker that serves version 0 of this request, and has a connection that is open and free. `preferred` is
    /// looked at first.
    pub fn free_with(&self, key: ApiKey, preferred: usize) -> Option<usize> {
        let is_free = |Broker { connection, is_listed, .. }: &Broker| {
            let is_served = || connection.versions().pick(key as i16, 0..=0).is_ok();
            *is_listed && connection.can_send() && connection.in_flight() == 0 && is_served()
        };
        [preferred].into_iter().chain(0..self.brokers.len()).find(|&broker| is_free(&self.brokers[broker]))
    }

    /// By the whole client, since it began.
    pub fn connections_made(&self) -> u64 {
        self.connector.connections_made()
    }

    pub fn update(&mut self, brokers: &BTreeMap<i32, Address>, io: &mut Io) {
        for broker in self.brokers.iter_mut().filter(|broker| !broker.is_fixed) {
            broker.is_listed = brokers.values().any(|address| address == broker.connection.address());
            if !broker.is_listed {
                broker.connection.close(io);
            }
        }
        for address in brokers.values() {
            if self.brokers.iter().all(|broker| !broker.is_listed || broker.connection.address() != address) {
                self.add(address.clone(), false);
            }
        }
    }

    /// Forgets all but the bootstrap servers, and resolves those anew.
    pub fn rebootstrap(&mut self, io: &mut Io) {
        self.update(&BTreeMap::new(), io);
        self.close_all(io);
        self.move_on();
    }

    pub fn close_all(&mut self, io: &mut Io) {
        self.brokers.iter_mut().for_each(|broker| broker.connection.close(io));
    }

    pub fn handle_time(&mut self, now: Instant, io: &mut Io) -> Vec<ConnectionError> {
        self.brokers.iter_mut().filter_map(|broker| broker.connection.handle_time(now, io).err()).collect()
    }

    pub fn deadline(&self) -> Option<Instant> {
        earliest(self.brokers.iter().map(|broker| broker.connection.deadline()))
    }

    fn add(&mut self, address: Address, is_fixed: bool) {
        if let Some(vacant) = self.brokers.iter_mut().find(|broker| !broker.is_listed && !broker.is_fixed) {
            vacant.connection.set_address(address);
            vacant.is_listed = true;
        } else {
            let connection = self.connector.connection(self.brokers.len(), address, &mut self.rng);
            self.brokers.push(Broker { connection, is_fixed, is_listed: true });
        }
    }
}
