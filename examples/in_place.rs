//! Three ways to serialize straight into the memory that the kernel sends from.
//!
//! ```text
//! cargo run --example in_place [BOOTSTRAP_SERVERS]
//! ```

mod cluster;

use std::io;
use std::time::Duration;

use bytes::BufMut;
use kafring::{Cursor, Json, Producer, Record, Serializer};

#[derive(serde::Serialize)]
struct Reading {
    sensor: u32,
    celsius: f64,
}

impl Serializer for Reading {
    fn serialized_len(&self) -> io::Result<Option<usize>> {
        Ok(Some(12))
    }

    fn write_to(&self, out: &mut Cursor<'_>) -> io::Result<()> {
        out.put_u32(self.sensor);
        out.put_f64(self.celsius);
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (servers, _broker) = cluster::from_arguments()?;
    let producer = Producer::builder(servers).build()?;
    let readings = producer.topic("readings").wait()?;
    let reading = Reading { sensor: 7, celsius: 21.5 };

    // A type that knows its own encoding; serde; and a closure, which suits an encoder such as prost's.
    let send_all = || -> Result<(), kafring::Error> {
        readings.try_send(Record::new(&reading).key(reading.sensor))?;
        readings.try_send(Record::new(Json(&reading)).key(reading.sensor))?;
        readings.try_send(Record::in_place(12, |out| reading.write_to(out)).key(reading.sensor))?;
        Ok(())
    };
    send_all()?;

    // A wrong length fails that send alone. The records around it are delivered.
    if let Err(refused) = readings.try_send(Record::in_place(16, |out| reading.write_to(out)).key(reading.sensor)) {
        println!("refused: {refused}");
    }

    producer.close(Duration::from_secs(10)).wait()?;
    println!("delivered {}", producer.metrics().total().records_delivered);
    Ok(())
}
