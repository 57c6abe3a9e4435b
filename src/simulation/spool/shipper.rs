//! A user of a spool, through all its processes, and all that those are told.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::check::Ledger;
use crate::simulation::record::RecordSpec;
use crate::simulation::world::{TaskId, World};
use crate::simulation::{ms, one_in, pick};
use crate::spool::memory::MemoryDisk;
use crate::{Builder, Error, Pending, Producer, Topic, Writer};

/// For anything that a healthy cluster has to do, on the slowest link.
const PATIENCE: Duration = Duration::from_secs(600);

pub(super) struct Shipper {
    pub builder: Builder,
    pub disk: MemoryDisk,
    pub ledger: Arc<Mutex<Ledger>>,
    pub process: Option<Process>,
    /// How far the next process's calendar is ahead, as if that long had passed.
    pub clock_lead: Duration,
}

pub(super) struct Process {
    pub producer: Producer,
    hosts: Range<usize>,
    topics: BTreeMap<&'static str, (Topic, Writer<'static>)>,
    tasks: Vec<TaskId>,
    /// The number of its first record.
    first: usize,
}

impl Shipper {
    pub fn new(builder: Builder) -> Self {
        let ledger = Arc::<Mutex<Ledger>>::default();
        let told = ledger.clone();
        let builder = builder.on_delivery(move |report| told.lock().unwrap().note_report(report));
        Self { builder, disk: MemoryDisk::default(), ledger, process: None, clock_lead: Duration::ZERO }
    }

    /// Starts a process unless one runs, with any number of shards.
    pub fn keep_running(&mut self, world: &mut World) {
        while self.process.is_none() {
            let settings = &self.builder.settings;
            let shards =
                if one_in(&mut world.rng, 3) { world.rng.usize(1..=3) } else { settings.runtime.shard_count() };
            let builder = self.builder.clone().shards(shards).buffer_memory(shards * settings.memory_per_shard());
            world.trace(format_args!("start with {shards} shards"));
            self.ledger.lock().unwrap().check_disk(&self.disk);
            match world.start_spooling(builder, &self.disk, self.clock_lead) {
                Ok((producer, hosts)) => {
                    let first = self.ledger.lock().unwrap().records.len();
                    self.process = Some(Process { producer, hosts, topics: BTreeMap::new(), tasks: Vec::new(), first });
                }
                Err(error) => {
                    assert!(matches!(error, Error::Spool(_)), "{error}");
                    self.kill(world);
                    world.run_for(ms(50));
                }
            }
        }
    }

    /// Returns whether `is_done` came true, before the limit and before a crash.
    pub fn wait(&mut self, world: &mut World, limit: Duration, is_done: impl Fn(&World) -> bool) -> bool {
        let is_over = world.run_until(limit, |world| self.disk.state().has_crashed() || is_done(world));
        let has_crashed = self.disk.state().has_crashed();
        if has_crashed {
            self.kill(world);
        }
        is_over && !has_crashed
    }

