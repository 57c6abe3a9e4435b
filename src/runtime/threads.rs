//! Starts one control thread and a thread for each shard, each on the right cores.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use super::blocking::BlockingTasks;
use super::context::ShardId;
use super::cores::Placement;
use super::driver::warn_of_epoll;
use super::event_loop::{EventLoop, LoopSetup, log_breakdown};
use super::eventfd::EventFd;
use super::process::Process;
use super::shard::RunningShard;
use super::sync::Doorbell;
use super::{Idle, Instant, IoDriver, Machine, MakeMachine, RuntimeError, RuntimeSettings, TaskError, UnstartedShard};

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
        Process::count_forks();
        let placement = Placement::around_this_thread();
        let control = control_setup(settings, &placement)?;
        let shard = |index| {
            let (cores, blocking) = (placement.of_shard(settings, index), control.blocking.clone());
            Ok(LoopSetup { settings: settings.clone(), cores, eventfd: EventFd::new()?, blocking })
        };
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
        start_machine("kafring-control", self.control, control)?;
        Ok(shards)
    }
}

/// A thread on the control thread's cores, for a machine that blocks.
pub(crate) struct Worker(LoopSetup);

impl Worker {
    pub fn new(settings: &RuntimeSettings) -> Result<Self, RuntimeError> {
        control_setup(settings, &Placement::around_this_thread()).map(Self)
    }

    pub fn doorbell(&self) -> Arc<Doorbell> {
        self.0.eventfd.doorbell.clone()
    }

    pub fn start(self, name: &str, machine: MakeMachine) -> Result<(), RuntimeError> {
        start_machine(name, self.0, machine)
    }
}

fn start_machine(name: &str, setup: LoopSetup, make: MakeMachine) -> Result<(), RuntimeError> {
    let set_up = move || setup.cores.enter().and_then(|()| Ok((EventLoop::new(setup)?, ())));
    spawn(name.into(), set_up, move |event_loop| {
        let mut machine = make();
        let ended = catch_unwind(AssertUnwindSafe(|| event_loop.run_to_end(&mut *machine)));
        machine.stop(ended.is_ok_and(|result| result.inspect_err(log_breakdown).is_ok()), Instant::now());
    })?()
}

/// Returns when every shard is ready, and says whether all have a ring.
pub(crate) fn start_shards(shards: Vec<UnstartedShard>) -> Result<bool, RuntimeError> {
    let try_for_rings = shards.iter().all(|shard| shard.setup.settings.io_driver != IoDriver::Epoll);
    let start = |shard: UnstartedShard| {
        let name = format!("kafring-shard{}", shard.id.index);
        let set_up = move || {
            shard.setup.cores.enter()?;
            let mut shard = shard.start()?;
            let ring_refusal = shard.event_loop.ring_refusal.take();
            Ok((shard, ring_refusal))
        };
        spawn(name, set_up, run_shard)
    };
    let starting = shards.into_iter().map(start).collect::<Result<Vec<_>, _>>()?;
    let started = starting.into_iter().map(|await_set_up| await_set_up()).collect::<Result<Vec<_>, _>>()?;
    let refusals: Vec<_> = started.iter().flatten().collect();
    if let Some(cause) = refusals.first() {
        warn_of_epoll(&format!("{} of {} shards", refusals.len(), started.len()), cause);
    }
    Ok(try_for_rings && refusals.is_empty())
}

/// Runs a short-lived machine to its end.
pub(crate) fn run_on_this_thread(machine: &mut dyn Machine, settings: &RuntimeSettings) -> Result<(), RuntimeError> {
    let event_loop = EventLoop::new(control_setup(settings, &Placement::around_this_thread())?)?;
    event_loop.run_to_end(machine).map_err(RuntimeError::system("wait for the sockets"))
}

/// The control thread has little to do, so it never spins and needs no ring.
pub(super) fn control_setup(settings: &RuntimeSettings, placement: &Placement) -> Result<LoopSetup, RuntimeError> {
    let (cores, eventfd) = (placement.of_control(settings), EventFd::new()?);
    let settings = RuntimeSettings { idle: Idle::Park, io_driver: IoDriver::Epoll, ..settings.clone() };
    Ok(LoopSetup { settings, blocking: BlockingTasks::new(eventfd.doorbell.clone(), cores.clone()), cores, eventfd })
}

fn run_shard(mut shard: RunningShard) {
    loop {
        let tasks = shard.run_alone().inspect_err(log_breakdown).unwrap_or_default();
        if tasks.is_empty() {
            return;
        }
        // An executor costs descriptors, locked memory and a thread, so it is made only when the first task comes.
        #[cfg(all(feature = "glommio", target_env = "gnu"))]
        let reason = match super::executor::make(&shard.event_loop.setup) {
            Ok(executor) => return executor.run(super::executor::run_beside(shard, tasks)),
            Err(reason) => reason,
        };
        #[cfg(not(all(feature = "glommio", target_env = "gnu")))]
        let reason = "this build has no glommio";
        tasks.into_iter().for_each(|task| task.refuse(TaskError::NoExecutor(reason)));
    }
}

/// Starts a thread that calls `set_up`, and then `run` with the first thing that it has made. Returns a function that
/// waits for the second.
fn spawn<T, Report: Send + 'static>(
    name: String,
    set_up: impl FnOnce() -> Result<(T, Report), RuntimeError> + Send + 'static,
    run: impl FnOnce(T) + Send + 'static,
) -> Result<impl FnOnce() -> Result<Report, RuntimeError>, RuntimeError> {
    let (sender, result) = mpsc::channel();
    let body = move || match set_up() {
        Ok((ready, report)) => {
            let _ = sender.send(Ok(report));
            run(ready);
        }
        Err(error) => drop(sender.send(Err(error))),
    };
    thread::Builder::new().name(name).spawn(body).map_err(RuntimeError::system("start a thread"))?;
    Ok(move || result.recv().unwrap_or(Err(RuntimeError::Crashed)))
}
