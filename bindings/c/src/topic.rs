//! The handle through which any thread sends.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use kafring::{Pending, Sending, Topic};

use crate::argument::{required, text};
use crate::error::{guard, kafring_status_t};
use crate::handle::{self, Kind, Object};
use crate::producer::kafring_producer_t;
use crate::record::{kafring_record_t, plain, with_record};
use crate::shard::finish;

/// Stands for the partition of a record that has none yet. See kafring_topic_open_now.
pub const KAFRING_UNASSIGNED: u32 = 0xFFFF_FFFF;
const _: () = assert!(KAFRING_UNASSIGNED == Topic::UNASSIGNED);

/// A topic that is open for sending. Any threads may use it at once.
pub struct kafring_topic_t(pub(crate) Topic);

impl Object for kafring_topic_t {
    const KIND: Kind = Kind::Topic;
}

/// Learns the topic's partitions from a broker, and waits for that up to default.api.timeout.ms. Keep the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kafring_topic_open(
    producer: *mut kafring_producer_t,
    name: *const c_char,
    topic: Option<&mut MaybeUninit<*mut kafring_topic_t>>,
) -> kafring_status_t {
    handle::create(topic, || {
        finish(handle::shared(producer)?.0.topic(text(name, "name")?), Pending::wait).map(kafring_topic_t)
    })
}

/// As kafring_topic_open, but it waits for no broker. Until one has described the topic, its records wait in memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kafring_topic_open_now(
    producer: *mut kafring_producer_t,
    name: *const c_char,
    topic: Option<&mut MaybeUninit<*mut kafring_topic_t>>,
) -> kafring_status_t {
    handle::create(topic, || {
        finish(handle::shared(producer)?.0.topic_now(text(name, "name")?), Pending::wait).map(kafring_topic_t)
    })
}

/// How many partitions the topic had when a broker last described it, or 0 if none has yet.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kafring_topic_partition_count(
    topic: *mut kafring_topic_t,
    count: Option<&mut MaybeUninit<u32>>,
) -> kafring_status_t {
    guard(|| {
        required(count, "count")?.write(handle::shared(topic)?.0.partition_count());
        Ok(())
    })
}

/// Writes a record into its partition's batch. It takes no lock, allocates nothing and never waits: without memory it
/// gives KAFRING_ERR_BUFFER_FULL. A null key is none, and a null value is a tombstone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kafring_topic_try_send(
    topic: *mut kafring_topic_t,
    key: *const c_void,
    key_length: usize,
    value: *const c_void,
    value_length: usize,
) -> kafring_status_t {
    guard(|| Ok(handle::shared(topic)?.0.try_send(plain(key, key_length, value, value_length)?)?))
}

/// As kafring_topic_try_send, with all that a record can have.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kafring_topic_try_send_record(
    topic: *mut kafring_topic_t,
    record: *const kafring_record_t,
) -> kafring_status_t {
    guard(|| {
        let topic = &handle::shared(topic)?.0;
        with_record(record, |record| Ok(topic.try_send(record)?))
    })
}

/// As kafring_topic_try_send_record, but waits for memory, up to max.block.ms. It does not wait for the outcome.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kafring_topic_send_record(
    topic: *mut kafring_topic_t,
    record: *const kafring_record_t,
) -> kafring_status_t {
    guard(|| {
        let topic = &handle::shared(topic)?.0;
        with_record(record, |record| finish(topic.send(record), Sending::wait).map(drop))
    })
}

/// As kafring_producer_flush, for this topic alone. It gives KAFRING_ERR_UNDELIVERED if any record of the topic has
/// failed since this handle was made, or was last told so.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kafring_topic_flush(topic: *mut kafring_topic_t) -> kafring_status_t {
    guard(|| finish(handle::shared(topic)?.0.flush(), Pending::wait))
}

/// As kafring_topic_flush, but a record that is safe in the spool (spool.dir) need not be delivered.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kafring_topic_sync(topic: *mut kafring_topic_t) -> kafring_status_t {
    guard(|| finish(handle::shared(topic)?.0.sync(), Pending::wait))
}

/// Lets a partition that has stopped at a gap take records again, once all that it had accepted have their outcomes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kafring_topic_resume(topic: *mut kafring_topic_t, partition: u32) -> kafring_status_t {
    guard(|| finish(handle::shared(topic)?.0.resume(partition), Pending::wait))
}

/// Refuses new records through all the topic's handles and writers, flushes it, and frees the producer's state for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kafring_topic_close(topic: *mut kafring_topic_t) -> kafring_status_t {
    guard(|| finish(handle::shared(topic)?.0.close(), Pending::wait))
}

/// Its records are still delivered, and its writers still work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kafring_topic_free(topic: *mut kafring_topic_t) -> kafring_status_t {
    handle::free(topic)
}
