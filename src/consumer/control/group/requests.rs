//! Which request the coordinator gets next, and who gets its reply.

use kafka_protocol::messages::ApiKey;

use super::membership::{Membership, Verdict};
use super::{Group, commits, context, group_id, text};
use crate::client::{Brokers, Connection, ConnectionError, CoordinatorKind, Lookup};
use crate::consumer::control::topics::Topics;
use crate::consumer::error::Error;
use crate::protocol::{ErrorCode, Malformed, Reply};
use crate::runtime::{Instant, Io};

const KIND: CoordinatorKind = CoordinatorKind::Group;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Request {
    Membership,
    /// JoinGroup or SyncGroup, which the coordinator holds until the other members have sent theirs.
    HeldMembership,
    Leave,
    Commit,
    Query,
}

pub(super) struct InFlight {
    pub request: Request,
    pub broker: usize,
    pub sent_at: Instant,
}

impl Group {
    /// Returns when to call again.
    pub(super) fn send_next(
        &mut self,
        topics: &mut Topics,
        brokers: &mut Brokers,
        now: Instant,
        io: &mut Io,
    ) -> Result<Option<Instant>, ConnectionError> {
        let Some((request, due_at)) = self.next_request(topics, now).filter(|_| self.in_flight.is_none()) else {
            return Ok(None);
        };
        if now < due_at {
            return Ok(Some(due_at));
        }
        let broker = match self.coordinators.find(KIND, &self.id, brokers, now, io)? {
            Lookup::Ready(broker) => broker,
            Lookup::Wait(retry_at) => return Ok(retry_at),
        };
        if let Some(request) = self.send(request, brokers.connection(broker), topics, now, io)? {
            self.in_flight = Some(InFlight { request, broker, sent_at: now });
            self.coordinators.note_request(KIND);
        }
        Ok(Some(now))
    }

    pub fn handle_reply(
        &mut self,
        reply: Reply,
        broker: usize,
        topics: &mut Topics,
        brokers: &mut Brokers,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), Malformed> {
        if reply.key == ApiKey::FindCoordinator {
            let refusal = self.coordinators.handle_reply(broker, reply, brokers, now, io)?;
            refusal.into_iter().for_each(|(_, code)| self.fail_all(Error::group(code)));
            return Ok(());
        }
        // It stays in flight if the reply is malformed, and so counts as lost with the connection.
        let Some(InFlight { request, sent_at, .. }) = self.in_flight else { return Ok(()) };
        let verdict = match (request, &mut self.membership) {
            (Request::Query, _) => {
                self.queries.handle_reply(reply, &topics.layout, now)?.map_or(Verdict::Proceed, Verdict::Retry)
            }
            (Request::Commit, _) => self.handle_commit(commits::error_of(reply)?, topics, now),
            (Request::Leave, membership) => {
                // If that has failed, the session runs out instead.
                *membership = None;
                Verdict::Proceed
            }
            (_, Some(membership)) => membership.member.handle_reply(reply, context!(self, topics, now))?,
            (_, None) => Verdict::Proceed,
        };
        self.in_flight = None;
        self.coordinators.note_reply(KIND);
        match verdict {
            Verdict::Retry(code) => self.coordinators.retry(KIND, code, now),
            Verdict::Fatal(error) => self.give_up(error),
            Verdict::Proceed => self.coordinators.note_progress(),
            Verdict::Alive => {
                self.coordinators.note_progress();
                let heard_at = if request == Request::HeldMembership { now } else { sent_at };
                self.membership.iter_mut().for_each(|membership| membership.heard_at = heard_at);
            }
        }
        Ok(())
    }

    /// Of those that are due, the membership's goes first.
    fn next_request(&self, topics: &Topics, now: Instant) -> Option<(Request, Instant)> {
        let has_commit = !self.commits.is_empty();
        let membership = self.membership.as_ref().and_then(|it| match it.is_leaving {
            true if !has_commit && self.ownership.is_settled() => Some((Request::Leave, now)),
            _ => it.due_at(&self.ownership, now).map(|at| (Request::Membership, at.max(now))),
        });
        let can_commit = self.membership.as_ref().is_none_or(|it| it.member.can_commit());
        let commit = (has_commit && can_commit).then_some((Request::Commit, now));
        // A query waits for the commits before it, whose offsets it must see.
        let query = self.queries.due_at(&topics.layout, now).filter(|_| !has_commit && !self.is_closing);
        [membership, commit, query.map(|at| (Request::Query, at.max(now)))].into_iter().flatten().min_by_key(|it| it.1)
    }

    /// Returns what it has sent, if anything.
    fn send(
        &mut self,
        request: Request,
        to: &mut Connection,
        topics: &mut Topics,
        now: Instant,
        io: &mut Io,
    ) -> Result<Option<Request>, ConnectionError> {
        match (request, &mut self.membership) {
            (Request::Query, _) => self.queries.send(&self.id, &topics.layout, to, now, io)?,
            (Request::Commit, membership) => {
                let (member, generation) = membership.as_ref().map_or(("", -1), |it| it.member.identity());
                let instance = membership.as_ref().and(self.settings.instance_id.as_deref());
                let commit = self.commits.request().with_group_id(group_id(&self.id)).with_member_id(text(member));
                let commit = commit.with_generation_id_or_member_epoch(generation);
                to.request(&commit.with_group_instance_id(instance.map(text)), now, io)?;
            }
            (_, Some(Membership { member, .. })) if !member.is_served_by(to, &self.settings) => {
                self.fail_all(Error::group(ErrorCode::UNSUPPORTED_VERSION));
                return Ok(None);
            }
            (Request::Leave, Some(Membership { member, .. })) => {
                if !member.send_leave(to, context!(self, topics, now), io)? {
                    self.membership = None;
                    return Ok(None);
                }
            }
            (_, Some(Membership { member, .. })) => {
                let wait = member.send(to, context!(self, topics, now), io)?;
                to.allow_wait(wait);
                return Ok(Some(if wait.is_zero() { request } else { Request::HeldMembership }));
            }
            (_, None) => return Ok(None),
        }
        Ok(Some(request))
    }

    fn handle_commit(&mut self, error: Option<ErrorCode>, topics: &mut Topics, now: Instant) -> Verdict {
        let (losses, member) = (self.ownership.losses, self.membership.as_mut().map(|it| &mut it.member));
        let outcome = match error {
            None => Ok(()),
            Some(code) if commits::is_passing(code) => return Verdict::Retry(code),
            Some(code) if member.is_some_and(|it| it.handle_commit_error(code, context!(self, topics, now))) => {
                return Verdict::Retry(code);
            }
            Some(_) if losses != self.ownership.losses => Err(Error::PartitionsLost),
            Some(code) => Err(Error::group(code)),
        };
        self.commits.end_oldest(outcome, &mut self.ownership);
        Verdict::Proceed
    }

    /// For when there is no coordinator to be had, not even for a leave.
    fn fail_all(&mut self, error: Error) {
        self.queries.fail(&error, None);
        while !self.commits.is_empty() {
            self.commits.end_oldest(Err(error.clone()), &mut self.ownership);
        }
        self.give_up(error);
        self.membership = None;
    }
}
