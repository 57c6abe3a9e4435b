//! A connection to a leader, with the partitions that wait for it and the requests that it carries.

use std::collections::VecDeque;
use std::time::Instant;

use uuid::Uuid;

use super::Shard;
use super::partition::Turn;
use crate::accumulator::Account;
use crate::connection::Connection;
use crate::error::{ConnectionError, Error};
use crate::machine::{Io, earliest};

pub(super) struct Link {
    pub connection: Connection,
    pub account: Account,
    /// Partitions that have a batch to send. One that has moved away since is skipped.
    pub ready: VecDeque<usize>,
    pub requests: VecDeque<Request>,
    pub spare_requests: Vec<Request>,
    pub requests_sent: u32,
    last_error: Option<Error>,
}

#[derive(Default)]
pub(super) struct Request {
    pub number: u32,
    /// Each partition's slot, and where its batch stood when the request was made.
    pub batches: Vec<(usize, usize)>,
    /// Each topic's number, and the id that it had then.
    pub topics: Vec<(usize, Uuid)>,
}

impl Link {
    pub fn new(connection: Connection, account: Account) -> Self {
        let (ready, requests) = Default::default();
        Self { connection, account, ready, requests, spare_requests: Vec::new(), requests_sent: 0, last_error: None }
    }

    /// Why the connection is not up, if it has failed.
    pub fn outage(&self) -> Option<&Error> {
        self.last_error.as_ref()
    }

    pub fn recycle(&mut self, mut request: Request) {
        request.batches.clear();
        request.topics.clear();
        self.spare_requests.push(request);
    }
}

impl Shard {
    /// Lets each link connect, send and time out. Returns when to do so again.
    pub(super) fn serve_links(&mut self, now: Instant, io: &mut Io) -> Option<Instant> {
        let mut until = None;
        for index in 0..self.links.len() {
            let served =
                self.links[index].connection.handle_time(now, io).and_then(|()| self.send_request(index, now, io));
            if let Err(error) = served {
                self.lose_link(index, error, now);
                // Its partitions may have moved to a link that has had its turn.
                until = Some(now);
            }
            let link = &mut self.links[index];
            if link.connection.is_ready() && link.last_error.take().is_some() {
                tracing::info!(broker = %link.connection.address(), "connected again");
            }
            if link.connection.is_down() {
                link.ready.retain(|&slot| self.partitions[slot].listing.ready_on == Some(index));
            }
            let reopen_at = if link.ready.is_empty() { None } else { link.connection.open(now, io) };
            until = earliest([until, reopen_at, link.connection.deadline()]);
        }
        until
    }

    /// The connection is down. Nobody knows what became of the requests on it.
    pub(super) fn lose_link(&mut self, index: usize, error: ConnectionError, now: Instant) {
        let link = &mut self.links[index];
        let was_needed = !(link.requests.is_empty() && link.ready.is_empty());
        if was_needed && link.last_error.is_none() {
            tracing::warn!("{error}");
        } else {
            tracing::debug!("{error}");
        }
        let error = Error::from(error);
        link.last_error = was_needed.then(|| error.clone());
        self.port.meters.connection_errors.add(1);
        self.partitions.iter_mut().for_each(|partition| partition.doubts_leader |= partition.link == Some(index));
        self.ask_for_routes();

        for request in std::mem::take(&mut self.links[index].requests) {
            for &(slot, _) in &request.batches {
                let (partition, mut turn) = self.partition_and_turn(slot, now);
                if let Some(position) = partition.land(request.number) {
                    partition.lose(position, error.clone(), &mut turn);
                }
                self.settle(slot);
                self.schedule(slot, now);
            }
        }
        // What waited for this link may have expired meanwhile, and then there is no reason to reconnect.
        for slot in std::mem::take(&mut self.links[index].ready) {
            self.partitions[slot].listing.ready_on.take_if(|link| *link == index);
            self.schedule(slot, now);
        }
    }

    pub(super) fn partition_and_turn(&mut self, slot: usize, now: Instant) -> (&mut super::Partition, Turn<'_>) {
        let (config, rng, bench, settled) = (&*self.config, &mut self.rng, &mut self.workbench, &mut self.settled);
        (&mut self.partitions[slot], Turn { now, config, rng, bench, settled })
    }
}
