//! The producer's settings, as typed methods.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Producer;
use super::assembly::Assembly;
use crate::config::{Acks, Compression, Config, ConfigError, Idle, IoDriver, KeyHash, Keyless, Properties};
use crate::error::Error;
use crate::handoff::Mailbox;
use crate::partition::Partitioner;
use crate::runtime::context::Place;
use crate::runtime::{self, Bell, Errands, ShardHost};
use crate::shard::{Callback, Report};

/// A producer's settings. Each method names the Kafka setting that it stands for; `docs/configuration.md` has the
/// defaults, and the rarer settings, which [`properties`](Self::properties) takes.
#[derive(Clone)]
#[must_use]
pub struct Builder {
    pub(crate) config: Config,
    pub(super) partitioner: Option<Arc<dyn Partitioner>>,
    pub(super) on_delivery: Option<Callback>,
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($value:ident: $type:ty) => $field:ident = $stored:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $value: $type) -> Self {
            self.config.$field = $stored;
            self
        }
    )*};
}

impl Builder {
    pub(super) fn new(bootstrap_servers: String) -> Self {
        Self { config: Config::new(bootstrap_servers), partitioner: None, on_delivery: None }
    }

    setters! {
        /// `client.id`: the name by which brokers log this producer and apply quotas.
        client_id(id: impl Into<String>) => client_id = id.into();
        /// `cores`: pins a shard to each of these cores. Without it, shards are not pinned.
        cores(cores: impl IntoIterator<Item = usize>) => cores = cores.into_iter().collect();
        /// `shards`: how many there are. If there are more than cores, they take the cores in turn.
        shards(count: usize) => shards = Some(count);
        /// `idle.policy`: what a shard does when it has no work. One that hosts tasks leaves that to its executor.
        idle(idle: Idle) => idle = idle;
        /// `io.driver`: how shards reach their sockets.
        io_driver(driver: IoDriver) => io_driver = driver;
        /// `zero.copy.send`: lets the network card read large requests from the slabs, with io_uring on Linux 6.1 or later.
        zero_copy_send(enabled: bool) => zero_copy_send = enabled;
        /// `connections.per.broker`: how many each shard has. A broker serves one request at a time on each.
        connections_per_broker(count: usize) => connections_per_broker = count;
        /// `acks`: who must have a batch before it counts as delivered.
        acks(acks: Acks) => acks = acks;
        /// `enable.idempotence`: whether brokers can recognise a retry. It is on unless another setting rules it out.
        idempotence(enabled: bool) => idempotence = Some(enabled);
        /// `transactional.id`: the name under which this producer runs [transactions](Producer::begin), and only those.
        transactional_id(id: impl Into<String>) => transactional_id = Some(id.into());
        /// `transaction.timeout.ms`: how long after its first record or offset a transaction must have ended.
        transaction_timeout(timeout: Duration) => transaction_timeout = timeout;
        /// `max.in.flight.requests.per.connection`. Without idempotence, each partition is in one of them at most.
        max_in_flight(requests: usize) => max_in_flight = requests;
        /// `retries`: how often a batch is sent again. It is better to let the delivery timeout decide.
        retries(count: u32) => retries = count;
        /// `request.timeout.ms`: how long a broker may take to answer before its connection is given up.
        request_timeout(timeout: Duration) => request_timeout = timeout;
        /// `delivery.timeout.ms`: how long after a batch's first record all of its records have an outcome.
        delivery_timeout(timeout: Duration) => delivery_timeout = timeout;
        /// `batch.size`: the most bytes of records in one batch, before compression. A larger record goes alone.
        /// A quarter of a shard's share of `buffer.memory` caps it.
        batch_size(bytes: usize) => batch_size = bytes;
        /// `linger.ms`: the longest that a batch waits for more records when it could be sent.
        linger(linger: Duration) => linger = linger;
        /// `max.request.size`: the most bytes in one request, and so in one record.
        max_request_size(bytes: usize) => max_request_size = Some(bytes);
        /// `buffer.memory`: the memory for all records that have no outcome yet. The shards share it equally.
        buffer_memory(bytes: usize) => buffer_memory = bytes;
        /// `max.block.ms`: how long [`Topic::send`](crate::Topic::send) waits for memory, and [`Producer::topic`] for a broker.
        max_block(timeout: Duration) => max_block = timeout;
        /// `compression.type`, and its level.
        compression(compression: Compression) => compression = compression;
        /// How a record's key picks its partition.
        key_hash(hash: KeyHash) => key_hash = hash;
        /// How a record without a key picks its partition.
        keyless(choice: Keyless) => keyless = choice;
    }

    /// Compresses one topic differently from the others.
    pub fn topic_compression(mut self, topic: impl Into<String>, compression: Compression) -> Self {
        self.config.topic_compression.insert(topic.into(), compression);
        self
    }

    /// Lets `partitioner` place each record that names no partition.
    pub fn partitioner(mut self, partitioner: impl Partitioner) -> Self {
        self.partitioner = Some(Arc::new(partitioner));
        self
    }

    /// Calls `callback` with the outcome of each batch, before any flush or [`Delivery`](crate::Delivery) hears of it.
    ///
    /// It runs on the batch's shard, which sends nothing meanwhile, so keep it short. It may call `try_send`, and a panic
    /// in it does no harm. If it owns a [`Topic`](crate::Topic), only [`Producer::close`] ends the producer.
    pub fn on_delivery(mut self, callback: impl Fn(&Report<'_>) + Send + Sync + 'static) -> Self {
        self.on_delivery = Some(Arc::new(callback));
        self
    }

    /// Applies settings that go by Java's or librdkafka's names, over what has been set so far.
    pub fn properties(mut self, properties: &Properties) -> Result<Self, ConfigError> {
        self.config.apply(properties).map(|()| self)
    }

    /// Every setting with its value, a line each. Secrets are hidden.
    pub fn dump(&self) -> String {
        self.config.dump()
    }

    /// Checks the settings, allocates `buffer.memory` and starts the threads. No broker is contacted yet.
    pub fn build(self) -> Result<Producer, Error> {
        let (producer, hosts) = self.start_control()?;
        let tasks = hosts.iter().map(|host| host.tasks.clone()).collect();
        if runtime::start_shards(hosts)? {
            let _ = producer.core.tasks.set(tasks);
        }
        Ok(producer)
    }

    pub(super) fn start_control(mut self) -> Result<(Producer, Vec<ShardHost>), Error> {
        self.config.validate()?;
        self.config.io_driver = runtime::choose_driver(self.config.io_driver)?;
        let control_bell = Bell::new()?;
        let bells = (0..self.config.shard_count()).map(|_| Bell::new()).collect::<Result<Vec<_>, _>>()?;
        let doorbells = bells.iter().map(|bell| bell.doorbell.clone());
        let Assembly { producer, control, shards } =
            Assembly::new(self, control_bell.doorbell.clone(), doorbells, fastrand::Rng::new())?;

        let errands = Errands::new(&control_bell);
        let host = |(shard, (seed, bell)): (usize, (_, Bell))| ShardHost {
            seed: Some(seed),
            config: producer.core.config.clone(),
            place: Place { producer: producer.core.id, shard },
            tasks: Arc::new(Mailbox::new(bell.doorbell.clone())),
            errands: errands.clone(),
            bell,
        };
        let hosts = shards.into_iter().zip(bells).enumerate().map(host).collect();
        runtime::start_control(control, control_bell, errands)?;
        Ok((producer, hosts))
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("config", &self.config).finish_non_exhaustive()
    }
}
