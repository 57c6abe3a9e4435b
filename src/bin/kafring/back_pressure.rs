//! What the commands do when `buffer.memory` is full.

use futures_lite::future::yield_now;
use kafring::{Delivery, Error, Record, SendError, Serializer};

use crate::failures::Failures;
use crate::outlet::Outlet;

/// Takes a record that `try_send` refused. If only memory was lacking, this waits through a pause of the cluster.
/// It gives up once records time out, since each bufferful of the rest would take `delivery.timeout.ms` to fail.
pub async fn resend_when_room<'a, K: Serializer, V: Serializer>(
    outlet: Outlet<'a>,
    mut refusal: SendError<Record<'a, K, V>>,
    failures: &Failures,
) -> Result<Delivery, Error> {
    while matches!(refusal.error, Error::BufferFull { .. }) && !failures.has_timeouts() {
        match outlet.send(refusal.record).await {
            Ok(delivery) => return Ok(delivery),
            Err(again) => refusal = again,
        }
        // With max.block.ms=0 that did not wait, and a shard on this executor needs its turn.
        yield_now().await;
    }
    Err(refusal.error)
}
