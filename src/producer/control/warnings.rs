//! The log's warnings of outages and of failed records: one line for each cause, however many threads and batches meet
//! it. They are written here, so that a slow log holds up no shard.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;
use std::time::Duration;

use crate::client::{Cause, ConnectionError};
use crate::producer::error::{DeliveryError, Error, list_topics};
use crate::producer::message::FailedBatch;
use crate::protocol::{Address, ErrorCode};
use crate::runtime::{Instant, earliest};

/// The least time between two warnings of one cause, or of one broker.
const INTERVAL: Duration = Duration::from_secs(10);
/// A hang-up seldom says why. The next attempt does, and this is how long the warning waits for it.
const HANG_UP_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Outage {
    hang_up: Option<(Arc<ConnectionError>, Instant)>,
    warned_at: Option<Instant>,
    /// Whether the one that was warned of goes on.
    lasts: bool,
    /// Whether the broker has answered since its last failure.
    has_recovered: bool,
}

/// What failures must have in common to share a line. Sizes and addresses may differ.
type Likeness = (bool, Discriminant<Error>, Option<ErrorCode>);

struct Tally {
    likeness: Likeness,
    newest: DeliveryError,
    records: u64,
    topics: BTreeSet<Arc<str>>,
    quiet_until: Instant,
}

#[derive(Default)]
pub(super) struct Warnings {
    client_id: String,
    /// By the broker's address.
    outages: BTreeMap<String, Outage>,
    /// The brokers' own addresses. A bootstrap server's is often another name for one of them.
    advertised: BTreeSet<String>,
    tallies: Vec<Tally>,
}

impl Warnings {
    pub fn new(client_id: &str) -> Self {
        Self { client_id: client_id.to_owned(), ..Self::default() }
    }

    pub fn note_brokers(&mut self, brokers: &BTreeMap<i32, Address>) {
        self.advertised.extend(brokers.values().map(Address::to_string));
    }

    /// For a connection that was needed.
    pub fn note_failure(&mut self, error: Arc<ConnectionError>, now: Instant) {
        let is_alias = !self.advertised.is_empty() && !self.advertised.contains(error.address());
        if is_alias && self.outages.values().any(|outage| outage.lasts) {
            return;
        }
        let outage = self.outages.entry(error.address().to_owned()).or_default();
        outage.has_recovered = false;
        if outage.lasts || outage.warned_at.is_some_and(|at| now < at + INTERVAL) {
            return;
        }
        if is_alias || matches!(error.cause(), Cause::Lost(_) | Cause::Handshake(_) | Cause::Moved) {
            outage.hang_up = Some((error, outage.hang_up.as_ref().map_or(now + HANG_UP_PATIENCE, |&(_, due)| due)));
        } else {
            outage.warn(&error, &self.client_id, now);
            self.outages.retain(|address, outage| outage.hang_up.is_none() || self.advertised.contains(address));
        }
    }

    pub fn note_answer(&mut self, address: &Address) {
        if !self.outages.is_empty()
            && let Some(outage) = self.outages.get_mut(&address.to_string())
        {
            outage.has_recovered = true;
            if std::mem::take(&mut outage.lasts) {
                tracing::info!(client_id = self.client_id, "broker {address}: connected again");
            }
        }
    }

    pub fn note_batch(&mut self, FailedBatch { topic, records, error }: FailedBatch, now: Instant) {
        let likeness = (error.possibly_written(), discriminant(error.cause()), error.cause().code());
        let known = self.tallies.iter().position(|tally| tally.likeness == likeness);
        let position = known.unwrap_or_else(|| {
            self.tallies.push(Tally {
                likeness,
                newest: error.clone(),
                records: 0,
                topics: BTreeSet::new(),
                quiet_until: now,
            });
            self.tallies.len() - 1
        });
        let tally = &mut self.tallies[position];
        (tally.newest, tally.records) = (error, tally.records + u64::from(records));
        tally.topics.insert(topic);
    }

    /// Writes the lines that are due, or with `is_last` all that are left. Returns when the next is due.
    pub fn write(&mut self, is_last: bool, now: Instant) -> Option<Instant> {
        for outage in self.outages.values_mut() {
            if let Some((error, _)) = outage.hang_up.take_if(|(_, due)| is_last || *due <= now) {
                outage.warn(&error, &self.client_id, now);
            }
        }
        for tally in self.tallies.iter_mut().filter(|it| it.records > 0 && (is_last || it.quiet_until <= now)) {
            let (records, topics) = (std::mem::take(&mut tally.records), std::mem::take(&mut tally.topics));
            let topics = list_topics(topics.iter());
            tracing::warn!(client_id = self.client_id, "{records} records for {topics} were {}", tally.newest);
            tally.quiet_until = now + INTERVAL;
        }
        let hang_ups = self.outages.values().map(|outage| outage.hang_up.as_ref().map(|&(_, due)| due));
        earliest(hang_ups.chain(self.tallies.iter().map(|it| (it.records > 0).then_some(it.quiet_until))))
    }
}

impl Outage {
    fn warn(&mut self, error: &ConnectionError, client_id: &str, now: Instant) {
        tracing::warn!(client_id, "{error}");
        (self.hang_up, self.warned_at, self.lasts) = (None, Some(now), !self.has_recovered);
    }
}
