//! Variable-length integers: seven bits a byte, lowest first. Records use the signed, zigzag form.

use bytes::{Buf, BufMut};

#[inline(always)]
pub fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline(always)]
pub fn signed(zigzag: u64) -> i64 {
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

#[inline(always)]
pub fn len(value: i64) -> usize {
    // A send cannot claim until it knows its size. Predicted branches let the processor go on before that is worked
    // out.
    match zigzag(value) {
        0..0x80 => 1,
        0x80..0x4000 => 2,
        large => large.ilog2() as usize / 7 + 1,
    }
}

#[inline(always)]
pub fn put(out: &mut impl BufMut, value: i64) {
    put_unsigned(out, zigzag(value));
}

#[inline(always)]
pub fn put_unsigned(out: &mut impl BufMut, mut value: u64) {
    if (0x80..0x4000).contains(&value) {
        return out.put_slice(&[value as u8 | 0x80, (value >> 7) as u8]);
    }
    while value >= 0x80 {
        out.put_u8(value as u8 | 0x80);
        value >>= 7;
    }
    out.put_u8(value as u8);
}

pub fn get(input: &mut impl Buf) -> Option<i64> {
    get_unsigned(input, 10).map(signed)
}

pub fn get_unsigned(input: &mut impl Buf, bytes_max: u32) -> Option<u64> {
    let mut value = 0;
    for position in 0..bytes_max {
        let byte = input.try_get_u8().ok()?;
        value |= u64::from(byte & 0x7f) << (7 * position);
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
#[test]
fn a_varint_is_as_long_as_predicted() {
    let mut rng = fastrand::Rng::with_seed(1);
    for value in (0..10_000).map(|_| rng.i64(..) >> rng.u32(..64)) {
        let mut bytes = Vec::new();
        put(&mut bytes, value);
        assert_eq!((bytes.len(), get(&mut &bytes[..])), (len(value), Some(value)));
    }
}
