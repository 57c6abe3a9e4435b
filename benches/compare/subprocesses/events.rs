//! The JSON values of `payloads.rs` as structs, for the drivers that serialize them.

use serde::{Deserialize, Serialize};

use crate::driver::{self, Job, Outcome, RUN, Span};

#[derive(Debug, Serialize, Deserialize)]
pub struct Event<'a> {
    id: &'a str,
    time: u64,
    event: &'a str,
    user: User<'a>,
    items: Vec<Item<'a>>,
    note: &'a str,
}

#[derive(Debug, Serialize, Deserialize)]
struct User<'a> {
    id: u32,
    country: &'a str,
    returning: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct Item<'a> {
    sku: &'a str,
    quantity: u8,
    price_cents: u32,
    currency: &'a str,
}

/// One for each of the job's values, to which it serializes byte for byte.
pub fn parse(job: &Job) -> Vec<Event<'static>> {
    let parse = |(_, value)| {
        let event = serde_json::from_slice(value).unwrap();
        assert_eq!(serde_json::to_vec(&event).unwrap(), value);
        event
    };
    job.records(0).take(job.distinct_values()).map(parse).collect()
}

/// Hands `consume` one event after another, for the length of `span`.
pub fn flood(events: &[Event<'_>], span: Span, mut consume: impl FnMut(&Event<'_>)) -> Outcome {
    let mut runs = events.chunks_exact(RUN).cycle();
    let records = driver::repeat_runs(span.length, || runs.next().unwrap().iter().for_each(&mut consume));
    Outcome { records, timings: Vec::new() }
}
