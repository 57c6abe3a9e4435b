use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hdrhistogram::serialization::Deserializer;
use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};
use std::os::unix::process::CommandExt;

use kafring::broker::{Api, Fault};
use rustix::process::{Resource, Rlimit, Signal, setrlimit};
use serde_json::{Value, json};

use super::support::*;

#[test]
fn without_brokers_it_starts_the_embedded_one_and_says_so() {
    let ended = kafring("firehose --num-records 5000").run().succeeds();
    assert_has(&ended.stderr(), &["embedded broker"]);
    assert_has(
        &ended.stdout(),
        &["5,000 acknowledged, 0 failed", "records/s", "MB/s", "ns a record", "p99.9", "every record"],
    );
    assert!(!ended.stdout().contains("records sent"));
}

#[test]
fn sends_each_record_once_however_the_work_is_divided() {
    let on_shards = cfg!(target_env = "gnu")
        .then_some(["--shards 2 --senders-on shards", "--senders-on shards --throughput 50000"]);
    let divisions =
        ["", "--shards 3 --senders 2", "--senders 7 --warmup-records 100 --no-pin", "--senders 3 --throughput 50000"];
    for words in divisions.into_iter().chain(on_shards.into_iter().flatten()) {
        let broker = broker_with(4);
        let words = format!("-n 10007 --payload-monotonic --json -X buffer.memory=65536 {words}");
        let run = firehose(&broker, &words).run().succeeds().json();
        assert!(run["records"] == 10007 && run["failed"] == 0, "{words}: {run}");
        let mut numbers: Vec<u32> = values(&broker).iter().map(|value| value.parse().unwrap()).collect();
        numbers.sort_unstable();
        assert!(numbers.into_iter().eq(0..10007), "{words}");
    }
}

#[test]
fn the_figures_agree_with_each_other() {
    let run = kafring("firehose -n 61000 --warmup-records 1000 --record-size 50 --print-metrics --json")
        .run()
        .succeeds()
        .json();
    let rate = number(&run["records_per_second"]);
    assert!((rate * number(&run["seconds"]) - 60_000.0).abs() < 1.0, "{run}");
    assert!((number(&run["megabytes_per_second"]) * 1e6 / rate - 50.0).abs() < 0.01, "{run}");
    assert!(run["latency_sampled_one_in"] == 3 && run["latency_samples"] == 20_000, "{run}");
    assert!(run["metrics"]["records_delivered"] == 61_000 && number(&run["cpu_ns_per_record"]) > 0.0, "{run}");
    let latency = ["p50", "p90", "p99", "p999", "max"].map(|name| number(&run["latency_us"][name]));
    assert!(latency[0] > 0.0 && latency.is_sorted(), "{run}");
}

#[test]
fn pins_shards_and_senders_apart_unless_told_otherwise() {
    let cpuset: Vec<_> = core_affinity::get_core_ids().unwrap().iter().map(|core| core.id).collect();
    let cores = |words: &str| {
        let run = kafring(&format!("firehose -n 10 --json {words}")).run().succeeds().json();
        (run["shard_cores"].clone(), run["sender_cores"].clone())
    };
    let (last, others) = cpuset.split_last().unwrap();
    assert_eq!(cores(""), (json!([last]), json!(others.last().as_slice())));
    assert_eq!(cores(&format!("--cores {}", cpuset[0])).0, json!([cpuset[0]]));
    assert_eq!(cores("--no-pin"), (json!([]), json!([])));
}

#[test]
fn a_full_buffer_changes_neither_the_sample_nor_the_bytes_that_are_counted() {
    for more in ["--api batch", "--api writer --keyed", "--api topic"] {
        let words = format!("firehose -n 60000 --record-size 50 -X buffer.memory=32768 --json {more}");
        let run = kafring(&words).run().succeeds().json();
        assert!(run["latency_sampled_one_in"] == 3 && run["latency_samples"] == 20_000, "{more}: {run}");
        let bytes = number(&run["megabytes_per_second"]) * 1e6 / number(&run["records_per_second"]);
        assert!((bytes - 50.0).abs() < 0.01, "{more}: {run}");
    }
}

