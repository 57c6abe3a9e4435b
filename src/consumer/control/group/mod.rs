//! This consumer's dealings with its group's coordinator, one request at a time: membership under either protocol,
//! commits, and committed offsets.

mod assignors;
mod classic;
mod commits;
mod incremental;
mod membership;
mod ownership;
mod queries;
mod requests;
mod watchdog;

use std::sync::Arc;

use kafka_protocol::messages::GroupId;
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use commits::Commits;
use membership::Membership;
use ownership::Ownership;
use queries::Queries;
use requests::{InFlight, Request};
use watchdog::PollWatchdog;

use super::topics::Topics;
use crate::client::{Brokers, ConnectionError, Coordinators};
use crate::consumer::error::Error;
use crate::consumer::message::{Commit, Notice, Subscription, UserInbox};
use crate::consumer::settings::{ConsumerSettings, GroupProtocol};
use crate::runtime::{Instant, Io, earliest};

pub(super) struct Group {
    settings: Arc<ConsumerSettings>,
    id: String,
    user: Arc<UserInbox>,
    /// Under KIP-848 the member names itself. With a new name, a static member whose leave was lost would be refused.
    member_id: Uuid,
    coordinators: Coordinators,
    in_flight: Option<InFlight>,
    /// There is one for as long as there is a subscription.
    watchdog: Option<PollWatchdog>,
    membership: Option<Membership>,
    ownership: Ownership,
    commits: Commits,
    pub queries: Queries,
    is_closing: bool,
}

/// The member's view of a group, beside the membership itself.
macro_rules! context {
    ($group:ident, $topics:expr, $now:expr) => {
        &mut $crate::consumer::control::group::membership::Context {
            settings: &$group.settings,
            group: &$group.id,
            ownership: &mut $group.ownership,
            topics: $topics,
            now: $now,
        }
    };
}
use context;

impl Group {
    /// `None` without a `group.id`.
    pub fn new(
        settings: &Arc<ConsumerSettings>,
        user: &Arc<UserInbox>,
        brokers: &mut Brokers,
        mut rng: fastrand::Rng,
    ) -> Option<Self> {
        Some(Self {
            id: settings.group_id.clone()?,
            coordinators: Coordinators::new(settings.client.retry_backoff, brokers, rng.fork()),
            ownership: Ownership::new(user.clone()),
            commits: Commits::new(settings.clone(), user.clone()),
            queries: Queries::new(user.clone(), settings.api_timeout),
            settings: settings.clone(),
            user: user.clone(),
            member_id: Uuid::from_u128(rng.u128(..)),
            in_flight: None,
            watchdog: None,
            membership: None,
            is_closing: false,
        })
    }

    pub fn subscribe(&mut self, subscription: Option<Subscription>, topics: &mut Topics, now: Instant) {
        let watchdog = || PollWatchdog::new(self.user.clone(), self.settings.max_poll_interval, now);
        self.watchdog = subscription.is_some().then(watchdog);
        if subscription.is_none() {
            self.ownership.keep_only(|_| false);
            self.begin_leaving();
        }
        topics.subscribe(subscription);
    }

    pub fn commit(&mut self, commit: Commit, now: Instant) {
        self.commits.push(commit, now);
    }

    pub fn close(&mut self) {
        (self.is_closing, self.watchdog) = (true, None);
        self.begin_leaving();
    }

    pub fn is_done(&self) -> bool {
        self.membership.is_none() && self.commits.is_empty()
    }

    pub fn take_close_error(&mut self) -> Option<Error> {
        self.commits.close_error.take()
    }

    /// Does what is due. Returns when to call again.
    pub fn poll(
        &mut self,
        topics: &mut Topics,
        brokers: &mut Brokers,
        now: Instant,
        io: &mut Io,
    ) -> Result<Option<Instant>, ConnectionError> {
        let check_at = self.watch_user(now);
        let expires_at = self.watch_session(topics, brokers, now, io);
        self.watch_connection(brokers, now, io);
        self.settle(topics, brokers, now);
        // A classic member's reply must find it as its request left it.
        if self.in_flight.is_none() || self.settings.protocol == GroupProtocol::Consumer {
            self.membership.iter_mut().for_each(|membership| membership.follow(context!(self, topics, now)));
        }
        if self.in_flight.is_none() {
            self.membership.take_if(|it| it.is_leaving && self.commits.is_empty() && !it.member.has_joined());
        }
        // The user has gone, and cannot be asked. But no partition may move on before its last commit.
        if self.is_closing && self.commits.is_empty() {
            self.ownership.forget();
        }
        let send_at = self.send_next(topics, brokers, now, io)?;
        let give_up_at = self.queries.deadline().filter(|&at| now < at);
        Ok(earliest([send_at, expires_at, check_at, give_up_at, self.commits.remind(now)]))
    }

