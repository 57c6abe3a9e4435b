//! Sends what is in a spool, lap after lap. A lap is a whole producer, from its start to its close.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use kafring::broker::Broker;

use super::calls::OneByOne;
use super::{SPOOL_BYTES, builder, own_directory};
use crate::contenders::Contender::{self, Draining, DrainingUncached};
use crate::driver::{Job, Outcome, Sender, serve};
use crate::subprocesses::floors::drop_from_cache;

const TIMES_THE_MEMORY: usize = 10;

pub fn drive(job: &Job, row: Contender) {
    let (filled, lap) = (own_directory(row).join("filled"), own_directory(row).join("lap"));
    let records = fill(job, &filled);
    // The peak of memory starts again.
    fs::write("/proc/self/clear_refs", "5").unwrap();
    serve(|span| {
        let (end, mut outcome) = (Instant::now() + span.length, Outcome::default());
        while Instant::now() < end {
            copy(&filled, &lap);
            if row == DrainingUncached {
                fs::read_dir(&filled).unwrap().for_each(|file| drop_from_cache(&file.unwrap().path()));
            }
            let producer = builder(job, Draining, &job.bootstrap).spool(&lap, SPOOL_BYTES).build().unwrap();
            producer.flush().wait().unwrap();
            producer.close(Duration::MAX).wait().unwrap();
            outcome.records += records;
        }
        outcome
    });
}

/// In an outage of a broker of its own, which has the cluster id of every embedded one. Returns how many records.
fn fill(job: &Job, directory: &Path) -> u64 {
    let broker = Broker::builder().default_partitions(job.partitions as u32).start().unwrap();
    let producer = builder(job, Draining, &broker.bootstrap_servers()).spool(directory, SPOOL_BYTES).build().unwrap();
    let topic = producer.topic(&job.topic).wait().unwrap();
    broker.stop_node(0).unwrap();
    // A batch that had got a sequence would be a repeat in every lap but the first.
    while producer.health().is_healthy() {
        thread::sleep(Duration::from_millis(10));
    }
    let (records, mut sender) = (TIMES_THE_MEMORY * job.memory.unwrap().1 / job.value_bytes, OneByOne(topic));
    job.records(0).take(records).for_each(|(key, value)| sender.send(key, value));
    producer.close(Duration::ZERO).wait().unwrap();
    records as u64
}

/// A drain only reads and removes segments, so a link will do for those.
fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (original, copy) = (file.path(), to.join(file.file_name()));
        let is_segment = original.extension().is_some_and(|it| it == "segment");
        if is_segment { fs::hard_link(original, copy) } else { fs::copy(original, copy).map(drop) }.unwrap();
    }
}
