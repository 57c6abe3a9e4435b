//! Model checks of the lock-free code. The modules below are the library's own files, compiled against loom's atomics
//! and with slabs so small that a few records straddle them.

#![allow(dead_code, unused_imports, missing_docs, missing_debug_implementations)]

#[path = "../../src/accumulator/mod.rs"]
mod accumulator;
#[path = "../../src/handoff/mod.rs"]
mod handoff;

#[path = "../../src/batch"]
mod batch {
    mod reader;
    mod record;
    pub mod varint;

    pub(crate) use reader::{RawRecords, Timestamps};
    pub(crate) use record::{Header, Placement, RecordFields};
}

mod primitives {
    pub use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering};
    pub use loom::thread::yield_now;

    pub const SLAB_BYTES: usize = 32;
}

mod outcome {
    pub type Verdicts = ();
}

mod claims;
mod memory;
mod rig;
mod waking;
