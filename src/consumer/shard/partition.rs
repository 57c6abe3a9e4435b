//! One partition's position, and what must be asked of which broker to move it on.
//!
//! ```text
//! Stopped --> Locating --ListOffsets--> Fetching --a new leader--> Validating --OffsetForLeaderEpoch--> Fetching
//!                 ^------ out of range -----'
//! ```

use bytes::Bytes;
use uuid::Uuid;

use crate::consumer::error::{PartitionError, PartitionErrorKind};
use crate::consumer::message::{Delivery, Layout, Reading};
use crate::consumer::partition::{Position, Start, TopicPartition};
use crate::consumer::settings::OffsetReset;
use crate::protocol::{ErrorCode, Leader};
use crate::runtime::Instant;

/// As ListOffsets names them.
const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
/// Metadata that disagrees with a position may only be stale. It is believed once this many answers in a row have,
/// which come from more than one broker.
const STALE_LAYOUTS_MAX: u32 = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// The offset for this timestamp.
    Offset(i64),
    /// Where this leader epoch ended.
    EpochEnd(i32),
    /// The records from this offset on.
    Records(i64),
}

/// An answer counts only if the partition would still ask exactly this.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Question {
    pub node: i32,
    pub topic_id: Uuid,
    pub leader_epoch: i32,
    pub serial: u64,
    pub need: Need,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Stopped,
    /// `bound` is the first of two answers, for the starts that need two. `lost` is the position that is replaced.
    Locating {
        start: Start,
        bound: Option<i64>,
        lost: Option<i64>,
    },
    Validating,
    Fetching,
}

pub(super) struct Partition {
    pub name: TopicPartition,
    pub reading: Reading,
    phase: Phase,
    /// Of the next fetch. The user's lags behind it. While it is being located, it has only the topic's id.
    pub position: Position,
    /// Its start, while the topic's id is only that of a layout, which may be older than the topic.
    pub unconfirmed: Option<Start>,
    /// Where it ended when the user was last told.
    pub end: Option<i64>,
    leader: Option<Leader>,
    /// The highest seen, which outlasts a time without a leader.
    leader_epoch: i32,
    /// How many layouts in a row have disagreed with the position, and the number of the last.
    stale_layouts: (u32, u64),
    /// The replica that the leader sent us to, and until when.
    pub follower: Option<(i32, Instant)>,
    pub retry_at: Option<Instant>,
    pub failures: u32,
    /// The node whose lists it is on.
    pub listed_at: Option<i32>,
}

impl Partition {
    pub fn new(name: TopicPartition, reading: Reading, start: Start, position: Option<Position>) -> Self {
        let unconfirmed = position.map_or(Some(start), |it| it.topic_id.is_nil().then_some(Start::Offset(it.offset)));
        let (phase, position) = match position {
            Some(position) => (if position.epoch >= 0 { Phase::Validating } else { Phase::Fetching }, position),
            None => (Phase::Locating { start, bound: None, lost: None }, Position::at(-1)),
        };
        Self {
            name,
            reading,
            phase,
            position,
            unconfirmed,
            end: None,
            leader: None,
            leader_epoch: -1,
            stale_layouts: (0, 0),
            follower: None,
            retry_at: None,
            failures: 0,
            listed_at: None,
        }
    }

    /// For a seek or a resume, which must not put off the end of a doubt for ever.
    pub fn succeed(&mut self, earlier: &Self) {
        self.listed_at = earlier.listed_at;
        if self.position.topic_id == earlier.position.topic_id {
            self.stale_layouts = earlier.stale_layouts;
        }
    }

    pub fn stop(&mut self) {
        self.phase = Phase::Stopped;
    }

    pub fn needs_leader(&self) -> bool {
        self.phase != Phase::Stopped && self.leader.is_none()
    }

    pub fn question(&self) -> Option<Question> {
        let leader = self.leader.filter(|_| self.retry_at.is_none())?;
        let need = match self.phase {
            Phase::Stopped => return None,
            Phase::Validating => Need::EpochEnd(self.position.epoch),
            Phase::Fetching => Need::Records(self.position.offset),
            // The end is asked for first, or a record that came between the two answers would be passed over.
            Phase::Locating { start: Start::Time(time), bound: Some(_), .. } => Need::Offset(time),
            Phase::Locating { start: Start::Beginning | Start::BeforeEnd(_), bound: None, .. } => {
                Need::Offset(EARLIEST)
            }
            Phase::Locating { .. } => Need::Offset(LATEST),
        };
        let node = self.follower.filter(|_| self.phase == Phase::Fetching).map_or(leader.node, |(node, _)| node);
        let (topic_id, serial) = (self.position.topic_id, self.reading.serial);
        Some(Question { node, topic_id, leader_epoch: leader.epoch, serial, need })
    }

