//! From a request to its outcome. Each kind of request has a file of its own.

mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod api_versions;
mod decode;
mod end_txn;
mod fetch;
mod find_coordinator;
mod init_producer_id;
mod list_offsets;
mod metadata;
mod outline;
mod produce;
mod txn_offset_commit;

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ResponseHeader;
use kafka_protocol::protocol::{Encodable, HeaderVersion};

use super::{Api, Cluster, Fault, Injection, Millis, NodeId, millis};
use decode::Body;
pub(crate) use decode::Request;

/// What a driver must do with the connection that a request came on.
#[derive(Debug)]
pub(crate) enum Outcome {
    /// Write the reply, which has its length in front, then leave the connection unread for `mute_ms`. A Produce with
    /// acks=0 has no reply.
    Done { reply: Option<Bytes>, mute_ms: Millis },
    /// Nothing has happened yet. Hand the request in again when the cluster has changed, or at this time.
    Wait { until: Millis },
    /// Keep the connection open, but handle nothing more from it.
    Hang,
    /// Close the connection, for this reason.
    Close(&'static str),
}

/// The circumstances of one request.
#[derive(Clone, Copy)]
struct Call {
    node: NodeId,
    version: i16,
    correlation_id: i32,
    fault: Fault,
}

impl Call {
    /// Does a request's work unless an injected error comes first, and hides its success if one comes after.
    fn attempt<T, E: From<ResponseError>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let inject = |code| ResponseError::try_from_code(code).map_or(Ok(()), Err);
        if let Fault::Error(code) = self.fault {
            inject(code)?;
        }
        let value = work()?;
        if let Fault::ErrorAfter(code) = self.fault {
            inject(code)?;
        }
        Ok(value)
    }

    /// The injected error of a request that changes nothing, or 0.
    fn injected_code(&self) -> i16 {
        error_code(&self.attempt(|| Ok(())))
    }

    /// A coordinator's error code. Before `fenced_since`, a request's version knows fencing only by its older code.
    fn coordinator_code<T>(&self, result: &Result<T, ResponseError>, fenced_since: i16) -> i16 {
        match result {
            Err(ResponseError::ProducerFenced) if self.version < fenced_since => {
                ResponseError::InvalidProducerEpoch.code()
            }
            _ => error_code(result),
        }
    }

    fn reply<R: Encodable + HeaderVersion>(&self, response: &R) -> Outcome {
        self.reply_and_mute(response, 0)
    }

    fn reply_and_mute<R: Encodable + HeaderVersion>(&self, response: &R, mute_ms: Millis) -> Outcome {
        let header = ResponseHeader::default().with_correlation_id(self.correlation_id);
        let mut frame = BytesMut::with_capacity(512);
        frame.put_u32(0);
        let encoded = header.encode(&mut frame, R::header_version(self.version));
        if encoded.and_then(|()| response.encode(&mut frame, self.version)).is_err() {
            return Outcome::Close("the reply cannot be encoded");
        }
        let length = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        Outcome::Done { reply: Some(frame.freeze()), mute_ms }
    }
}

fn error_code<T>(result: &Result<T, ResponseError>) -> i16 {
    result.as_ref().err().map_or(0, ResponseError::code)
}

impl Cluster {
    /// Handles a request that has reached `node`.
    pub fn handle(&mut self, node: NodeId, request: &mut Request, now: Millis) -> Outcome {
        self.advance(now);
        let Request { api, version, correlation_id, .. } = *request;
        let mut call = Call { node, version, correlation_id, fault: Fault::Pass };
        if !self.is_running(node) {
            return Outcome::Close("the node has stopped");
        }
        let Some(body) = request.body.as_ref().filter(|_| self.advertised_versions(api).contains(&version)) else {
            return match api {
                Api::ApiVersions => self.api_versions_fallback(call),
                _ => Outcome::Close("the request's version is not served"),
            };
        };
        match request.held_until {
            Some(until) if now < until => return Outcome::Wait { until },
            Some(_) => return self.dispatch(call, body, None),
            None => {}
        }
        if let Body::Fetch(fetch) = body
            && let Some(until) = self.fetch_wait(call, fetch, request.arrived)
        {
            return Outcome::Wait { until: self.next_deadline().map_or(until, |deadline| deadline.min(until)) };
        }

        self.request_counts[api as usize] += 1;
        let injection = self.faults.take(|injection| match (&injection.partition, body) {
            (Some((topic, index)), Body::Produce(produce)) => produce.carries(&self.topics, topic, *index),
            _ => injection.api == api,
        });
        call.fault = injection.as_ref().map_or(Fault::Pass, |injection| injection.fault);
        match call.fault {
            Fault::DropRequest => Outcome::Close("a fault dropped the request"),
            Fault::Delay(delay) => {
                Outcome::Wait { until: *request.held_until.insert(now.saturating_add(millis(delay))) }
            }
            fault => match (fault, self.dispatch(call, body, injection)) {
                (Fault::DropReply, _) => Outcome::Close("a fault dropped the reply"),
                (Fault::Hang, _) => Outcome::Hang,
                (_, outcome) => outcome,
            },
        }
    }

    fn dispatch(&mut self, call: Call, body: &Body, injection: Option<Injection>) -> Outcome {
        let outcome = match body {
            Body::Produce(produce) => self.produce(call, produce, injection.and_then(|injection| injection.partition)),
            Body::Fetch(request) => call.reply(&self.fetch(call, request)),
            Body::ListOffsets(request) => call.reply(&self.list_offsets(call, request)),
            Body::Metadata(request) => call.reply(&self.metadata(call, request)),
            Body::ApiVersions(request) => call.reply(&self.api_versions(call, request)),
            Body::InitProducerId(request) => call.reply(&self.init_producer_id(call, request)),
            Body::FindCoordinator(request) => call.reply(&self.find_coordinator(call, request)),
            Body::AddPartitionsToTxn(request) => call.reply(&self.add_partitions_to_txn(call, request)),
            Body::AddOffsetsToTxn(request) => call.reply(&self.add_offsets_to_txn(call, request)),
            Body::TxnOffsetCommit(request) => call.reply(&self.txn_offset_commit(call, request)),
            Body::EndTxn(request) => call.reply(&self.end_txn(call, request)),
        };
        // Markers that have no delay are written before the reply.
        self.advance(self.now);
        outcome
    }
}
