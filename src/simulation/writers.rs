//! The part of the random run that goes through `Writer`s. They share their partitions with each other and with plain
//! sends, stall in the middle of a record, fall silent for good, and are dropped.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use super::check::SLACK;
use super::record::RecordSpec;
use super::workload::Workload;
use super::world::World;
use super::{one_in, pick};
use crate::{Error, Topic, Writer};

/// Writers that are in use at once, each within a call of another.
const DEPTH_MAX: u32 = 2;

pub(super) struct Writers {
    /// One act in so many goes to a writer; none, if 0.
    odds: u32,
    depth: u32,
    /// Each with its number. They live until the run ends.
    silent: Vec<(u32, Writer<'static>)>,
}

impl Writers {
    pub fn random(rng: &mut fastrand::Rng) -> Self {
        Self { odds: pick(rng, &[0, 2, 4, 12]), depth: 0, silent: Vec::new() }
    }

    pub fn are_in_use(&self) -> bool {
        self.depth > 0
    }

    pub fn take_turn(&self, rng: &mut fastrand::Rng) -> bool {
        self.odds > 0 && self.depth < DEPTH_MAX && one_in(rng, self.odds * (1 + 3 * self.depth))
    }
}

impl Workload<'_> {
    pub fn act_with_writer(&mut self, name: &'static str, topic: &Topic, world: &mut World) {
        let new_number = {
            let history = &mut world.history.borrow_mut();
            history.writers += 1;
            history.writers
        };
        if let Some(transaction) = world.transaction.clone() {
            return self.use_writer(name, new_number, &mut transaction.writer(topic), world);
        }
        let known = self.writers.silent.iter().position(|(_, writer)| writer.topic().name() == name);
        let (number, mut writer) = match known.filter(|_| !one_in(&mut world.rng, 4)) {
            Some(position) => self.writers.silent.remove(position),
            None => (new_number, topic.writer()),
        };
        self.use_writer(name, number, &mut writer, world);
        if !one_in(&mut world.rng, 5) {
            self.writers.silent.push((number, writer));
        }
    }

    fn use_writer(&mut self, name: &'static str, number: u32, writer: &mut Writer<'_>, world: &mut World) {
        self.writers.depth += 1;
        for _ in 0..world.rng.u8(1..6) {
            let spec = RecordSpec { writer: Some(number), ..self.spec_for(name, writer.topic(), world) };
            self.send_with_writer(spec, writer, world);
            if one_in(&mut world.rng, 5) {
                self.act(world);
            }
            let gap = pick(&mut world.rng, &self.gaps);
            world.run_for(gap);
        }
        self.writers.depth -= 1;
    }

    fn send_with_writer(&mut self, spec: RecordSpec, writer: &mut Writer<'_>, world: &mut World) {
        // Unassigned records all share their batches, so there a stall makes failures unnamed.
        let is_shared = writer.topic().partition_count() == 0;
        let kind = world.rng.u8(if !is_shared {
            0..10
        } else if self.has_stalls {
            3..10
        } else {
            5..10
        });
        if kind == 0 {
            let specs = self.specs_like(spec, writer.topic(), world);
            return world.send_all(specs, |records| writer.try_send_all(records));
        }
        let number = world.begin_send(spec);
        let sent = match kind {
            1 | 2 => {
                let sent = spec.send(number, |record| writer.try_send(record));
                return world.history.borrow_mut().note_send(number, sent.err().map(Error::from));
            }
            3 | 4 if !self.is_stalling => {
                let stall = || {
                    let succeeds = self.stall(world) || world.rng.bool();
                    let history = &mut *world.history.borrow_mut();
                    history.has_stalled_in_close |= history.closed_at.is_some();
                    succeeds
                };
                writer.try_send_tracked(spec.in_place(number, stall)).map_err(Error::from)
            }
            5 => writer.try_send_tracked(spec.bounded(number, pick(&mut world.rng, &[0, 9, 200]))).map_err(Error::from),
            // The stalled record may hold the very memory that this would wait for.
            6 | 7 if !self.is_stalling => {
                world.wait_for_memory(number, writer.send(spec.record(number))).map_err(Error::from)
            }
            _ => spec.send(number, |record| writer.try_send_tracked(record)).map_err(Error::from),
        };
        world.follow(number, sent);
    }
}

struct IsWoken(AtomicBool);

impl Wake for IsWoken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl World {
    /// The future borrows its writer, and so cannot be a task.
    fn wait_for_memory<T>(&mut self, number: usize, mut sending: impl Future<Output = T> + Unpin) -> T {
        let (is_woken, end) = (Arc::new(IsWoken(AtomicBool::new(false))), self.now() + self.settings.max_block + SLACK);
        loop {
            self.history.borrow_mut().rank(number);
            let waker = Waker::from(is_woken.clone());
            if let Poll::Ready(sent) = Pin::new(&mut sending).poll(&mut Context::from_waker(&waker)) {
                return sent;
            }
            let was_woken = self.run_until(end - self.now(), |_| is_woken.0.swap(false, Ordering::Relaxed));
            assert!(was_woken, "record {number} waited for longer than max.block.ms");
        }
    }
}
