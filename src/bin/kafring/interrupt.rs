//! Ctrl-C and SIGTERM. The first asks a command to wind down and report, and the second ends the process.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use signal_hook::iterator::Signals;

/// How long the records that were sent before the signal still get.
pub const GRACE: Duration = Duration::from_secs(5);

/// Runs `wind_down` on a thread of its own at the first signal. The handler itself sets the flag that is returned, so
/// it is true before any other effect of the same Ctrl-C can be seen.
pub fn watch(wind_down: impl FnOnce() + Send + 'static) -> io::Result<Arc<AtomicBool>> {
    let is_interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, is_interrupted.clone())?;
        flag::register(signal, is_interrupted.clone())?;
    }
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    thread::Builder::new().spawn(move || signals.forever().next().map(|_| wind_down()))?;
    Ok(is_interrupted)
}
