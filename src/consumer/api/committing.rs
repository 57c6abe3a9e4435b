//! The consumer's calls that write and read its group's offsets.

use std::collections::BTreeMap;

use super::consumer::check_partition;
use super::slots::Slot;
use super::{Consumer, Pending};
use crate::consumer::batch::Batch;
use crate::consumer::error::Error;
use crate::consumer::message::{Commit, CommitPurpose, Offsets, ToControl};
use crate::consumer::partition::{Position, Start, TopicPartition};

impl Consumer {
    /// Commits every partition's position. Commits take effect in the order of the calls, awaited or not.
    pub fn commit(&self) -> Pending<()> {
        self.commit_for_user(Ok(self.slots.offsets(|_| true)))
    }

    /// Commits the offset of the *next* record to process, for each of these partitions. While there is a subscription,
    /// they must be this consumer's. An offset is taken to be in the topic that the partition was last read from.
    pub fn commit_offsets(&self, offsets: impl IntoIterator<Item = (TopicPartition, i64)>) -> Pending<()> {
        let checked = offsets.into_iter().collect::<BTreeMap<_, _>>().into_iter().map(|(partition, offset)| {
            check_partition(&partition).and(self.check_start(Start::Offset(offset)))?;
            let position = self.slot_to_commit(&partition)?.map_or(Position::at(offset), |it| it.position_at(offset));
            Ok((partition, position))
        });
        self.commit_for_user(checked.collect())
    }

    /// Commits the offset after a batch. However long ago you were given that, a truncation or a new topic of the same
    /// name since then is noticed by whoever starts there.
    pub fn commit_batch(&self, batch: &Batch) -> Pending<()> {
        self.commit_for_user(self.slot_to_commit(&batch.partition).map(|_| vec![(batch.partition.clone(), batch.next)]))
    }

    /// The group's offsets for those of these partitions that have one. It waits for open transactions.
    pub fn committed(
        &self,
        partitions: impl IntoIterator<Item = TopicPartition>,
    ) -> Pending<BTreeMap<TopicPartition, i64>> {
        let partitions: Vec<_> = partitions.into_iter().collect();
        let checked = self.check_start(Start::Committed).and(partitions.iter().try_for_each(check_partition));
        self.ask(checked.map(|()| |promise| ToControl::FetchOffsets(partitions, promise)))
    }

    pub(super) fn post_commit(&self, offsets: Offsets, purpose: CommitPurpose) {
        self.control.post(ToControl::Commit(Commit { offsets, losses: self.losses, purpose }));
    }

    /// A partition's position, for a transaction to commit: the offset, its leader epoch and its metadata.
    pub(crate) fn position_to_commit(&self, partition: &TopicPartition) -> Option<(i64, i32, String)> {
        let position = self.slots.find(partition).ok()?.1.position?;
        Some((position.offset, position.epoch, self.inbox.metadata_of(position)))
    }

    pub(crate) fn position_at(&self, partition: &TopicPartition, offset: i64) -> Position {
        self.slots.find(partition).map_or(Position::at(offset), |(_, slot)| slot.position_at(offset))
    }

    /// It does nothing for a partition that has gone, whose next owner starts at the committed offset.
    pub(crate) fn rewind(&mut self, partition: &TopicPartition, position: Position) {
        if let Ok((index, _)) = self.slots.find(partition) {
            self.slots.rewind(index, position);
        }
    }

    /// Without a subscription, any partition can be committed.
    fn slot_to_commit(&self, partition: &TopicPartition) -> Result<Option<&Slot>, Error> {
        match self.slots.find(partition) {
            Err(error) if self.has_subscribed => Err(error),
            found => Ok(found.ok().map(|(_, slot)| slot)),
        }
    }

    fn commit_for_user(&self, offsets: Result<Offsets, Error>) -> Pending<()> {
        let (offsets, losses) = (self.check_start(Start::Committed).and(offsets), self.losses);
        self.ask(
            offsets.map(|offsets| {
                move |it| ToControl::Commit(Commit { offsets, losses, purpose: CommitPurpose::User(it) })
            }),
        )
    }
}
