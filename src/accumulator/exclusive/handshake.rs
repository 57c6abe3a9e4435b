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
//! For each record, the writer says that it is in the batch, looks at the state, writes, publishes, says that it has
//! left, and looks again. Those are plain stores and loads, so a store and the load after it can pass each other:
//!
//! - **For a cut that is harmless.** At worst a straggler goes unseen by both sides, and the shard looks again later.
//! - **To take the slabs back it is not.** There the shard issues the heavy half of an [`AsymmetricFence`]. After that,
//!   either it sees that the writer is in the batch, and the writer will see the cut as it leaves; or the writer is
//!   outside, and will see the cut before it touches the batch again.

use crate::runtime::sync::AsymmetricFence;
use crate::runtime::sync::primitives::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::runtime::sync::primitives::{AtomicBool, AtomicU32};

const KIND_BITS: u32 = 3;
const LINE_GATES: usize = 8;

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
    pub(super) fence: AsymmetricFence,
    /// Whether the writer reads published bytes again, for their CRC.
    pub(super) is_checksummed: bool,
    /// By partition, between two lines' worth that are unused. Each record writes to its gate, so no other writer's
    /// memory may share that cache line.
    gates: Box<[Gate]>,
}

/// The writer's way into one partition's batch, and out of it.
pub(super) struct Gate {
    state: AtomicU32,
    is_inside: AtomicBool,
}

/// The writer's side.
impl Handshake {
    pub(super) fn new(partitions: u32, is_checksummed: bool) -> Self {
        let gate = |_| Gate { state: AtomicU32::new(State::None.pack()), is_inside: AtomicBool::new(false) };
        let gates = (0..partitions as usize + 2 * LINE_GATES).map(gate).collect();
        Self { fence: AsymmetricFence::new(), is_checksummed, gates }
    }

    #[inline(always)]
    pub(super) fn gate(&self, partition: u32) -> &Gate {
        &self.gates[LINE_GATES + partition as usize]
    }

    #[inline(always)]
    pub(super) fn enter(&self, partition: u32) -> bool {
        self.gate(partition).enter(self.fence)
    }

    #[inline(always)]
    pub(super) fn leave(&self, partition: u32) -> bool {
        self.gate(partition).leave(self.fence)
    }

    /// Opens a batch, and enters it. Its announcement publishes this.
    pub(super) fn open(&self, partition: u32, head: u32) {
        let gate = self.gate(partition);
        gate.is_inside.store(true, Release);
        gate.state.store(State::Open { head }.pack(), Release);
    }

    /// Leaves the batch for good, and returns the state that it had.
    pub(super) fn give_up(&self, partition: u32) -> State {
        let gate = self.gate(partition);
        let state = State::unpack(gate.state.swap(State::None.pack(), AcqRel));
        gate.is_inside.store(false, Release);
        state
    }
}

impl Gate {
    /// Returns whether the batch is still open. If so, its slabs stay the writer's until it [leaves](Self::leave).
    #[inline(always)]
    pub fn enter(&self, fence: AsymmetricFence) -> bool {
        self.pass(true, fence)
    }

    /// Returns whether the batch is still open. If not, the writer must [give it up](Handshake::give_up).
    #[inline(always)]
    pub fn leave(&self, fence: AsymmetricFence) -> bool {
        self.pass(false, fence)
    }

    /// Release lets a shard that sees the writer outside see all that it did in the batch.
    #[inline(always)]
    fn pass(&self, is_inside: bool, fence: AsymmetricFence) -> bool {
        self.is_inside.store(is_inside, Release);
        fence.light();
        self.state.load(Relaxed) & ((1 << KIND_BITS) - 1) == 0
    }
}

/// The shard's side.
impl Handshake {
    /// Fails if the writer has ended the batch, and then the shard sees all that it published.
    pub(super) fn change(&self, partition: u32, from: State, to: State) -> bool {
        self.gate(partition).state.compare_exchange(from.pack(), to.pack(), AcqRel, Acquire).is_ok()
    }

    /// Only a heavy fence since the cut makes a "no" certain.
    pub(super) fn is_inside(&self, partition: u32) -> bool {
        self.gate(partition).is_inside.load(Acquire)
    }
}
