//! The ring itself: submitting operations, waiting, and reading completions.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use io_uring::types::{SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, Probe, cqueue, opcode, squeue};
use rustix::event::{PollFd, PollFlags, poll};

const ENTRIES: u32 = 64;

/// What a completion belongs to. The numbers are places in the driver's tables.
#[derive(Clone, Copy, Debug)]
pub(super) enum Operation {
    Doorbell,
    Cancel,
    Connect(usize),
    Receive(usize),
    Send(usize),
    /// It completes when a splice is to go on.
    Splice(usize),
}

impl Operation {
    fn pack(self) -> u64 {
        let (kind, place) = match self {
            Self::Connect(place) => (0, place),
            Self::Receive(place) => (1, place),
            Self::Send(place) => (2, place),
            Self::Doorbell => (3, 0),
            Self::Cancel => (4, 0),
            Self::Splice(place) => (5, place),
        };
        (place as u64) << 8 | kind
    }

    fn unpack(bits: u64) -> Self {
        let place = (bits >> 8) as usize;
        [
            Self::Connect(place),
            Self::Receive(place),
            Self::Send(place),
            Self::Doorbell,
            Self::Cancel,
            Self::Splice(place),
        ][bits as u8 as usize]
    }
}

/// Whether this process may use io_uring, in a version that can wait with a timeout.
pub(in crate::runtime) fn probe() -> io::Result<()> {
    let ring = IoUring::new(2)?;
    ring.submitter().register_probe(&mut Probe::new())?;
    if ring.params().is_feature_ext_arg() { Ok(()) } else { Err(io::Error::other("the kernel is older than 5.11")) }
}

pub(super) struct Ring {
    ring: IoUring,
    /// What has not been put in the ring yet.
    backlog: VecDeque<squeue::Entry>,
    unfinished: usize,
    /// Before Linux 6.15 a wait in the ring counts as I/O wait, so that an idle machine seems to be stuck on its disks.
    /// There the thread waits in `poll`, at the price of one more system call.
    waits_in_poll: bool,
}

impl Ring {
    /// Since Linux 5.19 completions wait for a system call, and need not interrupt the core. They are not deferred until
    /// we ask for them: that would not end a `poll`, and would reach an executor's eventfd some 15 ms late.
    pub fn new() -> io::Result<Self> {
        let ring = IoUring::builder().setup_coop_taskrun().build(ENTRIES).or_else(|_| IoUring::new(ENTRIES))?;
        let waits_in_poll = !ring.params().is_feature_no_iowait();
        Ok(Self { ring, backlog: VecDeque::new(), unfinished: 0, waits_in_poll })
    }

    /// For a thread that waits elsewhere, and learns from a flag whether to enter. Deferred completions, since Linux
    /// 6.1, also keep from interrupting its other system calls. Before 5.19 they come by themselves.
    pub fn for_eventfd() -> io::Result<Self> {
        let mut flagged = IoUring::builder();
        flagged.setup_taskrun_flag();
        let ring = (flagged.clone().setup_single_issuer().setup_defer_taskrun().build(ENTRIES))
            .or_else(|_| flagged.setup_coop_taskrun().build(ENTRIES))
            .or_else(|_| IoUring::new(ENTRIES))?;
        Ok(Self { ring, backlog: VecDeque::new(), unfinished: 0, waits_in_poll: false })
    }

    /// Whether there is anything to start, or the kernel holds completions back. Only for [`Self::for_eventfd`].
    pub fn needs_entering(&mut self) -> bool {
        let submissions = self.ring.submission();
        !self.backlog.is_empty() || !submissions.is_empty() || submissions.taskrun() || submissions.cq_overflow()
    }

    pub fn has_completions(&mut self) -> bool {
        !self.ring.completion().is_empty()
    }

    pub fn supports(&self, opcode: u8) -> bool {
        let mut probe = Probe::new();
        self.ring.submitter().register_probe(&mut probe).is_ok() && probe.is_supported(opcode)
    }

    pub fn signal_through(&self, eventfd: std::os::fd::RawFd) -> io::Result<()> {
        self.ring.submitter().register_eventfd(eventfd)
    }

    pub fn is_idle(&self) -> bool {
        self.unfinished == 0
    }

    /// # Safety
    ///
    /// All that `entry` points to must stay valid until its last completion has been popped.
    pub unsafe fn push(&mut self, entry: squeue::Entry, operation: Operation) {
        self.backlog.push_back(entry.user_data(operation.pack()));
        self.unfinished += 1;
    }

    /// Operations start in order, so this cannot hit a later one that has taken the same place.
    pub fn cancel(&mut self, operation: Operation) {
        // SAFETY: a cancellation points to nothing.
        unsafe { self.push(opcode::AsyncCancel::new(operation.pack()).build(), Operation::Cancel) };
    }

