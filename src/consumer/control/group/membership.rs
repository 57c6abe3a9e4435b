//! One stay in the group, from the first request to the leave, and what that needs of either protocol.

use std::collections::BTreeSet;
use std::time::Duration;

use uuid::Uuid;

use super::classic::ClassicMember;
use super::incremental::IncrementalMember;
use super::ownership::Ownership;
use crate::client::{Connection, ConnectionError};
use crate::consumer::control::topics::Topics;
use crate::consumer::error::Error;
use crate::consumer::settings::{ConsumerSettings, GroupProtocol};
use crate::protocol::{ErrorCode, Malformed, Reply};
use crate::runtime::{Instant, Io};

/// What a member works with.
pub(super) struct Context<'a> {
    pub settings: &'a ConsumerSettings,
    pub group: &'a str,
    pub ownership: &'a mut Ownership,
    pub topics: &'a mut Topics,
    pub now: Instant,
}

/// What a coordinator's reply means for the group as a whole.
pub(super) enum Verdict {
    /// The coordinator has just renewed the member's session.
    Alive,
    Proceed,
    /// Ask again after a pause, and perhaps another broker.
    Retry(ErrorCode),
    /// The subscription is over.
    Fatal(Error),
}

impl Verdict {
    /// For an error that has no meaning of its own in the protocol.
    pub fn of(code: ErrorCode, message: Option<&str>) -> Self {
        if code.is_retriable() || code == ErrorCode::UNKNOWN_SERVER_ERROR {
            return Self::Retry(code);
        }
        let message = message.map(|text| crate::protocol::printable(text.as_bytes()).into());
        Self::Fatal(Error::Group { code, message })
    }
}

pub(super) struct Membership {
    pub member: Box<dyn Member>,
    /// The version of the topics that it has seen.
    followed: Option<u64>,
    /// The coordinator has kept the session alive from no earlier than this.
    pub heard_at: Instant,
    /// It leaves once the partitions are given up and the commits are over.
    pub is_leaving: bool,
}

impl Membership {
    pub fn new(protocol: GroupProtocol, member_id: Uuid, now: Instant) -> Self {
        let member: Box<dyn Member> = match protocol {
            GroupProtocol::Classic => Box::new(ClassicMember::default()),
            GroupProtocol::Consumer => Box::new(IncrementalMember::new(member_id)),
        };
        Self { member, followed: None, heard_at: now, is_leaving: false }
    }

    pub fn follow(&mut self, context: &mut Context<'_>) {
        // New metadata would give a member that leaves its last assignment again, which may be another's by then.
        if self.followed != Some(context.topics.version)
            && !(self.is_leaving && self.member.can_commit())
            && let Some(subscribed) = context.topics.subscribed()
        {
            self.followed = Some(context.topics.version);
            self.member.follow(subscribed, context);
        }
        if self.is_leaving {
            context.ownership.keep_only(|_| false);
        }
    }

    pub fn due_at(&self, ownership: &Ownership, now: Instant) -> Option<Instant> {
        self.followed.and_then(|_| self.member.due_at(ownership, now))
    }

    /// Lets the partitions go once the coordinator may have. Until then, it returns when that will be.
    pub fn watch_session(&mut self, context: &mut Context<'_>) -> Option<Instant> {
        let expires_at = self.heard_at + self.member.session_timeout(context.settings);
        if context.now < expires_at {
            return Some(expires_at);
        }
        let group = context.group;
        tracing::warn!(group, "the coordinator has not answered within session.timeout.ms, so the partitions are lost");
        self.member.start_over(context);
        None
    }
}

pub(super) trait Member {
    /// The member's id and its generation or epoch, as a commit states them.
    fn identity(&self) -> (&str, i32);

    /// Called at the start, and whenever the subscription or the metadata may have changed.
    fn follow(&mut self, subscribed: BTreeSet<String>, context: &mut Context<'_>);

    /// When it has its next request to send; `None` while it waits for something else.
    fn due_at(&self, ownership: &Ownership, now: Instant) -> Option<Instant>;

    /// Whether a commit would now be judged by a generation that we know.
    fn can_commit(&self) -> bool;

    /// Whether the coordinator speaks what this member needs.
    fn is_served_by(&self, coordinator: &Connection, settings: &ConsumerSettings) -> bool;

    /// Returns how long the coordinator may hold the request.
    fn send(
        &mut self,
        to: &mut Connection,
        context: &mut Context<'_>,
        io: &mut Io,
    ) -> Result<Duration, ConnectionError>;

    fn handle_reply(&mut self, reply: Reply, context: &mut Context<'_>) -> Result<Verdict, Malformed>;

    /// A request that the coordinator holds has gone down with its connection.
    fn note_lost_request(&mut self) {}

    /// Returns whether the commit is worth sending again.
    fn handle_commit_error(&mut self, code: ErrorCode, context: &mut Context<'_>) -> bool;

    /// How long the coordinator may go without hearing from it.
    fn session_timeout(&self, settings: &ConsumerSettings) -> Duration {
        settings.session_timeout
    }

    /// Gives up the partitions as lost, and joins anew.
    fn start_over(&mut self, context: &mut Context<'_>);

    /// Returns whether there was anything to say.
    fn send_leave(&self, to: &mut Connection, context: &mut Context<'_>, io: &mut Io) -> Result<bool, ConnectionError>;

    /// Whether the coordinator may know of it.
    fn has_joined(&self) -> bool;
}
