//! Makes a producer's parts and wires them together, without starting anything.

use std::sync::{Arc, Mutex, OnceLock};

use super::producer::ProducerShared;
use super::{Builder, Producer};
use crate::accumulator::{BacklogLimit, Pool, Reservations};
use crate::client::{Brokers, Connector};
use crate::producer::control::Control;
use crate::producer::error::Error;
use crate::producer::message::{Promise, ShardHandle, ToControl};
use crate::producer::metrics::Backlogs;
use crate::producer::outcome::OutcomeQueue;
use crate::producer::send::Partitioning;
use crate::producer::settings::{ProducerSettings, SpoolMode};
use crate::producer::shard::{Shard, UserCode};
use crate::producer::spooler::Spooler;
use crate::runtime::clock::WallClock;
use crate::runtime::process::Process;
use crate::runtime::sync::{Doorbell, Mailbox, Signal};
use crate::runtime::{MakeMachine, RuntimeError};
use crate::spool::{Disk, Store};

pub(crate) struct Assembly {
    pub producer: Producer,
    pub control: MakeMachine,
    pub shards: Vec<MakeMachine>,
    pub spooler: Option<MakeMachine>,
}

impl Assembly {
    /// The settings must be valid. `doorbells` are the control thread's, then each shard's. All randomness comes from
    /// `rng`. `spool` is a disk, and the doorbell of the thread that will use it.
    pub fn new(
        builder: Builder,
        runtime: u64,
        doorbells: &[Arc<Doorbell>],
        spool: Option<(Box<dyn Disk>, Arc<Doorbell>)>,
        clock: WallClock,
        mut rng: fastrand::Rng,
    ) -> Result<Self, Error> {
        let Builder { mut settings, partitioner, on_delivery } = builder;
        let (bootstrap, mut connector) = (settings.client.bootstrap_addresses()?, Connector::new(&settings.client)?);
        let (disk, doorbell) = spool.unzip();
        let store = disk.map(|disk| open_spool(disk, &mut settings, &mut connector)).transpose()?;
        let spooler = doorbell.map(|doorbell| Arc::new(Mailbox::new(doorbell)));
        let control = Arc::new(Mailbox::new(doorbells[0].clone()));
        let reopen = |name: &str| {
            let (promise, opened) = Promise::new();
            control.post(ToControl::OpenTopicNow(name.into(), promise));
            opened
        };
        let spooled_topics = store.iter().flat_map(Store::topics).map(reopen).collect();
        let has_warned_of_memory = Arc::default();
        let outcomes = Arc::new(OutcomeQueue::new(settings.runtime.shard_count(), settings.buffer_memory));
        let handle = |(index, doorbell): (usize, &Arc<Doorbell>)| {
            let pool = Pool::new(settings.memory_per_shard(), doorbell.clone());
            let mut pool = pool.map_err(RuntimeError::system("allocate buffer.memory"))?;
            pool.reservations = Reservations::of_bytes(settings.reservations().map(|(_, bytes)| bytes));
            pool.backlog_limit = (settings.max_backlog > 0).then(|| Box::new(BacklogLimit::new(settings.max_backlog)));
            Ok(Arc::new(ShardHandle {
                index,
                mailbox: Mailbox::new(doorbell.clone()),
                pool: Arc::new(pool),
                metrics: Default::default(),
                broker_metrics: Default::default(),
                backlogs: Backlogs::default(),
                spooler: spooler.clone(),
                outcomes: outcomes.clone(),
                has_warned_of_memory: Arc::clone(&has_warned_of_memory),
            }))
        };
        let shared = ProducerShared {
            partitioning: Partitioning::new(partitioner, settings.key_hash, settings.keyless, runtime),
            shards: doorbells[1..].iter().enumerate().map(handle).collect::<Result<_, Error>>()?,
            control,
            spooled_topics,
            status: Arc::default(),
            closed: Signal::new(),
            last_commit: Mutex::default(),
            spawners: OnceLock::new(),
            process: Process::current(),
            settings: Arc::new(settings),
            connector,
        };

        let parts = || (shared.settings.clone(), shared.connector.clone(), shared.control.clone());
        let shard = |handle: &Arc<ShardHandle>| -> MakeMachine {
            let ((settings, connector, control), rng) = (parts(), rng.fork());
            let handle = handle.clone();
            let user_code = UserCode { on_delivery: on_delivery.clone(), partitioning: shared.partitioning.clone() };
            Box::new(move || Box::new(Shard::new(settings, connector, handle, control, user_code, clock, rng)))
        };
        let shards = shared.shards.iter().map(shard).collect();
        let ((settings, connector, mailbox), handles, closed) = (parts(), shared.shards.clone(), shared.closed.clone());
        let status = shared.status.clone();
        let control: MakeMachine = Box::new(move || {
            let brokers = Brokers::new(bootstrap, connector, rng.fork());
            Box::new(Control::new(settings, brokers, mailbox, handles, status, closed, clock, rng))
        });
        let spooler = store.zip(spooler).map(|(store, mailbox)| -> MakeMachine {
            let ((settings, connector, control), shards, status) =
                (parts(), shared.shards.clone(), shared.status.clone());
            let limit = settings.spool.limit as u64;
            let spooler = Spooler {
                store: None,
                unsynced: Vec::new(),
                limit,
                mailbox,
                shards,
                control,
                connector,
                status,
                clock,
            };
            spooler.publish(&store);
            Box::new(move || Box::new(Spooler { store: Some(store), ..spooler }))
        });
        Ok(Self { producer: Producer { shared: Arc::new(shared) }, control, shards, spooler })
    }
}

/// What waits there is sent whatever its topic's settings are now, and only to the cluster that it was meant for.
fn open_spool(disk: Box<dyn Disk>, settings: &mut ProducerSettings, connector: &mut Connector) -> Result<Store, Error> {
    let store = Store::open(disk, settings.spool.limit as u64)?;
    for topic in store.topics() {
        if settings.policy_of(topic).spool_mode == SpoolMode::Off {
            settings.topics.entry(topic.into()).or_default().spool_mode = Some(SpoolMode::Overflow);
        }
    }
    settings.validate()?;
    connector.cluster_id.of_spool = store.cluster_id.as_deref().map(Arc::from);
    Ok(store)
}
