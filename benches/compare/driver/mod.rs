//! What the Rust drivers share. The Go and Java drivers follow the same steps.
//!
//! A driver gets its [`Job`] as `name=value` arguments. Each line of its stdin is a [`Span`], as milliseconds and a
//! rate. It sends for that long, waits until all of it is acknowledged, and answers with one line: the number of
//! records, then any timings in nanoseconds, then `;` and a count if it has [noted refusals](note_refusal). It exits at
//! the first record that fails. The runner reads the wall clock and the CPU clock from outside.

mod job;
mod records;
mod tally;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

pub use job::{BUDGET, Feature, Job, Pace, Span};
pub use records::{KEY_BYTES, Records};
pub use tally::Tally;

/// How many records a flood sends between two readings of the clock.
pub const RUN: usize = 256;

/// Every consumer's `fetch.max.wait.ms`. Each also checks CRCs, and has `read_committed`.
pub const FETCH_WAIT_MS: u64 = 100;

/// A producer with a call for each record, which the sending threads share.
#[allow(dead_code, reason = "only a peer implements it")]
pub trait Client: Sync {
    /// Waits only if the client's buffer is full.
    fn send(&self, key: Option<&'static [u8]>, value: &'static [u8]);

    /// Waits until every record is acknowledged.
    fn flush(&self);
}

/// What one thread sends through. Its calls wait only if the client's buffer is full.
pub trait Sender {
    fn send(&mut self, key: Option<&'static [u8]>, value: &'static [u8]);

    /// Sends the next [`RUN`] records.
    #[inline]
    fn send_run(&mut self, records: &mut Records) {
        records.take(RUN).for_each(|(key, value)| self.send(key, value));
    }
}

impl<C: Client> Sender for &C {
    #[inline]
    fn send(&mut self, key: Option<&'static [u8]>, value: &'static [u8]) {
        C::send(self, key, value);
    }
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
        match REFUSED.swap(0, Ordering::Relaxed) {
            0 => println!("{records}{timings}"),
            refused => println!("{records}{timings};{refused}"),
        }
    }
}

/// For [`Pace::Read`]. `lap` reads every stored record, adds a timing for each transaction, and returns the bytes of
/// the values.
pub fn serve_laps(job: &Job, mut lap: impl FnMut(&mut Vec<Duration>) -> usize) {
    serve(|span| {
        let (end, mut outcome) = (Instant::now() + span.length, Outcome::default());
        while Instant::now() < end {
            assert_eq!(lap(&mut outcome.timings), job.stored().records * job.value_bytes);
            outcome.records += job.stored().records as u64;
        }
        outcome
    });
}

static REFUSED: AtomicU64 = AtomicU64::new(0);

/// Under [`Feature::Orders`], notes that a record has to wait for memory.
pub fn note_refusal() {
    REFUSED.fetch_add(1, Ordering::Relaxed);
}

/// When, and how many records.
static ACKNOWLEDGED: Mutex<Vec<(Instant, usize)>> = Mutex::new(Vec::new());

/// Under [`Pace::TimeToAck`], notes that the next `records` records are acknowledged; under [`Pace::TimeToRead`], that
/// they are read. Such a job has one partition, so that happens in the order in which they were sent.
pub fn acknowledge(records: usize) {
    ACKNOWLEDGED.lock().unwrap().push((Instant::now(), records));
}

/// When each of a span's `records` was acknowledged. A flush may return a moment before the last callback does.
pub fn take_acknowledgements(records: usize) -> impl Iterator<Item = Instant> {
    while ACKNOWLEDGED.lock().unwrap().iter().map(|&(_, count)| count).sum::<usize>() < records {
        // To spin here would keep the lock from a consumer that is still catching up, for minutes.
        thread::sleep(Duration::from_millis(1));
    }
    let acknowledged = std::mem::take(&mut *ACKNOWLEDGED.lock().unwrap());
    acknowledged.into_iter().flat_map(|(at, count)| std::iter::repeat_n(at, count))
}

/// Does the job with `client`.
#[allow(dead_code, reason = "only a peer calls it")]
pub fn drive(job: &Job, client: &impl Client) {
    drive_senders(job, || client, || client.flush());
}

/// Does the job with a sender for each thread. They are kept from span to span.
pub fn drive_senders<S: Sender + Send>(job: &Job, new_sender: impl Fn() -> S, flush: impl Fn()) {
    let mut senders: Vec<_> = (0..job.threads).map(|_| OwnCacheLines(new_sender())).collect();
    serve(|span| match job.pace {
        Pace::Idle => {
            thread::sleep(span.length);
            Outcome::default()
        }
        Pace::Flood => {
            let records = thread::scope(|scope| {
                let threads: Vec<_> = (senders.iter_mut().enumerate())
                    .map(|(index, sender)| scope.spawn(move || flood(job.records(index), &mut sender.0, span.length)))
                    .collect();
                threads.into_iter().map(|thread| thread.join().unwrap()).sum()
            });
            flush();
            Outcome { records, timings: Vec::new() }
        }
        Pace::TimeCalls | Pace::TimeToAck | Pace::TimeToRead => steady(job, &mut senders[0].0, &flush, span),
        Pace::Read => unreachable!("a consumer drives that"),
    });
}

/// A sender may write to itself for each record, which must not slow the thread of the one beside it.
#[repr(align(128))]
struct OwnCacheLines<S>(S);

/// Returns how many records it sent.
pub fn flood(mut records: Records, sender: &mut impl Sender, span: Duration) -> u64 {
    repeat_runs(span, || sender.send_run(&mut records))
}

/// Calls `run`, which handles [`RUN`] records, until `span` has passed. Returns how many records that made.
pub fn repeat_runs(span: Duration, mut run: impl FnMut()) -> u64 {
    let (end, mut records) = (Instant::now() + span, 0);
    while Instant::now() < end {
        run();
        records += RUN as u64;
    }
    records
}

/// Sends at the span's rate, and times what the job's pace asks for.
pub fn steady(job: &Job, sender: &mut impl Sender, flush: impl Fn(), span: Span) -> Outcome {
    let schedule = span.schedule();
    let mut timings = Vec::with_capacity(schedule.len());
    *ACKNOWLEDGED.lock().unwrap() = Vec::with_capacity(schedule.len());
    for (due, (key, value)) in schedule.clone().zip(job.records(0)) {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        let called = Instant::now();
        sender.send(key, value);
        timings.push(called.elapsed());
    }
    flush();
    if matches!(job.pace, Pace::TimeToAck | Pace::TimeToRead) {
        timings = take_acknowledgements(schedule.len()).zip(schedule).map(|(at, due)| at - due).collect();
    }
    Outcome { records: timings.len() as u64, timings }
}
