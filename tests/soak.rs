//! Memory and descriptors stay flat under load and faults. This is a program of its own because it measures its
//! process.
//!
//! `KAFRING_SOAK_SECONDS=600 cargo test --test soak -- --nocapture` runs it for ten minutes, and prints the samples.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use kafring::broker::{Api, Broker, Fault};
use kafring::{Compression, IoDriver, Producer, Record, Topic};

mod waiting;

const NODES: u32 = 3;
const PARTITIONS: u32 = 12;
const SAMPLES: u32 = 10;

/// The bytes that are allocated now, except by the broker's threads. Unlike the resident size, it shows a small leak.
static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

/// Each block gets one more byte, which says whether it has been counted.
fn with_mark(layout: Layout) -> Layout {
    Layout::from_size_align(layout.size() + 1, layout.align()).unwrap()
}

// SAFETY: the system's allocator does the work, and the mark lies outside what the caller may use.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let mut thread = [0u8; 16];
        // SAFETY: a thread's name has at most 16 bytes, and the block has room for the mark.
        unsafe {
            libc::prctl(libc::PR_GET_NAME, thread.as_mut_ptr());
            let (block, counts) = (System.alloc(with_mark(layout)), !thread.starts_with(b"kafring-broker"));
            if !block.is_null() {
                block.add(layout.size()).write(counts.into());
                HEAP_BYTES.fetch_add(usize::from(counts) * layout.size(), Ordering::Relaxed);
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `alloc` made the block with this layout, and wrote its mark.
        unsafe {
            HEAP_BYTES.fetch_sub(usize::from(block.add(layout.size()).read()) * layout.size(), Ordering::Relaxed);
            System.dealloc(block, with_mark(layout));
        }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[derive(Clone, Copy, Debug)]
struct Usage {
    heap_bytes: usize,
    resident_bytes: usize,
    descriptors: usize,
}

fn usage() -> Usage {
    let pages: usize = fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse().unwrap();
    let descriptors = fs::read_dir("/proc/self/fd").unwrap().count();
    Usage { heap_bytes: HEAP_BYTES.load(Ordering::Relaxed), resident_bytes: pages * 4096, descriptors }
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
    let length = Duration::from_secs(env::var("KAFRING_SOAK_SECONDS").map_or(30, |seconds| seconds.parse().unwrap()));
    let at_start = usage();
    let broker =
        Broker::builder().nodes(NODES).default_partitions(PARTITIONS).discard(true).check_crc(true).start().unwrap();
    let producers =
        [(IoDriver::IoUring, Compression::Lz4), (IoDriver::Epoll, Compression::None)].map(|(driver, codec)| {
            let builder = Producer::builder(broker.bootstrap_servers()).io_driver(driver).compression(codec);
            builder.shards(2).buffer_memory(4 << 20).request_timeout(Duration::from_secs(1)).build().unwrap()
        });
    let topics = producers.each_ref().map(|producer| producer.topic("events").wait().unwrap());

    let (mut rng, mut accepted) = (fastrand::Rng::with_seed(2), 0);
    // Each sample is taken at rest, when all that a record or a request has needed must have been given back.
    let samples = [(); SAMPLES as usize].map(|()| {
        let (stop, start) = (AtomicBool::new(false), Instant::now());
        thread::scope(|scope| {
            let senders = topics.each_ref().map(|topic| scope.spawn(|| send(topic, &stop)));
            while start.elapsed() < length / SAMPLES {
                do_harm(&broker, &mut rng);
            }
            stop.store(true, Ordering::Relaxed);
            accepted += senders.map(|sender| sender.join().unwrap()).iter().sum::<u64>();
        });
        for producer in &producers {
            producer.flush().wait().unwrap();
            waiting::eventually(|| producer.metrics().total().buffer_bytes_used == 0);
        }
        usage()
    });
    producers.iter().for_each(|producer| producer.close(Duration::from_secs(60)).wait().unwrap());
    let retries: u64 = producers.iter().map(|producer| producer.metrics().total().retries).sum();
    println!("{accepted} records, {retries} retries");
    samples.iter().for_each(|sample| println!("{sample:?}"));
    assert!(retries > 0 && broker.counts().records == accepted, "{:?}", broker.counts());

    // A buffer grows now and then to a size that it keeps, but a leak adds to the heap between any two samples.
    let mut steps: Vec<_> = samples.windows(2).map(|two| two[1].heap_bytes.saturating_sub(two[0].heap_bytes)).collect();
    steps.sort_unstable();
    assert!(steps[steps.len() / 2] < 16 << 10, "the heap grows steadily");
    // A connection may be down at any sample, so compare the high points of the two halves.
    let (early, late) = samples.split_at(samples.len() / 2);
    let growth = |figure: fn(&Usage) -> usize| {
        late.iter().map(figure).max().unwrap().saturating_sub(early.iter().map(figure).max().unwrap())
    };
    assert!(growth(|usage| usage.resident_bytes) < 6 << 20 && growth(|usage| usage.descriptors) <= 8);

    drop((topics, producers, broker));
    waiting::eventually(|| usage().descriptors == at_start.descriptors);
    waiting::eventually(|| usage().heap_bytes < at_start.heap_bytes + (16 << 10));
}
