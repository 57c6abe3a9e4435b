//! kafring's driver for a job with transactions. It has one sending thread, and its timings are those of the commits.

use std::thread;
use std::time::{Duration, Instant};

use kafring::{Error, Producer, Record, Topic, Transaction};

use super::calls::expect_full;
use crate::driver::{self, Job, Outcome, Pace, Sender, Span};

struct InTransaction<'a> {
    transaction: Transaction,
    topic: &'a Topic,
}

impl Sender for InTransaction<'_> {
    #[inline(always)]
    fn send(&mut self, key: Option<&'static [u8]>, value: &'static [u8]) {
        if let Err(refused) = self.transaction.try_send(self.topic, Record::new(value).key(key)) {
            expect_full(&refused.error);
            self.transaction.send(self.topic, refused.record).wait().map_err(Error::from).unwrap();
        }
    }
}

pub fn drive(job: &Job, producer: &Producer, topic: &Topic, length: Duration) {
    driver::serve(|span| {
        let mut outcome = Outcome::default();
        for _ in 0..span.length.div_duration_f64(length).ceil() as u32 {
            let mut sender = InTransaction { transaction: producer.begin().wait().unwrap(), topic };
            outcome.records += match job.pace {
                Pace::Flood => driver::flood(job.records(0), &mut sender, length),
                _ => send_steadily(job, &mut sender, Span { length, ..span }),
            };
            let called = Instant::now();
            sender.transaction.commit().wait().unwrap();
            outcome.timings.push(called.elapsed());
        }
        outcome
    });
}

fn send_steadily(job: &Job, sender: &mut InTransaction<'_>, span: Span) -> u64 {
    let schedule = span.schedule();
    for (due, (key, value)) in schedule.clone().zip(job.records(0)) {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        sender.send(key, value);
    }
    schedule.len() as u64
}