    pub fn wait_for<T: 'static>(&mut self, world: &mut World, future: impl Future<Output = T> + 'static) -> Option<T> {
        let output = Arc::new(Mutex::new(None));
        let place = output.clone();
        let task = self.spawn(world, async move { *place.lock().unwrap() = Some(future.await) })?;
        assert!(
            self.wait(world, PATIENCE, |world| world.is_finished(task)) || self.process.is_none(),
            "a call never ends"
        );
        output.lock().unwrap().take().filter(|_| self.process.is_some())
    }

    fn spawn(&mut self, world: &mut World, future: impl Future<Output = ()> + 'static) -> Option<TaskId> {
        let (tasks, task) = (&mut self.process.as_mut()?.tasks, world.spawn(future));
        tasks.push(task);
        Some(task)
    }

    fn topic(&mut self, world: &mut World, name: &'static str) -> Option<&mut (Topic, Writer<'static>)> {
        if !self.process.as_ref()?.topics.contains_key(name) {
            let opening = self.process.as_ref()?.producer.topic_now(name);
            let topic = self.wait_for(world, opening)?.unwrap();
            self.process.as_mut()?.topics.insert(name, (topic.clone(), topic.writer()));
        }
        self.process.as_mut()?.topics.get_mut(name)
    }

    /// Returns whether the record was accepted.
    pub fn send(&mut self, world: &mut World, spec: RecordSpec) -> bool {
        let ledger = self.ledger.clone();
        let Some((topic, writer)) = self.topic(world, spec.topic) else { return false };
        let number = ledger.lock().unwrap().add(spec);
        let delivery = match (spec.writer, world.rng.u8(..8)) {
            (Some(_), _) => writer.try_send(spec.record(number)).map(|()| None).ok(),
            // An aborted claim makes its batch a subset.
            (None, 0) => topic.try_send(spec.in_place(number, || false)).map(|()| None).ok(),
            (None, 1..4) => topic.try_send_tracked(spec.record(number)).map(Some).ok(),
            (None, _) => topic.try_send(spec.record(number)).map(|()| None).ok(),
        };
        world.trace(format_args!("record {number}, accepted: {}, {spec:?}", delivery.is_some()));
        let Some(delivery) = delivery else { return false };
        ledger.lock().unwrap().records[number].is_accepted = true;
        if let Some(delivery) = delivery {
            self.spawn(world, async move {
                let outcome = delivery.await;
                ledger.lock().unwrap().note_delivery(number, outcome)
            });
        }
        true
    }

    pub fn sync(&mut self, world: &mut World, topic: &'static str) {
        self.call(world, topic, Producer::sync, Topic::sync, Ledger::note_synced);
    }

    pub fn flush(&mut self, world: &mut World, topic: &'static str) {
        self.call(world, topic, Producer::flush, Topic::flush, Ledger::note_flushed);
    }

    /// `note` is given the records that the call has answered for.
    fn call(
        &mut self,
        world: &mut World,
        topic: &'static str,
        of_all: fn(&Producer) -> Pending<()>,
        of_one: fn(&Topic) -> Pending<()>,
        note: fn(&mut Ledger, Range<usize>, Option<&'static str>),
    ) {
        let Some(process) = &self.process else { return };
        let handle = process.topics.get(topic).filter(|_| world.rng.bool());
        let call = handle.map_or_else(|| of_all(&process.producer), |(handle, _)| of_one(handle));
        let (ledger, topic) = (self.ledger.clone(), handle.map(|_| topic));
        let numbers = process.first..ledger.lock().unwrap().records.len();
        self.spawn(world, async move {
            match call.await {
                Ok(()) | Err(Error::Undelivered { .. }) => note(&mut ledger.lock().unwrap(), numbers, topic),
                Err(error) => assert!(matches!(error, Error::Spooled | Error::Closed), "{error}"),
            }
        });
    }

    pub fn close_topic(&mut self, world: &mut World, name: &'static str) {
        let Some((topic, _)) = self.process.as_mut().and_then(|process| process.topics.remove(name)) else { return };
        world.trace(format_args!("close {name}"));
        // It waits for deliveries, for as long as those take.
        let faults_left = world.faults_until.saturating_sub(world.now());
        // A process that crashes meanwhile must not run on.
        self.wait(world, faults_left, |_| false);
        world.heal();
        self.wait_for(world, topic.close());
    }

    pub fn slow_disk_down(&mut self, world: &mut World, slowness: Duration) {
        self.process.iter().for_each(|process| world.slow_down(process.hosts.end - 1, slowness));
    }

    pub fn end_somehow(&mut self, world: &mut World) {
        match world.rng.u8(..4) {
            0 => self.kill(world),
            1 => {
                let timeout = ms(pick(&mut world.rng, &[0, 0, 30, 3000]));
                self.close(world, timeout);
            }
            _ => {
                let disk = &mut *self.disk.state();
                disk.last_call.get_or_insert(disk.calls + world.rng.u64(..12));
            }
        }
    }

    pub fn kill(&mut self, world: &mut World) {
        let loses_power = world.rng.bool();
        world.trace(format_args!("kill, and cut the power: {loses_power}"));
        if let Some(process) = self.process.take() {
            process.tasks.iter().for_each(|&task| world.cancel(task));
            world.kill(process.hosts);
        }
        self.ledger.lock().unwrap().note_crash();
        let disk = &mut *self.disk.state();
        disk.last_call = None;
        if loses_power {
            disk.cut_power(&mut world.rng);
        }
    }

    pub fn close(&mut self, world: &mut World, timeout: Duration) -> Option<Result<(), Error>> {
        world.trace(format_args!("close within {timeout:?}"));
        let closing = self.process.as_ref()?.producer.close(timeout);
        let result = self.wait_for(world, closing)?;
        assert!(matches!(result, Ok(()) | Err(Error::Undelivered { .. })), "{result:?}");
        let process = self.process.take()?;
        let are_answered = |world: &World| process.tasks.iter().all(|&task| world.is_finished(task));
        assert!(world.run_until(ms(10), are_answered), "a future outlasts the close");
        let ledger = &mut *self.ledger.lock().unwrap();
        ledger.note_synced(process.first..ledger.records.len(), None);
        if process.producer.health().spool.is_some() {
            ledger.note_crash();
        }
        Some(result)
    }

    /// With all faults over, delivers what is left.
    pub fn finish(&mut self, world: &mut World) {
        if self.disk.state().last_call.is_some() || world.rng.bool() {
            self.kill(world);
        }
        world.heal();
        self.disk.state().failing_calls = 0..0;
        self.keep_running(world);
        self.slow_disk_down(world, Duration::ZERO);
        let producer = self.process.as_ref().unwrap().producer.clone();
        let flushed = self.wait_for(world, producer.flush()).unwrap();
        assert!(matches!(flushed, Ok(()) | Err(Error::Undelivered { .. })), "{flushed:?}");
        let ledger = self.ledger.clone();
        let count = ledger.lock().unwrap().records.len();
        ledger.lock().unwrap().note_flushed(self.process.as_ref().unwrap().first..count, None);
        let before = world.now();
        _ = self.close(world, PATIENCE / 2).unwrap();
        assert!(world.now() - before < PATIENCE / 2, "the close has waited for its timeout");
        let left = producer.metrics().spool.unwrap();
        assert_eq!(left.batches, 0, "{left:?}");
    }
}
