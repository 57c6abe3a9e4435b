//! Topics, their partitions, and what each partition holds and remembers.

mod log;
mod partition;
mod producers;
mod topics;

pub(crate) use partition::Isolation;
pub(super) use partition::Partition;
pub(super) use producers::{Admission, UnknownProducer};
pub(super) use topics::{PartitionId, Topic, Topics, is_topic_name};
