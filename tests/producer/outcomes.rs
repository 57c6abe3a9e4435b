//! Every accepted record gets one outcome, by future, by callback and by flush.

use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::Duration;

use kafring::broker::{Api, Fault, TopicConfig};
use kafring::{Acks, Compression, Delivery, Error, ErrorCode, Header, IoDriver, Record, Topic};

use super::support::{LONG, PATIENCE, Rig, TOPIC, eventually, numbered, on_both_drivers};

on_both_drivers!(
    the_callback_and_the_futures_agree,
    a_lost_acknowledgement_repeats_nothing,
    failed_records_can_be_read_and_sent_again,
    a_failure_is_told_by_one_flush,
    a_timeout_says_whether_the_record_may_be_written,
    a_batch_that_expires_in_a_stalled_write_keeps_its_bytes,
    a_request_that_is_read_after_it_was_given_up_keeps_its_bytes,
    a_batch_that_expires_before_it_is_read_frees_its_memory_and_keeps_its_bytes,
    a_batch_that_is_too_large_is_split,
    a_refused_record_does_not_take_its_batch_along,
    a_stuck_serializer_delays_no_deadline,
    a_panicking_callback_stops_nothing,
    a_value_that_panics_when_it_is_dropped_stops_nothing,
    a_callback_can_wait_for_a_record_that_is_delivered,
);

fn the_callback_and_the_futures_agree(driver: IoDriver) {
    for (acks, offsets) in [(Acks::All, [Some(0), Some(1)]), (Acks::None, [None, None])] {
        let (rig, (sender, reports)) = (Rig::new(driver, 1, 3), mpsc::channel());
        let (producer, topic) = rig.open(|b| {
            b.acks(acks).linger(LONG).on_delivery(move |report| {
                sender.send((report.topic().to_owned(), report.record_count(), report.outcome().unwrap())).unwrap();
            })
        });
        let deliveries =
            [50, 40].map(|at| topic.try_send_tracked(Record::new("x").partition(2).timestamp(at)).unwrap());
        assert!(deliveries[0].outcome().is_none());
        producer.flush().wait().unwrap();
        let receipts = deliveries.map(|delivery| delivery.wait().unwrap());
        assert_eq!(receipts.map(|r| (r.partition, r.offset, r.timestamp)), [(2, offsets[0], 50), (2, offsets[1], 40)]);
        assert_eq!(reports.try_iter().collect::<Vec<_>>(), [(TOPIC.to_owned(), 2, receipts[0])]);
    }
}

fn a_lost_acknowledgement_repeats_nothing(driver: IoDriver) {
    for (idempotence, expected) in [(true, &[7][..]), (false, &[7, 7])] {
        let rig = Rig::new(driver, 1, 1);
        let (producer, topic) = rig.open(|b| b.idempotence(idempotence));
        rig.broker.inject(Api::Produce, Fault::DropReply, 1);
        topic.try_send_tracked(Record::new(7u64)).unwrap().wait().unwrap();
        assert_eq!(rig.numbers(0), expected);
        assert_eq!(producer.metrics().total().retries, 1);
    }
}

fn failed_records_can_be_read_and_sent_again(driver: IoDriver) {
    let (rig, again) = (Rig::new(driver, 1, 1), Arc::new(OnceLock::<Topic>::new()));
    let resend = again.clone();
    let (producer, topic) = rig.open(|b| {
        b.compression(Compression::Snappy).linger(LONG).on_delivery(move |report| {
            for failed in report.failed_records() {
                let headers = failed.borrowed_headers();
                let record = Record::new(&failed.value).key(&failed.key).headers(&headers).timestamp(failed.timestamp);
                resend.get().unwrap().try_send(record).unwrap();
            }
        })
    });
    again.set(topic.clone()).unwrap();
    rig.broker.inject(Api::Produce, Fault::Error(29), 1);
    let headers = [Header::new("h", "v")];
    (0..3)
        .for_each(|n| topic.try_send(Record::new(numbered(n, 5_000)).key("k").headers(&headers).timestamp(9)).unwrap());
    producer.flush().wait().unwrap_err();
    producer.close(PATIENCE).wait().unwrap();

    assert_eq!(rig.values(0), [0, 1, 2].map(|n| numbered(n, 5_000)));
    let last = rig.broker.records(TOPIC, 0).pop().unwrap();
    assert_eq!((last.key, last.headers, last.timestamp), (Some(b"k".into()), vec![("h".into(), Some(b"v".into()))], 9));
}

