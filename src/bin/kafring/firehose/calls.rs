//! The calls that `--api` names, for a run of records of which none is sampled.

use kafring::{Error, Record, SendError, Serializer};

use super::plan::Api;
use crate::destination::Destination;

/// The record at which a run has stopped.
pub struct Refusal<R> {
    /// How many came before it.
    pub accepted: usize,
    pub error: Error,
    pub record: R,
}

impl<R> Refusal<R> {
    pub fn after(accepted: usize, refused: SendError<R>) -> Self {
        Self { accepted, error: refused.error, record: refused.record }
    }
}

/// It is a call of its own, so that its loops have all the registers.
#[inline(never)]
pub fn send_run<'a, K: Serializer, V: Serializer>(
    api: Api,
    destination: &mut Destination<'_>,
    records: impl Iterator<Item = Record<'a, K, V>>,
) -> Result<(), Refusal<Record<'a, K, V>>> {
    if let (Api::Batch, Destination::Writer(writer)) = (api, &mut *destination) {
        return writer.try_send_all(records).map(drop).map_err(|mut refused| {
            let record = refused.rest.next().expect("the refused record is handed back");
            Refusal { accepted: refused.accepted, error: refused.error, record }
        });
    }
    for (accepted, record) in records.enumerate() {
        destination.try_send(record).map_err(|refused| Refusal::after(accepted, refused))?;
    }
    Ok(())
}
