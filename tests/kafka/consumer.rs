//! kafring's consumer reads what Kafka's does, whoever wrote it.

use std::process::Command;
use std::time::Duration;

use kafring::consumer::{self, Builder, Event, GroupProtocol, OffsetReset, Start, TopicPartition};
use kafring::{Consumer, Producer, Record};

use crate::harness::judge::{Isolation, Stored};
use crate::harness::process::run;
use crate::harness::{Cluster, PATIENCE, wait_until};
use crate::samples::{CODECS, deliver, varied};

fn builder(kafka: &Cluster) -> Builder {
    Consumer::builder(kafka.bootstrap_servers()).fetch_max_wait(Duration::from_millis(20))
}

/// Every partition from `start` to its end, by partition and then offset.
pub fn read(builder: Builder, topic: &str, start: Start) -> Vec<Stored> {
    let mut consumer = builder.report_ends(true).build().unwrap();
    let (mut unfinished, mut stored) = (consumer.partitions(topic).wait().unwrap(), Vec::new());
    unfinished.iter().for_each(|partition| consumer.assign(partition, start).unwrap());
    while !unfinished.is_empty() {
        match consumer.poll(PATIENCE).unwrap().expect("no event came") {
            Event::Records(batch) => {
                stored.extend(
                    batch.iter().map(|record| Stored {
                        partition: batch.partition().partition(),
                        offset: record.offset(),
                        timestamp: record.timestamp(),
                        key: record.key().map(Vec::from),
                        value: record.value().map(Vec::from),
                        headers: record
                            .headers()
                            .map(|it| (str::from_utf8(it.0).unwrap().into(), it.1.map(Vec::from)))
                            .collect(),
                    }),
                )
            }
            Event::End { partition, .. } => unfinished.retain(|other| *other != partition),
            other => panic!("{other:?}"),
        }
    }
    stored.sort_by_key(|record| record.partition);
    stored
}

#[track_caller]
fn assert_agrees(kafka: &Cluster, topic: &str, count: usize) {
    let (ours, theirs) =
        (read(builder(kafka), topic, Start::Beginning), kafka.judge.read(topic, Isolation::ReadCommitted));
    assert_eq!((ours.len(), theirs.len()), (count, count), "in {topic}");
    assert_eq!(ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs), None, "in {topic}");
}

#[test]
fn every_codec_is_read_as_java_librdkafka_and_kafring_write_it() {
    let (kafka, samples, lines) = (Cluster::shared(), varied(500), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&lines, (0..3000).map(|number| format!("{number:099}\n")).collect::<String>()).unwrap();
    for (codec, name) in CODECS.into_iter().zip(["none", "gzip", "snappy", "lz4", "zstd"]) {
        // The broker compresses the second with the Java client's code, and sets its timestamps.
        let (as_sent, by_java) = (format!("read-{name}"), format!("read-java-{name}"));
        kafka.judge.create_topic(&as_sent, 2, &[]);
        let forced = ("compression.type", if name == "none" { "uncompressed" } else { name });
        kafka.judge.create_topic(&by_java, 1, &[forced, ("message.timestamp.type", "LogAppendTime")]);
        let producer = Producer::builder(kafka.bootstrap_servers()).topic_compression(&as_sent, codec).build().unwrap();
        [&as_sent, &by_java].iter().for_each(|topic| drop(deliver(&producer.topic(topic).wait().unwrap(), &samples)));
        let mut kcat = Command::new("kcat");
        run(kcat.args(["-P", "-b", &kafka.bootstrap_servers(), "-t", &as_sent, "-z", name, "-l"]).arg(lines.path()));
        assert_agrees(kafka, &as_sent, 3500);
        assert_agrees(kafka, &by_java, 500);
    }
}

#[test]
fn interleaved_transactions_and_starts_agree_with_java() {
    let (kafka, name) = (Cluster::shared(), "read-transactions");
    kafka.judge.create_topic(name, 1, &[]);
    let open = |id| Producer::builder(kafka.bootstrap_servers()).transactional_id(id).build().unwrap();
    let producers = ["read-a", "read-b"].map(open);
    for round in 0..4_u64 {
        let transactions = producers.each_ref().map(|producer| producer.begin().wait().unwrap());
        for turn in 0..4 {
            let (topic, number) = (producers[turn % 2].topic(name).wait().unwrap(), 4 * round + turn as u64);
            let record = Record::new(number).timestamp(1000 + number as i64);
            transactions[turn % 2].send(&topic, record).wait().unwrap().wait().unwrap();
        }
        for (bit, transaction) in transactions.into_iter().enumerate() {
            if round >> bit & 1 == 1 { transaction.commit() } else { transaction.abort() }.wait().unwrap();
        }
    }
    wait_until("the markers are written", || kafka.judge.read(name, Isolation::ReadCommitted).len() == 8);
    assert_agrees(kafka, name, 8);
    let all = kafka.judge.read(name, Isolation::ReadUncommitted);
    for (start, skipped) in [(Start::Beginning, 0), (Start::Time(1002), 2), (Start::BeforeEnd(5), 13), (Start::End, 16)]
    {
        assert_eq!(read(builder(kafka).isolation(consumer::Isolation::ReadUncommitted), name, start), all[skipped..]);
    }
}

