//! One shard's memory. It is handed out in *extents*: runs of slabs that are neighbours. A batch is a chain of extents,
//! which its bytes fill one after the other, and it goes by the index of its first slab, its *head*.

mod account;
mod backlog_limit;
pub(super) mod free_map;
mod pool;
mod reserved;
mod side_data;
mod slab;
mod tag_pages;

pub(crate) use account::{Account, Bottleneck, RESERVATIONS_MAX, Reservations, UNASSIGNED_SIZE_DIVISOR};
pub(crate) use backlog_limit::BacklogLimit;
pub(crate) use pool::Pool;
pub(super) use pool::{Chain, Extent};
pub(crate) use reserved::{Grant, ReservedSlabs};
pub(crate) use side_data::OutcomeSignal;
pub(super) use slab::{Head, Size, Slab, Tail, flag};
