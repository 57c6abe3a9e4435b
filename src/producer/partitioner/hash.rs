//! The key hashes of other clients, so that a key lands where they would put it.

use super::KeyHash;
use super::murmur2::java_hash;

/// The number to divide by the partition count, or `None` if the key is to be ignored.
#[inline]
pub(crate) fn hash_key(hash: KeyHash, key: &[u8]) -> Option<u32> {
    match hash {
        KeyHash::Murmur2 => Some(java_hash(key)),
        KeyHash::Crc32 => Some(crc32fast::hash(key)),
        KeyHash::Fnv1a => Some((fnv1a(key) as i32).unsigned_abs()),
        KeyHash::Ignore => None,
    }
}

fn fnv1a(key: &[u8]) -> u32 {
    key.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_land_where_other_clients_put_them() {
        let expected: [(&[u8], [u32; 3]); 5] = [
            (b"", [9, 0, 3]),
            (b"21", [0, 4, 0]),
            (b"abc", [3, 6, 11]),
            (b"kafka", [4, 11, 5]),
            (b"\xff\x80\xfe", [1, 7, 0]),
        ];
        for (key, partitions) in expected {
            let hashes = [KeyHash::Murmur2, KeyHash::Crc32, KeyHash::Fnv1a];
            assert_eq!(hashes.map(|hash| hash_key(hash, key).unwrap() % 12), partitions, "{key:?}");
        }
    }

    #[test]
    fn murmur2_drops_the_sign_bit_and_does_not_negate() {
        assert_eq!(hash_key(KeyHash::Murmur2, b"100:48069").unwrap() % 12, 9);
    }
}
