//! What kafring aims for. Each target is a figure from one run, and a bound on it.

use crate::contenders::Contender::{self, Bare, Codec, Java, Kafring, Librdkafka};
use crate::results::Metric::{self, Cpu, Load, Memory, P50, P99, P999, Rate};
use crate::results::{self, WorkloadResult};

/// What is computed from kafring's median in the target's workload.
#[derive(Clone, Copy, Debug)]
enum Figure {
    Itself(Metric),
    BetterThan(Contender, Metric),
    BetterThanEveryPeer(Metric),
    /// Its CPU time over the sum of these, each a contender's in a workload.
    CpuOver(&'static [(&'static str, Contender)]),
}

#[derive(Clone, Copy, Debug)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Debug)]
pub struct Target {
    pub workload: &'static str,
    figure: Figure,
    pub bound: Bound,
}

const fn target(workload: &'static str, figure: Figure, bound: Bound) -> Target {
    Target { workload, figure, bound }
}

use Bound::{AtLeast, AtMost};
use Figure::{BetterThan, BetterThanEveryPeer, CpuOver, Itself};

pub const TARGETS: &[Target] = &[
    target("plain-100b", BetterThan(Librdkafka, Cpu), AtLeast(7.0)),
    target("plain-100b", BetterThanEveryPeer(Rate), AtLeast(3.0)),
    target("keyed-100b", BetterThanEveryPeer(Cpu), AtLeast(4.0)),
    target("plain-1kb", BetterThan(Librdkafka, Cpu), AtLeast(3.0)),
    target("plain-1kb", CpuOver(&[("plain-1kb", Bare)]), AtMost(1.5)),
    target("json-lz4", CpuOver(&[("json-lz4", Codec), ("json-none", Kafring)]), AtMost(1.2)),
    target("json-lz4", BetterThanEveryPeer(Cpu), AtLeast(1.0)),
    target("json-zstd", CpuOver(&[("json-zstd", Codec), ("json-none", Kafring)]), AtMost(1.2)),
    target("json-zstd", BetterThanEveryPeer(Cpu), AtLeast(1.0)),
    target("spread-5000", CpuOver(&[("spread-12", Kafring)]), AtMost(2.0)),
    target("spread-5000", Itself(Memory), AtMost(64.0)),
    target("call-100k", BetterThanEveryPeer(P99), AtLeast(5.0)),
    target("call-100k", BetterThanEveryPeer(P999), AtLeast(5.0)),
    target("ack-1k", BetterThanEveryPeer(P50), AtLeast(1.0)),
    target("ack-1k", BetterThanEveryPeer(P99), AtLeast(1.0)),
    target("ack-100k", BetterThanEveryPeer(P50), AtLeast(1.0)),
    target("ack-100k", BetterThanEveryPeer(P99), AtLeast(1.0)),
    target("commit-100b", CpuOver(&[("plain-100b", Kafring)]), AtMost(1.1)),
    target("idle", Itself(Load), AtMost(0.1)),
    target("kafka-100b", BetterThanEveryPeer(Rate), AtLeast(1.0)),
    target("kafka-100b", BetterThanEveryPeer(Cpu), AtLeast(3.0)),
    target("kafka-tls", BetterThan(Librdkafka, Cpu), AtLeast(3.0)),
    target("kafka-commit", BetterThan(Java, P50), AtLeast(1.0)),
    target("kafka-commit", BetterThan(Java, P99), AtLeast(1.0)),
];

impl Target {
    /// The workloads whose figures this target's own are divided by.
    pub fn compared_workloads(&self) -> impl Iterator<Item = &'static str> {
        let parts = if let CpuOver(parts) = self.figure { parts } else { &[] };
        parts.iter().map(|&(workload, _)| workload)
    }

    /// Says in words what the figure is, and computes it. `None` if the run left out something that it needs.
    pub fn evaluate(&self, results: &[WorkloadResult]) -> Option<(String, f64)> {
        let own = results::find(results, self.workload)?;
        let against = |peer: Contender, metric| Some((peer.name(), own.advantage(peer, metric)?));
        Some(match self.figure {
            Itself(metric) => (metric.heading().to_owned(), own.median(Kafring, metric)?),
            BetterThan(peer, metric) => {
                let (peer, advantage) = against(peer, metric)?;
                (format!("{}, times better than {peer}", metric.heading()), advantage)
            }
            BetterThanEveryPeer(metric) => {
                let peers = own.clients.iter().map(|client| client.contender).filter(|contender| contender.is_peer());
                let (peer, advantage) =
                    peers.filter_map(|peer| against(peer, metric)).min_by(|a, b| a.1.total_cmp(&b.1))?;
                (format!("{}, times better than the best peer ({peer})", metric.heading()), advantage)
            }
            CpuOver(parts) => {
                let sum: Option<f64> =
                    parts.iter().map(|&(name, contender)| results::find(results, name)?.median(contender, Cpu)).sum();
                let names: Vec<_> = parts.iter().map(|(name, who)| format!("{} in {name}", who.name())).collect();
                (format!("{}, over that of {}", Cpu.heading(), names.join(" plus ")), own.median(Kafring, Cpu)? / sum?)
            }
        })
    }
}
