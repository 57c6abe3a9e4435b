//! Among thousands of partitions, each is out of the cache by its turn. So a loop over them asks for the lines of those
//! that come later, and follows one more pointer as a partition comes nearer.
//!
//! `upcoming(n)` is the slot that is `n` turns away. It need not be in use.

use super::{Intake, PartitionIntake};
use crate::accumulator::exclusive::ExclusiveIntake;
use crate::prefetch;

impl Intake {
    /// For a loop over [`Self::next_changed`].
    #[inline]
    pub fn upcoming_change(&self, turns: usize) -> Option<usize> {
        self.collected.get(turns).map(|&announcement| self.slot_of(announcement))
    }

    #[inline(always)]
    pub fn prefetch_ahead(&self, upcoming: impl Fn(usize) -> Option<usize>) {
        upcoming(6).inspect(|&slot| prefetch::value(self.partitions.as_ptr().wrapping_add(slot)));
        if self.has_writers {
            upcoming(4).and_then(|slot| self.writers_of(slot)).inspect(|&writers| prefetch::value(writers));
            upcoming(2).and_then(|slot| self.writers_of(slot)).inspect(|writers| writers.prefetch());
        }
    }

    /// For a loop that seals or cuts each partition's open batches, and calls [`Self::prefetch_ahead`] too.
    #[inline(always)]
    pub fn prefetch_for_seals(&self, upcoming: impl Fn(usize) -> Option<usize>) {
        let with_open_batch =
            |turns| Some(&self.partitions[upcoming(turns)?]).filter(|it| it.shared.open_since().is_some());
        if let Some(PartitionIntake { queue, shared, .. }) = with_open_batch(3) {
            queue.queues.prefetch(queue.partition);
            self.pool.prefetch_head(shared.front_head());
        }
        with_open_batch(1).inspect(|partition| partition.queue.prefetch_description());
        upcoming(1).and_then(|slot| self.writers_of(slot)).inspect(|writers| writers.prefetch_batches(&self.pool));
    }

    fn writers_of(&self, slot: usize) -> Option<&ExclusiveIntake> {
        self.partitions.get(slot)?.exclusive.as_deref()
    }
}
