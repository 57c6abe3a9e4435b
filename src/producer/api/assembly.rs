//! Makes a producer's parts and wires them together, without starting anything.

use std::sync::{Arc, Mutex, OnceLock};

use super::producer::ProducerShared;
use super::{Builder, Producer};
use crate::accumulator::Pool;
use crate::client::Connector;
use crate::producer::control::Control;
use crate::producer::error::Error;
use crate::producer::message::ShardHandle;
use crate::producer::send::Partitioning;
use crate::producer::shard::Shard;
use crate::runtime::clock::WallClock;
use crate::runtime::process::Process;
use crate::runtime::sync::{Doorbell, Mailbox, Signal};
use crate::runtime::{MakeMachine, RuntimeError};

pub(crate) struct Assembly {
    pub producer: Producer,
    pub control: MakeMachine,
    pub shards: Vec<MakeMachine>,
}

impl Assembly {
    /// The settings must be valid. `doorbells` are the control thread's, then each shard's. All randomness comes from
    /// `rng`.
    pub fn new(
        builder: Builder,
        runtime: u64,
        doorbells: &[Arc<Doorbell>],
        clock: WallClock,
        mut rng: fastrand::Rng,
    ) -> Result<Self, Error> {
        let Builder { settings, partitioner, on_delivery } = builder;
        let (bootstrap, connector) = (settings.client.bootstrap_addresses()?, Connector::new(&settings.client)?);
        let has_warned_of_memory = Arc::default();
        let handle = |doorbell: &Arc<Doorbell>| {
            let pool = Pool::new(settings.memory_per_shard(), doorbell.clone());
            let pool = Arc::new(pool.map_err(RuntimeError::system("allocate buffer.memory"))?);
            let (mailbox, has_warned_of_memory) = (Mailbox::new(doorbell.clone()), Arc::clone(&has_warned_of_memory));
            Ok(Arc::new(ShardHandle { mailbox, pool, metrics: Default::default(), has_warned_of_memory }))
        };
        let shared = ProducerShared {
            partitioning: Partitioning::new(partitioner, settings.key_hash, settings.keyless, runtime),
            shards: doorbells[1..].iter().map(handle).collect::<Result<_, Error>>()?,
            control: Arc::new(Mailbox::new(doorbells[0].clone())),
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
            let (handle, on_delivery) = (handle.clone(), on_delivery.clone());
            Box::new(move || Box::new(Shard::new(settings, connector, handle, control, on_delivery, clock, rng)))
        };
        let shards = shared.shards.iter().map(shard).collect();
        let ((settings, connector, mailbox), handles, closed) = (parts(), shared.shards.clone(), shared.closed.clone());
        let control: MakeMachine =
            Box::new(move || Box::new(Control::new(settings, connector, bootstrap, mailbox, handles, closed, rng)));
        Ok(Self { producer: Producer { shared: Arc::new(shared) }, control, shards })
    }
}
