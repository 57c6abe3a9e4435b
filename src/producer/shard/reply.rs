//! Matches a Produce reply to its request. Nothing is acted on until all of it has been found to match.

use super::partitions::Partitions;
use super::request::Request;
use crate::protocol::produce::{PartitionReply, ProduceReply, TopicKey};
use crate::protocol::{Malformed, Reply};

const MISMATCH: Malformed = Malformed("its partitions are not those of the request");

/// Each partition's part of the last reply, by slot.
#[derive(Default)]
pub(super) struct ReplyMatcher(Vec<Option<PartitionReply>>);

impl ReplyMatcher {
    pub fn read(
        &mut self,
        reply: &Reply,
        request: &mut Request,
        partitions: &Partitions,
    ) -> Result<ProduceReply, Malformed> {
        self.0.resize_with(partitions.len(), || None);
        let key = |&(number, id): &(usize, _)| TopicKey::new(reply.version, &partitions.topics[number].shared.name, id);
        request.topics.sort_unstable_by_key(key);
        let mut count = 0;
        let rest = ProduceReply::decode(&reply.body, reply.version, |topic, partition, part| {
            let (number, _) = request.topics[request.topics.binary_search_by_key(&topic, key).map_err(|_| MISMATCH)?];
            self.0[partitions.slot_of(number, partition).ok_or(MISMATCH)?] = Some(part);
            count += 1;
            Ok(())
        });
        let is_complete = count == request.batches.len() && request.slots().all(|slot| self.0[slot].is_some());
        rest.and_then(|rest| is_complete.then_some(rest).ok_or(MISMATCH)).inspect_err(|_| self.0.clear())
    }

    /// With `acks=0` there is no reply, which counts as success without an offset.
    pub fn take(&mut self, slot: usize) -> PartitionReply {
        let part = self.0.get_mut(slot).and_then(Option::take);
        part.unwrap_or(PartitionReply { error: None, base_offset: -1, log_append_time: -1, detail: None })
    }
}
