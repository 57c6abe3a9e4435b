//! One frame on its way into a socket, as iovecs that point into its payloads.

use std::io;

use io_uring::types::Fd;
use io_uring::{opcode, squeue};

use crate::runtime::Frame;
use crate::runtime::driver::{SPANS_MAX, iovec_of, skip_bytes, unless_blocked};

/// Below this, pinning pages and waiting for a notification costs more than the copy that it saves.
const ZERO_COPY_BYTES_MIN: usize = 16 << 10;

/// Everything that the kernel points to is on the heap, so a transfer itself may move.
pub(super) struct Transfer {
    /// Of its socket, in the driver's table.
    pub place: usize,
    frame: Option<Frame>,
    iovecs: Vec<libc::iovec>,
    /// How many iovecs have been sent whole.
    sent: usize,
    message: Box<libc::msghdr>,
    is_zero_copy: bool,
    operations: usize,
}

impl Default for Transfer {
    fn default() -> Self {
        // SAFETY: all zeros is a valid `msghdr`, with no name and no control data.
        let message = Box::new(unsafe { std::mem::zeroed() });
        Self { place: 0, frame: None, iovecs: Vec::new(), sent: 0, message, is_zero_copy: false, operations: 0 }
    }
}

impl Transfer {
    pub fn is_vacant(&self) -> bool {
        self.frame.is_none()
    }

    pub fn begin(&mut self, place: usize, frame: Frame, zero_copy: bool) {
        (self.place, self.sent, self.is_zero_copy) = (place, 0, zero_copy && frame.len() >= ZERO_COPY_BYTES_MIN);
        self.iovecs.clear();
        self.frame.insert(frame).for_each_span(|span| self.iovecs.push(iovec_of(span)));
    }

    pub fn next_send(&mut self, socket: Fd) -> squeue::Entry {
        let rest = &mut self.iovecs[self.sent..];
        self.message.msg_iov = rest.as_mut_ptr();
        self.message.msg_iovlen = rest.len().min(SPANS_MAX) as _;
        self.operations += 1;
        // With MSG_WAITALL a newer kernel resumes a short write by itself, and does not wake us for it.
        let more = if rest.len() > SPANS_MAX { libc::MSG_MORE } else { 0 };
        let flags = (libc::MSG_NOSIGNAL | libc::MSG_WAITALL | more) as u32;
        if self.is_zero_copy {
            opcode::SendMsgZc::new(socket, &*self.message).flags(flags).build()
        } else {
            opcode::SendMsg::new(socket, &*self.message).flags(flags).build()
        }
    }

    /// Takes in a send's result. Returns whether the whole frame has now been sent.
    pub fn advance(&mut self, result: io::Result<usize>, short_sends: &mut u64) -> io::Result<bool> {
        let bytes = match result.as_ref().map_err(io::Error::raw_os_error) {
            // The pages could not be pinned, as under a small RLIMIT_MEMLOCK. Copying still works.
            Err(Some(libc::ENOMEM | libc::ENOBUFS | libc::EOPNOTSUPP | libc::EMSGSIZE)) if self.is_zero_copy => {
                self.is_zero_copy = false;
                return Ok(false);
            }
            _ => unless_blocked(result)?.unwrap_or(0),
        };
        let offered = self.sent..self.iovecs.len().min(self.sent + SPANS_MAX);
        self.sent += skip_bytes(&mut self.iovecs[offered.clone()], bytes);
        *short_sends += u64::from(self.sent < offered.end);
        Ok(self.sent == self.iovecs.len())
    }

    /// Gives up the frame when the kernel has finished with the last operation on it.
    pub fn end_operation(&mut self) -> Option<Frame> {
        self.operations -= 1;
        self.frame.take_if(|_| self.operations == 0)
    }
}
