//! Ships the lines of stdin through a spool. Once it has printed `safe N`, the first N lines reach Kafka once each,
//! whatever becomes of this process and however long the cluster is down: the next run sends what this one leaves.
//!
//! ```text
//! tail --follow app.log | cargo run --example shipper [BOOTSTRAP_SERVERS [DIRECTORY [durable]]]
//! ```

mod cluster;

use std::env;
use std::io::{self, BufRead, BufReader};
use std::time::Duration;

use kafring::{Error, Producer, Record, SpoolMode};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let ((servers, _broker), scratch) = (cluster::from_arguments()?, tempfile::tempdir()?);
    let directory = env::args_os().nth(2).unwrap_or(scratch.path().into());
    let mode = if env::args().nth(3).as_deref() == Some("durable") { SpoolMode::Durable } else { SpoolMode::Overflow };
    let producer = Producer::builder(servers).spool(directory, 1 << 30).spool_mode(mode).build()?;
    // This does not wait for the cluster.
    let logs = producer.topic_now("logs").wait()?;

    let (mut input, mut line, mut count) = (BufReader::new(io::stdin()), Vec::new(), 0);
    while input.read_until(b'\n', &mut line)? > 0 {
        logs.send(Record::new(line.strip_suffix(b"\n").unwrap_or(&line))).wait().map_err(Error::from)?;
        line.clear();
        count += 1;
        // One sync serves all the lines that have come together. A real shipper would now note its place in the source.
        if !input.buffer().contains(&b'\n') {
            logs.sync().wait()?;
            println!("safe {count}");
        }
    }

    producer.close(Duration::from_secs(10)).wait()?;
    let metrics = producer.metrics();
    let left = metrics.spool.as_ref().map_or(0, |spool| spool.records);
    println!("delivered {}, and left {left} in the spool", metrics.total().records_delivered);
    Ok(())
}
