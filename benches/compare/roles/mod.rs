//! The other processes that this program can be: the runner starts itself with a first argument that names one.

mod floors;
mod producer;
mod transactions;

use std::{env, io};

use kafring::broker::Broker;

use crate::driver::Job;
use crate::sink::TOPIC;

/// Plays the role that the arguments name, if they name one.
pub fn play() -> bool {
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
