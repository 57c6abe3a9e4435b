//! kafring's driver for a job with transactions. It has one sending thread, and its timings are those of the commits.

use std::thread;
use std::time::{Duration, Instant};

use kafring::{Error, Producer, Record, Topic, Transaction};

use crate::driver::{self, Client, Job, Outcome, Pace, Span};

struct InTransaction<'a> {
    transaction: Transaction,
    topic: &'a Topic,
}

impl Client for InTransaction<'_> {
    fn send(&self, key: Option<&'static [u8]>, value: &'static [u8]) {
        if let Err(refused) = self.transaction.try_send(self.topic, Record::new(value).key(key)) {
            assert!(matches!(refused.error, Error::BufferFull { .. }), "{}", refused.error);
            self.transaction.send(self.topic, refused.record).wait().map_err(Error::from).unwrap();
        }
    }

    /// The commit does it.
    fn flush(&self) {}
}

pub fn drive(job: &Job, producer: &Producer, topic: &Topic, length: Duration) {
    driver::serve(|span| {
        let mut outcome = Outcome::default();
        for _ in 0..span.length.div_duration_f64(length).ceil() as u32 {
            let client = InTransaction { transaction: producer.begin().wait().unwrap(), topic };
            outcome.records += match job.pace {
                Pace::Flood => driver::flood(job, 0, &client, length),
                _ => send_steadily(job, &client, Span { length, ..span }),
            };
            let called = Instant::now();
            client.transaction.commit().wait().unwrap();
            outcome.timings.push(called.elapsed());
        }
        outcome
    });
}

fn send_steadily(job: &Job, client: &InTransaction<'_>, span: Span) -> u64 {
    let schedule = span.schedule();
    for (due, (key, value)) in schedule.clone().zip(job.records(0)) {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        client.send(key, value);
    }
    schedule.len() as u64
}
