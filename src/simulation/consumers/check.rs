//! What the members were given, and the promises that it must keep:
//!
//! - A member gets a partition's committed records as they are in the log, in order and with no gap. If the log is
//!   rewritten behind its position, a reset comes first.
//! - Whoever starts on a partition starts no later than the first record that nobody has processed, and no committed
//!   offset is past that record. Where logs are rewritten, every record that is left is processed in the end.
//! - A member gets no records of a partition that another has been given since. Under KIP-848 a new topic's partitions
//!   are others than the old one's, and an assignment does not say whose it has: there, the first record stands for it.
//! - Without faults no record comes twice, and a partition is assigned only once its last owner has let go.

use std::collections::{BTreeMap, BTreeSet};

use super::GROUP;
use crate::broker::model::Isolation;
use crate::consumer::{Event, TopicPartition};
use crate::simulation::plan::{ORDERS, Severity};
use crate::simulation::world::World;

type MemberNumber = usize;

/// A record's offset, its timestamp, which no other send has, and its value.
type Entry = (i64, i64, Option<Vec<u8>>);

/// Neighbouring records of one partition: a whole log, or what one member was given from an assignment, a seek or a
/// reset on.
pub(super) struct Stint {
    partition: u32,
    records: Vec<Entry>,
}

pub(super) struct Checker {
    severity: Severity,
    /// The logs as they were before each truncation or deletion.
    former_logs: Vec<Stint>,
    stints: Vec<Stint>,
    /// The place in `stints` of each that goes on.
    open: BTreeMap<(MemberNumber, u32), usize>,
    /// Who was last assigned each partition, until they let go.
    owners: BTreeMap<u32, MemberNumber>,
    /// What each member's last poll gave: a batch's partition, records and next offset; or partitions to let go.
    in_hand: BTreeMap<MemberNumber, (u32, Vec<Entry>, i64)>,
    revoked: BTreeMap<MemberNumber, Vec<TopicPartition>>,
    /// For each partition, the offset below which all has been processed.
    processed: BTreeMap<u32, i64>,
    /// The offset and the timestamp of each record that has been.
    processed_records: BTreeSet<(i64, i64)>,
    /// Partitions and offsets that a start or a commit has passed over, so that no record may be there.
    passed_over: Vec<(u32, std::ops::Range<i64>, &'static str)>,
    sought: BTreeSet<u32>,
    /// Only where the first record stands for the assignment: those that have had none yet.
    unread: Option<BTreeSet<(MemberNumber, u32)>>,
}

impl Checker {
    pub fn new(severity: Severity, assigns_by_changing_ids: bool) -> Self {
        let unread = assigns_by_changing_ids.then(BTreeSet::new);
        let (former_logs, processed_records) = Default::default();
        let (stints, open, owners, in_hand, revoked, processed, passed_over, sought) = Default::default();
        Self {
            severity,
            former_logs,
            processed_records,
            stints,
            open,
            owners,
            in_hand,
            revoked,
            processed,
            passed_over,
            sought,
            unread,
        }
    }

    pub fn has_faults(&self) -> bool {
        self.severity > Severity::Calm
    }

    pub fn hears_lies(&self) -> bool {
        self.severity == Severity::Lying
    }

    /// Whether all of these logs' records have been processed.
    pub fn has_processed(&self, logs: &[Stint]) -> bool {
        logs.iter().flat_map(|log| &log.records).all(|it| self.processed_records.contains(&(it.0, it.1)))
    }

    /// Call it before a log is truncated or deleted.
    pub fn note_rewrite(&mut self, world: &World) {
        self.former_logs.extend(logs(world));
    }

    pub fn note_processed(&mut self, member: MemberNumber) {
        if let Some((partition, records, next)) = self.in_hand.remove(&member) {
            self.processed_records.extend(records.iter().map(|it| (it.0, it.1)));
            self.processed.insert(partition, next.max(self.processed(partition)));
        }
    }

    pub fn note_poll(&mut self, member: MemberNumber) {
        self.note_processed(member);
        let revoked = self.revoked.remove(&member).unwrap_or_default();
        self.release(member, &revoked);
    }

    pub fn note_gone(&mut self, member: MemberNumber) {
        self.owners.retain(|_, owner| *owner != member);
    }

    pub fn note_seek(&mut self, member: MemberNumber, partition: u32) {
        self.note_processed(member);
        self.open.remove(&(member, partition));
        self.sought.insert(partition);
    }

