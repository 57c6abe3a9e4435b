//! Compression in steps, for every codec.

use std::io::Read;

use proptest::prelude::*;

use super::samples::{json, noise, patchwork, seeded};
use super::{Codec, Compression, Compressor};

const COMPRESSIONS: &[Compression] = &[
    Compression::Gzip,
    Compression::GzipLevel(1),
    Compression::Snappy,
    Compression::Lz4,
    Compression::Lz4Flex,
    #[cfg(feature = "zstd")]
    Compression::Zstd,
    #[cfg(feature = "zstd")]
    Compression::ZstdLevel(-1),
];

fn in_steps(compressor: &mut Compressor, compression: Compression, plain: &[u8]) -> Option<(Codec, Vec<u8>)> {
    compressor.begin(compression, plain.len());
    plain.chunks(Compressor::step_bytes(compression)).for_each(|piece| compressor.write(piece));
    compressor.finish().map(|(codec, bytes)| (codec, bytes.to_vec()))
}

fn at_once(compression: Compression, plain: &[u8]) -> Option<(Codec, Vec<u8>)> {
    Compressor::default().compress(compression, plain).map(|(codec, bytes)| (codec, bytes.to_vec()))
}

fn decompress((codec, bytes): &(Codec, Vec<u8>)) -> Vec<u8> {
    let mut plain = Vec::new();
    codec.decompress(bytes, &mut plain).unwrap();
    plain
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn steps_decode(compression in proptest::sample::select(COMPRESSIONS), seed: u64, percent in 10..350_usize) {
        let plain = patchwork(seed, Compressor::step_bytes(compression) * percent / 100);
        match in_steps(&mut Compressor::default(), compression, &plain) {
            Some(compressed) => prop_assert!(decompress(&compressed) == plain),
            None => prop_assert!(at_once(compression, &plain).is_none()),
        }
    }
}

#[test]
fn batches_that_end_around_a_step_decode() {
    let mut compressor = Compressor::default();
    for &compression in COMPRESSIONS {
        let step = Compressor::step_bytes(compression);
        // The last two make snappy's length for the last piece one byte longer.
        for bytes in [step - 1, step, step + 1, 2 * step, step + 128, step + (1 << 14)] {
            let plain = json(bytes);
            let compressed = in_steps(&mut compressor, compression, &plain).unwrap();
            assert!(decompress(&compressed) == plain, "{compression:?}, {bytes} bytes");
        }
    }
}

#[test]
fn steps_cost_little_ratio() {
    let plain = json(256 << 10);
    for &compression in COMPRESSIONS {
        let stepped = in_steps(&mut Compressor::default(), compression, &plain).unwrap().1.len();
        let whole = at_once(compression, &plain).unwrap().1.len();
        assert!(stepped <= whole * 102 / 100, "{compression:?}: {stepped} against {whole}");
    }
}

#[test]
fn snappy_and_lz4_give_the_same_bytes_in_steps() {
    let plain = [json(100_000), noise(140_000), json(10_000)].concat();
    let stepped = |compression| in_steps(&mut Compressor::default(), compression, &plain).unwrap();
    assert!(stepped(Compression::Snappy).1 == snap::raw::Encoder::new().compress_vec(&plain).unwrap());
    for compression in [Compression::Lz4, Compression::Lz4Flex] {
        assert!(Some(stepped(compression)) == at_once(compression, &plain), "{compression:?}");
        assert!(decompress(&stepped(compression)) == plain, "{compression:?}");
    }
}

#[test]
fn gzip_steps_make_one_stream() {
    let plain = json(50_000);
    let (_, bytes) = in_steps(&mut Compressor::default(), Compression::Gzip, &plain).unwrap();
    let mut first_stream = flate2::bufread::GzDecoder::new(&bytes[..]);
    assert_eq!(first_stream.read_to_end(&mut Vec::new()).unwrap(), plain.len());
    assert!(first_stream.into_inner().is_empty());
}

#[cfg(feature = "zstd")]
#[test]
fn zstd_writes_in_each_step_and_makes_one_frame_that_states_its_size() {
    let (mut compressor, plain) = (Compressor::default(), json(200_000));
    compressor.begin(Compression::Zstd, plain.len());
    let written = |compressor: &Compressor| compressor.progress.as_ref().unwrap().written;
    for piece in plain.chunks(Compressor::step_bytes(Compression::Zstd)) {
        let before = written(&compressor);
        compressor.write(piece);
        assert!(written(&compressor) > before + piece.len() / 100);
    }
    let (_, frame) = compressor.finish().unwrap();
    assert_eq!(zstd::zstd_safe::find_frame_compressed_size(frame), Ok(frame.len()));
    assert_eq!(zstd::zstd_safe::get_frame_content_size(frame).unwrap(), Some(plain.len() as u64));
}

#[test]
fn a_batch_that_was_under_way_leaves_no_trace() {
    let (mut compressor, dropped) = (Compressor::default(), noise(64 << 10));
    for &compression in COMPRESSIONS {
        let step = Compressor::step_bytes(compression);
        for plain in [json(1000), json(step + 1000)] {
            compressor.begin(compression, 3 * step);
            compressor.write(&dropped[..step]);
            let fresh = in_steps(&mut Compressor::default(), compression, &plain).unwrap();
            assert!(in_steps(&mut compressor, compression, &plain) == Some(fresh), "{compression:?}");
        }
    }
}

#[test]
fn what_does_not_shrink_gives_none() {
    let mut compressor = Compressor::default();
    for &compression in COMPRESSIONS {
        for bytes in [0, 1, 2 * Compressor::step_bytes(compression) + 1] {
            assert_eq!(in_steps(&mut compressor, compression, &noise(bytes)), None, "{compression:?}");
        }
    }
}

#[test]
fn no_coder_gives_none() {
    let missing = [
        Compression::None,
        Compression::GzipLevel(-1),
        Compression::GzipLevel(10),
        #[cfg(not(feature = "zstd"))]
        Compression::Zstd,
    ];
    for compression in missing {
        assert_eq!(in_steps(&mut Compressor::default(), compression, &json(20_000)), None, "{compression:?}");
    }
}

#[test]
fn pieces_that_do_not_add_up_give_none() {
    let (mut compressor, piece) = (Compressor::default(), json(1000));
    for &compression in COMPRESSIONS {
        for (plain_bytes, adds_up) in [(1000, false), (1999, false), (2000, true), (2001, false)] {
            compressor.begin(compression, plain_bytes);
            compressor.write(&piece);
            compressor.write(&piece);
            assert_eq!(compressor.finish().is_some(), adds_up, "{compression:?}, {plain_bytes} bytes");
        }
    }
}
