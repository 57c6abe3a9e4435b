//! The spool on a real file system. The simulation has its crashes and faults.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use kafring::spool::Spool;
use kafring::{Acks, Builder, Error, IoDriver, Producer, Record, SpoolError, SpoolMode, TopicSettings};

use super::support::*;

on_both_drivers!(
    an_outage_many_times_the_memory_is_spooled_and_drained_in_order,
    a_close_leaves_what_is_undelivered_for_the_next_start
);

fn an_outage_many_times_the_memory_is_spooled_and_drained_in_order(driver: IoDriver) {
    let (rig, directory) = (Rig::new(driver, 1, 2), tempfile::tempdir().unwrap());
    let (producer, topic) =
        rig.open(|builder| builder.shards(2).buffer_memory(256 << 10).spool(directory.path(), 64 << 20));
    let send =
        |number: u64| topic.send(Record::new(numbered(number, 1000)).partition(number as u32 % 2)).wait().unwrap();
    rig.broker.stop_node(0).unwrap();
    let first = send(0);
    (1..4000).for_each(|number| _ = send(number));
    topic.sync().wait().unwrap();
    let waiting = producer.health().spooled.unwrap();
    assert!(waiting.records == 4000 && waiting.bytes > 4_000_000 && waiting.oldest_record_us > 0, "{waiting:?}");

    rig.broker.start_node(0).unwrap();
    (4000..5000).for_each(|number| _ = send(number));
    assert_eq!(first.wait().unwrap().offset, Some(0));
    producer.close(LONG).wait().unwrap();
    (0..2).for_each(|partition| assert!(rig.numbers(partition).into_iter().eq((partition.into()..5000).step_by(2))));
    assert_eq!(Spool::open(directory.path()).unwrap().bytes(), 0);
}

fn a_close_leaves_what_is_undelivered_for_the_next_start(driver: IoDriver) {
    let (rig, parent) = (Rig::new(driver, 1, 3), tempfile::tempdir().unwrap());
    let directory = parent.path().join("made/for it");
    rig.broker.stop_node(0).unwrap();
    let producer = rig.builder().spool(&directory, 1 << 20).build().unwrap();
    let topic = producer.topic_now(TOPIC).wait().unwrap();
    let send = |number: u64| topic.try_send_tracked(Record::new(number).partition(1).token(number)).unwrap();
    let (last, flush) = ((0..100).map(send).last().unwrap(), producer.flush());
    producer.close(Duration::ZERO).wait().unwrap();
    assert!(matches!(last.wait().unwrap_err().cause(), Error::Spooled));
    assert!(matches!(flush.wait(), Err(Error::Spooled)));
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&directory), 0o700);
    fs::read_dir(&directory).unwrap().for_each(|file| assert_eq!(mode(&file.unwrap().path()), 0o600));

    // It opens no topic, has other shards, and would spool nothing itself.
    let producer = rig.builder().shards(2).spool(&directory, 1 << 20).spool_mode(SpoolMode::Off).build().unwrap();
    let mut outcomes = producer.outcomes().unwrap();
    rig.broker.start_node(0).unwrap();
    producer.flush().wait().unwrap();
    assert!(rig.numbers(1).into_iter().eq(0..100));
    assert!(std::iter::from_fn(|| outcomes.poll().map(|outcome| outcome.token)).eq(0..100));
}

#[test]
fn a_flood_of_large_writes_is_delivered_and_leaves_no_file_behind_or_open() {
    let (rig, directory) = (Rig::new(IoDriver::Auto, 1, 1), tempfile::tempdir().unwrap());
    rig.broker.stop_node(0).unwrap();
    let producer = rig.builder().spool(directory.path(), 80 << 20).spool_mode(SpoolMode::Durable).build().unwrap();
    let topic = producer.topic_now(TOPIC).wait().unwrap();
    (0..300).for_each(|number| _ = topic.send(Record::new(numbered(number, 50_000))).wait().unwrap());
    topic.sync().wait().unwrap();
    rig.broker.start_node(0).unwrap();
    producer.close(LONG).wait().unwrap();
    assert!(rig.values(0).into_iter().eq((0..300).map(|number| numbered(number, 50_000))));
    assert_eq!(Spool::open(directory.path()).unwrap().bytes(), 0);
    let mut open = fs::read_dir("/proc/self/fd").unwrap().filter_map(|it| fs::read_link(it.unwrap().path()).ok());
    assert_eq!(open.find(|path| path.starts_with(directory.path())), None);
}

#[test]
fn a_damaged_batch_is_counted_and_kept_and_those_around_it_are_sent() {
    let (rig, directory) = (Rig::new(IoDriver::Auto, 1, 1), tempfile::tempdir().unwrap());
    let open = || rig.open(|builder| builder.spool(directory.path(), 1 << 20));
    let (producer, topic) = open();
    rig.broker.stop_node(0).unwrap();
    let mut writer = topic.writer();
    for number in 0..3 {
        writer.try_send(Record::new(numbered(number, 1000))).unwrap();
        writer.sync().wait().unwrap();
        assert_eq!(producer.metrics().spool.unwrap().batches, number + 1);
    }
    producer.close(Duration::ZERO).wait().unwrap();
    let file_with = |extension: &str| {
        let mut paths = fs::read_dir(directory.path()).unwrap().map(|file| file.unwrap().path());
        paths.find(|path| path.extension().is_some_and(|it| it == extension)).unwrap()
    };
    let mut segment = fs::read(file_with("segment")).unwrap();
    segment[1500] ^= 1;
    fs::write(file_with("segment"), &segment).unwrap();

    rig.broker.start_node(0).unwrap();
    let (producer, _) = open();
    _ = producer.flush().wait();
    assert_eq!(rig.numbers(0), [0, 2]);
    eventually(|| producer.metrics().spool.unwrap().damaged == 1);
    assert_eq!(fs::read(file_with("damaged")).unwrap(), segment.chunks(segment.len() / 3).nth(1).unwrap());
}

#[test]
fn a_second_producer_is_refused_until_the_first_has_closed() {
    let (rig, directory) = (Rig::new(IoDriver::Auto, 1, 1), tempfile::tempdir().unwrap());
    let build = || rig.builder().spool(directory.path(), 1 << 20).build();
    for _ in 0..3 {
        let first = build().unwrap();
        let error = build().unwrap_err();
        assert!(matches!(error, Error::Spool(SpoolError::InUse { .. })), "{error}");
        assert_eq!(Spool::open(directory.path()).unwrap().partitions(), []);
        first.close(LONG).wait().unwrap();
    }
}

#[test]
fn what_cannot_work_with_a_spool_is_named() {
    let (directory, file) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let plain = || Producer::builder("127.0.0.1:1");
    let spooling = || plain().spool(directory.path(), 1 << 20);
    let durable = TopicSettings::new().spool_mode(SpoolMode::Durable);
    let refused: [(Builder, &str); 7] = [
        (spooling().transactional_id("a"), "transactional.id"),
        (spooling().acks(Acks::Leader), "a spool needs idempotence"),
        (spooling().gapless(true), "enable.gapless.guarantee"),
        (plain().topic_settings("logs", durable), "there is no directory to spool to"),
        (plain().spool(directory.path(), 1000), "spool.max.bytes"),
        (plain().spool("", 1 << 20), "spool.dir"),
        (plain().spool(file.path(), 1 << 20), "cannot make the directory"),
    ];
    for (builder, words) in refused {
        let error = builder.build().unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
}
