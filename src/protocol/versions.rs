//! Which versions of each request a broker speaks.

use std::ops::RangeInclusive;

use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};
use kafka_protocol::protocol::StrBytes;

use super::{ApiRequest, ErrorCode, Malformed, Reply, UnsupportedApi};

#[derive(Default)]
pub(crate) struct Versions(ApiVersionsResponse);

pub(crate) enum Negotiation {
    /// The broker does not speak the version that we asked in.
    TryVersion(i16),
    Done(Versions),
    Refused(UnsupportedApi),
}

impl Versions {
    pub const FIRST_TRY: i16 = *ApiVersionsRequest::VERSIONS_SPOKEN.end();

    pub fn request() -> ApiVersionsRequest {
        ApiVersionsRequest::default()
            .with_client_software_name(StrBytes::from_static_str("kafring"))
            .with_client_software_version(StrBytes::from_static_str(env!("CARGO_PKG_VERSION")))
    }

    pub fn negotiate(reply: Reply) -> Result<Negotiation, Malformed> {
        const KEY: i16 = ApiKey::ApiVersions as i16;
        let asked = reply.version;
        if reply.body.starts_with(&ErrorCode::UNSUPPORTED_VERSION.number().to_be_bytes()) && asked > 0 {
            // The refusal is always in version 0. Since Kafka 2.4 it says which version would do.
            let refusal = Self(Reply { version: 0, ..reply }.decode::<ApiVersionsRequest>()?);
            return Ok(Negotiation::TryVersion(refusal.pick(KEY, 0..=asked - 1).unwrap_or(0)));
        }
        match reply.decode::<ApiVersionsRequest>()? {
            answer if answer.error_code == 0 => Ok(Negotiation::Done(Self(answer))),
            _ => Ok(Negotiation::Refused(UnsupportedApi(KEY))),
        }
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
