//! The program that uses the producer, through its public API alone. It writes all that it does and hears in the
//! history.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use super::history::{Flush, History, RecordOutcome, Resumption};
use super::record::{Addressed, RecordSpec};
use super::world::{TaskId, World};
use crate::accumulator::preempting;
use crate::{Delivery, Error, Pending, Record, SendAllError, Serializer, Topic, Transaction};

type Records = std::vec::IntoIter<Addressed<bytes::Bytes>>;

impl World {
    pub fn open(&mut self, topic: &str) -> Result<Topic, Error> {
        self.block_on(self.producer.topic(topic))
    }

    pub fn open_now(&mut self, topic: &'static str) -> Topic {
        self.trace(format_args!("open {topic} now"));
        self.history.borrow_mut().has_had_unassigned = true;
        self.history.borrow_mut().note_partition_count(topic, 0);
        self.block_on(self.producer.topic_now(topic)).unwrap()
    }

    pub fn resume(&mut self, name: &'static str, topic: &Topic, partition: u32) -> TaskId {
        self.trace(format_args!("resume {name} {partition}"));
        self.follow_resumption(name, Some(partition), topic.resume(partition))
    }

    pub fn close_topic(&mut self, name: &'static str, topic: &Topic) -> TaskId {
        self.trace(format_args!("close {name}"));
        self.follow_resumption(name, None, topic.close())
    }

    fn follow_resumption(&mut self, topic: &'static str, partition: Option<u32>, pending: Pending<()>) -> TaskId {
        let (history, start) = (self.history.clone(), self.now());
        self.spawn(async move {
            _ = pending.await;
            let history = &mut *history.borrow_mut();
            history.resumptions.push(Resumption { topic, partition, span: start..history.now });
        })
    }

    /// Each of the sends returns the record's number, whether or not it was accepted.
    pub fn send_untracked(&mut self, topic: &Topic, spec: RecordSpec) -> usize {
        let number = self.begin_send(spec);
        let sent = spec.send(number, |record| match &self.transaction {
            Some(transaction) => transaction.try_send(topic, record),
            None => topic.try_send(record),
        });
        self.history.borrow_mut().note_send(number, sent.err().map(Error::from));
        number
    }

    pub fn send(&mut self, topic: &Topic, spec: RecordSpec) -> usize {
        let number = self.begin_send(spec);
        let sent = spec.send(number, |record| try_send_tracked(self.transaction.as_deref(), topic, record));
        self.follow(number, sent)
    }

    /// The world goes on in `meanwhile`, with the record half written. If that returns false, the serializer fails.
    pub fn send_in_place(
        &mut self,
        topic: &Topic,
        spec: RecordSpec,
        meanwhile: impl FnOnce(&mut Self) -> bool,
    ) -> usize {
        let (number, transaction) = (self.begin_send(spec), self.transaction.clone());
        let sent = try_send_tracked(transaction.as_deref(), topic, spec.in_place(number, || meanwhile(self)));
        self.follow(number, sent)
    }

    /// The world goes on in `meanwhile`, with the sender stopped at the `nth` point between an exchange and the ring
    /// that announces it. A send that opens no batch has no such point. The record must name its partition.
    pub fn send_preempted(
        &mut self,
        topic: &Topic,
        spec: RecordSpec,
        nth: u32,
        mut meanwhile: impl FnMut(&mut Self),
    ) -> usize {
        let (number, transaction, mut points) = (self.begin_send(spec), self.transaction.clone(), 0..);
        let mut stop = || {
            if points.next() == Some(nth) {
                let start = self.now();
                meanwhile(self);
                self.history.borrow_mut().preemptions.push(start..self.now());
            }
        };
        let sent = preempting(&mut stop, || try_send_tracked(transaction.as_deref(), topic, spec.record(number)));
        self.follow(number, sent)
    }

    /// Makes one call for all the records, with `send_all`.
    pub fn send_all(
        &mut self,
        specs: Vec<RecordSpec>,
        send_all: impl FnOnce(Records) -> Result<usize, SendAllError<Records>>,
    ) {
        let numbers: Vec<_> = specs.iter().map(|&spec| self.begin_send(spec)).collect();
        let records: Vec<_> = specs.iter().zip(&numbers).map(|(spec, &number)| spec.record(number)).collect();
        let (accepted, error) = match send_all(records.into_iter()) {
            Ok(accepted) => (accepted, None),
            Err(SendAllError { error, accepted, rest }) => {
                let expected = (accepted..specs.len()).map(|position| specs[position].value(numbers[position]));
                assert!(rest.map(|record| record.into_parts().1).eq(expected), "the rest was not handed back");
                (accepted, Some(error))
            }
        };
        assert_eq!(accepted == numbers.len(), error.is_none());
        for (position, number) in numbers.into_iter().enumerate() {
            self.history.borrow_mut().note_send(number, error.clone().filter(|_| position >= accepted));
        }
    }