#[test]
fn at_a_set_rate_a_stall_counts_against_every_record_that_it_held_back() {
    let broker = broker_with(1);
    // The buffer holds about a hundred records, so most of those that fall due in the stall are sent after it.
    let running = firehose(&broker, "-n 2000 --throughput 1000 -X buffer.memory=16384 --json").start();
    wait_until("the run begins", || broker.counts().records > 0);
    broker.pause_node(0).unwrap();
    std::thread::sleep(Duration::from_millis(1500));
    broker.resume_node(0).unwrap();
    let run = running.finish().succeeds().json();
    assert!(number(&run["seconds"]) >= 1.99 && run["latency_samples"] == 2000, "{run}");
    assert!(number(&run["latency_us"]["p90"]) > 500_000.0, "{run}");
}

#[test]
fn keys_and_values_are_of_the_kind_asked_for() {
    let sent = |words: &str| {
        let broker = broker_with(1);
        firehose(&broker, &format!("-n 300 {words}")).run().succeeds();
        records(&broker).into_iter().map(|record| (shown(&record.key), record.value.unwrap())).unzip()
    };
    let (keys, values): (Vec<_>, Vec<_>) = sent("--record-size 37");
    assert!(keys.iter().all(|key| key == "null") && values.iter().collect::<BTreeSet<_>>().len() == 300);
    assert!(values.iter().all(|value| value.len() == 37 && value.iter().all(u8::is_ascii_uppercase)));
    assert_eq!(values, sent("--record-size 37").1);
    assert_ne!(values, sent("--record-size 37 --random-seed 1").1);

    let (keys, values) = sent("--payload json --key-distribution range --record-key-range 3");
    assert_eq!(keys[..5], ["0", "1", "2", "0", "1"]);
    assert!(values.iter().all(|value| value.len() == 100 && serde_json::from_slice::<Value>(value).is_ok()));

    let (keys, values) = sent("--keyed --record-key-range 10 --record-size 0");
    assert!(keys.iter().collect::<BTreeSet<_>>().len() == 10 && values.iter().all(Vec::is_empty));
}

#[test]
fn a_payload_file_gives_the_same_values_however_it_was_saved() {
    let utf16: Vec<_> = "\u{feff}one\r\nzwö\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files = [("one\nzwö".as_bytes(), ""), ("\u{feff}one\r\n\r\nzwö\r\n".as_bytes(), ""), (&utf16, "")];
    for (bytes, words) in files.into_iter().chain([("one||zwö|".as_bytes(), r"--payload-delimiter \|+")]) {
        let (broker, file) = (broker_with(1), file_with(bytes));
        firehose(&broker, &format!("-n 100 {words} --payload-file")).arg(file.path()).run().succeeds();
        assert_eq!(BTreeSet::from_iter(values(&broker)), ["one", r"zw\xc3\xb6"].map(String::from).into());
    }
}

#[test]
fn takes_the_flags_of_perf_test_and_ends_with_its_lines() {
    let (broker, file) = (broker_with(1), file_with("bootstrap.servers=unused.invalid:1\nacks=0"));
    let words = format!(
        "firehose --topic t --num-records 300 --record-size 10 --throughput 500.5 --warmup-records 100 --reporting-interval 1 \
         --producer-props bootstrap.servers={} client.id=a=b acks=1 --producer.config",
        broker.bootstrap_servers()
    );
    let stdout = kafring(&words).arg(file.path()).run().succeeds().stdout();
    let lines: Vec<_> = stdout.lines().collect();
    let [first, .., whole, steady] = lines[..] else { panic!("{stdout}") };
    assert!(first.contains(" records sent, ") && first.ends_with(" ms max latency."), "{stdout}");
    assert!(whole.starts_with("300 records sent, ") && whole.ends_with(" ms 99.9th."), "{stdout}");
    assert!(steady.starts_with("200 steady state records sent, "), "{stdout}");
}

