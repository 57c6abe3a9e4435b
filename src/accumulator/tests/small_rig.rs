//! One partition in a small pool, driven by hand, with a clock that the test moves.

use std::sync::Arc;
use std::time::Duration;

use bytes::BufMut;

use crate::accumulator::*;
use crate::runtime::Instant;
use crate::runtime::sync::Doorbell;

pub const POOL_BYTES: usize = 64 * SLAB_BYTES;

pub struct SmallRig {
    pub pool: Arc<Pool>,
    pub queues: Arc<Queues>,
    pub intake: Intake,
    pub now: Instant,
}

impl SmallRig {
    pub fn new(batch_bytes: usize) -> Self {
        let pool = Arc::new(Pool::new(POOL_BYTES, Arc::new(Doorbell::new(|| {}))).unwrap());
        let (queues, mut intake) = (Arc::new(Queues::default()), Intake::new(pool.clone()));
        queues.extend(vec![PartitionQueue::new(pool.clone(), 0, batch_bytes, false)]);
        intake.add(QueueRef { queues: queues.clone(), partition: 0 });
        Self { pool, queues, intake, now: Instant::now() }
    }

    /// A turn of the shard, `millis` after the last. Returns how many records are in each batch that it could take.
    pub fn turn(&mut self, millis: u64) -> Vec<u32> {
        self.now += Duration::from_millis(millis);
        self.intake.collect();
        self.intake.watch_cuts(false, self.now);
        while self.intake.next_changed(self.now).is_some() {}
        std::iter::from_fn(|| self.intake.take(0)).map(|(_, sealed)| sealed.records).collect()
    }

    /// As at the end of the linger.
    pub fn seal_and_take(&mut self) -> Vec<u32> {
        let before = self.turn(0);
        self.intake.seal_due(0, |_| true, self.now);
        [before, self.turn(0)].concat()
    }
}

pub fn request(content_bytes: usize) -> ClaimRequest {
    ClaimRequest::new(content_bytes, 1_700_000_000_000)
}

pub fn claim<'a, A: Appender>(appender: &'a mut A, pool: &'a Pool, bytes: usize) -> Result<A::Claim<'a>, ClaimError> {
    let mut claim = appender.claim(0, request(bytes), ReservedSlabs::none(pool))?;
    let mut out = claim.cursor();
    out.put_bytes(0, out.remaining_mut());
    Ok(claim)
}

pub fn send(appender: &mut impl Appender, pool: &Pool, bytes: usize) -> Result<(), ClaimError> {
    claim(appender, pool, bytes)?.commit()
}
