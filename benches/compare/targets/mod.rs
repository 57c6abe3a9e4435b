//! What kafring aims for. Each target is a figure of one contender from one run, and a bound on it.

mod figure;

use std::fmt;

use Bound::{Above, AtLeast, AtMost, Under};
use figure::Figure::{self, *};
use figure::{BUDGET_MICROS, best_linger};

use crate::contenders::Contender::{
    self, Bare, BareReceive, Barnabas, Codec, DefaultPool, Floor, FromC, FromCStatic, Java, Kafring, Librdkafka,
    NoTokens, Priority, PriorityNoLinger, SerdeJson, SmallBacklog, TopicBatch, Writer, WriterBatch,
};
use crate::results::Metric::{Cpu, Load, Memory, P50, P99, P999, Rate, Refused};
use crate::results::{self, WorkloadResult};

pub const TARGETS: &[Target] = &[
    target("plain-100b", CpuOverFloor(Floor), AtMost(1.3)),
    target("plain-100b", BetterThan(Librdkafka, Cpu), AtLeast(7.0)),
    target("plain-100b", BetterThanEveryPeer(Rate), AtLeast(3.0)),
    target("plain-100b", CpuOverFloor(Floor), AtMost(1.1)).of(Writer),
    target("plain-100b", BetterThan(Librdkafka, Cpu), AtLeast(10.0)).of(Writer),
    target("plain-100b", BetterThan(Barnabas, Cpu), AtLeast(2.0)).of(Writer),
    target("plain-100b", CpuOverFloor(Floor), AtMost(1.1)).of(TopicBatch),
    target("plain-100b", BetterThan(Librdkafka, Cpu), AtLeast(10.0)).of(TopicBatch),
    target("plain-100b", BetterThan(Barnabas, Cpu), AtLeast(2.0)).of(TopicBatch),
    target("plain-100b", CpuOverFloor(Floor), AtMost(1.1)).of(WriterBatch),
    target("plain-100b", BetterThan(Librdkafka, Cpu), AtLeast(10.0)).of(WriterBatch),
    target("plain-100b", BetterThan(Barnabas, Cpu), AtLeast(2.0)).of(WriterBatch),
    target("keyed-100b", BetterThanEveryPeer(Cpu), AtLeast(4.0)),
    target("keyed-100b", BetterThanEveryPeer(Cpu), AtLeast(4.0)).of(Writer),
    target("plain-1kb", CpuOverFloor(Floor), AtMost(1.15)),
    target("plain-1kb", BetterThan(Barnabas, Cpu), AtLeast(1.3)),
    target("plain-1kb", CpuOverFloor(Floor), AtMost(1.15)).of(DefaultPool),
    target("plain-1kb", BetterThan(Barnabas, Cpu), AtLeast(1.3)).of(DefaultPool),
    target("plain-1kb", BetterThan(Librdkafka, Cpu), AtLeast(3.0)),
    target("plain-1kb", CpuOverFloor(Bare), AtMost(1.5)),
    target("json-none", CpuOverFloor(Floor), AtMost(1.15)),
    target("json-none", BetterThan(Barnabas, Cpu), AtLeast(1.3)),
    target("json-none", CpuOverFloor(Floor), AtMost(1.15)).of(DefaultPool),
    target("json-none", BetterThan(Barnabas, Cpu), AtLeast(1.3)).of(DefaultPool),
    target("json-lz4", CpuOver(&[("json-lz4", Codec), ("json-none", Kafring)]), AtMost(1.2)),
    target("json-lz4", BetterThanEveryPeer(Cpu), AtLeast(1.0)),
    target("json-zstd", CpuOver(&[("json-zstd", Codec), ("json-none", Kafring)]), AtMost(1.2)),
    target("json-zstd", BetterThanEveryPeer(Cpu), AtLeast(1.0)),
    target("json-struct", AddedCpuOverFloor("plain-300b", SerdeJson), AtMost(1.1)),
    target("spread-5000", CpuOver(&[("spread-12", Kafring)]), AtMost(2.0)),
    target("spread-5000", Itself(Memory), AtMost(64.0)),
    target("spread-10000", WorstCpuOver("spread-12"), AtMost(2.0)),
    target("spread-10000", Itself(Memory), AtMost(64.0)),
    target("call-100k", BetterThanEveryPeer(P99), Above(1.0)),
    target("call-100k", BetterThanEveryPeer(P999), AtLeast(10.0)),
    target("ack-1k", BetterThanEveryPeer(P50), AtLeast(1.0)),
    target("ack-1k", BetterThanEveryPeer(P99), AtLeast(1.0)),
    target("ack-100k", BetterThanEveryPeer(P50), AtLeast(1.0)),
    target("ack-100k", BetterThanEveryPeer(P99), AtLeast(1.0)),
    target("small-beside-zstd", RiseFrom("small-alone", P99), Under(500.0)),
    target("commit-100b", CpuOver(&[("plain-100b", Kafring)]), AtMost(1.1)),
    target("idle", Itself(Load), AtMost(0.1)),
    target("long-1", BetterThanEveryPeer(Rate), AtLeast(1.0)),
    target("long-12", BetterThanEveryPeer(Rate), AtLeast(1.0)),
    target("long-1-unordered", BetterThanEveryPeer(Rate), AtLeast(1.0)),
    target("long-12-unordered", BetterThanEveryPeer(Rate), AtLeast(1.0)),
    target("kafka-100b", BetterThanEveryPeer(Rate), AtLeast(1.0)),
    target("kafka-100b", BetterThanEveryPeer(Cpu), AtLeast(3.0)),
    target("kafka-tls", BetterThan(Librdkafka, Cpu), AtLeast(3.0)),
    target("kafka-commit", BetterThan(Java, P50), AtLeast(1.0)),
    target("kafka-commit", BetterThan(Java, P99), AtLeast(1.0)),
    target("service-tokens", CpuOverFloor(NoTokens), AtMost(1.25)),
    target("service-tokens", BetterThan(Librdkafka, Cpu), AtLeast(5.0)),
    target("service-c", CpuOverFloor(Kafring), AtMost(1.15)).of(FromC),
    target("service-c", CpuOverFloor(Kafring), AtMost(1.15)).of(FromCStatic),
    target("service-budget-1k", Itself(P99), AtMost(BUDGET_MICROS)),
    target("service-budget-1k", LoadOverBestLinger, AtMost(1.2)),
    target("service-budget-100k", Itself(P99), AtMost(BUDGET_MICROS)),
    target("service-budget-100k", LoadOverBestLinger, AtMost(1.2)),
    target("service-budget-1m", Itself(P99), AtMost(BUDGET_MICROS)),
    target("service-budget-1m", LoadOverBestLinger, AtMost(1.2)),
    target("service-orders-logs", TimesThatIn("service-orders", P99), AtMost(2.0)).of(Priority),
    target("service-orders-logs", Worst(Refused), AtMost(0.0)).of(Priority),
    target("service-orders-logs", TimesThatIn("service-orders", P99), AtMost(2.0)).of(PriorityNoLinger),
    target("service-orders-logs", Worst(Refused), AtMost(0.0)).of(PriorityNoLinger),
    target("service-orders-zstd", TimesThatIn("service-orders", P99), AtMost(2.0)).of(Priority),
    target("service-orders-zstd", Worst(Refused), AtMost(0.0)).of(Priority),
    target("service-orders-zstd", TimesThatIn("service-orders", P99), AtMost(2.0)).of(PriorityNoLinger),
    target("service-orders-zstd", Worst(Refused), AtMost(0.0)).of(PriorityNoLinger),
    target("spool-100b", CpuOverFloor(Kafring), AtMost(1.03)).of(Contender::Overflow),
    target("spool-100b", BetterThan(Librdkafka, Cpu), Above(1.0)).of(Contender::Durable),
    target("spool-100b", BetterThan(Contender::BareDisk, Rate), AtLeast(0.7)).of(Contender::Durable),
    target("spool-100b", BetterThan(Kafring, Rate), AtLeast(0.8)).of(Contender::Draining),
    target("spool-100b", BetterThan(Kafring, Rate), AtLeast(0.8)).of(Contender::DrainingUncached),
    target("spool-100b", BetterThan(Contender::BareDiskRead, Rate), AtLeast(0.8)).of(Contender::DrainingUncached),
    target("load-jsonl", BetterThan(Contender::Kcat, Rate), Above(1.0)),
    target("read-100b", BetterThanEveryPeer(Cpu), AtLeast(5.0)),
    target("read-1kb", CpuOverFloor(BareReceive), AtMost(1.4)),
    target("read-lz4", CpuOver(&[("read-lz4", Codec), ("read-json", Kafring)]), AtMost(1.15)),
    target("read-zstd", CpuOver(&[("read-zstd", Codec), ("read-json", Kafring)]), AtMost(1.15)),
    target("read-5000", CpuOver(&[("read-50", Kafring)]), AtMost(1.5)),
    target("read-5000", Itself(Memory), Under(64.0)),
    target("kafka-read-1k", BetterThanEveryPeer(P50), Above(1.0)),
    target("kafka-read-1k", BetterThanEveryPeer(P99), Above(1.0)),
    target("kafka-read-1k", BetterThanEveryPeer(P50), Above(1.0)).of(Contender::OnShard),
    target("kafka-read-1k", BetterThanEveryPeer(P99), Above(1.0)).of(Contender::OnShard),
    target("kafka-read-100k", BetterThanEveryPeer(P50), Above(1.0)),
    target("kafka-read-100k", BetterThanEveryPeer(P99), Above(1.0)),
    target("kafka-copy", BetterThan(Java, Cpu), AtLeast(4.0)),
    // Wherever a peer's memory is measured, but for the wide spreads, which have a bound of their own.
    target("plain-100b", BetterThanEveryPeer(Memory), AtLeast(1.0)),
    target("keyed-100b", BetterThanEveryPeer(Memory), AtLeast(1.0)),
    target("plain-1kb", BetterThanEveryPeer(Memory), AtLeast(1.0)),
    target("json-none", BetterThanEveryPeer(Memory), AtLeast(1.0)),
    target("json-lz4", BetterThanEveryPeer(Memory), AtLeast(1.0)),
    target("json-zstd", BetterThanEveryPeer(Memory), AtLeast(1.0)),
    target("spread-12", BetterThanEveryPeer(Memory), AtLeast(1.0)),
    target("spread-12", BetterThanEveryPeer(Memory), AtLeast(1.0)).of(SmallBacklog),
    target("commit-100b", BetterThanEveryPeer(Memory), AtLeast(1.0)),
    target("kafka-100b", BetterThanEveryPeer(Memory), AtLeast(1.0)),
    target("kafka-tls", BetterThanEveryPeer(Memory), AtLeast(1.0)),
    target("kafka-lz4", BetterThanEveryPeer(Memory), AtLeast(1.0)),
    target("kafka-lz4", BetterThanEveryPeer(Memory), AtLeast(1.0)).of(SmallBacklog),
    target("kafka-three", BetterThanEveryPeer(Memory), AtLeast(1.0)),
    target("kafka-three", BetterThanEveryPeer(Memory), AtLeast(1.0)).of(SmallBacklog),
];

