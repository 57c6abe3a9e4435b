//! Users' futures on their way to a shard's thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, mpsc};

use super::sync::{BrokenPromise, Mailbox, Promise};

#[derive(Clone, Copy)]
pub(crate) enum TaskError {
    /// The shard could not make an executor, for this reason.
    NoExecutor(&'static str),
    /// The shard had stopped before the task came.
    Stopped,
    /// The task panicked, or was dropped unfinished.
    Crashed,
}

impl From<BrokenPromise> for TaskError {
    fn from(_: BrokenPromise) -> Self {
        Self::Crashed
    }
}

pub(super) struct Task {
    /// Runs on the shard's thread, so that the future itself need not be `Send`.
    pub make_future: Box<dyn FnOnce() -> Pin<Box<dyn Future<Output = ()>>> + Send>,
    /// Dropped when the task is over.
    pub ended: Promise<(), TaskError>,
}

impl Task {
    pub fn refuse(self, error: TaskError) {
        // The closure holds the user's values, whose drop may panic.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(self.make_future)));
        self.ended.keep(Err(error));
    }
}

/// Sends tasks to one shard.
pub(crate) struct Spawner(pub(super) Arc<Mailbox<Task>>);

impl Spawner {
    /// The task is posted at once, and runs whether or not the returned future is polled.
    pub fn spawn<F, M>(&self, make_future: M) -> impl Future<Output = Result<F::Output, TaskError>> + Send + use<F, M>
    where
        M: FnOnce() -> F + Send + 'static,
        F: Future<Output: Send> + 'static,
    {
        let ((ended, end), (sender, output)) = (Promise::new(), mpsc::channel());
        let run = async move || _ = sender.send(make_future().await);
        let is_posted = self.0.post(Task { make_future: Box::new(|| Box::pin(run())), ended });
        async move {
            let error = if is_posted { end.value().await.err() } else { None };
            output.try_recv().map_err(|_| error.unwrap_or(TaskError::Stopped))
        }
    }
}