fn a_failure_is_told_by_one_flush(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    let (producer, topic) = rig.open(|b| b);
    let fail_one = || {
        rig.broker.inject(Api::Produce, Fault::Error(29), 1);
        topic.try_send_tracked(Record::new("x")).unwrap().wait().unwrap_err()
    };
    assert!(fail_one().to_string().starts_with("not written: the broker answered TOPIC_AUTHORIZATION_FAILED;"));
    assert!(matches!(producer.flush().wait(), Err(Error::Undelivered { records: 1, .. })));
    producer.flush().wait().unwrap();

    // A flush that nobody waits for has told nobody.
    fail_one();
    drop(producer.flush());
    assert_eq!(producer.close(PATIENCE).wait().unwrap_err().code(), Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
}

fn a_timeout_says_whether_the_record_may_be_written(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    let (producer, topic) = rig.open(|b| b.delivery_timeout(Duration::from_secs(2)).request_timeout(LONG));
    rig.broker.pause_node(0).unwrap();
    let sent = topic.try_send_tracked(Record::new("sent")).unwrap();
    eventually(|| producer.metrics().total().requests == 1);
    let unsent = topic.try_send_tracked(Record::new("unsent")).unwrap();
    let error = sent.wait().unwrap_err().to_string();
    assert!(
        error.starts_with("possibly written: delivery.timeout.ms passed after 2s; the last problem: broker "),
        "{error}"
    );
    assert!(!unsent.wait().unwrap_err().possibly_written());
}

fn a_batch_that_expires_in_a_stalled_write_keeps_its_bytes(driver: IoDriver) {
    const LENGTH: usize = 900_000;
    for zero_copy in ["auto", "false", "true"] {
        let (rig, mut small_socket) = (Rig::new(driver, 1, 1), kafring::Properties::new());
        small_socket.set("send.buffer.bytes", 4096).set("zero.copy.send", zero_copy);
        let (producer, topic) = rig.open(|b| {
            let b = b.properties(&small_socket).unwrap().buffer_memory(2 << 20);
            b.delivery_timeout(Duration::from_secs(2)).request_timeout(LONG)
        });
        rig.broker.pause_node(0).unwrap();
        let expired = topic.try_send_tracked(Record::new(numbered(1, LENGTH))).unwrap().wait();
        assert!(expired.unwrap_err().possibly_written());
        assert!(producer.metrics().total().buffer_bytes_used >= LENGTH as u64);

        // Slabs that had been freed too early would be the first to be written over.
        topic.try_send(Record::new(numbered(2, LENGTH))).unwrap();
        rig.broker.resume_node(0).unwrap();
        eventually(|| producer.metrics().total().buffer_bytes_used == 0 && rig.broker.counts().records > 0);
        assert!(rig.values(0)[0] == numbered(1, LENGTH));
    }
}

fn a_request_that_is_read_after_it_was_given_up_keeps_its_bytes(driver: IoDriver) {
    read_after_failure(driver, |b| b.request_timeout(Duration::from_millis(500)).retries(0));
}

fn a_batch_that_expires_before_it_is_read_frees_its_memory_and_keeps_its_bytes(driver: IoDriver) {
    read_after_failure(driver, |b| b.delivery_timeout(Duration::from_secs(2)).request_timeout(LONG));
}

/// The request is large enough to be spliced, and small enough to wait whole in the broker's socket.
fn read_after_failure(driver: IoDriver, timeouts: fn(kafring::Builder) -> kafring::Builder) {
    let (rig, value) = (Rig::new(driver, 1, 1), |byte| vec![byte; 80_000]);
    let (producer, topic) = rig.open(|b| timeouts(b.idempotence(false).linger(Duration::ZERO)));
    topic.try_send_tracked(Record::new(value(0))).unwrap().wait().unwrap();
    rig.broker.pause_node(0).unwrap();
    assert!(topic.try_send_tracked(Record::new(value(1))).unwrap().wait().unwrap_err().possibly_written());
    eventually(|| producer.metrics().total().buffer_bytes_used == 0);

    topic.try_send(Record::new(value(2))).unwrap();
    rig.broker.resume_node(0).unwrap();
    eventually(|| rig.values(0).contains(&value(1)));
}

fn a_batch_that_is_too_large_is_split(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    rig.broker.create_topic_with("small", TopicConfig::new(1).max_message_bytes(10_000)).unwrap();
    let producer = rig.builder().linger(LONG).build().unwrap();
    let topic = producer.topic("small").wait().unwrap();
    let send = |n| topic.try_send_tracked(Record::new(numbered(n, if n == 700 { 20_000 } else { 100 }))).unwrap();
    let deliveries: Vec<_> = (0..2_000).map(send).collect();
    assert!(matches!(producer.flush().wait(), Err(Error::Undelivered { records: 1, .. })));

    let mut outcomes: Vec<_> = deliveries.into_iter().map(|delivery| delivery.wait()).collect();
    assert_eq!(outcomes.remove(700).unwrap_err().cause().code(), Some(ErrorCode::MESSAGE_TOO_LARGE));
    assert!(outcomes.into_iter().map(|outcome| outcome.unwrap().offset.unwrap()).eq(0..1_999));
    let stored = rig.broker.records("small", 0).into_iter().map(|record| record.value.unwrap());
    assert!(stored.eq((0..2_000).filter(|&n| n != 700).map(|n| numbered(n, 100))));
}

fn a_refused_record_does_not_take_its_batch_along(driver: IoDriver) {
    for produce_version in [7, 13] {
        let rig = Rig::new(driver, 1, 1);
        rig.broker.cap_version(Api::Produce, produce_version);
        rig.broker.create_topic_with("compacted", TopicConfig::new(1).compacted(true)).unwrap();
        let producer = rig.builder().linger(LONG).compression(Compression::Gzip).build().unwrap();
        let topic = producer.topic("compacted").wait().unwrap();
        let deliveries =
            [Some("a"), None, Some("b")].map(|key| topic.try_send_tracked(Record::new([0; 99]).key(key)).unwrap());
        producer.flush().wait().unwrap_err();
        let outcomes = deliveries.map(|delivery| delivery.wait().map(|r| r.offset).map_err(|e| e.cause().code()));
        assert_eq!(outcomes, [Ok(Some(0)), Err(Some(ErrorCode::INVALID_RECORD)), Ok(Some(1))]);
    }
}

fn a_stuck_serializer_delays_no_deadline(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 2);
    // The linger keeps `behind` in the stuck record's batch. In a later one it could outlive that, and be delivered.
    let (producer, topic) = rig.open(|b| b.delivery_timeout(Duration::from_secs(3)).linger(Duration::from_millis(500)));
    let stuck = Record::in_place(0, |_| {
        let [behind, elsewhere] = [0, 1].map(|p| topic.try_send_tracked(Record::new("x").partition(p)).unwrap());
        eventually(|| behind.outcome().is_some() && elsewhere.outcome().is_some());
        elsewhere.outcome().unwrap().unwrap();
        let error = behind.outcome().unwrap().unwrap_err();
        assert!(!error.possibly_written(), "{error}");
        Ok(())
    });
    assert!(topic.try_send_tracked(stuck.partition(0)).unwrap().wait().is_err());
    topic.try_send_tracked(Record::new(1u64).partition(0)).unwrap().wait().unwrap();
    assert_eq!(rig.numbers(0), [1]);
    eventually(|| producer.metrics().total().buffer_bytes_used == 0);
}

