//! Pushes the client's metrics to the cluster, if its operator has subscribed to any (KIP-714).
//!
//! It only uses connections that are open and free, and nothing that goes wrong here is an error of the client's.

mod otlp;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::messages::{ApiKey, GetTelemetrySubscriptionsRequest, PushTelemetryRequest};
use uuid::Uuid;

use super::{Brokers, ConnectionError};
use crate::protocol::{ErrorCode, Malformed, Reply};
use crate::runtime::clock::WallClock;
use crate::runtime::{Instant, Io};

/// Until a broker names another.
const INTERVAL: Duration = Duration::from_secs(300);
const INTERVAL_MIN: Duration = Duration::from_millis(100);
/// How long the last push may hold up a close.
const LAST_PUSH_WAIT: Duration = Duration::from_millis(250);

/// One figure, by its name in KIP-714 without the client's prefix.
pub(crate) struct Reading {
    pub name: &'static str,
    /// The broker that it is about.
    pub node: Option<i32>,
    pub value: Value,
}

#[derive(Clone, Copy)]
pub(crate) enum Value {
    Gauge(f64),
    /// A count since the client began.
    Total(u64),
}

struct Subscription {
    id: i32,
    prefixes: Vec<String>,
    wants_deltas: bool,
}

enum Request {
    Subscribe(GetTelemetrySubscriptionsRequest),
    Push(PushTelemetryRequest),
}

pub(crate) struct Telemetry {
    /// Such as `org.apache.kafka.producer.`.
    prefix: &'static str,
    clock: WallClock,
    /// Nil until a broker has given one.
    instance: Uuid,
    subscription: Option<Subscription>,
    interval: Duration,
    /// When the next request is due. `None` once there will be no more.
    due: Option<Instant>,
    /// Until when the close waits for the last push.
    closing_until: Option<Instant>,
    /// The broker that was asked last. It is the one that knows this client.
    broker: usize,
    pushed_at: Instant,
    /// What the totals were then, by name and broker.
    totals: BTreeMap<(&'static str, Option<i32>), u64>,
}

impl Telemetry {
    pub fn new(prefix: &'static str, is_enabled: bool, clock: WallClock) -> Self {
        Self {
            prefix,
            clock,
            instance: Uuid::nil(),
            subscription: None,
            interval: INTERVAL,
            due: is_enabled.then_some(clock.instant),
            closing_until: None,
            broker: 0,
            pushed_at: clock.instant,
            totals: BTreeMap::new(),
        }
    }

    /// Sends what is due, and calls `read` only for a push. Returns when to call again, if no event comes first.
    pub fn poll(
        &mut self,
        brokers: &mut Brokers,
        read: impl FnOnce() -> Vec<Reading>,
        now: Instant,
        io: &mut Io,
    ) -> Result<Option<Instant>, ConnectionError> {
        if self.due.is_some_and(|due| due <= now)
            && let Some(broker) = brokers.free_with(ApiKey::PushTelemetry, self.broker)
        {
            self.broker = broker;
            let connections = brokers.connections_made();
            match self.next_request(read, connections, now) {
                Request::Subscribe(request) => brokers.connection(broker).request(&request, now, io)?,
                Request::Push(request) => brokers.connection(broker).request(&request, now, io)?,
            }
        }
        Ok(self.closing_until.or(self.due).filter(|at| now < *at))
    }

    /// Asks for a last push, the first time that it is called. Returns whether that is still worth waiting for.
    pub fn holds_up_close(&mut self, deadline: Instant, now: Instant) -> bool {
        if self.closing_until.is_none() {
            self.due = self.due.and(self.subscription.as_ref()).map(|_| now);
            self.closing_until = Some(self.due.map_or(now, |_| deadline.min(now + LAST_PUSH_WAIT)));
        }
        self.closing_until.is_some_and(|until| now < until)
    }

    pub fn handle_reply(&mut self, reply: Reply, rng: &mut fastrand::Rng, now: Instant) {
        if self.closing_until.is_some() {
            // Unless this answers the push before the last.
            self.closing_until = if self.due.is_none() { Some(now) } else { self.closing_until };
            return;
        }
        self.due = match self.read_reply(reply, rng) {
            Ok(Ok(share)) => Some(now + self.interval.mul_f64(share)),
            Ok(Err(code)) => {
                tracing::info!("pushing no more metrics, since the cluster answered {code}");
                None
            }
            Err(Malformed(reason)) => {
                tracing::info!("pushing no more metrics, since the cluster's reply is malformed: {reason}");
                None
            }
        };
    }

