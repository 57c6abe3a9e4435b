//! kcat, the second judge: librdkafka as a consumer and as a producer.

use std::io::Write;
use std::process::Command;

use crate::harness::process::run;

/// A text record's partition, key and value.
pub type Line = (u32, String, String);

/// Reads a topic of text records to its end, with CRC checks, by partition and then offset.
pub fn consume(bootstrap_servers: &str, topic: &str) -> Vec<Line> {
    let mut kcat = Command::new("kcat");
    kcat.args(["-C", "-e", "-q", "-b", bootstrap_servers, "-t", topic, "-f", "%p|%k|%s\n"]);
    let text = String::from_utf8(run(kcat.args(["-X", "check.crcs=true", "-X", "fetch.wait.max.ms=10"]))).unwrap();
    let parse = |line: &str| {
        let fields: Vec<&str> = line.splitn(3, '|').collect();
        (fields[0].parse().unwrap(), fields[1].to_owned(), fields[2].to_owned())
    };
    let mut lines: Vec<Line> = text.lines().map(parse).collect();
    lines.sort_by_key(|line| line.0);
    lines
}

/// Writes a record for each key, with the key as its value, under one of librdkafka's partitioners.
pub fn place(bootstrap_servers: &str, topic: &str, partitioner: &str, keys: &[Vec<u8>]) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    for key in keys {
        file.write_all(&[key, &b"|"[..], key, b"\n"].concat()).unwrap();
    }
    let mut kcat = Command::new("kcat");
    kcat.args(["-P", "-b", bootstrap_servers, "-t", topic, "-K", "|", "-X", &format!("partitioner={partitioner}")]);
    run(kcat.arg("-l").arg(file.path()));
}
