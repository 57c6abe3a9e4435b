//! A Kafka cluster as a state machine. It has no I/O and no clock, and the same calls always give the same bytes.
//!
//! A driver turns a frame into a [`Request`], gives it to [`Cluster::handle`] and carries out the [`Outcome`]. It takes a
//! connection's requests one at a time. Between requests it may change the cluster or look inside it.

mod api;
mod batch;
mod control;
mod faults;
mod inspect;
pub(crate) mod limits;
mod nodes;
mod requests;
mod settings;
mod storage;
mod transactions;

use std::time::Duration;

pub use api::{Api, Release};
pub use batch::StoredRecord;
pub(crate) use control::ControlError;
pub use faults::Fault;
pub(crate) use faults::Injection;
pub use inspect::Counts;
pub(crate) use requests::{Outcome, Request};
pub use settings::TopicConfig;
pub(crate) use settings::{Checks, Settings};
pub(crate) use storage::Isolation;

/// Counts from 0.
pub(crate) type NodeId = u32;

/// A span of time, or a time as the span since any fixed start.
pub(crate) type Millis = i64;

pub(crate) fn millis(span: Duration) -> Millis {
    span.as_millis().try_into().unwrap_or(Millis::MAX)
}

pub(crate) struct Cluster {
    settings: Settings,
    now: Millis,
    nodes: Vec<nodes::Node>,
    topics: storage::Topics,
    coordinator: transactions::Coordinator,
    faults: faults::Faults,
    counts: Counts,
    /// By [`Api`].
    request_counts: [u64; Api::ALL.len()],
}

impl Cluster {
    /// A cluster with a running node at each host and port. There must be at least one.
    pub fn new(settings: Settings, addresses: impl IntoIterator<Item = (String, u16)>) -> Self {
        Self {
            now: 0,
            nodes: addresses.into_iter().map(|(host, port)| nodes::Node::new(host, port)).collect(),
            topics: storage::Topics::new(&settings),
            coordinator: transactions::Coordinator::new(&settings),
            faults: faults::Faults::default(),
            counts: Counts::default(),
            request_counts: Default::default(),
            settings,
        }
    }

    /// What [`Request::decode`] needs to know.
    pub fn checks(&self) -> Checks {
        self.settings.checks
    }

    /// Moves the time on, which may end transactions. Handling a request does this too.
    pub fn advance(&mut self, now: Millis) {
        self.now = now;
        self.coordinator.advance(&mut self.topics, now);
    }
}