    /// After how many intervals the next request is due, or the error that ends them.
    fn read_reply(&mut self, reply: Reply, rng: &mut fastrand::Rng) -> Result<Result<f64, ErrorCode>, Malformed> {
        let code = if reply.key == ApiKey::PushTelemetry {
            reply.decode::<PushTelemetryRequest>()?.error_code
        } else {
            let answer = reply.decode::<GetTelemetrySubscriptionsRequest>()?;
            if answer.error_code == 0 {
                self.instance =
                    if answer.client_instance_id.is_nil() { self.instance } else { answer.client_instance_id };
                let millis = u64::try_from(answer.push_interval_ms).ok().filter(|&millis| millis > 0);
                self.interval = millis.map_or(INTERVAL, Duration::from_millis).max(INTERVAL_MIN);
                let prefixes: Vec<_> =
                    answer.requested_metrics.iter().map(|it| it.trim_end_matches('*').into()).collect();
                let (id, wants_deltas) = (answer.subscription_id, answer.delta_temporality);
                self.subscription = (!prefixes.is_empty()).then_some(Subscription { id, prefixes, wants_deltas });
                // At random, so that clients that started together do not push together.
                return Ok(Ok(if self.subscription.is_some() { 0.5 + rng.f64() } else { 1.0 }));
            }
            answer.error_code
        };
        Ok(match ErrorCode::new(code) {
            None => Ok(1.0),
            Some(ErrorCode::UNKNOWN_SUBSCRIPTION_ID | ErrorCode::UNSUPPORTED_COMPRESSION_TYPE) => {
                Ok(if self.subscription.take().is_some() { 0.0 } else { 1.0 })
            }
            Some(code) if code == ErrorCode::TELEMETRY_TOO_LARGE || code.is_retriable() => Ok(1.0),
            Some(code) => Err(code),
        })
    }

    fn next_request(&mut self, read: impl FnOnce() -> Vec<Reading>, connections: u64, now: Instant) -> Request {
        let is_last = self.closing_until.is_some();
        // The reply sets it again. This is for one that is lost.
        self.due = (!is_last).then_some(now + self.interval);
        let Some(Subscription { id, prefixes, wants_deltas }) = &self.subscription else {
            return Request::Subscribe(
                GetTelemetrySubscriptionsRequest::default().with_client_instance_id(self.instance),
            );
        };

        const CONNECTIONS: &str = "connection.creation.total";
        let made = connections - self.totals.get(&(CONNECTIONS, None)).unwrap_or(&0);
        let rate = made as f64 / (now - self.pushed_at).max(INTERVAL_MIN).as_secs_f64();
        let own = [(CONNECTIONS, Value::Total(connections)), ("connection.creation.rate", Value::Gauge(rate))];
        let own = own.map(|(name, value)| Reading { name, node: None, value });

        let unix_nanos =
            |at: Instant| self.clock.unix_millis as u64 * 1_000_000 + (at - self.clock.instant).as_nanos() as u64;
        let start = if *wants_deltas { self.pushed_at } else { self.clock.instant };
        let mut metrics = otlp::Metrics::new(unix_nanos(start), unix_nanos(now), *wants_deltas);
        for Reading { name, node, mut value } in own.into_iter().chain(read()) {
            if let Value::Total(total) = &mut value {
                let before = self.totals.insert((name, node), *total).filter(|_| *wants_deltas);
                *total = total.saturating_sub(before.unwrap_or(0));
            }
            let name = [self.prefix, name].concat();
            if prefixes.iter().any(|prefix| name.starts_with(prefix)) {
                metrics.add(&name, node, value);
            }
        }
        self.pushed_at = now;
        let request = PushTelemetryRequest::default().with_client_instance_id(self.instance).with_subscription_id(*id);
        Request::Push(request.with_terminating(is_last).with_metrics(metrics.finish().into()))
    }
}
