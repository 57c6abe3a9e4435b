//! Matches a Produce reply to its request. Nothing is acted on until all of it has been found to match.

use super::partitions::Partitions;
use super::request::Request;
use crate::client::settings::ClientSettings;
use crate::prefetch;
use crate::protocol::produce::{PartitionReply, ProduceReply, TopicKey};
use crate::protocol::{ErrorCode, Malformed, Reply};

const MISMATCH: Malformed = Malformed("its partitions are not those of the request");

pub(super) struct ReplyMatcher {
    /// Each partition's part of the last reply, by slot.
    parts: Vec<Option<PartitionReply>>,
    is_event_hubs: bool,
}

impl ReplyMatcher {
    pub fn new(settings: &ClientSettings) -> Self {
        Self { parts: Vec::new(), is_event_hubs: settings.is_event_hubs() }
    }

    pub fn read(
        &mut self,
        reply: &Reply,
        request: &mut Request,
        partitions: &Partitions,
    ) -> Result<ProduceReply, Malformed> {
        self.parts.resize_with(partitions.len(), || None);
        for slot in request.slots() {
            prefetch::value(&self.parts[slot]);
            prefetch::value(&partitions[slot].index);
        }
        let key = |&(number, id): &(usize, _)| TopicKey::new(reply.version, &partitions.topics[number].shared.name, id);
        request.topics.sort_unstable_by_key(key);
        let mut count = 0;
        let rest = ProduceReply::decode(&reply.body, reply.version, |topic, partition, mut part| {
            // That is its word for a batch that it has throttled for too long.
            if self.is_event_hubs && part.error == Some(ErrorCode::POLICY_VIOLATION) {
                part.error = Some(ErrorCode::THROTTLING_QUOTA_EXCEEDED);
            }
            let (number, _) = request.topics[request.topics.binary_search_by_key(&topic, key).map_err(|_| MISMATCH)?];
            self.parts[partitions.slot_of(number, partition).ok_or(MISMATCH)?] = Some(part);
            count += 1;
            Ok(())
        });
        let is_complete = count == request.batches.len() && request.slots().all(|slot| self.parts[slot].is_some());
        rest.and_then(|rest| is_complete.then_some(rest).ok_or(MISMATCH)).inspect_err(|_| self.parts.clear())
    }

    /// With `acks=0` there is no reply, which counts as success without an offset.
    pub fn take(&mut self, slot: usize) -> PartitionReply {
        let part = self.parts.get_mut(slot).and_then(Option::take);
        part.unwrap_or(PartitionReply { error: None, base_offset: -1, log_append_time: -1, detail: None })
    }
}
