//! Keeps the producer's health up to date, from what the control thread sees and what the shards tell it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use crate::producer::error::Error;
use crate::producer::health::{FAULT_MEMORY, Fault, SharedStatus, TopicStatus, lasting_at};
use crate::producer::message::MetadataUpdate;
use crate::producer::topic::{SharedTopic, UNASSIGNED};
use crate::protocol::ErrorCode;
use crate::runtime::Instant;

#[derive(Clone)]
pub(super) struct Monitor {
    pub status: Arc<SharedStatus>,
}

impl Monitor {
    pub fn add_topic(&self, shared: &Arc<SharedTopic>, now: Instant) {
        let (mut status, (leaders, mut leaderless, refusing)) = (self.status.lock(), Default::default());
        if shared.unassigned.is_some() {
            self.status.unassigned_topics.fetch_add(1, Release);
            let unknown =
                || Error::refusal(ErrorCode::LEADER_NOT_AVAILABLE, "no broker has described the topic".into());
            let cause = status.cluster.as_ref().map_or_else(unknown, |fault| fault.cause.clone());
            Fault::update_in(&mut leaderless, UNASSIGNED, Some(cause), now);
        }
        status
            .topics
            .insert(shared.name.clone(), TopicStatus { shared: shared.clone(), leaders, leaderless, refusing });
    }

    pub fn remove_topic(&self, name: &str) {
        self.status.lock().topics.remove(name);
    }

    pub fn note_metadata(&self, update: &MetadataUpdate, now: Instant) {
        let mut status = self.status.lock();
        status.brokers.clone_from(&update.brokers);
        status.unreachable.retain(|node, _| update.brokers.contains_key(node));
        for (_, metadata) in &update.topics {
            let Some(TopicStatus { leaders, leaderless, .. }) = status.topics.get_mut(&*metadata.name) else {
                continue;
            };
            let (mut before, code) = (std::mem::take(leaderless), metadata.leaders.as_ref().err().copied());
            match &metadata.leaders {
                Ok(known) => *leaders = known.iter().map(|leader| leader.map(|leader| leader.node)).collect(),
                Err(_) => leaders.fill(None),
            }
            let without_leader = (0..).zip(&*leaders).filter(|(_, leader)| leader.is_none()).map(|(it, _)| it);
            for partition in without_leader.chain(leaders.is_empty().then_some(UNASSIGNED)) {
                let since = before.remove(&partition).map_or(now.into(), |fault| fault.since);
                leaderless
                    .insert(partition, Fault { since, cause: code.unwrap_or(ErrorCode::LEADER_NOT_AVAILABLE).into() });
            }
        }
    }

    /// Why the control thread gets no answer, or `None` once it has one.
    pub fn note_cluster(&self, cause: Option<Error>, now: Instant) {
        let mut status = self.status.lock();
        if let Some(cause) = &cause {
            let undescribed = status.topics.values_mut().filter_map(|topic| topic.leaderless.get_mut(&UNASSIGNED));
            undescribed.for_each(|fault| fault.cause = cause.clone());
        }
        Fault::update(&mut status.cluster, cause, now);
    }

    /// With `is_final`, the fault never ends by itself.
    pub fn note_coordinator(&self, cause: Option<Error>, is_final: bool, now: Instant) {
        let mut status = self.status.lock();
        let mut fault = status.coordinator_at(now).cloned();
        Fault::update(&mut fault, cause, now);
        status.coordinator = fault.map(|fault| (fault, (!is_final).then(|| now + FAULT_MEMORY)));
    }

    pub fn note_broker(&self, node: i32, cause: Option<Error>, now: Instant) {
        Fault::update_in(&mut self.status.lock().unreachable, node, cause, now);
    }

    pub fn note_refusals(&self, refusals: Vec<(Arc<str>, u32, Option<Error>)>, now: Instant) {
        let mut status = self.status.lock();
        for (name, partition, cause) in refusals {
            let Some(TopicStatus { refusing, .. }) = status.topics.get_mut(&name) else { continue };
            let before = refusing.remove(&partition).filter(|fault| lasting_at(fault, now).is_some());
            let (since, Some(cause)) = (before.map_or(now.into(), |(fault, _)| fault.since), cause) else { continue };
            let until = (!matches!(cause, Error::PartitionStopped { .. })).then(|| now + FAULT_MEMORY);
            refusing.insert(partition, (Fault { since, cause }, until));
        }
    }
}
