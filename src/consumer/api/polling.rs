//! Turns what the shards and the control thread have sent into the user's next event.
//!
//! The group's notices go first, so records that wait behind a revocation are never given out.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::slots::State;
use super::{Consumer, Event};
use crate::client::settings::DURATION_MAX;
use crate::consumer::error::{Error, PartitionError, PartitionErrorKind};
use crate::consumer::message::{CommitPurpose, Delivery, Notice, Reading};
use crate::consumer::partition::{Position, Start};
use crate::protocol::ErrorCode;
use crate::runtime::context;

type Polled = Option<Result<Event, Error>>;

struct Unparker(Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

thread_local!(static UNPARKER: Waker = Arc::new(Unparker(thread::current())).into());

impl Consumer {
    /// Blocks until the next event, or gives `None` after `timeout`. With a timeout of zero it never blocks.
    ///
    /// After an error, other than [`Error::Closed`], the consumer still works. [`Error::Partition`] has stopped one
    /// partition, and [`Error::Group`] has ended the subscription.
    pub fn poll(&mut self, timeout: Duration) -> Result<Option<Event>, Error> {
        if let Some(event) = self.next_event() {
            return event.map(Some);
        } else if timeout.is_zero() {
            return Ok(None);
        } else if !context::may_block() {
            return Err(Error::WouldDeadlock);
        }
        let (deadline, waker) = (Instant::now() + timeout.min(DURATION_MAX), UNPARKER.with(Waker::clone));
        loop {
            if let Poll::Ready(event) = self.poll_event(&waker) {
                return event.map(Some);
            }
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { return Ok(None) };
            thread::park_timeout(left);
        }
    }

    /// The next event, as [`poll`](Self::poll) gives it, under any runtime. To drop the future loses nothing.
    pub async fn recv(&mut self) -> Result<Event, Error> {
        std::future::poll_fn(|cx| self.poll_event(cx.waker())).await
    }

    fn poll_event(&mut self, waker: &Waker) -> Poll<Result<Event, Error>> {
        let event = self.next_event().or_else(|| {
            self.inbox.waker.register(waker);
            self.next_event()
        });
        event.map_or(Poll::Pending, Poll::Ready)
    }

    fn next_event(&mut self) -> Polled {
        if self.process.is_left_behind() {
            return Some(Err(Error::Forked));
        }
        self.inbox.polls.fetch_add(1, Ordering::Relaxed);
        self.finish_revocation();
        self.notices.extend(self.inbox.notices.drain());
        while self.errors.is_empty()
            && let Some(notice) = self.notices.pop_front()
        {
            if let Some(event) = self.handle_notice(notice) {
                return Some(Ok(event));
            }
        }
        if let Some(error) = self.errors.pop_front().or_else(|| self.has_stopped.then_some(Error::Closed)) {
            return Some(Err(error));
        }
        self.slots.ask_for_committed();
        loop {
            if let Some((_, end)) = self.next_end.take().filter(|(reading, _)| self.slots.current(*reading).is_some()) {
                return Some(Ok(end));
            }
            if self.deliveries.is_empty() {
                self.deliveries.extend(self.inbox.deliveries.drain());
            }
            let (reading, delivery) = self.deliveries.pop_front()?;
            if let Some(event) = self.handle_delivery(reading, delivery) {
                return Some(event);
            }
        }
    }

    fn finish_revocation(&mut self) {
        if std::mem::take(&mut self.is_revoking) {
            let offsets = self.slots.offsets(|_| self.settings.auto_commit);
            self.post_commit(offsets, CommitPurpose::Revocation);
            let revoked =
                self.slots.assigned().filter(|(_, slot)| slot.state == State::Revoked).map(|(index, _)| index);
            revoked.collect::<Vec<_>>().into_iter().for_each(|index| self.slots.enter(index, State::Unassigned));
        }
    }

    fn handle_notice(&mut self, notice: Notice) -> Option<Event> {
        match notice {
            // A user who comes back late is not told to start on, or to finish, what is another's by now.
            Notice::Assign(_) | Notice::Revoke(_) if self.notices.iter().any(|it| matches!(it, Notice::Lost)) => {}
            Notice::Assign(partitions) => {
                partitions.iter().for_each(|partition| self.slots.assign(partition, Start::Committed));
                return Some(Event::Assigned(partitions));
            }
            Notice::Revoke(partitions) => {
                for partition in &partitions {
                    if let Ok((index, _)) = self.slots.find(partition) {
                        self.slots.enter(index, State::Revoked);
                    }
                }
                self.is_revoking = true;
                return Some(Event::Revoked(partitions));
            }
            Notice::Lost => {
                let (indexes, lost): (Vec<_>, Vec<_>) =
                    self.slots.assigned().map(|(index, slot)| (index, slot.partition.clone())).unzip();
                indexes.into_iter().for_each(|index| self.slots.enter(index, State::Unassigned));
                self.losses += 1;
                return (!lost.is_empty()).then_some(Event::Lost(lost));
            }
            Notice::Member(id, generation) => self.member = Some((id, generation)),
            Notice::Committed(found) => {
                found.into_iter().for_each(|(reading, found)| self.start_at_committed(reading, found))
            }
            // Whatever earlier polls gave has been processed, or this one would not have been made.
            Notice::CommitDue => self.post_commit(self.slots.offsets(|_| true), CommitPurpose::Interval),
            Notice::Failed(error) => self.errors.push_back(error),
            Notice::Stopped => self.has_stopped = true,
        }
        None
    }

    fn start_at_committed(&mut self, reading: Reading, found: Result<Option<Position>, ErrorCode>) {
        let Some(slot) = self.slots.current(reading) else { return };
        let (kind, resume_at) = match (found, self.settings.offset_reset.start()) {
            (Ok(Some(position)), _) => {
                slot.confirm(position);
                return self.slots.enter(reading.slot, State::Reading);
            }
            (Ok(None), Some(start)) => return self.slots.seek(reading.slot, start),
            (Ok(None), None) => (PartitionErrorKind::NoOffset, Start::Beginning),
            (Err(code), _) => (PartitionErrorKind::Refused(code), Start::Committed),
        };
        self.errors
            .push_back(PartitionError { partition: slot.partition.clone(), offset: None, kind, resume_at }.into());
        self.slots.enter(reading.slot, State::Failed);
    }

    fn handle_delivery(&mut self, reading: Reading, delivery: Delivery) -> Polled {
        let slot = self.slots.current(reading)?;
        let (position, end, event) = match delivery {
            Delivery::Records(mut batch, end) => {
                if let Some(count) = self.settings.max_poll_records.filter(|&count| count < batch.len()) {
                    let front = batch.split_to(count);
                    self.deliveries.push_front((reading, Delivery::Records(std::mem::replace(&mut batch, front), end)));
                }
                (batch.next, (end >= 0).then_some(end), Some(Event::Records(batch)))
            }
            Delivery::Progress { position, end, .. } => (position, end, None),
            Delivery::Reset { from, to } => {
                tracing::warn!(
                    "{}: offset {from} is not in the log, so reading goes on at {}",
                    slot.partition,
                    to.offset
                );
                (to, None, Some(Event::Reset { partition: slot.partition.clone(), from, to: to.offset }))
            }
            Delivery::Failed(error) => {
                slot.note_failure(error.kind);
                self.slots.enter(reading.slot, State::Failed);
                return Some(Err(error.into()));
            }
        };
        slot.confirm(position);
        slot.end = end;
        let Position { offset, .. } = position;
        if self.settings.reports_ends
            && end.is_some_and(|end| end <= offset)
            && slot.reported_end.replace(offset) != Some(offset)
        {
            self.next_end = Some((reading, Event::End { partition: slot.partition.clone(), offset }));
        }
        event.map(Ok)
    }
}

/// The events of [`recv`](Consumer::recv). It ends only if the consumer's threads do.
impl futures_lite::Stream for Consumer {
    type Item = Result<Event, Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        if this.has_stopped { Poll::Ready(None) } else { this.poll_event(cx.waker()).map(Some) }
    }
}
