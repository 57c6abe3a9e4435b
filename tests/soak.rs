//! Memory and descriptors stay flat under load and faults. This is a program of its own because it measures its
//! process.
//!
//! `KAFRING_SOAK_SECONDS=600 cargo test --test soak -- --nocapture` runs it for ten minutes, and prints the samples.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use kafring::broker::{Api, Broker, Fault};
use kafring::{Compression, IoDriver, Producer, Record, Topic};

const NODES: u32 = 3;
const PARTITIONS: u32 = 12;
const SAMPLES: u32 = 10;

/// Resident KiB, and open descriptors.
fn usage() -> (usize, usize) {
    let pages: usize = fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse().unwrap();
    (pages * 4, fs::read_dir("/proc/self/fd").unwrap().count())
}

/// About 20,000 records a second, tracked and not. Returns how many were accepted.
fn send(topic: &Topic, stop: &AtomicBool) -> u64 {
    let (mut rng, mut accepted) = (fastrand::Rng::with_seed(1), 0);
    while !stop.load(Ordering::Relaxed) {
        for _ in 0..200 {
            let record = Record::new(&[7; 500][..rng.usize(..500)]).key(rng.bool().then(|| rng.u32(..)));
            accepted +=
                u64::from(if rng.bool() { topic.try_send(record).is_ok() } else { topic.send(record).wait().is_ok() });
        }
        thread::sleep(Duration::from_millis(10));
    }
    accepted
}

fn do_harm(broker: &Broker, rng: &mut fastrand::Rng) {
    let (node, pause) = (rng.u32(..NODES), || thread::sleep(Duration::from_millis(150)));
    let faults =
        [Fault::DropReply, Fault::DropRequest, Fault::Hang, Fault::ErrorAfter(7), Fault::Error(19), Fault::Error(6)];
    match rng.u8(..6) {
        0 => broker.move_leader("events", rng.u32(..PARTITIONS), node).unwrap(),
        1 => broker.stop_node(node).map(|()| pause()).and_then(|()| broker.start_node(node)).unwrap(),
        2 => broker.pause_node(node).map(|()| pause()).and_then(|()| broker.resume_node(node)).unwrap(),
        3 => broker.inject(Api::Metadata, Fault::DropReply, 1),
        _ => broker.inject(Api::Produce, faults[rng.usize(..faults.len())], 1),
    }
    pause();
}

#[test]
fn memory_and_descriptors_stay_flat() {
    let length = Duration::from_secs(env::var("KAFRING_SOAK_SECONDS").map_or(8, |seconds| seconds.parse().unwrap()));
    let broker =
        Broker::builder().nodes(NODES).default_partitions(PARTITIONS).discard(true).check_crc(true).start().unwrap();
    let producers =
        [(IoDriver::IoUring, Compression::Lz4), (IoDriver::Epoll, Compression::None)].map(|(driver, codec)| {
            let builder = Producer::builder(broker.bootstrap_servers()).io_driver(driver).compression(codec);
            builder.shards(2).buffer_memory(4 << 20).request_timeout(Duration::from_secs(1)).build().unwrap()
        });
    let topics = producers.each_ref().map(|producer| producer.topic("events").wait().unwrap());

    let (stop, start, mut rng) = (AtomicBool::new(false), Instant::now(), fastrand::Rng::with_seed(2));
    let (samples, accepted): (Vec<_>, u64) = thread::scope(|scope| {
        let senders = topics.each_ref().map(|topic| scope.spawn(|| send(topic, &stop)));
        let sample = |number| {
            while start.elapsed() < length * number / SAMPLES {
                do_harm(&broker, &mut rng);
            }
            usage()
        };
        let samples = (1..=SAMPLES).map(sample).collect();
        stop.store(true, Ordering::Relaxed);
        (samples, senders.map(|sender| sender.join().unwrap()).iter().sum())
    });
    producers.iter().for_each(|producer| producer.close(Duration::from_secs(60)).wait().unwrap());
    let retries: u64 = producers.iter().map(|producer| producer.metrics().total().retries).sum();
    println!("{accepted} records, {retries} retries; (KiB, descriptors): {samples:?}");
    assert!(retries > 0 && broker.counts().records == accepted, "{:?}", broker.counts());

    // Faults make both figures swing, so compare the low points of the end with the high points of the beginning.
    let (early, late) = (&samples[..4], &samples[7..]);
    let growth = |figure: fn(&(usize, usize)) -> usize| {
        late.iter().map(figure).min().unwrap().saturating_sub(early.iter().map(figure).max().unwrap())
    };
    assert!(growth(|sample| sample.0) < 6 << 10 && growth(|sample| sample.1) <= 12);
}
