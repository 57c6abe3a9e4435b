//! The user's calls that begin and end transactions. In between, every send of the world goes through the open one.

use std::rc::Rc;
use std::time::Duration;

use super::INPUT;
use crate::simulation::check::SLACK;
use crate::simulation::world::{TaskId, World};
use crate::{Error, GroupOffsets, Pending};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::simulation) enum Ending {
    Commit,
    Abort,
    Drop,
}

/// A transaction that began.
#[derive(Debug, Default)]
pub(in crate::simulation) struct TransactionHistory {
    pub began_at: Duration,
    /// The group that it has an offset for.
    pub group: Option<&'static str>,
    pub offsets_answer: Option<Result<(), Error>>,
    pub ending: Option<(Ending, Duration)>,
    /// `None` if the handle, or the future of its end, was dropped.
    pub answer: Option<Result<(), Error>>,
}

impl World {
    pub fn begin(&mut self) -> Result<(), Error> {
        let deadline = self.call_deadline();
        let begun = self.block_on(self.producer.begin());
        self.trace(format_args!("begin: {begun:?}"));
        assert!(self.now() <= deadline, "begin is overdue");
        let history = &mut *self.history.borrow_mut();
        self.transaction = Some(Rc::new(begun.inspect_err(|error| history.failed_begins.push(error.clone()))?));
        history.open_transaction = Some(history.transactions.len());
        history.transactions.push(TransactionHistory { began_at: history.now, ..TransactionHistory::default() });
        Ok(())
    }

    pub fn add_offsets(&mut self, group: &'static str) -> TaskId {
        let index = self.history.borrow().open_transaction.unwrap();
        self.trace(format_args!("add offsets of {group}"));
        self.history.borrow_mut().transactions[index].group = Some(group);
        let offsets = GroupOffsets::new(group).offset(INPUT, index as u32, 1);
        let pending = self.transaction.as_ref().unwrap().add_offsets(offsets);
        self.follow_call(index, pending, |entry| &mut entry.offsets_answer)
    }

    /// Sends borrow the transaction, so this first waits for those that wait for memory.
    pub fn end(&mut self, ending: Ending) -> TaskId {
        let transaction = self.transaction.take().unwrap();
        self.run_until(self.settings.max_block + SLACK, |_| Rc::strong_count(&transaction) == 1);
        let transaction = Rc::into_inner(transaction).expect("a send waits for ever");
        let index = self.history.borrow_mut().open_transaction.take().unwrap();
        self.trace(format_args!("{ending:?} transaction {index}"));
        self.history.borrow_mut().transactions[index].ending = Some((ending, self.now()));
        match ending {
            Ending::Commit => self.follow_call(index, transaction.commit(), |entry| &mut entry.answer),
            Ending::Abort => self.follow_call(index, transaction.abort(), |entry| &mut entry.answer),
            Ending::Drop => self.spawn(async move { drop(transaction) }),
        }
    }

    /// Commits or aborts, and waits for the answer.
    pub fn end_and_wait(&mut self, ending: Ending) -> Result<(), Error> {
        let task = self.end(ending);
        self.run_until(self.call_deadline() - self.now(), |world| world.is_finished(task));
        self.history.borrow().transactions.last().unwrap().answer.clone().expect("the end is overdue")
    }

    fn follow_call(
        &mut self,
        index: usize,
        pending: Pending<()>,
        place: fn(&mut TransactionHistory) -> &mut Option<Result<(), Error>>,
    ) -> TaskId {
        let (history, deadline) = (self.history.clone(), self.call_deadline());
        self.spawn(async move {
            let result = pending.await;
            let history = &mut *history.borrow_mut();
            assert!(history.now <= deadline, "a call of transaction {index} is overdue: {result:?}");
            *place(&mut history.transactions[index]) = Some(result);
        })
    }

    fn call_deadline(&self) -> Duration {
        self.now() + self.settings.call_timeout().1 + SLACK
    }
}
