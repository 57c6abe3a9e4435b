//! The cluster that a client belongs to. An address can pass to a broker of another, whose topics have the same names
//! and where our producer id is somebody else's.

use std::sync::{Arc, OnceLock};

use crate::client::Cause;
use crate::protocol::ClusterMetadata;

#[derive(Clone, Default)]
pub(crate) struct ClusterId {
    /// That of the batches in the client's spool. Set it before any connection is made.
    pub of_spool: Option<Arc<str>>,
    first_seen: Arc<OnceLock<String>>,
}

impl ClusterId {
    /// The first id that any of the client's connections was told, and has not refused.
    pub fn first_seen(&self) -> Option<&str> {
        self.first_seen.get().map(String::as_str)
    }

    pub(super) fn is_known(&self) -> bool {
        self.of_spool.is_some() || self.first_seen().is_some()
    }

    /// Only notes the id, unless it `must_match`.
    pub(super) fn check(&self, metadata: &ClusterMetadata, must_match: bool) -> Result<(), Cause> {
        let Some(found) = &metadata.cluster_id else { return Ok(()) };
        if let Some(expected) = self.of_spool.as_deref().filter(|expected| must_match && expected != found) {
            return Err(Cause::NotTheSpoolsCluster { expected: expected.into(), found: found.clone() });
        }
        match self.first_seen.get_or_init(|| found.clone()) {
            expected if expected == found || !must_match => Ok(()),
            expected => Err(Cause::OtherCluster { expected: expected.clone(), found: found.clone() }),
        }
    }
}
