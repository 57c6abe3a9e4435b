//! How many shards there are, where they run, and how they reach their sockets.

use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub(crate) struct RuntimeSettings {
    /// `None` gives one for each of `cores`.
    pub shards: Option<usize>,
    pub cores: Vec<usize>,
    /// For the threads that are not shards. Empty leaves the choice to the runtime.
    pub control_cores: Vec<usize>,
    pub idle: Idle,
    pub io_driver: IoDriver,
    /// The shards never wait themselves: the user's event loops wait for their descriptors.
    pub is_polled: bool,
    /// `None` splices large frames. `Some(true)` prefers io_uring's own zero-copy sends.
    pub zero_copy_send: Option<bool>,
    /// `None` leaves the size to the kernel, which tunes it by itself.
    pub send_buffer: Option<usize>,
    pub receive_buffer: Option<usize>,
}

impl RuntimeSettings {
    pub fn shard_count(&self) -> usize {
        self.shards.unwrap_or(self.cores.len().max(1))
    }

    /// Shards take the listed cores in turn.
    pub fn core_of(&self, shard: usize) -> Option<usize> {
        self.cores.iter().cycle().nth(shard).copied()
    }
}

/// What a shard does when it has no work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Idle {
    /// Sleep in the kernel. The send that wakes the shard pays for one system call.
    #[default]
    Park,
    /// Poll for this long after the last work, then sleep.
    SpinThenPark(Duration),
    /// Never sleep. This takes a whole core, and sends make no system call at all.
    BusyPoll,
}

/// How shards reach their sockets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum IoDriver {
    /// io_uring where the kernel and the limits allow it; otherwise epoll, with one warning.
    #[default]
    Auto,
    /// io_uring, or an error from `build`.
    IoUring,
    /// epoll, on plain threads.
    Epoll,
}
