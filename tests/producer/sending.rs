//! What goes in is what the broker stores.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::{BufMut, Bytes};
use kafring::broker::{Broker, Release};
use kafring::{Acks, Compression, Header, Idle, IoDriver, Json, Record};

use super::support::{PATIENCE, Rig, TOPIC, eventually, numbered, on_both_drivers};

on_both_drivers!(
    every_codec_and_acks_level_arrives_in_order,
    null_and_empty_differ,
    serializers_write_what_java_would,
    records_get_the_time_of_their_send,
    large_shared_values_are_held_and_not_copied,
    a_request_can_have_more_spans_than_one_system_call_takes,
    every_idle_policy_delivers,
    tokio_tasks_can_send,
    a_broker_from_2018_will_do,
    brokers_are_reached_by_name_and_over_ipv6,
);

fn every_codec_and_acks_level_arrives_in_order(driver: IoDriver) {
    let codecs = [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];
    for (compression, acks) in
        codecs.into_iter().flat_map(|codec| [Acks::None, Acks::Leader, Acks::All].map(|acks| (codec, acks)))
    {
        let rig = Rig::new(driver, 2, 3);
        let (producer, topic) = rig.open(|b| b.shards(2).compression(compression).acks(acks).buffer_memory(1 << 20));
        let value = |n: u64| numbered(n, if n.is_multiple_of(500) { 200_000 } else { 8 + n as usize % 300 });
        for n in 0..3_000 {
            topic.send(Record::new(value(n)).partition(n as u32 % 3)).wait().unwrap();
        }
        producer.close(PATIENCE).wait().unwrap();
        eventually(|| rig.broker.counts().records == 3_000);
        for partition in 0..3 {
            let expected: Vec<_> = (u64::from(partition)..3_000).step_by(3).map(value).collect();
            assert!(rig.values(partition) == expected, "{compression:?}, {acks:?}");
        }
        assert_eq!(producer.metrics().total().buffer_bytes_used, 0);
    }
}

fn null_and_empty_differ(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    let (producer, topic) = rig.open(|b| b);
    let headers = [Header::new("a", "1"), Header::null("a"), Header::new("", "")];
    topic.try_send(Record::new("").key("").headers(&headers).timestamp(9)).unwrap();
    topic.try_send(Record::tombstone().timestamp(0)).unwrap();
    topic.try_send(Record::new(None::<&str>).key(Some("k")).timestamp(5)).unwrap();
    producer.flush().wait().unwrap();

    let stored = rig.broker.records(TOPIC, 0);
    let fields: Vec<_> = stored.iter().map(|r| (r.key.as_deref(), r.value.as_deref(), r.timestamp)).collect();
    assert_eq!(fields, [(Some(&b""[..]), Some(&b""[..]), 9), (None, None, 0), (Some(b"k"), None, 5)]);
    assert_eq!(
        stored[0].headers,
        [("a".into(), Some(b"1".to_vec())), ("a".into(), None), (String::new(), Some(vec![]))]
    );
}

fn serializers_write_what_java_would(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1);
    let (producer, topic) = rig.open(|b| b);
    let long_key = "k".repeat(500);
    topic.try_send(Record::new(-2i32).key(258u64)).unwrap();
    topic.try_send(Record::new(1.5f64).key(Json(&long_key))).unwrap();
    topic.try_send(Record::new(Json(("é", 1)))).unwrap();
    topic
        .try_send(Record::in_place(10_003, |out| {
            out.put_u16(1);
            out.put_bytes(7, 10_000);
            out.write_all(b"!")
        }))
        .unwrap();
    producer.flush().wait().unwrap();

    let in_place = [&[0, 1], &[7; 10_000][..], b"!"].concat();
    assert_eq!(
        rig.values(0),
        [&[255, 255, 255, 254][..], &[63, 248, 0, 0, 0, 0, 0, 0], "[\"é\",1]".as_bytes(), &in_place]
    );
    let stored = rig.broker.records(TOPIC, 0);
    assert_eq!(stored[0].key, Some(vec![0, 0, 0, 0, 0, 0, 1, 2]));
    assert_eq!(stored[1].key, Some(format!("{long_key:?}").into_bytes()));
}

fn records_get_the_time_of_their_send(driver: IoDriver) {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let rig = Rig::new(driver, 1, 1);
    let (producer, topic) = rig.open(|b| b);
    let windows: Vec<_> = (0..20_000).map(|_| (now(), topic.try_send(Record::new("")).unwrap(), now())).collect();
    producer.flush().wait().unwrap();
    for (record, (before, (), after)) in rig.broker.records(TOPIC, 0).iter().zip(windows) {
        assert!((before..=after).contains(&record.timestamp), "{} is not in {before}..={after}", record.timestamp);
    }
}

