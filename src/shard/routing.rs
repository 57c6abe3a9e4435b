//! Keeps each partition pointed at its leader, by metadata that may be stale.

use std::sync::Arc;
use std::time::Instant;

use uuid::Uuid;

use super::Shard;
use super::link::Link;
use super::partition::Partition;
use super::settle::Unfinished;
use crate::accumulator::{Account, Queue};
use crate::cluster::{Leader, Routes, TopicRoute, TopicTable};
use crate::config::Address;
use crate::connection::Connection;
use crate::error::{Error, ErrorCode, Problem};
use crate::machine::Io;
use crate::message::{Opening, ToControl};

pub(super) struct Topic {
    pub table: Arc<TopicTable>,
    pub id: Uuid,
    /// This shard's partitions of the topic, which are every `table.shards`-th one.
    slots: Vec<usize>,
    first_partition: u32,
}

impl Topic {
    pub fn slot_of(&self, partition: u32) -> Option<usize> {
        let (steps, shards) = (partition.checked_sub(self.first_partition)?, self.table.shards as u32);
        self.slots.get((steps / shards) as usize).copied().filter(|_| steps % shards == 0)
    }
}

impl Shard {
    pub(super) fn add_partitions(&mut self, table: Arc<TopicTable>, queues: Vec<(u32, Arc<Queue>)>) {
        let number = table.number;
        if number == self.topics.len() {
            self.topics.push(Topic { table, id: Uuid::nil(), slots: Vec::new(), first_partition: 0 });
        }
        let topic = &mut self.topics[number];
        for (index, queue) in queues {
            if topic.slots.is_empty() {
                topic.first_partition = index;
            }
            topic.slots.push(queue.slot());
            self.intake.add(queue);
            self.partitions.push(Partition::new(number, index));
            self.answers.push(None);
        }
    }

    pub(super) fn ask_for_routes(&mut self) {
        if !self.awaits_routes {
            self.awaits_routes = self.control.post(ToControl::RefreshMetadata);
        }
    }

    pub(super) fn apply_routes(&mut self, routes: &Routes, now: Instant, io: &mut Io) {
        self.awaits_routes = false;
        for (&node, address) in &routes.brokers {
            self.locate_broker(node, address, now, io);
        }
        for route in &routes.topics {
            self.apply_topic_route(route, now);
        }
        self.knows_all_topic_ids = self.topics.iter().all(|topic| !topic.id.is_nil());
        let accounts = (0..self.partitions.len()).fold(0, |set, slot| set | self.intake.queue(slot).account().bit());
        self.port.pool.set_shared(accounts.count_ones() > 1);
        self.schedule_all(now);
    }

    /// A link costs no socket until it has something to send.
    pub(super) fn locate_broker(&mut self, node: i32, address: &Address, now: Instant, io: &mut Io) {
        let count = self.config.connections_per_broker;
        let first = *self.first_link.entry(node).or_insert(self.links.len());
        for index in first..first + count {
            if index == self.links.len() {
                let connection =
                    Connection::new(index, address.clone(), self.config.clone(), self.keyring.clone(), self.rng.fork());
                self.links.push(Link::new(connection, Account::of_broker(first / count)));
            }
            let connection = &mut self.links[index].connection;
            if connection.address() != address {
                let moved = (!connection.is_down()).then(|| connection.fail(Problem::Moved, now, io));
                connection.set_address(address.clone());
                if let Some(error) = moved {
                    self.lose_link(index, error, now);
                }
            }
        }
    }

    fn apply_topic_route(&mut self, route: &TopicRoute, now: Instant) {
        let topic = &mut self.topics[route.table.number];
        let slots = topic.slots.clone();
        let leaders = match &route.leaders {
            Ok(leaders) => leaders,
            Err(error) => return slots.into_iter().for_each(|slot| self.lose_topic(slot, error, now)),
        };
        if !route.id.is_nil() && route.id != topic.id && !std::mem::replace(&mut topic.id, route.id).is_nil() {
            tracing::warn!(topic = %route.table.name, "the topic was deleted and made again");
            slots.iter().for_each(|&slot| self.partitions[slot].start_over());
        }
        for slot in slots {
            let partition = &mut self.partitions[slot];
            // A lower epoch is stale as a rule. But it can also be a new topic's, where there are no ids or a hint for the
            // old one came late; so it is believed once the leader with the higher epoch has failed.
            let may_be_new = partition.doubts_leader || partition.link.is_none();
            match leaders.get(partition.index as usize) {
                Some(Some(leader)) if (0..partition.leader_epoch).contains(&leader.epoch) && !may_be_new => {}
                Some(&leader) => self.set_leader(slot, leader),
                None => self.lose_topic(slot, &ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.into(), now),
            }
        }
    }

    /// The sequences stay, because a broker that has just started can deny a topic that exists.
    fn lose_topic(&mut self, slot: usize, error: &Error, now: Instant) {
        self.set_leader(slot, None);
        self.partitions[slot].last_error = Some(error.clone());
        if error.code().is_some_and(|code| !code.is_retriable()) {
            self.fail_oldest(slot, |_| true, |_| error.clone(), Unfinished::Leave, now);
        }
    }

    pub(super) fn set_leader(&mut self, slot: usize, leader: Option<Leader>) {
        let partition = &mut self.partitions[slot];
        let first = leader.and_then(|leader| self.first_link.get(&leader.node).copied());
        let count = self.config.connections_per_broker;
        // Slots and leaders both go round in turn, so a plain remainder could put a broker's partitions on one link.
        let link = first.map(|first| first + (slot.wrapping_mul(0x9e37_79b9) >> 16) % count);
        match (leader, link) {
            (Some(leader), Some(_)) => {
                // The backoff was for the old leader.
                if leader.epoch > partition.leader_epoch && link != partition.link {
                    partition.retry_at = None;
                }
                partition.leader_epoch = leader.epoch;
            }
            _ => partition.last_error = Some(ErrorCode::LEADER_NOT_AVAILABLE.into()),
        }
        if partition.link != link {
            partition.listing.ready_on = None;
        }
        partition.move_to(link);
        self.intake.queue(slot).set_account(link.map_or(Account::LEADERLESS, |link| self.links[link].account));
    }

    pub(super) fn warm_up(&mut self, opening: Arc<Opening>, now: Instant, io: &mut Io) {
        for link in self.topics[opening.table.number].slots.iter().filter_map(|&slot| self.partitions[slot].link) {
            self.links[link].connection.open(now, io);
        }
        self.warm_ups.push(opening);
    }

    pub(super) fn finish_warm_ups(&mut self) {
        let is_connecting = |link: &Link| !link.connection.is_ready() && !link.connection.is_down();
        self.warm_ups.retain(|_| self.links.iter().any(is_connecting));
    }
}
