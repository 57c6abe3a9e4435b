//! What goes wrong around the producer. Each fault is something that a real cluster or network can do.

use std::time::Duration;

use super::history::{Log, PartitionName};
use super::plan::{Plan, Severity};
use super::transactions::CoordinatorFault;
use super::world::{Damage, World};
use super::{ms, one_in, pick};
use crate::broker::model::{Api, Fault, Injection, Isolation, NodeId, TopicConfig, millis};

// These lists come from Kafka's behaviour and not from the producer's table, so that they test it.
/// Errors of a Produce request that pass by themselves.
pub(super) const PASSING_CODES: [i16; 14] = [2, 3, 5, 6, 7, 9, 13, 19, 20, 56, 74, 75, 100, 103];
/// Those of them that a leader can give after it has appended the batch.
pub(super) const PASSING_CODES_AFTER_APPEND: [i16; 6] = [3, 6, 7, 20, 56, 100];
/// Errors that call for more than a retry.
const REFUSALS: [i16; 9] = [10, 18, 29, 32, 45, 45, 47, 59, 87];
/// The batch is in the log already, so this never comes before an append.
pub(super) const DUPLICATE_SEQUENCE: i16 = 46;
pub(super) const LAST_CODE: i16 = 136;

#[derive(Clone, Copy, Debug)]
pub(super) enum ClusterFault {
    Reset(NodeId),
    /// The node's connections go silent, but new ones work.
    HalfOpen(NodeId),
    CutOff(NodeId, Duration),
    Pause(NodeId, Duration),
    /// Each request takes the first span, for the second.
    Slow(NodeId, Duration, Duration),
    Stop(NodeId, Duration),
    /// It comes back at once, at a new address.
    Relocate(NodeId),
    StaleMetadata(NodeId, Duration),
    DnsOutage(Duration),
    /// Every reply asks for a pause of the first span, for the second.
    Throttle(Duration, Duration),
    Elect(PartitionName, NodeId),
    /// The new leader has only this many of the unreplicated batches.
    FailOver(PartitionName, NodeId, usize),
    /// The leader keeps this many batches of each producer's state.
    Forget(PartitionName, usize),
    AddPartition(&'static str),
    /// The topic is deleted, and after a while made again with this many partitions.
    Remake(&'static str, Duration, u32),
    /// Hits this many requests.
    Request(Api, Fault, usize),
    /// Hits this many batches.
    Batch(PartitionName, Fault, usize),
    /// A batch is appended and its reply lost, and its retry is refused with this code.
    RefuseRetry(PartitionName, i16),
    Reply(Api, Damage),
    Coordinator(CoordinatorFault),
}

impl World {
    pub fn inject(&mut self, fault: ClusterFault) {
        self.trace(format_args!("{fault:?}"));
        match fault {
            ClusterFault::Reset(node) => {
                self.network.sockets_to(node).into_iter().for_each(|socket| self.reset(socket))
            }
            ClusterFault::HalfOpen(node) => {
                self.network.sockets_to(node).into_iter().for_each(|socket| self.network.make_half_open(socket));
            }
            ClusterFault::CutOff(node, span) => {
                self.inject(ClusterFault::HalfOpen(node));
                self.during(span, move |world, is_on| world.sites.node(node).is_cut_off = is_on);
            }
            ClusterFault::Pause(node, span) => self.during(span, move |world, is_on| {
                world.sites.node(node).is_paused = is_on;
                world.network.sockets_to(node).into_iter().for_each(|socket| world.serve(socket));
            }),
            ClusterFault::Slow(node, slowness, span) => {
                self.during(span, move |world, is_on| world.sites.node(node).slowness = slowness * is_on.into());
            }
            ClusterFault::Stop(node, span) => {
                self.inject(ClusterFault::Reset(node));
                self.during(span, move |world, is_on| {
                    world.sites.node(node).is_stopped = is_on;
                    world.cluster.set_running(node, !is_on).unwrap();
                });
            }
            ClusterFault::Relocate(node) => {
                self.inject(ClusterFault::Reset(node));
                self.sites.relocate(node);
                let (host, port) = &self.sites.advertised()[node as usize];
                self.cluster.advertise(node, host, *port).unwrap();
            }
            ClusterFault::StaleMetadata(node, span) => {
                self.during(span, move |world, is_on| world.cluster.freeze_metadata(node, is_on).unwrap());
            }
            ClusterFault::DnsOutage(span) => self.during(span, |world, is_on| world.sites.is_dns_down = is_on),
            ClusterFault::Throttle(pause, span) => {
                self.during(span, move |world, is_on| world.cluster.throttle(millis(pause * is_on.into())));
            }
            // The topic may be gone for the moment.
            ClusterFault::Elect((topic, partition), node) => _ = self.cluster.move_leader(topic, partition, node),
            ClusterFault::FailOver(name @ (topic, partition), node, batches) => {
                let log = Log { is_final: false, ..self.log(name) };
                self.history.borrow_mut().old_logs.push(log);
                _ = self.cluster.fail_over(topic, partition, node, batches);
            }
            ClusterFault::Forget(name @ (topic, partition), batches) => {
                let history = &mut *self.history.borrow_mut();
                let earlier = history.forgotten.insert(name, history.last_rank);
                history.forgotten_again.extend(earlier.map(|_| name));
                history.forgotten_wholly.extend((batches == 0).then_some((name, self.seen.len())));
                _ = self.cluster.forget_producers(topic, partition, batches);
            }
            ClusterFault::AddPartition(topic) => _ = self.cluster.add_partitions(topic, 1),
            ClusterFault::Remake(topic, span, partitions) => self.during(span, move |world, is_on| {
                if is_on {
                    let logs = world.logs(topic);
                    world.history.borrow_mut().old_logs.extend(logs);
                    _ = world.cluster.delete_topic(topic);
                } else {
                    _ = world.cluster.create_topic(topic, TopicConfig::new(partitions));
                }
            }),
            ClusterFault::Request(api, fault, times) => {
                self.cluster.inject(Injection { api, fault, times, partition: None })
            }
            ClusterFault::Batch((topic, index), fault, times) => {
                self.cluster.inject(Injection {
                    api: Api::Produce,
                    fault,
                    times,
                    partition: Some((topic.into(), index)),
                });
            }
            ClusterFault::RefuseRetry(name, code) => {
                [Fault::DropReply, Fault::Error(code)]
                    .into_iter()
                    .for_each(|fault| self.inject(ClusterFault::Batch(name, fault, 1)));
            }
            ClusterFault::Reply(api, damage) => self.network.damage.push_back((api, damage)),
            ClusterFault::Coordinator(fault) => self.inject_at_coordinator(fault),
        }
    }

    /// Waits for the faults to pass, and withdraws those that have not struck. Half-open connections stay.
    pub fn heal(&mut self) {
        self.run_for(self.faults_until.saturating_sub(self.now()));
        self.cluster.clear_faults();
        self.network.damage.clear();
        self.sites.decoys.clear();
        self.trace(format_args!("healed"));
    }

    pub fn log(&self, name @ (topic, partition): PartitionName) -> Log {
        Log { name, records: self.cluster.records(topic, partition, Isolation::Uncommitted), is_final: true }
    }

    pub fn logs(&self, topic: &'static str) -> Vec<Log> {
        (0..self.cluster.partition_count(topic).unwrap_or(0)).map(|partition| self.log((topic, partition))).collect()
    }

    pub fn during(&mut self, span: Duration, switch: impl Fn(&mut Self, bool) + 'static) {
        switch(self, true);
        self.faults_until = self.faults_until.max(self.now() + span);
        self.after(span, move |world| switch(world, false));
    }
}

impl ClusterFault {
    pub const KINDS: u8 = 26;
    const BENIGN_KINDS: u8 = 19;

    /// The kinds that `severity` allows.
    pub fn kinds(severity: Severity) -> std::ops::Range<u8> {
        match severity {
            Severity::Calm => 0..0,
            Severity::Benign => 0..Self::BENIGN_KINDS,
            Severity::Harsh => 0..Self::KINDS - 1,
            Severity::Lying => 0..Self::KINDS,
        }
    }

    pub fn random(kind: u8, plan: &Plan, world: &mut World) -> Self {
        let rng = &mut world.rng;
        let (node, topic, times) = (rng.u32(..plan.nodes), pick(rng, &plan.topics).0, pick(rng, &[1, 1, 2, 6]));
        let name = (topic, rng.u32(..world.cluster.partition_count(topic).unwrap_or(1)));
        let span = ms(pick(rng, &[3, 40, 400, 1200]));
        let api = pick(
            rng,
            &[Api::Produce, Api::Produce, Api::Produce, Api::Metadata, Api::ApiVersions, Api::InitProducerId],
        );
        let any_code = Some(rng.i16(-1..=LAST_CODE)).filter(|&code| code != DUPLICATE_SEQUENCE).unwrap_or(-1);
        let on_batches = |fault, rng: &mut fastrand::Rng| {
            if one_in(rng, 3) { Self::Request(Api::Produce, fault, times) } else { Self::Batch(name, fault, times) }
        };
        match kind {
            0 => Self::Reset(node),
            1 => Self::HalfOpen(node),
            2 => Self::CutOff(node, span),
            3 => Self::Pause(node, span),
            4 => Self::Slow(node, ms(pick(rng, &[5, 50, 400])), span),
            5 => Self::Stop(node, span),
            6 => Self::Relocate(node),
            7 => Self::StaleMetadata(node, span),
            8 => Self::DnsOutage(span),
            9 => Self::Throttle(ms(pick(rng, &[5, 100, 500])), span),
            10 => Self::Elect(name, node),
            11 => Self::FailOver(name, node, rng.usize(..3)),
            12 => Self::AddPartition(topic),
            13 => Self::Request(api, pick(rng, &[Fault::DropRequest, Fault::DropReply, Fault::Hang]), times.min(2)),
            14 => Self::Request(api, Fault::Delay(span), times.min(2)),
            15 => on_batches(Fault::Error(pick(rng, &PASSING_CODES)), rng),
            16 => on_batches(Fault::ErrorAfter(pick(rng, &PASSING_CODES_AFTER_APPEND)), rng),
            17 => Self::Reply(api, pick(rng, &Damage::NOTICEABLE)),
            18 if rng.bool() => Self::Request(Api::Metadata, Fault::Error(pick(rng, &[3, 5, 129])), times),
            18 => Self::Request(Api::InitProducerId, Fault::Error(pick(rng, &[14, 15])), times),
            19 => Self::Forget(name, pick(rng, &[0, 0, 1])),
            20 => Self::Remake(topic, span * rng.u32(..2), rng.u32(1..=4)),
            21 => on_batches(Fault::Error(any_code), rng),
            22 if rng.bool() => Self::RefuseRetry(name, pick(rng, &REFUSALS)),
            22 => on_batches(Fault::Error(pick(rng, &REFUSALS)), rng),
            23 => on_batches(Fault::ErrorAfter(pick(rng, &[-1, DUPLICATE_SEQUENCE])), rng),
            24 => Self::Request(api, Fault::Error(any_code), times),
            _ => Self::Reply(api, Damage::Garbled),
        }
    }
}
