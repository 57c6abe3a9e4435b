//! The benchmark starts itself as the discarding broker, as kafring's driver and as the floors. The first argument
//! says whether it is the broker or a driver, and the second names a driver's contender.

mod consumer;
mod events;
mod floors;
mod producer;

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs, io};

use clap::ValueEnum;
use kafring::broker::Broker;

use crate::contenders::Contender;
use crate::driver::{Job, Pace};
use crate::relay::{self, Link};
use crate::stock;

/// Gives `false` if the first argument names none of them.
pub fn run_if_asked() -> bool {
    match env::args().nth(1).as_deref() {
        Some("as-broker") => {
            broker(Duration::from_millis(env::args().nth(2).unwrap().parse().unwrap()), env::args().skip(3))
        }
        Some("as-driver") => drive(Contender::from_str(&env::args().nth(2).unwrap(), false).unwrap()),
        _ => return false,
    }
    true
}

fn drive(contender: Contender) {
    let job = &Job::from_arguments();
    match contender {
        Contender::Floor => floors::encode_and_send(job),
        Contender::PartitionedFloor => floors::partition_and_send(job),
        Contender::Bare => floors::bare_loop(job),
        Contender::BareCopy => floors::bare_copy(job),
        Contender::BareReceive => floors::bare_receive_loop(job),
        Contender::BareDisk => floors::bare_disk_writes(job, &own_directory(contender)),
        Contender::BareDiskRead => floors::bare_disk_reads(job, &own_directory(contender)),
        Contender::Codec if job.pace == Pace::Read => floors::decompression_alone(job),
        Contender::Codec => floors::codec_alone(job),
        Contender::SerdeJson => floors::serde_json_alone(job),
        Contender::OnShard if job.pace == Pace::Read => consumer::read_on_shard(job),
        _ if job.pace == Pace::Read && job.commit_ms.is_none() => consumer::read(job),
        row => producer::drive(job, row),
    }
}

/// A new one among the workload's files, which the runner removes.
fn own_directory(contender: Contender) -> PathBuf {
    let values = env::args().find_map(|argument| argument.strip_prefix("values=").map(PathBuf::from)).unwrap();
    let directory = values.with_file_name(format!("{contender:?}"));
    fs::create_dir_all(&directory).unwrap();
    directory
}

/// Each of `topics` is a name, `=` and a number of partitions. Records are discarded, unless some are to be read.
fn broker(delay: Duration, topics: impl Iterator<Item = String>) {
    let topics: Vec<_> = topics.collect();
    let broker =
        Broker::builder().discard(!topics.iter().any(|topic| topic.starts_with(stock::TOPIC))).start().unwrap();
    for topic in topics {
        let (name, partitions) = topic.split_once('=').unwrap();
        broker.create_topic(name, partitions.parse().unwrap()).unwrap();
    }
    let mut address = broker.bootstrap_servers();
    if !delay.is_zero() {
        address = relay::start(&address, Link { delay, bytes_per_second: None }).unwrap();
    }
    for question in io::stdin().lines() {
        match question.unwrap().as_str() {
            "address" => println!("{address}"),
            "records" => println!("{}", broker.counts().records),
            "bytes" => println!("{}", broker.counts().bytes),
            other => panic!("unknown question {other}"),
        }
    }
}
