//! Reads a group's committed offsets back, for one call after another. The manager says when it may ask.
//!
//! Taking the transactional id over ends a predecessor's transaction, but the group's coordinator may learn the verdict
//! a moment later. `require_stable` makes it say so. It does that only for partitions that are named, or that have had
//! an offset before, so the request always names them.

use std::collections::VecDeque;

use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{GroupId, OffsetFetchRequest, OffsetFetchResponse};

use super::requests::decisive_error;
use crate::client::{Brokers, CoordinatorKind, Coordinators, Lookup};
use crate::producer::error::Error;
use crate::producer::message::{GroupOffsets, Promise};
use crate::protocol::{ErrorCode, Malformed, Reply, topic_name};
use crate::runtime::{Instant, Io};

struct Call {
    /// Only its group and partitions count.
    wanted: GroupOffsets,
    promise: Promise<GroupOffsets>,
    deadline: Instant,
    is_asked: bool,
}

#[derive(Default)]
pub(super) struct OffsetFetcher {
    calls: VecDeque<Call>,
    /// The call that it was for may have timed out since.
    pub is_in_flight: bool,
}

impl OffsetFetcher {
    pub fn add(&mut self, wanted: GroupOffsets, promise: Promise<GroupOffsets>, deadline: Instant) {
        self.calls.push_back(Call { wanted, promise, deadline, is_asked: false });
    }

    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.calls.front().map(|call| call.deadline)
    }

    pub fn fail_overdue(&mut self, now: Instant, error: impl Fn() -> Error) {
        while self.deadline().is_some_and(|deadline| deadline <= now) {
            self.answer(Err(error()));
        }
    }

    pub fn fail_all(&mut self, error: impl Fn() -> Error) {
        self.calls.drain(..).for_each(|call| call.promise.keep(Err(error())));
    }

    /// The coordinator of `group` is out of reach for good.
    pub fn lose_group(&mut self, group: &str, cause: Error) {
        if self.calls.front().is_some_and(|call| call.wanted.group == group) {
            self.answer(Err(cause));
        }
    }

    /// Returns when to try again, if no event comes first.
    pub fn send(
        &mut self,
        coordinators: &mut Coordinators,
        brokers: &mut Brokers,
        now: Instant,
        io: &mut Io,
    ) -> Option<Instant> {
        let call = self.calls.front_mut().filter(|_| !self.is_in_flight)?;
        let sent = match coordinators.find(CoordinatorKind::Group, &call.wanted.group, brokers, now, io) {
            Ok(Lookup::Wait(until)) => return until,
            Ok(Lookup::Ready(broker)) => brokers.connection(broker).request(&request(&call.wanted), now, io),
            Err(error) => Err(error),
        };
        if sent.is_err() {
            let reason = "committed_offsets() needs Kafka 2.5 or later, whose OffsetFetch waits for transactions";
            self.answer(Err(Error::refusal(ErrorCode::UNSUPPORTED_VERSION, reason.into())));
            return Some(now);
        }
        (call.is_asked, self.is_in_flight) = (true, true);
        coordinators.note_request(CoordinatorKind::Group);
        None
    }

    pub fn handle_reply(
        &mut self,
        reply: Reply,
        coordinators: &mut Coordinators,
        now: Instant,
    ) -> Result<(), Malformed> {
        let reply = reply.decode::<OffsetFetchRequest>()?;
        let call = self.calls.front().filter(|call| call.is_asked);
        let answer = call.map(|call| offsets_in(&reply, &call.wanted)).transpose()?;
        self.is_in_flight = false;
        coordinators.note_reply(CoordinatorKind::Group);
        match answer {
            Some(Err(code)) if code.is_retriable() => coordinators.retry(CoordinatorKind::Group, code, now),
            Some(answer) => {
                coordinators.note_progress();
                self.answer(answer.map_err(Error::from));
            }
            None => {}
        }
        Ok(())
    }

    fn answer(&mut self, answer: Result<GroupOffsets, Error>) {
        if let Some(call) = self.calls.pop_front() {
            call.promise.keep(answer);
        }
    }
}

fn request(wanted: &GroupOffsets) -> OffsetFetchRequest {
    let topics = wanted.topics.iter().map(|(name, partitions)| {
        let indexes = partitions.keys().map(|&index| index as i32).collect();
        OffsetFetchRequestTopic::default().with_name(topic_name(name)).with_partition_indexes(indexes)
    });
    OffsetFetchRequest::default()
        .with_group_id(GroupId(wanted.group.clone().into()))
        .with_topics(Some(topics.collect()))
        .with_require_stable(true)
}

/// A partition that the reply leaves out must not pass for one that has no offset.
fn offsets_in(
    reply: &OffsetFetchResponse,
    wanted: &GroupOffsets,
) -> Result<Result<GroupOffsets, ErrorCode>, Malformed> {
    if let Some(code) = ErrorCode::new(reply.error_code) {
        return Ok(Err(code));
    }
    let (mut missing, mut codes) = (wanted.topics.clone(), Vec::new());
    let mut found = GroupOffsets::new(&wanted.group);
    for topic in &reply.topics {
        for partition in &topic.partitions {
            let index = partition.partition_index as u32;
            if missing.get_mut(topic.name.as_str()).and_then(|indexes| indexes.remove(&index)).is_none() {
                continue;
            }
            codes.push(partition.error_code);
            if partition.committed_offset >= 0 {
                found = found.offset(topic.name.as_str(), index, partition.committed_offset);
            }
        }
    }
    Ok(decisive_error(codes, wanted.iter().count())?.map_or(Ok(found), Err))
}

#[cfg(test)]
#[test]
fn a_reply_must_speak_of_every_partition_that_was_asked_for() {
    use kafka_protocol::messages::offset_fetch_response::{OffsetFetchResponsePartition, OffsetFetchResponseTopic};
    let read = |partitions: &[(i32, i64)]| {
        let partitions = partitions.iter().map(|&(index, offset)| {
            OffsetFetchResponsePartition::default().with_partition_index(index).with_committed_offset(offset)
        });
        let topic = OffsetFetchResponseTopic::default().with_name(topic_name("t"));
        let reply = OffsetFetchResponse::default().with_topics(vec![topic.with_partitions(partitions.collect())]);
        let found = offsets_in(&reply, &GroupOffsets::new("g").offset("t", 0, 0).offset("t", 1, 0)).ok()?.ok()?;
        Some([0, 1].map(|partition| found.get("t", partition)))
    };
    assert_eq!(read(&[(1, -1), (0, 7)]), Some([Some(7), None]));
    assert_eq!([&[(0, 7)][..], &[(0, 7), (0, 7)], &[(0, 7), (2, 7)]].map(read), [None; 3]);
}
