//! Starts the threads that a producer with these settings would have, to learn what it would meet.

use std::time::Duration;

use kafring::{Builder, Error, IoDriver, Producer, Properties};
use tracing::subscriber::{NoSubscriber, with_default};

use crate::settings::in_effect;

const SETTINGS: [&str; 5] = ["shards", "cores", "control.cores", "io.driver", "buffer.memory"];

pub struct Started {
    pub driver: IoDriver,
    /// Whether every shard could run a task. A build without glommio has none to run.
    pub executors: Result<(), Error>,
}

pub fn start_shards(builder: &Builder) -> Result<Started, Error> {
    let mut properties = Properties::new();
    for name in SETTINGS {
        if let Some(value) = in_effect(builder, name).filter(|value| !value.is_empty()) {
            properties.set(name, value);
        }
    }
    // No topic is opened, so it connects to nothing. The checks say all that its warnings would.
    let builder = Producer::builder("localhost:9092").properties(&properties)?;
    let producer = with_default(NoSubscriber::new(), || builder.resident_memory(false).build())?;
    let started = Started { driver: producer.io_driver(), executors: run_tasks(&producer) };
    producer.close(Duration::from_secs(5)).wait().map(|()| started)
}

#[cfg(all(feature = "glommio", target_env = "gnu"))]
fn run_tasks(producer: &Producer) -> Result<(), Error> {
    (0..producer.shard_count()).try_for_each(|shard| producer.spawn(shard, || async {}).wait())
}

#[cfg(not(all(feature = "glommio", target_env = "gnu")))]
fn run_tasks(_: &Producer) -> Result<(), Error> {
    Ok(())
}
