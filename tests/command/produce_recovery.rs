//! What becomes of the records that fail in `kafring produce`, and of a run that is cut short.

use std::fs;
use std::io::{Read, Write};
use std::process::Command;
use std::time::Duration;

use kafring::broker::{Api, Broker, Fault, TopicConfig};
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::support::*;

/// A broker whose topic refuses records without a key, and a folder to run in.
struct Site(Broker, TempDir);

impl Site {
    fn new(partitions: u32) -> Self {
        let broker = Broker::builder().auto_create_topics(false).start().unwrap();
        broker.create_topic_with("t", TopicConfig::new(partitions).compacted(true)).unwrap();
        Self(broker, tempfile::tempdir().unwrap())
    }

    fn produce(&self, words: &str) -> Command {
        let mut command = produce(&self.0, words);
        command.current_dir(self.1.path());
        command
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.1.path().join(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.1.path().join(name)).unwrap_or_default()
    }

    fn keys(&self) -> Vec<String> {
        records(&self.0).iter().map(|record| shown(&record.key)).collect()
    }
}

fn keyed_lines(numbers: std::ops::Range<u32>) -> String {
    numbers.map(|number| format!("{{\"id\":{number}}}\n")).collect()
}

const JSON: &str = "--format jsonl --key-field id";

#[test]
fn a_failed_row_is_named_and_kept_whoever_refused_it() {
    let (site, long) = (Site::new(1), format!("6;{}", "x".repeat(3000)));
    let bad: [&[u8]; 5] = [b"2", b";\"no\r\nkey\"", b"4;caf\xe9", b"5;\"a\"b", long.as_bytes()];
    site.write("in.csv", [&b"id;note\r\n1;\"two\r\nlines\"\r\n"[..], &bad.join(&b"\r\n"[..]), b"\r\n7;last"].concat());
    let flags = "--format csv --key-field id -Z -X max.request.size=2000";
    site.produce(&format!("{flags} --reject bad.csv in.csv")).run().fails_with(&[
        "line 4 of in.csv: 1 cells, where the header has 2",
        "line 5 of in.csv: ",
        "INVALID_RECORD",
        "line 7 of in.csv: not UTF-8",
        "line 8 of in.csv: a quote",
        "line 9 of in.csv: ",
        "5 of 7 records failed",
        "5 records were added to bad.csv",
    ]);
    assert_eq!(site.keys(), ["1", "7"]);
    assert_eq!(site.read("bad.csv"), [&b"id;note\n"[..], &bad.join(&b'\n'), b"\n"].concat());

    site.produce("--format csv --key-field id --encoding latin1 bad.csv").run().fails_with(&["2 of 5 records failed"]);
    assert_eq!(site.keys(), ["1", "7", "", "4", "6"]);
}

