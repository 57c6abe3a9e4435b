//! What the Rust drivers share. The Go and Java drivers follow the same steps.
//!
//! A driver gets its [`Job`] as `name=value` arguments. Each line of its stdin is a [`Span`], as milliseconds and a
//! rate. It sends for that long, waits until all of it is acknowledged, and answers with one line: the number of
//! records, then any timings in nanoseconds. It exits at the first record that fails. The runner reads the wall clock
//! and the CPU clock from outside.

mod job;

use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{io, thread};

pub use job::{Job, KEY_BYTES, Pace, Span};

/// A producer with a call for each record.
pub trait Client: Sync {
    /// Waits only if the client's buffer is full.
    fn send(&self, key: Option<&'static [u8]>, value: &'static [u8]);

    /// Waits until every record is acknowledged.
    fn flush(&self);
}

/// What a span achieved.
#[derive(Debug, Default)]
pub struct Outcome {
    pub records: u64,
    pub timings: Vec<Duration>,
}

/// Answers the runner until it closes stdin.
pub fn serve(mut send: impl FnMut(Span) -> Outcome) {
    for line in io::stdin().lines() {
        let numbers: Vec<u32> = line.unwrap().split(' ').map(|number| number.parse().unwrap()).collect();
        let span = Span { length: Duration::from_millis(numbers[0].into()), rate: numbers[1] };
        let Outcome { records, timings } = send(span);
        let timings: String = timings.iter().map(|timing| format!(" {}", timing.as_nanos())).collect();
        println!("{records}{timings}");
    }
}

static ACKNOWLEDGED: Mutex<Vec<Instant>> = Mutex::new(Vec::new());

/// Under [`Pace::TimeToAck`], notes that the next `records` records are acknowledged. Such a job has one partition,
/// so they are acknowledged in the order in which they were sent.
pub fn acknowledge(records: usize) {
    ACKNOWLEDGED.lock().unwrap().extend(std::iter::repeat_n(Instant::now(), records));
}

/// Does the job with `client`.
pub fn drive(job: &Job, client: &impl Client) {
    serve(|span| match job.pace {
        Pace::Idle => {
            thread::sleep(span.length);
            Outcome::default()
        }
        Pace::Flood => {
            let records = thread::scope(|scope| {
                let spawn = |sender| scope.spawn(move || flood(job, sender, client, span.length));
                let senders: Vec<_> = (0..job.threads).map(spawn).collect();
                senders.into_iter().map(|sender| sender.join().unwrap()).sum()
            });
            client.flush();
            Outcome { records, timings: Vec::new() }
        }
        Pace::TimeCalls | Pace::TimeToAck => steady(job, client, span),
    });
}

/// Returns how many records it sent.
pub fn flood(job: &Job, sender: usize, client: &impl Client, span: Duration) -> u64 {
    const BETWEEN_CLOCK_READS: usize = 256;
    let (end, mut records, mut sent) = (Instant::now() + span, job.records(sender), 0);
    while Instant::now() < end {
        records.by_ref().take(BETWEEN_CLOCK_READS).for_each(|(key, value)| client.send(key, value));
        sent += BETWEEN_CLOCK_READS as u64;
    }
    sent
}

fn steady(job: &Job, client: &impl Client, span: Span) -> Outcome {
    let schedule = span.schedule();
    let mut timings = Vec::with_capacity(schedule.len());
    *ACKNOWLEDGED.lock().unwrap() = Vec::with_capacity(schedule.len());
    for (due, (key, value)) in schedule.clone().zip(job.records(0)) {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        let called = Instant::now();
        client.send(key, value);
        timings.push(called.elapsed());
    }
    client.flush();
    if job.pace == Pace::TimeToAck {
        // A flush may return a moment before the last callback does.
        while ACKNOWLEDGED.lock().unwrap().len() < schedule.len() {
            thread::yield_now();
        }
        timings = schedule.zip(ACKNOWLEDGED.lock().unwrap().iter()).map(|(due, &at)| at - due).collect();
    }
    Outcome { records: timings.len() as u64, timings }
}
