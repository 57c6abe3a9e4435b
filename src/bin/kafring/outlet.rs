//! Where a command's records go: to a topic, perhaps in a transaction.

use kafring::{Delivery, Record, SendError, Sending, Serializer, Topic, Transaction};

#[derive(Clone, Copy)]
pub struct Outlet<'a> {
    pub topic: &'a Topic,
    pub transaction: Option<&'a Transaction>,
}

impl<'a> Outlet<'a> {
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

    pub fn send<K: Serializer, V: Serializer>(self, record: Record<'a, K, V>) -> Sending<'a, 'a, K, V> {
        match self.transaction {
            None => self.topic.send(record),
            Some(transaction) => transaction.send(self.topic, record),
        }
    }
}
