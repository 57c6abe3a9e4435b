//! Kafka's messages as bytes. Produce is written and read by hand; everything else goes through `kafka-protocol`.

mod frame;
#[cfg(any(all(test, feature = "broker"), fuzzing))]
pub(crate) mod fuzz;
mod produce_reply;
mod produce_request;
mod reader;
mod replies;
pub(crate) mod shape;

#[cfg(all(test, feature = "broker"))]
mod tests;

pub(crate) use frame::Frame;
pub(crate) use produce_reply::{ErrorDetail, PartitionReply, ProduceReply};
pub(crate) use produce_request::{PRODUCE_VERSIONS, ProduceEncoder, TopicKey};
pub(crate) use reader::Reader;
pub(crate) use replies::{Call, decode_reply};
