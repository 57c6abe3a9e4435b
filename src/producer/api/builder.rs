//! The producer's settings, as typed methods.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::Producer;
use super::assembly::Assembly;
use crate::client::settings::{DURATION_MAX, Sasl, Tls, setters};
use crate::producer::error::Error;
use crate::producer::partitioner::{KeyHash, Keyless, Partitioner};
use crate::producer::settings::{ProducerSettings, SpoolMode, TopicSettings};
use crate::producer::shard::{Callback, Report};
use crate::protocol::batch::Compression;
use crate::protocol::produce::Acks;
use crate::runtime::clock::WallClock;
use crate::runtime::{Idle, IoDriver, Runtime, UnstartedShard, Worker, choose_driver, start_shards};
use crate::spool::Disk;

/// A producer's settings. Each method names the Kafka setting that it stands for; `docs/configuration.md` has the
/// defaults, and the rarer settings, which [`properties`](Self::properties) takes.
#[derive(Clone)]
#[must_use]
pub struct Builder {
    pub(crate) settings: ProducerSettings,
    pub(super) partitioner: Option<Arc<dyn Partitioner>>,
    pub(super) on_delivery: Option<Callback>,
}

impl Builder {
    pub(super) fn new(bootstrap_servers: String) -> Self {
        Self { settings: ProducerSettings::new(bootstrap_servers), partitioner: None, on_delivery: None }
    }

