//! Senders that wait for memory. Those that wait for one broker's share are served first in, first out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::accumulator::{Intake, Pool};
use crate::error::Error;
use crate::message::MemoryWish;

#[derive(Default)]
pub(super) struct Waiters {
    /// Oldest first, with their deadlines.
    wishes: Vec<(MemoryWish, Instant)>,
    /// The accounts that the pool has been told are awaited.
    awaited: u64,
}

impl Waiters {
    pub fn add(&mut self, wish: MemoryWish, deadline: Instant) {
        self.wishes.push((wish, deadline));
    }

    pub fn is_empty(&self) -> bool {
        self.wishes.is_empty()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.wishes.first().map(|&(_, deadline)| deadline)
    }

    pub fn serve(&mut self, pool: &Arc<Pool>, intake: &Intake, max_block: Duration, now: Instant) {
        let (mut awaited, mut answers) = (0, Vec::new());
        for (wish, deadline) in std::mem::take(&mut self.wishes) {
            if wish.promise.is_unwanted() {
                continue;
            }
            let account = intake.queue(wish.slot).account();
            match (awaited & account.bit() == 0).then(|| pool.grant(wish.bytes, account)).flatten() {
                Some(grant) => answers.push((wish.promise, Ok(grant))),
                None if deadline <= now => answers.push((wish.promise, Err(Error::BufferFull { waited: max_block }))),
                None => {
                    awaited |= account.bit();
                    self.wishes.push((wish, deadline));
                }
            }
        }
        // Before anyone wakes, or their next record would find the way still barred.
        if std::mem::replace(&mut self.awaited, awaited) != awaited {
            pool.set_awaited(awaited);
        }
        answers.into_iter().for_each(|(promise, answer)| promise.keep(answer));
    }
}
