//! A Tokio service that puts each request's body in Kafka, pushes back when Kafka is slow, and stops without loss.
//!
//! ```text
//! cargo run --example http_service [BOOTSTRAP_SERVERS]
//! curl --data paid URL/orders/17
//! curl URL/metrics
//! ```

mod cluster;

use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use kafring::{Error, Producer, Record, Topic};
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

type Refusal = (StatusCode, String);

async fn accept(State(orders): State<Topic>, Path(order): Path<String>, body: Bytes) -> Result<String, Refusal> {
    // If the client hangs up, this future is dropped. Before `send` is done, that sends nothing.
    let delivery = orders.send(Record::new(body).key(order)).await.map_err(|refused| match refused.error {
        Error::RecordTooLarge { .. } => (StatusCode::PAYLOAD_TOO_LARGE, refused.to_string()),
        _ => (StatusCode::SERVICE_UNAVAILABLE, refused.to_string()),
    })?;
    match delivery.await {
        Ok(receipt) => Ok(format!("partition {}, offset {}\n", receipt.partition, receipt.offset.unwrap_or(-1))),
        Err(error) if error.possibly_written() => Err((StatusCode::GATEWAY_TIMEOUT, error.to_string())),
        Err(error) => Err((StatusCode::SERVICE_UNAVAILABLE, error.to_string())),
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (servers, _broker) = cluster::from_arguments()?;
    // These two bound how long a request can take: first to find memory, then to be acknowledged.
    let producer = Producer::builder(servers)
        .max_block(Duration::from_secs(2))
        .delivery_timeout(Duration::from_secs(10))
        .build()?;
    let (prometheus, observed) = (PrometheusBuilder::new().install_recorder()?, producer.clone());
    let scrape = move || async move {
        observed.metrics().publish();
        prometheus.render()
    };
    let routes = Router::new()
        .route("/orders/{order}", post(accept))
        .route("/metrics", get(scrape))
        .with_state(producer.topic("orders").await?);

    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let stop = async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", listener.local_addr()?);
    axum::serve(listener, routes).with_graceful_shutdown(stop).await?;

    producer.close(Duration::from_secs(10)).await?;
    println!("delivered {}", producer.metrics().total().records_delivered);
    Ok(())
}
