//! Frames through both drivers, to a reader that keeps them waiting.

use std::cell::Cell;
use std::io::Read;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::rc::Rc;
use std::time::Duration;

use super::*;
use crate::runtime::driver::{Driver, new_driver, new_socket};
use crate::runtime::eventfd::EventFd;
use crate::runtime::pages::{page_size, replace_whole_pages};
use crate::runtime::{Event, Io, IoDriver, RuntimeSettings, SocketId, Spans, choose_driver};

const ID: SocketId = SocketId { connection: 0, attempt: 0 };

struct Payload {
    bytes: Vec<u8>,
    can_lend: bool,
    loans: Rc<Cell<usize>>,
}

impl Spans for Payload {
    fn len(&self) -> usize {
        self.bytes.len()
    }

    fn for_each_span<'a>(&'a self, mut visit: impl FnMut(&'a [u8])) {
        visit(&self.bytes);
    }

    fn can_lend(&self) -> bool {
        self.can_lend
    }

    fn begin_loan(&self) {
        self.loans.set(self.loans.get() + 1);
    }

    fn end_loan(&self) {
        self.loans.set(self.loans.get() - 1);
    }
}

/// Random bytes in payloads of these lengths, each with a header.
fn frame(payloads: &[(usize, bool)], loans: &Rc<Cell<usize>>) -> Frame {
    let (mut frame, mut rng) = (Frame::default(), fastrand::Rng::with_seed(1));
    for &(length, can_lend) in payloads {
        let mut bytes = vec![0; length];
        rng.fill(&mut bytes);
        frame.bytes.extend((0..69).map(|_| rng.u8(..)));
        frame.push_payload(Payload { bytes, can_lend, loans: loans.clone() });
    }
    frame.bytes.push(0);
    frame.will_be_answered = true;
    frame
}

fn can_splice() -> bool {
    is_kernel_at_least([6, 5])
}

fn next_event(driver: &mut dyn Driver, mut meanwhile: impl FnMut()) -> Event<'static> {
    let mut next = None;
    while next.is_none() {
        meanwhile();
        driver.wait(Some(Duration::from_millis(1))).unwrap();
        driver.dispatch(&mut Io::default(), &mut |_, event, _| {
            next = Some(match event {
                Event::Connected => Event::Connected,
                Event::Sent => Event::Sent,
                Event::Lent(loan) => Event::Lent(loan),
                _ => panic!("the socket has an event that nothing has caused"),
            });
        });
    }
    next.unwrap()
}

#[test]
fn frames_arrive_whole_through_a_small_socket_and_only_large_answered_ones_are_lent() {
    for io_driver in [choose_driver(IoDriver::Auto).unwrap(), IoDriver::Epoll] {
        let settings = RuntimeSettings { io_driver, send_buffer: Some(100_000), ..Default::default() };
        let mut driver = new_driver(&settings, &EventFd::new().unwrap().fd).unwrap();
        let (listener, loans) = (TcpListener::bind("127.0.0.1:0").unwrap(), Rc::default());
        let address = listener.local_addr().unwrap();
        driver.connect(ID, new_socket(address, &settings).unwrap(), address).unwrap();
        next_event(&mut *driver, || {});
        let mut theirs = listener.accept().unwrap().0;

        let mixed = [(1 << 20, true), (1, true), (5000, false), (300_001, true), (4095, true)];
        let mut unanswered = frame(&mixed, &loans);
        unanswered.will_be_answered = false;
        let copied = [unanswered, frame(&[(60_000, true)], &loans), frame(&[(1 << 20, false)], &loans)];
        let lent = std::iter::repeat_with(|| (frame(&mixed, &loans), can_splice())).take(LOANS_MAX + 1);
        for (frame, is_lent) in lent.chain(copied.map(|frame| (frame, false))) {
            let (mut expected, mut arrived) = (Vec::new(), Vec::new());
            frame.for_each_span(|span| expected.extend_from_slice(span));
            driver.send(ID, frame);
            theirs.set_nonblocking(true).unwrap();
            let event = next_event(&mut *driver, || _ = theirs.read_to_end(&mut arrived));
            theirs.set_nonblocking(false).unwrap();
            (&theirs).take((expected.len() - arrived.len()) as u64).read_to_end(&mut arrived).unwrap();
            assert!(arrived == expected);
            assert_eq!((matches!(event, Event::Lent(_)), loans.get()), (is_lent, if is_lent { 4 } else { 0 }));
            if let Event::Lent(loan) = event {
                loan.end();
            }
        }
        assert!(driver.take_short_sends() > 0 || !can_splice());
    }
}

