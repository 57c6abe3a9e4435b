//! Sends a large frame without the kernel's copy: its pages are lent to a pipe, and spliced from there to the socket.
//!
//! Only whole pages are lent, since only those can be replaced if no reply comes to end the [`Loan`]. The bytes between
//! them are copied to pages of the loan's own.

mod sigpipe;
#[cfg(test)]
mod tests;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::MmapMut;
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use socket2::Socket;

use sigpipe::without_sigpipe;

use super::{SPANS_MAX, iovec_of, is_kernel_at_least, skip_bytes, unless_blocked};
use crate::runtime::pages::{map_replaceable, whole_pages};
use crate::runtime::spares::{Lease, Spares};
use crate::runtime::{Frame, Loan};

/// Below this, the further system calls cost more than the copy that they save.
const FRAME_BYTES_MIN: usize = 64 << 10;
/// On average. Smaller ones have too few whole pages, and even to count those would be dear.
const PAYLOAD_BYTES_MIN: usize = 16 << 10;
/// For one driver, and for all. A user's programs share 64 MiB of pipes, beyond which the kernel makes new ones tiny.
const PIPES_MAX: usize = 4;
const PROCESS_PIPES_MAX: usize = 64;
const PIPE_BYTES: usize = 256 << 10;
/// A process's first pipes take a whole request at once, which saves system calls.
const LARGE_PIPES: usize = 2;
const LARGE_PIPE_BYTES: usize = 1 << 20;
/// These bound the memory for copies, which is not the pool's.
const LOANS_MAX: usize = 16;
const COPIED_BYTES_MAX: usize = 256 << 10;

static PROCESS_PIPES: AtomicUsize = AtomicUsize::new(0);

pub(super) struct Splicer {
    is_on: bool,
    pipes: Spares<Pipe>,
    copies: Spares<MmapMut>,
}

impl Splicer {
    /// Before Linux 6.5 a socket takes spliced pages one at a time.
    pub fn new(is_wanted: bool) -> Self {
        let is_on = is_wanted && is_kernel_at_least([6, 5]);
        Self { is_on, pipes: Spares::new(PIPES_MAX), copies: Spares::new(LOANS_MAX) }
    }

    /// Hands the frame back if it is to be sent by copying.
    pub fn begin(&mut self, frame: Frame) -> Result<Splice, Frame> {
        if !self.is_on || !is_worth_lending(&frame) {
            return Err(frame);
        }
        let note = |cause: &io::Error| tracing::debug!("more requests will be copied, and not spliced: {cause}");
        let Ok(Some(pipe)) = self.pipes.take(Pipe::new).inspect_err(note) else { return Err(frame) };
        let Ok(Some(copies)) = self.copies.take(|| map_replaceable(COPIED_BYTES_MAX)).inspect_err(note) else {
            pipe.give_back();
            return Err(frame);
        };
        Ok(Splice::new(frame, pipe, copies))
    }
}

fn is_worth_lending(frame: &Frame) -> bool {
    if frame.len() < FRAME_BYTES_MIN.max(frame.payload_count() * PAYLOAD_BYTES_MIN) || !frame.will_be_answered {
        return false;
    }
    let mut copied_bytes = 0;
    for_each_piece(frame, |piece, is_lent| copied_bytes += if is_lent { 0 } else { piece.len() });
    copied_bytes <= COPIED_BYTES_MAX.min(frame.len() / 4)
}

/// Visits the frame's bytes in order, and says of each piece whether it can be lent where it lies. None is empty.
fn for_each_piece<'a>(frame: &'a Frame, mut visit: impl FnMut(&'a [u8], bool)) {
    frame.for_each_span_to_lend(|span, can_lend| {
        let pages = if can_lend { whole_pages(span.as_ptr(), span.len()) } else { 0..0 };
        let pieces = [(&span[..pages.start], false), (&span[pages.clone()], true), (&span[pages.end..], false)];
        pieces.into_iter().filter(|(piece, _)| !piece.is_empty()).for_each(|(piece, is_lent)| visit(piece, is_lent));
    });
}

struct Pipe {
    reader: OwnedFd,
    writer: OwnedFd,
    /// Of the frame that is passing through. They are here so that their capacity is kept.
    iovecs: Vec<libc::iovec>,
}

