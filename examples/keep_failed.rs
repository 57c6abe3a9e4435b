//! Keeps the records that could not be delivered, here by sending them to another topic.
//!
//! ```text
//! cargo run --example keep_failed [BOOTSTRAP_SERVERS]
//! ```

mod cluster;

use std::sync::mpsc;
use std::time::Duration;

use kafring::broker::{Api, Fault};
use kafring::{ErrorCode, Header, Producer, Record};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (servers, broker) = cluster::from_arguments()?;
    // The callback holds up its shard, so it only hands the records on.
    let (keep, kept) = mpsc::channel();
    let producer = Producer::builder(servers)
        .on_delivery(move |report| {
            if let Err(error) = report.outcome() {
                let _ = keep.send((report.failed_records(), error.to_string()));
            }
        })
        .build()?;
    let (orders, dead_letters) = (producer.topic("orders").wait()?, producer.topic("orders.failed").wait()?);

    if let Some(broker) = &broker {
        broker.inject(Api::Produce, Fault::Error(ErrorCode::TOPIC_AUTHORIZATION_FAILED.number()), 1);
    }
    for event in ["placed", "paid", "shipped"] {
        orders.try_send(Record::new(event).key("order-17"))?;
    }
    if let Err(error) = producer.flush().wait() {
        println!("{error}");
    }

    // The reason starts with "possibly written" if the record may be in the first topic as well.
    for (records, reason) in kept.try_iter().collect::<Vec<_>>() {
        for failed in records {
            let headers = [failed.borrowed_headers(), vec![Header::new("reason", &reason)]].concat();
            let record = Record::new(&failed.value).key(&failed.key).headers(&headers).timestamp(failed.timestamp);
            dead_letters.send(record).wait().map_err(kafring::Error::from)?;
        }
    }

    producer.close(Duration::from_secs(10)).wait()?;
    println!("delivered {}", producer.metrics().total().records_delivered);
    Ok(())
}