#[test]
fn a_sweep_gives_one_object_one_page_and_one_log() {
    let (page, log) = (file_with(""), file_with(""));
    let mut command = kafring("firehose -n 3000 --shards 1,2 --json -X client.id=<script>&");
    let sweep = command.arg("--report").arg(page.path()).arg("--hdr-log").arg(log.path()).run().succeeds().json();
    assert!(sweep["records"] == 6000 && sweep["failed"] == 0, "{sweep}");
    assert!(sweep["runs"][0]["shards"] == 1 && sweep["runs"][1]["shards"] == 2, "{sweep}");

    let page = fs::read_to_string(page.path()).unwrap();
    assert_has(
        &page,
        &["Throughput over time", "Latency by percentile", "on the wire", "client.id=&lt;script&gt;&amp;"],
    );
    assert_eq!(page.matches("<polyline").count(), 8);
    assert!(["<script", "http", "src=", "NaN"].iter().all(|text| !page.contains(text)));

    let mut samples = [0, 0];
    for entry in IntervalLogIterator::new(&fs::read(log.path()).unwrap()) {
        if let LogEntry::Interval(interval) = entry.unwrap() {
            let bytes = BASE64_STANDARD.decode(interval.encoded_histogram()).unwrap();
            let histogram = Deserializer::new().deserialize::<u64, _>(&mut &bytes[..]).unwrap();
            samples[usize::from(interval.tag().unwrap().as_str() == "shards-2")] += histogram.len();
        }
    }
    assert_eq!(samples, [3000, 3000]);
}

#[test]
fn failed_records_fail_the_run_and_are_counted() {
    let broker = broker_with(1);
    broker.inject(Api::Produce, Fault::Error(29), 1);
    let run =
        firehose(&broker, "-n 20000 --json").run().fails_with(&["of 20,000 records failed", "AUTHORIZATION"]).json();
    assert!(run["records"] == broker.counts().records && run["failed"] == 20_000 - broker.counts().records, "{run}");

    let run = kafring("firehose -n 5 --record-size 2000000 --json").run().fails_with(&["max.request.size"]).json();
    assert!(run["records"] == 0 && run["failed"] == 5, "{run}");
}

#[test]
fn ctrl_c_still_gives_the_figures() {
    let broker = broker_with(1);
    let running = firehose(&broker, "-n 1000000 --throughput 100 --json").start();
    wait_until("the run begins", || broker.counts().records > 0);
    running.signal(Signal::INT);
    let run = running.finish().fails_with(&["stopped"]).json();
    assert_eq!(run["records"], broker.counts().records);
}

#[test]
fn ctrl_c_gives_the_figures_though_the_broker_is_dead() {
    let cases = ["--throughput 1000", "-X buffer.memory=65536 --transactional-id id", "--throughput 1000 --verify"];
    let interrupted = cases.map(|words| {
        let broker = broker_with(1);
        let running = firehose(&broker, &format!("-n 100000000 --json -X max.block.ms=100000 {words}")).start();
        wait_until("the run begins", || broker.counts().records > 0);
        broker.pause_node(0).unwrap();
        std::thread::sleep(Duration::from_millis(200));
        running.signal(Signal::INT);
        (running, broker)
    });
    for (running, _broker) in interrupted {
        let run = running.finish().fails_with(&[]).json();
        assert!(number(&run["records"]) + number(&run["failed"]) == 1e8 && run.get("verify").is_none(), "{run}");
    }
}

#[test]
fn ctrl_c_ends_the_wait_for_the_topic() {
    let broker = broker_with(1);
    let running = firehose(&broker, "-t absent -X max.block.ms=100000").start();
    wait_until("it asks for the topic", || broker.request_count(Api::Metadata) > 0);
    running.signal(Signal::INT);
    running.finish().fails_with(&["interrupted before the first record"]);
}

#[test]
fn a_rate_that_was_not_reached_is_told_in_every_output() {
    let (broker, page) = (broker_with(1), file_with(""));
    let run = |words: &str| firehose(&broker, words).arg("--report").arg(page.path()).run().succeeds();
    let (too_fast, words) = ("-n 20000 --throughput 5000000000", ["--throughput 5000000000 was not reached"]);
    assert_has(&run(too_fast).stdout(), &words);
    assert_has(&fs::read_to_string(page.path()).unwrap(), &words);
    assert_eq!(run(&format!("{too_fast} --json")).json()["missed_target"], true);

    assert_eq!(run("-n 1 --throughput 0.1 --json").json()["missed_target"], false);
    assert!(!fs::read_to_string(page.path()).unwrap().contains("not reached"));
}

