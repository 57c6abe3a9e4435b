//! Reads, transforms and writes in one transaction, and goes back when that does not commit.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::consumer::{self, Batch, Consumer, Event, Isolation, OffsetReset, Position, TopicPartition};
use crate::producer::api::{Producer, Transaction};
use crate::producer::error::{Error, Recovery};
use crate::producer::message::GroupOffsets;

/// A consumer and a transactional producer, joined so that each input's output is committed exactly once, whatever
/// crashes or is rebalanced.
///
/// ```no_run
/// use std::time::Duration;
/// use kafring::consumer::OffsetReset;
/// use kafring::{Consumer, ExactlyOnce, Producer, Record};
///
/// let consumer = Consumer::builder("localhost").group_id("copy").auto_commit(false);
/// let mut consumer = consumer.offset_reset(OffsetReset::Earliest).build()?;
/// consumer.subscribe(["input"])?;
/// let producer = Producer::builder("localhost").transactional_id("copy-1").build()?;
/// let output = producer.topic("output").wait()?;
///
/// let mut copier = ExactlyOnce::new(consumer, producer)?;
/// loop {
///     copier.transact(Duration::from_millis(100), |batch, transaction| {
///         for record in batch {
///             let copy = Record::new(record.value()).key(record.key());
///             transaction.send(&output, copy).wait().map_err(kafring::Error::from)?;
///         }
///         Ok::<_, Box<dyn std::error::Error>>(())
///     })?;
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct ExactlyOnce {
    consumer: Consumer,
    producer: Producer,
    group: String,
    /// The first position of each partition that has been processed and not committed.
    starts: BTreeMap<TopicPartition, Position>,
}

/// How one call of [`ExactlyOnce::transact`] ended. After each, call it again.
#[derive(Debug)]
#[non_exhaustive]
pub enum Transacted {
    /// No record came.
    Idle,
    /// The output of this many records is committed, together with their offsets.
    Committed(u64),
    /// Nothing was committed, for this reason. The same records come again.
    Rewound(Error),
    /// Nothing was committed, because the consumer dropped out of its group. Their next owner gets the records.
    PartitionsLost,
}

impl ExactlyOnce {
    /// The consumer needs a `group.id`, `read_committed` and `enable.auto.commit=false`, and the producer a
    /// `transactional.id` that is this worker's alone and outlasts its restarts.
    pub fn new(consumer: Consumer, producer: Producer) -> Result<Self, Error> {
        let settings = &consumer.settings;
        let group = settings.group_id.clone().ok_or(Error::Misuse("ExactlyOnce needs a consumer with a group.id"))?;
        if settings.auto_commit {
            return Err(Error::Misuse("ExactlyOnce needs enable.auto.commit=false, since its transactions commit"));
        } else if settings.isolation != Isolation::ReadCommitted {
            return Err(Error::Misuse("ExactlyOnce needs isolation.level=read_committed"));
        }
        Ok(Self { consumer, producer, group, starts: BTreeMap::new() })
    }

    /// For pausing and seeking between transactions. Do not poll it: those records would be passed over.
    pub fn consumer(&mut self) -> &mut Consumer {
        &mut self.consumer
    }

    /// Both halves, for closing them.
    pub fn into_parts(mut self) -> (Consumer, Producer) {
        self.rewind();
        (self.consumer, self.producer)
    }

