//! A thread-per-core Kafka producer for Linux.
//!
//! Each shard owns some partitions, a preallocated pool of slabs, a compressor and an io_uring. A send writes its record
//! once, in wire format, into the slab that the kernel sends from: with no lock, no allocation and no waiting.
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
//! Whatever can wait offers both `.await`, under any runtime, and `.wait()`. Start at [`Producer`] and [`Topic`].

#![deny(unsafe_code)]

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("kafring runs on 64-bit Linux only");

#[allow(unsafe_code)]
mod accumulator;
mod batch;
#[cfg(feature = "broker")]
pub mod broker;
mod cluster;
mod config;
mod connection;
mod control;
mod error;
#[allow(unsafe_code)]
mod handoff;
mod machine;
#[cfg(all(doctest, feature = "cli", feature = "glommio", feature = "keystores", feature = "metrics"))]
mod manual;
mod message;
mod metrics;
mod outcome;
mod partition;
mod primitives;
mod producer;
#[allow(unsafe_code)]
mod runtime;
mod security;
mod shard;
#[cfg(all(test, feature = "broker"))]
mod simulation;
mod wire;

pub use accumulator::Cursor;
pub use batch::{FailedRecord, Header};
pub use config::{Acks, Compression, ConfigError, Idle, IoDriver, KeyHash, Keyless, Properties, Sasl, Tls, Token};
pub use control::{BrokerInfo, BrokerProbe};
pub use error::{ConnectionError, ConnectionErrorKind, DeliveryError, Error, ErrorCode, Recovery};
/// The version of glommio whose executors the shards run on. Its types are part of this API, so it stays at 0.9.
#[cfg(feature = "glommio")]
pub use glommio;
pub use message::GroupOffsets;
pub use metrics::{Distribution, Metrics, ShardMetrics};
pub use outcome::Receipt;
pub use partition::Partitioner;
#[cfg(feature = "json")]
pub use producer::Json;
pub use producer::{
    Builder, Delivery, InPlace, Null, Pending, Producer, Record, SendError, Sending, Serializer, Topic, Transaction,
};
#[cfg(feature = "glommio")]
pub use runtime::HostedShard;
pub use shard::Report;
#[cfg(fuzzing)]
pub use wire::fuzz::decode_any_reply;