#[test]
fn only_a_new_report_or_log_replaces_the_old_one() {
    let (broker, folder) = (broker_with(1), tempfile::tempdir().unwrap());
    let (old, new) = (folder.path().join("old"), folder.path().join("new"));
    let earlier = "earlier\n".repeat(50_000);
    for flag in ["--report", "--hdr-log"] {
        fs::write(&old, &earlier).unwrap();
        for path in [&old, &new] {
            firehose(&broker, "-t a/b").arg(flag).arg(path).run().fails_with(&["cannot open the topic"]);
        }
        assert!(fs::read_to_string(&old).unwrap() == earlier && !new.exists(), "{flag}");
        firehose(&broker, "-n 10").arg(flag).arg(&old).run().succeeds();
        let text = fs::read_to_string(&old).unwrap();
        assert!(text.contains("kafring firehose") && !text.contains("earlier"), "{flag}");
    }
}

#[test]
fn a_closed_stdout_is_no_failure_but_a_full_disk_is() {
    let mut running = kafring("firehose -n 100").start();
    drop((running.0.stdout.take(), running.0.stderr.take()));
    running.finish().succeeds();
    let full = fs::OpenOptions::new().write(true).open("/dev/full").unwrap();
    kafring("firehose -n 100").stdout(full).run().fails_with(&["cannot write to stdout"]);
}

#[test]
fn a_mistake_is_named() {
    let (empty, latin1) = (file_with("\n\n"), file_with(b"zw\xf6"));
    let [empty, latin1] = [&empty, &latin1].map(|file| format!("--payload-file {}", file.path().display()));
    for (words, message) in [
        ("--throughput 0", "-1 for no limit"),
        ("--throughput NaN", "-1 for no limit"),
        ("--shards 1,0", "--shards"),
        ("--cores 4095", "cpuset"),
        ("--record-size 99999999999", "--record-size"),
        ("--record-key-range 5", "--keyed"),
        ("--warmup-records 10", "less than --num-records"),
        ("--payload-delimiter |", r"\|"),
        ("--payload-file /dev/zero", "larger than 256 MiB"),
        ("--report /no/such/folder/page.html", "/no/such/folder"),
        ("-X batch.size=lots", "batch.size"),
        (&empty, "no payload"),
        (&latin1, "not UTF-8"),
    ] {
        assert_eq!(kafring(&format!("firehose -n 10 {words}")).run().fails_with(&[message]).stdout(), "");
    }
}

#[test]
fn a_small_limit_on_locked_memory_loses_nothing() {
    for kibibytes in [0, 64] {
        let mut command = kafring("firehose --json --num-records 20000 -X zero.copy.send=true");
        let limit = Rlimit { current: Some(kibibytes << 10), maximum: Some(kibibytes << 10) };
        // SAFETY: the hook makes one system call, and touches no memory of the parent's.
        unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Memlock, limit)?)) };
        assert_eq!(command.run().succeeds().json()["records"], 20_000);
    }
}

#[test]
fn each_api_delivers_every_record_in_order_even_when_the_buffer_is_full() {
    for api in ["topic", "writer", "batch"] {
        for more in ["", "--keyed --payload-monotonic", "--transaction-duration-ms 10"] {
            let words =
                format!("firehose -n 60000 --senders 2 --api {api} {more} -X buffer.memory=65536 --verify --json");
            let run = kafring(&words).run().succeeds().json();
            assert!(run["api"] == api && run["verify"]["found"] == 60_000 && run["memory_resident"] == true, "{run}");
        }
    }
}

#[test]
fn more_partitions_than_the_memory_can_hold_get_one_warning() {
    let warnings = |partitions: u32| {
        let words = format!("firehose -n 20000 --keyed --partitions {partitions} --shards 2 -X buffer.memory=131072");
        kafring(&words).run().succeeds().stderr().matches("buffer.memory should be").count()
    };
    assert_eq!([warnings(12), warnings(400)], [0, 1]);
}
