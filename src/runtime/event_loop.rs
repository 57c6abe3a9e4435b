//! Joins a state machine to a driver, a doorbell and the clock.

use std::io;
use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::time::Duration;

use super::blocking::{BlockingTasks, Completion, Completions};
use super::cores::Cores;
use super::driver::{Driver, new_driver, new_socket, progress_of};
use super::eventfd::EventFd;
use super::limits::naming_limit;
use super::sync::Mailbox;
use super::{Action, Event, Idle, Instant, Io, IoDriver, Machine, RuntimeError, RuntimeSettings, Sleep, SocketId};

/// What an event loop is made from. It can cross threads, which the loop cannot.
#[derive(Clone)]
pub(super) struct LoopSetup {
    pub settings: RuntimeSettings,
    pub cores: Cores,
    pub eventfd: EventFd,
    pub blocking: BlockingTasks,
}

pub(super) struct EventLoop {
    pub driver: Box<dyn Driver>,
    pub setup: LoopSetup,
    /// Why the loop has no ring, if it was to try for one.
    pub ring_refusal: Option<io::Error>,
    io: Io,
    completions: Completions,
    last_work: Instant,
}

impl EventLoop {
    pub fn new(setup: LoopSetup) -> Result<Self, RuntimeError> {
        let (settings, eventfd) = (&setup.settings, &setup.eventfd.fd);
        let (driver, ring_refusal) = match new_driver(settings, eventfd) {
            Err(RuntimeError::System(_, cause)) if settings.io_driver == IoDriver::Auto => {
                let on_epoll = RuntimeSettings { io_driver: IoDriver::Epoll, ..settings.clone() };
                (new_driver(&on_epoll, eventfd)?, Some(cause))
            }
            made => (made?, None),
        };
        let completions = Arc::new(Mailbox::new(setup.eventfd.doorbell.clone()));
        Ok(Self { driver, setup, ring_refusal, io: Io::for_driver(), completions, last_work: Instant::now() })
    }

    /// Gives the machine all that has happened, and queues what it asks for. Returns `None` once it has finished.
    pub fn turn(&mut self, machine: &mut dyn Machine) -> Option<Sleep> {
        let had_work = self.setup.eventfd.doorbell.reset();
        // The clock is read afresh for each event, because a send can take long and an acknowledgement carries the
        // time.
        let mut handle = |socket, event: Event<'_>, io: &mut Io| machine.handle(socket, event, Instant::now(), io);
        let had_events = self.driver.dispatch(&mut self.io, &mut handle);
        for (socket, completion) in self.completions.drain() {
            handle(socket, completion.into(), &mut self.io);
        }
        let now = Instant::now();
        if had_work || had_events {
            self.last_work = now;
        }
        let sleep = machine.poll(now, &mut self.io);
        while let Some((socket, action)) = self.io.pop() {
            self.perform(socket, action);
        }
        sleep
    }

    /// Submits what is queued, and waits in the kernel if there is nothing else to do. Returns whether it slept.
    pub fn wait(&mut self, sleep: Sleep) -> io::Result<bool> {
        let now = Instant::now();
        let timeout = sleep.until.map(|until| until - now);
        let spins = match self.setup.settings.idle {
            Idle::Park => false,
            Idle::SpinThenPark(spin) => now - self.last_work < spin,
            Idle::BusyPoll => true,
        };
        let is_busy = spins || timeout == Some(Duration::ZERO) || self.driver.has_new_sends();
        let sleeps = !is_busy && self.setup.eventfd.doorbell.try_sleep(sleep.wake_on);
        self.driver.wait(if sleeps { timeout } else { Some(Duration::ZERO) }).map(|()| sleeps)
    }

    /// The control thread's loop: it runs until the machine has finished, and starts every loop's blocking tasks.
    pub fn run_to_end(mut self, machine: &mut dyn Machine) -> io::Result<()> {
        while let Some(sleep) = self.turn(machine) {
            self.setup.blocking.start_posted();
            self.wait(sleep)?;
        }
        Ok(())
    }

