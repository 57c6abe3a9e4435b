//! CRC-32C for x86-64 processors that have carry-less multiplication of 256 bits.
//!
//! The `crc32` instruction and the multiplier are separate units, so each takes half of the bytes. Of each 128, the
//! instruction turns the first 64 into a CRC, which is added to the other 64 as it would be to any bytes that follow.
//! The multiplier moves those on by a block, *folding* them into the next block's. What is left at the end is one block
//! that has the same CRC as all of them.

use std::arch::asm;
use std::arch::x86_64::{__m256i, _mm_crc32_u8, _mm_crc32_u64, _mm256_set_epi64x, _mm256_setzero_si256};

use super::{ONE, multiply};

const STEP_BYTES: usize = 128;
/// Two steps, so that one's products are ready by the time that they are needed.
const BLOCK_BYTES: usize = 2 * STEP_BYTES;
/// They move the first and the second 64 of 128 bits on by a block. A product comes out 33 bits further by itself.
const FACTORS: [i64; 2] = [power_of_x(8 * BLOCK_BYTES + 64 - 33), power_of_x(8 * BLOCK_BYTES - 33)];

const fn power_of_x(mut exponent: usize) -> i64 {
    let mut power = ONE;
    while exponent > 0 {
        (power, exponent) = (multiply(power, ONE >> 1), exponent - 1);
    }
    power as i64
}

/// As [`super::append`]. `None` if the processor lacks the instructions.
#[inline]
pub(super) fn append(crc: u32, bytes: &[u8]) -> Option<u32> {
    let is_supported = is_x86_feature_detected!("vpclmulqdq") && is_x86_feature_detected!("avx2");
    // SAFETY: the processor has both.
    is_supported.then(|| !unsafe { append_blocks(!crc, bytes) })
}

/// # Safety
///
/// The processor must have VPCLMULQDQ too.
#[target_feature(enable = "avx2")]
unsafe fn append_blocks(mut state: u32, bytes: &[u8]) -> u32 {
    let (blocks, rest) = bytes.as_chunks::<BLOCK_BYTES>();
    if blocks.is_empty() {
        return append_words(state, rest);
    }
    let factors = _mm256_set_epi64x(FACTORS[1], FACTORS[0], FACTORS[1], FACTORS[0]);
    let mut sums = [[_mm256_setzero_si256(); 2]; 2];
    for block in blocks {
        for (step, sums) in block.as_chunks().0.iter().zip(&mut sums) {
            // SAFETY: the caller's promise.
            unsafe { fold(sums, factors, std::mem::take(&mut state), step) };
        }
    }
    // SAFETY: any bits are valid bytes.
    let [first, second] = unsafe { std::mem::transmute::<[[__m256i; 2]; 2], [[u8; STEP_BYTES / 2]; 2]>(sums) };
    let state = append_words(append_words(0, &first), &[0; STEP_BYTES / 2]);
    append_words(append_words(state, &second), rest)
}

/// In assembly, since Rust 1.88 lacks the intrinsic, and an unoptimized build would make a call of each instruction.
///
/// # Safety
///
/// The processor must have VPCLMULQDQ too.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn fold(sums: &mut [__m256i; 2], factors: __m256i, state: u32, step: &[u8; STEP_BYTES]) {
    // SAFETY: it reads the step's 128 bytes, and changes only its operands.
    unsafe {
        asm!(
            ".irp offset, 0, 8, 16, 24, 32, 40, 48, 56",
            "crc32 {state}, qword ptr [{step} + \\offset]",
            ".endr",
            "vmovd {bytes:x}, {state:e}",

            "vpxor {bytes}, {bytes}, [{step} + 64]",
            "vpclmulqdq {low}, {first}, {factors}, 0x00",
            "vpclmulqdq {first}, {first}, {factors}, 0x11",
            "vpxor {low}, {low}, {bytes}",
            "vpxor {first}, {first}, {low}",

            "vpclmulqdq {low}, {second}, {factors}, 0x00",
            "vpclmulqdq {second}, {second}, {factors}, 0x11",
            "vpxor {low}, {low}, [{step} + 96]",
            "vpxor {second}, {second}, {low}",
            step = in(reg) step,
            factors = in(ymm_reg) factors,
            state = inout(reg) u64::from(state) => _,
            first = inout(ymm_reg) sums[0],
            second = inout(ymm_reg) sums[1],
            bytes = out(ymm_reg) _,
            low = out(ymm_reg) _,
            options(pure, readonly, nostack, preserves_flags),
        );
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn append_words(state: u32, bytes: &[u8]) -> u32 {
    let (words, rest) = bytes.as_chunks();
    let state = words.iter().fold(state.into(), |state, word| _mm_crc32_u64(state, u64::from_le_bytes(*word)));
    rest.iter().fold(state as u32, |state, &byte| _mm_crc32_u8(state, byte))
}
