//! Makes a record of an item's parts and the flags, and sends it.

use std::os::unix::ffi::OsStrExt;

use futures_lite::future::block_on;
use kafring::{Error, Header, Record};

use super::Args;
use super::avro::ToAvro;
use super::input::{Failure, Parts};
use crate::destination::Destination;
use crate::failures::kind_of;

pub struct Sender<'a> {
    args: &'a Args,
    writer: Destination<'a>,
    headers: Vec<Header<'a>>,
    to_avro: Option<ToAvro>,
    avro: Vec<u8>,
}

pub enum Refusal {
    OfThisRecord(Failure),
    /// Later records would fare no better.
    OfAll(Error),
}

impl<'a> Sender<'a> {
    pub fn new(args: &'a Args, writer: Destination<'a>, to_avro: Option<ToAvro>) -> Self {
        let headers = args.header.iter().map(|(name, value)| header(name, value.as_deref())).collect();
        Self { args, writer, headers, to_avro, avro: Vec::new() }
    }

    /// Waits for room, until it `must_give_up`.
    #[inline(always)]
    pub fn send(
        &mut self,
        parts: &Parts<'_>,
        token: u64,
        before_waiting: impl FnOnce(),
        must_give_up: impl Fn() -> bool,
    ) -> Result<(), Refusal> {
        let mut value = parts.value;
        if let (Some(to_avro), Some(json)) = (&self.to_avro, value) {
            to_avro(json, &mut self.avro).map_err(Refusal::OfThisRecord)?;
            value = Some(&self.avro);
        }
        let key = parts.key.as_deref().or(self.args.key.as_deref().map(OsStrExt::as_bytes));
        let mut record = Record::new(value).key(key).token(token).headers(&self.headers);
        let all_headers: Vec<_>;
        if !parts.headers.is_empty() {
            let own = parts.headers.iter().map(|(name, value)| header(name, value.as_deref()));
            all_headers = self.headers.iter().copied().chain(own).collect();
            record = record.headers(&all_headers);
        }
        if let Some(timestamp) = parts.timestamp {
            record = record.timestamp(timestamp);
        }
        if let Ok(partition) = u32::try_from(self.args.partition) {
            record = record.partition(partition);
        }
        let Err(refusal) = self.writer.try_send(record) else { return Ok(()) };
        before_waiting();
        match block_on(self.writer.resend_when_room(refusal.error, refusal.record, must_give_up)) {
            Ok(_) => Ok(()),
            Err(error @ Error::RecordTooLarge { .. }) => {
                Err(Refusal::OfThisRecord(Failure::new(kind_of(&error), error)))
            }
            Err(error) => Err(Refusal::OfAll(error)),
        }
    }
}

fn header<'a>(name: &'a str, value: Option<&'a [u8]>) -> Header<'a> {
    value.map_or(Header::null(name), |value| Header::new(name, value))
}
