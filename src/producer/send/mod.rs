//! What runs on the user's thread: a record is measured, given a partition, and written into the accumulator.

mod append;
mod delivery;
mod record;
mod route;
mod serializer;

pub(super) use append::{Refused, append, track};
pub use delivery::Delivery;
pub use record::{Record, SendError};
pub(super) use route::{Partitioning, Router};
#[cfg(feature = "json")]
pub use serializer::Json;
pub use serializer::{InPlace, Null, Serializer};
