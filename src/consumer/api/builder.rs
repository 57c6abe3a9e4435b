//! The consumer's settings, as typed methods.

use std::time::Duration;

use super::Consumer;
use super::assembly::Assembly;
use crate::client::settings::{DURATION_MAX, Sasl, Tls, setters};
use crate::consumer::error::Error;
use crate::consumer::settings::{Assignor, ConsumerSettings, GroupProtocol, Isolation, OffsetReset};
use crate::runtime::{Idle, IoDriver, Runtime, UnstartedShard, choose_driver, start_shards};

/// A consumer's settings. Each method names the Kafka setting that it stands for; `docs/consumer.md` has the defaults,
/// and the rarer settings, which [`properties`](Self::properties) takes.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(crate) settings: ConsumerSettings,
}

impl Builder {
    setters! {
        /// `client.id`: the name by which brokers log this consumer and apply quotas.
        client_id(id: impl Into<String>) => client.connection.client_id = id.into();
        /// `client.rack`: lets a leader send this consumer to a replica in the same rack.
        rack(rack: impl Into<String>) => rack = Some(rack.into());
        /// `cores`: pins a shard to each of these cores. Without it, shards are not pinned.
        cores(cores: impl IntoIterator<Item = usize>) => runtime.cores = cores.into_iter().collect();
        /// `shards`: how many threads fetch, check and decompress.
        shards(count: usize) => runtime.shards = Some(count);
        /// `idle.policy`: what a shard does when it has no work.
        idle(idle: Idle) => runtime.idle = idle;
        /// `io.driver`: how shards reach their sockets.
        io_driver(driver: IoDriver) => runtime.io_driver = driver;
        /// `default.api.timeout.ms`: how long a commit or a question to the cluster may take.
        api_timeout(timeout: Duration) => api_timeout = timeout.min(DURATION_MAX);

        /// `isolation.level`: which records of transactions are read.
        isolation(isolation: Isolation) => isolation = isolation;
        /// `auto.offset.reset`: where to go without a committed offset, or from one that is out of range.
        offset_reset(reset: OffsetReset) => offset_reset = reset;
        /// `enable.partition.eof`: whether [`Event::End`](super::Event::End) is reported.
        report_ends(enabled: bool) => reports_ends = enabled;
        /// `max.poll.records`: the most records in one batch. Set it if a record takes you long.
        max_poll_records(count: usize) => max_poll_records = Some(count);
        /// `fetch.min.bytes`: how much a broker waits for before it answers.
        fetch_min_bytes(bytes: usize) => fetch_min_bytes = bytes;
        /// `fetch.max.wait.ms`: how long it waits for that.
        fetch_max_wait(wait: Duration) => fetch_max_wait = wait.min(DURATION_MAX);
        /// `fetch.buffer.bytes`: the memory for all records that are fetched and not yet dropped.
        buffer_bytes(bytes: usize) => buffer_bytes = bytes;

        /// `group.id`: the group whose offsets are used, and which a subscription joins.
        group_id(id: impl Into<String>) => group_id = Some(id.into());
        /// `group.instance.id`: makes the member static, so that it gets its partitions back after a restart.
        instance_id(id: impl Into<String>) => instance_id = Some(id.into());
        /// `group.protocol`: how the group shares out its partitions.
        group_protocol(protocol: GroupProtocol) => protocol = protocol;
        /// `partition.assignment.strategy`: the assignors of a classic group, by preference.
        assignors(assignors: impl IntoIterator<Item = Assignor>) => assignors = assignors.into_iter().collect();
        /// `session.timeout.ms`: how long the group waits for a member that has gone silent.
        session_timeout(timeout: Duration) => session_timeout = timeout.min(DURATION_MAX);
        /// `heartbeat.interval.ms`: how often a classic member shows that it is alive, and hears of a rebalance.
        heartbeat_interval(interval: Duration) => heartbeat_interval = interval.min(DURATION_MAX);
        /// `max.poll.interval.ms`: how long you may take between two polls before the member leaves its group.
        max_poll_interval(interval: Duration) => max_poll_interval = interval.min(DURATION_MAX);
        /// `enable.auto.commit`: whether a batch counts as processed, and is committed in time, once you poll again.
        auto_commit(enabled: bool) => auto_commit = enabled;
    }

    /// Encrypts every connection. This replaces all `ssl.*` settings so far, and adds TLS to `security.protocol`.
    pub fn tls(mut self, tls: Tls) -> Self {
        self.settings.client.security.use_tls(tls);
        self
    }

    /// Authenticates every connection. This replaces the credentials so far, and adds SASL to `security.protocol`.
    pub fn sasl(mut self, sasl: Sasl) -> Self {
        self.settings.client.security.use_sasl(sasl);
        self
    }

    /// Checks the settings, reserves `fetch.buffer.bytes` and starts the threads. No broker is contacted yet.
    pub fn build(self) -> Result<Consumer, Error> {
        let (consumer, shards) = self.start_control()?;
        start_shards(shards)?;
        Ok(consumer)
    }

    pub(crate) fn start_control(mut self) -> Result<(Consumer, Vec<UnstartedShard>), Error> {
        self.settings.validate()?;
        self.settings.runtime.io_driver = choose_driver(self.settings.runtime.io_driver)?;
        let runtime = Runtime::new(&self.settings.runtime)?;
        let Assembly { consumer, control, shards } =
            Assembly::new(self.settings, &runtime.doorbells(), fastrand::Rng::new())?;
        Ok((consumer, runtime.start(control, shards)?))
    }
}
