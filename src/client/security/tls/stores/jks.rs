//! Reads Java's own format of key store: a list of entries, in which only the keys are encrypted, and a SHA-1 seal.

use bytes::Buf;
use pkcs8::der::{AnyRef, Decode, SliceReader};
use sha1::{Digest, Sha1};

pub(super) const MAGIC: &[u8] = &[0xfe, 0xed, 0xfe, 0xed];
const SHA1_BYTES: usize = 20;
const TIMESTAMP_BYTES: usize = 8;
const KEY_ENTRY: u64 = 1;
const CERTIFICATE_ENTRY: u64 = 2;

/// A key with its chain, or one trusted certificate.
pub(super) struct Entry<'a> {
    pub alias: &'a [u8],
    pub encrypted_key: Option<&'a [u8]>,
    pub chain: Vec<&'a [u8]>,
}

/// The password only seals the store, so Java reads it without one too.
pub(super) fn read<'a>(store: &'a [u8], password: Option<&str>) -> Result<Vec<Entry<'a>>, &'static str> {
    let (body, seal) = store.split_at(store.len().saturating_sub(SHA1_BYTES));
    if password.is_some_and(|password| digest(password, &[b"Mighty Aphrodite", body]) != seal) {
        return Err("the store's password is wrong, or it is damaged");
    }
    entries(body).ok_or("its JKS is damaged")
}

fn entries(mut rest: &[u8]) -> Option<Vec<Entry<'_>>> {
    let rest = &mut rest;
    let (_magic, version, count) = (number(rest, 4)?, number(rest, 4)?, number(rest, 4)?);
    let certificate = |rest: &mut _| match version {
        1 => counted(rest, 4),
        2 => counted(rest, 2).and_then(|_type_name| counted(rest, 4)),
        _ => None,
    };
    let entry = |_| {
        let (kind, alias, _created) = (number(rest, 4)?, counted(rest, 2)?, rest.split_off(..TIMESTAMP_BYTES)?);
        let (encrypted_key, certificates) = match kind {
            KEY_ENTRY => (Some(counted(rest, 4)?), number(rest, 4)?),
            CERTIFICATE_ENTRY => (None, 1),
            _ => return None,
        };
        Some(Entry {
            alias,
            encrypted_key,
            chain: (0..certificates).map(|_| certificate(rest)).collect::<Option<_>>()?,
        })
    };
    (0..count).map(entry).collect()
}

fn number(rest: &mut &[u8], width: usize) -> Option<u64> {
    rest.try_get_uint(width).ok()
}

/// Bytes that follow their length.
fn counted<'a>(rest: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
    let length = number(rest, width)?;
    rest.split_off(..length as usize)
}

/// The key in PKCS#8, if the password is right. It is kept between a salt and a check sum, XORed with a chain of
/// digests.
pub(super) fn decrypt_key(encrypted: &[u8], password: &str) -> Option<Vec<u8>> {
    let mut fields = SliceReader::new(AnyRef::from_der(encrypted).ok()?.value()).ok()?;
    let (_algorithm, data) = (AnyRef::decode(&mut fields).ok()?, AnyRef::decode(&mut fields).ok()?.value());
    let (salt, rest) = data.split_first_chunk::<SHA1_BYTES>()?;
    let (masked, check) = rest.split_last_chunk::<SHA1_BYTES>()?;
    let mask = std::iter::successors(Some(*salt), |last| Some(digest(password, &[last]))).skip(1).flatten();
    let key: Vec<u8> = masked.iter().zip(mask).map(|(byte, mask)| byte ^ mask).collect();
    (digest(password, &[&key]) == *check).then_some(key)
}

/// Of the password in UTF-16, and then the parts.
fn digest(password: &str, parts: &[&[u8]]) -> [u8; SHA1_BYTES] {
    let mut sha1 = Sha1::new();
    password.encode_utf16().for_each(|unit| sha1.update(unit.to_be_bytes()));
    parts.iter().for_each(|part| sha1.update(part));
    sha1.finalize().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One entry under the alias `k`, and a seal of zeros.
    fn store(version: u8, kind: u8, content: &[u8]) -> Vec<u8> {
        let head = [MAGIC, &[0, 0, 0, version], &[0, 0, 0, 1]].concat();
        [&head[..], &[0, 0, 0, kind], &[0, 1, b'k'], &[0; TIMESTAMP_BYTES], content, &[0; SHA1_BYTES]].concat()
    }

    #[test]
    fn a_store_that_claims_billions_of_certificates_is_refused_without_a_password_too() {
        let store = store(2, 1, &[[0; 4], [0xff; 4]].concat());
        assert_eq!(read(&store, None).err(), Some("its JKS is damaged"));
    }

    #[test]
    fn both_versions_are_read_whole_or_not_at_all() {
        for store in [store(1, 2, b"\0\0\0\x03DER"), store(2, 2, b"\0\x05X.509\0\0\0\x03DER")] {
            assert_eq!(read(&store, None).unwrap()[0].chain, [b"DER"]);
            assert!((0..store.len()).all(|length| read(&store[..length], None).is_err()));
        }
    }
}
