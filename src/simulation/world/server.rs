//! A node's side of a connection. As in Kafka, a request is not read until the one before it has been answered.

use bytes::{Buf, Bytes, BytesMut};
use kafka_protocol::messages::ApiKey;

use super::World;
use super::host::OwnedEvent;
use super::traffic::{Exchange, Seen};
use crate::broker::model::{Api, CLUSTER_ID, NodeId, Outcome, Request, millis};
use crate::simulation::{ms, one_in};

/// What can happen to a reply. The producer can notice all but the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::simulation) enum Damage {
    /// The body is cut short, and the length says so.
    Truncated,
    Padded,
    WrongCorrelation,
    /// The length is larger than any reply's.
    Oversized,
    /// The length promises a few bytes that are not there.
    Unfinished,
    /// Some bytes of the body are random, so it may well tell a lie.
    Garbled,
}

impl Damage {
    pub const NOTICEABLE: [Self; 5] =
        [Self::Truncated, Self::Padded, Self::WrongCorrelation, Self::Oversized, Self::Unfinished];

    fn apply(self, reply: &mut Vec<u8>, rng: &mut fastrand::Rng) {
        match self {
            Self::Truncated => reply.truncate(rng.usize(4..reply.len())),
            Self::Padded => reply.push(0),
            Self::WrongCorrelation => reply[5] ^= 1,
            Self::Garbled => {
                // A producer that is first told a wrong cluster id rightly never recovers.
                let id = reply.windows(CLUSTER_ID.len()).position(|bytes| bytes == CLUSTER_ID.as_bytes());
                for _ in 0..rng.u8(1..4) {
                    let at = rng.usize(8..reply.len());
                    if id.is_none_or(|id| !(id..id + CLUSTER_ID.len()).contains(&at)) {
                        reply[at] = rng.u8(..) >> rng.u8(..8);
                    }
                }
            }
            Self::Oversized | Self::Unfinished => {}
        }
        let length = match self {
            Self::Oversized => rng.u32(1 << 30..),
            Self::Unfinished => reply.len() as u32,
            _ => reply.len() as u32 - 4,
        };
        reply[..4].copy_from_slice(&length.to_be_bytes());
    }
}

#[derive(PartialEq)]
enum State {
    Reading,
    Busy,
    Hung,
}

pub(super) struct Server {
    pub node: NodeId,
    state: State,
    received: BytesMut,
    is_behind: bool,
}

impl Server {
    pub fn new(node: NodeId) -> Self {
        Self { node, state: State::Reading, received: BytesMut::new(), is_behind: false }
    }

    pub fn is_hung(&self) -> bool {
        self.state == State::Hung
    }

    pub fn receive(&mut self, bytes: &[u8]) {
        self.received.extend_from_slice(bytes);
    }

    /// What takes up room in the socket.
    pub fn unread_bytes(&self) -> usize {
        if self.is_behind { self.received.len() } else { 0 }
    }

    fn next_frame(&mut self) -> Option<Bytes> {
        let length = u32::from_be_bytes(*self.received.first_chunk()?) as usize;
        (self.received.len() >= 4 + length).then(|| {
            self.received.advance(4);
            self.received.split_to(length).freeze()
        })
    }
}

impl World {
    /// Lets the node read its next request, if it is free to.
    pub fn serve(&mut self, socket: usize) {
        let Some(server) = &mut self.network.sockets[socket].server else { return };
        let (node, site) = (server.node, self.sites.node(server.node));
        server.is_behind = server.state != State::Reading || site.is_paused;
        if let Some(frame) = (!server.is_behind).then(|| server.next_frame()).flatten() {
            (server.state, server.is_behind) = (State::Busy, true);
            let slowness = site.slowness;
            // A garbled list of versions can offer SASL, and the producer may then ask for it. No node serves that.
            if frame.starts_with(&(ApiKey::SaslHandshake as i16).to_be_bytes()) {
                return self.reset(socket);
            }
            let request = Request::decode(frame.clone(), self.cluster.checks(), millis(self.now), &mut Vec::new());
            let request = request.expect("the producer's requests are well formed");
            let seen = Seen { at: self.now, node, socket, api: request.api, version: request.version, frame };
            self.seen.push(seen.clone());
            self.after(slowness, move |world| {
                let api = seen.api;
                world.answer(socket, seen, request);
                world.note_change(api);
            });
        }
        self.take_bytes(socket);
    }

    pub(super) fn answer(&mut self, socket: usize, seen: Seen, mut request: Request) {
        let Some(server) = &mut self.network.sockets[socket].server else { return };
        let outcome = self.cluster.handle(seen.node, &mut request, millis(self.now));
        if matches!(outcome, Outcome::Hang) {
            server.state = State::Hung;
        }
        if !matches!(outcome, Outcome::Wait { .. }) && !self.network.is_open(socket) {
            self.history.borrow_mut().late_requests.push(seen.api);
        }
        self.trace(format_args!("node {} socket {socket}: {}", seen.node, Exchange(&seen, &outcome)));
        match outcome {
            Outcome::Hang => {}
            Outcome::Close(_) => self.reset(socket),
            Outcome::Wait { until } if [Api::Fetch, Api::JoinGroup, Api::SyncGroup].contains(&seen.api) => {
                self.hold(socket, seen, request, until);
            }
            Outcome::Wait { until } => {
                self.after(ms(until as u64).saturating_sub(self.now), move |world| world.answer(socket, seen, request));
            }
            Outcome::Done { reply, mute_ms } => {
                if let Some(reply) = reply {
                    self.replies.push((request.api, request.version, reply.clone()));
                    self.reply(socket, seen.node, &request, reply.into());
                }
                self.after(ms(mute_ms as u64), move |world| {
                    if let Some(server) = &mut world.network.sockets[socket].server {
                        server.state = State::Reading;
                        world.serve(socket);
                    }
                });
            }
        }
    }

    fn reply(&mut self, socket: usize, node: NodeId, request: &Request, mut reply: Vec<u8>) {
        if self.network.quirk.is_some_and(|quirk| !quirk(node, request, &mut reply)) {
            return self.reset(socket);
        }
        if request.api == Api::InitProducerId && self.network.first_epoch != 0 {
            let end = reply.len() - usize::from(request.version >= 2);
            reply[end - 2..end].copy_from_slice(&self.network.first_epoch.to_be_bytes());
        }
        let damage = &mut self.network.damage;
        if let Some((_, damage)) =
            damage.iter().position(|&(api, _)| api == request.api).and_then(|at| damage.remove(at))
        {
            damage.apply(&mut reply, &mut self.rng);
        }
        let mut reply = Bytes::from(reply);
        if one_in(&mut self.rng, 8) {
            let first = reply.split_to(self.rng.usize(1..reply.len()));
            self.send_down(socket, OwnedEvent::Received(first));
        }
        self.send_down(socket, OwnedEvent::Received(reply));
    }
}