    /// Starts all that has been pushed, a ringful at a time, and then waits.
    pub fn enter(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        for _ in 0..=self.backlog.len() / ENTRIES as usize {
            self.enter_once(timeout)?;
            if self.backlog.is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn enter_once(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let has_no_iowait = self.ring.params().is_feature_no_iowait();
        let (submitter, mut submissions, _) = self.ring.split();
        // SAFETY: the callers of `push` vouched for the entries.
        while self.backlog.front().is_some_and(|entry| unsafe { submissions.push(entry) }.is_ok()) {
            self.backlog.pop_front();
        }
        submissions.sync();
        let unsubmitted = submissions.len() as u32;
        // SAFETY: there is no argument, and the entries are valid as above.
        let submit = || unsafe { submitter.enter::<()>(unsubmitted, 0, EnterFlags::GETEVENTS.bits(), None) };
        let entered = if timeout == Some(Duration::ZERO) || !self.backlog.is_empty() {
            submit()
        } else if self.waits_in_poll {
            let submitted = submit();
            drop(submissions);
            submitted.and_then(|_| self.poll(timeout))
        } else {
            let timeout = timeout.map(Timespec::from);
            let args = timeout.as_ref().map_or(SubmitArgs::new(), |timeout| SubmitArgs::new().timespec(timeout));
            let flags = if has_no_iowait { EnterFlags::NO_IOWAIT } else { EnterFlags::empty() };
            submitter.submit_with_args_and_flags(1, &args, flags)
        };
        match entered {
            Err(error)
                if !matches!(error.raw_os_error(), Some(libc::ETIME | libc::EINTR | libc::EBUSY | libc::EAGAIN)) =>
            {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    /// Waits until there is a completion.
    fn poll(&mut self, timeout: Option<Duration>) -> io::Result<usize> {
        if self.has_completions() {
            return Ok(0);
        }
        // SAFETY: the ring keeps its descriptor open.
        let ring = unsafe { BorrowedFd::borrow_raw(self.ring.as_raw_fd()) };
        let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
        Ok(poll(&mut [PollFd::from_borrowed_fd(ring, PollFlags::IN)], timeout.as_ref())?)
    }

    /// A completion's operation, result and flags.
    pub fn pop(&mut self) -> Option<(Operation, io::Result<usize>, u32)> {
        let entry = self.ring.completion().next()?;
        self.unfinished -= usize::from(!cqueue::more(entry.flags()));
        let result =
            usize::try_from(entry.result()).map_err(|_| io::Error::from_raw_os_error(entry.result().wrapping_neg()));
        Some((Operation::unpack(entry.user_data()), result, entry.flags()))
    }
}

#[cfg(test)]
#[test]
fn one_call_starts_more_operations_than_the_ring_holds() {
    let mut ring = Ring::new().unwrap();
    (0..ENTRIES + 10).for_each(|_| ring.cancel(Operation::Doorbell));
    ring.enter(Some(Duration::ZERO)).unwrap();
    assert_eq!(std::iter::from_fn(|| ring.pop()).count(), ENTRIES as usize + 10);
}

#[cfg(test)]
#[test]
fn either_wait_ends_at_its_timeout_or_at_a_completion() {
    use std::io::Write;
    use std::time::Instant;

    for mut ring in [Ring::new().unwrap(), Ring { waits_in_poll: true, ..Ring::new().unwrap() }] {
        let (reader, mut writer) = io::pipe().unwrap();
        let readable = opcode::PollAdd::new(io_uring::types::Fd(reader.as_raw_fd()), libc::POLLIN as u32);
        // SAFETY: it points to nothing.
        unsafe { ring.push(readable.build(), Operation::Doorbell) };
        let (start, timeout) = (Instant::now(), Duration::from_millis(20));
        let waits = (1..).find(|_| ring.enter(Some(timeout)).is_err() || start.elapsed() >= timeout).unwrap();
        assert!(waits < 10 && start.elapsed() >= timeout && ring.pop().is_none(), "{waits} waits");
        std::thread::spawn(move || {
            std::thread::sleep(timeout);
            writer.write_all(b"x")
        });
        assert!((0..10).any(|_| ring.enter(None).is_ok() && ring.pop().is_some()));
    }
}

/// The kernel runs only some of the completions that it has held back in one call.
#[cfg(test)]
#[test]
fn a_flagged_ring_asks_to_be_entered_until_all_completions_are_in() {
    let (mut ring, (reader, mut writer)) = (Ring::for_eventfd().unwrap(), io::pipe().unwrap());
    let readable = opcode::PollAdd::new(io_uring::types::Fd(reader.as_raw_fd()), libc::POLLIN as u32).build();
    // SAFETY: it points to nothing.
    (0..200).for_each(|_| unsafe { ring.push(readable.clone(), Operation::Doorbell) });
    ring.enter(Some(Duration::ZERO)).unwrap();
    assert!(!ring.needs_entering() && !ring.has_completions());
    io::Write::write_all(&mut writer, b"x").unwrap();
    while ring.needs_entering() || ring.has_completions() {
        ring.enter(Some(Duration::ZERO)).unwrap();
        while ring.pop().is_some() {}
    }
    assert!(ring.is_idle());
}
