//! Topics that are opened without a broker, flushed alone, and closed while threads send to them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kafring::{Compression, Error, IoDriver, Properties, Record, TopicSettings};

use super::support::{LONG, Rig, TOPIC, eventually, on_both_drivers};

on_both_drivers!(threads_send_in_order_while_the_cluster_appears, a_close_loses_nothing_that_was_accepted);

fn threads_send_in_order_while_the_cluster_appears(driver: IoDriver) {
    let rig = Rig::new(driver, 1, 2);
    rig.broker.stop_node(0).unwrap();
    let producer = rig.builder().shards(2).buffer_memory(512 << 10).build().unwrap();
    let topic = producer.topic_now(TOPIC).wait().unwrap();
    let is_over = |sent: u64, since: &mut Option<u64>| {
        *since = since.or((topic.partition_count() > 0).then_some(sent));
        since.is_some_and(|since| sent > since + 2_000)
    };
    let counts = std::thread::scope(|scope| {
        let senders = [0, 1].map(|partition| {
            let (topic, is_over) = (&topic, &is_over);
            scope.spawn(move || {
                let (mut writer, mut since) = (topic.writer(), None);
                let mut send = |record| match partition {
                    0 => topic.send(record).wait().map(drop).unwrap(),
                    _ => writer.send(record).wait().map(drop).unwrap(),
                };
                (0..)
                    .take_while(|&n| !is_over(n, &mut since))
                    .map(|n| send(Record::new(n).partition(partition)))
                    .count()
            })
        });
        eventually(|| producer.metrics().total().buffer_bytes_used > 100_000 && producer.health().cluster.is_some());
        rig.broker.start_node(0).unwrap();
        senders.map(|sender| sender.join().unwrap() as u64)
    });
    producer.close(LONG).wait().unwrap();
    assert!((0..).zip(counts).all(|(partition, count)| rig.numbers(partition).into_iter().eq(0..count)));
}

fn a_close_loses_nothing_that_was_accepted(driver: IoDriver) {
    let rig = Rig::new(driver, 2, 2);
    let (producer, mut accepted) = (rig.builder().shards(2).build().unwrap(), [0u64; 2]);
    for _ in 0..10 {
        let (topic, has_begun) = (producer.topic(TOPIC).wait().unwrap(), AtomicBool::new(false));
        std::thread::scope(|scope| {
            for (partition, next) in (0..).zip(&mut accepted) {
                let (topic, has_begun) = (&topic, &has_begun);
                scope.spawn(move || {
                    let mut writer = topic.writer();
                    loop {
                        let record = Record::new(*next).partition(partition);
                        match if partition == 0 { topic.try_send(record) } else { writer.try_send(record) } {
                            Ok(()) => *next += 1,
                            Err(refused) => break assert!(matches!(refused.error, Error::TopicClosed), "{refused}"),
                        }
                        has_begun.store(true, Ordering::Relaxed);
                    }
                });
            }
            eventually(|| has_begun.load(Ordering::Relaxed));
            topic.close().wait().unwrap();
        });
    }
    assert!((0..).zip(accepted).all(|(partition, count)| rig.numbers(partition).into_iter().eq(0..count)));
    eventually(|| producer.metrics().total().buffer_bytes_used == 0);
}

#[test]
fn a_flush_after_the_close_answers_for_its_own_unassigned_records() {
    let rig = Rig::new(kafring::IoDriver::Auto, 1, 1);
    rig.broker.stop_node(0).unwrap();
    let producer = rig.builder().build().unwrap();
    let [sent_to, unused] = [TOPIC, "unused"].map(|name| producer.topic_now(name).wait().unwrap());
    sent_to.try_send(Record::new("lost")).unwrap();
    assert!(producer.close(Duration::ZERO).wait().is_err());
    assert!(sent_to.flush().wait().is_err());
    unused.flush().wait().unwrap();
}

#[test]
fn a_topic_or_a_writer_is_flushed_alone() {
    let rig = Rig::new(IoDriver::Auto, 1, 1);
    let (producer, topic) = rig.open(|b| b.linger(LONG).delivery_timeout(20 * LONG));
    let logs = producer.topic("logs").wait().unwrap();
    let mut writer = topic.writer();
    logs.try_send(Record::new("lingers")).unwrap();
    writer.try_send(Record::new(1u64)).unwrap();
    writer.flush().wait().unwrap();
    topic.try_send(Record::new(2u64)).unwrap();
    topic.flush().wait().unwrap();
    assert_eq!((rig.numbers(0), rig.broker.counts().records), (vec![1, 2], 2));
}

#[test]
fn a_topic_has_its_own_codec_batch_size_and_wait_for_memory() {
    let rig = Rig::new(IoDriver::Auto, 1, 1);
    let own =
        TopicSettings::new().compression(Compression::Lz4).batch_size(4 << 10).max_block(Duration::from_millis(7));
    let (producer, topic) = rig.open(|b| b.linger(LONG).delivery_timeout(20 * LONG).topic_settings(TOPIC, own));
    for topic in [&topic, &producer.topic("plain").wait().unwrap()] {
        (0..20).for_each(|_| topic.try_send(Record::new([0; 1000]).partition(0)).unwrap());
    }
    producer.flush().wait().unwrap();
    for it in &producer.metrics().topics {
        let is_own = it.name == TOPIC;
        assert_eq!((it.batches >= 5, it.bytes_sent < it.bytes_plain), (is_own, is_own), "{it:?}");
    }

    rig.broker.stop_node(0).unwrap();
    let send = || topic.send(Record::new(vec![0; 100_000])).wait().err();
    let refused = std::iter::repeat_with(send).flatten().next().unwrap();
    assert!(refused.to_string().contains("7ms"), "{refused}");
}

#[test]
fn a_topics_properties_and_its_typed_settings_are_the_same() {
    let mut properties = Properties::default();
    let values = [("linger.ms", "0"), ("priority", "high"), ("record.deadline.ms", "2.5"), ("max.block.ms", "7")];
    values.into_iter().for_each(|(name, value)| _ = properties.set(format!("{name}.shop.orders"), value));
    let typed = TopicSettings::new()
        .linger(Duration::ZERO)
        .priority(kafring::Priority::High)
        .deadline(Duration::from_micros(2_500))
        .max_block(Duration::from_millis(7));
    let builder = || kafring::Producer::builder("localhost:9092");
    let dump = builder().properties(&properties).unwrap().dump().to_string();
    assert_eq!(dump, builder().topic_settings("shop.orders", typed).dump().to_string());
    assert!(values.iter().all(|(name, value)| dump.contains(&format!("{name}.shop.orders={value}"))), "{dump}");
}