    fn is_awaiting(&self, request: Request) -> bool {
        self.in_flight.as_ref().is_some_and(|in_flight| in_flight.request == request)
    }

    fn begin_leaving(&mut self) {
        self.membership.iter_mut().for_each(|membership| membership.is_leaving = true);
    }

    fn give_up(&mut self, error: Error) {
        self.ownership.lose();
        self.begin_leaving();
        if self.watchdog.take().is_some() {
            self.user.notify(Notice::Failed(error));
        }
    }

    /// There is a membership for as long as the user is subscribed and polls. Returns when to look again.
    fn watch_user(&mut self, now: Instant) -> Option<Instant> {
        match (self.watchdog.as_mut()?.is_overdue(now), &self.membership) {
            (true, Some(Membership { is_leaving: false, .. })) => {
                let limit = self.settings.max_poll_interval;
                tracing::warn!(group = self.id, "leaving the group: no poll within max.poll.interval.ms ({limit:?})");
                self.ownership.lose();
                self.begin_leaving();
            }
            // A reply that was on its way has assigned partitions again, and the user cannot be asked for them.
            (true, Some(_)) => self.ownership.lose(),
            (false, None) => self.membership = Some(Membership::new(self.settings.protocol, self.member_id, now)),
            _ => {}
        }
        self.watchdog.as_ref().map(|watchdog| watchdog.check_at)
    }

    fn watch_session(
        &mut self,
        topics: &mut Topics,
        brokers: &mut Brokers,
        now: Instant,
        io: &mut Io,
    ) -> Option<Instant> {
        let is_at_stake = !self.ownership.owned.is_empty();
        let expires_at = self.membership.as_mut().filter(|_| is_at_stake)?.watch_session(context!(self, topics, now));
        let Some(InFlight { request, broker, sent_at }) = self.in_flight else { return expires_at };
        // A request that is held cannot be told from one that is lost. So with half of the time left it is given up,
        // for a heartbeat and another try.
        let share = if request == Request::HeldMembership { 2 } else { 1 };
        let give_up_at = expires_at.map(|at| sent_at + (at - sent_at) / share);
        if give_up_at.is_some_and(|at| now < at) {
            return give_up_at;
        }
        brokers.connection(broker).close(io);
        expires_at
    }

    fn watch_connection(&mut self, brokers: &mut Brokers, now: Instant, io: &mut Io) {
        // To leave, there is no need to sit out a rebalance, unless that gives the id or the generation for it.
        let has_name = |it: &Membership| it.member.has_joined() || self.settings.instance_id.is_some();
        let can_leave = self.membership.as_ref().is_some_and(|it| it.is_leaving && has_name(it));
        if let Some(InFlight { request: Request::HeldMembership, broker, .. }) = self.in_flight
            && can_leave
            && self.ownership.is_settled()
            && self.commits.is_empty()
        {
            brokers.connection(broker).close(io);
        }
        if self.coordinators.notice_losses(brokers, now)
            && let Some(InFlight { request: Request::HeldMembership, .. }) = self.in_flight.take()
        {
            self.membership.iter_mut().for_each(|membership| membership.member.note_lost_request());
        }
    }

    /// Ends the commits and queries that are not to be sent after all.
    fn settle(&mut self, topics: &Topics, brokers: &Brokers, now: Instant) {
        let (timeout, refusal) = (self.settings.api_timeout, &self.coordinators.last_error);
        let last = || refusal.clone().map(Error::from).or(brokers.obstacle(timeout, now).map(Error::Connection));
        let timed_out = || Error::timed_out("default.api.timeout.ms", timeout, last());
        if !self.is_awaiting(Request::Query) && self.queries.deadline().is_some_and(|deadline| deadline <= now) {
            self.queries.fail(&timed_out(), Some(now));
        }
        if !self.is_awaiting(Request::Commit) {
            self.commits.settle(&mut self.ownership, topics, timed_out, now);
        }
    }
}

fn text(text: &str) -> StrBytes {
    text.to_owned().into()
}

fn group_id(id: &str) -> GroupId {
    GroupId(text(id))
}
