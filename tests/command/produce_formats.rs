//! `kafring produce --format`: tables and JSON lines, however they were saved.

use std::io::Write;

use flate2::write::GzEncoder;
use kafring::broker::StoredRecord;
use serde_json::{Value, json};

use super::support::*;

fn loaded(words: &str, input: impl AsRef<[u8]>) -> Vec<StoredRecord> {
    let broker = broker_with(1);
    let stderr = produce(&broker, words).feed(input).succeeds().stderr();
    assert_has(&stderr, &[&format!("kafring: {} records were delivered in", records(&broker).len())]);
    records(&broker)
}

fn objects(words: &str, input: impl AsRef<[u8]>) -> Value {
    let parse = |record: StoredRecord| serde_json::from_slice::<Value>(&record.value.unwrap()).unwrap();
    loaded(&format!("--format csv {words}"), input).into_iter().map(parse).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_table_gives_the_same_records_however_it_was_saved() {
    let clean = "zip,note\n007,\"café, \"\"hot\"\"\nto go\"\n1.50,\n";
    let expected = json!([{"zip": "007", "note": "café, \"hot\"\nto go"}, {"zip": "1.50", "note": ""}]);
    let with =
        |separator: &str| clean.replace("p,", "p#").replace("7,", "7#").replace("0,", "0#").replace('#', separator);
    let utf16: Vec<u8> = format!("\u{feff}{}", with("\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (first, second) = clean.as_bytes().split_at(20);
    let forms: [(&str, Vec<u8>); 10] = [
        ("", clean.into()),
        (
            "",
            format!("\u{feff}{}", with(";").replace("e\n", "e\r\n").replace("\n1", "\r\n\r\n;\r\n1").trim_end()).into(),
        ),
        ("", format!("sep=:\r\n{}", with(":")).into()),
        ("", clean.replace("zip,note", "\n\"zip\", note ,,").into()),
        ("", utf16),
        ("--encoding windows-1252", encoding_rs::WINDOWS_1252.encode(clean).0.into()),
        ("--skip-lines 2", format!("Sales \"Q1\n,\n{clean}").into()),
        ("--skip-lines 1", format!("Sales\r{clean}").into()),
        ("", [gzip(first), gzip(second)].concat()),
        ("", zstd::encode_all(clean.as_bytes(), 1).unwrap()),
    ];
    for (words, input) in forms {
        assert_eq!(objects(words, &input), expected, "{}", input.escape_ascii());
    }
    assert_eq!(objects("--key-field A", "a, b\n1, x y\n"), json!([{"a": "1", "b": "x y"}]));
    assert_eq!(objects("", "a,b\n1, x\n"), json!([{"a": "1", "b": " x"}]));
    assert_eq!(objects("-Z", ",a,b\n0,,x\n,a,b\n"), json!([{"": "0", "a": null, "b": "x"}]));
}

#[test]
fn what_is_no_table_sends_nothing() {
    let broker = broker_with(1);
    let cases: [(&str, &[u8], &str); 8] = [
        ("", b"Sales\nid;name\n1;a\n", "--skip-lines"),
        ("", b"id,id\n1,2\n", "two columns are named \"id\""),
        ("", b"a,b;c\n1,2;3\n", "--separator"),
        ("", b"caf\xe9,b\n1,2\n", "--encoding"),
        ("", b"i\0d\0\n\0", "utf-16le"),
        ("", b"PK\x03\x04....", "workbook"),
        ("--key-field key", b"id,name\n1,a\n", r#"no column "key", only "id", "name""#),
        ("--format jsonl", b"[\n{\"a\": 1}\n]\n", "jq -c"),
    ];
    for (words, input, cause) in cases {
        produce(&broker, &format!("--format csv {words}")).feed(input).fails_with(&["cannot read stdin", cause]);
    }
    produce(&broker, "--format jsonl").feed("{}\r{}\r").fails_with(&[r"a \r alone"]);
    produce(&broker, "--key-field id").feed("x").fails_with(&["--format"]);
    produce(&broker, "--format csv -K:").feed("x").fails_with(&["cannot be used with"]);
    assert_eq!(broker.counts().records, 0);
}

#[test]
fn fields_give_the_key_the_timestamp_and_headers() {
    let flags = "-H fixed=1 -k none --timestamp-field at --header-field trace --header-field from=origin";
    let parts = |record: &StoredRecord| {
        let headers = record.headers.iter().map(|(name, value)| format!(" {name}={}", shown(value)));
        format!("{} {}{}", shown(&record.key), record.timestamp, headers.collect::<String>())
    };
    let table = "origin,id,at,trace\nweb,17,2024-03-31 17:30:00,\napp,,1711906200001,t\n";
    let records = loaded(&format!("--format csv {flags} --key-field id --time-zone UTC -Z"), table);
    let expected = ["17 1711906200000 fixed=1 trace=null from=web", "none 1711906200001 fixed=1 trace=t from=app"];
    assert_eq!(records.iter().map(parts).collect::<Vec<_>>(), expected);

    let lines = [
        r#"{"id": 1, "user": {"a/b": 0, "id": "a\"b"}, "at": 1711906200, "trace": [1, 2], "origin": null}"#,
        r#"{"\u0061t": "2024-03-31T19:30:00+02:00", "user": {"id": 12345678901234567890123}}"#,
    ];
    let words = format!("--format jsonl {flags} --key-field /user/id --timestamp-unit s");
    let records = loaded(&words, format!("\u{feff}{}\r\n \r\n{}", lines[0], lines[1]));
    let expected =
        [r#"a\"b 1711906200000 fixed=1 trace=[1, 2] from=null"#, "12345678901234567890123 1711906200000 fixed=1"];
    assert_eq!(records.iter().map(parts).collect::<Vec<_>>(), expected);
    assert!(records.into_iter().map(|record| record.value.unwrap()).eq(lines.map(Vec::from)));
}

#[test]
fn a_compressed_file_is_raw_without_a_format_and_one_that_is_cut_short_fails() {
    let (broker, folder, input) = (broker_with(1), tempfile::tempdir().unwrap(), numbered_lines(3));
    let (path, compressed) = (folder.path().join("app.log.gz"), gzip(input.as_bytes()));
    std::fs::write(&path, &compressed).unwrap();
    assert_has(&produce(&broker, "-l -D none").arg(&path).run().succeeds().stderr(), &["is split as it is"]);
    produce(&broker, "").arg(&path).run().succeeds();
    assert!(records(&broker).into_iter().map(|record| record.value.unwrap()).eq([compressed.clone(), compressed]));

    let cut = gzip(b"id\n1\n23456");
    produce(&broker, "--format csv").feed(&cut[..cut.len() - 4]).fails_with(&["cannot read stdin"]);
    assert!(!values(&broker).concat().contains("23456"));
}

#[test]
fn a_row_is_sent_before_the_next_comes() {
    let broker = broker_with(1);
    let mut running = produce(&broker, "--format csv").start();
    running.0.stdin.as_mut().unwrap().write_all(b"a,b\n1,2\n3,").unwrap();
    wait_until("the row arrives", || broker.counts().records == 1);
}

#[test]
fn a_likely_mistake_gets_a_hint() {
    let (broker, folder) = (broker_with(1), tempfile::tempdir().unwrap());
    let hints = |words: &str, name: &str| {
        std::fs::write(folder.path().join(name), "[{\"a\":1}]\n{\"a\":2}\n").unwrap();
        produce(&broker, words).arg(folder.path().join(name)).run().succeeds().stderr()
    };
    assert_has(&hints("", "a.jsonl"), &["is one record", "--format jsonl"]);
    assert_has(&hints("-l", "a.csv"), &["its header is sent too"]);
    assert_has(&hints(r"-l -K \t", "a"), &[r"-K '\t' is in none of 2 records"]);
    assert_has(&hints("-K:", "a"), &["give -l"]);
    assert_has(&hints("--format jsonl", "a"), &["is an array"]);
    assert_eq!(hints("-l -K 2", "a.jsonl") + &hints("", "a.json"), "");
}

#[test]
#[cfg(not(feature = "schema-registry"))]
fn avro_names_its_feature() {
    produce(&broker_with(1), "--format csv --avro").run().fails_with(&["`schema-registry` feature"]);
}
