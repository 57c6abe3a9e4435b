//! What a leader does with one batch. The checks come in Kafka's order.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::ProduceRequest;

use super::Call;
use crate::broker::model::batch::{self, Checked, Refusal};
use crate::broker::model::storage::{Admission, Newcomer, PartitionId};
use crate::broker::model::transactions::{Enrolment, Participant};
use crate::broker::model::{Cluster, Release};

const ACKS_ALL: i16 = -1;
const FIRST_VERSION_WITH_ABORTABLE: i16 = 11;
const FIRST_VERSION_THAT_ENROLS: i16 = 12;

/// Where a batch is in its log.
pub(super) struct Placed {
    pub base_offset: i64,
    /// -1, but for a retry that was recognized: Kafka then reports the first copy's highest timestamp.
    pub append_time: i64,
}

impl Cluster {
    /// Appends a batch, or finds its earlier copy.
    pub(super) fn place(
        &mut self,
        call: Call,
        request: &ProduceRequest,
        id: PartitionId,
        bytes: &[u8],
        batch: &Result<Checked, Refusal>,
    ) -> Result<Placed, Refusal> {
        let topic = self.topics.get(id.topic).ok_or(UnknownTopicOrPartition)?;
        let partition = topic.partition(id.index).ok_or(UnknownTopicOrPartition)?;
        let release = self.settings.release;
        if !(ACKS_ALL..=1).contains(&request.acks) {
            return Err(InvalidRequiredAcks.into());
        } else if partition.leader != call.node {
            return Err(NotLeaderOrFollower.into());
        }
        // Kafka 2.1 does not ask the coordinator, so there a stray batch leaves a transaction open for ever.
        if let (Ok(Checked { header, .. }), Some(name), Release::Kafka4) = (batch, &request.transactional_id, release)
            && header.is_transactional()
            && !partition.has_open_transaction(header.producer())
        {
            self.coordinator
                .enrol(name, header.producer(), Participant::Partition(id), enrolment(call.version), self.now)
                .map_err(|error| as_produce_error(error, call.version))?;
        }
        if bytes.len() > topic.max_message_bytes {
            return Err(MessageTooLarge.into());
        }
        let Checked { header, has_null_keys } = batch.clone()?;
        if topic.compacted && has_null_keys {
            return Err(batch::refuse_null_keys(bytes, &header));
        }
        let newcomer = if release == Release::Kafka2_1 {
            Newcomer::Refuse(UnknownProducerId)
        } else if header.is_transactional() && call.version >= FIRST_VERSION_THAT_ENROLS {
            Newcomer::Refuse(OutOfOrderSequenceNumber)
        } else {
            Newcomer::Accept
        };
        let placed = match partition.admit(&header, newcomer)? {
            Admission::Duplicate { base_offset, max_timestamp } => {
                self.counts.duplicate_batches += 1;
                Placed { base_offset, append_time: max_timestamp }
            }
            Admission::New => {
                self.counts.records += header.count as u64;
                self.counts.batches += 1;
                self.counts.bytes += bytes.len() as u64;
                Placed {
                    base_offset: self.topics.append(id, header, bytes).ok_or(UnknownTopicOrPartition)?,
                    append_time: -1,
                }
            }
        };
        if request.acks == ACKS_ALL
            && [0, DuplicateSequenceNumber.code()].contains(&call.injected_code())
            && let Some(partition) = self.topics.partition_mut(id)
        {
            partition.log.replicate(placed.base_offset + i64::from(header.count));
        }
        Ok(placed)
    }
}

fn enrolment(version: i16) -> Enrolment {
    match version {
        FIRST_VERSION_THAT_ENROLS.. => Enrolment::Add,
        FIRST_VERSION_WITH_ABORTABLE => Enrolment::Verify(TransactionAbortable),
        _ => Enrolment::Verify(InvalidTxnState),
    }
}

/// A coordinator's error, in the codes that a Produce reply of this version may carry.
fn as_produce_error(error: ResponseError, version: i16) -> ResponseError {
    match error {
        ProducerFenced => InvalidProducerEpoch,
        ConcurrentTransactions if version < FIRST_VERSION_THAT_ENROLS => NotEnoughReplicas,
        error => error,
    }
}
