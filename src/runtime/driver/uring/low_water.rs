//! Lets a socket gather the bytes that it is owed, so that one receive takes them all. To follow the sender piece by
//! piece costs a wake-up and a system call for each.

use std::os::fd::AsRawFd;

use socket2::Socket;

/// `IORING_RECVSEND_POLL_FIRST`. Without it a receive takes whatever is there, however little.
const POLL_FIRST: u16 = 1;

/// How many bytes a socket must have before it counts as readable (`SO_RCVLOWAT`), or 0 for any.
#[derive(Default)]
pub(super) struct LowWater(usize);

impl LowWater {
    pub fn set(&mut self, socket: &Socket, wanted: usize) {
        if std::mem::replace(&mut self.0, wanted) != wanted {
            let bytes = libc::c_int::try_from(wanted.max(1)).unwrap_or(1);
            let (value, length) = ((&raw const bytes).cast(), size_of_val(&bytes) as _);
            // SAFETY: the value is valid for its length, and is only read during the call.
            unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_RCVLOWAT, value, length) };
        }
    }

    /// What a receive has in place of a priority.
    pub fn receive_flags(&self) -> u16 {
        if self.0 > 0 { POLL_FIRST } else { 0 }
    }
}
