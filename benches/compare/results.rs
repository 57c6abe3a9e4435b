//! What was measured. A results file has one line of JSON for each workload, and every report is made from these.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::contenders::Contender;
use crate::workloads::Workload;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    Cpu,
    Rate,
    Wire,
    Memory,
    Load,
    P50,
    P99,
    P999,
    Refused,
}

impl Metric {
    pub fn heading(self) -> &'static str {
        match self {
            Self::Cpu => "CPU ns/record",
            Self::Rate => "M records/s",
            Self::Wire => "bytes sent/record",
            Self::Memory => "peak MiB",
            Self::Load => "% of a core",
            Self::P50 => "p50 µs",
            Self::P99 => "p99 µs",
            Self::P999 => "p99.9 µs",
            Self::Refused => "refused",
        }
    }
}

/// One metric over a client's rounds, in the unit of the metric's heading.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spread {
    pub median: f64,
    /// The least and the most. Bytes sent and memory have none, since they hardly vary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<(f64, f64)>,
    /// In the order in which they ran, where there is a range.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rounds: Vec<f64>,
}

impl Spread {
    /// `rounds` must not be empty.
    pub fn of(metric: Metric, rounds: impl Iterator<Item = f64>) -> Spread {
        // Five digits are more than a report shows, and come back from a results file unchanged.
        let rounded = |value: f64| format!("{value:.4e}").parse().unwrap();
        let rounds: Vec<f64> = rounds.map(rounded).collect();
        let median = rounded(median(rounds.clone()));
        if matches!(metric, Metric::Wire | Metric::Memory) {
            return Spread { median, range: None, rounds: Vec::new() };
        }
        let range = rounds.iter().copied().reduce(f64::min).zip(rounds.iter().copied().reduce(f64::max));
        Spread { median, range, rounds }
    }

    /// The median of each round's ratio. The machine's speed changes within a run, and two medians could come from
    /// different stretches of it.
    fn over(&self, other: &Spread) -> f64 {
        let ratios: Vec<f64> = self.rounds.iter().zip(&other.rounds).map(|(ours, theirs)| ours / theirs).collect();
        if ratios.is_empty() { self.median / other.median } else { median(ratios) }
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    let last = values.len() - 1;
    values[last / 2].midpoint(values[last.div_ceil(2)])
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClientResult {
    pub contender: Contender,
    /// Empty if the client failed.
    pub metrics: BTreeMap<Metric, Spread>,
}

impl ClientResult {
    pub fn failed(&self) -> bool {
        self.metrics.is_empty()
    }
}

/// Where and how a workload was measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub machine: String,
    /// The system's default for TCP.
    pub congestion_control: String,
    pub versions: Vec<String>,
    pub rounds: u32,
    pub seconds: f64,
    /// What `-X` set for kafring.
    pub settings: Vec<String>,
}

impl Setup {
    /// On loopback kafring replaces BBR, and the peers pay for its pacing. On a network they all would.
    pub fn paces_only_peers(&self) -> bool {
        self.congestion_control.starts_with("bbr")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkloadResult {
    pub workload: &'static Workload,
    pub setup: Setup,
    pub clients: Vec<ClientResult>,
}

impl WorkloadResult {
    pub fn spread(&self, contender: Contender, metric: Metric) -> Option<&Spread> {
        self.clients.iter().find(|client| client.contender == contender)?.metrics.get(&metric)
    }

    pub fn median(&self, contender: Contender, metric: Metric) -> Option<f64> {
        Some(self.spread(contender, metric)?.median)
    }

    /// `contender`'s figure over `other`'s.
    pub fn ratio(&self, contender: Contender, other: Contender, metric: Metric) -> Option<f64> {
        Some(self.spread(contender, metric)?.over(self.spread(other, metric)?))
    }

    /// How many times better `contender` did than `peer`. Below 1, it lost.
    pub fn advantage(&self, contender: Contender, peer: Contender, metric: Metric) -> Option<f64> {
        if metric == Metric::Rate { self.ratio(contender, peer, metric) } else { self.ratio(peer, contender, metric) }
    }
}

pub fn find<'a>(results: &'a [WorkloadResult], workload: &str) -> Option<&'a WorkloadResult> {
    results.iter().find(|result| result.workload.name == workload)
}

pub fn to_json_lines(results: &[WorkloadResult]) -> String {
    results.iter().map(|result| serde_json::to_string(result).unwrap() + "\n").collect()
}

pub fn from_json_lines(text: &str) -> Result<Vec<WorkloadResult>> {
    serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>().context("these are not results")
}