    setters! {
        /// `client.id`: the name by which brokers log this producer and apply quotas.
        client_id(id: impl Into<String>) => client.connection.client_id = id.into();
        /// `cores`: pins a shard to each of these cores. Without it, shards are not pinned.
        cores(cores: impl IntoIterator<Item = usize>) => runtime.cores = cores.into_iter().collect();
        /// `shards`: how many there are. If there are more than cores, they take the cores in turn.
        shards(count: usize) => runtime.shards = Some(count);
        /// `control.cores`: where the producer's other threads run.
        control_cores(cores: impl IntoIterator<Item = usize>) => runtime.control_cores = cores.into_iter().collect();
        /// `idle.policy`: what a shard does when it has no work. One that hosts tasks leaves that to its executor.
        idle(idle: Idle) => runtime.idle = idle;
        /// `io.driver`: how shards reach their sockets.
        io_driver(driver: IoDriver) => runtime.io_driver = driver;
        /// `zero.copy.send`: by default large requests are spliced from the slabs to the socket, on Linux 6.5 or
        /// later. `true` prefers io_uring's zero-copy sends, and `false` has the kernel copy every request.
        zero_copy_send(enabled: bool) => runtime.zero_copy_send = Some(enabled);
        /// `connections.per.broker`: how many each shard has. A broker serves one request at a time on each.
        connections_per_broker(count: usize) => connections_per_broker = count;
        /// `acks`: who must have a batch before it counts as delivered.
        acks(acks: Acks) => acks = acks;
        /// `enable.idempotence`: whether brokers can recognise a retry. It is on unless another setting rules it out.
        idempotence(enabled: bool) => idempotence = Some(enabled);
        /// `transactional.id`: the name under which this producer runs [transactions](Producer::begin), and only those.
        transactional_id(id: impl Into<String>) => transactional_id = Some(id.into());
        /// `transaction.timeout.ms`: how long after its first record or offset a transaction must have ended.
        transaction_timeout(timeout: Duration) => transaction_timeout = timeout.min(DURATION_MAX);
        /// `transaction.abort.on.refusal`: whether a send that is refused keeps its transaction from committing.
        abort_on_refusal(enabled: bool) => aborts_on_refusal = enabled;
        /// `default.api.timeout.ms`: how long [`Producer::topic`] and a transaction's calls wait for the cluster.
        api_timeout(timeout: Duration) => api_timeout = Some(timeout.min(DURATION_MAX));
        /// `max.in.flight.requests.per.partition`. Without idempotence it is 1 unless you raise it, since with more a
        /// retry can reorder records. With idempotence it is 5 at most.
        max_in_flight_per_partition(requests: usize) => partition_in_flight = Some(requests);
        /// `max.in.flight.requests.per.connection`.
        max_in_flight(requests: usize) => client.connection.max_in_flight = requests;
        /// `retries`: how often a batch is sent again. It is better to let the delivery timeout decide.
        retries(count: u32) => retries = count;
        /// `request.timeout.ms`: how long a broker may take to answer before its connection is given up.
        request_timeout(timeout: Duration) => client.connection.request_timeout = timeout.min(DURATION_MAX);
        /// `delivery.timeout.ms`: how long after a batch's first record all of its records have an outcome.
        delivery_timeout(timeout: Duration) => delivery_timeout = timeout.min(DURATION_MAX);
        /// `record.deadline.ms`: the [deadline](crate::Record::deadline) of each record that has none of its own.
        /// Zero for none.
        deadline(deadline: Duration) => deadline = deadline.min(DURATION_MAX);
        /// `enable.gapless.guarantee`: once a record fails, so do all later ones in its partition, until you
        /// [resume](crate::Topic::resume) that. It needs idempotence, and allows each partition one batch in flight.
        gapless(enabled: bool) => is_gapless = enabled;
        /// `batch.size`: the most bytes of records in one batch, before compression. A larger record goes alone.
        /// A quarter of a shard's share of `buffer.memory` caps it.
        batch_size(bytes: usize) => batch_size = bytes;
        /// `linger.ms`: the longest that a batch waits for more records when it could be sent. A twelfth of
        /// `delivery.timeout.ms` caps it.
        linger(linger: Duration) => linger = linger.min(DURATION_MAX);
        /// `latency.budget.ms`: in place of `linger.ms`, the time from send to acknowledgement that 99 records in 100
        /// should stay within. Batches linger as long as that allows, and not at all if it cannot be met. Zero for
        /// none.
        latency_budget(budget: Duration) => latency_budget = budget.min(DURATION_MAX);
        /// `max.request.size`: the most bytes in one request, and so in one record.
        max_request_size(bytes: usize) => max_request_size = Some(bytes);
        /// `buffer.memory`: the memory for all records that have no outcome yet. The shards share it equally.
        buffer_memory(bytes: usize) => buffer_memory = bytes;
        /// `buffer.memory.resident`: whether all of that memory is backed from the start, so that no send takes a page
        /// fault. If not, only the part that has been used costs anything, which is little while the brokers keep up.
        resident_memory(is_resident: bool) => is_memory_resident = is_resident;
        /// `max.backlog.bytes`: how many bytes of finished batches may queue on a shard for a broker that is
        /// answering, before `try_send` refuses and `send` waits. Zero for no limit. Senders that outrun their brokers
        /// then use less CPU and memory, and the batches of many busy partitions may leave before they are full.
        /// A broker that has stopped still gets its whole share of `buffer.memory`.
        max_backlog(bytes: usize) => max_backlog = bytes;
        /// `max.block.ms`: how long [`Topic::send`](crate::Topic::send) waits for memory.
        max_block(timeout: Duration) => max_block = timeout.min(DURATION_MAX);
        /// `compression.type`, and its level.
        compression(compression: Compression) => compression = compression;
        /// How a record's key picks its partition.
        key_hash(hash: KeyHash) => key_hash = hash;
        /// How a record without a key picks its partition.
        keyless(choice: Keyless) => keyless = choice;
        /// `spool.mode`: when batches go to the [spool](Self::spool).
        spool_mode(mode: SpoolMode) => spool.mode = Some(mode);
        /// `spool.max.age.ms`: how long after its batch's first record a spooled record fails. There is no limit unless
        /// you set one.
        spool_max_age(age: Duration) => spool.max_age = Some(age);
    }

