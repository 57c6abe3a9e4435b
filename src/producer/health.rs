//! What cannot be written to. The control thread and the spool's keep it up to date, and users read it. No shard takes
//! this lock.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::producer::error::Error;
use crate::producer::metrics::SpoolMetrics;
use crate::producer::topic::{SharedTopic, UNASSIGNED};
use crate::protocol::Address;
use crate::runtime::Instant;

/// How long a refusal counts, since nothing else would clear it in a producer that has gone idle.
pub(crate) const FAULT_MEMORY: Duration = Duration::from_secs(10);

/// What stands in the way of records now. See [`Producer::health`](crate::Producer::health).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Health {
    /// Set if the control thread gets no metadata or producer id from any broker, or if the producer is closed.
    pub cluster: Option<Fault>,
    /// Set if the coordinator of a transaction or a group could not be reached within the last ten seconds, or if
    /// there can be no more transactions.
    pub coordinator: Option<Fault>,
    /// The leaders of open topics' partitions that cannot be reached, by id.
    pub brokers: Vec<BrokerFault>,
    /// The partitions of open topics that cannot be written to, in order.
    pub partitions: Vec<PartitionFault>,
    /// Set if the spool has been full, or its disk has failed, within the last ten seconds.
    pub spool: Option<Fault>,
    /// What waits in the spool, if the producer has one. That is no fault in itself.
    pub spooled: Option<SpoolMetrics>,
}

impl Health {
    /// Whether nothing is wrong.
    pub fn is_healthy(&self) -> bool {
        let has_shared_fault = self.cluster.is_some() || self.coordinator.is_some() || self.spool.is_some();
        !has_shared_fault && self.brokers.is_empty() && self.partitions.is_empty()
    }
}

/// A line for each fault, up to twenty partitions; or `healthy`.
impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const PARTITIONS_SHOWN: usize = 20;
        let shared =
            [("the cluster", &self.cluster), ("the coordinator", &self.coordinator), ("the spool", &self.spool)];
        let shared = shared.into_iter().filter_map(|(name, fault)| Some((name.to_owned(), fault.as_ref()?)));
        let brokers = self.brokers.iter().map(|it| (format!("node {}", it.node_id), &it.fault));
        let partitions = self.partitions.iter().take(PARTITIONS_SHOWN).map(|it| match it.partition {
            UNASSIGNED => (format!("topic {}", it.topic), &it.fault),
            partition => (format!("partition {partition} of {}", it.topic), &it.fault),
        });
        let line =
            |(name, fault): (String, &Fault)| format!("{name}, for {:.1?}: {}", fault.since.elapsed(), fault.cause);
        let hidden = self.partitions.len().saturating_sub(PARTITIONS_SHOWN);
        let last = (hidden > 0).then(|| format!("and {hidden} more partitions"));
        let lines: Vec<_> = shared.chain(brokers).chain(partitions).map(line).chain(last).collect();
        f.write_str(&if lines.is_empty() { "healthy".into() } else { lines.join("\n") })
    }
}

/// Why something cannot be written to, and since when.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fault {
    /// When it was first noticed.
    pub since: std::time::Instant,
    /// The newest reason.
    pub cause: Error,
}

impl Fault {
    /// Gives `fault` this `cause`, and keeps its start if it has one.
    pub(crate) fn update(fault: &mut Option<Self>, cause: Option<Error>, now: Instant) {
        *fault = cause.map(|cause| Self { since: fault.as_ref().map_or(now.into(), |fault| fault.since), cause });
    }

    /// As [`Self::update`], for one of many.
    pub(crate) fn update_in<K: Ord>(faults: &mut BTreeMap<K, Self>, key: K, cause: Option<Error>, now: Instant) {
        let mut fault = faults.remove(&key);
        Self::update(&mut fault, cause, now);
        faults.extend(fault.map(|fault| (key, fault)));
    }
}

/// A leader that cannot be reached.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BrokerFault {
    /// Its id in the cluster.
    pub node_id: i32,
    /// Its host and port.
    pub address: String,
    /// Why, and since when.
    pub fault: Fault,
}

