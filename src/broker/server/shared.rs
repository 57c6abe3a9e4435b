//! The model behind its lock, and the clock that drives it.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use crate::broker::model::{Checks, Cluster, Millis, limits, millis};

pub(super) struct SharedCluster {
    pub checks: Checks,
    state: Mutex<State>,
    changed: Condvar,
    started: Instant,
    started_unix: Duration,
}

pub(super) struct State {
    pub cluster: Cluster,
    /// By node id.
    pub paused: [bool; limits::NODES as usize],
    /// Threads in [`SharedCluster::wait`]. With none, a request saves the system call that would wake them.
    waiters: usize,
}

impl SharedCluster {
    pub fn new(cluster: Cluster) -> Self {
        Self {
            checks: cluster.checks(),
            state: Mutex::new(State { cluster, paused: [false; limits::NODES as usize], waiters: 0 }),
            changed: Condvar::new(),
            started: Instant::now(),
            started_unix: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        }
    }

    /// Unix time that never steps back.
    pub fn now(&self) -> Millis {
        millis(self.started_unix + self.started.elapsed())
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        super::lock(&self.state)
    }

    pub fn change<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        state.cluster.advance(self.now());
        let result = work(&mut state);
        self.wake(state);
        result
    }

    /// Unlocks, and has every waiting thread look again.
    pub fn wake(&self, state: MutexGuard<'_, State>) {
        let anyone_waits = state.waiters > 0;
        drop(state);
        if anyone_waits {
            self.changed.notify_all();
        }
    }

    /// Unlocks until something changes, or at most until the given time.
    pub fn wait<'a>(&self, mut state: MutexGuard<'a, State>, until: Millis) -> MutexGuard<'a, State> {
        let timeout = Duration::from_millis(until.saturating_sub(self.now()).try_into().unwrap_or(0));
        state.waiters += 1;
        (state, _) = self.changed.wait_timeout(state, timeout).unwrap_or_else(PoisonError::into_inner);
        state.waiters -= 1;
        state
    }
}
