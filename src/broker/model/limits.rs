//! What bounds the broker's memory, beside the retention limit.

use super::{AdminError, Millis};

pub(crate) const NODES: u32 = 64;
/// For each node.
pub(crate) const CONNECTIONS: usize = 1024;
/// Kafka's default `socket.request.max.bytes`.
pub(crate) const FRAME_BYTES: usize = 100 << 20;
/// Topics, partitions and tagged fields in one Produce request.
pub(crate) const PRODUCE_ENTRIES: usize = 2 * PARTITIONS as usize;
/// The body of any other request, and the header of all.
pub(crate) const SMALL_REQUEST_BYTES: usize = 1 << 20;
/// The records of one batch, once decompressed.
pub(crate) const PLAIN_BATCH_BYTES: usize = 128 << 20;
/// In all topics together.
pub(crate) const PARTITIONS: u32 = 100_000;
/// For each partition. The producer that has been silent for longest is forgotten first.
pub(crate) const PRODUCERS: usize = 256;
pub(crate) const TRANSACTIONAL_IDS: usize = 1000;
/// A transactional id or a group id.
pub(crate) const NAME_BYTES: usize = 1024;
/// In one transaction.
pub(crate) const GROUPS: usize = 100;
/// Group offsets in one transaction. Once this many are committed, none is taken for a new partition or group.
pub(crate) const OFFSETS: usize = 10_000;
/// The text that is committed with one. Kafka's default `offset.metadata.max.bytes`.
pub(crate) const OFFSET_METADATA_BYTES: usize = 4096;
/// Groups that have had members, and the members of one.
pub(crate) const CONSUMER_GROUPS: usize = 1000;
pub(crate) const MEMBERS: usize = 1000;
/// The oldest is forgotten first.
pub(crate) const FETCH_SESSIONS: usize = 1000;
/// The records that one partition's error names.
pub(crate) const RECORD_ERRORS: usize = 100_000;
/// The records of one Fetch reply, unless its first batch is larger. Kafka's default `fetch.max.bytes`.
pub(crate) const FETCH_BYTES: usize = 55 << 20;
/// A client that leaves during a long poll holds its thread for no longer than this.
pub(crate) const FETCH_WAIT_MS: Millis = 30_000;

pub(crate) fn check(what: &'static str, count: u32, max: u32) -> Result<(), AdminError> {
    if (1..=max).contains(&count) { Ok(()) } else { Err(AdminError::Count { what, count, max }) }
}