#[derive(Clone, Copy, Debug)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
    Above(f64),
    Under(f64),
}

impl Bound {
    pub fn is_met_by(self, value: f64) -> bool {
        match self {
            AtLeast(bound) => value >= bound,
            AtMost(bound) => value <= bound,
            Above(bound) => value > bound,
            Under(bound) => value < bound,
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            AtLeast(bound) => write!(f, "at least {bound}"),
            AtMost(bound) => write!(f, "at most {bound}"),
            Above(bound) => write!(f, "above {bound}"),
            Under(bound) => write!(f, "under {bound}"),
        }
    }
}

#[derive(Debug)]
pub struct Target {
    pub workload: &'static str,
    pub contender: Contender,
    pub figure: Figure,
    pub bound: Bound,
}

/// A target for kafring's first row.
const fn target(workload: &'static str, figure: Figure, bound: Bound) -> Target {
    Target { workload, contender: Kafring, figure, bound }
}

impl Target {
    const fn of(self, contender: Contender) -> Target {
        Target { contender, ..self }
    }

    /// Says in words what the figure is, and computes it. `None` if the run left out something that it needs.
    pub fn evaluate(&self, results: &[WorkloadResult]) -> Option<(String, f64)> {
        self.figure.evaluate(self.contender, results::find(results, self.workload)?, results)
    }

    /// A budget need hold only where some fixed linger does.
    pub fn is_beyond_every_linger(&self, results: &[WorkloadResult]) -> bool {
        results::find(results, self.workload).and_then(best_linger).is_some_and(|best| best.is_err())
    }

    /// The floor's own lead in CPU time over the peer, if even that misses the bound.
    pub fn missed_by_floor(&self, results: &[WorkloadResult]) -> Option<f64> {
        let own = results::find(results, self.workload).filter(|_| self.figure.is_cpu_against_a_peer())?;
        let (_, lead) = self.figure.evaluate(Floor, own, results)?;
        (!self.bound.is_met_by(lead)).then_some(lead)
    }
}
