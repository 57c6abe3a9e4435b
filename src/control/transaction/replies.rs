//! What each answer of a coordinator means: go on, ask again, abort, or give up.

use std::sync::Arc;
use std::time::Instant;

use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, ApiKey, EndTxnRequest, FindCoordinatorRequest,
    InitProducerIdRequest, TxnOffsetCommitRequest,
};

use super::Transactions;
use super::calls::Call;
use super::coordinators::Role;
use crate::batch::ProducerId;
use crate::connection::Reply;
use crate::control::peers::Peers;
use crate::error::{Error, ErrorCode, Malformed};
use crate::machine::Io;
use crate::message::transaction::{Epoch, Order, Protocol, Verdict};

const FENCED: [ErrorCode; 2] = [ErrorCode::PRODUCER_FENCED, ErrorCode::INVALID_PRODUCER_EPOCH];
/// Besides those, no abort mends these.
const FATAL: [ErrorCode; 3] = [
    ErrorCode::INVALID_PRODUCER_ID_MAPPING,
    ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
];

impl Transactions {
    pub fn apply_reply(
        &mut self,
        peer: usize,
        reply: Reply,
        peers: &mut Peers,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), Malformed> {
        if reply.key == ApiKey::FindCoordinator {
            let reply = reply.decode::<FindCoordinatorRequest>()?;
            if let Some((role, error)) = self.coordinators.locate(peer, &reply, peers, now, io)? {
                self.fail_at(role, error);
            }
            return Ok(());
        }
        let Some(call) = self.in_flight else { return Ok(()) };
        let (code, producer) = decode(call, reply)?;
        let gives_epoch = call == Call::NewEpoch || matches!(call, Call::End(_)) && self.protocol() == Protocol::V2;
        if code.is_none() && gives_epoch {
            let producer = producer.ok_or(Malformed("the producer id or epoch is negative"))?;
            let protocol = if call == Call::NewEpoch { self.coordinators.protocol() } else { Protocol::V2 };
            (self.epoch, self.is_epoch_spent) = (Some(Epoch { producer, protocol }), false);
        }
        self.in_flight = None;
        self.coordinators.note_reply(call.role());
        match code {
            None => self.succeed(call),
            Some(code) => self.take_refusal(call, code, now),
        }
        Ok(())
    }

    /// A batch or a request of the transaction has failed.
    pub(super) fn fail_by(&mut self, cause: Error) {
        match cause.code() {
            // Under v2 an abort could succeed while a successor waits for the id, and the two would take turns for ever.
            Some(code) if FENCED.contains(&code) => self.give_up(self.explain_fence(code)),
            Some(code) if FATAL.contains(&code) => self.give_up(cause),
            _ => self.doom(cause),
        }
    }

    /// A coordinator is out of reach for good. Without a group's, there can still be other transactions.
    pub(super) fn fail_at(&mut self, role: Role, cause: Error) {
        match role {
            Role::Group => self.doom(cause),
            Role::Transaction => self.give_up(cause),
        }
    }

    fn succeed(&mut self, call: Call) {
        self.coordinators.note_progress();
        let Some(current) = &mut self.current else { return };
        match call {
            Call::NewEpoch => {}
            Call::EnrolPartitions(count) => {
                let enrolled: Arc<[_]> = current.to_enrol.drain(..count).collect();
                self.tell_shards(|| Order::Enrolled(enrolled.clone()));
            }
            Call::EnrolGroup => current.offsets.iter_mut().take(1).for_each(|job| job.is_enrolled = true),
            Call::CommitOffsets(_) => _ = current.offsets.pop_front().inspect(|job| job.waiter.promise.keep(Ok(()))),
            Call::End(verdict) => (current.has_ended, current.is_committed) = (true, verdict == Verdict::Commit),
        }
    }

