//! `kafring consume`. Its formats are compared with kcat's in `tests/kafka`.

use std::process::Command;

use kafring::broker::Broker;
use rustix::process::Signal;
use serde_json::json;

use super::support::*;

fn consume(broker: &Broker, words: &str) -> Command {
    kafring(&format!("consume -b {} -X fetch.wait.max.ms=10 {words}", broker.bootstrap_servers()))
}

#[test]
fn it_prints_from_where_it_is_told_and_until_it_is_told() {
    let broker = broker_with(2);
    produce(&broker, "-p 1 -K:").feed("k:a\nb\nc\n").succeeds();
    for (words, printed) in [
        ("-e", "a\nb\nc\n"),
        ("-e -p 0", ""),
        ("-c 2 -O -K: -Z", "0:k:a\n1:NULL:b\n"),
        ("-e -o -1 -D;", "c;"),
        ("-e -o end", ""),
        (r"-c 1 -f %t\t%p%%%K", "t\t1%1"),
    ] {
        assert_eq!(consume(&broker, &format!("-t t {words}")).run().succeeds().stdout(), printed, "{words}");
    }
}

#[test]
fn json_stays_json_and_says_when_it_loses_bytes() {
    let broker = broker_with(1);
    produce(&broker, "-H a=1 -H b").feed(b"\"\xff\x01").succeeds();
    let ended = consume(&broker, "-t t -e -J").run().succeeds();
    assert_has(&ended.stderr(), &["t-0 at offset 0", "not UTF-8"]);
    let expected = json!({ "topic": "t", "partition": 0, "offset": 0, "tstype": "create", "ts": records(&broker)[0].timestamp,
        "broker": 0, "headers": ["a", "1", "b", null], "key": null, "payload": "\"\u{fffd}\u{1}" });
    assert_eq!(ended.json(), expected);
}

#[test]
fn a_group_commits_what_was_printed_and_no_more() {
    let broker = broker_with(1);
    produce(&broker, "").feed("a\nb\nc\nd\n").succeeds();
    assert_eq!(consume(&broker, "-G g -o beginning -c 1 t").run().succeeds().stdout(), "a\n");
    assert_eq!(consume(&broker, "-X group.id=g -t t -e").run().succeeds().stdout(), "a\nb\nc\nd\n");
    let full = std::fs::File::create("/dev/full").unwrap();
    consume(&broker, "-G g -e t").stdout(full).run().fails_with(&["cannot write to stdout"]);
    assert_eq!((broker.committed_offset("g", "t", 0), broker.member_count("g")), (Some(1), 0));

    let running = consume(&broker, "-G g -X auto.commit.interval.ms=10 ^t|x").start();
    wait_until("all is committed", || broker.committed_offset("g", "t", 0) == Some(4));
    running.signal(Signal::INT);
    assert_eq!((running.finish().succeeds().stdout(), broker.member_count("g")), ("b\nc\nd\n".into(), 0));
}

#[test]
fn a_bad_batch_ends_it_unless_it_may_skip() {
    let broker = broker_with(1);
    ["a", "b", "c"].iter().for_each(|value| drop(produce(&broker, "").feed(value).succeeds()));
    broker.edit_batch("t", 0, 1, |batch| batch[62] ^= 1).unwrap();
    assert_eq!(consume(&broker, "-t t -e").run().fails_with(&["t-0 at offset 1", "CRC", "-E"]).stdout(), "a\n");
    let ended = consume(&broker, "-t t -e -E").run().succeeds();
    assert_eq!((ended.stdout(), ended.stderr().contains("t-0 at offset 1")), ("a\nc\n".into(), true));
}

#[test]
fn a_record_that_does_not_unpack_ends_it_uncommitted_unless_it_may_skip() {
    let broker = broker_with(1);
    produce(&broker, "").feed(b"\xff\xfe\nx\n\x01\x02\nabc\n").succeeds();
    let ended = consume(&broker, "-G g -o beginning -O -s h$ t").run();
    assert_eq!(ended.fails_with(&["t-0 at offset 1: the value", "too few", "-E"]).stdout(), "0\t-2\n");
    assert_eq!(broker.committed_offset("g", "t", 0), Some(1));
    let ended = consume(&broker, "-t t -e -E -s value=<H$").run().succeeds();
    assert_eq!(ended.stdout(), "65279\n513\n");
    assert_has(&ended.stderr(), &["offset 1", "offset 3", "too many"]);
}

#[test]
fn mistakes_are_named() {
    let broker = broker_with(1);
    for (words, complaint) in [
        ("", "name a topic"),
        ("-t missing", "UNKNOWN_TOPIC"),
        ("-G g missing", "UNKNOWN_TOPIC"),
        ("-t t -p 1", "no partition 1"),
        ("-t t -o stored", "group.id"),
        ("-t t -o --1", "s@MS"),
        ("-t t -f %z", "a % must be"),
        ("-t t -s z", "it must be made of"),
        ("-t t -s header=i", "key= or value="),
        ("-G g ^(", "regular expression"),
    ] {
        consume(&broker, words).run().fails_with(&[complaint]);
    }
    let dump = consume(&broker, "-X dump -X sasl.password=secret").run().succeeds().stdout();
    assert_has(&dump, &["fetch.max.wait.ms=10\n", "request.timeout.ms=30000\n"]);
    assert!(!dump.contains("secret") && !dump.contains("linger"), "{dump}");
}

#[test]
fn the_firehose_measures_reading() {
    let broker = broker_with(3);
    firehose(&broker, "-n 3000 -z lz4").run().succeeds();
    let run = firehose(&broker, "--consume --json --shards 2 --messages 3000").run().succeeds().json();
    assert!(run["records"] == 3000 && run["bytes"] == 300_000 && number(&run["cpu_ns_per_record"]) > 0.0, "{run}");
    assert_has(&firehose(&broker, "--consume --group g -n 1234").run().succeeds().stdout(), &["1,234 read"]);
    assert_eq!((0..3).filter_map(|partition| broker.committed_offset("g", "t", partition)).sum::<i64>(), 1234);
    firehose(&broker, "--consume --from-latest --timeout 200 -n 5").run().fails_with(&["only 0 of 5 records"]);
    firehose(&broker, "--consume --verify").run().fails_with(&["cannot be used with"]);
    kafring("firehose --consume").run().fails_with(&["-b"]);
}

#[test]
fn the_firehose_times_records_until_they_are_read() {
    let broker = broker_with(1);
    let delay = kafring::broker::Fault::Delay(std::time::Duration::from_millis(150));
    broker.inject(kafring::broker::Api::Fetch, delay, usize::MAX);
    let words = "--end-to-end --verify --json -n 300 --warmup-records 100 --throughput 1000";
    let run = firehose(&broker, words).run().succeeds().json();
    assert!(run["end_to_end"]["latency_samples"] == run["latency_samples"] && run["verify"]["found"] == 300, "{run}");
    assert!(number(&run["end_to_end"]["latency_us"]["mean"]) > 30_000.0, "{run}");
}
