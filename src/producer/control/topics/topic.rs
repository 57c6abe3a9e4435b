//! One topic as the control thread knows it, from the first call that names it until all shards have released it.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use uuid::Uuid;

use super::requests::TopicRequests;
use crate::producer::error::Error;
use crate::producer::message::Promise;
use crate::producer::outcome::TopicFailure;
use crate::producer::topic::SharedTopic;
use crate::runtime::Instant;

/// Without topic ids, a broker that lags cannot be told from a topic that was made again with fewer partitions. The
/// smaller count is believed once no broker has contradicted it for this long.
const SHRINK_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Topic {
    /// `None` until a broker has described the topic, or a user has taken it without that.
    pub open: Option<OpenTopic>,
    pub requests: TopicRequests,
    /// Users who want it at once, and came while it was being closed.
    pub reopens: Vec<Promise<Arc<SharedTopic>>>,
    /// Why the last metadata did not describe it.
    pub last_error: Option<Error>,
    /// It is missing, and records wait for it.
    pub is_sent_to: bool,
}

/// A topic that the shards have.
pub(super) struct OpenTopic {
    pub shared: Arc<SharedTopic>,
    /// Its unassigned partition has not been closed yet.
    pub has_unassigned: bool,
    pub closed: Promise<Vec<TopicFailure>>,
    /// Once the shards have been told to close it: what those that have released it had to say.
    pub releases: Option<Vec<Option<TopicFailure>>>,
    id: Uuid,
    is_smaller_since: Option<Instant>,
}

impl Topic {
    /// Whether a user could be given it now.
    pub fn usable(&self) -> Option<&Arc<SharedTopic>> {
        let shared = self.open.as_ref().map(|open| &open.shared);
        shared.filter(|shared| self.last_error.is_none() && shared.partition_count() > 0 && !shared.is_closed())
    }

    /// Whether a user or their records wait for it, and the cluster is not known to have it.
    pub fn is_sought(&self) -> bool {
        match &self.open {
            Some(open) if open.is_undescribed() => true,
            Some(_) => self.requests.is_being_opened() && self.last_error.is_some(),
            None => self.requests.is_being_opened(),
        }
    }

    pub fn may_be_created(&self) -> bool {
        self.is_sent_to || self.is_sought()
    }
}

impl OpenTopic {
    pub fn new(shared: Arc<SharedTopic>, closed: Promise<Vec<TopicFailure>>) -> Self {
        let has_unassigned = shared.unassigned.is_some();
        Self { shared, has_unassigned, closed, releases: None, id: Uuid::nil(), is_smaller_since: None }
    }

    pub fn is_undescribed(&self) -> bool {
        self.has_unassigned && self.shared.unassigned.as_ref().is_some_and(|it| it.described.load(Acquire) == 0)
    }

    /// Lets senders know of `count` partitions, which must have their queues.
    pub fn set_partition_count(&mut self, count: u32, id: Uuid, now: Instant) {
        let is_new = !id.is_nil() && std::mem::replace(&mut self.id, id) != id;
        if let Some(unassigned) = self.shared.unassigned.as_ref().filter(|_| self.shared.partition_count() == 0) {
            return unassigned.described.store(count, Release);
        }
        // Stale metadata must not take partitions away, but a new topic of the same name may have fewer.
        let is_smaller = count < self.shared.partition_count();
        self.is_smaller_since = (is_smaller && id.is_nil()).then(|| self.is_smaller_since.unwrap_or(now));
        let has_shrunk = self.is_smaller_since.take_if(|since| *since + SHRINK_PATIENCE <= now).is_some();
        if !is_smaller || is_new || has_shrunk {
            self.shared.partitions.store(count, Release);
        }
    }
}
