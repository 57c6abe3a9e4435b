//! Shards on glommio executors.
//!
//! A shard that is alone on its executor waits in its own ring, because parking glommio costs a `membarrier`, which
//! interrupts every other thread of the process. Beside other tasks it must leave the waiting to glommio: then its ring
//! signals the doorbell's eventfd, and the shard awaits a read of that.

use std::future::poll_fn;
use std::io;
use std::iter::successors;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::{Rc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_lite::future::{FutureExt, yield_now};
use glommio::io::BufferedFile;
use glommio::timer::Timer;
use glommio::{
    CpuSet, Latency, LocalExecutor, LocalExecutorBuilder, Placement, PoolPlacement, Shares, TaskQueueHandle,
};
use rustix::process::{Resource, getrlimit};

use super::context::OnShard;
use super::driver::probe_ring;
use super::event_loop::{LoopSetup, log_breakdown};
use super::shard::RunningShard;
use super::tasks::Task;
use super::{Instant, RuntimeError, UnstartedShard};

/// glommio's least. It is locked memory, and we do no file I/O.
const IO_MEMORY_BYTES: usize = 64 << 10;
/// glommio refuses to start under a lower limit.
const LOCKED_BYTES_MIN: u64 = 512 << 10;
/// Three rings and two eventfds that stay, and some to spare for what glommio opens on the way.
const DESCRIPTORS: usize = 8;
/// How long the shard and the user's tasks may each keep the other waiting, if those yield when asked.
const TIME_SLICE: Duration = Duration::from_millis(1);
/// glommio 0.9 parks although a task is ready, if its preemption timer fires just before it would run that task. Only
/// another event ends this, so the shard always leaves it a timer. That is as long as the shard has been idle, within
/// these bounds: a busy shard soon recovers, and an idle one seldom wakes.
const SLEEP_LIMITS: (Duration, Duration) = (Duration::from_millis(5), Duration::from_secs(1));

/// Makes an executor for this thread, or says why the shard has to do without.
pub(super) fn make(setup: &LoopSetup) -> Result<LocalExecutor, &'static str> {
    const NEEDS_LOCKED_MEMORY: &str =
        "executors need a limit on locked memory (ulimit -l) of at least 512 KiB, and 256 KiB for each shard";
    const NEEDS_DESCRIPTORS: &str = "an executor needs more open files than the limit (ulimit -n) leaves";
    const REFUSED: &str = "the system refused glommio an io_uring or a thread";
    let explain = |cause: io::Error| match cause.raw_os_error() {
        Some(libc::EMFILE) => NEEDS_DESCRIPTORS,
        Some(libc::ENOMEM) => NEEDS_LOCKED_MEMORY,
        _ => REFUSED,
    };

    // glommio panics without descriptors or a ring to probe, and after that can make no executor in this process.
    if getrlimit(Resource::Memlock).current.is_some_and(|bytes| bytes < LOCKED_BYTES_MIN) {
        return Err(NEEDS_LOCKED_MEMORY);
    }
    (0..DESCRIPTORS).map(|_| setup.eventfd.fd.try_clone()).collect::<io::Result<Vec<_>>>().map_err(explain)?;
    probe_ring().map_err(explain)?;

    // This thread is where it belongs. The one that glommio starts for blocking work would stay on the same core.
    let elsewhere = CpuSet::online().map(|all| all.filter(|it| setup.blocking.cores.numbers.contains(&it.cpu)));
    let elsewhere = elsewhere.ok().filter(|cores| !cores.is_empty());
    let builder = LocalExecutorBuilder::new(Placement::Unbound)
        .blocking_thread_pool_placement(elsewhere.map_or(PoolPlacement::Unbound(1), |it| PoolPlacement::Fenced(1, it)))
        .io_memory(IO_MEMORY_BYTES);
    // It may panic all the same, and by now the shard has records to answer for.
    catch_unwind(AssertUnwindSafe(|| builder.make())).or(Err(REFUSED))?.map_err(|error| explain(error.into()))
}

impl UnstartedShard {
    /// Runs the shard on the caller's executor, until its machine has finished and its tasks have ended.
    pub async fn run_hosted(self) -> Result<(), RuntimeError> {
        let queue = glommio::executor().current_task_queue();
        let (served, tasks) = serve_in_own_queue(self.start()?, queue, Vec::new()).await;
        join(tasks).await;
        served
    }
}

/// Runs a shard and its tasks on an executor that we made. Its thread counts as the shard's until the last task ends.
pub(super) async fn run_beside(shard: RunningShard, first_tasks: Vec<Task>) {
    let id = shard.id;
    // The slice is set here and not for the executor, whose first poll must not be preempted: it has no timer yet.
    let queue = glommio::executor().create_task_queue(Shares::default(), Latency::Matters(TIME_SLICE), "kafring-tasks");
    let (_, tasks) = serve_in_own_queue(shard, queue, first_tasks).await;
    let _on_shard = OnShard::enter(id);
    join(tasks).await;
}

async fn join(tasks: Vec<StartedTask>) {
    for (task, _) in tasks {
        task.or(keep_timers()).await;
    }
}

/// The shard gets a task queue of its own. Returns how it ended, and the tasks that are left.
async fn serve_in_own_queue(
    shard: RunningShard,
    queue_for_tasks: TaskQueueHandle,
    first_tasks: Vec<Task>,
) -> (Result<(), RuntimeError>, Vec<StartedTask>) {
    let executor = glommio::executor();
    let mut tasks = Tasks { queue: queue_for_tasks, started: Vec::new() };
    let queue = executor.create_task_queue(Shares::default(), Latency::Matters(TIME_SLICE), "kafring");
    let serve = async move {
        tasks.start(first_tasks);
        let served = serve(shard, &mut tasks).await.inspect_err(log_breakdown);
        (served.map_err(RuntimeError::system("wait for the sockets")), tasks.started)
    };
    match glommio::spawn_local_into(serve, queue) {
        Ok(task) => task.or(keep_timers()).await,
        Err(_) => (Err(RuntimeError::Crashed), Vec::new()),
    }
}