fn a_panicking_callback_stops_nothing(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    let (producer, topic) = rig.open(|b| b.on_delivery(|_| panic!("on purpose")));
    for n in 0..3 {
        assert_eq!(topic.try_send_tracked(Record::new(n)).unwrap().wait().unwrap().offset, Some(n));
    }
    producer.close(PATIENCE).wait().unwrap();
}

fn a_value_that_panics_when_it_is_dropped_stops_nothing(driver: IoDriver) {
    struct Owner(Vec<u8>);
    impl AsRef<[u8]> for Owner {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    impl Drop for Owner {
        fn drop(&mut self) {
            panic!("on purpose");
        }
    }
    let rig = Rig::new(driver, 1, 1);
    // Nothing leaves before the flush, so the shard has the last reference.
    let (producer, topic) = rig.open(|b| b.linger(LONG));
    for n in 0..3 {
        topic.try_send(Record::new(bytes::Bytes::from_owner(Owner(numbered(n, 20_000))))).unwrap();
        producer.flush().wait().unwrap();
    }
    producer.close(PATIENCE).wait().unwrap();
    assert_eq!((rig.numbers(0), producer.metrics().total().buffer_bytes_used), (vec![0, 1, 2], 0));
}

fn a_callback_can_wait_for_a_record_that_is_delivered(driver: IoDriver) {
    let (rig, earlier, (sender, outcomes)) = (Rig::new(driver, 1, 1), Arc::new(Mutex::new(None)), mpsc::channel());
    let theirs = earlier.clone();
    let (producer, topic) = rig.open(|b| {
        b.on_delivery(move |_| {
            theirs.lock().unwrap().take().into_iter().for_each(|it| _ = sender.send(Delivery::wait(it)))
        })
    });
    let delivery = topic.try_send_tracked(Record::new("first")).unwrap();
    producer.flush().wait().unwrap();
    *earlier.lock().unwrap() = Some(delivery);
    topic.try_send(Record::new("second")).unwrap();
    assert_eq!(outcomes.recv_timeout(PATIENCE).unwrap().unwrap().offset, Some(0));
}
