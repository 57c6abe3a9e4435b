//! kafring's driver.

mod bursts;
mod draining;
mod neighbour;
#[cfg(all(feature = "glommio", target_env = "gnu"))]
mod on_shard;
mod polled;
pub mod sending;
mod tokens;

use std::time::Duration;

use kafring::{Builder, Json, Priority, Record, SpoolMode, TopicSettings};
use sending::calls::{self, CountingRefusals, Handle, OneByOne};
use sending::{ZSTD, given_settings};

use super::{consumer, events, own_directory};
use crate::contenders::Contender;
use crate::driver::{self, BUDGET, Feature, Job, Pace};
use crate::sink::NEIGHBOUR_TOPIC;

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
        #[cfg(all(feature = "glommio", target_env = "gnu"))]
        Contender::OnShard => on_shard::drive(job, &producer, topic),
        #[cfg(not(all(feature = "glommio", target_env = "gnu")))]
        Contender::OnShard => panic!("this build has no glommio"),
        _ => sending::drive(job, &producer, topic),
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
    let mut builder = sending::builder(job, bootstrap);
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
    builder.properties(&given_settings()).unwrap()
}
