//! Shards on users' own event loops.

use std::fmt;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Instant;

use super::producer::ProducerShared;
use super::{Builder, Producer};
use crate::producer::error::Error;
use crate::runtime::process::Process;
use crate::runtime::{PolledLoop, UnstartedShard};

impl Builder {
    /// Builds a producer whose [`shards`](Self::shards) run on event loops of your own, and have no threads. `cores`
    /// pins none of them, and `idle.policy` is up to your loop.
    ///
    /// Start every shard before you send: until it gets turns, nothing that it has accepted is sent or times out.
    ///
    /// ```
    /// # fn example(servers: &str, is_done: impl Fn() -> bool) -> Result<(), kafring::Error> {
    /// let (producer, mut shards) = kafring::Producer::builder(servers).build_polled()?;
    /// let mut shard = shards.remove(0).start()?;
    /// let ticks = shard.run_until(producer.topic("ticks"))??;
    /// while !is_done() {
    ///     ticks.try_send(kafring::Record::new("tick"))?;
    ///     shard.turn()?;
    /// }
    /// shard.run_until(producer.close(std::time::Duration::from_secs(5)))?
    /// # }
    /// ```
    pub fn build_polled(mut self) -> Result<(Producer, Vec<PolledShard>), Error> {
        self.settings.runtime.is_polled = true;
        let (producer, shards) = self.start_control()?;
        let (shared, rings) = (&producer.shared, Arc::default());
        let polled = |shard| {
            let (producer, rings) = (Arc::downgrade(shared), Arc::clone(&rings));
            PolledShard { shard, producer, rings, process: shared.process }
        };
        let shards = shards.into_iter().map(polled).collect();
        Ok((producer, shards))
    }
}

/// One shard of a producer or a consumer, on its way to the thread of your event loop. See [`Builder::build_polled`].
///
/// Dropping it fails the shard's records and closes the producer.
pub struct PolledShard {
    shard: UnstartedShard,
    producer: Weak<ProducerShared>,
    /// How many of the producer's shards have started on io_uring.
    rings: Arc<AtomicUsize>,
    process: Process,
}

impl PolledShard {
    /// For a consumer's shard.
    pub(crate) fn without_producer(shard: UnstartedShard) -> Self {
        Self { shard, producer: Weak::new(), rings: Arc::default(), process: Process::current() }
    }

    /// Makes this thread the shard's, and backs its memory from here, so pin the thread first. Once every shard has
    /// started, [`Producer::io_driver`] says what they use.
    pub fn start(self) -> Result<ShardLoop, Error> {
        if self.process.is_left_behind() {
            std::mem::forget(self);
            return Err(Error::Forked);
        }
        let started = PolledLoop::start(self.shard)?;
        if let Some(producer) = self.producer.upgrade().filter(|_| started.has_ring)
            && self.rings.fetch_add(1, Ordering::Relaxed) + 1 == producer.shards.len()
        {
            let _ = producer.spawners.set(Vec::new());
        }
        Ok(ShardLoop(started))
    }
}

impl fmt::Debug for PolledShard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PolledShard").field(&self.shard.id.index).finish()
    }
}

/// A [`PolledShard`] on the thread that runs it, which it cannot leave.
///
/// A busy loop only calls [`turn`](Self::turn). One that sleeps then asks for the [`deadline`](Self::deadline), and
/// waits until that has come or the descriptor is readable, by level or by edge. Never read the descriptor yourself.
///
/// While the shard runs, `wait()` on this thread fails with [`Error::WouldDeadlock`], and records without a key stay on
/// its partitions. Dropping it before it has ended fails its records and closes the producer.
pub struct ShardLoop(PolledLoop);

impl ShardLoop {
    /// Sends what is due, takes in replies and gives records their outcomes. It never waits, and on io_uring makes no
    /// system call if there is nothing to do.
    ///
    /// Returns whether the shard still runs. Once the producer has closed it does not, and needs no more turns. After
    /// an error it has ended too, as if it had been dropped.
    pub fn turn(&mut self) -> Result<bool, Error> {
        self.check_process()?;
        Ok(self.0.turn()?)
    }

    /// When the next turn is due, which may be now. Ask after the last turn and just before you sleep: only from this
    /// call until the next turn does a send make the descriptor readable, and pay a system call for that.
    pub fn deadline(&mut self) -> Instant {
        if self.check_process().is_ok() { self.0.deadline().into() } else { Instant::now() }
    }

    /// Blocks this thread until `future` is done, and runs the shard meanwhile: for opening topics before your loop
    /// starts, and for the flush or the close after it. No other shard gets a turn, even if it is on this thread.
    ///
    /// It fails as [`turn`](Self::turn) does.
    pub fn run_until<F: IntoFuture>(&mut self, future: F) -> Result<F::Output, Error> {
        self.check_process()?;
        Ok(self.0.run_until(future.into_future())?)
    }

    fn check_process(&self) -> Result<(), Error> {
        if self.0.process.is_left_behind() { Err(Error::Forked) } else { Ok(()) }
    }
}

/// It stays the same, and open, until the `ShardLoop` is dropped.
impl AsFd for ShardLoop {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for ShardLoop {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl fmt::Debug for ShardLoop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShardLoop").field("descriptor", &self.as_raw_fd()).finish_non_exhaustive()
    }
}
