//! What the user's threads, the control thread and the shards say to each other.

mod offsets;
pub(crate) mod transaction;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use offsets::GroupOffsets;
use transaction::{News, Order};

use crate::accumulator::{Grant, Pool, Queue};
use crate::batch::ProducerId;
use crate::cluster::{Routes, TopicTable};
use crate::error::{DeliveryError, Error};
use crate::handoff::{Listener, Mailbox, Signal};
use crate::metrics::Meters;

/// How other threads reach one shard.
pub(crate) struct ShardPort {
    pub mailbox: Mailbox<ToShard>,
    pub pool: Arc<Pool>,
    pub meters: Meters,
}

pub(crate) enum ToShard {
    /// Sent before any sender can see these queues.
    AddPartitions(Arc<TopicTable>, Vec<(u32, Arc<Queue>)>),
    Routes(Arc<Routes>),
    /// Connect to the leaders of this topic, then drop the `Opening`.
    WarmUp(Arc<Opening>),
    Identity(ProducerId),
    WaitForMemory(MemoryWish),
    Flush(Promise<Failures>),
    Transaction(Order),
    Close(Duration),
}

pub(crate) enum ToControl {
    OpenTopic(String, Promise<Arc<TopicTable>>),
    RefreshMetadata,
    /// This producer id has run out of epochs.
    ReplaceIdentity(i64),
    Transaction(News),
    Close(Duration),
    ShardStopped {
        failures: Failures,
        is_orderly: bool,
    },
}

pub(crate) struct MemoryWish {
    pub slot: usize,
    pub bytes: usize,
    pub promise: Promise<Grant>,
}

/// Hands a topic to those who asked for it, once the last shard has let go of this.
pub(crate) struct Opening {
    pub table: Arc<TopicTable>,
    pub promises: Vec<Promise<Arc<TopicTable>>>,
}

impl Opening {
    pub fn finish(&self) {
        self.promises.iter().for_each(|promise| promise.keep(Ok(self.table.clone())));
    }
}

impl Drop for Opening {
    fn drop(&mut self) {
        self.finish();
    }
}

/// The records that failed since someone was last told.
#[derive(Clone, Default)]
pub(crate) struct Failures {
    count_and_first: Option<(u64, DeliveryError)>,
    /// Set when these failures reach the user, which they do not if the future of their flush is dropped.
    told: Vec<Arc<AtomicBool>>,
}

impl Failures {
    pub fn add(&mut self, records: u64, error: &DeliveryError) {
        self.count_and_first.get_or_insert_with(|| (0, error.clone())).0 += records;
    }

    pub fn merge(&mut self, other: Self) {
        self.told.extend(other.told);
        if let Some((records, error)) = other.count_and_first {
            self.add(records, &error);
        }
    }

    /// A copy that sets `told` when it reaches the user.
    pub fn reporting_to(&self, told: Arc<AtomicBool>) -> Self {
        Self { told: vec![told], ..self.clone() }
    }

    pub fn into_result(self) -> Result<(), Error> {
        self.told.iter().for_each(|told| told.store(true, Ordering::Relaxed));
        self.count_and_first.map_or(Ok(()), |(records, first)| Err(Error::Undelivered { records, first }))
    }
}

/// The duty to answer a waiting future. One that is dropped answers `Closed`, so nobody waits for ever.
pub(crate) struct Promise<T>(Arc<Signal<Result<T, Error>>>);

impl<T> Promise<T> {
    pub fn new() -> (Self, Listener<Result<T, Error>>) {
        let signal = Signal::new();
        (Self(signal.clone()), Listener::new(signal))
    }

    /// Only the first answer counts.
    pub fn keep(&self, answer: Result<T, Error>) {
        self.0.set(answer);
    }

    /// Whether the future has been dropped.
    pub fn is_unwanted(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        self.keep(Err(Error::Closed));
    }
}
