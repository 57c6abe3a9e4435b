//! The broker of a workload. It also counts what arrived, so that each driver's own count can be checked.

use std::process::Command;
use std::{env, fs};

use crate::harness::Cluster;
use crate::harness::java::Tuning;
use crate::harness::process::{Dialogue, Scratch, run};
use crate::workloads::{Destination, Workload};

pub const TOPIC: &str = "compare";
/// The topic of a workload's [`Neighbour`](crate::workloads::Neighbour).
pub const NEIGHBOUR_TOPIC: &str = "neighbour";
/// The file, among a workload's, that clients trust over TLS.
pub const CERTIFICATE: &str = "broker.pem";

/// A broker with the workload's topics.
#[derive(Debug)]
pub enum Sink {
    Discard(Dialogue),
    /// With the name of the listener that clients use.
    Kafka(Box<Cluster>, &'static str),
}

/// What a broker has taken so far.
#[derive(Clone, Copy, Debug)]
pub struct Received {
    pub records: u64,
    /// Only the discarding broker counts these.
    pub bytes: u64,
}

impl Sink {
    pub fn start(workload: &Workload, files: &Scratch) -> Sink {
        match workload.destination {
            Destination::Discard | Destination::LongLink => {
                let mut broker = Command::new(env::current_exe().unwrap());
                let delay_ms = if workload.destination == Destination::LongLink { "30" } else { "0" };
                broker.args(["as-broker", delay_ms, &format!("{TOPIC}={}", workload.partitions)]);
                broker.args(workload.neighbour.map(|it| format!("{NEIGHBOUR_TOPIC}={}", it.partitions)));
                Sink::Discard(Dialogue::spawn(broker))
            }
            Destination::Kafka | Destination::KafkaTls | Destination::KafkaCluster => {
                let brokers = if workload.destination == Destination::KafkaCluster { 3 } else { 1 };
                let (mut kafka, mut listener) = (Cluster::builder().brokers(brokers), "PLAINTEXT");
                if workload.destination == Destination::KafkaTls {
                    listener = "TLS";
                    kafka = kafka
                        .listener(listener, "SSL")
                        .property("ssl.keystore.type", "PEM")
                        .property("ssl.keystore.location", key_store(files))
                        .property("ssl.cipher.suites", "TLS_AES_128_GCM_SHA256");
                }
                let kafka = kafka
                    .tuning(Tuning::FullSpeed)
                    .property("broker.session.timeout.ms", 60_000)
                    .property("log.initial.task.delay.ms", 0)
                    .property("log.retention.check.interval.ms", 500)
                    .start();
                // Without retention, a run would leave tens of gigabytes.
                let retention =
                    [("segment.bytes", "67108864"), ("retention.bytes", "1"), ("file.delete.delay.ms", "0")];
                kafka.judge.create_topic(TOPIC, workload.partitions, &retention);
                Sink::Kafka(Box::new(kafka), listener)
            }
        }
    }

    pub fn bootstrap_servers(&mut self) -> String {
        match self {
            Sink::Discard(broker) => broker.ask("address").expect("the broker has ended"),
            Sink::Kafka(kafka, listener) => kafka.listener(listener),
        }
    }

    pub fn received(&mut self) -> Received {
        match self {
            Sink::Discard(broker) => {
                let mut count = |what| broker.ask(what).expect("the broker has ended").parse().unwrap();
                Received { records: count("records"), bytes: count("bytes") }
            }
            Sink::Kafka(kafka, _) => Received { records: kafka.judge.count(TOPIC), bytes: 0 },
        }
    }
}

/// Makes a self-signed certificate, and returns the path of the file that holds it with its key.
fn key_store(files: &Scratch) -> String {
    let (certificate, store) = (files.path.join(CERTIFICATE), files.path.join("store.pem"));
    let request =
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=broker -addext subjectAltName=IP:127.0.0.1 -keyout - -out";
    let key = run(Command::new("openssl").args(request.split(' ')).arg(&certificate));
    fs::write(&store, [key, fs::read(certificate).unwrap()].concat()).unwrap();
    store.display().to_string()
}
