//! Users' tasks on the shards' executors, and shards on users' executors.

use std::sync::mpsc;

use super::{Builder, Pending, Producer};
use crate::config::{ConfigError, IoDriver};
use crate::error::Error;
use crate::message::Promise;
use crate::runtime::{HostedShard, Task};

impl Producer {
    /// Runs a future on a shard's glommio executor. Records without a key that it sends stay on that shard's partitions,
    /// so they never leave the core.
    ///
    /// The task shares its thread with the shard: it must await, or call [`glommio::yield_if_needed`], and never block.
    /// It runs to its end even if the result is dropped or the producer closes. If it panics, the result is
    /// [`Error::Crashed`].
    pub fn spawn<F>(&self, shard: usize, make_future: impl FnOnce() -> F + Send + 'static) -> Pending<F::Output>
    where
        F: Future + 'static,
        F::Output: Send + 'static,
    {
        let mailbox = match self.core.tasks.get() {
            Some(mailboxes) => mailboxes.get(shard).ok_or("there is no such shard"),
            None => Err("the shards have no executors, which need io_uring and 512 KiB of RLIMIT_MEMLOCK"),
        };
        let ((promise, ended), (sender, output)) = (Promise::<()>::new(), mpsc::channel());
        let task: Task = Box::new(move || {
            Box::pin(async move {
                let _promise = promise;
                let _ = sender.send(make_future().await);
            })
        });
        let posted = match mailbox {
            Ok(mailbox) => mailbox.post(task).then_some(()).ok_or(Error::Closed),
            Err(reason) => Err(Error::NoExecutor { shard, reason }),
        };
        Pending::new(async move {
            posted?;
            let _ = ended.value().await;
            output.try_recv().map_err(|_| Error::Crashed)
        })
    }
}

impl Builder {
    /// Builds a producer whose [`shards`](Self::shards) you run yourself, one on each of your glommio executors.
    ///
    /// Start every shard before you send: until it runs, nothing that it has accepted is sent or times out.
    pub fn build_hosted(mut self) -> Result<(Producer, Vec<HostedShard>), Error> {
        if self.config.io_driver == IoDriver::Epoll {
            return Err(ConfigError::invalid("io.driver", "epoll", "io_uring, for shards on glommio executors").into());
        }
        self.config.io_driver = IoDriver::IoUring;
        let (producer, hosts) = self.start_control()?;
        let _ = producer.core.tasks.set(hosts.iter().map(|host| host.tasks.clone()).collect());
        Ok((producer, hosts.into_iter().map(HostedShard).collect()))
    }
}
