//! The benchmark starts itself as the discarding broker, as kafring's driver and as the floors. The first argument
//! says which.

mod floors;
mod producer;
mod transactions;

use std::{env, io};

use kafring::broker::Broker;

use crate::driver::Job;
use crate::sink::TOPIC;

/// Gives `false` if the first argument names none of them.
pub fn run_if_asked() -> bool {
    match env::args().nth(1).as_deref() {
        Some("as-broker") => broker(env::args().nth(2).unwrap().parse().unwrap()),
        Some("as-kafring") => producer::drive(&Job::from_arguments()),
        Some("as-bare") => floors::bare_loop(&Job::from_arguments()),
        Some("as-codec") => floors::codec_alone(&Job::from_arguments()),
        _ => return false,
    }
    true
}

fn broker(partitions: u32) {
    let broker = Broker::builder().discard(true).start().unwrap();
    broker.create_topic(TOPIC, partitions).unwrap();
    for question in io::stdin().lines() {
        match question.unwrap().as_str() {
            "address" => println!("{}", broker.bootstrap_servers()),
            "records" => println!("{}", broker.counts().records),
            "bytes" => println!("{}", broker.counts().bytes),
            other => panic!("unknown question {other}"),
        }
    }
}