    pub fn follow(&mut self, layout: &Layout, reset: OffsetReset) -> Option<Delivery> {
        self.follower.take_if(|(node, _)| !layout.brokers.contains_key(node));
        let topic = layout.topics.get(self.name.topic()).filter(|_| self.phase != Phase::Stopped)?;
        let leader = topic.leaders.as_ref().ok().and_then(|leaders| *leaders.get(self.name.partition as usize)?);
        let Some(leader) = leader.filter(|leader| layout.brokers.contains_key(&leader.node)) else {
            self.leader = None;
            return None;
        };
        if self.position.is_outside(topic.id) {
            return self.enter_new_topic(topic.id, leader, layout, reset);
        } else if self.position.topic_id.is_nil() {
            self.position.topic_id = topic.id;
        }
        if (0..self.leader_epoch).contains(&leader.epoch) {
            return None;
        }
        // In the end, the position is taken to be from another cluster's log.
        if (0..self.position.epoch).contains(&leader.epoch) && self.phase == Phase::Validating && self.doubts(layout) {
            return None;
        }
        if leader.epoch != self.leader_epoch || self.leader.is_none_or(|known| known != leader) {
            (self.follower, self.retry_at) = (None, None);
            if self.offset().is_some() {
                let can_differ = (0..leader.epoch).contains(&self.position.epoch);
                self.phase = if can_differ { Phase::Validating } else { Phase::Fetching };
            }
        }
        (self.leader, self.leader_epoch, self.stale_layouts.0) = (Some(leader), leader.epoch, 0);
        None
    }

    /// The topic was deleted and made again, so its offsets and epochs have started over.
    fn enter_new_topic(
        &mut self,
        topic_id: Uuid,
        leader: Leader,
        layout: &Layout,
        reset: OffsetReset,
    ) -> Option<Delivery> {
        let (mut position, mut delivery) = (Position { topic_id, ..Position::at(-1) }, None);
        match (&mut self.phase, self.unconfirmed) {
            (Phase::Locating { bound, .. }, _) => *bound = None,
            // The end is not looked up again, since the user may have been told of it, and have written since.
            (_, Some(Start::Offset(_) | Start::End)) => {
                position = Position { topic_id, ..self.position };
                delivery = Some(Delivery::Progress { position, end: None, _reply: Bytes::new() });
            }
            (_, Some(start)) => self.phase = Phase::Locating { start, bound: None, lost: None },
            // Ids have no order, so it may be the layout that is of the old topic.
            (_, None) => {
                self.leader = None;
                if self.doubts(layout) {
                    return None;
                }
                delivery = self.lose_position(PartitionErrorKind::Recreated, reset);
            }
        }
        (self.position, self.stale_layouts.0) = (position, 0);
        (self.leader, self.leader_epoch, self.follower) = (Some(leader), leader.epoch, None);
        delivery
    }

    fn doubts(&mut self, layout: &Layout) -> bool {
        let (count, last) = self.stale_layouts;
        self.stale_layouts = (count + u32::from(layout.request != last), layout.request);
        self.stale_layouts.0 < STALE_LAYOUTS_MAX
    }

    /// Takes the answer to [`Need::Offset`], which is -1 if no record is that late.
    pub fn locate(&mut self, Position { offset: answer, epoch, .. }: Position) -> Option<Delivery> {
        let Phase::Locating { start, bound, lost } = self.phase else { return None };
        let offset = match (start, bound) {
            (Start::Time(_) | Start::BeforeEnd(_), None) => {
                self.phase = Phase::Locating { start, bound: Some(answer), lost };
                return None;
            }
            (Start::Time(_), Some(end)) if answer < 0 => end,
            (Start::BeforeEnd(count), Some(beginning)) => answer.saturating_sub_unsigned(count).max(beginning),
            _ => answer,
        };
        // The end may stay the position for long. From any other start, a record soon brings its own epoch.
        let epoch = if start == Start::End { epoch } else { -1 };
        (self.phase, self.position, self.end) = (Phase::Fetching, Position { offset, epoch, ..self.position }, None);
        Some(match lost {
            Some(from) => Delivery::Reset { from, to: self.position },
            None => Delivery::Progress { position: self.position, end: None, _reply: Bytes::new() },
        })
    }

    /// Takes the answer to [`Need::EpochEnd`]: `None` if the broker cannot be asked.
    pub fn validate(&mut self, epoch_end: Option<Position>, reset: OffsetReset) -> Option<Delivery> {
        self.phase = Phase::Fetching;
        // A leader that keeps no epochs answers -1, which is no reason to give the position up.
        let end = epoch_end.filter(|end| end.epoch >= 0 && (0..self.position.offset).contains(&end.offset))?;
        let to = Position { topic_id: self.position.topic_id, ..end };
        if reset == OffsetReset::None {
            return Some(self.fail(PartitionErrorKind::Truncated(to.offset), Start::Offset(to.offset)));
        }
        Some(Delivery::Reset { from: std::mem::replace(&mut self.position, to).offset, to })
    }

    pub fn lose_position(&mut self, cause: PartitionErrorKind, reset: OffsetReset) -> Option<Delivery> {
        self.unconfirmed = None;
        let Some(start) = reset.start() else {
            return Some(self.fail(cause, Start::Beginning));
        };
        self.phase = Phase::Locating { start, bound: None, lost: self.offset() };
        None
    }

    pub fn refuse(&mut self, code: ErrorCode) -> Delivery {
        let resume_at = match self.phase {
            Phase::Locating { start, .. } => start,
            _ => Start::Offset(self.position.offset.saturating_add((code == ErrorCode::CORRUPT_MESSAGE).into())),
        };
        self.fail(PartitionErrorKind::Refused(code), resume_at)
    }

    pub fn fail(&mut self, kind: PartitionErrorKind, resume_at: Start) -> Delivery {
        let error = PartitionError { partition: self.name.clone(), offset: self.offset(), kind, resume_at };
        self.stop();
        Delivery::Failed(error)
    }

    fn offset(&self) -> Option<i64> {
        matches!(self.phase, Phase::Validating | Phase::Fetching).then_some(self.position.offset)
    }
}
