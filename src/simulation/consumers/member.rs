//! The user's thread of one consumer. It polls only when it has been woken, so a lost wake-up stalls the run.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_lite::StreamExt;

use super::check::Checker;
use crate::ErrorCode;
use crate::consumer::{Builder, Consumer, Error, Event, Pending, Start, TopicPartition};
use crate::simulation::plan::ORDERS;
use crate::simulation::world::World;
use crate::simulation::{ms, pick};

struct IsWoken(AtomicBool);

impl Wake for IsWoken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

pub(super) struct Member {
    number: usize,
    /// Its `group.instance.id`, if it is static.
    pub instance: Option<String>,
    consumer: Consumer,
    hosts: Range<usize>,
    is_woken: Arc<IsWoken>,
    pub busy_until: Duration,
    paused: BTreeSet<TopicPartition>,
    /// What the last poll has revoked. To pause those does nothing.
    revoked: Vec<TopicPartition>,
    must_subscribe: bool,
}

impl Member {
    pub fn start(number: usize, builder: Builder, world: &mut World) -> Self {
        let instance = builder.settings.instance_id.clone();
        let (mut consumer, hosts) = world.start_consumer(builder);
        world.trace(format_args!("member {number} starts as {instance:?}, on threads {hosts:?}"));
        consumer.subscribe([ORDERS]).unwrap();
        let is_woken = Arc::new(IsWoken(true.into()));
        Self {
            number,
            instance,
            consumer,
            hosts,
            is_woken,
            busy_until: Duration::ZERO,
            paused: BTreeSet::new(),
            revoked: Vec::new(),
            must_subscribe: false,
        }
    }

    pub fn is_ready(&self, now: Duration) -> bool {
        self.busy_until <= now && self.is_woken.0.load(Relaxed)
    }

    pub fn share(&self) -> usize {
        self.consumer.assignment().len()
    }

    pub fn poll(&mut self, world: &mut World, checker: &mut Checker) {
        if !self.is_ready(world.now()) {
            return;
        }
        checker.note_poll(self.number);
        self.revoked.clear();
        if std::mem::take(&mut self.must_subscribe) {
            self.consumer.subscribe([ORDERS]).unwrap();
        }
        self.is_woken.0.store(false, Relaxed);
        let waker = Waker::from(self.is_woken.clone());
        let Poll::Ready(event) = self.consumer.poll_next(&mut Context::from_waker(&waker)) else { return };
        world.trace(format_args!("member {}: {event:?}", self.number));
        self.stall_until(world.now() + ms(pick(&mut world.rng, &[0, 0, 1, 20, 150])));
        match event.expect("the consumer has stopped") {
            Ok(event) => {
                match &event {
                    Event::Records(batch) => assert!(!self.paused.contains(batch.partition()), "it is paused"),
                    Event::Revoked(gone) | Event::Lost(gone) => {
                        self.paused.retain(|it| !gone.contains(it));
                        self.revoked.clone_from(gone);
                    }
                    _ => {}
                }
                checker.note_event(self.number, event);
            }
            // The group still has the instance that this one replaces, or has got a late request of it.
            Err(Error::Group { code: ErrorCode::UNRELEASED_INSTANCE_ID | ErrorCode::FENCED_INSTANCE_ID, .. })
                if self.instance.is_some() && checker.has_faults() =>
            {
                self.stall_until(world.now() + ms(500));
                self.must_subscribe = true;
            }
            Err(error) => {
                assert!(checker.hears_lies(), "{error}");
                if let Error::Partition(bad) = error {
                    self.consumer.seek(&bad.partition, bad.resume_at).unwrap();
                }
            }
        }
    }

    pub fn stall_until(&mut self, time: Duration) {
        self.busy_until = self.busy_until.max(time);
        self.is_woken.wake_by_ref();
    }

    /// Pauses, resumes, goes back or commits.
    pub fn meddle(&mut self, rng: &mut fastrand::Rng, checker: &mut Checker) {
        let Some(partition) = rng.choice(self.consumer.assignment()) else { return };
        match (rng.u8(..4), self.consumer.position(&partition)) {
            (0, Some(position)) => {
                let back = Start::Offset(position - rng.i64(0..=position.min(5)));
                self.consumer.seek(&partition, back).unwrap();
                checker.note_seek(self.number, partition.partition());
            }
            (1, _) => {
                checker.note_processed(self.number);
                drop(self.consumer.commit());
            }
            _ if self.revoked.contains(&partition) => {}
            _ if self.paused.remove(&partition) => self.consumer.resume(&partition).unwrap(),
            _ => {
                self.consumer.pause(&partition).unwrap();
                self.paused.insert(partition);
            }
        }
        self.is_woken.wake_by_ref();
    }

    pub fn resume_all(&mut self) {
        std::mem::take(&mut self.paused).iter().for_each(|partition| self.consumer.resume(partition).unwrap());
        self.is_woken.wake_by_ref();
    }

    pub fn close(self, checker: &mut Checker) -> Pending<()> {
        checker.note_processed(self.number);
        checker.note_gone(self.number);
        self.consumer.close(ms(12_000))
    }

    pub fn kill(self, world: &mut World, checker: &mut Checker) {
        world.trace(format_args!("member {} is killed", self.number));
        checker.note_gone(self.number);
        world.kill(self.hosts);
    }
}
