//! What a command's records go through: a topic or a writer of it, perhaps in a transaction.

use std::task::Poll;

use futures_lite::FutureExt;
use futures_lite::future::{poll_fn, yield_now};
use kafring::{Delivery, Error, Record, SendError, Serializer, Topic, Transaction, Writer};

pub enum Destination<'a> {
    Topic(&'a Topic),
    Transaction(&'a Topic, &'a Transaction),
    Writer(Writer<'a>),
}

/// Makes the same call on whichever it is.
macro_rules! call {
    ($destination:expr, $method:ident($record:expr) $($then:tt)*) => {
        match $destination {
            Self::Topic(topic) => topic.$method($record) $($then)*,
            Self::Transaction(topic, transaction) => transaction.$method(topic, $record) $($then)*,
            Self::Writer(writer) => writer.$method($record) $($then)*,
        }
    };
}

impl<'a> Destination<'a> {
    pub fn shared(topic: &'a Topic, transaction: Option<&'a Transaction>) -> Self {
        transaction.map_or(Self::Topic(topic), |transaction| Self::Transaction(topic, transaction))
    }

    pub fn writer(topic: &Topic, transaction: Option<&'a Transaction>) -> Self {
        Self::Writer(transaction.map_or_else(|| topic.writer(), |transaction| transaction.writer(topic)))
    }

    #[inline(always)]
    pub fn try_send<'r, K: Serializer, V: Serializer>(
        &mut self,
        record: Record<'r, K, V>,
    ) -> Result<(), SendError<Record<'r, K, V>>> {
        call!(self, try_send(record))
    }

    #[inline]
    pub fn try_send_tracked<'r, K: Serializer, V: Serializer>(
        &mut self,
        record: Record<'r, K, V>,
    ) -> Result<Delivery, SendError<Record<'r, K, V>>> {
        call!(self, try_send_tracked(record))
    }

    /// Takes a record that was refused with `error`. If the buffer was full, this waits for room, even through an
    /// outage, until it `must_give_up`.
    pub async fn resend_when_room<K: Serializer, V: Serializer>(
        &mut self,
        mut error: Error,
        mut record: Record<'_, K, V>,
        must_give_up: impl Fn() -> bool,
    ) -> Result<Delivery, Error> {
        while matches!(error, Error::BufferFull { .. }) {
            // Asked first at each wake-up, since the room may be that of the very records whose failure is the reason.
            let giving_up = poll_fn(|_| if must_give_up() { Poll::Ready(None) } else { Poll::Pending });
            match giving_up.or(async { Some(call!(self, send(record).await)) }).await {
                None => break,
                Some(Ok(delivery)) => return Ok(delivery),
                Some(Err(again)) => (error, record) = (again.error, again.record),
            }
            // With max.block.ms=0 the send did not wait, and a shard on this executor must run to free any memory.
            yield_now().await;
        }
        Err(error)
    }
}
