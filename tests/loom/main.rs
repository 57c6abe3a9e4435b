//! Model checks of the lock-free code. The modules below are the library's own files, compiled against loom's atomics
//! and with slabs so small that a few records straddle them.

#![allow(dead_code, unused_imports, missing_docs, missing_debug_implementations)]

#[path = "../../src/accumulator"]
mod accumulator {
    mod claim;
    mod cursor;
    mod intake;
    mod payload;
    mod pool;
    mod prefetch;
    mod queue;
    mod slab;
    mod word;

    pub(crate) use {claim::Claim, intake::Intake, pool::*, queue::*};

    pub const SLAB_BYTES: usize = 32;
}

#[path = "../../src/protocol"]
mod protocol {
    pub mod batch {
        mod reader;
        mod record;

        pub(crate) use {reader::*, record::*};
    }
    pub mod varint;
}

#[path = "../../src/runtime"]
mod runtime {
    mod frame;

    pub mod sync {
        mod doorbell;
        mod inbox;
        mod mailbox;
        mod signal;

        pub mod primitives {
            pub use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering};
            pub use loom::thread::yield_now;
        }

        pub(crate) use {doorbell::*, inbox::*, mailbox::*, signal::*};
    }

    pub(crate) use frame::Spans;
}

mod claims;
mod memory;
mod rig;
mod waking;
