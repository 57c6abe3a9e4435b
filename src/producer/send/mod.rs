//! What runs on the user's thread: a record is measured, given a partition, and written into the accumulator.

mod append;
mod buffered;
mod delivery;
#[cfg(feature = "json")]
mod json;
mod many;
mod new_extent;
mod record;
mod refused;
mod route;
mod routed;
mod serializer;
mod short;
pub(super) mod sticky;
mod unassigned;
pub(crate) mod unmeasured;

pub(super) use append::{Acceptance, Settled, append};
pub(super) use buffered::try_append_buffered;
pub use delivery::Delivery;
#[cfg(feature = "json")]
pub use json::Json;

pub use many::{SendAllError, Unsent};
pub(super) use many::{append_all_exclusive, append_all_shared};
pub use record::Record;
pub(super) use refused::Refused;
pub use refused::SendError;
pub(super) use route::{Partitioning, Router};
pub use serializer::{InPlace, Null, Serializer};
pub(super) use short::{out_of_line, try_append};
pub(super) use unassigned::Assigner;
pub use unmeasured::Bounded;
