//! Two glommio executors of the application's own, each with a shard beside its tasks. Together they are one producer.
//!
//! ```text
//! cargo run --example own_executors [BOOTSTRAP_SERVERS]
//! ```

mod cluster;

use std::sync::mpsc;
use std::time::Duration;

use kafring::glommio::{self, LocalExecutorBuilder};
use kafring::{Error, Producer, Record};

/// Records without a key stay on this executor's partitions, so they are batched and sent without leaving its core.
async fn send_ticks(producer: Producer) -> Result<Vec<u32>, Error> {
    let ticks = producer.topic("ticks").await?;
    for tick in 0..10_000u64 {
        ticks.send(Record::new(tick)).await?;
        // A send that finds memory does not yield, and the shard needs its turn.
        glommio::yield_if_needed().await;
    }
    Ok(ticks.local_partitions())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (servers, _broker) = cluster::from_arguments()?;
    let (producer, shards) = Producer::builder(servers).shards(2).build_hosted()?;

    let (done, results) = mpsc::channel();
    let mut executors = Vec::new();
    for shard in shards {
        let (producer, done) = (producer.clone(), done.clone());
        // A real service would pin each one, with `Placement::Fixed`.
        executors.push(LocalExecutorBuilder::default().io_memory(64 << 10).spawn(|| async move {
            let shard = glommio::spawn_local(shard.run());
            let _ = done.send(send_ticks(producer).await);
            shard.await
        })?);
    }
    for partitions in results.iter().take(executors.len()) {
        println!("an executor sent to partitions {:?}", partitions?);
    }

    producer.close(Duration::from_secs(10)).wait()?;
    for executor in executors {
        executor.join()??;
    }
    println!("delivered {}", producer.metrics().total().records_delivered);
    Ok(())
}
