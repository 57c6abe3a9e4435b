//! The block coder, against the decoder of `lz4_flex` and the format's rules for the end of a block.

use lz4_flex::block::get_maximum_output_size;
use proptest::prelude::*;

use super::super::samples::{json, noise, patchwork, seeded};
use super::block::{BYTES_MAX, Encoder};

fn compress(encoder: &mut Encoder, plain: &[u8]) -> Vec<u8> {
    let mut out = vec![0; get_maximum_output_size(plain.len())];
    let length = encoder.compress(plain, &mut out).expect("there is room for the worst case");
    out.truncate(length);
    out
}

/// Returns the block's size.
fn check(plain: &[u8]) -> usize {
    let block = compress(&mut Encoder::default(), plain);
    assert!(lz4_flex::block::decompress(&block, plain.len()).unwrap() == plain);
    if let Some((start, end)) = last_match(&block) {
        assert!(start + 12 <= plain.len() && end + 5 <= plain.len(), "{start}..{end} of {}", plain.len());
    }
    block.len()
}

/// Its start and end in the plain bytes. `lz4_flex` does not mind where they are, but the reference decoder does.
fn last_match(mut block: &[u8]) -> Option<(usize, usize)> {
    fn length(nibble: u8, block: &mut &[u8]) -> usize {
        let (mut length, mut goes_on) = (usize::from(nibble), nibble == 15);
        while goes_on {
            let byte = *block.split_off_first().unwrap();
            (length, goes_on) = (length + usize::from(byte), byte == 255);
        }
        length
    }
    let mut last = None;
    loop {
        let token = *block.split_off_first().unwrap();
        let literals = length(token >> 4, &mut block);
        if block.len() == literals {
            return last;
        }
        block = &block[literals + 2..];
        let start = last.map_or(0, |(_, end)| end) + literals;
        last = Some((start, start + 4 + length(token & 15, &mut block)));
    }
}

fn sizes() -> impl Strategy<Value = usize> {
    prop_oneof![4 => 0..300_usize, 2 => 0..10_000_usize, 1 => BYTES_MAX - 20..=BYTES_MAX]
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn blocks_decode_and_end_as_the_format_wants(seed: u64, bytes in sizes()) {
        check(&patchwork(seed, bytes));
    }

    #[test]
    fn a_block_does_not_depend_on_the_one_before(seed: u64, earlier_bytes in sizes(), bytes in sizes()) {
        let (mut used, plain) = (Encoder::default(), patchwork(seed, bytes));
        compress(&mut used, &patchwork(!seed, earlier_bytes));
        prop_assert!(compress(&mut used, &plain) == compress(&mut Encoder::default(), &plain));
    }
}

#[test]
fn every_length_of_literals_and_of_a_match_is_written() {
    let noise = noise(600);
    for length in 0..noise.len() {
        check(&noise[..length]);
        check(&vec![0; length]);
        check(&[&noise[..length], &[0; 100]].concat());
        check(&[&[0; 20], &noise[..3], &vec![0; length], &noise[..40]].concat());
    }
}

#[test]
fn a_match_reaches_across_the_largest_block() {
    let edge = noise(100);
    let plain = [&edge[..], &vec![0; BYTES_MAX - 2 * edge.len()], &edge].concat();
    assert!(check(&plain) < BYTES_MAX / 255 + 2 * edge.len() - 50);
}

#[test]
fn matches_are_found_again_after_much_noise() {
    let half = BYTES_MAX / 2;
    assert!(check(&[noise(half), json(half)].concat()) < half + half / 3);
}

#[test]
fn json_comes_out_smaller_than_from_lz4_flex() {
    let plain = json(60_000);
    let (own, flex) = (check(&plain), lz4_flex::block::compress(&plain).len());
    assert!(own < flex * 97 / 100, "{own} against {flex}");
}

#[test]
fn too_little_room_and_too_large_a_block_are_refused() {
    let (mut encoder, plain) = (Encoder::default(), [json(500), noise(300), vec![0; 600]].concat());
    let needed = check(&plain);
    for room in 0..needed + 30 {
        assert_eq!(encoder.compress(&plain, &mut vec![0; room]), (room >= needed).then_some(needed));
    }
    assert_eq!(encoder.compress(&vec![0; BYTES_MAX + 1], &mut vec![0; 2 * BYTES_MAX]), None);
}
