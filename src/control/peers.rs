//! The brokers that the control thread can ask: those in the last metadata, and always the bootstrap servers too.
//!
//! Questions go to one of them until it fails or keeps us waiting, and then to the next. A late answer is still used.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::config::{Address, Config};
use crate::connection::Connection;
use crate::error::{ConnectionError, Error};
use crate::machine::{Io, earliest};
use crate::security::Keyring;

/// How long one broker may keep a question waiting before another is asked as well.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);

struct Peer {
    connection: Connection,
    /// A bootstrap server or a coordinator: metadata has no say in its address.
    is_fixed: bool,
    /// Whether it is worth asking. The place of a peer that is not can be given to another address.
    is_listed: bool,
}

pub(super) struct Peers {
    config: Arc<Config>,
    keyring: Keyring,
    rng: fastrand::Rng,
    peers: Vec<Peer>,
    current: usize,
    /// When the current peer was first needed for something that it has not yet done.
    waiting_since: Option<Instant>,
    last_error: Option<Error>,
}

impl Peers {
    pub fn new(mut seeds: Vec<Address>, config: Arc<Config>, keyring: Keyring, mut rng: fastrand::Rng) -> Self {
        // Or every producer in a fleet would start with the same broker.
        rng.shuffle(&mut seeds);
        let mut peers =
            Self { config, keyring, rng, peers: Vec::new(), current: 0, waiting_since: None, last_error: None };
        seeds.into_iter().for_each(|address| peers.add(address, true));
        peers
    }

    pub fn connection(&mut self, peer: usize) -> &mut Connection {
        &mut self.peers[peer].connection
    }

    /// A peer that is never picked. The caller gives it its address, and opens it.
    pub fn reserve(&mut self) -> usize {
        let (peer, address) = (self.peers.len(), self.peers[0].connection.address().clone());
        let connection = Connection::new(peer, address, self.config.clone(), self.keyring.clone(), self.rng.fork());
        self.peers.push(Peer { connection, is_fixed: true, is_listed: false });
        peer
    }

    /// Why no broker has answered since the last one did.
    pub fn last_error(&self) -> Option<&Error> {
        self.last_error.as_ref()
    }

    pub fn note_failure(&mut self, error: ConnectionError) -> Error {
        if self.last_error.is_none() && self.waiting_since.is_some() {
            tracing::warn!("{error}");
        } else {
            tracing::debug!("{error}");
        }
        self.last_error.insert(error.into()).clone()
    }

    pub fn note_answer(&mut self) {
        (self.waiting_since, self.last_error) = (None, None);
    }

    /// The current peer's answers are of no help, perhaps because it is cut off from the controller.
    pub fn move_on(&mut self) {
        (self.current, self.waiting_since) = ((self.current + 1) % self.peers.len(), None);
    }

    /// A peer that can take a question now; or when to try again, if no event comes first.
    pub fn pick(&mut self, now: Instant, io: &mut Io) -> Result<usize, Option<Instant>> {
        let mut retry_at = None;
        // One more than a full round, so that a sole peer is looked at again after our patience with it has ended.
        for _ in 0..=self.peers.len() {
            let Peer { connection, is_listed, .. } = &mut self.peers[self.current];
            let patience_ends = *self.waiting_since.get_or_insert(now) + PATIENCE;
            if *is_listed && now < patience_ends {
                match connection.open(now, io) {
                    None if connection.can_send() && connection.in_flight() == 0 => return Ok(self.current),
                    None => return Err(Some(patience_ends)),
                    backoff => retry_at = earliest([retry_at, backoff]),
                }
            }
            self.move_on();
        }
        Err(retry_at)
    }

    pub fn update(&mut self, brokers: &BTreeMap<i32, Address>, io: &mut Io) {
        for peer in self.peers.iter_mut().filter(|peer| !peer.is_fixed) {
            peer.is_listed = brokers.values().any(|address| address == peer.connection.address());
            if !peer.is_listed {
                peer.connection.close(io);
            }
        }
        for address in brokers.values() {
            if self.peers.iter().all(|peer| !peer.is_listed || peer.connection.address() != address) {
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
        self.peers.iter_mut().for_each(|peer| peer.connection.close(io));
    }

    pub fn handle_time(&mut self, now: Instant, io: &mut Io) -> Vec<ConnectionError> {
        self.peers.iter_mut().filter_map(|peer| peer.connection.handle_time(now, io).err()).collect()
    }

    pub fn deadline(&self) -> Option<Instant> {
        earliest(self.peers.iter().map(|peer| peer.connection.deadline()))
    }

    fn add(&mut self, address: Address, is_fixed: bool) {
        if let Some(vacant) = self.peers.iter_mut().find(|peer| !peer.is_listed && !peer.is_fixed) {
            vacant.connection.set_address(address);
            vacant.is_listed = true;
        } else {
            let connection =
                Connection::new(self.peers.len(), address, self.config.clone(), self.keyring.clone(), self.rng.fork());
            self.peers.push(Peer { connection, is_fixed, is_listed: true });
        }
    }
}
