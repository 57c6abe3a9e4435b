//! What a partition remembers of each idempotent producer, and the rules that follow from it.

use kafka_protocol::ResponseError;

use crate::broker::model::batch::Header;
use crate::broker::model::limits;

/// How many batches back a retry is recognized.
const BATCHES_KEPT: usize = 5;

#[derive(Debug, Clone, Copy)]
pub(in crate::broker::model) enum Admission {
    New,
    Duplicate { base_offset: i64, max_timestamp: i64 },
}

/// What happens to a producer that the partition does not know, and whose sequence is not 0.
#[derive(Debug, Clone, Copy)]
pub(in crate::broker::model) enum UnknownProducer {
    Accept,
    Refuse(ResponseError),
}

/// The producer that wrote last comes last.
#[derive(Default)]
pub(super) struct ProducerStates(Vec<ProducerState>);

struct ProducerState {
    id: i64,
    epoch: i16,
    /// The newest first.
    recent: [Option<BatchMetadata>; BATCHES_KEPT],
}

#[derive(Clone, Copy)]
struct BatchMetadata {
    base_sequence: i32,
    next_sequence: i32,
    base_offset: i64,
    max_timestamp: i64,
}

impl ProducerStates {
    pub fn admit(&self, batch: &Header, if_unknown: UnknownProducer) -> Result<Admission, ResponseError> {
        if !batch.has_producer() {
            return Ok(Admission::New);
        }
        let Some(producer) = self.0.iter().rfind(|producer| producer.id == batch.producer_id) else {
            return match if_unknown {
                UnknownProducer::Refuse(error) if batch.base_sequence != 0 => Err(error),
                _ => Ok(Admission::New),
            };
        };
        if batch.epoch < producer.epoch {
            return Err(ResponseError::InvalidProducerEpoch);
        }
        let mut expected = 0;
        if batch.epoch == producer.epoch {
            let range = (batch.base_sequence, batch.next_sequence());
            if let Some(old) =
                producer.recent.iter().flatten().find(|old| (old.base_sequence, old.next_sequence) == range)
            {
                return Ok(Admission::Duplicate { base_offset: old.base_offset, max_timestamp: old.max_timestamp });
            }
            expected = producer.recent[0].map_or(0, |last| last.next_sequence);
        }
        if batch.base_sequence == expected { Ok(Admission::New) } else { Err(ResponseError::OutOfOrderSequenceNumber) }
    }

    /// Notes a batch that is now in the log. A transaction marker can raise the epoch, but has no sequence.
    pub fn note(&mut self, batch: &Header, base_offset: i64) {
        if !batch.has_producer() {
            return;
        }
        let producer = self.touch(batch.producer_id);
        if batch.epoch > producer.epoch {
            (producer.epoch, producer.recent) = (batch.epoch, [None; BATCHES_KEPT]);
        }
        if !batch.is_control() {
            producer.recent.copy_within(..BATCHES_KEPT - 1, 1);
            producer.recent[0] = Some(BatchMetadata {
                base_sequence: batch.base_sequence,
                next_sequence: batch.next_sequence(),
                base_offset,
                max_timestamp: batch.max_timestamp,
            });
        }
    }

    /// With 0 batches kept, the producers go too, unless they `must_stay`.
    pub fn forget(&mut self, batches_kept: usize, must_stay: impl Fn(i64) -> bool) {
        self.0.retain(|producer| batches_kept > 0 || must_stay(producer.id));
        for producer in &mut self.0 {
            producer.recent[batches_kept.clamp(1, BATCHES_KEPT)..].fill(None);
        }
    }

    /// Moves a producer to the end, adding it if it is new.
    fn touch(&mut self, id: i64) -> &mut ProducerState {
        match self.0.iter().rposition(|producer| producer.id == id) {
            Some(index) => self.0[index..].rotate_left(1),
            None => {
                if self.0.len() == limits::PRODUCERS {
                    self.0.remove(0);
                }
                self.0.push(ProducerState { id, epoch: -1, recent: [None; BATCHES_KEPT] });
            }
        }
        let last = self.0.len() - 1;
        &mut self.0[last]
    }
}
