//! How a writer and the shards agree on who has a batch. It lives outside the pool, because a writer that has slept may
//! look at it long after its batch's slabs have gone to others.
//!
//! ```text
//!         writer             shard           shard, if the writer is not in it
//! None ----------> Open -----------> Cut -------------------------------------> Revoked
//!                                     `---------------------------------------> Shut
//!                                            shard, if it closes while the writer is in it
//! ```
//!
//! The writer ends a batch by swapping any state for `None`. Unless that was `Revoked`, it announces the batch as
//! sealed.
//!
//! For each record, the writer says which partition it is in, looks at the state, writes, publishes, says that it has
//! left, and looks again. Those are plain stores and loads, so a store and the load after it can pass each other:
//!
//! - **For a cut that is harmless.** At worst a straggler goes unseen by both sides, and the shard looks again later.
//! - **To take the slabs back it is not.** There the shard issues the heavy half of an [`AsymmetricFence`]. After that,
//!   either it sees that the writer is in the batch, and the writer will see the cut as it leaves; or the writer is
//!   outside, and will see the cut before it touches the batch again.

use crate::runtime::sync::AsymmetricFence;
use crate::runtime::sync::primitives::AtomicU32;
use crate::runtime::sync::primitives::Ordering::{AcqRel, Acquire, Relaxed, Release};

const NOWHERE: u32 = u32::MAX;
const KIND_BITS: u32 = 3;

/// A batch is named by its head, so that the shard cannot mistake a writer's next batch for the one that it knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    None,
    Open {
        head: u32,
    },
    Cut {
        head: u32,
    },
    /// The shard has taken all the records, and the slabs too.
    Revoked,
    /// The shard has taken this many records, and will take no more.
    Shut {
        records: u32,
    },
}

impl State {
    #[inline(always)]
    fn pack(self) -> u32 {
        match self {
            Self::Open { head } => head << KIND_BITS,
            Self::Cut { head } => head << KIND_BITS | 1,
            Self::Shut { records } => records << KIND_BITS | 2,
            Self::Revoked => 3,
            Self::None => 4,
        }
    }

    fn unpack(bits: u32) -> Self {
        match (bits & ((1 << KIND_BITS) - 1), bits >> KIND_BITS) {
            (0, head) => Self::Open { head },
            (1, head) => Self::Cut { head },
            (2, records) => Self::Shut { records },
            (3, _) => Self::Revoked,
            _ => Self::None,
        }
    }
}

/// Its own cache line, apart from the count of its `Arc`, which changes with every batch.
#[repr(align(64))]
pub(crate) struct Handshake {
    /// The partition whose batch the writer is in.
    inside: AtomicU32,
    pub(super) fence: AsymmetricFence,
    /// Whether the writer reads published bytes again, for their CRC.
    pub(super) is_checksummed: bool,
    /// By partition.
    states: Box<[AtomicU32]>,
}

/// The writer's side.
impl Handshake {
    pub(super) fn new(partitions: u32, is_checksummed: bool) -> Self {
        let states = (0..partitions).map(|_| AtomicU32::new(State::None.pack())).collect();
        Self { inside: AtomicU32::new(NOWHERE), fence: AsymmetricFence::new(), is_checksummed, states }
    }

    #[inline(always)]
    pub(super) fn gate(&self, partition: u32) -> Option<Gate<'_>> {
        Some(Gate { inside: &self.inside, state: self.states.get(partition as usize)?, fence: self.fence, partition })
    }

    #[inline(always)]
    pub(super) fn enter(&self, partition: u32) -> bool {
        self.gate(partition).is_some_and(Gate::enter)
    }

    #[inline(always)]
    pub(super) fn leave(&self, partition: u32) -> bool {
        self.gate(partition).is_some_and(Gate::leave)
    }

    /// Opens a batch, and enters it. Its announcement publishes this.
    pub(super) fn open(&self, partition: u32, head: u32) {
        self.inside.store(partition, Release);
        self.states[partition as usize].store(State::Open { head }.pack(), Release);
    }

    /// Leaves the batch for good, and returns the state that it had.
    pub(super) fn give_up(&self, partition: u32) -> State {
        let state = State::unpack(self.states[partition as usize].swap(State::None.pack(), AcqRel));
        self.inside.store(NOWHERE, Release);
        state
    }
}

/// The writer's way into one partition's batch, and out of it.
#[derive(Clone, Copy)]
pub(super) struct Gate<'a> {
    inside: &'a AtomicU32,
    state: &'a AtomicU32,
    fence: AsymmetricFence,
    partition: u32,
}

impl Gate<'_> {
    /// Returns whether the batch is still open. If so, its slabs stay the writer's until it [leaves](Self::leave).
    #[inline(always)]
    pub fn enter(self) -> bool {
        self.go_to(self.partition)
    }

    /// Returns whether the batch is still open. If not, the writer must [give it up](Handshake::give_up).
    #[inline(always)]
    pub fn leave(self) -> bool {
        self.go_to(NOWHERE)
    }

    /// Release lets a shard that sees the writer elsewhere see all that it did in the batch.
    #[inline(always)]
    fn go_to(self, place: u32) -> bool {
        self.inside.store(place, Release);
        self.fence.light();
        self.state.load(Relaxed) & ((1 << KIND_BITS) - 1) == 0
    }
}

/// The shard's side.
impl Handshake {
    /// Fails if the writer has ended the batch, and then the shard sees all that it published.
    pub(super) fn change(&self, partition: u32, from: State, to: State) -> bool {
        self.states[partition as usize].compare_exchange(from.pack(), to.pack(), AcqRel, Acquire).is_ok()
    }

    /// Only a heavy fence since the cut makes a "no" certain.
    pub(super) fn is_inside(&self, partition: u32) -> bool {
        self.inside.load(Acquire) == partition
    }
}
