//! Java and kcat read what each way of sending wrote, with CRCs checked: as it was first sent, after a split, and after
//! a retry in a new epoch.

use std::io::Write;
use std::time::Duration;

use kafring::{Compression, ErrorCode, Json, Producer, Record, Topic, Writer};

use crate::harness::judge::Isolation;
use crate::harness::{Cluster, PATIENCE};
use crate::kcat;

const RECORDS_EACH_WAY: usize = 600;

/// A key, or an empty string for none, and a value, which is a JSON string.
type Pair = (String, String);
type Way = fn(&Producer, &mut Writer<'_>, &[Pair]);

fn plain((key, value): &Pair) -> Record<'_, &String, &String> {
    Record::new(value).key(key)
}

fn keyless((_, value): &Pair) -> Record<'_, kafring::Null, &String> {
    Record::new(value)
}

fn bounded((key, value): &Pair) -> Record<'_, &String, impl kafring::Serializer> {
    Record::bounded(value.len() + 70, |mut out| out.write(value.as_bytes())).key(key)
}

fn json((key, value): &Pair) -> Record<'_, &String, Json<&str>> {
    Record::new(Json(value.trim_matches('"'))).key(key)
}

/// Now and then the shard cuts the batch while a record is being written.
fn with_stragglers(producer: &Producer, writer: &mut Writer<'_>, pairs: &[Pair]) {
    for (position, (key, value)) in pairs.iter().enumerate() {
        let write = |out: &mut kafring::Cursor<'_>| {
            if position % 200 == 150 {
                let mut flush = producer.flush();
                while futures_lite::future::block_on(futures_lite::future::poll_once(&mut flush)).is_none() {
                    std::thread::sleep(Duration::from_millis(1));
                }
            }
            out.write_all(value.as_bytes())
        };
        writer.try_send(Record::in_place(value.len(), write).key(key)).unwrap();
    }
}

/// So many come first.
const KEYLESS_WAYS: usize = 3;
const WAYS: [Way; 13] = [
    |_, writer, pairs| pairs.iter().for_each(|pair| writer.try_send(keyless(pair)).unwrap()),
    |_, writer, pairs| pairs.iter().for_each(|pair| writer.topic().try_send(keyless(pair)).unwrap()),
    |_, writer, pairs| _ = writer.topic().try_send_all(pairs.iter().map(keyless)).unwrap(),
    |_, writer, pairs| pairs.iter().for_each(|pair| writer.try_send(plain(pair)).unwrap()),
    |_, writer, pairs| _ = writer.try_send_all(pairs.iter().map(plain)).unwrap(),
    |_, writer, pairs| _ = writer.topic().try_send_all(pairs.iter().map(plain)).unwrap(),
    // Records that name their partition go in runs.
    |_, writer, pairs| _ = writer.try_send_all(pairs.iter().map(|pair| plain(pair).partition(0))).unwrap(),
    |_, writer, pairs| _ = writer.topic().try_send_all(pairs.iter().map(|pair| plain(pair).partition(0))).unwrap(),
    |_, writer, pairs| pairs.iter().for_each(|pair| writer.try_send(bounded(pair)).unwrap()),
    |_, writer, pairs| pairs.iter().for_each(|pair| writer.topic().try_send(bounded(pair)).unwrap()),
    |_, writer, pairs| pairs.iter().for_each(|pair| writer.try_send(json(pair)).unwrap()),
    |_, writer, pairs| pairs.iter().for_each(|pair| writer.topic().try_send(json(pair)).unwrap()),
    with_stragglers,
];

/// `before_each` runs before each way. Returns how many batches were split.
fn check(name: &str, configs: &[(&str, &str)], before_each: impl Fn(&Topic) -> Option<kafring::Delivery>) -> u64 {
    let (kafka, mut splits) = (Cluster::shared(), 0);
    for codec in [Compression::None, Compression::Lz4, Compression::Lz4Flex, Compression::Zstd] {
        let name = format!("ways-{name}-{codec:?}");
        kafka.judge.create_topic(&name, 1, configs);
        let builder = Producer::builder(kafka.bootstrap_servers()).compression(codec).batch_size(100_000);
        let producer = builder.linger(Duration::from_secs(60)).build().unwrap();
        let mut writer = producer.topic(&name).wait().unwrap().writer();
        let mut random = fastrand::Rng::with_seed(1);
        let key = |n| if n < KEYLESS_WAYS * RECORDS_EACH_WAY { String::new() } else { format!("key-{n}") };
        let pair = |n| (key(n), format!("\"{}\"", format!("{:x} ", random.u64(..)).repeat(n % 40)));
        let pairs: Vec<Pair> = (0..WAYS.len() * RECORDS_EACH_WAY).map(pair).collect();
        for (way, pairs) in WAYS.iter().zip(pairs.chunks(RECORDS_EACH_WAY)) {
            let culprit = before_each(writer.topic());
            way(&producer, &mut writer, pairs);
            let flushed = producer.flush().wait();
            match culprit {
                Some(culprit) => {
                    assert_eq!(culprit.wait().unwrap_err().cause().code(), Some(ErrorCode::MESSAGE_TOO_LARGE))
                }
                None => flushed.unwrap(),
            }
        }
        producer.close(PATIENCE).wait().unwrap();
        splits += producer.metrics().total().splits;

        let text = |bytes: Option<Vec<u8>>| String::from_utf8(bytes.unwrap_or_default()).unwrap();
        let by_java = kafka.judge.read(&name, Isolation::ReadUncommitted).into_iter();
        assert!(by_java.map(|it| (text(it.key), text(it.value))).eq(pairs.clone()), "Java read {name} otherwise");
        let by_kcat = kcat::consume(&kafka.bootstrap_servers(), &name).into_iter();
        assert!(by_kcat.map(|(_, key, value)| (key, value)).eq(pairs), "kcat read {name} otherwise");
    }
    splits
}

#[test]
fn as_first_sent() {
    assert_eq!(check("first", &[], |_| None), 0);
}

#[test]
fn after_a_split() {
    assert!(check("split", &[("max.message.bytes", "5000")], |_| None) >= 4);
}

/// The topic refuses a record that no codec makes small enough. That leaves a gap in the sequences, so the batches that
/// were sent behind it are sent again in a new epoch.
#[test]
fn after_a_retry_in_a_new_epoch() {
    let mut noise = vec![0; 200_000];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    check("epoch", &[("max.message.bytes", "150000")], |topic| {
        topic.writer().try_send_tracked(Record::new(&noise)).ok()
    });
}
