//! `kafring spool`, on the spools that releases have written. `tests/released/spool-1` must never change.

use std::fs;
use std::path::Path;

use kafring::broker::Broker;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::support::*;

fn released_spool() -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/spool-1")).unwrap() {
        let file = file.unwrap();
        fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    copy
}

fn spool(directory: &TempDir, words: &str) -> Ended {
    kafring(&format!("spool {words}")).arg(directory.path()).run()
}

fn exported(ended: &Ended) -> Vec<Value> {
    ended.stdout().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn cluster() -> Broker {
    let broker = Broker::builder().auto_create_topics(false).start().unwrap();
    ["gzip", "lz4", "none", "snappy", "zstd", "unseen"].iter().for_each(|topic| broker.create_topic(topic, 2).unwrap());
    broker
}

#[test]
fn a_spool_of_the_first_format_is_shown_exported_and_drained() {
    let (directory, broker) = (released_spool(), cluster());
    let table = spool(&directory, "").succeeds().stdout();
    assert_has(&table, &["120 records wait for cluster kafring-embedded-broker", "unseen   none yet"]);
    assert_eq!(spool(&directory, "--json").succeeds().json()["partitions"].as_array().unwrap().len(), 6);

    let (before, records) =
        (fs::read_dir(&directory).unwrap().count(), exported(&spool(&directory, "--export").succeeds()));
    assert_eq!((records.len(), fs::read_dir(&directory).unwrap().count()), (120, before));
    let expected = |topic: &str, number: u64| {
        let (headers, key) = (json!([["trace", "4bf9"], ["null", null]]), json!({"base64": "/wA="}));
        let value = format!("record {number} of the first format");
        json!({"topic": topic, "partition": 1, "timestamp": 1_700_000_000_000 + number, "token": number, "headers": headers, "key": key, "value": value})
    };
    let topics = ["gzip", "lz4", "none", "snappy", "unseen", "zstd"];
    let all = topics.iter().flat_map(|topic| Vec::from_iter((5..25).map(|number| expected(topic, number))));
    assert_eq!(records, Vec::from_iter(all));

    let drained = spool(&directory, &format!("--drain -b {}", broker.bootstrap_servers())).succeeds();
    assert_has(&drained.stderr(), &["120 records were delivered"]);
    for topic in topics {
        let values = broker.records(topic, 1).into_iter().map(|record| json!(shown(&record.value)));
        assert!(values.eq((5..25).map(|number| expected(topic, number)["value"].clone())), "{topic}");
    }
    assert_has(&spool(&directory, "").succeeds().stdout(), &["0 records wait, in 0 B"]);
}

#[test]
fn damage_is_told_of_and_the_rest_goes_on() {
    let (directory, broker) = (released_spool(), cluster());
    let segment = directory.path().join("000000000000.segment");
    let mut bytes = fs::read(&segment).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&segment, bytes).unwrap();
    assert_eq!(exported(&spool(&directory, "--export").fails_with(&["1 damaged batches"])).len(), 110);
    spool(&directory, &format!("--drain -b {}", broker.bootstrap_servers()))
        .fails_with(&["10 of 120 records failed", "damaged in the spool"]);
    assert_has(&spool(&directory, "").succeeds().stdout(), &["0 records wait", "Damaged bytes are kept in 0000"]);
}

#[test]
fn a_drain_that_cannot_finish_says_why_and_keeps_the_rest() {
    let (directory, broker) = (released_spool(), cluster());
    broker.delete_topic("lz4").unwrap();
    let ended = spool(&directory, &format!("--drain --patience 2s -b {}", broker.bootstrap_servers()));
    ended.fails_with(&["100 records were delivered", "20 records are still in the spool", "lz4", "UNKNOWN_TOPIC"]);
    assert_eq!(exported(&spool(&directory, "--export").succeeds()).len(), 20);
}

#[test]
fn what_is_no_spool_is_refused_and_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    spool(&directory, "--drain -b 127.0.0.1:1").fails_with(&["as a spool", "version"]);
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
    fs::write(directory.path().join("version"), "kafring spool 2\n").unwrap();
    spool(&directory, "").fails_with(&["kafring spool 2", "this release reads only"]);
    produce(&broker_with(1), "-X spool.dir=spool").run().fails_with(&["leave spool.dir out"]);
}