    /// Waits for memory, in a task that can be cancelled.
    pub fn send_waiting(&mut self, topic: &Topic, spec: RecordSpec) -> (usize, TaskId) {
        let (number, topic, history) = (self.begin_send(spec), topic.clone(), self.history.clone());
        let deadline = self.now() + self.settings.max_block + super::check::SLACK;
        let transaction = self.transaction.clone();
        let task = self.spawn(async move {
            let mut sending = match &transaction {
                Some(transaction) => transaction.send(&topic, spec.record(number)),
                None => topic.send(spec.record(number)),
            };
            let sent = poll_fn(|cx| {
                history.borrow_mut().rank(number);
                Pin::new(&mut sending).poll(cx)
            });
            let sent = sent.await.map_err(Error::from);
            drop(sending);
            drop(transaction);
            assert!(history.borrow().now <= deadline, "record {number} waited for longer than max.block.ms");
            follow(history, number, sent).await;
        });
        (number, task)
    }

    pub fn flush(&mut self) -> TaskId {
        self.trace(format_args!("flush"));
        self.follow_flush(self.producer.flush(), false, self.longest_wait())
    }

    /// For an outcome. The timeout of an unassigned record starts again in its partition.
    pub fn longest_wait(&self) -> Duration {
        self.settings.delivery_timeout * if self.history.borrow().has_had_unassigned { 2 } else { 1 }
    }

    /// Returns once the producer has stopped, and what it left on the wires has arrived.
    pub fn close(&mut self, timeout: Duration) -> Result<(), Error> {
        let task = self.begin_close(timeout);
        let has_ended = |world: &Self| world.is_finished(task) && world.all_tasks_are_finished() && world.has_stopped();
        assert!(self.run_until(timeout + super::check::SLACK, has_ended), "something still waits after the close");
        self.run_for(self.faults_until.saturating_sub(self.now()) + Duration::from_secs(5));
        self.block_on(self.producer.close(timeout))
    }

    pub fn begin_close(&mut self, timeout: Duration) -> TaskId {
        self.trace(format_args!("close within {timeout:?}"));
        self.history.borrow_mut().closed_at.get_or_insert(self.now());
        // The end of a transaction is not bounded by the deadlines of its records.
        let longest = if self.settings.transactional_id.is_some() { timeout } else { self.longest_wait() };
        self.follow_flush(self.producer.close(timeout), true, timeout.min(longest))
    }

    /// Runs until every record has its outcome, and every future is done.
    pub fn settle(&mut self) {
        let limit = self.settings.max_block + self.longest_wait() + super::check::SLACK;
        let is_settled = |world: &Self| world.all_tasks_are_finished() && world.history.borrow().is_settled();
        if !self.run_until(limit, is_settled) {
            let history = self.history.borrow();
            panic!("something waits for ever: {:?}", history.accepted().find(|(_, entry)| entry.outcome.is_none()));
        }
    }

    pub fn begin_send(&mut self, spec: RecordSpec) -> usize {
        let number = self.history.borrow_mut().add(spec);
        self.history.borrow_mut().rank(number);
        self.trace(format_args!("send {number}: {spec:?}"));
        number
    }

    pub fn follow(&mut self, number: usize, sent: Result<Delivery, Error>) -> usize {
        self.spawn(follow(self.history.clone(), number, sent));
        number
    }

    fn follow_flush(&mut self, pending: Pending<()>, is_close: bool, timeout: Duration) -> TaskId {
        let history = self.history.clone();
        let covers = history.borrow().accepted().map(|(number, _)| number).collect();
        let (index, transaction) = (history.borrow().flushes.len(), history.borrow().open_transaction);
        history.borrow_mut().flushes.push(Flush {
            covers,
            transaction,
            is_close,
            deadline: self.now() + timeout,
            answer: None,
        });
        self.spawn(async move {
            let result = pending.await;
            let history = &mut *history.borrow_mut();
            history.flushes[index].answer = Some((result, history.now));
        })
    }
}

fn try_send_tracked<K: Serializer, V: Serializer>(
    transaction: Option<&Transaction>,
    topic: &Topic,
    record: Record<'_, K, V>,
) -> Result<Delivery, Error> {
    Ok(match transaction {
        Some(transaction) => transaction.try_send_tracked(topic, record)?,
        None => topic.try_send_tracked(record)?,
    })
}

async fn follow(history: Rc<RefCell<History>>, number: usize, sent: Result<Delivery, Error>) {
    history.borrow_mut().note_send(number, sent.as_ref().err().cloned());
    let Ok(delivery) = sent else { return };
    let outcome = match delivery.await {
        Ok(receipt) => RecordOutcome::Delivered { partition: receipt.partition, offset: receipt.offset },
        Err(error) => RecordOutcome::Failed(error),
    };
    history.borrow_mut().note_delivery(number, outcome);
}
