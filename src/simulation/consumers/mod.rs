//! Random runs of a consumer group, whose members join, leave, stall and are killed while the cluster misbehaves.

mod check;
mod faults;
mod member;

use std::time::Duration;

use check::Checker;
use member::Member;

use super::plan::{ORDERS, Plan, Severity};
use super::record::RecordSpec;
use super::world::{BOOTSTRAP, World};
use super::{ms, one_in, pick, seeds};
use crate::broker::model::{Api, Release, Settings, TopicConfig, millis};
use crate::client::settings::Backoff;
use crate::consumer::{Assignor, Builder, Consumer, GroupProtocol, OffsetReset};
use crate::{Compression, Topic};

const GROUP: &str = "readers";
const SESSION: Duration = ms(2500);
const MAX_POLL_INTERVAL: Duration = ms(8000);
/// Enough for a join that went to a dead connection to time out, and for the rebalance after it.
const RECOVERY: Duration = ms(60_000);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Protocol {
    Eager,
    Cooperative,
    Incremental,
}

pub(super) struct Run {
    pub world: World,
    plan: Plan,
    protocol: Protocol,
    /// Whether the cluster has what it takes to notice that, and the run is to have it happen.
    rewrites_logs: bool,
    /// The ids of static members that have gone, for others to come back under.
    free_instances: Vec<String>,
    topic: Topic,
    members: Vec<Member>,
    started: usize,
    checker: Checker,
}

impl Run {
    pub fn new(seed: u64) -> Self {
        use Compression::{Gzip, Lz4, Snappy};
        use Severity::*;
        let rng = &mut fastrand::Rng::with_seed(seed);
        let protocol = pick(rng, &[Protocol::Eager, Protocol::Cooperative, Protocol::Incremental]);
        let is_old = protocol != Protocol::Incremental && one_in(rng, 5);
        let (default, zstd) = (Plan::default(), if cfg!(feature = "zstd") { Compression::ZstdLevel(1) } else { Lz4 });
        let codec = pick(rng, &[Compression::None, Compression::None, Compression::None, Gzip, Lz4, Snappy, zstd]);
        let mut plan = Plan {
            severity: pick(rng, &[Calm, Calm, Benign, Benign, Benign, Harsh, Harsh, Lying]),
            producer: default.producer.compression(codec).request_timeout(ms(1000)).buffer_memory(256 << 10),
            cluster: Settings {
                release: if is_old { Release::Kafka2_1 } else { Release::Kafka4 },
                consumer_heartbeat: 400,
                consumer_session: millis(SESSION),
                ..default.cluster
            },
            nodes: rng.u32(1..=3),
            topics: vec![(ORDERS, TopicConfig::new(rng.u32(1..=5)))],
            advertises_names: rng.bool(),
            ..default
        };
        if !is_old && one_in(rng, 3) {
            let apis =
                [(Api::Fetch, 4..=12), (Api::JoinGroup, 5..=8), (Api::SyncGroup, 3..=4), (Api::OffsetFetch, 5..=6)];
            plan.version_caps = apis.map(|(api, versions)| (api, rng.i16(versions))).into();
        }
        let plan = if one_in(rng, 4) { plan.with_transactions(!is_old) } else { plan };
        let mut world = World::new(&plan, rng.fork());
        world.trace(format_args!("{protocol:?}, {:?}", plan.severity));
        let topic = world.open(ORDERS).unwrap();
        let has_ids = !is_old && plan.version_caps.is_empty();
        let rewrites_logs = has_ids && !plan.is_transactional() && plan.severity > Calm && rng.bool();
        let checker = Checker::new(plan.severity, rewrites_logs && protocol == Protocol::Incremental);
        Self {
            world,
            plan,
            protocol,
            rewrites_logs,
            free_instances: Vec::new(),
            topic,
            members: Vec::new(),
            started: 0,
            checker,
        }
    }

    pub fn execute(&mut self) {
        (0..self.world.rng.u8(2..6)).for_each(|_| self.write_before_the_faults());
        self.join();
        for _ in 0..self.world.rng.u8(5..30) {
            self.act();
            let span = ms(pick(&mut self.world.rng, &[1, 10, 100, 100, 600]));
            self.run_until(span, |_| false);
            self.checker.note_commits(&self.world);
        }
        self.run_until(self.world.faults_until.saturating_sub(self.world.now()), |_| false);
        self.world.heal();
        if self.plan.severity < Severity::Lying {
            self.await_the_end();
        }
        let closes: Vec<_> = self.members.drain(..).map(|member| member.close(&mut self.checker)).collect();
        for close in closes {
            let closed = self.world.block_on(close);
            assert!(closed.is_ok() || self.plan.severity > Severity::Calm, "{closed:?}");
        }
        self.checker.note_commits(&self.world);
        self.checker.check(&self.world);
    }

    fn await_the_end(&mut self) {
        if self.members.is_empty() {
            self.join();
        }
        self.members.iter_mut().for_each(Member::resume_all);
        let flush = self.world.producer.flush();
        let flush = self.world.spawn(async { drop(flush.await) });
        assert!(self.run_until(RECOVERY, |run| run.world.is_finished(flush)), "the producer does not finish");
        let logs = check::logs(&self.world);
        let is_over = |run: &Self| {
            run.members.iter().map(Member::share).sum::<usize>() == logs.len() && run.checker.has_processed(&logs)
        };
        assert!(self.run_until(RECOVERY, is_over), "the group does not get to the end");
    }

