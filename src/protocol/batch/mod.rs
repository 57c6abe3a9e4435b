//! The bytes of a record batch (format v2), and the codecs that compress its records.

mod codec;
pub(crate) mod fetched;
mod header;
mod reader;
mod record;
mod short;
mod unassigned;

pub use codec::Compression;
#[cfg(all(test, feature = "broker"))]
pub(crate) use codec::samples::seeded;
pub(crate) use codec::{Codec, Compressor, DecompressError, Decompressor};
pub(crate) use header::{BatchHeader, BatchSequence, HEADER_BYTES, ProducerId};
pub use reader::FailedRecord;
pub(crate) use reader::{RawRecord, RawRecords, Timestamps, rewrite, timestamp_delta};
pub use record::Header;
pub(crate) use record::{Placement, RecordFields};
pub(crate) use short::{PutShort, ShortLimit, ShortPlacement, ShortRecord, ShortRun, ShortValue};
pub(crate) use unassigned::{UNASSIGNED, unassigned_prefix};
