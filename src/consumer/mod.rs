//! The consumer: the producer's mirror, on the same runtime and connections.
//!
//! A shard receives each reply into its pool, checks it and decompresses it. You are handed whole [`Batch`]es, whose
//! records borrow from that pool: nothing is copied or allocated for a record, and what you hold is back pressure.
//!
//! ```
//! # #[cfg(feature = "broker")] {
//! use std::time::Duration;
//! use kafring::consumer::{Consumer, Event, OffsetReset};
//!
//! # let broker = kafring::broker::Broker::builder().start().unwrap();
//! # let servers = broker.bootstrap_servers();
//! # let producer = kafring::Producer::builder(&servers).build().unwrap();
//! # producer.topic("orders").wait().unwrap().try_send(kafring::Record::new("paid")).unwrap();
//! let mut consumer = Consumer::builder(servers).group_id("billing").offset_reset(OffsetReset::Earliest).build()?;
//! consumer.subscribe(["orders"])?;
//! while let Some(event) = consumer.poll(Duration::from_secs(30))? {
//!     if let Event::Records(batch) = event {
//!         for record in &batch {
//!             assert_eq!(record.value(), Some(&b"paid"[..]));
//!         }
//! #       break;
//!     }
//! }
//! consumer.close(Duration::from_secs(5)).wait()?;
//! # }
//! # Ok::<(), kafring::consumer::Error>(())
//! ```

// From the bottom up.
mod partition;

mod batch;
mod commit_metadata;
mod error;
pub(crate) mod settings;

mod message;

mod control;
mod shard;

pub(crate) mod api;

pub use api::{Builder, Consumer, Event, Pending};
pub use batch::{Batch, Record, Records};
pub use error::{Error, PartitionError, PartitionErrorKind};
pub(crate) use partition::Position;
pub use partition::{Start, TopicPartition};
pub use settings::{Assignor, GroupProtocol, Isolation, OffsetReset};
