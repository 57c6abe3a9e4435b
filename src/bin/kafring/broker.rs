//! `kafring broker`: the embedded broker as a process.

use std::io;

use anyhow::{Context, Result};
use kafring::broker::Broker;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::output::{note, say};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The first node's port on 127.0.0.1; the others follow it. 0 gives each a free port
    #[arg(short, long, default_value_t = 9092)]
    port: u16,
    /// How many nodes the cluster has
    #[arg(long, default_value_t = 1)]
    nodes: u32,
    /// How many partitions a topic gets
    #[arg(long, default_value_t = 1)]
    partitions: u32,
    /// Create this topic at the start; may be repeated
    #[arg(short, long, value_name = "NAME")]
    topic: Vec<String>,
    /// Do not create a topic when a client asks for it
    #[arg(long)]
    no_auto_create: bool,
    /// Acknowledge batches without opening or keeping them, for benchmarks
    #[arg(long)]
    discard: bool,
    /// Drop the oldest batches when all topics together hold more than this [default: 256 MiB]
    #[arg(long, value_name = "BYTES", conflicts_with = "discard")]
    retention_bytes: Option<usize>,
    /// Refuse batches larger than this [default: Kafka's]
    #[arg(long, value_name = "BYTES")]
    max_message_bytes: Option<usize>,
    /// Also stop at the end of stdin, so that the broker cannot outlive the process that started it
    #[arg(long)]
    until_eof: bool,
}

pub fn run(args: &Args) -> Result<()> {
    // Whoever reads the address may send a signal at once.
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let mut builder = Broker::builder()
        .port(args.port)
        .nodes(args.nodes)
        .default_partitions(args.partitions)
        .auto_create_topics(!args.no_auto_create)
        .discard(args.discard);
    if let Some(bytes) = args.retention_bytes {
        builder = builder.retention_bytes(bytes);
    }
    if let Some(bytes) = args.max_message_bytes {
        builder = builder.max_message_bytes(bytes);
    }
    let broker = builder.start().with_context(|| format!("cannot start the broker on port {}", args.port))?;
    for topic in &args.topic {
        broker.create_topic(topic, args.partitions).with_context(|| format!("cannot create the topic {topic:?}"))?;
    }
    say(broker.bootstrap_servers())?;
    note("This broker is for trying and testing: it keeps nothing on disk. Ctrl-C stops it.");

    if args.until_eof {
        let waiting = signals.handle();
        std::thread::spawn(move || {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            waiting.close();
        });
    }
    signals.forever().next();
    let counts = broker.counts();
    note(format_args!(
        "Stopped after {} records in {} batches, {} bytes.",
        counts.records, counts.batches, counts.bytes
    ));
    Ok(())
}
