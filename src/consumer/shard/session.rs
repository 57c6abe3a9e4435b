//! What one broker is to be asked for, and what it remembers of that (KIP-227).
//!
//! Within a session a request lists only what has changed, and a reply leaves out idle partitions. So a fetch costs
//! what its busy partitions cost, however many others there are.

use std::collections::{BTreeMap, BTreeSet};

use super::partition::Question;

#[derive(Default)]
pub(super) struct FetchSession {
    /// 0 if the broker has given none.
    id: i32,
    /// Of the next request. With 0 that lists everything, and replaces the session.
    epoch: i32,
    /// These three are by slot.
    wanted: BTreeMap<usize, Question>,
    sent: BTreeMap<usize, Question>,
    changed: BTreeSet<usize>,
    /// A broker fills a reply in the order of the request, so a full request starts after the slot that last led.
    first_slot: usize,
    /// How many of those that are wanted have no topic id.
    without_id: usize,
    /// A session has either ids or names.
    has_ids: bool,
}

pub(super) struct FetchPlan {
    pub id: i32,
    pub epoch: i32,
    pub listed: Vec<(usize, Question)>,
    pub forgotten: Vec<(usize, Question)>,
    /// Whether it has a partition whose end we have yet to hear.
    pub has_newcomer: bool,
}

impl FetchSession {
    pub fn set(&mut self, slot: usize, question: Option<Question>) {
        let before = match question {
            Some(question) => self.wanted.insert(slot, question),
            None => self.wanted.remove(&slot),
        };
        if before != question {
            let lacks_id = |it: Option<Question>| usize::from(it.is_some_and(|it| it.topic_id.is_nil()));
            self.without_id = self.without_id + lacks_id(question) - lacks_id(before);
            self.changed.insert(slot);
        }
    }

    pub fn knows_all_ids(&self) -> bool {
        self.without_id == 0
    }

    pub fn slots(&self) -> impl ExactSizeIterator<Item = usize> {
        self.wanted.keys().copied()
    }

    /// What the last request asked for this slot, in so many words or through the session.
    pub fn asked(&self, slot: usize) -> Option<Question> {
        self.sent.get(&slot).copied()
    }

    pub fn plan(&mut self, has_ids: bool) -> FetchPlan {
        if std::mem::replace(&mut self.has_ids, has_ids) != has_ids {
            self.restart();
        }
        let (mut listed, mut forgotten, mut has_newcomer) = (Vec::new(), Vec::new(), false);
        for slot in std::mem::take(&mut self.changed) {
            let Some(&question) = self.wanted.get(&slot) else {
                forgotten.extend(self.sent.remove_entry(&slot));
                continue;
            };
            let before = self.sent.insert(slot, question);
            has_newcomer |= before.is_none_or(|before| before.serial != question.serial);
            if before.is_some_and(|before| (before.serial, before.topic_id) != (question.serial, question.topic_id)) {
                // The broker would not repeat where an idle partition ends, nor forget the old topic's.
                self.epoch = 0;
            }
            listed.push((slot, question));
        }
        if self.epoch == 0 {
            let rotated = self.wanted.range(self.first_slot..).chain(self.wanted.range(..self.first_slot));
            (listed, forgotten) = (rotated.map(|(&slot, &question)| (slot, question)).collect(), Vec::new());
        }
        FetchPlan { id: self.id, epoch: self.epoch, listed, forgotten, has_newcomer }
    }

    pub fn note_reply(&mut self, id: i32, first_with_records: Option<usize>) {
        self.first_slot = first_with_records.map_or(self.first_slot, |slot| slot + 1);
        // A broker that throttles answers with nothing, and keeps the session.
        self.id = if self.epoch == 0 { id } else { self.id };
        self.epoch = if self.id == 0 { 0 } else { self.epoch.checked_add(1).unwrap_or(1) };
    }

    /// For when it is not known what the broker has seen, or it has forgotten the session.
    pub fn restart(&mut self) {
        self.epoch = 0;
    }
}
