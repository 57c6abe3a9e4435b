//! Which cores each thread runs on. A new thread inherits those of its starter, so each sets its own.

use std::sync::OnceLock;

use rustix::process::{Pid, getpid};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::{RuntimeError, RuntimeSettings};

/// The process's cores before `main` ran. Only these tell a main thread that has pinned itself from a process that was
/// given one core, as by `taskset`, and must stay there.
static AT_START: OnceLock<Vec<usize>> = OnceLock::new();

#[used]
// SAFETY: the loader calls the function once, and it needs nothing that `main` sets up.
#[unsafe(link_section = ".init_array")]
static NOTE_AT_START: extern "C" fn() = {
    extern "C" fn note() {
        AT_START.get_or_init(|| cores_of(None));
    }
    note
};

/// Where one thread is to run.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Cores {
    pub numbers: Vec<usize>,
    /// The setting that names them. Without one they are only a preference.
    setting: Option<&'static str>,
}

impl Cores {
    /// Moves the calling thread.
    pub fn enter(&self) -> Result<(), RuntimeError> {
        let mut set = CpuSet::new();
        self.numbers.iter().filter(|&&core| core < CpuSet::MAX_CPU).for_each(|&core| set.set(core));
        // The kernel leaves out a core outside the cpuset, but allows one that was only isolated from the scheduler.
        let granted = sched_setaffinity(None, &set).map(|()| cores_of(None)).unwrap_or_default();
        match (self.setting, self.numbers.iter().find(|core| !granted.contains(core))) {
            (Some(setting), Some(&core)) => Err(RuntimeError::CoreUnavailable(setting, core)),
            _ => Ok(()),
        }
    }
}

/// The cores of the process, as the thread that builds a runtime finds them.
pub(super) struct Placement {
    /// All but that thread's own, if it is pinned and there are others.
    free: Vec<usize>,
}

impl Placement {
    pub fn around_this_thread() -> Self {
        Self::new(AT_START.get().map_or(&[], Vec::as_slice), &cores_of(Some(getpid())), &cores_of(None))
    }

    fn new(at_start: &[usize], main: &[usize], caller: &[usize]) -> Self {
        let process = if main.len() == 1 && at_start.len() > 1 { without(at_start, main) } else { main.to_vec() };
        Self { free: if caller.len() == 1 { without(&process, caller) } else { process } }
    }

    pub fn of_shard(&self, settings: &RuntimeSettings, shard: usize) -> Cores {
        match settings.core_of(shard) {
            Some(core) => Cores { numbers: vec![core], setting: Some("cores") },
            None => Cores { numbers: self.free.clone(), setting: None },
        }
    }

    /// For every thread that is not a shard.
    pub fn of_control(&self, settings: &RuntimeSettings) -> Cores {
        match &settings.control_cores[..] {
            [] => Cores { numbers: without(&self.free, &settings.cores), setting: None },
            named => Cores { numbers: named.to_vec(), setting: Some("control.cores") },
        }
    }
}

/// All of `cores`, if none would be left.
fn without(cores: &[usize], taken: &[usize]) -> Vec<usize> {
    let left: Vec<_> = cores.iter().copied().filter(|core| !taken.contains(core)).collect();
    if left.is_empty() { cores.to_vec() } else { left }
}

fn cores_of(thread: Option<Pid>) -> Vec<usize> {
    let set = sched_getaffinity(thread).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&core| set.is_set(core)).collect()
}

#[cfg(test)]
#[test]
fn the_control_thread_keeps_off_pinned_threads_while_other_cores_are_left() {
    let control = |at_start: &[usize], main: &[usize], caller: &[usize], shards: &[usize]| {
        let settings = RuntimeSettings { cores: shards.to_vec(), ..Default::default() };
        Placement::new(at_start, main, caller).of_control(&settings).numbers
    };
    let all = [0, 1, 2, 3];
    assert_eq!(control(&all, &all, &all, &[]), all);
    assert_eq!(control(&all, &all, &[1], &[3]), [0, 2]);
    assert_eq!(control(&all, &[0], &[0], &[3]), [1, 2], "the main thread is the pinned caller");
    assert_eq!(control(&all, &[0], &[1], &[]), [2, 3], "both are pinned");
    assert_eq!(control(&all, &[2, 3], &[2, 3], &[]), [2, 3], "the process has been narrowed");
    assert_eq!(control(&[2], &[2], &[2], &[]), [2], "the process was given one core");
    assert_eq!(control(&all, &all, &[0], &[1, 2, 3]), [1, 2, 3], "the caller is spared first");
}