#[test]
fn beyond_the_pipes_and_the_loans_that_a_driver_may_have_frames_are_copied() {
    let mut splicer = Splicer { is_on: true, ..Splicer::new(true) };
    let mut begin = || splicer.begin(frame(&[(1 << 20, true)], &Rc::default())).ok();
    let stalled: Vec<_> = std::iter::from_fn(&mut begin).take(100).collect();
    assert_eq!(stalled.len(), PIPES_MAX);
    drop(stalled);
    let unanswered: Vec<_> = std::iter::from_fn(&mut begin).map(Splice::finish).take(100).collect();
    assert_eq!(unanswered.len(), LOANS_MAX);
    drop(unanswered);
    assert!(begin().is_some());
}

fn connected() -> (Socket, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (TcpStream::connect(listener.local_addr().unwrap()).unwrap().into(), listener)
}

fn begun(bytes: usize) -> Splice {
    Splicer { is_on: true, ..Splicer::new(true) }.begin(frame(&[(bytes, true)], &Rc::default())).ok().unwrap()
}

#[test]
fn a_splice_that_must_wait_leaves_no_bytes_held_back() {
    let ((socket, listener), mut splice) = (connected(), begun(32 << 20));
    socket.set_nonblocking(true).unwrap();
    socket.set_tcp_nodelay(true).unwrap();
    socket.set_tcp_notsent_lowat(1000).unwrap();
    // As a splice may leave it: a part of a segment that can take no more pages, with nothing in flight before it.
    socket.send_with_flags(&[0; 1200], libc::MSG_MORE | libc::MSG_EOR).unwrap();
    assert!(!splice.advance(&socket).unwrap());
    let mut theirs = listener.accept().unwrap().0;
    // The kernel's own timer would send them after 200 ms.
    theirs.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    theirs.read_exact(&mut [0; 1200]).unwrap();
}

/// Tests ignore the signal, but one that is blocked is still kept. So this sees whether any was left to be delivered.
#[test]
fn a_broken_socket_gives_an_error_and_no_signal() {
    // SAFETY: here and below, a set that starts as zeros, which the calls use only while they last.
    let has_sigpipe = |read: &dyn Fn(&mut libc::sigset_t) -> i32| unsafe {
        let mut set = std::mem::zeroed();
        read(&mut set) == 0 && libc::sigismember(&set, libc::SIGPIPE) == 1
    };
    // SAFETY: as above.
    let is_blocked = || has_sigpipe(&|set| unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), set) });
    let ((socket, _unread), mut splice) = (connected(), begun(1 << 20));
    socket.shutdown(Shutdown::Write).unwrap();
    let observed = without_sigpipe(|| {
        let error = splice.advance(&socket).unwrap_err().kind();
        // SAFETY: as above.
        Ok((error, is_blocked(), has_sigpipe(&|set| unsafe { libc::sigpending(set) })))
    });
    assert_eq!((observed.unwrap(), is_blocked()), ((io::ErrorKind::BrokenPipe, true, false), false));
}

#[test]
fn a_signal_does_not_break_a_splice() {
    static SIGNALS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: i32) {
        SIGNALS.fetch_add(1, Relaxed);
    }

    let ((socket, _unread), mut splice) = (connected(), begun(8 << 20));
    splice.start(&socket);
    let (mut timer, period) = (std::ptr::null_mut(), libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 });
    // SAFETY: the calls use their arguments only while they last. No other test uses the signal.
    unsafe {
        let (mut action, mut event): (libc::sigaction, libc::sigevent) = std::mem::zeroed();
        action.sa_sigaction = count as *const () as usize;
        libc::sigaction(libc::SIGURG, &action, std::ptr::null_mut());
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGURG);
        event.sigev_notify_thread_id = libc::gettid();
        assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer), 0);
        libc::timer_settime(
            timer,
            0,
            &libc::itimerspec { it_interval: period, it_value: period },
            std::ptr::null_mut(),
        );
    }
    while SIGNALS.load(Relaxed) < 500 {
        splice.advance(&socket).unwrap();
    }
    // SAFETY: it was made above.
    unsafe { libc::timer_delete(timer) };
}

#[test]
fn only_whole_pages_are_replaced_and_the_kernel_keeps_the_old_ones() {
    check_replacement(map_replaceable(3 * page_size()).unwrap());
}

/// Kernels that are too old for this do not splice either.
#[test]
fn locked_pages_are_replaced_too() {
    let memory = map_replaceable(3 * page_size()).unwrap();
    if can_splice() {
        memory.lock().unwrap();
    }
    check_replacement(memory);
}

fn check_replacement(mut memory: MmapMut) {
    let (page, (mut reader, writer)) = (page_size(), io::pipe().unwrap());
    memory.fill(1);
    let writer = OwnedFd::from(writer);
    let mut kept = vec![0; vmsplice(&writer, &[iovec_of(&memory[page..2 * page])]).unwrap()];
    // SAFETY: the memory is as it must be, and not borrowed.
    unsafe { replace_whole_pages(memory.as_mut_ptr().add(1), 3 * page - 2) };
    reader.read_exact(&mut kept).unwrap();
    assert!(kept == vec![1; page] && *memory == [1, 0, 1].map(|byte| vec![byte; page]).concat());
}
