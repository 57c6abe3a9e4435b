//! Faults that hit requests.

use std::collections::HashMap;
use std::time::Duration;

use super::Api;

/// What happens to a request instead of the usual.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// The request has no effect, and is answered with this Kafka error code.
    Error(i16),
    /// The request has its effect, so a batch is appended, but is answered with this Kafka error code.
    ErrorAfter(i16),
    /// The request has no effect, and its connection is closed.
    DropRequest,
    /// The request has its effect, and its connection is closed before the reply.
    DropReply,
    /// The request has its effect. Its connection stays open, but nothing more on it is handled or answered.
    Hang,
    /// The request is held for this long and then handled as usual, even if its client has gone.
    Delay(Duration),
    /// Nothing goes wrong. This lets requests through before the next fault in the queue.
    Pass,
}

#[derive(Debug, Clone)]
pub(crate) struct Injection {
    pub api: Api,
    pub fault: Fault,
    pub times: usize,
    /// Narrows a Produce fault to the batches of one partition.
    pub partition: Option<(String, u32)>,
}

#[derive(Default)]
pub(super) struct Faults {
    queue: Vec<Injection>,
    /// How many requests each has hit.
    hits: HashMap<Fault, u64>,
    pub throttle_ms: i32,
}

impl Faults {
    /// Finds the oldest injection that `applies`, and counts one use of it.
    pub fn take(&mut self, applies: impl FnMut(&Injection) -> bool) -> Option<Injection> {
        let index = self.queue.iter().position(applies)?;
        self.queue[index].times -= 1;
        *self.hits.entry(self.queue[index].fault).or_default() += 1;
        Some(if self.queue[index].times == 0 { self.queue.remove(index) } else { self.queue[index].clone() })
    }

    pub fn hits(&self, fault: Fault) -> u64 {
        self.hits.get(&fault).copied().unwrap_or(0)
    }

    pub fn push(&mut self, injection: Injection) {
        if injection.times > 0 {
            self.queue.push(injection);
        }
    }

    pub fn clear(&mut self) {
        self.queue.clear();
    }
}
