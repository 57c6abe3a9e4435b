//! Records with no key, partition or timestamp, which a sender puts right behind its last.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, SystemTime};

use kafring::{Builder, Error, Header, IoDriver, Keyless, Record};

use super::support::{LONG, Rig, TOPIC, numbered};

fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

#[test]
fn each_has_the_time_of_its_call_and_the_place_that_its_delivery_gives() {
    let rig = Rig::new(IoDriver::Auto, 1, 2);
    let (_producer, topic) = rig.open(|b| b.batch_size(20_000).linger(Duration::from_micros(500)));
    let send = |thread: u64| {
        let mut writer = (thread == 0).then(|| topic.writer());
        Vec::from_iter((thread * 10_000..).take(10_000).map(|n| {
            let (record, before) = (Record::new(numbered(n, 8 + n as usize % 90)), now());
            let delivery = match &mut writer {
                Some(writer) => writer.try_send_tracked(record),
                None => topic.try_send_tracked(record),
            };
            (n, before..=now(), delivery.unwrap())
        }))
    };
    let sent =
        thread::scope(|scope| [0, 1, 2, 3].map(|nth| scope.spawn(move || send(nth))).map(|it| it.join().unwrap()));
    topic.flush().wait().unwrap();
    let logs = [0, 1].map(|partition| rig.broker.records(TOPIC, partition));
    assert_eq!(logs[0].len() + logs[1].len(), 40_000);
    for of_thread in sent {
        let mut last_offsets = [None; 2];
        for (n, call, delivery) in of_thread {
            let receipt = delivery.wait().unwrap();
            let stored = &logs[receipt.partition as usize][receipt.offset.unwrap() as usize];
            assert_eq!(stored.value.as_deref(), Some(&numbered(n, 8 + n as usize % 90)[..]));
            assert!(call.contains(&stored.timestamp), "record {n} has {}, and not {call:?}", stored.timestamp);
            assert!(std::mem::replace(&mut last_offsets[receipt.partition as usize], receipt.offset) < receipt.offset);
        }
    }
}

#[test]
fn one_thread_can_take_turns_between_producers() {
    let rigs = [0, 1].map(|_| Rig::new(IoDriver::Auto, 1, 1));
    let opened = rigs.each_ref().map(|rig| rig.open(|b| b.linger(LONG)));
    let side = |n: u64| (n / 3 % 2) as usize;
    (0..3_000).for_each(|n| opened[side(n)].1.try_send(Record::new(n)).unwrap());
    for (nth, (producer, _)) in opened.iter().enumerate() {
        producer.flush().wait().unwrap();
        assert_eq!(rigs[nth].numbers(0), Vec::from_iter((0..3_000).filter(|&n| side(n) == nth)));
    }
}

/// How many of so many records each of four partitions gets, from a `Topic` and from a `Writer`.
fn counts(records: usize, configure: impl Fn(Builder) -> Builder) -> [[usize; 4]; 2] {
    [false, true].map(|has_writer| {
        let rig = Rig::new(IoDriver::Auto, 1, 4);
        let (producer, topic) = rig.open(|b| configure(b.linger(LONG)));
        let (mut writer, record) = (topic.writer(), Record::new([0; 100]));
        (0..records)
            .try_for_each(|_| if has_writer { writer.try_send(record) } else { topic.try_send(record) })
            .unwrap();
        producer.flush().wait().unwrap();
        [0, 1, 2, 3].map(|partition| rig.values(partition).len())
    })
}

#[test]
fn every_way_of_choosing_a_partition_sees_each_record() {
    assert_eq!(counts(400, |b| b.keyless(Keyless::RoundRobin)), [[100; 4]; 2]);

    let asked = Arc::new(AtomicUsize::new(0));
    counts(400, |b| {
        let asked = asked.clone();
        b.partitioner(move |_: &str, _: Option<&[u8]>, _: u32| {
            (asked.fetch_add(1, Ordering::Relaxed) % 9 == 8).then_some(0)
        })
    });
    assert_eq!(asked.load(Ordering::Relaxed), 800);
}

