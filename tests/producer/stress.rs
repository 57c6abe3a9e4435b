//! Many threads doing everything at once.

use std::collections::BTreeSet;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kafring::broker::{Api, Fault};
use kafring::{Compression, Error, IoDriver, Record, Topic};

use super::support::{PATIENCE, Rig, eventually, numbered, on_both_drivers, poll_once};

on_both_drivers!(every_accepted_record_lands_once_and_no_other, order_holds_across_threads);

const THREADS: u64 = 8;

/// Sends in every way there is, until the producer closes. Returns the numbers that were accepted.
fn send_until_closed(topic: &Topic, thread: u64) -> Vec<u64> {
    let (mut rng, mut accepted) = (fastrand::Rng::with_seed(thread), Vec::new());
    for number in thread << 32.. {
        let value = numbered(number, if rng.u8(..50) == 0 { rng.usize(8..20_000) } else { rng.usize(8..200) });
        let record = Record::new(&value).key(rng.bool().then(|| rng.u8(..)));
        let result = match rng.u8(..20) {
            0 => {
                // `resume_unwind` skips the panic hook, and so the noise.
                let panics =
                    Record::in_place(value.len(), |out| out.write_all(&value).map(|()| resume_unwind(Box::new(()))));
                assert!(!catch_unwind(AssertUnwindSafe(|| topic.try_send(panics).is_ok())).unwrap_or(false));
                continue;
            }
            1..5 => match poll_once(&mut topic.send(record)) {
                Some(result) => result.map(drop).map_err(Error::from),
                None => continue,
            },
            5..8 => topic.try_send(Record::in_place(value.len(), |out| out.write_all(&value))).map_err(Error::from),
            8..14 => topic.try_send(record).map_err(Error::from),
            _ => topic.send(record).wait().map(drop).map_err(Error::from),
        };
        match result {
            Ok(()) => accepted.push(number),
            Err(Error::BufferFull { waited, .. }) if waited.is_zero() => {}
            Err(Error::Closed) => break,
            Err(error) => panic!("{error}"),
        }
    }
    accepted
}

fn every_accepted_record_lands_once_and_no_other(driver: IoDriver) {
    for (round, compression) in [Compression::None, Compression::Lz4].into_iter().cycle().take(6).enumerate() {
        let (rig, reported) = (Rig::new(driver, 3, 5), Arc::new(AtomicU64::new(0)));
        let count = reported.clone();
        let (producer, topic) = rig.open(|b| {
            let b = b.shards(2).compression(compression).buffer_memory(256 << 10);
            let b = if round % 3 == 2 { b.batch_size(4000).max_backlog(8000) } else { b };
            let b = if round >= 4 { b.zero_copy_send(true) } else { b };
            b.linger(Duration::from_micros(round as u64 * 300)).on_delivery(move |report| {
                if count.fetch_add(report.record_count().into(), Ordering::Relaxed).is_multiple_of(7) {
                    resume_unwind(Box::new(()));
                }
            })
        });
        for fault in [Fault::DropReply, Fault::ErrorAfter(7), Fault::DropRequest] {
            rig.broker.inject(Api::Produce, Fault::Pass, 30);
            rig.broker.inject(Api::Produce, fault, 1);
        }
        let accepted: BTreeSet<u64> = std::thread::scope(|scope| {
            let topic = &topic;
            let senders: Vec<_> =
                (0..THREADS).map(|thread| scope.spawn(move || send_until_closed(topic, thread))).collect();
            eventually(|| producer.flush().wait().is_ok() && reported.load(Ordering::Relaxed) > 15_000);
            producer.close(PATIENCE).wait().unwrap();
            senders.into_iter().flat_map(|sender| sender.join().unwrap()).collect()
        });

        let mut stored = BTreeSet::new();
        for partition in 0..5 {
            let mut last_of_thread = [None; THREADS as usize];
            for (number, value) in rig.numbers(partition).into_iter().zip(rig.values(partition)) {
                assert!(value == numbered(number, value.len()), "{number:x} is torn");
                assert!(stored.insert(number), "{number:x} is repeated in round {round}");
                let last = last_of_thread[(number >> 32) as usize].replace(number);
                assert!(last < Some(number), "{number:x} follows {last:x?} in round {round}");
            }
        }
        assert!(stored == accepted, "{} were accepted and {} stored", accepted.len(), stored.len());
        assert_eq!(reported.load(Ordering::Relaxed), accepted.len() as u64);
        assert_eq!(producer.metrics().total().buffer_bytes_used, 0);
    }
}

/// The lock makes each send begin after the one before it was accepted, on whatever thread.
fn order_holds_across_threads(driver: IoDriver) {
    let (rig, numbers) = (Rig::new(driver, 1, 1), Mutex::new(0..20_000u64));
    let (producer, topic) = rig.open(|b| b.batch_size(2_000).linger(Duration::ZERO));
    let send_next = || numbers.lock().unwrap().next().map(|number| topic.send(Record::new(number)).wait().unwrap());
    std::thread::scope(|scope| (0..THREADS).for_each(|_| _ = scope.spawn(|| while send_next().is_some() {})));
    producer.close(PATIENCE).wait().unwrap();
    assert!(rig.numbers(0).into_iter().eq(0..20_000));
}
