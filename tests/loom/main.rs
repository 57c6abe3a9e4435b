//! Model checks of the lock-free code. The modules below are the library's own files, compiled against loom's atomics
//! and with slabs so small that a few records straddle them.

#![allow(dead_code, unused_imports, missing_docs, missing_debug_implementations)]

#[path = "../../src/accumulator"]
mod accumulator {
    mod announcements;
    mod checksum;
    mod claim;
    mod cursor;
    mod exclusive;
    mod intake;
    mod memory;
    mod payload;
    mod queues;
    mod sealed;
    mod shared;
    mod tag;

    pub(crate) use {
        claim::*, cursor::*, exclusive::*, intake::*, memory::*, payload::*, queues::*, sealed::*, shared::*, tag::*,
    };

    pub const SLAB_BYTES: usize = 32;
    const EXTENT_SLABS_MAX: u32 = 2;
    const CHECKSUM_BYTES_MIN: usize = SLAB_BYTES;
}

#[path = "../../src/crc/mod.rs"]
mod crc;
#[path = "../../src/prefetch/mod.rs"]
mod prefetch;

#[path = "../../src/protocol"]
mod protocol {
    pub mod batch {
        mod reader;
        mod record;
        mod short;

        pub(crate) use {reader::*, record::*, short::*};
    }
    pub mod varint;
}

#[path = "../../src/runtime"]
mod runtime {
    mod frame;
    mod instant;
    pub mod pages;
    pub mod process;

    pub mod sync {
        mod doorbell;
        mod inbox;
        mod mailbox;
        mod signal;

        pub mod primitives {
            pub use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU16, AtomicU32, AtomicU64, Ordering};

            /// To the other threads, a wait that only loads is a preemption.
            pub fn spin_while(_condition: impl Fn() -> bool) {}
        }

        pub(crate) use {crate::stand_ins::AsymmetricFence, doorbell::*, inbox::*, mailbox::*, signal::*};
    }

    pub(crate) use {crate::stand_ins as table, frame::Spans, instant::*};
}

mod claims;
mod memory;
mod rig;
mod stand_ins;
mod tags;
mod waking;
mod writers;