#[test]
fn the_sticky_choice_is_drawn_again_after_each_batch() {
    let rig = Rig::new(IoDriver::Auto, 1, 4);
    let (producer, topic) = rig.open(|b| b.keyless(Keyless::Sticky).batch_size(11_000).linger(LONG));
    let deliveries = Vec::from_iter((0..20_000).map(|_| topic.try_send_tracked(Record::new([0; 100])).unwrap()));
    producer.flush().wait().unwrap();
    let mut partitions = Vec::from_iter(deliveries.into_iter().map(|delivery| delivery.wait().unwrap().partition));
    partitions.dedup();
    // Of 200 draws, a quarter give the same partition again.
    assert!((110..190).contains(&partitions.len()), "{}", partitions.len());
}

#[test]
fn each_has_its_topics_deadline() {
    let rig = Rig::new(IoDriver::Auto, 1, 1);
    let (_producer, topic) = rig.open(|b| b.deadline(Duration::from_nanos(1)));
    let deliveries = Vec::from_iter((0..1_000u64).map(|n| topic.try_send_tracked(Record::new(n)).unwrap()));
    for delivery in deliveries {
        assert!(matches!(delivery.wait().unwrap_err().cause(), Error::Expired { .. }));
    }
}

#[test]
fn none_slips_into_a_transactions_open_batch_from_outside() {
    let rig = Rig::new(IoDriver::Auto, 1, 1);
    let ((producer, topic), (other, _)) =
        (rig.open(|b| b.transactional_id("one")), rig.open(|b| b.transactional_id("two")));
    let (transaction, others) = (producer.begin().wait().unwrap(), other.begin().wait().unwrap());
    let (mut writer, record) = (topic.writer(), Record::new(0u64));
    for _ in 0..100 {
        (0..3).for_each(|_| transaction.try_send(&topic, Record::new(1u64)).unwrap());
        let refusals = [
            topic.try_send(record).unwrap_err().error,
            others.try_send(&topic, record).unwrap_err().error,
            writer.try_send(record).unwrap_err().error,
            topic.try_send_all([record.key("key")]).unwrap_err().error,
        ];
        assert!(refusals.iter().all(|error| matches!(error, Error::Misuse(_))), "{refusals:?}");
    }
    transaction.commit().wait().unwrap();
    assert_eq!(rig.numbers(0), [1; 300]);
}

#[test]
fn a_writer_adds_none_to_its_open_batch_once_its_transaction_has_failed() {
    let rig = Rig::new(IoDriver::Auto, 1, 1);
    let (producer, topic) = rig.open(|b| b.transactional_id("one").abort_on_refusal(true).linger(LONG));
    for _ in 0..20 {
        let transaction = producer.begin().wait().unwrap();
        let mut writer = transaction.writer(&topic);
        writer.try_send(Record::new(1u64)).unwrap();
        writer.try_send(Record::new(2u64).timestamp(-1)).unwrap_err();
        writer.try_send(Record::new(3u64)).unwrap_err();
        drop(writer);
        transaction.abort().wait().unwrap();
    }
}

#[test]
fn some_may_have_a_token_or_headers() {
    let rig = Rig::new(IoDriver::Auto, 1, 1);
    let (producer, topic) = rig.open(|b| b.linger(LONG));
    let (mut outcomes, headers) = (producer.outcomes().unwrap(), [Header::new("name", "value")]);
    for n in 0..3_000 {
        let record = Record::new(n).headers(&headers[..usize::from(n % 5 == 0)]);
        topic.try_send(if n % 7 == 0 { record } else { record.token(n) }).unwrap();
    }
    producer.flush().wait().unwrap();
    let told = std::iter::from_fn(|| outcomes.poll().map(|outcome| (outcome.token, outcome.result.unwrap())));
    assert!(told.eq((0..3_000).filter(|n| n % 7 != 0).map(|n| (n, Some(n as i64)))));
    assert!(rig.broker.records(TOPIC, 0).iter().all(|it| it.headers.len() == usize::from(it.offset % 5 == 0)));
}
