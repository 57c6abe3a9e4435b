//! kafring's driver.

use std::time::Duration;
use std::{env, process};

use kafring::{Acks, Compression, Error, Producer, Properties, Record, Topic};

use crate::driver::{self, Client, Job, Pace};

struct Kafring {
    producer: Producer,
    topic: Topic,
}

impl Client for Kafring {
    fn send(&self, key: Option<&'static [u8]>, value: &'static [u8]) {
        if let Err(refused) = self.topic.try_send(Record::new(value).key(key)) {
            assert!(matches!(refused.error, Error::BufferFull { .. }), "{}", refused.error);
            self.topic.send(refused.record).wait().map_err(Error::from).unwrap();
        }
    }

    fn flush(&self) {
        self.producer.flush().wait().unwrap();
    }
}

pub fn drive(job: &Job) {
    let timing_acks = job.pace == Pace::TimeToAck;
    let mut builder = Producer::builder(&job.bootstrap)
        .shards(1)
        .acks(Acks::All)
        .idempotence(true)
        .linger(Duration::from_millis(job.linger_ms))
        .compression(match job.codec.as_str() {
            "lz4" => Compression::Lz4,
            "zstd" => Compression::ZstdLevel(3),
            _ => Compression::None,
        })
        .on_delivery(move |report| match report.outcome() {
            Ok(_) if timing_acks => driver::acknowledge(report.record_count() as usize),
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
    let mut settings = Properties::new();
    for setting in env::args().filter_map(|argument| Some(argument.strip_prefix("-X")?.to_owned())) {
        let (name, value) = setting.split_once('=').expect("-X takes NAME=VALUE");
        settings.set(name, value);
    }
    let producer = builder.properties(&settings).unwrap().build().unwrap();
    let topic = producer.topic(&job.topic).wait().unwrap();
    match job.commit_ms {
        Some(millis) => super::transactions::drive(job, &producer, &topic, Duration::from_millis(millis)),
        None => driver::drive(job, &Kafring { producer, topic }),
    }
}
