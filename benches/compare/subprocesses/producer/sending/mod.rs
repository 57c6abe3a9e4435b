//! The part of kafring's driver that only sends. `benches/producer` is built from this alone.

pub mod calls;
mod transactions;

use std::time::Duration;
use std::{env, process};

use calls::{InRuns, OneByOne};
use kafring::{Acks, Builder, Compression, Producer, Properties, Topic};

use crate::driver::{self, Job, Pace};

pub const ZSTD: Compression = Compression::ZstdLevel(3);

/// The argument `call` says through which call.
pub fn drive(job: &Job, producer: &Producer, topic: Topic) {
    if let Some(millis) = job.commit_ms {
        return transactions::drive(job, producer, &topic, Duration::from_millis(millis));
    }
    let flush = || producer.flush().wait().unwrap();
    match arguments_after("call=").next().as_deref() {
        Some("topic") => driver::drive_senders(job, || OneByOne(topic.clone()), flush),
        Some("writer") => driver::drive_senders(job, || OneByOne(topic.writer()), flush),
        Some("topic-batch") => driver::drive_senders(job, || InRuns(topic.clone()), flush),
        Some("writer-batch") => driver::drive_senders(job, || InRuns(topic.writer()), flush),
        other => panic!("unknown call {other:?}"),
    }
}

/// With the settings that every client gets.
pub fn builder(job: &Job, bootstrap: &str) -> Builder {
    let timed_topic = (job.pace == Pace::TimeToAck).then(|| job.topic.clone());
    let mut builder = Producer::builder(bootstrap)
        .shards(1)
        .acks(Acks::All)
        .idempotence(job.unordered_in_flight.is_none())
        .linger(Duration::from_millis(job.linger_ms))
        .compression(match job.codec.as_str() {
            "lz4" => Compression::Lz4,
            "zstd" => ZSTD,
            _ => Compression::None,
        })
        .on_delivery(move |report| match report.outcome() {
            Ok(_) if timed_topic.as_ref().is_some_and(|topic| topic == report.topic()) => {
                driver::acknowledge(report.record_count() as usize)
            }
            Ok(_) => {}
            Err(error) => {
                eprintln!("a record failed: {error}");
                process::exit(1);
            }
        });
    if let Some((batch, buffer)) = job.memory {
        builder = builder.batch_size(batch).buffer_memory(buffer);
    }
    if let Some(ca) = &job.ca {
        builder = builder.tls(kafring::Tls::new().trust_file(ca));
    }
    if job.commit_ms.is_some() {
        builder = builder.transactional_id("kafring");
    }
    if let Some(bytes) = job.request_bytes {
        builder = builder.max_request_size(bytes);
    }
    let mut settings = Properties::new();
    if let Some(requests) = job.unordered_in_flight {
        builder = builder.max_in_flight(requests);
        settings.set("max.in.flight.requests.per.partition", requests);
    }
    builder.properties(&settings).unwrap()
}

/// What the driver was given with `-X`.
pub fn given_settings() -> Properties {
    let mut settings = Properties::new();
    for setting in arguments_after("-X") {
        let (name, value) = setting.split_once('=').expect("-X takes NAME=VALUE");
        settings.set(name, value);
    }
    settings
}

fn arguments_after(prefix: &str) -> impl Iterator<Item = String> {
    env::args().filter_map(move |argument| Some(argument.strip_prefix(prefix)?.to_owned()))
}
