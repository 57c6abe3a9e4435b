//! The broker of a workload. It also counts what arrived, so that no driver is taken at its word.

use std::env;
use std::process::Command;

use crate::harness::Cluster;
use crate::harness::java::Tuning;
use crate::harness::process::Dialogue;
use crate::workloads::{Destination, Workload};

pub const TOPIC: &str = "compare";

/// A broker with one topic.
#[derive(Debug)]
pub enum Sink {
    Discard(Dialogue),
    Kafka(Box<Cluster>),
}

/// What a broker has taken so far.
#[derive(Clone, Copy, Debug)]
pub struct Received {
    pub records: u64,
    /// Only the discarding broker counts these.
    pub bytes: u64,
}

impl Sink {
    pub fn start(workload: &Workload) -> Sink {
        match workload.destination {
            Destination::Discard => {
                let mut broker = Command::new(env::current_exe().unwrap());
                broker.args(["as-broker", &workload.partitions.to_string()]);
                Sink::Discard(Dialogue::spawn(broker))
            }
            Destination::Kafka => {
                let kafka = Cluster::builder()
                    .tuning(Tuning::FullSpeed)
                    .property("broker.session.timeout.ms", 60_000)
                    .property("log.initial.task.delay.ms", 0)
                    .property("log.retention.check.interval.ms", 500)
                    .start();
                // Without retention, a run would leave tens of gigabytes.
                let retention =
                    [("segment.bytes", "67108864"), ("retention.bytes", "1"), ("file.delete.delay.ms", "0")];
                kafka.judge.create_topic(TOPIC, workload.partitions, &retention);
                Sink::Kafka(Box::new(kafka))
            }
        }
    }

    pub fn bootstrap_servers(&mut self) -> String {
        match self {
            Sink::Discard(broker) => broker.ask("address").expect("the broker has ended"),
            Sink::Kafka(kafka) => kafka.bootstrap_servers(),
        }
    }

    pub fn received(&mut self) -> Received {
        match self {
            Sink::Discard(broker) => {
                let mut count = |what| broker.ask(what).expect("the broker has ended").parse().unwrap();
                Received { records: count("records"), bytes: count("bytes") }
            }
            Sink::Kafka(kafka) => Received { records: kafka.judge.count(TOPIC), bytes: 0 },
        }
    }
}
