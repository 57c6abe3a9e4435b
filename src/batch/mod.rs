//! The bytes of a record batch (format v2), and the codecs that compress its records.

mod codec;
mod header;
mod reader;
mod record;
pub(crate) mod varint;

#[cfg(all(test, feature = "broker"))]
pub(crate) mod tests;

pub(crate) use codec::{Codec, Compressor};
pub(crate) use header::{BatchHeader, HEADER_BYTES, ProducerId, Stamp};
pub use reader::FailedRecord;
pub(crate) use reader::{RawRecords, Timestamps, rewrite};
pub use record::Header;
pub(crate) use record::{Placement, RecordFields};
