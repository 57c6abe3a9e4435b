//! How a record is printed: by one of kcat's format strings, or as its JSON.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::sync::Once;

use anyhow::Context;
use kafring::consumer::{Batch, Record};
use serde::Serialize;

use super::Args;
use super::unpack::Unpacker;
use crate::produce::delimiter::Delimiter;

#[derive(Clone, Debug)]
enum Piece {
    Text(Vec<u8>),
    Value,
    ValueLength,
    BinaryValueLength,
    Key,
    KeyLength,
    Topic,
    Partition,
    Offset,
    Timestamp,
    Headers,
    Json,
}

#[derive(Clone, Debug)]
pub struct Format {
    pieces: Vec<Piece>,
    null: &'static [u8],
    keys: Option<Unpacker>,
    values: Option<Unpacker>,
}

/// A record's key and value as text, where `-s` asks for that.
pub struct Unpacked {
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
}

impl Format {
    pub fn parse(text: OsString) -> Result<Self, &'static str> {
        let (mut rest, mut pieces) = (text.as_bytes(), Vec::new());
        while !rest.is_empty() {
            let (piece, length) = match rest {
                [b'%', b's', ..] => (Piece::Value, 2),
                [b'%', b'S', ..] => (Piece::ValueLength, 2),
                [b'%', b'R', ..] => (Piece::BinaryValueLength, 2),
                [b'%', b'k', ..] => (Piece::Key, 2),
                [b'%', b'K', ..] => (Piece::KeyLength, 2),
                [b'%', b't', ..] => (Piece::Topic, 2),
                [b'%', b'p', ..] => (Piece::Partition, 2),
                [b'%', b'o', ..] => (Piece::Offset, 2),
                [b'%', b'T', ..] => (Piece::Timestamp, 2),
                [b'%', b'h', ..] => (Piece::Headers, 2),
                [b'%', b'%', ..] => (Piece::Text(b"%".into()), 2),
                [b'%', ..] => return Err("a % must be followed by one of s, S, R, k, K, t, p, o, T, h and %"),
                _ => {
                    let length = memchr::memchr(b'%', rest).unwrap_or(rest.len());
                    (Piece::Text(Delimiter::parse(OsStr::from_bytes(&rest[..length]).into())?.bytes().into()), length)
                }
            };
            pieces.push(piece);
            rest = &rest[length..];
        }
        Ok(Self { pieces, null: b"", keys: None, values: None })
    }

    pub fn of(args: &Args) -> Self {
        let (key_delimiter, end) =
            (args.key_delimiter.as_ref().map(Delimiter::bytes), Piece::Text(args.delimiter.bytes().into()));
        let pieces = match &args.format {
            Some(format) => format.pieces.clone(),
            None if args.json => vec![Piece::Json, end],
            None => {
                let offset =
                    args.print_offset.then(|| [Piece::Offset, Piece::Text(key_delimiter.unwrap_or(b"\t").into())]);
                let key = key_delimiter.map(|bytes| [Piece::Key, Piece::Text(bytes.into())]);
                [offset, key, Some([Piece::Value, end])].into_iter().flatten().flatten().collect()
            }
        };
        let keys = args.unpack.iter().rfind(|it| it.is_for_keys).cloned();
        let values = args.unpack.iter().rfind(|it| it.is_for_values).cloned();
        Self { pieces, null: if args.print_null { b"NULL" } else { b"" }, keys, values }
    }

    /// It comes before the printing, so that no part is printed of a record that does not fit.
    pub fn unpack(&self, record: Record<'_>) -> anyhow::Result<Unpacked> {
        let unpack = |by: &Option<Unpacker>, bytes: Option<&[u8]>| Some(by.as_ref()?.unpack(bytes?));
        Ok(Unpacked {
            key: unpack(&self.keys, record.key()).transpose().context("the key")?,
            value: unpack(&self.values, record.value()).transpose().context("the value")?,
        })
    }

    pub fn print(
        &self,
        batch: &Batch,
        record: Record<'_>,
        unpacked: &Unpacked,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let (key, value) = (unpacked.key.as_deref().or(record.key()), unpacked.value.as_deref().or(record.value()));
        let length = |field: Option<&[u8]>| field.map_or(-1, |bytes| bytes.len() as i32);
        self.pieces.iter().try_for_each(|piece| match piece {
            Piece::Text(text) => out.write_all(text),
            Piece::Value => out.write_all(value.filter(|it| !it.is_empty()).unwrap_or(self.null)),
            Piece::ValueLength => write!(out, "{}", length(record.value())),
            Piece::BinaryValueLength => out.write_all(&length(record.value()).to_be_bytes()),
            Piece::Key => out.write_all(key.filter(|it| !it.is_empty()).unwrap_or(self.null)),
            Piece::KeyLength => write!(out, "{}", length(record.key())),
            Piece::Topic => out.write_all(batch.partition().topic().as_bytes()),
            Piece::Partition => write!(out, "{}", batch.partition().partition()),
            Piece::Offset => write!(out, "{}", record.offset()),
            Piece::Timestamp => write!(out, "{}", record.timestamp()),
            Piece::Headers => record.headers().enumerate().try_for_each(|(index, (name, value))| {
                let comma: &[u8] = if index == 0 { b"" } else { b"," };
                [comma, name, b"=", value.unwrap_or(b"NULL")].iter().try_for_each(|part| out.write_all(part))
            }),
            Piece::Json => Ok(serde_json::to_writer(&mut *out, &Envelope::new(batch, record))?),
        })
    }
}

/// The field names are the keys of `-J`.
#[derive(Serialize)]
struct Envelope<'a> {
    topic: &'a str,
    partition: u32,
    offset: i64,
    tstype: &'static str,
    ts: i64,
    broker: i32,
    /// Names and values in turn.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    headers: Vec<Option<Cow<'a, str>>>,
    key: Option<Cow<'a, str>>,
    payload: Option<Cow<'a, str>>,
}

impl<'a> Envelope<'a> {
    fn new(batch: &'a Batch, record: Record<'a>) -> Self {
        static WARNING: Once = Once::new();
        let text = |bytes: Option<&'a [u8]>| {
            let text = String::from_utf8_lossy(bytes?);
            if let Cow::Owned(_) = text {
                let (partition, offset) = (batch.partition(), record.offset());
                WARNING.call_once(|| {
                    tracing::warn!(
                        "{partition} at offset {offset}: -J shows bytes that are not UTF-8 as U+FFFD; -f keeps them"
                    )
                });
            }
            Some(text)
        };
        Self {
            topic: batch.partition().topic(),
            partition: batch.partition().partition(),
            offset: record.offset(),
            tstype: if record.has_log_append_time() { "logappend" } else { "create" },
            ts: record.timestamp(),
            broker: batch.broker(),
            headers: record.headers().flat_map(|(name, value)| [Some(name), value]).map(text).collect(),
            key: text(record.key()),
            payload: text(record.value()),
        }
    }
}
