//! Seeded inputs for the codecs' tests.

use fastrand::Rng;
use proptest::test_runner::{Config, RngSeed};

/// The same cases in every run.
pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub(super) fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    Rng::with_seed(1).fill(&mut noise);
    noise
}

pub(super) fn json(bytes: usize) -> Vec<u8> {
    let (mut rng, mut text) = (Rng::with_seed(1), String::new());
    while text.len() < bytes {
        let (sku, quantity, cents) = (rng.u32(..5000), rng.u8(1..5), rng.u32(..20_000));
        text += &format!(r#"{{"sku":"SKU-{sku}","quantity":{quantity},"price_cents":{cents},"currency":"EUR"}}"#);
    }
    text.as_bytes()[..bytes].to_vec()
}

/// Runs of noise, of two letters, and of copies that may overlap their source, with lengths of every magnitude.
pub(super) fn patchwork(seed: u64, bytes: usize) -> Vec<u8> {
    let (mut rng, mut data) = (Rng::with_seed(seed), Vec::new());
    while data.len() < bytes {
        let (longest, farthest) = (2 << rng.u8(..10), 1 << rng.u8(..17));
        let length = rng.usize(1..=longest);
        match rng.u8(..4) {
            0 => data.extend((0..length).map(|_| rng.u8(b'a'..=b'b'))),
            1 | 2 if !data.is_empty() => {
                let distance = rng.usize(1..=data.len().min(farthest));
                (0..length).for_each(|_| data.push(data[data.len() - distance]));
            }
            _ => data.extend((0..length).map(|_| rng.u8(..))),
        }
    }
    data.truncate(bytes);
    data
}