    /// `spool.dir` and `spool.max.bytes`: keeps batches on disk while the cluster does not take them, and sends what an
    /// earlier producer has left there. It needs the `spool` feature. `docs/spool.md` has the guarantees.
    pub fn spool(mut self, directory: impl Into<PathBuf>, max_bytes: u64) -> Self {
        (self.settings.spool.directory, self.settings.spool.limit) = (Some(directory.into()), max_bytes as usize);
        self
    }

    /// Compresses one topic differently from the others.
    pub fn topic_compression(self, topic: impl Into<String>, compression: Compression) -> Self {
        self.topic_settings(topic, TopicSettings::new().compression(compression))
    }

    /// Gives one topic settings of its own, on top of any that it has.
    pub fn topic_settings(mut self, topic: impl Into<String>, settings: TopicSettings) -> Self {
        let own = self.settings.topics.entry(topic.into()).or_default();
        *own = settings.or(*own);
        self
    }

    /// Lets `partitioner` place each record that names no partition.
    pub fn partitioner(mut self, partitioner: impl Partitioner) -> Self {
        self.partitioner = Some(Arc::new(partitioner));
        self
    }

    /// Calls `callback` with the outcome of each batch, before any flush or [`Delivery`](crate::Delivery) hears of it.
    ///
    /// It runs on the batch's shard, which sends nothing meanwhile, so keep it short. It may call `try_send`, and a
    /// panic in it does no harm. If it owns a [`Topic`](crate::Topic), only [`Producer::close`] ends the producer.
    /// On io_uring, a system call that waits in it can be interrupted (`EINTR`) by a broker's reply.
    pub fn on_delivery(mut self, callback: impl Fn(&Report<'_>) + Send + Sync + 'static) -> Self {
        self.on_delivery = Some(Arc::new(callback));
        self
    }

    /// Encrypts every connection. This replaces all `ssl.*` settings so far, and adds TLS to `security.protocol`.
    pub fn tls(mut self, tls: Tls) -> Self {
        self.settings.client.security.use_tls(tls);
        self
    }

    /// Authenticates every connection. This replaces the mechanism and the credentials set so far, and adds SASL to
    /// `security.protocol`.
    pub fn sasl(mut self, sasl: Sasl) -> Self {
        self.settings.client.security.use_sasl(sasl);
        self
    }

    /// Checks the settings, allocates `buffer.memory`, opens the spool and starts the threads. No broker is contacted
    /// yet.
    pub fn build(self) -> Result<Producer, Error> {
        let (producer, shards) = self.start_control()?;
        let spawners = shards.iter().map(UnstartedShard::spawner).collect();
        if start_shards(shards)? {
            let _ = producer.shared.spawners.set(spawners);
        }
        Ok(producer)
    }

    pub(super) fn start_control(mut self) -> Result<(Producer, Vec<UnstartedShard>), Error> {
        self.settings.validate()?;
        self.settings.runtime.io_driver = choose_driver(self.settings.runtime.io_driver)?;
        let runtime = Runtime::new(&self.settings.runtime)?;
        let disk = self.lock_spool()?;
        let worker = disk.as_ref().map(|_| Worker::new(&self.settings.runtime)).transpose()?;
        let spool = disk.zip(worker.as_ref().map(Worker::doorbell));
        let Assembly { producer, control, shards, spooler } =
            Assembly::new(self, runtime.id, &runtime.doorbells(), spool, WallClock::now(), fastrand::Rng::new())?;
        let shards = runtime.start(control, shards)?;
        if let Some((worker, spooler)) = worker.zip(spooler) {
            worker.start("kafring-spool", spooler)?;
        }
        Ok((producer, shards))
    }

    fn lock_spool(&self) -> Result<Option<Box<dyn Disk>>, Error> {
        #[cfg(feature = "spool")]
        if let Some(directory) = &self.settings.spool.directory {
            return Ok(Some(Box::new(crate::spool::Files::lock(directory)?)));
        }
        Ok(None)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("config", &self.settings).finish_non_exhaustive()
    }
}
