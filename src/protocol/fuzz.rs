//! One way into every reply decoder, for the mutation test and for the target in `fuzz/`.

use bytes::Bytes;
use kafka_protocol::messages::*;

use super::batch::Decompressor;
use super::batch::fetched::{FetchedBatch, check_records};
use super::fetch::{FETCH_VERSIONS, FetchReply, PartitionData, TopicKey};
use super::group::{Assignment, Subscription};
use super::produce::{PRODUCE_VERSIONS, ProduceReply};
use super::{ApiRequest, Reply};

/// `input` is a request's key and version, a byte each, and then the body of its reply. Returns whether that was
/// accepted.
pub fn decode_any_reply(input: &[u8]) -> bool {
    let [key, version, body @ ..] = input else { return false };
    let version = i16::from(*version);
    match ApiKey::try_from(i16::from(*key)) {
        Ok(ApiKey::Produce) => {
            PRODUCE_VERSIONS.contains(&version) && ProduceReply::decode(body, version, |_, _, _| Ok(())).is_ok()
        }
        Ok(ApiKey::Metadata) => decode::<MetadataRequest>(body, version),
        Ok(ApiKey::ApiVersions) => decode::<ApiVersionsRequest>(body, version),
        Ok(ApiKey::InitProducerId) => decode::<InitProducerIdRequest>(body, version),
        Ok(ApiKey::SaslHandshake) => decode::<SaslHandshakeRequest>(body, version),
        Ok(ApiKey::SaslAuthenticate) => decode::<SaslAuthenticateRequest>(body, version),
        Ok(ApiKey::FindCoordinator) => decode::<FindCoordinatorRequest>(body, version),
        Ok(ApiKey::AddPartitionsToTxn) => decode::<AddPartitionsToTxnRequest>(body, version),
        Ok(ApiKey::AddOffsetsToTxn) => decode::<AddOffsetsToTxnRequest>(body, version),
        Ok(ApiKey::TxnOffsetCommit) => decode::<TxnOffsetCommitRequest>(body, version),
        Ok(ApiKey::EndTxn) => decode::<EndTxnRequest>(body, version),
        Ok(ApiKey::DescribeConfigs) => decode::<DescribeConfigsRequest>(body, version),
        Ok(ApiKey::OffsetFetch) => decode::<OffsetFetchRequest>(body, version),
        Ok(ApiKey::GetTelemetrySubscriptions) => decode::<GetTelemetrySubscriptionsRequest>(body, version),
        Ok(ApiKey::PushTelemetry) => decode::<PushTelemetryRequest>(body, version),
        Ok(ApiKey::Fetch) => FETCH_VERSIONS.contains(&version) && decode_fetch(body, version),
        Ok(ApiKey::ListOffsets) => decode::<ListOffsetsRequest>(body, version),
        Ok(ApiKey::OffsetForLeaderEpoch) => decode::<OffsetForLeaderEpochRequest>(body, version),
        Ok(ApiKey::OffsetCommit) => decode::<OffsetCommitRequest>(body, version),
        Ok(ApiKey::JoinGroup) => decoded::<JoinGroupRequest>(body, version)
            .is_some_and(|joined| joined.members.iter().all(|member| Subscription::decode(&member.metadata).is_ok())),
        Ok(ApiKey::SyncGroup) => decoded::<SyncGroupRequest>(body, version)
            .is_some_and(|synced| Assignment::decode(&synced.assignment).is_ok()),
        Ok(ApiKey::Heartbeat) => decode::<HeartbeatRequest>(body, version),
        Ok(ApiKey::LeaveGroup) => decode::<LeaveGroupRequest>(body, version),
        Ok(ApiKey::ConsumerGroupHeartbeat) => decode::<ConsumerGroupHeartbeatRequest>(body, version),
        _ => false,
    }
}

fn decode<C: ApiRequest>(body: &[u8], version: i16) -> bool {
    decoded::<C>(body, version).is_some()
}

fn decoded<C: ApiRequest>(body: &[u8], version: i16) -> Option<C::Response> {
    let key = ApiKey::try_from(C::KEY).ok().filter(|_| C::VERSIONS_SPOKEN.contains(&version))?;
    Reply { key, version, body: Bytes::copy_from_slice(body) }.decode::<C>().ok()
}

/// Goes on into every batch, with no regard to its CRC, which would stop nearly all mutations.
fn decode_fetch(body: &[u8], version: i16) -> bool {
    let (mut decompressor, mut plain) = (Decompressor::default(), vec![0; 1 << 16]);
    let open = |_: TopicKey<'_>, data: PartitionData<'_>| {
        let mut rest = data.records;
        while let Ok(Some(batch)) = FetchedBatch::first_of(rest) {
            rest = &rest[batch.len()..];
            let _ = (batch.next_offset(), batch.has_right_crc(), batch.is_abort_marker());
            let _ = check_records(batch.payload(), batch.count(), 1);
            if let Ok(length) = decompressor.decompress(batch.codec(), batch.payload(), &mut plain) {
                let _ = check_records(&plain[..length], batch.count(), 1);
            }
        }
    };
    FetchReply::decode(body, version, open).is_ok()
}
