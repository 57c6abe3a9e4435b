//! kafring's driver.

mod bursts;
mod calls;
mod draining;
mod neighbour;
#[cfg(all(feature = "glommio", target_env = "gnu"))]
mod on_shard;
mod polled;
mod tokens;
mod transactions;

use std::process;
use std::time::Duration;

use calls::{CountingRefusals, Handle, InRuns, OneByOne};
use kafring::{Acks, Builder, Compression, Json, Priority, Producer, Properties, Record, SpoolMode, TopicSettings};

use super::{consumer, events, given_settings, own_directory};
use crate::contenders::Contender;
use crate::driver::{self, BUDGET, Feature, Job, Pace};
use crate::sink::NEIGHBOUR_TOPIC;

const ZSTD: Compression = Compression::ZstdLevel(3);
const SPOOL_BYTES: u64 = 1 << 30;
const RESERVED_BYTES: usize = 1 << 20;

/// `row` is kafring or one of its variants.
pub fn drive(job: &Job, row: Contender) {
    if matches!(row, Contender::Draining | Contender::DrainingUncached) {
        return draining::drive(job, row);
    }
    if row == Contender::OnShard && job.pace == Pace::TimeToRead {
        consumer::listen_on_shard(job);
        return polled::drive(job, builder(job, row, &job.bootstrap));
    }
    let producer = builder(job, row, &job.bootstrap).build().unwrap();
    let topic = producer.topic(&job.topic).wait().unwrap();
    match (job.pace, job.commit_ms) {
        (Pace::Read, Some(millis)) => return consumer::copy(job, producer, &topic, Duration::from_millis(millis)),
        (Pace::TimeToRead, _) => consumer::listen(job),
        _ => {}
    }
    if let Some(millis) = job.commit_ms {
        return transactions::drive(job, &producer, &topic, Duration::from_millis(millis));
    }
    if let Some(flooded) = &job.neighbour {
        return neighbour::drive(job, &producer, topic, flooded);
    }
    let flush = || producer.flush().wait().unwrap();
    match row {
        Contender::Kafring if job.feature == Some(Feature::Tokens) => tokens::drive(job, &producer, topic),
        _ if job.feature == Some(Feature::Budget) => bursts::drive(job, OneByOne(topic), flush),
        _ if job.feature == Some(Feature::Orders) => {
            driver::drive_senders(job, || CountingRefusals(topic.clone()), flush)
        }
        Contender::Writer if job.serializes => drive_structs(job, topic.writer(), flush),
        _ if job.serializes => drive_structs(job, topic, flush),
        Contender::Writer => driver::drive_senders(job, || OneByOne(topic.writer()), flush),
        Contender::TopicBatch => driver::drive_senders(job, || InRuns(topic.clone()), flush),
        Contender::WriterBatch => driver::drive_senders(job, || InRuns(topic.writer()), flush),
        #[cfg(all(feature = "glommio", target_env = "gnu"))]
        Contender::OnShard => on_shard::drive(job, &producer, topic),
        #[cfg(not(all(feature = "glommio", target_env = "gnu")))]
        Contender::OnShard => panic!("this build has no glommio"),
        _ => driver::drive_senders(job, || OneByOne(topic.clone()), flush),
    }
}

fn drive_structs(job: &Job, mut handle: impl Handle, flush: impl Fn()) {
    let events = events::parse(job);
    driver::serve(|span| {
        let outcome = events::flood(&events, span, |event| handle.send_one(Record::new(Json(event)).key(None)));
        flush();
        outcome
    });
}

fn builder(job: &Job, row: Contender, bootstrap: &str) -> Builder {
    let timing_acks = job.pace == Pace::TimeToAck;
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
            Ok(_) if timing_acks && report.topic() != NEIGHBOUR_TOPIC => {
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
    if job.neighbour_has_zstd {
        builder = builder.topic_compression(NEIGHBOUR_TOPIC, ZSTD);
    }
    let urgent = TopicSettings::new().priority(Priority::High).reserved_memory(RESERVED_BYTES);
    builder = match (row, row.linger()) {
        (_, Some(linger)) => builder.linger(linger),
        (Contender::Priority, _) => builder.topic_settings(&job.topic, urgent),
        (Contender::PriorityNoLinger, _) => builder.topic_settings(&job.topic, urgent.linger(Duration::ZERO)),
        (Contender::Overflow, _) => builder.spool(own_directory(row), SPOOL_BYTES),
        (Contender::Durable, _) => builder.spool(own_directory(row), SPOOL_BYTES).spool_mode(SpoolMode::Durable),
        _ if job.feature == Some(Feature::Budget) => builder.latency_budget(BUDGET),
        _ => builder,
    };
    if let Some(bytes) = job.request_bytes {
        builder = builder.max_request_size(bytes);
    }
    let mut settings = Properties::new();
    if let Some(requests) = job.unordered_in_flight {
        builder = builder.max_in_flight(requests);
        settings.set("max.in.flight.requests.per.partition", requests);
    }
    builder.properties(&settings).unwrap().properties(&given_settings()).unwrap()
}
