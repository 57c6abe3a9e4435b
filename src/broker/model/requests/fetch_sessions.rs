//! Fetch sessions (KIP-227). A request is filled out from its session first, and its reply thinned out afterwards.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{FetchRequest, FetchResponse, TopicName};
use uuid::Uuid;

use super::Context;
use super::fetch::FIRST_VERSION_BY_ID;
use crate::broker::model::{NodeId, limits};

struct Entry {
    wanted: FetchPartition,
    /// The high watermark and the last stable offset that the client has been told.
    told: Option<(i64, i64)>,
    /// A reply is filled in this order, and a partition that has had records goes last.
    turn: u64,
}

#[derive(Default)]
struct Session {
    node: NodeId,
    next_epoch: i32,
    has_ids: bool,
    /// A topic has its name or its id, and the other is empty.
    entries: BTreeMap<(TopicName, Uuid, i32), Entry>,
}

#[derive(Default)]
pub(in crate::broker::model) struct FetchSessions {
    by_id: BTreeMap<i32, Session>,
    last_id: i32,
    turns: u64,
}

impl FetchSessions {
    pub fn forget(&mut self, node: NodeId) {
        self.by_id.retain(|_, session| session.node != node);
    }

    /// Makes `request` list all of its session's partitions. Returns the session's id, or 0 for none.
    pub(super) fn fill_out(&mut self, context: Context, request: &mut FetchRequest) -> Result<i32, ResponseError> {
        let (node, has_ids, mut id) = (context.node, context.version >= FIRST_VERSION_BY_ID, request.session_id);
        if request.session_epoch <= 0 {
            self.by_id.retain(|&known, session| (known, session.node) != (id, node));
            if request.session_epoch < 0 {
                return Ok(0);
            } else if self.by_id.len() == limits::FETCH_SESSIONS {
                self.by_id.pop_first();
            }
            self.last_id = self.last_id.checked_add(1).unwrap_or(1);
            id = self.last_id;
            self.by_id.insert(id, Session { node, has_ids, ..Session::default() });
        }
        let session =
            self.by_id.get_mut(&id).filter(|it| it.node == node).ok_or(ResponseError::FetchSessionIdNotFound)?;
        if session.next_epoch != request.session_epoch {
            return Err(ResponseError::InvalidFetchSessionEpoch);
        } else if session.has_ids != has_ids {
            return Err(ResponseError::FetchSessionTopicIdError);
        }
        session.next_epoch = session.next_epoch.checked_add(1).unwrap_or(1);
        for topic in &request.topics {
            for wanted in &topic.partitions {
                self.turns += 1;
                let new = Entry { wanted: wanted.clone(), told: None, turn: self.turns };
                let name = TopicName(topic.topic.to_string().into());
                session.entries.entry((name, topic.topic_id, wanted.partition)).or_insert(new).wanted = wanted.clone();
            }
        }
        for topic in &request.forgotten_topics_data {
            topic
                .partitions
                .iter()
                .for_each(|&index| _ = session.entries.remove(&(topic.topic.clone(), topic.topic_id, index)));
        }
        if session.entries.len() > limits::PARTITIONS as usize {
            self.by_id.remove(&id);
            return Err(ResponseError::FetchSessionIdNotFound);
        }
        let mut entries: Vec<_> = session.entries.iter().map(|((name, id, _), entry)| ((name, *id), entry)).collect();
        entries.sort_by_key(|(_, entry)| entry.turn);
        let topics = entries.chunk_by(|a, b| a.0 == b.0).map(|run| {
            FetchTopic::default()
                .with_topic(run[0].0.0.clone())
                .with_topic_id(run[0].0.1)
                .with_partitions(run.iter().map(|it| it.1.wanted.clone()).collect())
        });
        request.topics = topics.collect();
        Ok(id)
    }

    /// Leaves out the partitions that have nothing new.
    pub(super) fn thin_out(&mut self, id: i32, mut response: FetchResponse) -> FetchResponse {
        let Some(session) = self.by_id.get_mut(&id) else { return response };
        for topic in &mut response.responses {
            topic.partitions.retain(|data| {
                let Some(entry) = session.entries.get_mut(&(topic.topic.clone(), topic.topic_id, data.partition_index))
                else {
                    return true;
                };
                let ends = Some((data.high_watermark, data.last_stable_offset)).filter(|_| data.error_code == 0);
                let has_records = data.records.as_ref().is_some_and(|records| !records.is_empty());
                if has_records {
                    self.turns += 1;
                    entry.turn = self.turns;
                }
                std::mem::replace(&mut entry.told, ends) != ends
                    || ends.is_none()
                    || has_records
                    || data.preferred_read_replica.0 >= 0
            });
        }
        response.responses.retain(|topic| !topic.partitions.is_empty());
        response.with_session_id(id)
    }
}
