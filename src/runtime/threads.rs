//! Starts the producer's threads, each on the right cores.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::{io, thread};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::epoll::Epoll;
use super::event_loop::EventLoop;
use super::{Bell, Errands, ShardHost};
use crate::control::{self, Control};
use crate::error::Error;

/// Takes a shard's first report: whether it can run users' tasks, or why it cannot run at all.
pub(super) type Started = mpsc::Sender<Result<bool, Error>>;

pub(crate) fn start_control(seed: control::Seed, bell: Bell, errands: Errands) -> Result<(), Error> {
    let (started, heard) = mpsc::channel();
    spawn("kafring-control".into(), move || {
        unpin();
        let driver = match Epoll::new(&bell.eventfd) {
            Ok(driver) => Box::new(driver),
            Err(cause) => return drop(started.send(Err(Error::system("make an epoll instance")(cause)))),
        };
        let _ = started.send(Ok(()));
        let mut event_loop = EventLoop::new(driver, bell, errands, seed.config.clone());
        let mut control = Control::new(seed);
        let ended = catch_unwind(AssertUnwindSafe(|| event_loop.run_to_end(&mut control)));
        drop(event_loop);
        control.stop(ended.is_ok_and(|result| result.inspect_err(log_breakdown).is_ok()));
    })?;
    heard.recv().unwrap_or(Err(Error::Crashed))
}

/// Returns when every shard is ready, with whether they all have executors.
pub(crate) fn start_shards(hosts: Vec<ShardHost>) -> Result<bool, Error> {
    let mut reports = Vec::new();
    for host in hosts {
        let (started, heard) = mpsc::channel();
        spawn(format!("kafring-shard{}", host.place.shard), move || run_shard(host, &started))?;
        reports.push(heard);
    }
    reports.iter().try_fold(true, |all, heard| Ok(heard.recv().unwrap_or(Err(Error::Crashed))? && all))
}

fn run_shard(host: ShardHost, started: &Started) {
    let core = host.config.core_of(host.place.shard);
    match core {
        // The kernel refuses a core outside the cpuset, but allows one that was only isolated from the scheduler.
        Some(core)
            if core >= CpuSet::MAX_CPU || !core_affinity::set_for_current(core_affinity::CoreId { id: core }) =>
        {
            return drop(started.send(Err(Error::CoreUnavailable { core })));
        }
        Some(_) => {}
        None => unpin(),
    }
    #[cfg(feature = "glommio")]
    if let Some(executor) = super::executor::make(&host.config, core) {
        return executor.run(super::executor::run_own(host, started));
    }
    match host.start() {
        Ok(mut running) => {
            let _ = started.send(Ok(false));
            let _ = running.run_alone().inspect_err(log_breakdown);
        }
        Err(error) => drop(started.send(Err(error))),
    }
}

pub(super) fn log_breakdown(cause: &io::Error) {
    tracing::error!("the producer stops, because it cannot wait for its sockets: {cause}");
}

/// A new thread inherits its parent's cores, and the parent may be one that the user has pinned.
fn unpin() {
    let _ = sched_getaffinity(Some(rustix::process::getpid())).and_then(|cores| sched_setaffinity(None, &cores));
}

fn spawn(name: String, body: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    thread::Builder::new().name(name).spawn(body).map(drop).map_err(Error::system("start a thread"))
}
