//! The random run of a latency-critical service: tokens, deadlines, gapless partitions, topics with settings of their
//! own, and topics that are opened without a broker, closed and opened again. With the checks for those.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use super::history::{History, Log, RecordHistory, RecordOutcome};
use super::plan::{Plan, Severity};
use super::record::{RecordSpec, number_of};
use super::workload::{RECOVERY, Workload, play};
use super::world::World;
use super::{ms, one_in, pick, seeds};
use crate::{Compression, Error, Priority, Topic, TopicSettings};

const RUNS: u64 = 200;

#[test]
fn tokens_deadlines_and_gapless_partitions_hold_in_random_runs() {
    let counts = Mutex::new(BTreeMap::<_, u64>::new());
    let runs = seeds::run_each(RUNS, |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let world = play(&Plan::random_for_service(&mut rng), rng);
        hard_cases(&world.history.borrow()).for_each(|case| *counts.lock().unwrap().entry(case).or_default() += 1);
    });
    let counts = counts.into_inner().unwrap();
    assert!(runs < RUNS || counts.len() == 6, "the runs have come to avoid a hard case: {counts:?}");
}

fn hard_cases(history: &History) -> impl Iterator<Item = &'static str> {
    history.records.iter().filter_map(|entry| match &entry.outcome.as_ref()?.0 {
        RecordOutcome::Delivered { .. } => entry.may_be_unassigned.then_some("assigned"),
        RecordOutcome::Failed(error) => match error.cause() {
            _ if entry.partition == Some(Topic::UNASSIGNED) => Some("failed while unassigned"),
            Error::Expired { .. } if error.possibly_written() => Some("expired in doubt"),
            Error::Expired { .. } if entry.sent_at.is_some() => Some("expired before a retry"),
            Error::PartitionStopped { .. } => Some("behind a gap"),
            _ => (entry.partition.is_none() && entry.spec.has_token).then_some("token of an abandoned batch"),
        },
    })
}

#[derive(Debug, Default)]
pub(super) struct Service {
    /// One record in so many has a token; none, if 0.
    pub token_odds: u32,
    deadlines: Vec<Option<Duration>>,
    pub opens_now: bool,
    pub closes_topics: bool,
    /// Records can fail for their deadlines, or for others' failures, in a healthy cluster.
    pub may_fail_anyway: bool,
}

impl Service {
    pub fn add_tags(&self, spec: RecordSpec, rng: &mut fastrand::Rng) -> RecordSpec {
        let has_token = self.token_odds > 0 && one_in(rng, self.token_odds);
        RecordSpec { has_token, deadline: rng.choice(&self.deadlines).copied().flatten(), ..spec }
    }
}

impl Plan {
    fn random_for_service(rng: &mut fastrand::Rng) -> Self {
        let mut plan = Self::random(rng);
        // A record that expires can take one with it that is in doubt, and the benign runs allow no such failure.
        let has_deadlines = plan.severity != Severity::Benign && !one_in(rng, 4);
        let mut deadline = || has_deadlines.then(|| ms(pick(rng, &[1, 4, 20, 100, 700]))).filter(|_| rng.bool());
        let deadlines = (0..3).map(|_| deadline()).collect();
        let (opens_now, closes_topics) = (one_in(rng, 3), one_in(rng, 4));
        // A partition that is opened again must start from 0.
        plan.first_sequence *= i32::from(!closes_topics);
        let token_odds = pick(rng, &[0, 1, 1, 3, 40]);
        plan.service = Service { token_odds, deadlines, opens_now, closes_topics, may_fail_anyway: has_deadlines };
        for &(name, _) in &plan.topics {
            let settings = random_settings(&plan, has_deadlines, rng);
            plan.service.may_fail_anyway |= settings.gapless == Some(true);
            plan.producer = plan.producer.clone().topic_settings(name, settings);
        }
        plan
    }
}

fn random_settings(plan: &Plan, has_deadlines: bool, rng: &mut fastrand::Rng) -> TopicSettings {
    let (producer, is_harsh) = (&plan.producer.settings, plan.severity > Severity::Benign);
    let mut sometimes = || one_in(rng, 4).then(|| rng.fork());
    let budget = sometimes().map(|mut rng| ms(pick(&mut rng, &[1, 5, 30])));
    TopicSettings {
        linger: sometimes().filter(|_| budget.is_none()).map(|mut rng| ms(pick(&mut rng, &[0, 3, 20]))),
        latency_budget: budget,
        batch_size: sometimes().map(|mut rng| pick(&mut rng, &[0, 1000, 100_000])),
        compression: sometimes().map(|mut rng| pick(&mut rng, &[Compression::None, Compression::Lz4])),
        delivery_timeout: sometimes().filter(|_| is_harsh).map(|_| producer.delivery_timeout * 2 / 3),
        deadline: sometimes().filter(|_| has_deadlines).map(|mut rng| ms(pick(&mut rng, &[5, 50, 500]))),
        max_block: sometimes().filter(|_| is_harsh).map(|_| producer.max_block / 2),
        priority: sometimes().map(|_| Priority::High),
        reserved_memory: sometimes().map(|_| producer.buffer_memory / 4),
        spool_mode: None,
        gapless: Some(rng.bool() && producer.is_idempotent()),
    }
}

