//! Questions about the group's committed offsets.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{ApiKey, OffsetFetchRequest};

use super::group_id;
use crate::client::{Connection, ConnectionError};
use crate::consumer::error::Error;
use crate::consumer::message::{Layout, Notice, Promise, Reading, UserInbox};
use crate::consumer::partition::{Position, TopicPartition, by_topic};
use crate::protocol::{ErrorCode, Malformed, Reply, topic_name};
use crate::runtime::{Instant, Io, earliest};

/// All of these have one layout. Only the last, from Kafka 2.5, can wait for a transaction's verdict.
const FETCH_VERSIONS: std::ops::RangeInclusive<i16> = 5..=7;
/// How soon to ask again about a partition whose offset is in an open transaction.
const UNSTABLE_PAUSE: Duration = Duration::from_millis(50);

enum Asker {
    /// The partitions wait to start, for as long as it takes.
    Starts,
    User {
        promise: Promise<BTreeMap<TopicPartition, i64>>,
        found: BTreeMap<TopicPartition, i64>,
        deadline: Instant,
    },
}

struct Query {
    unanswered: BTreeMap<TopicPartition, Option<Reading>>,
    asker: Asker,
    /// It waits for metadata that is newer than this request, by which it judges whose topic an offset is in.
    after: u64,
    not_before: Option<Instant>,
}

pub(in crate::consumer::control) struct Queries {
    user: Arc<UserInbox>,
    timeout: Duration,
    /// The one that is in flight, if any, is the first.
    queries: VecDeque<Query>,
}

impl Queries {
    pub(super) fn new(user: Arc<UserInbox>, timeout: Duration) -> Self {
        Self { user, timeout, queries: VecDeque::new() }
    }

    pub fn find_starts(&mut self, partitions: Vec<(TopicPartition, Reading)>, after: u64) {
        let unanswered = partitions.into_iter().map(|(partition, reading)| (partition, Some(reading))).collect();
        self.queries.push_back(Query { unanswered, asker: Asker::Starts, after, not_before: None });
    }

    pub fn fetch(
        &mut self,
        partitions: Vec<TopicPartition>,
        promise: Promise<BTreeMap<TopicPartition, i64>>,
        after: u64,
        now: Instant,
    ) {
        let asker = Asker::User { promise, found: BTreeMap::new(), deadline: now + self.timeout };
        let unanswered = partitions.into_iter().map(|partition| (partition, None)).collect();
        self.queries.push_back(Query { unanswered, asker, after, not_before: None });
    }

    pub(super) fn due_at(&self, layout: &Layout, now: Instant) -> Option<Instant> {
        earliest(self.queries.iter().map(|query| query.due_at(layout, now)))
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        earliest(self.queries.iter().map(Query::deadline))
    }

    /// With `late_at`, only those whose deadline has passed by then.
    pub(super) fn fail(&mut self, error: &Error, late_at: Option<Instant>) {
        let fails = |query: &Query| late_at.is_none_or(|now| query.deadline().is_some_and(|deadline| deadline <= now));
        let (failed, kept): (VecDeque<_>, _) = self.queries.drain(..).partition(fails);
        self.queries = kept;
        failed.into_iter().for_each(|query| query.fail(error, &self.user));
    }

    /// One must be due.
    pub(super) fn send(
        &mut self,
        group: &str,
        layout: &Layout,
        to: &mut Connection,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), ConnectionError> {
        let due = self.queries.iter().position(|query| query.due_at(layout, now).is_some_and(|at| at <= now));
        self.queries.rotate_left(due.unwrap_or(0));
        let version =
            to.versions().pick(ApiKey::OffsetFetch as i16, FETCH_VERSIONS).map_err(|it| to.fail(it, now, io))?;
        let items =
            self.queries.front().into_iter().flat_map(|it| it.unanswered.keys()).map(|it| (it, it.partition as i32));
        let topic =
            |name, items| OffsetFetchRequestTopic::default().with_name(topic_name(name)).with_partition_indexes(items);
        let request =
            OffsetFetchRequest::default().with_group_id(group_id(group)).with_topics(Some(by_topic(items, topic)));
        to.request_in(version, &request.with_require_stable(version == *FETCH_VERSIONS.end()), now, io)
    }

    /// Returns the error, if the whole query is to be sent again.
    pub(super) fn handle_reply(
        &mut self,
        reply: Reply,
        layout: &Layout,
        now: Instant,
    ) -> Result<Option<ErrorCode>, Malformed> {
        let reply = reply.decode::<OffsetFetchRequest>()?;
        let code = ErrorCode::new(reply.error_code);
        if code.is_some_and(ErrorCode::is_retriable) {
            return Ok(code);
        }
        let Some(mut query) = self.queries.pop_front() else { return Ok(None) };
        let mut starts = Vec::new();
        let mut failure = code.map(Error::group);
        for topic in reply.topics {
            let (name, current_id) = (Arc::<str>::from(topic.name.as_str()), layout.topic_id(&topic.name));
            for answer in topic.partitions {
                let partition = TopicPartition::new(name.clone(), answer.partition_index as u32);
                let metadata = self.user.commit_metadata.get();
                let topic_id = metadata.and_then(|it| it.decode(answer.metadata.as_deref()?)).unwrap_or(current_id);
                let found =
                    Position { offset: answer.committed_offset, epoch: answer.committed_leader_epoch, topic_id };
                let found = match ErrorCode::new(answer.error_code) {
                    Some(code) if code.is_retriable() => continue,
                    Some(code) => Err(code),
                    None => Ok(Some(found).filter(|found| found.offset >= 0)),
                };
                match (query.unanswered.remove(&partition), &mut query.asker, found) {
                    (Some(Some(reading)), _, found) => starts.push((reading, found)),
                    (Some(None), Asker::User { found, .. }, Ok(Some(it))) if !it.is_outside(current_id) => {
                        found.insert(partition, it.offset);
                    }
                    (Some(None), _, Err(code)) => failure = Some(Error::group(code)),
                    _ => {}
                }
            }
        }
        if !starts.is_empty() {
            self.user.notify(Notice::Committed(starts));
        }
        if let Some(error) = failure {
            query.fail(&error, &self.user);
        } else if !query.unanswered.is_empty() {
            self.queries.push_back(Query { not_before: Some(now + UNSTABLE_PAUSE), ..query });
        } else if let Asker::User { promise, found, .. } = query.asker {
            promise.keep(Ok(found));
        }
        Ok(None)
    }
}

impl Query {
    fn due_at(&self, layout: &Layout, now: Instant) -> Option<Instant> {
        (layout.request > self.after).then(|| self.not_before.unwrap_or(now))
    }

    fn deadline(&self) -> Option<Instant> {
        if let Asker::User { deadline, .. } = self.asker { Some(deadline) } else { None }
    }

    fn fail(self, error: &Error, user: &UserInbox) {
        match self.asker {
            Asker::User { promise, .. } => promise.keep(Err(error.clone())),
            Asker::Starts => {
                let code = error.code().unwrap_or(ErrorCode::UNKNOWN_SERVER_ERROR);
                let failed = self.unanswered.into_values().flatten().map(|reading| (reading, Err(code)));
                user.notify(Notice::Committed(failed.collect()));
            }
        }
    }
}
