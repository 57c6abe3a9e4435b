//! Calls for many records, on a `Topic` and on a `Writer`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use kafring::{Error, Header, IoDriver, Record, Serializer, Topic};

use super::support::{Rig, TOPIC, numbered};

type Refusal<R> = (Error, usize, Vec<R>);

fn send_all<'a, K: Serializer, V: Serializer>(
    topic: &Topic,
    has_writer: bool,
    records: impl Iterator<Item = Record<'a, K, V>>,
) -> Result<usize, Refusal<Record<'a, K, V>>> {
    let sent = if has_writer { topic.writer().try_send_all(records) } else { topic.try_send_all(records) };
    sent.map_err(|refused| (refused.error, refused.accepted, refused.rest.collect()))
}

#[test]
fn they_land_where_single_sends_would_and_ask_the_partitioner_once_each() {
    let asked = Arc::new(AtomicUsize::new(0));
    let logs = [None, Some(false), Some(true)].map(|has_writer| {
        let (rig, asked) = (Rig::new(IoDriver::Auto, 1, 3), asked.clone());
        let partitioner = move |_: &str, key: Option<&[u8]>, _: u32| {
            asked.fetch_add(1, Ordering::Relaxed);
            key.is_none().then_some(2)
        };
        let (producer, topic) = rig.open(|b| b.partitioner(partitioner).batch_size(20_000));
        // Runs of one key, null keys and values, and values too long for a run.
        let record = |n: u64| {
            let value = (!n.is_multiple_of(11))
                .then(|| numbered(n, if n.is_multiple_of(97) { 9_000 } else { n as usize % 200 }));
            Record::new(value).key((n % 50 > 5).then(|| (n / 7).to_string())).timestamp(n as i64 * 37 % 20_000)
        };
        match has_writer {
            None => (0..1_000).for_each(|n| topic.try_send(record(n)).unwrap()),
            Some(has_writer) => assert_eq!(send_all(&topic, has_writer, (0..1_000).map(record)).ok(), Some(1_000)),
        }
        producer.flush().wait().unwrap();
        [0, 1, 2].map(|partition| rig.broker.records(TOPIC, partition))
    });
    assert!(logs[0] == logs[1] && logs[0] == logs[2] && logs[0].iter().all(|log| log.len() > 100));
    assert_eq!(asked.load(Ordering::Relaxed), 3_000);
}

/// A run passes offset deltas of each width, and ends at each extent, and at each record that cannot be in one.
#[test]
fn runs_write_what_single_sends_would() {
    const RECORDS: u64 = 40_000;
    let headers = [Header::new("name", "value")];
    let record = |n: u64| {
        let length = if n.is_multiple_of(9_001) { 9_000 } else { n as usize % 70 };
        let record = Record::new((!n.is_multiple_of(11)).then(|| numbered(n, length)));
        let record = record.key((n % 3_000 < 500).then(|| n.to_string())).headers(&headers[..usize::from(n % 50 == 7)]);
        let record = record.timestamp(50_000 + (n / 40) as i64 * 37 % 300 - if n == 25_000 { 9_000 } else { 0 });
        let record = if n % 1_000 < 300 { record.partition(0) } else { record };
        if n.is_multiple_of(777) { record.token(n) } else { record }
    };
    let logs = [None, Some(false), Some(true)].map(|has_writer| {
        let rig = Rig::new(IoDriver::Auto, 1, 1);
        let (producer, topic) = rig.open(|b| b.batch_size(900_000).linger(Duration::from_secs(5)));
        match has_writer {
            None => (0..RECORDS).for_each(|n| topic.try_send(record(n)).unwrap()),
            Some(has_writer) => assert_eq!(send_all(&topic, has_writer, (0..RECORDS).map(record)).ok(), Some(40_000)),
        }
        producer.flush().wait().unwrap();
        assert!(producer.metrics().total().batches < 5, "no batch had 8,192 records");
        rig.broker.records(TOPIC, 0)
    });
    assert!(logs[0] == logs[1] && logs[0] == logs[2] && logs[0].len() == 40_000);
}

/// Most groups hold nothing but values, and each of the others has one record with something more.
#[test]
fn a_topics_run_of_bare_values_ends_at_any_other_record() {
    let rig = Rig::new(IoDriver::Auto, 1, 2);
    let (producer, topic) = rig.open(|b| b.linger(Duration::from_secs(5)));
    let (mut outcomes, headers) = (producer.outcomes().unwrap(), [Header::new("name", "value")]);
    let timestamp = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 - 50;
    let is = |n: u64, kind: u64| n % 700 == kind * 100;
    let value = |n: u64| (!is(n, 1)).then(|| numbered(n, 8 + n as usize % 90));
    let record = |n: u64| {
        let record = Record::new(value(n)).key(is(n, 2).then_some("key")).headers(&headers[..is(n, 3).into()]);
        let record = if is(n, 4) { record.timestamp(timestamp) } else { record };
        let record = if is(n, 5) { record.token(n) } else { record };
        record.partition(is(n, 6).into())
    };
    assert_eq!(topic.try_send_all((0..7_000).map(record)).ok(), Some(7_000));
    producer.flush().wait().unwrap();

    let log = rig.broker.records(TOPIC, 0);
    assert_eq!((log.len(), rig.values(1).len()), (6_990, 10));
    for (n, stored) in (0..7_000).filter(|&n| !is(n, 6)).zip(log) {
        assert_eq!(stored.value.as_deref(), value(n).as_deref());
        let has = [stored.key.is_some(), !stored.headers.is_empty(), stored.timestamp == timestamp];
        assert_eq!(has, [2, 3, 4].map(|kind| is(n, kind)), "record {n}");
    }
    assert!(std::iter::from_fn(|| outcomes.poll().map(|outcome| outcome.token)).eq((500..7_000).step_by(700)));
}

