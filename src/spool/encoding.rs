//! The pieces that the spool's files have in common. All numbers are big-endian.

use bytes::{Buf, BufMut};

use crate::crc;

/// `body` behind its length and its CRC-32C.
pub(super) fn checksummed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), &crc::append(0, body).to_be_bytes(), body].concat()
}

/// The body that `bytes` start with, if it is whole.
pub(super) fn verified(mut bytes: &[u8]) -> Option<&[u8]> {
    let (length, expected) = (bytes.try_get_u32().ok()?, bytes.try_get_u32().ok()?);
    bytes.get(..length as usize).filter(|body| crc::append(0, body) == expected)
}

pub(super) fn put_text(out: &mut impl BufMut, text: &str) {
    out.put_u16(text.len() as u16);
    out.put_slice(text.as_bytes());
}

pub(super) fn get_text<'a>(input: &mut &'a [u8]) -> Option<&'a str> {
    let length = input.try_get_u16().ok()?;
    str::from_utf8(input.split_off(..usize::from(length))?).ok()
}

pub(super) fn put_list<T>(out: &mut Vec<u8>, items: impl IntoIterator<Item = T>, mut put: impl FnMut(&mut Vec<u8>, T)) {
    let start = out.len();
    out.put_u32(0);
    let count = items.into_iter().map(|item| put(out, item)).count() as u32;
    out[start..][..4].copy_from_slice(&count.to_be_bytes());
}

pub(super) fn get_list<T>(input: &mut &[u8], mut get: impl FnMut(&mut &[u8]) -> Option<T>) -> Option<Vec<T>> {
    (0..input.try_get_u32().ok()?).map(|_| get(input)).collect()
}
