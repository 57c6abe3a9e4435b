//! One partition's accumulator, with no shard behind it.

use std::sync::Arc;
use std::time::Instant;

use bytes::BufMut;

use crate::accumulator::{ClaimRequest, Intake, PartitionQueue, Pool, ReservedSlabs, SealedBatch};
use crate::protocol::batch::{Placement, RecordFields};
use crate::runtime::sync::Doorbell;

pub const BATCH_BYTES: usize = 256 << 10;

pub struct Writer(Arc<PartitionQueue>);

impl Writer {
    pub fn send(&self, value: &[u8]) {
        let fields = RecordFields { key: None, value_bytes: Some(value.len()), headers: &[] };
        let request = ClaimRequest { content_bytes: fields.content_bytes(), timestamp: 0, may_open: true };
        if let Some(mut claim) = self.0.claim_in_tail(request) {
            fields.put_with(value, claim.placement, &mut claim.first_part());
            return claim.commit();
        }
        let mut claim = self.0.claim(request, &mut ReservedSlabs::none(self.0.pool())).expect("the pool has room");
        fields.put_with(value, claim.placement, &mut claim.cursor());
        claim.commit();
    }
}

pub struct Partition {
    pub writer: Writer,
    intake: Intake,
}

impl Partition {
    pub fn new() -> Self {
        let pool = Arc::new(Pool::new(8 << 20, Arc::new(Doorbell::new(|| {}))).expect("8 MiB are to be had"));
        pool.touch();
        let (queue, mut intake) = (Arc::new(PartitionQueue::new(pool.clone(), 0, BATCH_BYTES)), Intake::new(pool));
        intake.add(queue.clone());
        Self { writer: Writer(queue), intake }
    }

    pub fn seal_and_take(&mut self) -> impl Iterator<Item = SealedBatch> {
        let now = Instant::now();
        self.intake.collect();
        while self.intake.next_changed(now).is_some() {}
        self.intake.seal_all(0);
        std::iter::from_fn(|| self.intake.take(0))
    }
}
