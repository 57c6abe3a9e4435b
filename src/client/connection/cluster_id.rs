//! The cluster that a client belongs to. An address can pass to a broker of another, whose topics have the same names
//! and where our producer id is somebody else's.

use std::sync::{Arc, OnceLock};

use crate::client::Cause;
use crate::protocol::ClusterMetadata;

/// The first id that any of a client's connections was told.
#[derive(Clone, Default)]
pub(super) struct ClusterId(Arc<OnceLock<String>>);

impl ClusterId {
    pub fn is_known(&self) -> bool {
        self.0.get().is_some()
    }

    pub fn check(&self, metadata: &ClusterMetadata) -> Result<(), Cause> {
        let Some(found) = &metadata.cluster_id else { return Ok(()) };
        match self.0.get_or_init(|| found.clone()) {
            expected if expected == found => Ok(()),
            expected => Err(Cause::OtherCluster { expected: expected.clone(), found: found.clone() }),
        }
    }
}
