//! The Produce request and its reply, by hand: every batch passes through them, and neither may copy or allocate.

mod reply;
mod request;
#[cfg(all(test, feature = "broker"))]
mod tests;

pub(crate) use reply::{ErrorDetail, PartitionReply, ProduceReply};
pub use request::Acks;
pub(crate) use request::{PRODUCE_VERSIONS, ProduceEncoder, TopicKey};
