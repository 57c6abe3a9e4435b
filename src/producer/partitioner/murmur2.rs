//! The hash with which Kafka's own client picks a key's partition.

/// Without its sign bit.
#[inline]
pub(crate) fn java_hash(key: &[u8]) -> u32 {
    murmur2(key) & 0x7fff_ffff
}

#[inline]
fn murmur2(key: &[u8]) -> u32 {
    const MIX: u32 = 0x5bd1_e995;
    let (words, rest) = key.as_chunks();
    let mut hash = 0x9747_b28c ^ key.len() as u32;
    for &word in words {
        let word = u32::from_le_bytes(word).wrapping_mul(MIX);
        hash = hash.wrapping_mul(MIX) ^ (word ^ word >> 24).wrapping_mul(MIX);
    }
    if !rest.is_empty() {
        hash = (hash ^ rest.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte))).wrapping_mul(MIX);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(MIX);
    hash ^ hash >> 15
}