impl Workload<'_> {
    /// Now and then resumes a partition, or closes a topic and opens it again.
    pub fn manage_topics(&mut self, world: &mut World) {
        let Service { closes_topics, may_fail_anyway, .. } = self.plan.service;
        if !closes_topics && !may_fail_anyway || world.history.borrow().closed_at.is_some() {
            return;
        }
        let position = world.rng.usize(..self.topics.len());
        let (name, topic) = self.topics[position].clone();
        if one_in(&mut world.rng, 8) {
            let partition = world.rng.choice(0..topic.partition_count()).unwrap_or(Topic::UNASSIGNED);
            world.resume(name, &topic, partition);
        }
        // The close would wait for a stalled sender, which waits for this call.
        if closes_topics && !self.is_stalling && !self.writers.are_in_use() && one_in(&mut world.rng, 20) {
            let close = world.close_topic(name, &topic);
            if world.rng.bool() {
                let limit = world.longest_wait() + RECOVERY;
                assert!(world.run_until(limit, |world| world.is_finished(close)), "{name} does not close");
            }
            self.topics[position].1 = self.open_topic(name, world);
        }
    }

    pub fn resume_all(&self, name: &'static str, topic: &Topic, world: &mut World) {
        if world.settings.policy_of(name).is_gapless {
            (0..topic.partition_count()).chain([Topic::UNASSIGNED]).for_each(|it| _ = world.resume(name, topic, it));
            world.settle();
        }
    }
}

pub(super) fn each_token_came_back_once(history: &History) {
    for (number, entry) in history.records.iter().enumerate() {
        let expected = entry.outcome.iter().map(|(outcome, _)| outcome).filter(|_| entry.spec.has_token);
        // A sender that finishes after its shard has stopped has nobody to report its token.
        let has_outlasted = entry.partition.is_none() && entry.accepted_at >= history.closed_at;
        if has_outlasted && entry.polled.is_empty() && entry.token_reports.is_empty() {
            continue;
        }
        // All that is known of an abandoned batch's tokens is that they were not written.
        let summary = |outcome: &RecordOutcome| match outcome {
            RecordOutcome::Failed(error) if entry.partition.is_none() => error.possibly_written().to_string(),
            outcome => format!("{outcome:?}"),
        };
        let offset = |outcome: &_| if let &RecordOutcome::Delivered { offset, .. } = outcome { offset } else { None };
        let is_polled = entry.polled.iter().map(summary).eq(expected.clone().map(summary));
        let is_reported = entry.token_reports.iter().copied().eq(expected.map(offset));
        assert!(is_polled && is_reported, "the token of record {number} went astray: {entry:?}");
    }
}

pub(super) fn deadlines_were_kept(world: &World, history: &History) {
    for (number, entry) in history.accepted() {
        let deadline = entry.spec.deadline.or(world.settings.policy_of(entry.spec.topic).deadline);
        let has_passed = |at| deadline.is_some_and(|deadline| entry.began_at + deadline <= at);
        assert!(!entry.sent_at.is_some_and(has_passed), "record {number} was sent too late: {entry:?}");
        if let Some((RecordOutcome::Failed(error), at)) = &entry.outcome {
            let has_expired = matches!(error.cause(), Error::Expired { .. }) && !error.possibly_written();
            assert!(!has_expired || has_passed(*at), "record {number} expired early: {entry:?}");
        }
    }
}

/// No record is in the log behind one of the same sender that failed, unless the user has resumed in between.
pub(super) fn gapless_log_is_a_prefix(history: &History, Log { name: (topic, partition), records, .. }: &Log) {
    let is_at_this = |entry: &RecordHistory| match (entry.partition, entry.failure().map(|error| error.cause())) {
        (_, None | Some(Error::InvalidPartition { .. })) => false,
        (Some(Topic::UNASSIGNED), Some(Error::PartitionStopped { partition: stopped, .. })) => {
            [*partition, Topic::UNASSIGNED].contains(stopped)
        }
        (Some(Topic::UNASSIGNED), _) => true,
        (reported, _) => reported.or(entry.spec.partition) == Some(*partition),
    };
    for (number, failed) in history.accepted().filter(|(_, entry)| entry.spec.topic == *topic && is_at_this(entry)) {
        // The failure of an abandoned batch is heard of late.
        let failed_at = if failed.partition.is_some() { failed.outcome.as_ref().unwrap().1 } else { failed.tried_at };
        let is_written = records.iter().any(|stored| number_of(stored.timestamp) == number);
        for later in records.iter().map(|stored| &history.records[number_of(stored.timestamp)]) {
            let mut resumptions = history.resumptions.iter().filter(|it| it.topic == *topic);
            let is_allowed = later.rank <= failed.rank
                || later.spec.writer != failed.spec.writer
                || is_written && later.failure().is_some()
                || resumptions.any(|it| {
                    it.partition.is_none_or(|it| [*partition, Topic::UNASSIGNED].contains(&it))
                        && it.span.end >= failed_at
                        && Some(it.span.start) <= later.accepted_at
                });
            assert!(is_allowed, "record {number} left a gap: {failed:?} before {later:?}");
        }
    }
}
