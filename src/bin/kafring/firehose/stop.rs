//! Ends a run early: after a failure, or at Ctrl-C, which must give the figures even if no broker answers.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kafring::Producer;

use crate::interrupt::{self, GRACE};
use crate::lock;

/// The close aborts an open transaction, so the senders first get this much of the grace to stop and commit.
const CLOSE_AFTER: Duration = Duration::from_secs(1);

pub struct Stop {
    has_failed: AtomicBool,
    is_interrupted: Arc<AtomicBool>,
    producer: Arc<Mutex<Option<Producer>>>,
}

impl Stop {
    pub fn on_signal() -> io::Result<Self> {
        let producer: Arc<Mutex<Option<Producer>>> = Arc::default();
        let current = producer.clone();
        let is_interrupted = interrupt::watch(move || {
            std::thread::sleep(CLOSE_AFTER);
            lock(&current).iter().for_each(|producer| drop(producer.close(GRACE - CLOSE_AFTER)));
        })?;
        Ok(Self { has_failed: AtomicBool::new(false), is_interrupted, producer })
    }

    /// Names the producer that a signal is to close.
    pub fn set_producer(&self, producer: Option<Producer>) {
        *lock(&self.producer) = producer;
    }

    pub fn note_failure(&self) {
        self.has_failed.store(true, Relaxed);
    }

    pub fn is_due(&self) -> bool {
        self.has_failed.load(Relaxed) || self.is_interrupted()
    }

    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted.load(Relaxed)
    }
}
