//! A thread-per-core Kafka producer for Linux.
//!
//! Each shard owns some partitions, a preallocated pool of slabs, a compressor and an io_uring. A send writes its
//! record once, in wire format, into the slab that the kernel sends from: with no lock, no allocation and no waiting.
//!
//! ```
//! # #[cfg(feature = "broker")] {
//! use std::time::Duration;
//! use kafring::{Compression, Producer, Record};
//!
//! # let broker = kafring::broker::Broker::builder().start().unwrap();
//! # let servers = broker.bootstrap_servers();
//! let producer = Producer::builder(servers).compression(Compression::Lz4).build()?;
//! let orders = producer.topic("orders").wait()?;
//!
//! orders.try_send(Record::new("paid").key("order-17"))?;
//! let receipt = orders.send(Record::new("shipped").key("order-17")).wait()?.wait()?;
//! assert_eq!(receipt.offset, Some(1));
//!
//! producer.close(Duration::from_secs(5)).wait()?;
//! # }
//! # Ok::<(), kafring::Error>(())
//! ```
//!
//! Whatever can wait offers both `.await`, under any runtime, and `.wait()`. Start at [`Producer`] and [`Topic`],
//! and take a [`Writer`] for a thread that sends much. The `consumer` module reads, on the same runtime.

#![deny(unsafe_code)]
// The lower layers have parts that only the consumer uses.
#![cfg_attr(not(feature = "consumer"), allow(dead_code, unused_imports))]

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("kafring runs on 64-bit Linux only");

// The layers, from the bottom up. `docs/architecture.md` has the picture, and `layers.rs` holds the imports to it.
mod crc;

#[allow(unsafe_code)]
mod prefetch;

#[allow(unsafe_code)]
mod runtime;

mod protocol;

#[allow(unsafe_code)]
mod accumulator;

mod client;

#[cfg(feature = "spool")]
pub mod spool;
#[cfg(not(feature = "spool"))]
#[allow(dead_code, unused_imports)]
mod spool;

mod producer;

#[cfg(feature = "consumer")]
pub mod consumer;

mod config;
#[cfg(feature = "consumer")]
mod pipeline;

#[cfg(feature = "schema-registry")]
pub mod registry;

#[cfg(feature = "broker")]
pub mod broker;

#[cfg(test)]
mod layers;
#[cfg(all(doctest, feature = "cli", feature = "glommio", feature = "keystores", feature = "metrics"))]
mod manual;
#[cfg(all(test, feature = "broker"))]
mod simulation;

pub use accumulator::Cursor;
pub use client::SignInStep;
pub use client::settings::{ConfigError, Sasl, Tls, Token};
pub use client::{BrokerInfo, BrokerProbe, ConnectionError, ConnectionErrorKind, PartitionProbe, TopicProbe};
pub use config::Properties;
#[cfg(feature = "consumer")]
pub use consumer::Consumer;
/// The version of glommio whose executors the shards run on. Its types are part of this API, so it stays at 0.9.
#[cfg(all(feature = "glommio", target_env = "gnu"))]
pub use glommio;
#[cfg(feature = "consumer")]
pub use pipeline::{ExactlyOnce, Transacted};
#[cfg(all(feature = "glommio", target_env = "gnu"))]
pub use producer::api::HostedShard;
pub use producer::api::{
    Builder, Outcome, Outcomes, Pending, PolledShard, Producer, Sending, ShardLoop, Topic, Transaction, Writer,
    WriterSending,
};
pub use producer::error::{DeliveryError, Error, Recovery};
pub use producer::health::{BrokerFault, Fault, Health, PartitionFault};
pub use producer::message::GroupOffsets;
pub use producer::metrics::{BrokerMetrics, Distribution, Metrics, ShardMetrics, SpoolMetrics, TopicMetrics};
pub use producer::outcome::Receipt;
pub use producer::partitioner::{KeyHash, Keyless, Partitioner};
#[cfg(feature = "json")]
pub use producer::send::Json;
pub use producer::send::{Bounded, Delivery, InPlace, Null, Record, SendAllError, SendError, Serializer, Unsent};
pub use producer::settings::{Priority, SpoolMode, TopicSettings};
pub use producer::shard::Report;
pub use protocol::ErrorCode;
pub use protocol::batch::{Compression, FailedRecord, Header};
#[cfg(fuzzing)]
pub use protocol::fuzz::decode_any_reply;
pub use protocol::produce::Acks;
pub use runtime::{Idle, IoDriver};
pub use spool::SpoolError;
#[cfg(fuzzing)]
pub use spool::fuzz::read_any_spool;
