//! From a request to its outcome. Each handler is given only the parts of the cluster that it needs.

mod api_versions;
mod decode;
mod describe_configs;
mod epoch_ends;
pub(super) mod event_hubs;
mod fetch;
mod fetch_sessions;
mod find_coordinator;
mod groups;
mod list_offsets;
pub(super) mod metadata;
mod offset_fetch;
mod outline;
mod produce;
mod transactions;

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{FetchResponse, ResponseHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion};

use super::{Api, Cluster, Fault, Injection, Millis, NodeId, millis};
pub(crate) use decode::Request;
use decode::{Body, Progress};
pub(super) use fetch_sessions::FetchSessions;
pub use produce::Counts;

/// What the caller must do with the connection that a request came on.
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

/// Where and when a request is handled, and the fault that was injected into it.
#[derive(Clone, Copy)]
struct Context {
    node: NodeId,
    version: i16,
    correlation_id: i32,
    now: Millis,
    fault: Fault,
}

impl Context {
    /// Does a request's work. An injected `Error` takes its place, and an `ErrorAfter` hides its success.
    fn with_fault<T, E: From<ResponseError>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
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
        error_code(&self.with_fault(|| Ok(())))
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
        let mut context = Context { node, version, correlation_id, now, fault: Fault::Pass };
        if !self.nodes.is_running(node) {
            return Outcome::Close("the node has stopped");
        } else if let Some(reason) = event_hubs::reason_to_close(request).filter(|_| self.settings.is_event_hubs) {
            return Outcome::Close(reason);
        }
        let Some(body) = request.body.as_mut().filter(|_| self.versions.advertised(api).contains(&version)) else {
            return match api {
                Api::ApiVersions => api_versions::unsupported_version(context, &self.versions),
                _ => Outcome::Close("the request's version is not served"),
            };
        };
        let progress = &mut request.progress;
        if let Body::Fetch(fetch) = body {
            progress.session.get_or_insert_with(|| self.fetch_sessions.fill_out(context, fetch));
        }
        let body = &*body;
        match request.delayed_until {
            Some(until) if now < until => return Outcome::Wait { until },
            None if progress.member.is_none() => {}
            _ => return self.dispatch(context, body, progress, None),
        }
        if let Body::Fetch(fetch) = body
            && progress.session.is_some_and(|session| session.is_ok())
            && let Some(until) = fetch::wait_until(context, fetch, request.arrived, &self.topics)
        {
            // A transaction that ends meanwhile may make records visible.
            return Outcome::Wait {
                until: self.coordinator.next_deadline().map_or(until, |deadline| deadline.min(until)),
            };
        }

        self.request_counts[api as usize] += 1;
        let injection = self.faults.take(|injection| match (&injection.partition, body) {
            (Some((topic, index)), Body::Produce(produce)) => produce.carries(&self.topics, topic, *index),
            _ => injection.api == api,
        });
        context.fault = injection.as_ref().map_or(Fault::Pass, |injection| injection.fault);
        match context.fault {
            Fault::DropRequest => Outcome::Close("a fault dropped the request"),
            Fault::Delay(delay) => {
                Outcome::Wait { until: *request.delayed_until.insert(now.saturating_add(millis(delay))) }
            }
            fault => match (fault, self.dispatch(context, body, progress, injection)) {
                (Fault::DropReply, _) => Outcome::Close("a fault dropped the reply"),
                (Fault::Hang, _) => Outcome::Hang,
                (_, outcome) => outcome,
            },
        }
    }

    fn dispatch(
        &mut self,
        context: Context,
        body: &Body,
        progress: &mut Progress,
        injection: Option<Injection>,
    ) -> Outcome {
        let (number, throttle_ms) = (self.request_count(Api::Produce), self.faults.throttle_ms);
        let heartbeats = self.request_count(Api::ConsumerGroupHeartbeat);
        let Self { settings, nodes, versions, topics, coordinator, groups, fetch_sessions, counts, .. } = self;
        let mut group = groups::GroupHandler { context, groups, coordinator, nodes, topics };
        let outcome = match body {
            Body::Produce(request) => {
                let (release, is_event_hubs) = (settings.release, settings.is_event_hubs);
                let appender = produce::Appender { topics, coordinator, counts, release, is_event_hubs };
                let target = injection.and_then(|injection| injection.partition);
                produce::handle(context, request, appender, nodes, number, throttle_ms, target)
            }
            Body::Fetch(request) => context.reply(&match progress.session.unwrap_or(Ok(0)) {
                Ok(session) => fetch_sessions.thin_out(session, fetch::handle(context, request, topics)),
                Err(error) => FetchResponse::default().with_error_code(error.code()),
            }),
            Body::OffsetForLeaderEpoch(request) => context.reply(&epoch_ends::handle(context, request, topics)),
            Body::OffsetCommit(request) => context.reply(&group.commit(request)),
            Body::JoinGroup(request) => group.join(request, &mut progress.member),
            Body::SyncGroup(request) => group.sync(request, &mut progress.member),
            Body::Heartbeat(request) => context.reply(&group.heartbeat(request)),
            Body::LeaveGroup(request) => context.reply(&group.leave(request)),
            Body::ConsumerGroupHeartbeat(request) => {
                context.reply(&group.incremental_heartbeat(request, settings, heartbeats))
            }
            Body::ListOffsets(request) => context.reply(&list_offsets::handle(context, request, topics)),
            Body::Metadata(request) => context.reply(&metadata::handle(context, request, nodes, topics, settings)),
            Body::ApiVersions(request) => context.reply(&api_versions::handle(context, request, versions, coordinator)),
            Body::FindCoordinator(request) => {
                context.reply(&find_coordinator::handle(context, request, coordinator, nodes))
            }
            Body::InitProducerId(request) => context.reply(&group.transactions().init_producer_id(request)),
            Body::AddPartitionsToTxn(request) => context.reply(&group.transactions().add_partitions(request)),
            Body::AddOffsetsToTxn(request) => context.reply(&group.transactions().add_offsets(request)),
            Body::TxnOffsetCommit(request) => context.reply(&group.transactions().commit_offsets(request)),
            Body::EndTxn(request) => context.reply(&group.transactions().end(request)),
            Body::DescribeConfigs(request) => context.reply(&describe_configs::handle(context, request, topics)),
            Body::OffsetFetch(request) => {
                context.reply(&offset_fetch::handle(context, request, coordinator, nodes, topics))
            }
        };
        // Markers that have no delay are written before the reply.
        self.advance(context.now);
        outcome
    }
}
