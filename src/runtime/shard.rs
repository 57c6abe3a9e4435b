//! A shard's life on its thread. However that ends, and even if it never begins, the shard's machine is stopped.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::context::{OnShard, ShardId};
use super::event_loop::{EventLoop, LoopSetup};
use super::sync::Mailbox;
use super::tasks::Task;
use super::{Instant, Machine, MakeMachine, RuntimeError, Sleep, Spawner, TaskError};

pub(crate) struct UnstartedShard {
    pub id: ShardId,
    pub(super) setup: LoopSetup,
    /// `None` once it has started.
    make_machine: Option<MakeMachine>,
    tasks: Arc<Mailbox<Task>>,
}

impl UnstartedShard {
    pub(super) fn new(id: ShardId, setup: LoopSetup, make_machine: MakeMachine) -> Self {
        let tasks = Arc::new(Mailbox::new(setup.eventfd.doorbell.clone()));
        Self { id, setup, make_machine: Some(make_machine), tasks }
    }

    pub fn spawner(&self) -> Spawner {
        Spawner(self.tasks.clone())
    }

    /// Call on the thread that will run the shard, once that is pinned.
    pub(super) fn start(mut self) -> Result<RunningShard, RuntimeError> {
        let event_loop = EventLoop::new(self.setup.clone())?;
        let mut guard = self.make_machine().ok_or(RuntimeError::Crashed)?;
        guard.machine.start();
        Ok(RunningShard { id: self.id, event_loop, guard, _on_shard: OnShard::enter(self.id) })
    }

    fn make_machine(&mut self) -> Option<StopGuard> {
        Some(StopGuard { machine: self.make_machine.take()?(), tasks: self.tasks.clone(), state: State::Running })
    }
}

impl Drop for UnstartedShard {
    fn drop(&mut self) {
        drop(self.make_machine());
    }
}

/// Fields drop in order: the kernel lets go of the payloads before the machine says that it has stopped.
pub(super) struct RunningShard {
    pub id: ShardId,
    pub event_loop: EventLoop,
    guard: StopGuard,
    _on_shard: OnShard,
}

impl RunningShard {
    /// `wakeups` is 1 if the loop has slept since the last turn. Returns `None` once the machine has ended.
    pub fn turn(&mut self, wakeups: u64) -> Option<Sleep> {
        let StopGuard { machine, state: state @ State::Running, .. } = &mut self.guard else { return None };
        let turned = catch_unwind(AssertUnwindSafe(|| self.event_loop.turn(&mut **machine)));
        machine.count_io(wakeups, self.event_loop.driver.take_short_sends());
        *state = match turned {
            Ok(Some(sleep)) => return Some(sleep),
            Ok(None) => State::Finished,
            Err(_) => State::Panicked,
        };
        None
    }

    pub fn has_panicked(&self) -> bool {
        self.guard.state == State::Panicked
    }

    /// For a forked child, whose ring and sockets are still the parent's. Only the thread is let go.
    pub fn abandon(self) {
        std::mem::forget((self.event_loop, self.guard));
    }

    pub fn tasks(&self) -> &Mailbox<Task> {
        &self.guard.tasks
    }

    /// Runs the shard with the thread to itself, until it ends or a user wants to run tasks beside it. Returns those.
    pub fn run_alone(&mut self) -> io::Result<Vec<Task>> {
        let mut has_slept = false;
        while let Some(sleep) = self.turn(has_slept.into()) {
            let tasks = self.tasks().drain();
            if !tasks.is_empty() {
                return Ok(tasks);
            }
            has_slept = self.event_loop.wait(sleep)?;
        }
        Ok(self.tasks().close())
    }
}

#[derive(PartialEq)]
enum State {
    Running,
    Finished,
    Panicked,
}

struct StopGuard {
    machine: Box<dyn Machine>,
    tasks: Arc<Mailbox<Task>>,
    state: State,
}

impl Drop for StopGuard {
    fn drop(&mut self) {
        let _ = catch_unwind(AssertUnwindSafe(|| self.machine.stop(self.state == State::Finished, Instant::now())));
        self.tasks.close().into_iter().for_each(|task| task.refuse(TaskError::Crashed));
    }
}