/// For when the shard has no timer of its own: before its first turn, while it yields, and after its last. See [`SLEEP_LIMITS`].
async fn keep_timers<T>() -> T {
    let mut pause = SLEEP_LIMITS.0;
    loop {
        let mut timers: Vec<_> = timeouts(pause).map(Timer::new).collect();
        let mut has_fired = |cx: &mut Context<'_>| timers.iter_mut().any(|timer| timer.poll(cx).is_ready());
        poll_fn(|cx| if has_fired(cx) { Poll::Ready(()) } else { Poll::Pending }).await;
        pause = longer(pause);
    }
}

/// A new timer can be set only by a task that runs, and on a starved core glommio can park again and again. So there are
/// many, of which as a rule only the first fires.
fn timeouts(first: Duration) -> impl Iterator<Item = Duration> {
    successors(Some((first, first)), |&(timeout, gap)| Some((timeout + gap, longer(gap)))).map(|it| it.0).take(32)
}

fn longer(pause: Duration) -> Duration {
    SLEEP_LIMITS.1.min(2 * pause)
}

async fn serve(mut shard: RunningShard, tasks: &mut Tasks) -> io::Result<()> {
    shard.event_loop.driver.signal_through_eventfd()?;
    let eventfd = shard.event_loop.setup.eventfd.clone();
    // SAFETY: the duplicate is a valid descriptor, and the file is its only owner.
    let file = unsafe { BufferedFile::from_raw_fd(eventfd.fd.try_clone()?.into_raw_fd()) };
    // The read lives across timers: one that was cancelled could swallow a wake-up.
    let (mut read, mut has_slept) = (Box::pin(file.read_at(0, 8)), false);
    let mut woken_at = Instant::now();
    loop {
        shard.event_loop.driver.wait(Some(Duration::ZERO))?;
        let Some(sleep) = shard.turn(has_slept.into()) else { break };
        tasks.start(shard.tasks().drain());
        shard.event_loop.driver.wait(Some(Duration::ZERO))?;

        let timeout = sleep_time(sleep.until, woken_at, Instant::now());
        has_slept = !timeout.is_zero() && eventfd.doorbell.try_sleep(sleep.wake_on);
        if !has_slept {
            woken_at = Instant::now();
            yield_now().await;
            continue;
        }
        let timer = async {
            // The second is for when glommio parks just after the first has fired.
            Timer::new(timeout).or(Timer::new(2 * timeout + SLEEP_LIMITS.0)).await;
            Ok(false)
        };
        let rung_here = async {
            eventfd.rung_here().await;
            Ok(true)
        };
        let signalled = async {
            read.as_mut().await?;
            read.set(file.read_at(0, 8));
            io::Result::Ok(true)
        };
        if signalled.or(rung_here).or(timer).await? {
            woken_at = Instant::now();
        }
    }
    tasks.start(shard.tasks().close());
    drop((shard, read));
    Ok(file.close().await?)
}

/// See [`SLEEP_LIMITS`].
fn sleep_time(until: Option<Instant>, woken_at: Instant, now: Instant) -> Duration {
    let longest = (now - woken_at).clamp(SLEEP_LIMITS.0, SLEEP_LIMITS.1);
    until.map_or(longest, |until| (until - now).min(longest))
}

/// glommio cannot say whether a task has ended, so each holds an `Rc` while it runs.
type StartedTask = (glommio::Task<()>, Weak<()>);

struct Tasks {
    queue: TaskQueueHandle,
    started: Vec<StartedTask>,
}

impl Tasks {
    fn start(&mut self, tasks: Vec<Task>) {
        for Task { make_future, ended } in tasks {
            self.started.retain(|(_, alive)| alive.strong_count() > 0);
            let alive = Rc::new(());
            let watched = Rc::downgrade(&alive);
            // A panic would end the executor, and the shard with it.
            let guarded = async move {
                let _held_to_the_end = (alive, ended);
                let _ = AssertUnwindSafe(async move { make_future().await }).catch_unwind().await;
            };
            self.started.extend(glommio::spawn_local_into(guarded, self.queue).ok().map(|task| (task, watched)));
        }
    }
}

#[cfg(test)]
#[test]
fn a_shard_never_leaves_glommio_without_a_timer() {
    let (start, ms) = (Instant::now(), Duration::from_millis);
    let sleep = |until: Option<u64>, idle| sleep_time(until.map(|it| start + ms(it)), start, start + ms(idle));
    assert_eq!([sleep(None, 0), sleep(None, 40), sleep(None, 60_000)], [ms(5), ms(40), ms(1000)]);
    assert_eq!([sleep(Some(120_000), 40), sleep(Some(42), 40), sleep(Some(30), 40)], [ms(40), ms(2), ms(0)]);
}

#[cfg(test)]
#[test]
fn timers_are_left_after_a_stall_of_many_seconds_and_never_far_apart() {
    let timeouts: Vec<_> = timeouts(SLEEP_LIMITS.0).collect();
    assert!(timeouts.iter().filter(|timeout| timeout.as_secs() >= 10).count() >= 10);
    assert!(timeouts.is_sorted_by(|&earlier, &later| earlier < later && later - earlier <= SLEEP_LIMITS.1));
}
