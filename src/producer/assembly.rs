//! Makes a producer's parts and wires them together, without starting anything.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use super::{Builder, Producer};
use crate::accumulator::Pool;
use crate::config::{Address, Config};
use crate::error::Error;
use crate::handoff::{Doorbell, Mailbox, Signal};
use crate::message::{ShardPort, ToControl};
use crate::partition::Partitioner;
use crate::runtime::Task;
use crate::security::Keyring;
use crate::{control, shard};

/// What all of the user's handles share. No thread of the producer holds it, so it goes with the last handle.
pub(super) struct Core {
    /// Tells this producer's shards from those of others in the process.
    pub id: u64,
    pub config: Arc<Config>,
    pub keyring: Keyring,
    pub partitioner: Option<Arc<dyn Partitioner>>,
    pub control: Arc<Mailbox<ToControl>>,
    pub shards: Arc<[Arc<ShardPort>]>,
    pub closed: Arc<Signal<Result<(), Error>>>,
    /// One for each shard, if they have executors.
    pub tasks: OnceLock<Vec<Arc<Mailbox<Task>>>>,
}

impl Drop for Core {
    fn drop(&mut self) {
        self.control.post(ToControl::Close(self.config.delivery_timeout));
    }
}

pub(crate) struct Assembly {
    pub producer: Producer,
    pub control: control::Seed,
    pub shards: Vec<shard::Seed>,
}

impl Assembly {
    /// The builder's settings must be valid, with a doorbell for each of their shards. All randomness comes from `rng`.
    pub fn new(
        Builder { config, partitioner, on_delivery }: Builder,
        control_doorbell: Arc<Doorbell>,
        shard_doorbells: impl Iterator<Item = Arc<Doorbell>>,
        mut rng: fastrand::Rng,
    ) -> Result<Self, Error> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let seeds = Address::parse_list(&config.bootstrap_servers)?;
        let keyring = Keyring::new(&config)?;
        let config = Arc::new(config);
        let port = |doorbell: Arc<Doorbell>| {
            let pool = Pool::new(config.memory_per_shard(), doorbell.clone())
                .map_err(Error::system("allocate buffer.memory"))?;
            Ok(Arc::new(ShardPort {
                mailbox: Mailbox::new(doorbell),
                pool: Arc::new(pool),
                meters: Default::default(),
            }))
        };
        let ports: Arc<[_]> = shard_doorbells.map(port).collect::<Result<_, Error>>()?;
        let (mailbox, closed) = (Arc::new(Mailbox::new(control_doorbell)), Signal::new());

        let shard = |port: &Arc<ShardPort>| shard::Seed {
            config: config.clone(),
            keyring: keyring.clone(),
            port: port.clone(),
            control: mailbox.clone(),
            on_delivery: on_delivery.clone(),
            rng: rng.fork(),
        };
        let shards = ports.iter().map(shard).collect();
        let core = Core {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            config: config.clone(),
            keyring: keyring.clone(),
            partitioner,
            control: mailbox.clone(),
            shards: ports.clone(),
            closed: closed.clone(),
            tasks: OnceLock::new(),
        };
        let control = control::Seed { config, keyring, seeds, mailbox, shards: ports, closed, rng };
        Ok(Self { producer: Producer { core: Arc::new(core) }, control, shards })
    }
}