/// A partition that has no leader, whose leader cannot be reached or has refused its last batch within ten seconds, or
/// that has stopped at a gap.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PartitionFault {
    /// The topic's name.
    pub topic: Arc<str>,
    /// The partition, or [`Topic::UNASSIGNED`](crate::Topic::UNASSIGNED) while the topic's are not known.
    pub partition: u32,
    /// Why, and since when.
    pub fault: Fault,
}

/// With the time at which it no longer counts, if there is one.
pub(crate) type PassingFault = (Fault, Option<Instant>);

pub(crate) fn lasting_at((fault, until): &PassingFault, now: Instant) -> Option<&Fault> {
    until.is_none_or(|until| now < until).then_some(fault)
}

#[derive(Default)]
pub(crate) struct SharedStatus {
    status: Mutex<Status>,
    /// How many topics may have records that wait for their partitions.
    pub unassigned_topics: AtomicUsize,
}

impl SharedStatus {
    pub fn lock(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub(crate) struct Status {
    pub cluster: Option<Fault>,
    pub coordinator: Option<PassingFault>,
    pub brokers: BTreeMap<i32, Address>,
    /// By the ids of the brokers that shards cannot reach.
    pub unreachable: BTreeMap<i32, Fault>,
    pub topics: BTreeMap<Arc<str>, TopicStatus>,
    pub spool_fault: Option<PassingFault>,
    /// With the time at which its oldest record was sent.
    pub spooled: Option<(SpoolMetrics, Option<Instant>)>,
}

pub(crate) struct TopicStatus {
    pub shared: Arc<SharedTopic>,
    /// By partition.
    pub leaders: Vec<Option<i32>>,
    pub leaderless: BTreeMap<u32, Fault>,
    /// What the shards have said.
    pub refusing: BTreeMap<u32, PassingFault>,
}

impl Status {
    /// While all is well, this does not look at single partitions.
    pub fn health(&self, now: Instant) -> Health {
        let (mut brokers, mut partitions) = (BTreeMap::new(), Vec::new());
        for (name, topic) in &self.topics {
            let mut faults: BTreeMap<_, _> = topic.leaderless.iter().map(|(&it, fault)| (it, fault)).collect();
            let leaders = if self.unreachable.is_empty() { &[] } else { &topic.leaders[..] };
            for (partition, leader) in (0..).zip(leaders) {
                if let Some((&node, fault)) = leader.and_then(|node| self.unreachable.get_key_value(&node)) {
                    faults.insert(partition, fault);
                    brokers.insert(node, fault.clone());
                }
            }
            let exists = |&(&it, _): &(&u32, _)| it == UNASSIGNED || (it as usize) < topic.leaders.len();
            for (&partition, refusal) in topic.refusing.iter().filter(exists) {
                lasting_at(refusal, now).inspect(|&fault| _ = faults.entry(partition).or_insert(fault));
            }
            for (partition, fault) in faults {
                partitions.push(PartitionFault { topic: name.clone(), partition, fault: fault.clone() });
            }
        }
        let listed = |(node_id, fault)| BrokerFault { node_id, address: self.address_of(node_id), fault };
        Health {
            cluster: self.cluster.clone(),
            coordinator: self.coordinator_at(now).cloned(),
            brokers: brokers.into_iter().map(listed).collect(),
            partitions,
            spool: self.spool_fault.as_ref().and_then(|fault| lasting_at(fault, now)).cloned(),
            spooled: self.spooled_at(now),
        }
    }

    pub fn spooled_at(&self, now: Instant) -> Option<SpoolMetrics> {
        let (metrics, oldest) = self.spooled.clone()?;
        Some(SpoolMetrics { oldest_record_us: oldest.map_or(0, |at| (now - at).as_micros() as u64), ..metrics })
    }

    pub fn coordinator_at(&self, now: Instant) -> Option<&Fault> {
        lasting_at(self.coordinator.as_ref()?, now)
    }

    pub fn address_of(&self, node: i32) -> String {
        self.brokers.get(&node).map(Address::to_string).unwrap_or_default()
    }
}
