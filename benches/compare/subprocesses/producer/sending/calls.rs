//! The calls through which kafring's rows send: a `Topic`'s or a `Writer`'s, for each record or for a run of them.

use kafring::{Error, Record, Serializer, Topic, Writer};

use crate::driver::{self, RUN, Records, Sender};

type KeyedRecord<V> = Record<'static, Option<&'static [u8]>, V>;

/// What a `Topic` and a `Writer` both can do.
pub trait Handle: Send {
    /// Blocks if the buffer is full.
    fn send_one<V: Serializer>(&mut self, record: KeyedRecord<V>);

    /// If the buffer fills up, the error is the number of records that were accepted.
    fn try_send_run(&mut self, records: impl Iterator<Item = KeyedRecord<&'static [u8]>>) -> Result<usize, usize>;
}

macro_rules! impl_handle {
    ($handle:ty) => {
        impl Handle for $handle {
            /// Inlined, so that the record is made where it is sent, as it is in a user's code.
            #[inline(always)]
            fn send_one<V: Serializer>(&mut self, record: KeyedRecord<V>) {
                if let Err(refused) = self.try_send(record) {
                    expect_full(&refused.error);
                    self.send(refused.record).wait().map_err(Error::from).unwrap();
                }
            }

            #[inline]
            fn try_send_run(
                &mut self,
                records: impl Iterator<Item = KeyedRecord<&'static [u8]>>,
            ) -> Result<usize, usize> {
                self.try_send_all(records).map_err(|refused| {
                    expect_full(&refused.error);
                    refused.accepted
                })
            }
        }
    };
}

impl_handle!(Topic);
impl_handle!(Writer<'static>);

pub fn expect_full(error: &Error) {
    assert!(matches!(error, Error::BufferFull { .. }), "{error}");
}

/// Makes a call for each record.
pub struct OneByOne<H>(pub H);

impl<H: Handle> Sender for OneByOne<H> {
    #[inline(always)]
    fn send(&mut self, key: Option<&'static [u8]>, value: &'static [u8]) {
        self.0.send_one(Record::new(value).key(key));
    }
}

/// Makes a call for each record, and counts those that are refused before it waits with them.
pub struct CountingRefusals(pub Topic);

impl Sender for CountingRefusals {
    fn send(&mut self, key: Option<&'static [u8]>, value: &'static [u8]) {
        if let Err(refused) = self.0.try_send(Record::new(value).key(key)) {
            driver::note_refusal();
            self.0.send_one(refused.record);
        }
    }
}

/// Makes a call for each run of records.
pub struct InRuns<H>(pub H);

impl<H: Handle> Sender for InRuns<H> {
    fn send(&mut self, key: Option<&'static [u8]>, value: &'static [u8]) {
        self.0.send_one(Record::new(value).key(key));
    }

    /// Waits for memory with the refused record alone, so that the rest of the run takes the batch call too.
    fn send_run(&mut self, records: &mut Records) {
        let mut left = RUN;
        loop {
            let start = records.clone();
            let run = records.take(left).map(|(key, value)| Record::new(value).key(key));
            let Err(accepted) = self.0.try_send_run(run) else { return };
            *records = start;
            let (key, value) = records.nth(accepted).unwrap();
            self.send(key, value);
            left -= accepted + 1;
        }
    }
}
