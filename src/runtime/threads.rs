//! Starts one control thread and a thread for each shard, each on the right cores.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Instant;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::blocking::BlockingTasks;
use super::context::ShardId;
use super::event_loop::{EventLoop, LoopSetup, log_breakdown};
use super::eventfd::EventFd;
use super::shard::RunningShard;
use super::sync::Doorbell;
use super::{Idle, IoDriver, Machine, MakeMachine, RuntimeError, RuntimeSettings, TaskError, UnstartedShard};

/// Threads that have not started. Their doorbells exist already, so that the machines' mailboxes can be made first.
pub(crate) struct Runtime {
    /// Tells these shards from others in the process.
    pub id: u64,
    control: LoopSetup,
    shards: Vec<LoopSetup>,
}

impl Runtime {
    pub fn new(settings: &RuntimeSettings) -> Result<Self, RuntimeError> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let control = control_setup(settings)?;
        let shard = |_| Ok(LoopSetup { settings: settings.clone(), eventfd: EventFd::new()?, ..control.clone() });
        let shards = (0..settings.shard_count()).map(shard).collect::<Result<_, _>>()?;
        Ok(Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), control, shards })
    }

    /// The control thread's, then each shard's.
    pub fn doorbells(&self) -> Vec<Arc<Doorbell>> {
        [&self.control].into_iter().chain(&self.shards).map(|setup| setup.eventfd.doorbell.clone()).collect()
    }

    /// Starts the control thread, and leaves the shards to [`start_shards`] or to the user's own executors.
    pub fn start(self, control: MakeMachine, shards: Vec<MakeMachine>) -> Result<Vec<UnstartedShard>, RuntimeError> {
        let shard = |(index, (setup, make))| UnstartedShard::new(ShardId { runtime: self.id, index }, setup, make);
        let shards = self.shards.into_iter().zip(shards).enumerate().map(shard).collect();
        let set_up = move || pin(None).and_then(|()| EventLoop::new(self.control));
        spawn("kafring-control".into(), set_up, move |event_loop| {
            let mut machine = control();
            let ended = catch_unwind(AssertUnwindSafe(|| event_loop.run_to_end(&mut *machine)));
            machine.stop(ended.is_ok_and(|result| result.inspect_err(log_breakdown).is_ok()), Instant::now());
        })?()?;
        Ok(shards)
    }
}

/// Returns when every shard is ready.
pub(crate) fn start_shards(shards: Vec<UnstartedShard>) -> Result<(), RuntimeError> {
    let start = |shard: UnstartedShard| {
        let (id, core) = (shard.id, shard.setup.settings.core_of(shard.id.index));
        let set_up = move || pin(core).and_then(|()| shard.start());
        spawn(format!("kafring-shard{}", id.index), set_up, run_shard)
    };
    shards
        .into_iter()
        .map(start)
        .collect::<Result<Vec<_>, _>>()?
        .into_iter()
        .try_for_each(|await_set_up| await_set_up())
}

/// Runs a short-lived machine to its end.
pub(crate) fn run_on_this_thread(machine: &mut dyn Machine, settings: &RuntimeSettings) -> Result<(), RuntimeError> {
    EventLoop::new(control_setup(settings)?)?.run_to_end(machine).map_err(RuntimeError::system("wait for the sockets"))
}

/// The control thread has little to do, so it never spins and needs no ring.
fn control_setup(settings: &RuntimeSettings) -> Result<LoopSetup, RuntimeError> {
    let settings = RuntimeSettings { idle: Idle::Park, io_driver: IoDriver::Epoll, ..settings.clone() };
    EventFd::new().map(|eventfd| LoopSetup {
        settings,
        blocking: BlockingTasks::new(eventfd.doorbell.clone()),
        eventfd,
    })
}

fn run_shard(mut shard: RunningShard) {
    // An executor costs descriptors, locked memory and a thread, so it is made only when the first task comes.
    let mut tasks = shard.run_alone().inspect_err(log_breakdown).unwrap_or_default();
    #[cfg(all(feature = "glommio", target_env = "gnu"))]
    if !tasks.is_empty()
        && let Some(executor) = super::executor::make(shard.event_loop.setup.settings.core_of(shard.id.index))
    {
        return executor.run(super::executor::run_beside(shard, tasks));
    }
    while !tasks.is_empty() {
        tasks.into_iter().for_each(|task| task.ended.keep(Err(TaskError::NoExecutor)));
        tasks = shard.run_alone().inspect_err(log_breakdown).unwrap_or_default();
    }
}

/// Pins this thread to `core`, or else lets it use all of the process's: it may have inherited a pinned thread's.
fn pin(core: Option<usize>) -> Result<(), RuntimeError> {
    let Some(core) = core else {
        let _ = sched_getaffinity(Some(rustix::process::getpid())).and_then(|cores| sched_setaffinity(None, &cores));
        return Ok(());
    };
    let mut cores = CpuSet::new();
    if core < CpuSet::MAX_CPU {
        cores.set(core);
    }
    // The kernel refuses a core outside the cpuset, but allows one that was only isolated from the scheduler.
    sched_setaffinity(None, &cores).map_err(|_| RuntimeError::CoreUnavailable(core))
}

/// Starts a thread that calls `set_up` and then `run`. Returns a function that waits for the result of `set_up`.
fn spawn<T>(
    name: String,
    set_up: impl FnOnce() -> Result<T, RuntimeError> + Send + 'static,
    run: impl FnOnce(T) + Send + 'static,
) -> Result<impl FnOnce() -> Result<(), RuntimeError>, RuntimeError> {
    let (sender, result) = mpsc::channel();
    let body = move || match set_up() {
        Ok(ready) => {
            let _ = sender.send(Ok(()));
            run(ready);
        }
        Err(error) => drop(sender.send(Err(error))),
    };
    thread::Builder::new().name(name).spawn(body).map_err(RuntimeError::system("start a thread"))?;
    Ok(move || result.recv().unwrap_or(Err(RuntimeError::Crashed)))
}
