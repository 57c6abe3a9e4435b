//! Runs a range of seeds on all cores.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `KAFRING_SIM_SEED` | The first seed. Without `KAFRING_SIM_RUNS`, the only one. |
//! | `KAFRING_SIM_RUNS` | How many seeds. |
//! | `KAFRING_SIM_TRACE` | If set, every send, request, fault and outcome is printed. |

use std::panic::{RefUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const FAILURES_MAX: usize = 10;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// Returns how many seeds were run.
pub(super) fn run_each(default_runs: u64, run: impl Fn(u64) + Sync + RefUnwindSafe) -> u64 {
    let first = setting("KAFRING_SIM_SEED");
    let end = first.unwrap_or(0) + setting("KAFRING_SIM_RUNS").unwrap_or(first.map_or(default_runs, |_| 1));
    let (next, failures) = (AtomicU64::new(first.unwrap_or(0)), Mutex::new(Vec::new()));
    let work = || {
        while failures.lock().unwrap().len() < FAILURES_MAX {
            let seed = next.fetch_add(1, Relaxed);
            if seed >= end {
                break;
            } else if let Err(panic) = catch_unwind(|| run(seed)) {
                let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
                failures.lock().unwrap().push((seed, text.unwrap_or_default().to_owned()));
            }
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(work)));

    let mut failures = failures.into_inner().unwrap();
    failures.sort();
    let lines: Vec<_> = failures.iter().map(|(seed, text)| format!("KAFRING_SIM_SEED={seed}: {text}")).collect();
    assert!(lines.is_empty(), "replay these with KAFRING_SIM_TRACE=1 and\n{}", lines.join("\n"));
    end - first.unwrap_or(0)
}
