//! A shard's life on its thread, from touching its memory to answering for its last record.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Instant;

use super::context::{OnShard, Place};
use super::driver::Driver;
use super::epoll::Epoll;
use super::event_loop::EventLoop;
use super::ring::Ring;
use super::{Bell, Errands};
use crate::config::{Config, IoDriver};
use crate::error::Error;
use crate::handoff::Mailbox;
use crate::machine::Rest;
use crate::message::ShardPort;
use crate::shard::{Seed, Shard};

/// Makes a user's future on the shard's thread, so that the future itself need not be `Send`.
pub(crate) type Task = Box<dyn FnOnce() -> Pin<Box<dyn Future<Output = ()>>> + Send>;

/// A shard that has not started. If it never does, dropping this tells the rest of the producer.
pub(crate) struct ShardHost {
    pub seed: Option<Seed>,
    pub config: Arc<Config>,
    pub place: Place,
    pub bell: Bell,
    pub errands: Errands,
    pub tasks: Arc<Mailbox<Task>>,
}

impl ShardHost {
    /// Call on the thread that will run the shard, once that is pinned.
    pub(super) fn start(mut self) -> Result<Running, Error> {
        let eventfd = self.bell.eventfd.clone();
        let driver: Box<dyn Driver> = match self.config.io_driver {
            IoDriver::Epoll => Box::new(Epoll::new(&eventfd).map_err(Error::system("make an epoll instance"))?),
            _ => Box::new(Ring::new(eventfd, self.config.zero_copy_send).map_err(Error::system("make an io_uring"))?),
        };
        let seed = self.seed.take().ok_or(Error::Crashed)?;
        seed.port.pool.touch();
        let event_loop = EventLoop::new(driver, self.bell.clone(), self.errands.clone(), self.config.clone());
        Ok(Running {
            port: seed.port.clone(),
            event_loop,
            shard: Stopper { shard: Some(Shard::new(seed)), is_orderly: false },
            _on_shard: OnShard::enter(self.place),
            host: self,
            has_ended: false,
        })
    }
}

impl Drop for ShardHost {
    fn drop(&mut self) {
        self.tasks.close();
        drop(Stopper { shard: self.seed.take().map(Shard::new), is_orderly: false });
    }
}

/// Fields drop in order: the kernel lets go of the slabs before the shard says that it has stopped.
pub(super) struct Running {
    pub event_loop: EventLoop,
    shard: Stopper,
    _on_shard: OnShard,
    pub host: ShardHost,
    pub port: Arc<ShardPort>,
    has_ended: bool,
}

impl Running {
    /// Returns `None` once the shard has finished, or has met a bug.
    pub fn turn(&mut self) -> Option<Rest> {
        let shard = self.shard.shard.as_mut().filter(|_| !self.has_ended)?;
        let turned = catch_unwind(AssertUnwindSafe(|| self.event_loop.turn(shard)));
        self.shard.is_orderly = matches!(turned, Ok(None));
        self.port.meters.short_sends.add(self.event_loop.driver.take_short_sends());
        self.has_ended = !matches!(turned, Ok(Some(_)));
        turned.ok().flatten()
    }

    /// Runs the shard with the thread to itself, until it finishes or a user wants to run tasks beside it.
    pub fn run_alone(&mut self) -> io::Result<Vec<Task>> {
        while let Some(rest) = self.turn() {
            let tasks = self.host.tasks.drain();
            if !tasks.is_empty() {
                return Ok(tasks);
            }
            let slept = self.event_loop.rest(rest, self.host.config.idle)?;
            self.port.meters.wakeups.add(slept.into());
        }
        Ok(self.host.tasks.close())
    }
}

struct Stopper {
    shard: Option<Shard>,
    is_orderly: bool,
}

impl Drop for Stopper {
    fn drop(&mut self) {
        if let Some(shard) = self.shard.take() {
            let _ = catch_unwind(AssertUnwindSafe(|| shard.stop(self.is_orderly, Instant::now())));
        }
    }
}
