//! One partition's accumulator, with no shard behind it.

use std::sync::Arc;

use crate::accumulator::{
    Appender, Claim, ClaimRequest, Intake, PartitionQueue, Pool, QueueRef, Queues, ReservedSlabs, SealedBatch,
};
use crate::protocol::batch::RecordFields;
use crate::runtime::Instant;
use crate::runtime::sync::Doorbell;

pub const BATCH_BYTES: usize = 256 << 10;

pub struct Partition {
    pub queues: Arc<Queues>,
    intake: Intake,
}

impl Partition {
    pub fn new() -> Self {
        let pool = Arc::new(Pool::new(8 << 20, Arc::new(Doorbell::new(|| {}))).expect("8 MiB are to be had"));
        pool.make_resident();
        let (queues, mut intake) = (Arc::new(Queues::default()), Intake::new(pool.clone()));
        queues.extend(vec![PartitionQueue::new(pool, 0, BATCH_BYTES, true)]);
        intake.add(QueueRef { queues: queues.clone(), partition: 0 });
        Self { queues, intake }
    }

    pub fn seal_and_take(&mut self) -> impl Iterator<Item = SealedBatch> {
        self.intake.seal_all(Instant::now(), Instant::now());
        std::iter::from_fn(|| self.intake.take(0)).map(|(_, sealed)| sealed)
    }
}

pub fn send(queues: &Queues, appender: &mut impl Appender, value: &[u8]) {
    let fields = RecordFields { key: None, value_bytes: Some(value.len()), headers: &[] };
    let request = ClaimRequest::new(fields.content_bytes(), 0);
    if let Some(mut claim) = appender.claim_in_tail(0, request) {
        fields.put_with(value, claim.placement(), &mut claim.first_part());
        return claim.commit().expect("nothing closes");
    }
    let mut claim = appender.claim(0, request, ReservedSlabs::none(queues[0].pool())).expect("the pool has room");
    fields.put_with(value, claim.placement(), &mut claim.cursor());
    claim.commit().expect("nothing closes");
}