    pub fn note_event(&mut self, member: MemberNumber, event: Event) {
        match event {
            _ if self.hears_lies() => {}
            Event::Assigned(partitions) if self.unread.is_some() => {
                self.unread.iter_mut().for_each(|it| it.extend(partitions.iter().map(|it| (member, it.partition()))));
            }
            Event::Assigned(partitions) => partitions.iter().for_each(|partition| {
                let former = self.owners.insert(partition.partition(), member);
                assert!(former.is_none() || self.severity > Severity::Calm, "{former:?} still has {partition}");
            }),
            Event::Revoked(partitions) => _ = self.revoked.insert(member, partitions),
            Event::Lost(partitions) if self.severity > Severity::Calm => self.release(member, &partitions),
            Event::Reset { partition, .. } if !self.former_logs.is_empty() => {
                self.open.remove(&(member, partition.partition()));
            }
            Event::Records(batch) => {
                let partition = batch.partition().partition();
                let records: Vec<_> =
                    batch.iter().map(|it| (it.offset(), it.timestamp(), it.value().map(Vec::from))).collect();
                if self.needs_owner(member, Stint { partition, records: records.clone() }) {
                    let owner = self.owners.get(&partition);
                    assert!(owner == Some(&member), "{member} got {batch:?}, which is {owner:?}'s");
                }
                let processed = self.processed(partition);
                let may_repeat = self.severity > Severity::Calm || self.sought.contains(&partition);
                assert!(may_repeat || processed <= batch.first_offset(), "{batch:?} came before");
                self.passed_over.push((partition, processed..batch.first_offset(), "a member"));
                let stint = *self.open.entry((member, partition)).or_insert(self.stints.len());
                if stint == self.stints.len() {
                    self.stints.push(Stint { partition, records: Vec::new() });
                }
                self.stints[stint].records.extend_from_slice(&records);
                self.in_hand.insert(member, (partition, records, batch.next_offset()));
            }
            other => panic!("member {member} got {other:?}"),
        }
    }

    pub fn note_commits(&mut self, world: &World) {
        for partition in 0..world.cluster.partition_count(ORDERS).unwrap_or(0) {
            let committed = world.cluster.committed_offset(GROUP, ORDERS, partition).unwrap_or(0);
            self.passed_over.push((partition, self.processed(partition)..committed, "a commit"));
        }
    }

    pub fn check(&self, world: &World) {
        let logs = logs(world);
        for stint in &self.stints {
            let offsets: Vec<_> = stint.records.iter().map(|record| record.0).collect();
            let is_in_a_log = logs.iter().chain(&self.former_logs).any(|log| log.contains(stint));
            assert!(is_in_a_log, "partition {} gave {offsets:?}", stint.partition);
        }
        // An offset stands for one record only while no log is rewritten.
        for Stint { partition, records } in logs.iter().filter(|_| self.former_logs.is_empty() && !self.hears_lies()) {
            for (_, offsets, who) in self.passed_over.iter().filter(|passed| passed.0 == *partition) {
                let skipped = records.iter().find(|record| offsets.contains(&record.0)).map(|record| record.0);
                assert_eq!(skipped, None, "{who} passed over a record of partition {partition}");
            }
        }
    }

    /// Not if the records may be of an earlier topic than the one that `owners` speaks of.
    fn needs_owner(&mut self, member: MemberNumber, given: Stint) -> bool {
        let Some(unread) = &mut self.unread else { return true };
        let is_old = self.former_logs.iter().any(|log| log.contains(&given));
        if !is_old && unread.remove(&(member, given.partition)) {
            self.owners.insert(given.partition, member);
        }
        !is_old
    }

    fn processed(&self, partition: u32) -> i64 {
        self.processed.get(&partition).copied().unwrap_or(0)
    }

    fn release(&mut self, member: MemberNumber, partitions: &[TopicPartition]) {
        for partition in partitions.iter().map(TopicPartition::partition) {
            self.open.remove(&(member, partition));
            self.owners.retain(|&owned, owner| (owned, *owner) != (partition, member));
        }
    }
}

impl Stint {
    fn contains(&self, part: &Self) -> bool {
        let start = self.records.partition_point(|record| record.0 < part.records[0].0);
        self.partition == part.partition && self.records[start..].starts_with(&part.records)
    }
}

/// The committed records of each partition.
pub(super) fn logs(world: &World) -> Vec<Stint> {
    let log = |partition| {
        let records = world.cluster.records(ORDERS, partition, Isolation::Committed).into_iter();
        Stint { partition, records: records.map(|it| (it.offset, it.timestamp, it.value)).collect() }
    };
    (0..world.cluster.partition_count(ORDERS).unwrap_or(0)).map(log).collect()
}
