//! When a place that a sender has kept is used, and when it is not.

use super::small_rig::*;
use super::{Rig, bytes_of, decode, with_header};
use crate::accumulator::*;
use crate::protocol::batch::{Codec, FailedRecord, PutShort, ShortLimit, ShortRecord};

fn short(value: &[u8]) -> ShortRecord<'_> {
    ShortRecord::new(None, Some(value), &[], ShortLimit::MAX).unwrap()
}

/// Only to the kept place. Returns the record's index.
fn append(kept: &mut KeptPlace, rig: &SmallRig, timestamp_delta: i64) -> Option<u32> {
    let request = ClaimRequest { timestamp: request(0).timestamp + timestamp_delta, ..request(0) };
    kept.append(&rig.queues, (true, || None), request, false, short(b"short")).map(|appended| appended.index)
}

/// A batch of two records, of which the second has left its place kept.
fn with_kept_place(batch_bytes: usize) -> (SmallRig, KeptPlace) {
    let (rig, mut kept) = (SmallRig::new(batch_bytes), KeptPlace::NONE);
    send(&mut &*rig.queues, &rig.pool, 10).unwrap();
    kept.append(&rig.queues, (true, || Some((0, 0))), request(0), false, short(b"short")).unwrap();
    (rig, kept)
}

#[test]
fn it_serves_one_timestamp_of_one_topic_while_it_is_wanted() {
    let ((rig, mut kept), (other, _)) = (with_kept_place(POOL_BYTES), with_kept_place(POOL_BYTES));
    assert_eq!([1, -1].map(|delta| append(&mut kept, &rig, delta)), [None; 2]);
    assert_eq!(append(&mut kept, &other, 0), None);
    assert!(kept.append(&rig.queues, (false, || None), request(0), false, short(b"unwanted")).is_none());
    assert_eq!(append(&mut kept, &rig, 0), Some(2));
}

#[test]
fn it_ends_with_its_batch() {
    let (rig, mut kept) = with_kept_place(14 + 3 * 12 - 1);
    assert_eq!([0, 0].map(|delta| append(&mut kept, &rig, delta)), [Some(2), None]);

    let (mut rig, mut kept) = with_kept_place(POOL_BYTES);
    assert_eq!(rig.seal_and_take(), [2]);
    // The next batch has the same slab, and the same counts.
    send(&mut &*rig.queues, &rig.pool, 10).unwrap();
    send(&mut &*rig.queues, &rig.pool, 8).unwrap();
    assert_eq!(append(&mut kept, &rig, 0), None);
}

#[test]
fn it_ends_where_the_offset_delta_grows_by_a_byte() {
    let (rig, mut kept) = with_kept_place(POOL_BYTES);
    assert_eq!(std::iter::from_fn(|| append(&mut kept, &rig, 0)).last(), Some(63));
}

#[test]
fn it_is_not_used_once_a_fork_has_wiped_the_descriptions() {
    let (rig, mut kept) = with_kept_place(POOL_BYTES);
    rig.pool.slab(0).tail.set(0, memory::Size::default(), 0);
    assert_eq!(append(&mut kept, &rig, 0), None);
}

#[test]
fn senders_that_take_turns_write_what_one_would() {
    let (mut rng, mut rig) = (fastrand::Rng::with_seed(1), Rig::new(true).0);
    let (mut senders, mut sender, mut timestamp) = ([KeptPlace::NONE; 3], 0, request(0).timestamp);
    let (mut sent, mut searches) = (Vec::new(), 0);
    for number in 0..40_000 {
        sender = if rng.u32(..20) == 0 { rng.usize(..senders.len()) } else { sender };
        timestamp += if rng.u32(..50) == 0 { rng.i64(-2..4) } else { 0 };
        let value = vec![number as u8; if rng.u32(..40) == 0 { rng.usize(1..200) } else { 20 }];
        let (record, kept) = (short(&value), &mut senders[sender]);
        let request = ClaimRequest::new(record.content_bytes(), timestamp);
        let find = || {
            searches += 1;
            Some((0, 0))
        };
        let is_short = kept.append(&rig.queues, (true, find), request, false, record).is_some();
        sent.push(FailedRecord { value: Some(value), timestamp, ..Default::default() });
        if !is_short {
            super::write(&mut &*rig.queues, &rig.pool, 0, &sent[sent.len() - 1], || true);
        }
        if number % 10_000 == 9_999 || number < 5_000 && rng.u32(..300) == 0 {
            let SealedBatch { mut payload, timestamps, records, .. } = rig.take().unwrap();
            let plain = bytes_of(&payload);
            assert_eq!(payload.continue_crc(0), crc32c::crc32c(&plain));
            assert_eq!(Some(timestamps.max), sent.iter().map(|record| record.timestamp).max());
            assert!(
                decode(with_header(Codec::None, records as usize, timestamps, &plain)) == std::mem::take(&mut sent)
            );
        }
    }
    assert!(searches < 5_000, "{searches}");
}
