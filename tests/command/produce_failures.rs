//! `kafring produce` when the input or the cluster is at fault.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use kafring::broker::{Api, Fault, TopicConfig};
use rustix::process::Signal;

use super::support::*;

/// Lines for ever. It counts the bytes that were taken.
#[derive(Clone, Default)]
struct Endless(Arc<AtomicUsize>);

impl Read for Endless {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = numbered_lines(40).as_bytes().read(out)?;
        self.0.fetch_add(count, Relaxed);
        Ok(count)
    }
}

fn peak_memory_kib(running: &Running) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", running.0.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
fn an_absent_topic_fails_every_record() {
    let broker = broker_with(1);
    let absent = || produce(&broker, "-t absent -X message.timeout.ms=1000");
    absent().feed("a\nb\nc\n").fails_with(&["3 of 3 records failed", "UNKNOWN_TOPIC_OR_PARTITION"]);
    absent().run().fails_with(&["UNKNOWN_TOPIC_OR_PARTITION"]);
}

#[test]
fn no_broker_ends_the_command_even_if_the_input_never_ends() {
    let broker = broker_with(1);
    let (mut command, address) = (produce(&broker, "-X max.block.ms=500"), broker.bootstrap_servers());
    broker.stop_node(0).unwrap();
    let mut running = command.start();
    running.pour(Endless::default());
    running.finish().fails_with(&["before the end of the input", &address, "refused"]);
}

#[test]
fn a_refusal_by_the_broker_is_counted_and_named() {
    let broker = broker_with(1);
    broker.inject(Api::Produce, Fault::Error(29), usize::MAX);
    produce(&broker, "").feed("a\nb\n").fails_with(&[
        "2 of 2 records failed",
        "not written",
        "TOPIC_AUTHORIZATION_FAILED",
    ]);
}

#[test]
fn a_record_past_the_limit_fails_alone() {
    // The first is caught while it is read; the second only by the producer, which counts its framing too.
    for size in [5 << 20, 1 << 20] {
        let broker = broker_with(1);
        let input = format!("before\n{}\nafter\n", "x".repeat(size));
        produce(&broker, "").feed(input).fails_with(&[
            "record 2 of stdin",
            "max.request.size",
            "1 of 3 records failed",
        ]);
        assert_eq!(values(&broker), ["before", "after"]);
    }
}

#[test]
fn a_huge_record_takes_no_memory() {
    let broker = broker_with(1);
    let mut running = produce(&broker, "-X buffer.memory=2097152").start();
    let stdin = running.0.stdin.as_mut().unwrap();
    let megabyte = vec![b'x'; 1 << 20];
    (0..128).for_each(|_| stdin.write_all(&megabyte).unwrap());
    assert!(peak_memory_kib(&running) < 64 << 10);
    running.pour(&b"\nafter"[..]);
    running.finish().fails_with(&["1 of 2 records failed"]);
}

#[test]
fn an_endless_file_is_refused_at_the_limit() {
    produce(&broker_with(1), "/dev/zero").run().fails_with(&["/dev/zero", "max.request.size", "-l"]);
}

#[test]
fn a_batch_over_the_topics_limit_is_split_until_it_fits() {
    let broker = broker_with(1);
    broker.delete_topic("t").unwrap();
    broker.create_topic_with("t", TopicConfig::new(1).max_message_bytes(100_000)).unwrap();
    let input = numbered_lines(30_000);
    produce(&broker, "-X batch.size=8000000 -X max.request.size=8000000 -X linger.ms=60000").feed(&input).succeeds();
    assert!(values(&broker).iter().eq(input.lines()));
}

#[test]
fn input_far_larger_than_the_buffer_arrives_and_a_record_larger_than_it_fails() {
    let (broker, input) = (broker_with(1), numbered_lines(50_000));
    let ended = produce(&broker, "-X buffer.memory=65536").feed(input.clone() + &"x".repeat(100_000));
    ended.fails_with(&["1 of 50,001 records failed", "buffer.memory"]);
    assert!(values(&broker).iter().eq(input.lines()));
}

#[test]
fn a_paused_broker_holds_the_reading_back_and_loses_nothing() {
    let broker = broker_with(1);
    let mut running =
        produce(&broker, "-X buffer.memory=1048576 -X request.timeout.ms=200 -X max.block.ms=2000").start();
    running.0.stdin.as_mut().unwrap().write_all(numbered_lines(1).as_bytes()).unwrap();
    wait_until("the first line arrives", || broker.counts().records == 1);
    broker.pause_node(0).unwrap();
    let input = Endless::default();
    running.pour(input.clone().take(8_000_000));

    wait_until("the buffer fills", || input.0.load(Relaxed) > 500_000);
    std::thread::sleep(Duration::from_millis(2500));
    assert!(input.0.load(Relaxed) < 2_000_000, "it kept reading");
    broker.resume_node(0).unwrap();
    running.finish().succeeds();
    assert_eq!(broker.counts().records, 80_001);
}

#[test]
fn a_broker_that_stops_fails_the_rest_at_the_delivery_timeout() {
    for is_endless in [false, true] {
        let broker = broker_with(1);
        let mut running = produce(&broker, "-X delivery.timeout.ms=2000 -X buffer.memory=65536").start();
        running.0.stdin.as_mut().unwrap().write_all(b"first\n").unwrap();
        wait_until("the first line arrives", || broker.request_count(Api::Produce) == 1);
        broker.stop_node(0).unwrap();
        running.pour(Endless::default().take(if is_endless { u64::MAX } else { 100 }));
        running.finish().fails_with(&["records failed", "delivery.timeout.ms"]);
    }
}

#[test]
fn ctrl_c_sends_what_was_read() {
    let broker = broker_with(1);
    let mut running = produce(&broker, "-T -X linger.ms=100000").start();
    running.0.stdin.as_mut().unwrap().write_all(b"a\nb\n").unwrap();
    running.0.stdout.as_mut().unwrap().read_exact(&mut [0; 4]).unwrap();
    running.signal(Signal::INT);
    running.finish().fails_with(&["interrupted", "2 records were delivered"]);
    assert_eq!(values(&broker), ["a", "b"]);
}

#[test]
fn a_mistake_is_named_and_nothing_is_sent() {
    let (broker, file) = (broker_with(3), file_with("x"));
    let missing = format!("{} /no/such/file", file.path().display());
    for (words, message) in [
        (missing.as_str(), "/no/such/file"),
        ("/", "directory"),
        ("-F /no/such/file", "/no/such/file"),
        ("-p 3", "no partition 3"),
        ("-t a/b", "not a topic name"),
        ("-z brotli", "lz4"),
        ("-D \\xzz", "hexadecimal"),
        ("-X acks", "name=value"),
        ("-X linger.sm=1", "linger.ms"),
        ("-X acks=1 -X enable.idempotence=true", "contradicts"),
    ] {
        produce(&broker, words).feed("x").fails_with(&[message]);
    }
    kafring("produce -t t").run().fails_with(&["-b"]);
    assert_eq!(broker.counts().records, 0);
}