#[test]
fn the_same_flags_read_the_reject_file() {
    let (site, flags) = (Site::new(1), "--format csv --encoding latin1 --skip-lines 1");
    site.write("in.csv", b"Title\nid,caf\xe9\n1,\xe9\n");
    site.produce(&format!("{flags} --reject bad.csv in.csv")).run().fails_with(&["line 3 of in.csv"]);
    site.produce(&format!("{flags} -k key bad.csv")).run().succeeds();
    assert_eq!(records(&site.0)[0].value, Some(r#"{"id":"1","café":"é"}"#.into()));
}

#[test]
fn raw_records_are_kept_too_and_so_is_what_a_pipe_cannot_give_again() {
    let (site, long) = (Site::new(1), "x".repeat(2 << 20));
    site.produce("-K: -D| --reject a").feed(format!("1:a|{long}|no key|2:b")).fails_with(&["record 3 of stdin"]);
    assert!(site.read("a") == format!("{long}|no key|").as_bytes());
    site.0.inject(Api::Produce, Fault::Error(29), usize::MAX);
    site.produce("-K: -X linger.ms=60000 --reject b").feed("1:a\n2:b\n").fails_with(&["2 records were added to b"]);
    assert_eq!(site.read("b"), b"1:a\n2:b\n");
}

#[test]
fn neighbours_that_fail_alike_share_a_line() {
    let input = "{}\n".repeat(500) + "{\"id\": 1}\n[]\n{\"id\": 1} x\n";
    let stderr = Site::new(1).produce(JSON).feed(input).fails_with(&["502 of 503 records failed"]).stderr();
    assert_has(&stderr, &["line 10 of stdin: no field \"id\"", "lines 11 to ", "line 502 of stdin: not a JSON object"]);
    assert_has(&stderr, &["line 503 of stdin: not JSON: trailing characters at column 11"]);
    assert!(stderr.lines().count() < 100, "{stderr}");
}

#[test]
fn no_file_is_overwritten() {
    let site = Site::new(1);
    site.write("in", "1:a\n");
    site.write("other", "precious");
    for (words, cause) in [
        ("-l --reject in", "also an input"),
        ("-l --reject other", "not empty"),
        ("-l --reject new --checkpoint new", "or the checkpoint"),
        ("--reject new", "give -l"),
        ("-l --checkpoint other", "holds something else"),
        ("-l --checkpoint new -X transactional.id=a", "all or nothing"),
    ] {
        site.produce(&format!("-K: in {words}")).run().fails_with(&[cause]);
    }
    assert_eq!((site.read("in"), site.read("other"), site.keys().len()), ("1:a\n".into(), "precious".into(), 0));
}

#[test]
fn a_reject_file_that_cannot_be_written_holds_the_checkpoint_back() {
    let site = Site::new(1);
    site.write("in", "bad\n{\"id\":1}\n");
    site.produce(&format!("{JSON} in --checkpoint at --reject /dev/full"))
        .run()
        .fails_with(&["cannot write /dev/full"]);
    site.produce(&format!("{JSON} in --checkpoint at --reject bad")).run().fails_with(&["line 1 of in"]);
    assert_eq!(site.read("bad"), b"bad\n");
}

#[test]
fn after_a_kill_the_same_command_goes_on() {
    let (site, words) = (Site::new(1), format!("{JSON} --checkpoint at --reject bad"));
    let start = keyed_lines(0..3000) + "bad\n";
    let mut running = site.produce(&words).start();
    running.0.stdin.as_mut().unwrap().write_all(start.as_bytes()).unwrap();
    wait_until("it is saved", || String::from_utf8_lossy(&site.read("at")).contains("\"items\":3001,"));
    site.produce(&words).run().fails_with(&["another kafring is using it"]);
    running.signal(Signal::KILL);
    running.finish();

    site.produce(&words).feed(start + &keyed_lines(3000..4000) + "worse\n").fails_with(&[
        "going on after line 3001 of stdin",
        "line 4002 of stdin: not JSON",
        "in earlier runs, 3,000 records were delivered and 1 failed",
    ]);
    assert!(site.keys().into_iter().eq((0..4000).map(|id| id.to_string())));
    assert_eq!(site.read("bad"), b"bad\nworse\n");
}

#[test]
fn the_checkpoint_is_saved_whatever_the_reading_waits_for() {
    let waits = [("stdout", "-T in"), ("a named pipe", "in pipe"), ("memory", "-X buffer.memory=65536 in")];
    for (awaited, words) in waits {
        let site = Site::new(1);
        // One read takes it all.
        site.write("in", numbered_lines(2000));
        assert!(Command::new("mkfifo").arg(site.1.path().join("pipe")).status().unwrap().success());
        if awaited == "memory" {
            site.0.inject(Api::Produce, Fault::Delay(Duration::from_millis(200)), 1);
            site.0.inject(Api::Produce, Fault::Delay(Duration::from_secs(3600)), usize::MAX);
        }
        let _running = site.produce(&format!("-l -k key --checkpoint at {words}")).start();
        let saved_items = || serde_json::from_slice::<Value>(&site.read("at")).ok()?["items"].as_u64();
        wait_until(&format!("it is saved in the wait for {awaited}"), || saved_items() > Some(0));
    }
}

#[test]
fn after_ctrl_c_the_same_command_repeats_nothing() {
    let (site, words) = (Site::new(1), format!("{JSON} --checkpoint at -X linger.ms=100000"));
    let mut running = site.produce(&format!("{words} -T")).start();
    running.0.stdin.as_mut().unwrap().write_all(keyed_lines(0..20).as_bytes()).unwrap();
    running.0.stdout.as_mut().unwrap().read_exact(&mut keyed_lines(0..20).into_bytes()).unwrap();
    running.signal(Signal::INT);
    running.finish().fails_with(&["interrupted", "20 records were delivered"]);

    site.produce(&words).feed(keyed_lines(0..30)).succeeds();
    assert!(site.keys().into_iter().eq((0..30).map(|id| id.to_string())));
}

#[test]
fn the_checkpoint_stays_before_the_first_record_that_did_not_arrive() {
    // The key 100:48069 goes to partition 9, and the others do not.
    let (site, words) = (Site::new(12), "--format csv --key-field id --checkpoint at -X linger.ms=60000 one two");
    site.write("one", "id,n\na,1\n");
    site.write("two", "n,id\n\"2\n\",a\n3,100:48069\n4,a\n");
    site.0.inject_at_partition("t", 9, Fault::Error(29), usize::MAX);
    let advice = "run the same command, which starts at line 4 of two; that repeats some records: 1 delivered";
    site.produce(words).run().fails_with(&[advice]);
    site.0.clear_faults();
    assert_has(
        &site.produce(words).run().succeeds().stderr(),
        &["2 records were delivered", "after 2 in earlier runs"],
    );
    assert_has(&site.produce(words).run().succeeds().stderr(), &["kafring: 0 records were delivered"]);
    assert_eq!(site.keys().len(), 5);
    assert_eq!(site.0.records("t", 9).len(), 1);
}

#[test]
fn a_file_may_grow_but_not_change() {
    let (site, words) = (Site::new(1), format!("{JSON} --checkpoint at in"));
    site.write("in", keyed_lines(0..5));
    site.produce(&format!("{words} -c 3")).run().succeeds();
    for changed in [keyed_lines(0..5).replace('1', "7"), keyed_lines(0..2), keyed_lines(1..9)] {
        site.write("in", changed);
        site.produce(&words).run().fails_with(&["the input has changed"]);
    }
    site.write("in", keyed_lines(0..7));
    site.produce(&format!("{words} -t other")).run().fails_with(&["into the topic \"t\""]);
    site.produce(&words).run().succeeds();
    assert_eq!(site.keys(), ["0", "1", "2", "3", "4", "5", "6"]);
}

/// Later releases must go on from this file too.
#[test]
fn a_checkpoint_of_the_first_version_is_read() {
    let site = Site::new(1);
    site.write("at", r#"{"kafring_checkpoint":1,"topic":"t","items":2,"crc32":1296359620,"delivered":2,"failed":0}"#);
    site.produce(&format!("{JSON} --checkpoint at")).feed(keyed_lines(0..3)).succeeds();
    assert_eq!(site.keys(), ["2"]);
}

#[test]
fn a_transaction_names_the_line_that_the_broker_refused() {
    let site = Site::new(1);
    let ended = site.produce("-K: -X transactional.id=a -X linger.ms=60000").feed("1:a\nno key\n3:c\n");
    let stderr = ended.fails_with(&["line 2 of stdin", "INVALID_RECORD", "nothing was committed"]).stderr();
    assert!(!stderr.contains("line 3"), "{stderr}");
}

#[test]
fn the_checkpoint_does_not_pass_lines_that_failed_for_anothers_fault() {
    let site = Site::new(1);
    site.write("in.txt", "a:1\nno key\nb:2\nc:3\n");
    let words = "-l -K : --checkpoint at --reject bad.txt in.txt";
    site.0.inject(Api::Produce, Fault::Error(kafring::ErrorCode::CORRUPT_MESSAGE.number()), 2);
    site.produce(&format!("-X retries=1 -X linger.ms=1000 {words}")).run().fails_with(&["starts at line 1"]);
    site.produce(&format!("-X enable.gapless.guarantee=true {words}")).run().fails_with(&["starts at line 3"]);
    site.write("bad.txt", "cut sho");
    site.write("in.txt", "a:1\nno key\nb:2\nc:3\nnor here\n");
    site.produce(words).run().fails_with(&["line 5 of in.txt"]);
    assert_eq!(
        (site.keys(), site.read("bad.txt")),
        (["a", "b", "c"].map(String::from).into(), b"cut sho\nnor here\n".into())
    );
}
