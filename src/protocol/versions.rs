//! Which versions of each request a broker speaks.

use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};
use kafka_protocol::protocol::StrBytes;

use super::{ErrorCode, Malformed, Reply, UnsupportedApi};

#[derive(Default)]
pub(crate) struct Versions(ApiVersionsResponse);

pub(crate) enum Negotiation {
    /// The broker does not speak the version that we asked in.
    TryVersion(i16),
    Done(Versions),
    Refused(UnsupportedApi),
}

impl Versions {
    /// The oldest that lists the cluster's features. Some servers cope badly with a version that they do not know.
    pub const FIRST_TRY: i16 = 3;

    pub fn request() -> ApiVersionsRequest {
        ApiVersionsRequest::default()
            .with_client_software_name(StrBytes::from_static_str("kafring"))
            .with_client_software_version(StrBytes::from_static_str(env!("CARGO_PKG_VERSION")))
    }

    pub fn negotiate(reply: Reply) -> Result<Negotiation, Malformed> {
        const KEY: i16 = ApiKey::ApiVersions as i16;
        let asked = reply.version;
        if reply.body.starts_with(&ErrorCode::UNSUPPORTED_VERSION.number().to_be_bytes()) && asked > 0 {
            // Servers differ in what follows the code, and all of them speak version 0.
            return Ok(Negotiation::TryVersion(0));
        }
        match reply.decode::<ApiVersionsRequest>()? {
            answer if answer.error_code == 0 => Ok(Negotiation::Done(Self(answer))),
            _ => Ok(Negotiation::Refused(UnsupportedApi(KEY))),
        }
    }

    pub fn has_first_try(&self) -> bool {
        self.pick(ApiKey::ApiVersions as i16, Self::FIRST_TRY..=Self::FIRST_TRY).is_ok()
    }

    /// A controller takes part in elections, and takes no records.
    pub fn are_a_controllers(&self) -> bool {
        let lists = |key: ApiKey| self.0.api_keys.iter().any(|api| api.api_key == key as i16);
        lists(ApiKey::Vote) && !lists(ApiKey::Produce)
    }

    pub fn throttle(&self) -> Duration {
        Duration::from_millis(self.0.throttle_time_ms.max(0) as u64)
    }

    /// The epoch of the cluster's finalized features, which is -1 if the broker knows none, and one feature's level.
    pub fn finalized(&self, feature: &str) -> (i64, i16) {
        let found = self.0.finalized_features.iter().find(|finalized| finalized.name.as_str() == feature);
        (self.0.finalized_features_epoch, found.map_or(0, |finalized| finalized.max_version_level))
    }

    /// The newest of `ours` that the broker speaks too.
    pub fn pick(&self, api_key: i16, ours: RangeInclusive<i16>) -> Result<i16, UnsupportedApi> {
        let theirs = self.0.api_keys.iter().find(|api| api.api_key == api_key);
        let newest = theirs.map(|api| (api.min_version, api.max_version.min(*ours.end())));
        let common = newest.filter(|&(oldest, newest)| newest >= oldest.max(*ours.start()));
        common.map(|(_, newest)| newest).ok_or(UnsupportedApi(api_key))
    }
}

#[cfg(test)]
#[test]
fn a_refusal_leads_to_version_0_whatever_follows_its_code() {
    // The first is from librdkafka's mock cluster.
    for body in [&b"\x00\x23\x01\x00\x12\x00\x00\x00\x02\x00\x00\x00\x00"[..], b"\x00\x23", b"\x00\x23\0\0\0\0"] {
        let reply = Reply { key: ApiKey::ApiVersions, version: Versions::FIRST_TRY, body: body.into() };
        assert!(matches!(Versions::negotiate(reply), Ok(Negotiation::TryVersion(0))));
    }
}
