//! kafring's driver for the workloads that read.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use kafring::consumer::{Builder, Event, Start, TopicPartition};
use kafring::{Consumer, ExactlyOnce, PolledShard, Producer, Record, Topic, Transacted};

use super::producer::sending::given_settings;
use crate::driver::{self, FETCH_WAIT_MS, Job};

const PATIENCE: Duration = Duration::from_secs(60);

fn builder(job: &Job) -> Builder {
    let builder = Consumer::builder(&job.bootstrap).fetch_max_wait(Duration::from_millis(FETCH_WAIT_MS));
    builder.properties(&given_settings()).unwrap()
}

fn assign(job: &Job, topic: &str, mut consumer: Consumer) -> Consumer {
    (0..job.partitions as u32)
        .for_each(|it| consumer.assign(&TopicPartition::new(topic, it), Start::Offset(0)).unwrap());
    consumer
}

fn rewind(job: &Job, consumer: &mut Consumer) {
    let stored = job.stored();
    (0..stored.partitions)
        .for_each(|it| consumer.seek(&TopicPartition::new(&*stored.topic, it), Start::Offset(0)).unwrap());
}

pub fn read(job: &Job) {
    read_with(job, builder(job).build().unwrap(), |consumer| consumer.poll(PATIENCE).unwrap());
}

pub fn read_on_shard(job: &Job) {
    let (consumer, shard) = build_polled(job);
    read_with(job, consumer, poll_on(shard));
}

fn build_polled(job: &Job) -> (Consumer, PolledShard) {
    let (consumer, mut shards) = builder(job).build_polled().unwrap();
    (consumer, shards.remove(0))
}

/// The reading thread drives the shard too.
fn poll_on(shard: PolledShard) -> impl FnMut(&mut Consumer) -> Option<Event> {
    let mut shard = shard.start().unwrap();
    move |consumer| {
        consumer.poll(Duration::ZERO).unwrap().or_else(|| Some(shard.run_until(consumer.recv()).unwrap().unwrap()))
    }
}

fn read_with(job: &Job, consumer: Consumer, mut poll: impl FnMut(&mut Consumer) -> Option<Event>) {
    let mut consumer = assign(job, &job.stored().topic, consumer);
    driver::serve_laps(job, |_| {
        rewind(job, &mut consumer);
        let (mut records, mut bytes) = (0, 0);
        while records < job.stored().records {
            let Some(Event::Records(batch)) = poll(&mut consumer) else { panic!("no records came") };
            bytes += batch.iter().map(|record| black_box(record.value()).map_or(0, <[u8]>::len)).sum::<usize>();
            records += batch.len();
        }
        bytes
    });
}

pub fn listen(job: &Job) {
    let consumer = assign(job, &job.topic, builder(job).build().unwrap());
    thread::spawn(|| listen_with(consumer, |consumer| consumer.poll(PATIENCE).unwrap()));
}

pub fn listen_on_shard(job: &Job) {
    let (consumer, shard) = build_polled(job);
    let consumer = assign(job, &job.topic, consumer);
    thread::spawn(|| listen_with(consumer, poll_on(shard)));
}

/// Notes when each record came.
fn listen_with(mut consumer: Consumer, mut poll: impl FnMut(&mut Consumer) -> Option<Event>) {
    loop {
        if let Some(Event::Records(batch)) = poll(&mut consumer) {
            driver::acknowledge(batch.iter().map(black_box).count());
        }
    }
}

pub fn copy(job: &Job, producer: Producer, output: &Topic, interval: Duration) {
    let consumer = builder(job).group_id("kafring").auto_commit(false).build().unwrap();
    let consumer = assign(job, &job.stored().topic, consumer);
    let mut copier = ExactlyOnce::new(consumer, producer).unwrap();
    driver::serve_laps(job, |timings| {
        rewind(job, copier.consumer());
        let (mut records, mut bytes) = (0, 0);
        while records < job.stored().records {
            let began = Instant::now();
            let transacted = copier.transact(interval, |batch, transaction| {
                let mut writer = transaction.writer(output);
                for record in batch {
                    bytes += record.value().map_or(0, <[u8]>::len);
                    if let Err(full) = writer.try_send(Record::new(record.value())) {
                        writer.send(full.record).wait().map_err(kafring::Error::from)?;
                    }
                }
                anyhow::Ok(())
            });
            match transacted.unwrap() {
                Transacted::Committed(count) => records += count as usize,
                Transacted::Idle => {}
                other => panic!("{other:?}"),
            }
            timings.push(began.elapsed());
        }
        bytes
    });
}
