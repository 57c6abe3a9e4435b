//! Where a command's records go: to a topic, perhaps in a transaction.

use futures_lite::future::yield_now;
use kafring::{Delivery, Error, Record, SendError, Serializer, Topic, Transaction};

use crate::failures::Failures;

#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub topic: &'a Topic,
    pub transaction: Option<&'a Transaction>,
}

impl<'a> Destination<'a> {
    #[inline]
    pub fn try_send<'r, K: Serializer, V: Serializer>(
        self,
        record: Record<'r, K, V>,
    ) -> Result<(), SendError<Record<'r, K, V>>> {
        match self.transaction {
            None => self.topic.try_send(record),
            Some(transaction) => transaction.try_send(self.topic, record),
        }
    }

    #[inline]
    pub fn try_send_tracked<'r, K: Serializer, V: Serializer>(
        self,
        record: Record<'r, K, V>,
    ) -> Result<Delivery, SendError<Record<'r, K, V>>> {
        match self.transaction {
            None => self.topic.try_send_tracked(record),
            Some(transaction) => transaction.try_send_tracked(self.topic, record),
        }
    }

    /// Takes a record that `try_send` refused. If the buffer was full, this waits for room, even through an outage.
    /// It gives up once records time out, since each further bufferful would take `delivery.timeout.ms` to fail.
    pub async fn resend_when_room<K: Serializer, V: Serializer>(
        self,
        mut refusal: SendError<Record<'a, K, V>>,
        failures: &Failures,
    ) -> Result<Delivery, Error> {
        while matches!(refusal.error, Error::BufferFull { .. }) && !failures.has_timeouts() {
            let sending = match self.transaction {
                None => self.topic.send(refusal.record),
                Some(transaction) => transaction.send(self.topic, refusal.record),
            };
            match sending.await {
                Ok(delivery) => return Ok(delivery),
                Err(again) => refusal = again,
            }
            // With max.block.ms=0 the send did not wait, and a shard on this executor must run to free any memory.
            yield_now().await;
        }
        Err(refusal.error)
    }
}