    fn perform(&mut self, id: SocketId, action: Action) {
        let LoopSetup { settings, eventfd, blocking, .. } = &self.setup;
        match action {
            Action::Send(frame) => self.driver.send(id, frame),
            Action::AskProgress => {
                if let Some(progress) = self.driver.socket(id).and_then(progress_of) {
                    self.completions.post((id, Completion::Progress(progress)));
                }
            }
            Action::Close => self.driver.close(id, false),
            Action::Abort => {
                self.driver.close(id, true);
                // That may have freed the payloads of an unsent frame, and someone may be waiting for their memory.
                eventfd.doorbell.ring_lazily();
            }
            Action::Resolve(host, port) => {
                let resolve = move || Completion::Resolved((host, port).to_socket_addrs().map(Iterator::collect));
                blocking.post(id, resolve, &self.completions);
            }
            Action::Run(task) => blocking.post(id, || Completion::TaskDone(task()), &self.completions),
            Action::Connect(address) => {
                let begun = new_socket(address, settings).and_then(|socket| self.driver.connect(id, socket, address));
                if let Err(cause) = begun {
                    self.completions.post((id, Completion::Failed(naming_limit("connect", cause))));
                }
            }
        }
    }
}

pub(super) fn log_breakdown(cause: &io::Error) {
    tracing::error!("a thread stops, because it cannot wait for its sockets: {cause}");
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;
    use crate::runtime::cores::Placement;
    use crate::runtime::sync::WakeOn;
    use crate::runtime::threads::control_setup;
    use crate::runtime::{Frame, Spans};

    /// More than the sockets can hold, so that the write stalls.
    struct Payload(Arc<Vec<u8>>);

    impl Spans for Payload {
        fn len(&self) -> usize {
            self.0.len()
        }

        fn for_each_span<'a>(&'a self, mut visit: impl FnMut(&'a [u8])) {
            visit(&self.0);
        }
    }

    /// Asks for one action in each turn, and otherwise has nothing to do for a long time.
    struct Script(Option<Action>);

    impl Machine for Script {
        fn handle(&mut self, _: SocketId, _: Event<'_>, _: Instant, _: &mut Io) {}

        fn poll(&mut self, now: Instant, io: &mut Io) -> Option<Sleep> {
            self.0.take().into_iter().for_each(|action| io.push(SocketId { connection: 0, attempt: 0 }, action));
            Some(Sleep { until: Some(now + Duration::from_secs(30)), wake_on: WakeOn::AnyWork })
        }
    }

    /// Here, as in a probe, the thread that starts the work is not on those cores itself.
    #[test]
    fn blocking_work_runs_on_the_control_cores() {
        let placement = Placement::around_this_thread();
        let core = placement.of_control(&RuntimeSettings::default()).numbers[0];
        let settings = RuntimeSettings { control_cores: vec![core], ..Default::default() };
        let mut event_loop = EventLoop::new(control_setup(&settings, &placement).unwrap()).unwrap();
        let (sender, cores) = std::sync::mpsc::channel();
        let work = move || Box::new(sender.send(rustix::thread::sched_getaffinity(None).unwrap())) as _;
        event_loop.turn(&mut Script(Some(Action::Run(Box::new(work)))));
        event_loop.setup.blocking.start_posted();
        let cores = cores.recv().unwrap();
        assert!(cores.count() == 1 && cores.is_set(core));
    }

    #[test]
    fn a_machine_gets_another_turn_after_an_abort_has_freed_its_payloads_on_epoll() {
        let (listener, bytes) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(vec![0; 32 << 20]));
        let setup = control_setup(&RuntimeSettings::default(), &Placement::around_this_thread()).unwrap();
        let mut event_loop = EventLoop::new(setup).unwrap();
        let sleep = event_loop.turn(&mut Script(Some(Action::Connect(listener.local_addr().unwrap())))).unwrap();
        event_loop.wait(sleep).unwrap();
        let mut frame = Frame::default();
        frame.push_payload(Payload(bytes.clone()));
        event_loop.turn(&mut Script(Some(Action::Send(frame))));
        event_loop.turn(&mut Script(None));
        assert_eq!((event_loop.driver.take_short_sends(), Arc::strong_count(&bytes)), (1, 2));

        let sleep = event_loop.turn(&mut Script(Some(Action::Abort))).unwrap();
        assert_eq!(Arc::strong_count(&bytes), 1);
        assert!(!event_loop.wait(sleep).unwrap(), "it slept, although the machine has not seen the freed memory");
    }
}
