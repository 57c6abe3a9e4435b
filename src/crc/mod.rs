//! CRC-32C, and joining the CRCs of two pieces without reading either again.

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod folding;

use crc_fast::{CrcAlgorithm, Digest};

/// Below this, `crc-fast` takes longer to set up than it saves.
const WIDE_BYTES_MIN: usize = 512;
/// Castagnoli's polynomial. As everywhere in this CRC, the highest bit stands for x^0.
const POLYNOMIAL: u32 = 0x82f6_3b78;
const ONE: u32 = 1 << 31;

/// `POWERS[i][n]` is x^(8 * n * 256^i), modulo the polynomial.
static POWERS: [[u32; 256]; 4] = {
    let (mut powers, mut step, mut i) = ([[ONE; 256]; 4], ONE >> 8, 0);
    while i < 4 {
        let mut n = 1;
        while n < 256 {
            powers[i][n] = multiply(powers[i][n - 1], step);
            n += 1;
        }
        step = multiply(powers[i][255], step);
        i += 1;
    }
    powers
};

/// The CRC of whatever had `crc`, followed by `bytes`.
#[inline]
pub(crate) fn append(crc: u32, bytes: &[u8]) -> u32 {
    // With AVX-512, `crc-fast` has wide code of its own. Without, ours takes half of its time.
    #[cfg(target_arch = "x86_64")]
    if (bytes.len() < WIDE_BYTES_MIN || !is_x86_feature_detected!("avx512vl"))
        && let Some(crc) = folding::append(crc, bytes)
    {
        return crc;
    }
    append_by_crates(crc, bytes)
}

fn append_by_crates(crc: u32, bytes: &[u8]) -> u32 {
    if bytes.len() < WIDE_BYTES_MIN {
        return crc32c::crc32c_append(crc, bytes);
    }
    let mut digest = Digest::new_with_init_state(CrcAlgorithm::Crc32Iscsi, (!crc).into());
    digest.update(bytes);
    digest.finalize() as u32
}

/// The CRC of two pieces in a row, from that of each. Bytes that follow a piece multiply its CRC by a power of x.
pub(crate) fn join(first: u32, second: u32, second_bytes: u32) -> u32 {
    let digits = POWERS.iter().zip(second_bytes.to_le_bytes()).filter(|&(_, digit)| digit != 0);
    digits.fold(first, |crc, (powers, digit)| multiply(crc, powers[usize::from(digit)])) ^ second
}

/// The product of two polynomials, modulo ours.
const fn multiply(a: u32, mut b: u32) -> u32 {
    let (mut product, mut degree) = (0, 0);
    while degree < 32 {
        product ^= b & (a >> (31 - degree) & 1).wrapping_neg();
        b = b >> 1 ^ POLYNOMIAL & (b & 1).wrapping_neg();
        degree += 1;
    }
    product
}

#[cfg(test)]
#[test]
fn pieces_give_the_crc_of_the_whole() {
    let (mut rng, mut bytes) = (fastrand::Rng::with_seed(1), vec![0; 200_000]);
    rng.fill(&mut bytes);
    for _ in 0..300 {
        let whole = &bytes[rng.usize(..64)..][..rng.usize(..199_000) >> rng.u32(..16)];
        let ((first, second), expected) = (whole.split_at(rng.usize(..=whole.len())), crc32c::crc32c(whole));
        assert_eq!(append(append(0, first), second), expected);
        assert_eq!(append_by_crates(append_by_crates(0, first), second), expected);
        #[cfg(target_arch = "x86_64")]
        assert!(folding::append(append(0, first), second).is_none_or(|crc| crc == expected));
        assert_eq!(join(append(0, first), append(0, second), second.len() as u32), expected);
    }
    assert_eq!(join(7, 9, 0x3456_789a), crc32c::crc32c_combine(7, 9, 0x3456_789a));
}
