//! Checks of the cluster: one for each bootstrap server, and one for each address that the cluster advertises.

use std::collections::BTreeSet;

use kafring::{BrokerProbe, Builder, Problem};

use super::{Check, Verdict};
use crate::settings::in_effect;

pub fn check(builder: &Builder) -> Vec<Check> {
    let probes = match builder.probe() {
        Ok(probes) => probes,
        Err(error) => {
            let verdict = Verdict::Failure("mend this; no broker was tried".into());
            return vec![Check { subject: "settings".into(), finding: error.to_string(), verdict }];
        }
    };
    let protocol = in_effect(builder, "security.protocol").unwrap_or_default();
    let security = match in_effect(builder, "sasl.mechanism").filter(|_| protocol.starts_with("SASL")) {
        Some(mechanism) => format!("{protocol} with {mechanism}"),
        None => protocol,
    };
    let mut checks: Vec<_> = probes.iter().map(|probe| broker(probe, &security)).collect();

    let ids = probes.iter().filter_map(|probe| probe.outcome.as_ref().ok()?.cluster_id.as_deref());
    let ids = Vec::from_iter(ids.collect::<BTreeSet<_>>());
    let verdict = match ids.len() {
        0 => return checks,
        1 => Verdict::Fine,
        _ => Verdict::Failure("these are different clusters; check bootstrap.servers and advertised.listeners".into()),
    };
    checks.push(Check { subject: "cluster id".into(), finding: ids.join(", "), verdict });
    checks
}

fn broker(probe: &BrokerProbe, security: &str) -> Check {
    let (finding, verdict) = match &probe.outcome {
        Ok(info) => {
            let (version, round_trip) = (info.produce_version, info.round_trip);
            (format!("{security}, Produce v{version}, answers in {round_trip:.1?}"), Verdict::Fine)
        }
        Err(error) => (error.problem().to_string(), Verdict::Failure(advice(error.problem(), probe.node_id).into())),
    };
    let subject = probe.node_id.map_or("bootstrap".into(), |id| format!("broker {id}"));
    Check { subject, finding: format!("{}: {finding}", probe.address), verdict }
}

fn advice(problem: &Problem, node_id: Option<i32>) -> &'static str {
    match (problem, node_id) {
        (Problem::Resolve(_) | Problem::Connect(_) | Problem::SetupTimeout(_), Some(_)) => {
            "producers go to the address that a broker advertises; make this one reachable from here, or change the \
             broker's advertised.listeners"
        }
        (Problem::Resolve(_), None) => "check the name's spelling, and this machine's DNS",
        (Problem::Connect(_) | Problem::SetupTimeout(_), None) => {
            "check the port, that the broker is running, and any firewall on the way"
        }
        (Problem::Tls(_), _) => {
            "check the truststore, the names in the broker's certificate, and any client certificate"
        }
        (Problem::Authentication { .. } | Problem::Credentials(_), _) => "check sasl.mechanism and the credentials",
        (Problem::Unsupported { .. }, _) => "upgrade the broker",
        (Problem::RequestTimeout(_), _) => "the broker is stalled or overloaded; look at its log",
        _ => "check that this port is a Kafka listener for clients, and that security.protocol is that listener's",
    }
}
