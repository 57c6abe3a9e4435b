//! Shards on glommio executors.
//!
//! A shard that is alone on its executor waits in its own ring, because parking glommio costs a `membarrier`, which
//! interrupts every other thread of the process. Beside other tasks it must leave the waiting to glommio: then its ring
//! signals the doorbell's eventfd, and the shard awaits a read of that.

use std::os::fd::{FromRawFd, IntoRawFd};
use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};
use std::{fmt, io};

use futures_lite::future::{FutureExt, pending, yield_now};
use glommio::io::BufferedFile;
use glommio::timer::Timer;
use glommio::{Latency, LocalExecutor, LocalExecutorBuilder, Placement, Shares, TaskQueueHandle};

use super::context::OnShard;
use super::host::{Running, ShardHost, Task};
use super::threads::{Started, log_breakdown};
use crate::config::{Config, IoDriver};
use crate::error::Error;

/// glommio's least. It is locked memory, and we do no file I/O.
const IO_MEMORY_BYTES: usize = 64 << 10;
/// How long the shard and the user's tasks may each keep the other waiting, if those yield when asked.
const TIME_SLICE: Duration = Duration::from_millis(1);

/// Returns `None` if the shard has to run on its plain thread.
pub(super) fn make(config: &Config, core: Option<usize>) -> Option<LocalExecutor> {
    // Without io_uring glommio would panic.
    if config.io_driver == IoDriver::Epoll {
        return None;
    }
    let builder = LocalExecutorBuilder::new(core.map_or(Placement::Unbound, Placement::Fixed));
    let made = builder.io_memory(IO_MEMORY_BYTES).make();
    made.inspect_err(|cause| {
        tracing::warn!("a shard runs without a glommio executor, and so cannot host tasks: {cause}")
    })
    .ok()
}

/// Runs a shard on an executor that we made, and then the user's tasks to their end.
pub(super) async fn run_own(host: ShardHost, started: &Started) {
    let place = host.place;
    let mut running = match host.start() {
        Ok(running) => running,
        Err(error) => return drop(started.send(Err(error))),
    };
    let _ = started.send(Ok(true));
    let tasks = running.run_alone().inspect_err(log_breakdown).unwrap_or_default();
    if !tasks.is_empty() {
        let (_, tasks) = share(running, tasks).await;
        let _on_shard = OnShard::enter(place);
        for task in tasks {
            task.await;
        }
    }
}

/// One shard of a producer, to be run on a glommio executor of your own. See [`Builder::build_hosted`].
///
/// Dropping it, or the future of [`run`](Self::run), fails the shard's records and closes the producer.
///
/// [`Builder::build_hosted`]: crate::Builder::build_hosted
pub struct HostedShard(pub(crate) ShardHost);

impl HostedShard {
    /// Runs the shard beside the executor's other tasks, until the producer has closed.
    ///
    /// # Panics
    ///
    /// Like all of glommio's functions, if it is not polled on a glommio executor.
    pub async fn run(self) -> Result<(), Error> {
        let (served, tasks) = share(self.0.start()?, Vec::new()).await;
        for task in tasks {
            task.await;
        }
        served
    }
}

impl fmt::Debug for HostedShard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HostedShard").field(&self.0.place.shard).finish()
    }
}

/// Runs the shard in a task queue of its own, whose I/O preempts the other queues. Returns how that ended,
/// and the tasks that are left.
async fn share(running: Running, first_tasks: Vec<Task>) -> (Result<(), Error>, Vec<glommio::Task<()>>) {
    let executor = glommio::executor();
    let users_queue = executor.current_task_queue();
    let queue = executor.create_task_queue(Shares::default(), Latency::Matters(TIME_SLICE), "kafring");
    let serve = async move {
        let mut tasks = Tasks { queue: users_queue, started: Vec::new() };
        tasks.start(first_tasks);
        let served = serve(running, &mut tasks).await.inspect_err(log_breakdown);
        (
            served.map_err(Error::system("wait for the sockets")),
            tasks.started.into_iter().map(|(task, _)| task).collect(),
        )
    };
    match glommio::spawn_local_into(serve, queue) {
        Ok(task) => task.await,
        Err(_) => (Err(Error::Crashed), Vec::new()),
    }
}

async fn serve(mut running: Running, tasks: &mut Tasks) -> io::Result<()> {
    running.event_loop.driver.signal_through_bell()?;
    // SAFETY: the duplicate is a valid descriptor, and the file is its only owner.
    let bell = unsafe { BufferedFile::from_raw_fd(running.event_loop.bell.eventfd.try_clone()?.into_raw_fd()) };
    // The read lives across timers: one that was cancelled could swallow a wake-up.
    let mut rung = Box::pin(bell.read_at(0, 8));
    loop {
        running.event_loop.driver.wait(Some(Duration::ZERO))?;
        let Some(rest) = running.turn() else { break };
        tasks.start(running.host.tasks.drain());
        running.event_loop.driver.wait(Some(Duration::ZERO))?;

        let timeout = rest.until.map(|until| until.saturating_duration_since(Instant::now()));
        if timeout == Some(Duration::ZERO) || !running.event_loop.bell.doorbell.try_sleep(rest.sleep) {
            yield_now().await;
            continue;
        }
        let timer = async {
            match timeout {
                Some(timeout) => drop(Timer::new(timeout).await),
                None => pending().await,
            }
            None
        };
        if let Some(read) = async { Some(rung.as_mut().await) }.or(timer).await {
            read?;
            rung.set(bell.read_at(0, 8));
        }
        running.port.meters.wakeups.add(1);
    }
    tasks.start(running.host.tasks.close());
    drop((running, rung));
    Ok(bell.close().await?)
}

/// The tasks from `Producer::spawn`, each with a token that it holds while it runs.
struct Tasks {
    queue: TaskQueueHandle,
    started: Vec<(glommio::Task<()>, std::rc::Weak<()>)>,
}

impl Tasks {
    fn start(&mut self, tasks: Vec<Task>) {
        for task in tasks {
            self.started.retain(|(_, token)| token.strong_count() > 0);
            let token = std::rc::Rc::new(());
            let watched = std::rc::Rc::downgrade(&token);
            // A panic would end the executor, and the shard with it.
            let guarded = async move {
                let _token = token;
                let _ = AssertUnwindSafe(async move { task().await }).catch_unwind().await;
            };
            self.started.extend(glommio::spawn_local_into(guarded, self.queue).ok().map(|task| (task, watched)));
        }
    }
}
