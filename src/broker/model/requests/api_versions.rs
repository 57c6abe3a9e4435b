//! ApiVersions, v0 to v4.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey, SupportedFeatureKey};
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};

use super::{Context, Outcome};
use crate::broker::model::api::Versions;
use crate::broker::model::transactions::{Coordinator, Protocol};
use crate::broker::model::{Api, Release};

const TRANSACTION_VERSION: &str = "transaction.version";

pub(super) fn handle(
    context: Context,
    request: &ApiVersionsRequest,
    versions: &Versions,
    coordinator: &Coordinator,
) -> ApiVersionsResponse {
    let response = ApiVersionsResponse::default();
    let labels = [&request.client_software_name, &request.client_software_version];
    if context.injected_code() != 0 {
        return response.with_error_code(context.injected_code());
    } else if context.version >= 3 && !labels.into_iter().all(|label| is_software_label(label)) {
        return response.with_error_code(ResponseError::InvalidRequest.code());
    }
    let supported = SupportedFeatureKey::default().with_name(TRANSACTION_VERSION.into()).with_max_version(2);
    let level = if coordinator.protocol == Protocol::V2 { 2 } else { 1 };
    let finalized = FinalizedFeatureKey::default().with_name(TRANSACTION_VERSION.into());
    response
        .with_api_keys(Api::ALL.into_iter().filter_map(|api| listing(api, versions)).collect())
        // Before v4 a feature cannot have 0 as its lowest level.
        .with_supported_features(if context.version >= 4 { vec![supported] } else { Vec::new() })
        .with_finalized_features_epoch(coordinator.features_epoch)
        .with_finalized_features(vec![finalized.with_min_version_level(level).with_max_version_level(level)])
}

/// The answer to a version that is too new, in v0 so that any client can read it. Before 2.4 it listed nothing.
pub(super) fn unsupported_version(context: Context, versions: &Versions) -> Outcome {
    let own_versions = listing(Api::ApiVersions, versions).filter(|_| versions.release != Release::Kafka2_1);
    let response = ApiVersionsResponse::default()
        .with_error_code(ResponseError::UnsupportedVersion.code())
        .with_api_keys(own_versions.into_iter().collect());
    Context { version: 0, ..context }.reply(&response)
}

fn listing(api: Api, versions: &Versions) -> Option<ApiVersion> {
    let (min, max) = versions.advertised(api).into_inner();
    (min <= max)
        .then(|| ApiVersion::default().with_api_key(api.key() as i16).with_min_version(min).with_max_version(max))
}

fn is_software_label(label: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    label.starts_with(alphanumeric)
        && label.ends_with(alphanumeric)
        && label.chars().all(|c| alphanumeric(c) || matches!(c, '.' | '-'))
}
