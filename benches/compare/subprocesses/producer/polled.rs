//! Sends at a steady rate from a thread that drives the shard too, so that no record passes between threads.

use std::cell::RefCell;

use kafring::{Builder, Record, ShardLoop, Topic};

use crate::driver::{self, Job, Sender};

struct SendAndTurn<'a>(Topic, &'a RefCell<ShardLoop>);

impl Sender for SendAndTurn<'_> {
    fn send(&mut self, key: Option<&'static [u8]>, value: &'static [u8]) {
        self.0.try_send(Record::new(value).key(key)).unwrap();
        self.1.borrow_mut().turn().unwrap();
    }
}

pub fn drive(job: &Job, builder: Builder) {
    let (producer, mut shards) = builder.build_polled().unwrap();
    let shard = RefCell::new(shards.remove(0).start().unwrap());
    let topic = shard.borrow_mut().run_until(producer.topic(&job.topic)).unwrap().unwrap();
    let flush = || shard.borrow_mut().run_until(producer.flush()).unwrap().unwrap();
    let mut sender = SendAndTurn(topic, &shard);
    driver::serve(|span| driver::steady(job, &mut sender, flush, span));
}