fn large_shared_values_are_held_and_not_copied(driver: IoDriver) {
    for (zero_copy, compression) in [(false, Compression::None), (true, Compression::None), (false, Compression::Lz4)] {
        let rig = Rig::new(driver, 1, 1);
        let (producer, topic) =
            rig.open(|b| if zero_copy { b.zero_copy_send(true) } else { b }.compression(compression));
        let memory: Arc<[u8]> = (0..300_000u32).map(|n| (n / 7) as u8).collect();
        let value = Bytes::from_owner(memory.clone());
        let values: Vec<_> = (0..20).flat_map(|n| [value.slice(n..20_000 + n * n * 700), value.slice(..n)]).collect();
        let expected: Vec<_> = values.iter().map(|value| value.to_vec()).collect();

        rig.broker.pause_node(0).unwrap();
        values.into_iter().for_each(|value| topic.try_send(Record::new(value).key("k")).unwrap());
        drop(value);
        assert_eq!(Arc::strong_count(&memory), 2, "the producer should hold the value");
        if compression == Compression::None {
            assert!(producer.metrics().total().buffer_bytes_used as usize >= expected.iter().map(Vec::len).sum());
        }
        rig.broker.resume_node(0).unwrap();
        producer.close(PATIENCE).wait().unwrap();
        assert!(rig.values(0) == expected);
        assert_eq!(Arc::strong_count(&memory), 1);
    }
}

fn a_request_can_have_more_spans_than_one_system_call_takes(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 1_500);
    let (producer, topic) = rig.open(|b| b.linger(Duration::from_secs(60)));
    (0..1_500).for_each(|n| topic.try_send(Record::new(u64::from(n)).partition(n)).unwrap());
    producer.flush().wait().unwrap();
    assert!((0..1_500).all(|n| rig.numbers(n) == [u64::from(n)]));
    assert_eq!(producer.metrics().total().requests, 1);
}

fn every_idle_policy_delivers(driver: IoDriver) {
    for idle in [Idle::Park, Idle::SpinThenPark(Duration::from_micros(200)), Idle::BusyPoll] {
        let rig = Rig::new(driver, 1, 1);
        let (producer, topic) = rig.open(|b| b.idle(idle).linger(Duration::from_micros(250)));
        for n in 0..20 {
            assert_eq!(topic.try_send_tracked(Record::new(n)).unwrap().wait().unwrap().offset, Some(n));
        }
        producer.close(PATIENCE).wait().unwrap();
        assert_eq!(producer.metrics().total().wakeups == 0, idle == Idle::BusyPoll, "{idle:?}");
    }
}

fn tokio_tasks_can_send(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 8);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let producer = rig.builder().shards(2).buffer_memory(64 << 10).build().unwrap();
        let topic = producer.topic(TOPIC).await.unwrap();
        let mut tasks = tokio::task::JoinSet::new();
        for (partition, topic) in (0..8).map(|partition| (partition, topic.clone())) {
            tasks.spawn(async move {
                for n in 0..499 {
                    topic.send(Record::new(numbered(n, 500)).partition(partition)).await.unwrap();
                }
                topic.send(Record::new(499u64).partition(partition)).await.unwrap().await.unwrap().offset
            });
        }
        assert_eq!(tasks.join_all().await, [Some(499); 8]);
        producer.close(PATIENCE).await.unwrap();
    });
    assert!((0..8).all(|partition| rig.numbers(partition).into_iter().eq(0..500)));
}

fn a_broker_from_2018_will_do(driver: IoDriver) {
    let rig = Rig::around(driver, Broker::builder().release(Release::Kafka2_1).start().unwrap(), 1);
    let (_producer, topic) = rig.open(|b| b.compression(Compression::Zstd));
    assert_eq!(topic.try_send_tracked(Record::new(numbered(7, 999))).unwrap().wait().unwrap().offset, Some(0));
    assert_eq!(rig.numbers(0), [7]);
}

fn brokers_are_reached_by_name_and_over_ipv6(driver: IoDriver) {
    for (ipv6, host) in [(false, "localhost"), (true, "[::1]")] {
        let broker = Broker::builder().ipv6(ipv6).start().unwrap();
        let port: u16 = broker.bootstrap_servers().rsplit(':').next().unwrap().parse().unwrap();
        broker.advertise(0, host.trim_matches(['[', ']']), port).unwrap();
        let producer = kafring::Producer::builder(format!("{host}:{port}")).io_driver(driver).build().unwrap();
        producer.topic(TOPIC).wait().unwrap().try_send(Record::new("x")).unwrap();
        producer.close(PATIENCE).wait().unwrap();
        assert_eq!(broker.counts().records, 1);
    }
}

#[test]
fn a_source_of_bytes_is_never_shown_the_slab() {
    struct Nosy(&'static [u8]);

    impl bytes::Buf for Nosy {
        fn remaining(&self) -> usize {
            self.0.len()
        }

        fn chunk(&self) -> &[u8] {
            &self.0[..self.0.len().min(2)]
        }

        fn advance(&mut self, count: usize) {
            self.0 = &self.0[count..];
        }

        fn copy_to_slice(&mut self, _: &mut [u8]) {}
    }

    let rig = Rig::new(IoDriver::Auto, 1, 1);
    let (_producer, topic) = rig.open(|b| b);
    let record = Record::in_place(5, |out| {
        bytes::BufMut::put(out, Nosy(b"fresh"));
        Ok(())
    });
    topic.send(record).wait().unwrap().wait().unwrap();
    assert_eq!(rig.values(0), [b"fresh"]);
}