    fn take_refusal(&mut self, call: Call, code: ErrorCode, now: Instant) {
        tracing::debug!(transactional_id = self.id, "a coordinator answered {code}");
        // A coordinator can lose its place while it waits for the replicas of its own log.
        let has_moved = [ErrorCode::NOT_COORDINATOR, ErrorCode::COORDINATOR_NOT_AVAILABLE].contains(&code);
        if let Some(current) = self.current.as_mut().filter(|_| call == Call::End(Verdict::Commit)) {
            current.possible_commits -= u32::from(!has_moved && !code.may_have_written());
        }
        let can_abort = self.current.as_ref().is_some_and(|current| current.possible_commits == 0);
        match (call, code) {
            _ if code.is_retriable() => self.coordinators.retry(call.role(), code, now),
            // No enrolment had arrived, so there is nothing to abort.
            (Call::End(Verdict::Abort), ErrorCode::INVALID_TXN_STATE) if self.protocol() == Protocol::Classic => {
                self.succeed(call);
            }
            (Call::End(Verdict::Commit), ErrorCode::TRANSACTION_ABORTABLE) if can_abort => self.doom(code.into()),
            // Under v2, that is the answer if the coordinator has aborted for a successor or a timeout.
            (Call::End(_), ErrorCode::INVALID_TXN_STATE) => self.give_up(self.explain_fence(code)),
            (Call::NewEpoch | Call::End(_), _) if !FENCED.contains(&code) => self.give_up(code.into()),
            _ => {
                self.is_epoch_spent |= code == ErrorCode::UNKNOWN_PRODUCER_ID;
                self.fail_by(code.into());
            }
        }
    }

    fn explain_fence(&self, code: ErrorCode) -> Error {
        let is_overdue = self.current.as_ref().is_some_and(|current| current.has_started && current.abort_at.is_none());
        let reason = if is_overdue {
            "the transaction outlasted transaction.timeout.ms"
        } else {
            "a newer producer has taken this transactional.id"
        };
        Error::Broker { code, message: Some(reason.into()) }
    }
}

/// The reply's error, and the id and epoch in it.
fn decode(call: Call, reply: Reply) -> Result<(Option<ErrorCode>, Option<ProducerId>), Malformed> {
    let with_producer =
        |code, id: i64, epoch: i16| (ErrorCode::new(code), (id >= 0 && epoch >= 0).then_some(ProducerId { id, epoch }));
    Ok(match call {
        Call::NewEpoch => {
            let reply = reply.decode::<InitProducerIdRequest>()?;
            with_producer(reply.error_code, reply.producer_id.0, reply.producer_epoch)
        }
        Call::End(_) => {
            let reply = reply.decode::<EndTxnRequest>()?;
            with_producer(reply.error_code, reply.producer_id.0, reply.producer_epoch)
        }
        Call::EnrolGroup => (ErrorCode::new(reply.decode::<AddOffsetsToTxnRequest>()?.error_code), None),
        Call::EnrolPartitions(count) => {
            let topics = reply.decode::<AddPartitionsToTxnRequest>()?.results_by_topic_v3_and_below;
            let results = topics.iter().flat_map(|topic| &topic.results_by_partition);
            (gravest(results.map(|result| result.partition_error_code).collect(), count)?, None)
        }
        Call::CommitOffsets(count) => {
            let topics = reply.decode::<TxnOffsetCommitRequest>()?.topics;
            let results = topics.iter().flat_map(|topic| &topic.partitions);
            (gravest(results.map(|result| result.error_code).collect(), count)?, None)
        }
    })
}

/// The one of the partitions' errors that decides for the whole request.
fn gravest(codes: Vec<i16>, partitions_asked: usize) -> Result<Option<ErrorCode>, Malformed> {
    if codes.len() != partitions_asked {
        return Err(Malformed("its partitions are not those of the request"));
    }
    let errors = codes.into_iter().filter_map(ErrorCode::new);
    Ok(errors.min_by_key(|&code| (code == ErrorCode::OPERATION_NOT_ATTEMPTED, code.is_retriable())))
}