#[test]
fn a_session_follows_many_partitions_as_they_are_paused_and_resumed() {
    let (kafka, name) = (Cluster::shared(), "read-sessions");
    kafka.judge.create_topic(name, 20, &[]);
    let producer = Producer::builder(kafka.bootstrap_servers()).build().unwrap();
    let (topic, mut consumer) = (producer.topic(name).wait().unwrap(), builder(kafka).build().unwrap());
    let partitions = consumer.partitions(name).wait().unwrap();
    partitions.iter().for_each(|partition| consumer.assign(partition, Start::Beginning).unwrap());
    for number in 0..40_u32 {
        consumer.pause(&partitions[(number as usize + 3) % 20]).unwrap();
        consumer.resume(&partitions[number as usize % 20]).unwrap();
        topic.try_send(Record::new(number).partition(number % 20)).unwrap();
        let Some(Event::Records(batch)) = consumer.poll(PATIENCE).unwrap() else { panic!() };
        assert_eq!(batch.iter().map(|it| it.value().unwrap()).collect::<Vec<_>>(), [number.to_be_bytes()]);
    }
}

#[test]
fn a_member_goes_on_where_the_last_one_committed_under_either_protocol() {
    let kafka = Cluster::shared();
    for (name, protocol) in [("read-classic", GroupProtocol::Classic), ("read-848", GroupProtocol::Consumer)] {
        kafka.judge.create_topic(name, 1, &[]);
        let producer = Producer::builder(kafka.bootstrap_servers()).build().unwrap();
        deliver(&producer.topic(name).wait().unwrap(), &varied(2));
        for offset in 0..2 {
            let builder = builder(kafka).group_id(name).group_protocol(protocol).offset_reset(OffsetReset::Earliest);
            let mut consumer = builder.max_poll_records(1).build().unwrap();
            consumer.subscribe([name]).unwrap();
            let events = [(); 2].map(|()| consumer.poll(PATIENCE).unwrap().unwrap());
            let [Event::Assigned(assigned), Event::Records(batch)] = events else { panic!("{events:?}") };
            assert_eq!((assigned, batch.first_offset()), (vec![TopicPartition::new(name, 0)], offset));
            consumer.close(PATIENCE).wait().unwrap();
        }
    }
}

#[test]
fn a_topic_that_is_made_again_is_not_read_from_a_position_or_a_commit_in_the_old_one() {
    let (kafka, name) = (Cluster::shared(), "read-recreated");
    let create = |records| {
        kafka.judge.create_topic(name, 1, &[]);
        let producer = Producer::builder(kafka.bootstrap_servers()).build().unwrap();
        deliver(&producer.topic(name).wait().unwrap(), &varied(records));
    };
    let open = |start| {
        let backoff = kafring::Properties::new().set("retry.backoff.ms", 10).set("retry.backoff.max.ms", 20).clone();
        let builder = builder(kafka).properties(&backoff).unwrap().group_id(name).auto_commit(false);
        let mut consumer = builder.offset_reset(OffsetReset::Earliest).max_poll_records(1).build().unwrap();
        consumer.assign(&TopicPartition::new(name, 0), start).unwrap();
        consumer
    };
    create(1);
    let (partition, mut first) = (TopicPartition::new(name, 0), open(Start::Beginning));
    assert!(matches!(first.poll(PATIENCE).unwrap(), Some(Event::Records(_))));
    // Paused, it asks for no metadata, so both its commit and its fetch meet the new topic unawares.
    first.pause(&partition).unwrap();
    kafka.judge.delete_topic(name);
    create(3);
    first.commit().wait().unwrap();
    first.resume(&partition).unwrap();
    for mut consumer in [first, open(Start::Committed)] {
        let events = [(); 2].map(|()| consumer.poll(PATIENCE).unwrap().unwrap());
        let [Event::Reset { from: 1, to: 0, .. }, Event::Records(batch)] = events else { panic!("{events:?}") };
        assert_eq!(batch.first_offset(), 0);
    }
}

#[test]
fn the_command_prints_what_kcat_does() {
    let (kafka, name) = (Cluster::shared(), "read-command");
    kafka.judge.create_topic(name, 1, &[]);
    let producer = Producer::builder(kafka.bootstrap_servers()).build().unwrap();
    let (topic, headers) =
        (producer.topic(name).wait().unwrap(), [kafring::Header::new("a", "1"), kafring::Header::null("b")]);
    topic.try_send(Record::new("größe \"1\"\n").key("k").headers(&headers).timestamp(1000)).unwrap();
    topic.try_send(Record::tombstone().key("").timestamp(2000)).unwrap();
    topic.try_send(Record::new("last").timestamp(3000)).unwrap();
    producer.close(PATIENCE).wait().unwrap();
    for flags in [
        "",
        "-K: -Z",
        "-D; -o 1",
        "-o -1 -K:",
        "-c 2 -J",
        "-s value=cBh",
        "-s value=>Hbs -Z",
        "-c 1 -K: -s key=B$ -s value=bq",
        "-o s@1500 -o e@2500 -Z",
        r"-f %t/%p/%o/%T/%k/%K/%s/%S/%R/%h/%%\x41\n",
    ] {
        let [ours, theirs] = [&[env!("CARGO_BIN_EXE_kafring"), "consume"][..], &["kcat"]].map(|program| {
            let mut command = Command::new(program[0]);
            command.args(&program[1..]).args(["-C", "-e", "-q", "-b", &kafka.bootstrap_servers(), "-t", name]);
            run(command.args(["-X", "fetch.wait.max.ms=10"]).args(flags.split_whitespace())).escape_ascii().to_string()
        });
        assert_eq!(ours, theirs, "with {flags}");
    }
}