/// Among few partitions they are sent as they are drawn, and among many a group at a time.
#[test]
fn a_topics_keyed_records_share_a_timestamp_within_a_group_only() {
    for partitions in [1, 300] {
        let rig = Rig::new(IoDriver::Auto, 1, partitions);
        let (producer, topic) = rig.open(|b| b);
        let pause = |&n: &u64| std::thread::sleep(Duration::from_millis(if n % 32 == 0 { 2 } else { 0 }));
        topic.try_send_all((0..96).inspect(pause).map(|n| Record::new(n).key("key"))).unwrap();
        producer.flush().wait().unwrap();
        let log = Vec::from_iter((0..partitions).flat_map(|partition| rig.broker.records(TOPIC, partition)));
        assert_eq!(Vec::from_iter(log.chunk_by(|a, b| a.timestamp == b.timestamp).map(<[_]>::len)), [32; 3]);
    }
}

#[test]
fn a_writers_iterator_may_stop_within_a_run_and_delays_nothing() {
    let rig = Rig::new(IoDriver::Auto, 1, 1);
    let (producer, topic) = rig.open(|b| b);
    let mut writer = topic.writer();
    let record = |n: u64| {
        if n == 10 {
            producer.flush().wait().unwrap();
            assert!(rig.numbers(0).into_iter().eq(0..10));
        }
        assert!(n != 20, "the iterator gives up");
        Record::new(numbered(n, 8))
    };
    let panic = catch_unwind(AssertUnwindSafe(|| writer.try_send_all((0..30).map(record)).is_ok())).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"the iterator gives up"));
    writer.try_send_all((20..30).map(|n| Record::new(numbered(n, 8)))).unwrap();
    producer.flush().wait().unwrap();
    assert!(rig.numbers(0).into_iter().eq(0..30));
}

#[test]
fn a_full_buffer_hands_back_the_rest_in_order() {
    for has_writer in [false, true] {
        let rig = Rig::new(IoDriver::Auto, 1, 1);
        let (producer, topic) = rig.open(|b| b.buffer_memory(64 << 10));
        rig.broker.pause_node(0).unwrap();
        let (error, accepted, rest) =
            send_all(&topic, has_writer, (0..900).map(|n| Record::new(numbered(n, 100)))).unwrap_err();
        assert!(
            matches!(error, Error::BufferFull { .. }) && accepted > 500 && accepted + rest.len() == 900,
            "{accepted}"
        );
        rig.broker.resume_node(0).unwrap();
        producer.flush().wait().unwrap();
        assert_eq!(send_all(&topic, has_writer, rest.into_iter()).ok(), Some(900 - accepted));
        producer.flush().wait().unwrap();
        assert!(rig.numbers(0).into_iter().eq(0..900));
    }
}

#[test]
fn neighbours_with_one_negative_timestamp_make_no_run() {
    for has_writer in [false, true] {
        let rig = Rig::new(IoDriver::Auto, 1, 1);
        let (_producer, topic) = rig.open(|b| b);
        let records = [5, -1, -1].map(|timestamp| Record::new("early").timestamp(timestamp));
        let (error, accepted, _) = send_all(&topic, has_writer, records.into_iter()).unwrap_err();
        assert!(error.to_string().contains("timestamp") && accepted == 1, "{error} {accepted}");
    }
}

#[test]
fn a_bad_record_stops_the_call_there() {
    for has_writer in [false, true] {
        let rig = Rig::new(IoDriver::Auto, 1, 1);
        let (producer, topic) = rig.open(|b| b.max_request_size(2_000));
        let good = |n: u64| Record::new(numbered(n, 8));
        let bad = [good(0).partition(1), good(0).timestamp(-1), Record::new(numbered(0, 2_000))];
        for (round, bad) in (0..).zip(bad) {
            let records = (40 * round..40 * round + 40).map(good).chain([bad, good(999)]);
            let (error, accepted, rest) = send_all(&topic, has_writer, records).unwrap_err();
            let cause = ["partition", "timestamp", "max.request.size"][round as usize];
            assert!(error.to_string().contains(cause) && (accepted, rest.len()) == (40, 2), "{error} {accepted}");
        }
        assert_eq!(send_all(&topic, has_writer, (0..0).map(good)).ok(), Some(0));
        producer.flush().wait().unwrap();
        assert!(rig.numbers(0).into_iter().eq(0..120));
    }
}
