//! What a leader does with one batch. The checks come in Kafka's order.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::ProduceRequest;

use super::Context;
use crate::broker::model::Release;
use crate::broker::model::batch::{self, BatchError, CheckedBatch};
use crate::broker::model::storage::{Admission, PartitionId, Topics, UnknownProducer};
use crate::broker::model::transactions::{Coordinator, IfAbsent, Participant};

const ACKS_ALL: i16 = -1;
const GZIP: i16 = 1;
const FIRST_VERSION_WITH_ABORTABLE: i16 = 11;
const FIRST_VERSION_THAT_ADDS_PARTITIONS: i16 = 12;

/// Totals of what producers have sent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Records appended.
    pub records: u64,
    /// Batches appended.
    pub batches: u64,
    /// The size of those batches as they were sent.
    pub bytes: u64,
    /// Batches that were recognized as retries, and so not appended again.
    pub duplicate_batches: u64,
}

/// Where a batch is in its log.
pub(super) struct AppendInfo {
    pub base_offset: i64,
    /// -1, but for a retry that was recognized: Kafka then reports the first copy's highest timestamp.
    pub append_time: i64,
}

/// The parts of the cluster that an append changes.
pub(in crate::broker::model::requests) struct Appender<'a> {
    pub topics: &'a mut Topics,
    pub coordinator: &'a mut Coordinator,
    pub counts: &'a mut Counts,
    pub release: Release,
    pub is_event_hubs: bool,
}

impl Appender<'_> {
    /// Appends a batch, or finds its earlier copy.
    pub(super) fn append(
        &mut self,
        context: Context,
        request: &ProduceRequest,
        id: PartitionId,
        bytes: &[u8],
        batch: &Result<CheckedBatch, BatchError>,
    ) -> Result<AppendInfo, BatchError> {
        let topic = self.topics.get(id.topic).ok_or(UnknownTopicOrPartition)?;
        let partition = topic.partition(id.index).ok_or(UnknownTopicOrPartition)?;
        if !(ACKS_ALL..=1).contains(&request.acks) {
            return Err(InvalidRequiredAcks.into());
        } else if partition.leader != context.node {
            return Err(NotLeaderOrFollower.into());
        }
        // Kafka 2.1 does not ask the coordinator. There, a batch outside any transaction opens one that never ends.
        if let (Ok(CheckedBatch { header, .. }), Some(transactional_id), Release::Kafka4) =
            (batch, &request.transactional_id, self.release)
            && header.is_transactional()
            && !partition.has_open_transaction(header.producer())
        {
            let (producer, if_absent) = (header.producer(), if_absent(context.version));
            self.coordinator
                .add(transactional_id, producer, Participant::Partition(&topic.name, id.index), if_absent, context.now)
                .map_err(|error| as_produce_error(error, context.version))?;
        }
        if bytes.len() > topic.max_message_bytes {
            return Err(MessageTooLarge.into());
        }
        let CheckedBatch { header, has_null_keys } = batch.clone()?;
        if self.is_event_hubs && header.codec() > GZIP {
            return Err(UnsupportedForMessageFormat.into());
        } else if topic.compacted && has_null_keys {
            return Err(batch::null_key_error(bytes, &header));
        }
        let if_unknown = if self.release == Release::Kafka2_1 {
            UnknownProducer::Refuse(UnknownProducerId)
        } else if header.is_transactional() && context.version >= FIRST_VERSION_THAT_ADDS_PARTITIONS {
            UnknownProducer::Refuse(OutOfOrderSequenceNumber)
        } else {
            UnknownProducer::Accept
        };
        let appended = match partition.admit(&header, if_unknown)? {
            Admission::Duplicate { base_offset, max_timestamp } => {
                self.counts.duplicate_batches += 1;
                AppendInfo { base_offset, append_time: max_timestamp }
            }
            Admission::New => {
                self.counts.records += header.count as u64;
                self.counts.batches += 1;
                self.counts.bytes += bytes.len() as u64;
                let base_offset = self.topics.append(id, header, bytes).ok_or(UnknownTopicOrPartition)?;
                AppendInfo { base_offset, append_time: -1 }
            }
        };
        // A batch that the client is told is on all replicas must survive a fail-over.
        if request.acks == ACKS_ALL
            && [0, DuplicateSequenceNumber.code()].contains(&context.injected_code())
            && let Some(partition) = self.topics.partition_mut(id)
        {
            partition.log.replicate(appended.base_offset + i64::from(header.count));
        }
        Ok(appended)
    }
}

fn if_absent(version: i16) -> IfAbsent {
    match version {
        FIRST_VERSION_THAT_ADDS_PARTITIONS.. => IfAbsent::Add,
        FIRST_VERSION_WITH_ABORTABLE => IfAbsent::Fail(TransactionAbortable),
        _ => IfAbsent::Fail(InvalidTxnState),
    }
}

/// A coordinator's error, in the codes that a Produce reply of this version may carry.
fn as_produce_error(error: ResponseError, version: i16) -> ResponseError {
    match error {
        ProducerFenced => InvalidProducerEpoch,
        ConcurrentTransactions if version < FIRST_VERSION_THAT_ADDS_PARTITIONS => NotEnoughReplicas,
        error => error,
    }
}
