//! Floods from a task on the shard's own executor, so that a record never leaves its core.

use std::time::{Duration, Instant};

use kafring::{Error, Producer, Record, Topic, Writer, glommio};

use super::calls::expect_full;
use crate::driver::{self, Job, Outcome, Records};

const DEFAULT_BATCH_BYTES: usize = 256 << 10;

pub fn drive(job: &Job, producer: &Producer, topic: Topic) {
    let per_batch = job.records_per_batch(job.memory.map_or(DEFAULT_BATCH_BYTES, |(batch, _)| batch));
    let mut idle_writer = Some(producer.spawn(0, move || async move { topic.writer() }).wait().unwrap());
    driver::serve(|span| {
        let (mut writer, records) = (idle_writer.take().unwrap(), job.records(0));
        let task = move || async move { (flood(&mut writer, records, per_batch, span.length).await, writer) };
        let (records, writer) = producer.spawn(0, task).wait().unwrap();
        idle_writer = Some(writer);
        producer.flush().wait().unwrap();
        Outcome { records, timings: Vec::new() }
    });
}

/// Returns how many records it sent.
async fn flood(writer: &mut Writer<'static>, mut records: Records, per_batch: usize, span: Duration) -> u64 {
    let (end, mut sent) = (Instant::now() + span, 0);
    while Instant::now() < end {
        for (key, value) in records.by_ref().take(per_batch) {
            if let Err(refused) = writer.try_send(Record::new(value).key(key)) {
                expect_full(&refused.error);
                writer.send(refused.record).await.map_err(Error::from).unwrap();
            }
        }
        sent += per_batch as u64;
        // The shard has a task queue of its own, which a plain yield would not let run.
        glommio::executor().yield_task_queue_now().await;
    }
    sent
}
