//! The program that uses the producer, through its public API alone. It writes all that it does and hears in the ledger.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, Write};
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use super::ledger::{Fate, Flush, Ledger};
use super::letter::Letter;
use super::world::{TaskId, World};
use crate::{Delivery, Error, Pending, Record, Serializer, Topic, Transaction};

impl World {
    pub fn open(&mut self, topic: &str) -> Result<Topic, Error> {
        self.block_on(self.producer.topic(topic))
    }

    /// Each of the sends returns the record's number, whether or not it was accepted.
    pub fn send_untracked(&mut self, topic: &Topic, letter: Letter) -> usize {
        let number = self.begin_send(letter);
        let sent = match &self.transaction {
            Some(transaction) => transaction.try_send(topic, letter.record(number)),
            None => topic.try_send(letter.record(number)),
        };
        self.ledger.borrow_mut().note_send(number, sent.err().map(Error::from));
        number
    }

    pub fn send(&mut self, topic: &Topic, letter: Letter) -> usize {
        let number = self.begin_send(letter);
        let sent = try_send_tracked(self.transaction.as_deref(), topic, letter.record(number));
        self.follow(number, sent)
    }

    /// The world goes on in `meanwhile`, with the record half written. If that returns false, the serializer fails.
    pub fn send_in_place(&mut self, topic: &Topic, letter: Letter, meanwhile: impl FnOnce(&mut Self) -> bool) -> usize {
        let number = self.begin_send(letter);
        let (value, transaction) = (letter.value(number), self.transaction.clone());
        let record = Record::in_place(value.len(), |out| {
            let (first, second) = value.split_at(value.len() / 2);
            out.write_all(first)?;
            if meanwhile(self) { out.write_all(second) } else { Err(io::Error::other("it changed its mind")) }
        });
        let sent = try_send_tracked(transaction.as_deref(), topic, letter.address(number, record));
        self.follow(number, sent)
    }

    /// Waits for memory, in a task that can be cancelled.
    pub fn send_waiting(&mut self, topic: &Topic, letter: Letter) -> (usize, TaskId) {
        let (number, topic, ledger) = (self.begin_send(letter), topic.clone(), self.ledger.clone());
        let deadline = self.now() + self.config.max_block + super::check::SLACK;
        let transaction = self.transaction.clone();
        let task = self.spawn(async move {
            let mut sending = match &transaction {
                Some(transaction) => transaction.send(&topic, letter.record(number)),
                None => topic.send(letter.record(number)),
            };
            let sent = poll_fn(|cx| {
                ledger.borrow_mut().rank(number);
                Pin::new(&mut sending).poll(cx)
            });
            let sent = sent.await.map_err(Error::from);
            drop(sending);
            drop(transaction);
            assert!(ledger.borrow().now <= deadline, "record {number} waited for longer than max.block.ms");
            follow(ledger, number, sent).await;
        });
        (number, task)
    }

    pub fn flush(&mut self) -> TaskId {
        self.trace(format_args!("flush"));
        self.follow_flush(self.producer.flush(), false, self.config.delivery_timeout)
    }

    /// Returns once the producer has stopped, and what it left on the wires has arrived.
    pub fn close(&mut self, timeout: Duration) -> Result<(), Error> {
        let task = self.begin_close(timeout);
        let has_ended = |world: &Self| world.is_finished(task) && world.all_tasks_are_finished() && world.has_stopped();
        assert!(self.run_until(timeout + super::check::SLACK, has_ended), "something still waits after the close");
        self.run_for(self.troubled_until.saturating_sub(self.now()) + Duration::from_secs(5));
        self.block_on(self.producer.close(timeout))
    }

    pub fn begin_close(&mut self, timeout: Duration) -> TaskId {
        self.trace(format_args!("close within {timeout:?}"));
        self.ledger.borrow_mut().closed_at.get_or_insert(self.now());
        // The end of a transaction is not bounded by the deadlines of its records.
        let longest = if self.config.transactional_id.is_some() { timeout } else { self.config.delivery_timeout };
        self.follow_flush(self.producer.close(timeout), true, timeout.min(longest))
    }

    /// Runs until every record has its outcome, and every future is done.
    pub fn settle(&mut self) {
        let limit = self.config.max_block + self.config.delivery_timeout + super::check::SLACK;
        let is_settled = |world: &Self| world.all_tasks_are_finished() && world.ledger.borrow().is_settled();
        if !self.run_until(limit, is_settled) {
            let ledger = self.ledger.borrow();
            panic!("something waits for ever: {:?}", ledger.accepted().find(|(_, entry)| entry.fate.is_none()));
        }
    }

    fn begin_send(&mut self, letter: Letter) -> usize {
        let number = self.ledger.borrow_mut().add(letter);
        self.ledger.borrow_mut().rank(number);
        self.trace(format_args!("send {number}: {letter:?}"));
        number
    }

    fn follow(&mut self, number: usize, sent: Result<Delivery, Error>) -> usize {
        self.spawn(follow(self.ledger.clone(), number, sent));
        number
    }

    fn follow_flush(&mut self, pending: Pending<()>, is_close: bool, timeout: Duration) -> TaskId {
        let ledger = self.ledger.clone();
        let covers = ledger.borrow().accepted().map(|(number, _)| number).collect();
        let (index, transaction) = (ledger.borrow().flushes.len(), ledger.borrow().open_transaction);
        ledger.borrow_mut().flushes.push(Flush {
            covers,
            transaction,
            is_close,
            deadline: self.now() + timeout,
            answer: None,
        });
        self.spawn(async move {
            let result = pending.await;
            let ledger = &mut *ledger.borrow_mut();
            ledger.flushes[index].answer = Some((result, ledger.now));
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

async fn follow(ledger: Rc<RefCell<Ledger>>, number: usize, sent: Result<Delivery, Error>) {
    ledger.borrow_mut().note_send(number, sent.as_ref().err().cloned());
    let Ok(delivery) = sent else { return };
    let fate = match delivery.await {
        Ok(receipt) => Fate::Delivered { partition: receipt.partition, offset: receipt.offset },
        Err(error) => Fate::Failed(error),
    };
    ledger.borrow_mut().note_delivery(number, fate);
}
