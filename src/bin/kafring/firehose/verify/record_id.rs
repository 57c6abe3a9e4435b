//! The header that tells one run's records from each other, and from whatever else the topic holds.

#[derive(Clone, Copy, Debug)]
pub struct RecordId {
    pub run_id: u64,
    pub number: u64,
}

impl RecordId {
    pub const HEADER: &str = "firehose";

    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.run_id) << 64 | u128::from(self.number)).to_be_bytes()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let both = u128::from_be_bytes(bytes.try_into().ok()?);
        Some(Self { run_id: (both >> 64) as u64, number: both as u64 })
    }
}