    fn write(&mut self) {
        for _ in 0..self.world.rng.u8(1..8) {
            let partition = self.world.rng.u32(..self.topic.partition_count());
            let bytes = pick(&mut self.world.rng, &[0, 40, 40, 40, 700, 9000]);
            self.world.send(&self.topic, RecordSpec::to(ORDERS, partition).of_size(bytes));
        }
    }

    fn write_before_the_faults(&mut self) {
        if !self.plan.is_transactional() {
            return self.write();
        }
        self.world.transaction = Some(self.world.block_on(self.world.producer.begin()).unwrap().into());
        self.write();
        self.world.block_on(self.world.producer.flush()).unwrap();
        let transaction = std::rc::Rc::into_inner(self.world.transaction.take().unwrap()).unwrap();
        let end = if self.world.rng.bool() { transaction.commit() } else { transaction.abort() };
        self.world.block_on(end).unwrap();
    }

    fn act(&mut self) {
        let (rng, severity) = (&mut self.world.rng, self.plan.severity);
        match (rng.u8(..16), rng.choice(0..self.members.len())) {
            (0..4, _) if !self.plan.is_transactional() => self.write(),
            (4..6, _) if self.members.len() < 4 => self.join(),
            (6, Some(member)) => {
                let instance = self.members[member].instance.clone();
                let close = self.members.remove(member).close(&mut self.checker);
                let close = self.world.spawn(async { drop(close.await) });
                if instance.is_some() && self.run_until(ms(1000), |run| run.world.is_finished(close)) {
                    self.free_instances.extend(instance);
                }
            }
            (7, Some(member)) if severity > Severity::Calm => {
                self.free_instances.extend(self.members[member].instance.clone());
                self.members.remove(member).kill(&mut self.world, &mut self.checker)
            }
            (8, Some(member)) if severity > Severity::Benign && one_in(rng, 2) => {
                self.members[member].stall_until(self.world.now() + MAX_POLL_INTERVAL + SESSION);
            }
            (8..11, Some(member)) => self.members[member].meddle(rng, &mut self.checker),
            (14.., _) if self.rewrites_logs => self.rewrite_log(),
            (11.., _) if severity > Severity::Calm => {
                let fault = self.random_fault();
                self.world.inject(fault);
            }
            _ => {}
        }
    }

    fn join(&mut self) {
        let builder = self.random_settings();
        self.members.push(Member::start(self.started, builder, &mut self.world));
        self.started += 1;
    }

    fn random_settings(&mut self) -> Builder {
        let rng = &mut self.world.rng;
        let (shards, assignor) = (pick(rng, &[1, 1, 2]), pick(rng, &[Assignor::Range, Assignor::RoundRobin]));
        let builder = Consumer::builder(BOOTSTRAP)
            .shards(shards)
            .buffer_bytes(shards * pick(rng, &[64 << 10, 1 << 20]))
            .group_id(GROUP)
            .offset_reset(OffsetReset::Earliest)
            // A commit waits for a rebalance, which may wait out the session of a static member that has closed.
            .api_timeout(if self.checker.has_faults() { ms(2000) } else { MAX_POLL_INTERVAL })
            .session_timeout(SESSION)
            .heartbeat_interval(ms(400))
            .max_poll_interval(MAX_POLL_INTERVAL);
        let mut builder = match self.protocol {
            Protocol::Eager => builder.assignors([assignor, Assignor::CooperativeSticky]),
            Protocol::Cooperative => builder.assignors([Assignor::CooperativeSticky]),
            Protocol::Incremental => builder.group_protocol(GroupProtocol::Consumer),
        };
        let settings = &mut builder.settings;
        let is_static = self.plan.cluster.release == Release::Kafka4 && one_in(rng, 3);
        settings.instance_id = self.free_instances.pop().or(is_static.then(|| format!("instance-{}", self.started)));
        settings.max_poll_records = pick(rng, &[None, Some(1), Some(3)]);
        settings.partition_max_bytes = pick(rng, &[1, 2000, 1 << 20]);
        settings.rack = rng.bool().then(|| "rack".into());
        settings.auto_commit_interval = ms(pick(rng, &[300, 5000]));
        settings.client.retry_backoff = Backoff { first: ms(pick(rng, &[5, 100])), max: ms(400) };
        settings.client.metadata_max_age = ms(3000);
        (settings.client.connection.request_timeout, settings.client.connection.setup_timeout) = (ms(1000), ms(500));
        builder
    }

    /// Runs the world, and the members' threads whenever they have been woken and are not busy.
    fn run_until(&mut self, limit: Duration, is_done: impl Fn(&Self) -> bool) -> bool {
        let end = self.world.now() + limit;
        while !is_done(self) {
            let now = self.world.now();
            if now >= end {
                return false;
            }
            let next =
                self.members.iter().map(|member| member.busy_until).filter(|&at| now < at).fold(end, Duration::min);
            self.world
                .run_until(ms(200).min(next - now), |world| self.members.iter().any(|it| it.is_ready(world.now())));
            self.members.iter_mut().for_each(|member| member.poll(&mut self.world, &mut self.checker));
        }
        true
    }
}

#[test]
fn groups_keep_their_promises_in_random_runs() {
    seeds::run_each(100, |seed| Run::new(seed).execute());
}