impl Pipe {
    fn new() -> io::Result<Self> {
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
        fcntl_setpipe_size(&writer, PIPE_BYTES)?;
        // These move nothing, but show whether a seccomp profile forbids them.
        vmsplice(&writer, &[])?;
        splice(&reader, None, &writer, None, 0, SpliceFlags::NONBLOCK)?;
        let counted = PROCESS_PIPES.fetch_update(Relaxed, Relaxed, |it| (it < PROCESS_PIPES_MAX).then_some(it + 1));
        let others = counted.map_err(|count| io::Error::other(format!("the process has {count} pipes for that")))?;
        if others < LARGE_PIPES {
            // If that is refused, it keeps its size.
            let _ = fcntl_setpipe_size(&writer, LARGE_PIPE_BYTES);
        }
        Ok(Self { reader, writer, iovecs: Vec::new() })
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        PROCESS_PIPES.fetch_sub(1, Relaxed);
    }
}

fn vmsplice(pipe: &OwnedFd, iovecs: &[libc::iovec]) -> io::Result<usize> {
    let count = iovecs.len().min(SPANS_MAX);
    // SAFETY: for the writing end of a pipe the kernel only reads, and it counts its own references to the pages.
    let result = unsafe { libc::vmsplice(pipe.as_raw_fd(), iovecs.as_ptr(), count, libc::SPLICE_F_NONBLOCK) };
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

/// One frame on its way through a pipe. If it is dropped, so is the pipe, with what that still holds.
pub(super) struct Splice {
    loan: Loan,
    pipe: Lease<Pipe>,
    /// How many iovecs have gone into the pipe whole.
    iovecs_put: usize,
    bytes_in_pipe: usize,
    failure: Option<io::Error>,
}

impl Splice {
    fn new(frame: Frame, mut pipe: Lease<Pipe>, mut copies: Lease<MmapMut>) -> Self {
        let (iovecs, mut room, mut was_lent) = (&mut pipe.item.iovecs, &mut copies.item[..], true);
        iovecs.clear();
        for_each_piece(&frame, |mut piece, is_lent| {
            if !is_lent {
                let copy = room.split_off_mut(..piece.len()).expect("the copies have been measured");
                copy.copy_from_slice(piece);
                piece = copy;
            }
            match iovecs.last_mut() {
                Some(last) if !is_lent && !was_lent => last.iov_len += piece.len(),
                _ => iovecs.push(iovec_of(piece)),
            }
            was_lent = is_lent;
        });
        Self { loan: Loan::begin(frame, Some(copies)), pipe, iovecs_put: 0, bytes_in_pipe: 0, failure: None }
    }

    /// For a caller that cannot report yet, and whose socket may be a blocking one. The next `advance` has the result.
    pub fn start(&mut self, socket: &Socket) {
        self.failure = socket.set_nonblocking(true).and_then(|()| self.advance(socket)).err();
    }

    /// Gives a non-blocking socket all that it has room for. Returns whether it now has the whole frame.
    pub fn advance(&mut self, socket: &Socket) -> io::Result<bool> {
        self.failure.take().map_or(Ok(()), Err)?;
        if !self.is_done() {
            without_sigpipe(|| {
                while !self.is_done() && unless_blocked(self.splice_once(socket))?.is_some() {}
                Ok(())
            })?;
        }
        if !self.is_done() {
            // A socket holds back a part of a segment while more is promised. With a low `tcp_notsent_lowat` that part
            // alone can keep it from taking more, until a timer of 200 ms. Setting this option again sends it.
            socket.set_tcp_nodelay(true)?;
        }
        Ok(self.is_done())
    }

    fn is_done(&self) -> bool {
        self.iovecs_put == self.pipe.item.iovecs.len() && self.bytes_in_pipe == 0
    }

    fn splice_once(&mut self, socket: &Socket) -> io::Result<usize> {
        let Pipe { reader, writer, iovecs } = &mut self.pipe.item;
        if self.bytes_in_pipe == 0 {
            self.bytes_in_pipe = vmsplice(writer, &iovecs[self.iovecs_put..])?;
            self.iovecs_put += skip_bytes(&mut iovecs[self.iovecs_put..], self.bytes_in_pipe);
        }
        let more = if self.iovecs_put < iovecs.len() { SpliceFlags::MORE } else { SpliceFlags::empty() };
        // Unlike a send, this gives way to a signal even if it would not have waited.
        let once = || splice(&*reader, None, socket, None, self.bytes_in_pipe, SpliceFlags::NONBLOCK | more);
        let bytes = rustix::io::retry_on_intr(once)?;
        self.bytes_in_pipe -= bytes;
        Ok(bytes)
    }

    /// Call when the socket has the whole frame.
    pub fn finish(self) -> Loan {
        self.pipe.give_back();
        self.loan
    }
}
