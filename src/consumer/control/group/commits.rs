//! The commits, which go out one at a time and so keep their order; and the reminders for automatic ones.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::OffsetCommitRequest;
use kafka_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};

use super::ownership::Ownership;
use crate::consumer::control::topics::Topics;
use crate::consumer::error::Error;
use crate::consumer::message::{Commit, CommitPurpose, Notice, UserInbox};
use crate::consumer::partition::by_topic;
use crate::consumer::settings::ConsumerSettings;
use crate::protocol::{ErrorCode, Malformed, Reply, topic_name};
use crate::runtime::{Instant, earliest};

/// With less, the user's thread and this one would do little else.
const INTERVAL_MIN: Duration = Duration::from_millis(10);

enum Reminder {
    Unscheduled,
    At(Instant),
    /// The user has yet to answer it, or that commit is under way.
    Given,
}

pub(super) struct Commits {
    settings: Arc<ConsumerSettings>,
    user: Arc<UserInbox>,
    /// With their deadlines. The one that is in flight, if any, is the first.
    queue: VecDeque<(Commit, Instant)>,
    reminder: Reminder,
    pub close_error: Option<Error>,
}

impl Commits {
    pub fn new(settings: Arc<ConsumerSettings>, user: Arc<UserInbox>) -> Self {
        Self { settings, user, queue: VecDeque::new(), reminder: Reminder::Unscheduled, close_error: None }
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn push(&mut self, commit: Commit, now: Instant) {
        self.queue.push_back((commit, now + self.settings.api_timeout));
    }

    /// Reminds the user if that is due. Returns when to look again, at that or at the oldest commit.
    pub fn remind(&mut self, now: Instant) -> Option<Instant> {
        match self.reminder {
            Reminder::Unscheduled if self.settings.auto_commit => {
                self.reminder = Reminder::At(now + self.settings.auto_commit_interval.max(INTERVAL_MIN));
            }
            Reminder::At(at) if at <= now => {
                self.reminder = Reminder::Given;
                self.user.notify(Notice::CommitDue);
            }
            _ => {}
        }
        let remind_at = if let Reminder::At(at) = self.reminder { Some(at) } else { None };
        earliest([remind_at, self.queue.front().map(|&(_, deadline)| deadline).filter(|&at| now < at)])
    }

    /// Ends those that need not or cannot be sent. None may be in flight.
    pub fn settle(&mut self, ownership: &mut Ownership, topics: &Topics, timed_out: impl Fn() -> Error, now: Instant) {
        while let Some((commit, deadline)) = self.queue.front_mut() {
            // Had they been committed in time, they would have gone with their topic.
            commit.offsets.retain(|(name, position)| !topics.has_replaced(name.topic(), position.topic_id));
            let outcome = match &*commit {
                Commit { offsets, .. } if offsets.is_empty() => Ok(()),
                Commit { losses, .. } if *losses != ownership.losses => Err(Error::PartitionsLost),
                _ if *deadline <= now => Err(timed_out()),
                _ => return,
            };
            self.end_oldest(outcome, ownership);
        }
    }

    /// For the oldest. It has yet to say who commits.
    pub fn request(&self) -> OffsetCommitRequest {
        let items = self.queue.front().into_iter().flat_map(|(commit, _)| &commit.offsets).map(|(name, position)| {
            let item = OffsetCommitRequestPartition::default()
                .with_partition_index(name.partition as i32)
                .with_committed_offset(position.offset)
                .with_committed_leader_epoch(position.epoch)
                .with_committed_metadata(Some(self.user.metadata_of(*position).into()));
            (name, item)
        });
        let topic =
            |name, items| OffsetCommitRequestTopic::default().with_name(topic_name(name)).with_partitions(items);
        OffsetCommitRequest::default().with_topics(by_topic(items, topic))
    }

    pub fn end_oldest(&mut self, outcome: Result<(), Error>, ownership: &mut Ownership) {
        let Some((Commit { purpose, losses, .. }, _)) = self.queue.pop_front() else { return };
        if let (Err(error), CommitPurpose::Interval | CommitPurpose::Revocation) = (&outcome, &purpose) {
            let group = self.settings.group_id.as_deref();
            tracing::warn!(group, "an automatic commit failed, so records may be read again: {error}");
        }
        match purpose {
            CommitPurpose::User(promise) => promise.keep(outcome),
            CommitPurpose::Close => self.close_error = outcome.err(),
            CommitPurpose::Interval => self.reminder = Reminder::Unscheduled,
            CommitPurpose::Revocation if losses == ownership.losses => ownership.finish_revocation(),
            CommitPurpose::Revocation => {}
        }
    }
}

/// One that will not pass counts before one that may.
pub(super) fn error_of(reply: Reply) -> Result<Option<ErrorCode>, Malformed> {
    let reply = reply.decode::<OffsetCommitRequest>()?;
    let codes = reply.topics.iter().flat_map(|topic| &topic.partitions).filter_map(|it| ErrorCode::new(it.error_code));
    Ok(codes.min_by_key(|&code| is_passing(code)))
}

/// The offsets of a topic that is gone must not hold up a rebalance.
pub(super) fn is_passing(code: ErrorCode) -> bool {
    code.is_retriable() && code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
}
