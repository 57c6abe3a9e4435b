//! Senders that wait for memory. Those that wait for one broker's share are served first in, first out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::accumulator::{Grant, Intake, Pool};
use crate::producer::error::Error;
use crate::producer::message::MemoryRequest;

#[derive(Default)]
pub(super) struct MemoryWaiters {
    /// Oldest first, with their deadlines.
    requests: Vec<(MemoryRequest, Instant)>,
    /// The accounts that the pool has been told are awaited.
    awaited: u64,
    in_the_way: u64,
}

impl MemoryWaiters {
    pub fn add(&mut self, request: MemoryRequest, deadline: Instant) {
        self.requests.push((request, deadline));
    }

    /// The accounts whose batches hold the memory that is waited for.
    pub fn in_the_way(&self) -> u64 {
        self.in_the_way
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.requests.first().map(|&(_, deadline)| deadline)
    }

    pub fn serve(&mut self, pool: &Arc<Pool>, intake: &Intake, max_block: Duration, now: Instant) {
        let (mut awaited, mut answers) = (0, Vec::new());
        self.in_the_way = 0;
        for (request, deadline) in std::mem::take(&mut self.requests) {
            if request.promise.is_unwanted() {
                continue;
            }
            let (account, is_blocked) = (
                intake.queue(request.slot).account(),
                !request.is_of_writer && intake.queue(request.slot).is_blocked(),
            );
            match (awaited & account.bit() == 0 && !is_blocked)
                .then(|| Grant::take(pool, request.bytes, account))
                .flatten()
            {
                Some(grant) => answers.push((request.promise, Ok(grant))),
                None if deadline <= now => {
                    answers.push((request.promise, Err(Error::BufferFull { waited: max_block })))
                }
                // It waits for another sender, and must not bar the way to other partitions.
                None if is_blocked => self.requests.push((request, deadline)),
                None => {
                    awaited |= account.bit();
                    self.in_the_way |= pool.accounts_in_the_way(request.bytes, account);
                    self.requests.push((request, deadline));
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
