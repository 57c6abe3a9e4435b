//! Names that were released, and so must stay. The lists beside this file only ever grow.
//!
//! `api.txt` lists the Rust API, which `scripts/lint api` checks.

use std::collections::BTreeSet;
use std::process::Command;

use kafring::broker::Broker;
use kafring::{Producer, Properties, Record};
use metrics_exporter_prometheus::PrometheusBuilder;
use serde_json::Value;

use crate::command::support::{Launch, assert_has, broker_with, firehose, kafring};

/// Each line has the subcommands, the spellings of one flag, and after `=` some values that it takes.
#[test]
fn the_commands_flags() {
    for line in include_str!("flags.txt").lines() {
        let (names, values) = line.split_once(" = ").unwrap_or((line, ""));
        let (subcommands, spellings) = names.split_once(' ').unwrap();
        let spellings: Vec<&str> = spellings.split(' ').collect();
        for subcommand in subcommands.split(',') {
            // Flags are parsed in order, so a bad one fails before `--help` ends the command.
            let parse = |words: &str| kafring(&format!("{subcommand} {words} --help")).run();
            for spelling in &spellings {
                values.split(' ').for_each(|value| _ = parse(&format!("{spelling} {value}")).succeeds());
                if !values.is_empty() {
                    kafring(&format!("{subcommand} {spelling}")).run().fails_with(&["required"]);
                }
            }
            if let [short, long, ..] = spellings[..]
                && !short.starts_with("--")
            {
                assert_has(&parse("").stdout(), &[&format!("{short}, {long}")]);
            }
        }
    }
    kafring("produce --never-released --help").run().fails_with(&["--never-released"]);
}

/// Each line has the names of one setting.
#[test]
fn the_settings_names() {
    let reference = Properties::reference() + &Properties::consumer_reference();
    let first_cells = reference.lines().filter_map(|row| row.split('|').nth(1));
    let settings: Vec<BTreeSet<&str>> = first_cells.map(|cell| cell.split('`').skip(1).step_by(2).collect()).collect();
    for line in include_str!("settings.txt").lines() {
        let names = line.split(' ').collect();
        assert!(settings.iter().any(|setting| setting.is_superset(&names)), "no setting has the names {line}");
    }
}

/// Each line has a name and a value that it takes.
#[test]
fn the_settings_for_one_topic() {
    for line in include_str!("topic_settings.txt").lines() {
        let setting = line.replace('=', ".orders=");
        assert_has(&kafring(&format!("produce -X {setting} -X dump")).run().succeeds().stdout(), &[&setting]);
    }
}

#[test]
fn the_cargo_features() {
    let words = ["metadata", "--no-deps", "--offline", "--format-version=1"];
    let metadata: Value =
        serde_json::from_slice(&Command::new(env!("CARGO")).args(words).output().unwrap().stdout).unwrap();
    let package = metadata["packages"].as_array().unwrap().iter().find(|package| package["name"] == "kafring").unwrap();
    for (feature, implied) in [
        ("default", &["cli", "consumer", "glommio", "keystores", "metrics", "oidc", "spool", "tls", "zstd"][..]),
        ("full", &["default", "aws", "entra", "google", "schema-registry"]),
        ("aws", &["tls"]),
        ("broker", &[]),
        ("cli", &["broker", "consumer", "json", "spool"]),
        ("consumer", &[]),
        ("entra", &["oidc"]),
        ("glommio", &[]),
        ("google", &["oidc"]),
        ("json", &[]),
        ("kerberos", &[]),
        ("keystores", &["tls"]),
        ("metrics", &[]),
        ("oidc", &["tls"]),
        ("schema-registry", &["json", "oidc"]),
        ("spool", &["zstd"]),
        ("tls", &[]),
        ("zstd", &[]),
    ] {
        let enables = package["features"][feature].as_array().unwrap_or_else(|| panic!("{feature} is gone"));
        assert!(implied.iter().all(|&other| enables.contains(&other.into())), "{feature} must enable {implied:?}");
    }
}

/// Each line has a name and its type.
#[test]
fn the_metrics_names() {
    let (broker, spool) = (Broker::builder().start().unwrap(), tempfile::tempdir().unwrap());
    let builder = Producer::builder(broker.bootstrap_servers()).client_id("till").spool(spool.path(), 1 << 20);
    let producer = builder.build().unwrap();
    producer.topic("sales").wait().unwrap().try_send_tracked(Record::new("paid")).unwrap().wait().unwrap();
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || producer.metrics().publish());
    let page = recorder.handle().render();
    for line in include_str!("metrics.txt").lines() {
        let (name, _) = line.split_once(' ').unwrap();
        let label = match name.split('_').nth(1) {
            Some("topic") => r#",topic="sales""#,
            Some("broker") => r#",broker="0""#,
            Some("spool") => "}",
            _ => r#",shard="0""#,
        };
        assert_has(&page, &[&format!("# TYPE {line}\n"), &format!("\n{name}{{client_id=\"till\"{label}")]);
    }
}

#[test]
fn the_keys_of_the_firehoses_json() {
    let words = "firehose -n 100 --json --verify --print-metrics --transactional-id id --throughput 100000";
    let [single, sweep] = ["", "--shards 1,2"].map(|more| kafring(&format!("{words} {more}")).run().succeeds().json());
    assert!(sweep["records"] == 200 && sweep["failed"] == 0, "{sweep}");
    for run in [&single, &sweep["runs"][0], &sweep["runs"][1]] {
        assert_has_keys(run, include_str!("json_keys/firehose.txt"));
    }
    let broker = broker_with(1);
    let run = |words| firehose(&broker, words).run().succeeds().json();
    assert_has_keys(&run("-n 100 --json --end-to-end"), include_str!("json_keys/firehose_end_to_end.txt"));
    assert_has_keys(&run("-n 100 --json --consume"), include_str!("json_keys/firehose_consume.txt"));
}

/// The tests of `consume -J` and `spool --export` compare whole records, so those need no list.
#[test]
fn the_keys_of_the_other_commands_json() {
    let (broker, spool) = (broker_with(1), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/spool-1"));
    assert_has_keys(&kafring("spool --json").arg(spool).run().succeeds().json(), include_str!("json_keys/spool.txt"));
    let report = kafring(&format!("doctor --json -t t -b {}", broker.bootstrap_servers())).run().json();
    assert_has_keys(&report, include_str!("json_keys/doctor.txt"));
}

/// Each line of `list` has a JSON pointer, and the type of its value.
fn assert_has_keys(output: &Value, list: &str) {
    for (pointer, released) in list.lines().map(|line| line.split_once(' ').unwrap()) {
        let found = match output.pointer(pointer) {
            Some(Value::Array(_)) => "array",
            Some(Value::Bool(_)) => "boolean",
            Some(Value::Null) => "null",
            Some(Value::Number(_)) => "number",
            Some(Value::String(_)) => "string",
            _ => "missing",
        };
        assert!(released.split('|').any(|it| it == found), "{pointer} is {found}, not {released}, in {output}");
    }
}
