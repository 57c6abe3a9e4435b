//! Keeps each partition pointed at its leader, by metadata that may be stale.

use std::time::Duration;

use super::connections::BrokerConnections;
use super::control_client::ControlClient;
use super::partitions::{Partitions, Unfinished};
use crate::accumulator::Bottleneck;
use crate::producer::error::Error;
use crate::producer::message::ToControl;
use crate::producer::settings::SpoolMode;
use crate::producer::topic::UNASSIGNED;
use crate::protocol::batch::Compression;
use crate::protocol::{ErrorCode, Leader, TopicMetadata};
use crate::runtime::Instant;

pub(super) fn apply_metadata(
    topics: &[(usize, TopicMetadata)],
    partitions: &mut Partitions,
    connections: &BrokerConnections,
    now: Instant,
) {
    for (number, TopicMetadata { name, id, leaders }) in topics {
        // This shard may have released a closed topic that others still drain.
        let Some(topic) = partitions.topics.get(*number) else { continue };
        let slots = if leaders.is_ok() { topic.slots.clone() } else { topic.all_slots() };
        if leaders.is_ok() && !id.is_nil() && partitions.topics.set_id(*number, *id) {
            tracing::warn!(topic = %name, "the topic was deleted and made again");
            slots.iter().for_each(|&slot| partitions[slot].start_over());
        }
        partitions.topics[*number].is_missing = *leaders == Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        for slot in slots {
            let partition = &partitions[slot];
            let leader = leaders.as_ref().map_err(|&code| code).and_then(|leaders| {
                leaders.get(partition.index as usize).copied().ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
            });
            // A lower epoch is stale as a rule. But it can also be a new topic's, where there are no ids or a hint for
            // the old one came late; so it is believed once the leader with the higher epoch has failed.
            let had_leader = partition.connection.is_some();
            let may_be_new = partition.doubts_leader || !had_leader;
            match leader {
                Ok(Some(leader)) if (0..partition.leader_epoch).contains(&leader.epoch) && !may_be_new => {}
                Ok(leader) => set_leader(slot, leader, partitions, connections),
                // The sequences stay, because a broker that has just started can deny a topic that exists.
                Err(code) => {
                    set_leader(slot, None, partitions, connections);
                    partitions[slot].note_error(code);
                    partitions.fail_old(slot, |_| !code.is_retriable(), |_| code.into(), Unfinished::Leave, now);
                }
            }
            // Records without a key stay with a partition for as long as it has an open batch.
            if had_leader && partitions[slot].connection.is_none() {
                partitions.take_due(slot, |_| true, now);
            }
        }
    }
    partitions.publish_leader_count();
}

/// For a partition that has records and no leader.
pub(super) fn seek_leader(slot: usize, partitions: &mut Partitions, control: &mut ControlClient, now: Instant) {
    control.ask_for_metadata();
    let (topic, index) = (partitions[slot].topic, partitions[slot].index);
    let topic = &mut partitions.topics[topic];
    if std::mem::take(&mut topic.is_missing) {
        control.tell(ToControl::CreateTopic(topic.shared.name.clone()));
    }
    // A sender opened it just as the topic shrank, and would stay with it.
    if index != UNASSIGNED && (1..=index).contains(&topic.shared.partition_count()) {
        partitions.take_due(slot, |_| true, now);
    }
}

/// What has cut a partition off from the cluster for `waited`. Without a leader, that is what keeps us from finding
/// one.
pub(super) fn obstacle(
    connection: Option<usize>,
    connections: &BrokerConnections,
    control: &ControlClient,
    waited: Duration,
    now: Instant,
) -> Option<Error> {
    match connection {
        Some(index) => connections[index].obstacle(waited, now).map(Error::Connection),
        None => control.outage.clone(),
    }
}

/// A broker that refuses a batch may name the new leader (KIP-951).
pub(super) fn follow_hint(
    slot: usize,
    hint: Option<Leader>,
    partitions: &mut Partitions,
    connections: &BrokerConnections,
) {
    if hint.is_some_and(|leader| leader.epoch > partitions[slot].leader_epoch) {
        set_leader(slot, hint, partitions, connections);
    }
}

fn set_leader(slot: usize, leader: Option<Leader>, partitions: &mut Partitions, connections: &BrokerConnections) {
    let policy = partitions.topic_of(slot).policy;
    let (connection, broker) = leader.and_then(|it| connections.assign(slot, it.node, policy.priority)).unzip();
    let partition = &mut partitions[slot];
    match leader.filter(|_| connection.is_some()) {
        Some(leader) => {
            // The backoff was for the old leader.
            if leader.epoch > partition.leader_epoch && connection != partition.connection {
                partition.retry_at = None;
            }
            partition.leader_epoch = leader.epoch;
        }
        None => partition.note_error(ErrorCode::LEADER_NOT_AVAILABLE),
    }
    partition.move_to(connection);
    let (queue, is_compressed) = (partitions.intake.queue(slot), policy.compression != Compression::None);
    let bottleneck = match policy.spool_mode {
        SpoolMode::Off if is_compressed => Bottleneck::Compression,
        SpoolMode::Off => Bottleneck::Leader,
        _ => Bottleneck::Disk,
    };
    queue.set_account(queue.pool().reservations.account(policy.reservation, broker, bottleneck));
    queue.set_has_leader(connection.is_some());
    partitions.handle().backlogs.set_leader(slot, leader.map(|leader| leader.node));
}
