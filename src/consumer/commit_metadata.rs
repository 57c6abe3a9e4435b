//! The text that is committed with an offset, and says which topic of that name the offset is in.
//!
//! A commit names its topic, so one that is on its way while the topic is deleted and made again lands in the new one.
//! The cluster is named too, since a mirror copies the text to a cluster whose topics have other ids.

use uuid::Uuid;

use crate::crc;

pub(super) struct CommitMetadata {
    prefix: String,
}

impl CommitMetadata {
    pub fn new(cluster_id: &str) -> Self {
        Self { prefix: format!("kafring:{:08x}:", crc::append(0, cluster_id.as_bytes())) }
    }

    pub fn encode(&self, topic_id: Uuid) -> String {
        if topic_id.is_nil() { String::new() } else { format!("{}{}", self.prefix, topic_id.simple()) }
    }

    /// `None` for the text of another client, or of another cluster.
    pub fn decode(&self, text: &str) -> Option<Uuid> {
        text.strip_prefix(&self.prefix)?.parse().ok()
    }
}

#[cfg(test)]
#[test]
fn only_the_cluster_that_an_id_is_from_reads_it() {
    let (here, mirror, id) = (CommitMetadata::new("here"), CommitMetadata::new("mirror"), Uuid::from_u128(7));
    assert_eq!((here.decode(&here.encode(id)), mirror.decode(&here.encode(id))), (Some(id), None));
    assert_eq!((here.decode(&here.encode(Uuid::nil())), here.decode("AgAAAYw=")), (None, None));
}
