//! The keys and values that every client sends: each a file of items of one length, the same in every run.

use fastrand::Rng;

use crate::driver::KEY_BYTES;

/// Many batches' worth, so that no batch holds a value twice.
const FILE_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug)]
pub enum Content {
    Random,
    /// Events of a web shop: fixed field names, words from short lists, and random ids and amounts.
    Json,
}

pub fn keys() -> Vec<u8> {
    values(Content::Random, KEY_BYTES)
}

pub fn values(content: Content, value_bytes: usize) -> Vec<u8> {
    let mut random = Rng::with_seed(value_bytes as u64);
    let mut file = vec![b' '; FILE_BYTES / value_bytes * value_bytes];
    match content {
        Content::Random => random.fill(&mut file),
        Content::Json => file.chunks_mut(value_bytes).for_each(|value| write_event(value, &mut random)),
    }
    file
}

fn write_event(value: &mut [u8], random: &mut Rng) {
    const END: &str = "\"}";
    const EVENTS: [&str; 5] = ["page_view", "add_to_cart", "checkout", "search", "refund"];
    const COUNTRIES: [&str; 6] = ["DE", "US", "BR", "IN", "JP", "NG"];
    const WORDS: [&str; 12] =
        ["please", "leave", "the", "parcel", "with", "a", "neighbour", "gift", "wrap", "call", "before", "delivery"];
    let mut text = format!(
        r#"{{"id":"{:016x}","time":{},"event":"{}","user":{{"id":{},"country":"{}","returning":{}}},"items":["#,
        random.u64(..),
        1_790_000_000_000 + random.u64(..60_000),
        random.choice(EVENTS).unwrap(),
        random.u32(..1_000_000),
        random.choice(COUNTRIES).unwrap(),
        random.bool(),
    );
    while text.len() + 150 < value.len() {
        let (sku, quantity, cents) = (random.u32(..5000), random.u8(1..5), random.u32(..20_000));
        text += &format!(r#"{{"sku":"SKU-{sku}","quantity":{quantity},"price_cents":{cents},"currency":"EUR"}},"#);
    }
    text = format!(r#"{}],"note":""#, text.trim_end_matches(','));
    while text.len() < value.len() {
        text += &format!("{} ", random.choice(WORDS).unwrap());
    }
    text.truncate(value.len() - END.len());
    value.copy_from_slice((text + END).as_bytes());
}
