//! What a transaction's handle, the control thread and the shards say to each other about it.
//!
//! ```text
//! handle              control thread                 each shard
//! Begin      ------>  InitProducerId, if needed
//!                     Begin                 ------>  adopts the epoch
//! (records)  ------------------------------------->
//!                     AddPartitionsToTxn    <------  Enrol (classic), or Started (v2)
//!                     Enrolled              ------>  Produce
//! End        ------>  Drain                 ------>  sends all that it has
//!                     EndTxn                <------  Drained
//! ```
//!
//! Sends borrow the handle and `End` consumes it, so every record is in its queue before the last `Drain` is posted.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::{GroupOffsets, Promise, ToControl};
use crate::batch::ProducerId;
use crate::cluster::TopicTable;
use crate::error::Error;
use crate::handoff::Mailbox;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Protocol {
    #[default]
    Classic,
    /// KIP-890: leaders enrol their own partitions, and each transaction has an epoch of its own.
    V2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Commit,
    Abort,
}

/// The right to write under the transactional id, and the protocol that goes with it.
#[derive(Clone, Copy)]
pub(crate) struct Epoch {
    pub producer: ProducerId,
    pub protocol: Protocol,
}

/// Names one transaction. Once that cannot commit, it holds the error that sends are refused with.
pub(crate) type Ticket = Arc<std::sync::OnceLock<Error>>;

#[derive(Clone)]
pub(crate) struct Participant {
    pub table: Arc<TopicTable>,
    pub partition: u32,
}

/// To the control thread.
pub(crate) enum News {
    Begin(Ticket, Promise<()>),
    AddOffsets(Ticket, GroupOffsets, Promise<()>),
    End(Ticket, Verdict, Option<Promise<()>>),
    /// These partitions have records, and may not send them yet.
    Enrol(Vec<Participant>),
    /// A leader may have opened the transaction.
    Started,
    Failed(Error),
    Drained {
        /// False if a shard stopped first.
        is_complete: bool,
        has_gap: bool,
    },
}

/// To a shard.
pub(crate) enum Order {
    Begin(Epoch),
    Enrolled(Arc<[Participant]>),
    /// Fail every batch that is not in flight, now and until the next `Begin`.
    Discard(Error),
    Drain(Arc<Drain>),
}

/// Asks the shards to bring all records so far to an outcome. The control thread hears when the last one lets go of it.
pub(crate) struct Drain {
    control: Arc<Mailbox<ToControl>>,
    shards_left: AtomicUsize,
    has_gap: AtomicBool,
}

impl Drain {
    pub fn new(control: Arc<Mailbox<ToControl>>, shards: usize) -> Arc<Self> {
        Arc::new(Self { control, shards_left: shards.into(), has_gap: false.into() })
    }

    /// `has_gap` says that some partition's sequences cannot go on in this epoch.
    pub fn confirm(self: Arc<Self>, has_gap: bool) {
        self.has_gap.fetch_or(has_gap, Ordering::Relaxed);
        self.shards_left.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Drop for Drain {
    fn drop(&mut self) {
        let news = News::Drained { is_complete: *self.shards_left.get_mut() == 0, has_gap: *self.has_gap.get_mut() };
        self.control.post(ToControl::Transaction(news));
    }
}