    /// Runs one transaction, and blocks meanwhile. `process` is given each batch that comes within `interval`, and
    /// sends its output through the transaction. A revocation commits early.
    ///
    /// An error of `process` aborts and rewinds. One of the consumer is returned once the records before it are
    /// committed. You may go on after either, but not after the producer's [`Recovery::GiveUp`].
    pub fn transact<E: From<Error> + From<consumer::Error>>(
        &mut self,
        interval: Duration,
        mut process: impl FnMut(&Batch, &Transaction) -> Result<(), E>,
    ) -> Result<Transacted, E> {
        // The last call may have ended in a panic.
        self.rewind();
        // Before the first poll, since it aborts what a crashed run left open, which holds up the group's offsets.
        let transaction = match self.producer.begin().wait() {
            Ok(transaction) => transaction,
            Err(error) => return Ok(self.recover(error)?),
        };
        let (began, mut records, mut obstacle, mut idle) = (Instant::now(), 0, None, Vec::new());
        loop {
            match self.consumer.poll(interval.saturating_sub(began.elapsed())) {
                Ok(Some(Event::Records(batch))) => {
                    let start = || self.consumer.position_at(batch.partition(), batch.first_offset());
                    self.starts.entry(batch.partition().clone()).or_insert_with(start);
                    records += batch.len() as u64;
                    if let Err(error) = process(&batch, &transaction) {
                        self.rewind();
                        return transaction.failure().cloned().map_or(Err(error), |cause| Ok(self.recover(cause)?));
                    }
                }
                Ok(Some(Event::Lost(_))) => {
                    self.starts.clear();
                    return Ok(Transacted::PartitionsLost);
                }
                Ok(Some(Event::Reset { partition, to, .. })) => {
                    let to = self.consumer.position_at(&partition, to);
                    self.starts
                        .get_mut(&partition)
                        .filter(|start| to.offset <= start.offset)
                        .into_iter()
                        .for_each(|start| *start = to);
                }
                // The partitions are ours until the next poll. Without an offset, the next owner of one that has had no
                // record would start at an end that has moved on.
                Ok(Some(Event::Revoked(partitions))) if self.consumer.settings.offset_reset == OffsetReset::Latest => {
                    idle = partitions.into_iter().filter(|it| self.consumer.position(it).is_some()).collect();
                    break;
                }
                Ok(None | Some(Event::Revoked(_))) => break,
                Ok(Some(_)) => {}
                Err(error) => obstacle = Some(error),
            }
            if obstacle.is_some() || began.elapsed() >= interval {
                break;
            }
        }
        let is_empty = records == 0 && idle.is_empty();
        let committed = if is_empty { Ok(Transacted::Idle) } else { self.commit(transaction, records, &idle) };
        // To seek past such an error would pass over the rewound records too. It comes again after them.
        obstacle.take_if(|it| matches!(it, consumer::Error::Partition(it) if self.starts.contains_key(&it.partition)));
        let outcome = committed.or_else(|error| self.recover(error))?;
        obstacle.map_or(Ok(outcome), |error| Err(error.into()))
    }

    /// The positions of `also` are committed whether or not they have moved.
    fn commit(&mut self, transaction: Transaction, records: u64, also: &[TopicPartition]) -> Result<Transacted, Error> {
        let mut offsets = GroupOffsets::new(&self.group);
        // With these, the group refuses the offsets of a member that it has replaced.
        if let Some((id, generation)) = &self.consumer.member {
            offsets = offsets.member(id, *generation);
            offsets.instance_id = self.consumer.settings.instance_id.clone();
        }
        for partition in self.starts.keys().chain(also) {
            if let Some((next, epoch, metadata)) = self.consumer.position_to_commit(partition) {
                offsets.details.insert((partition.topic().into(), partition.partition()), (epoch, metadata));
                offsets = offsets.offset(partition.topic(), partition.partition(), next);
            }
        }
        // The commit waits for this, and fails if it does.
        drop(transaction.add_offsets(offsets));
        match transaction.commit().wait() {
            Err(error) if error.recovery() == Some(Recovery::OutcomeUnknown) => self.producer.last_commit().wait()?,
            ended => ended?,
        }
        self.starts.clear();
        Ok(if records == 0 { Transacted::Idle } else { Transacted::Committed(records) })
    }

    fn recover(&mut self, error: Error) -> Result<Transacted, Error> {
        self.rewind();
        match error.recovery() {
            Some(Recovery::Retry | Recovery::Abort) => Ok(Transacted::Rewound(error)),
            _ => Err(error),
        }
    }

    fn rewind(&mut self) {
        std::mem::take(&mut self.starts)
            .into_iter()
            .for_each(|(partition, start)| self.consumer.rewind(&partition, start));
    }
}
