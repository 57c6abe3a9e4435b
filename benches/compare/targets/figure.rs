//! The figures that a target can bound, and how each is computed from a run.

use crate::contenders::{Contender, FIXED_LINGERS};
use crate::driver::BUDGET;
use crate::results::Metric::{self, Cpu, Load, P99};
use crate::results::{self, WorkloadResult};

/// What is computed for a contender in a target's workload. A ratio within that is taken round by round. One across
/// workloads is of medians, unless it says otherwise.
#[derive(Clone, Copy, Debug)]
pub enum Figure {
    Itself(Metric),
    BetterThan(Contender, Metric),
    BetterThanEveryPeer(Metric),
    /// Its CPU time over that of this floor, or of this other row.
    CpuOverFloor(Contender),
    /// Its CPU time over the sum of these, each a contender's in a workload.
    CpuOver(&'static [(&'static str, Contender)]),
    /// The CPU time of its worst round, over its median in that workload.
    WorstCpuOver(&'static str),
    /// The CPU time that it takes beyond its own in that workload, over that of this floor.
    AddedCpuOverFloor(&'static str, Contender),
    /// How much more it is than its own in that workload.
    RiseFrom(&'static str, Metric),
    /// How many times its own in that workload it is.
    TimesThatIn(&'static str, Metric),
    /// That of its worst round.
    Worst(Metric),
    /// Its load over that of the [best fixed linger](best_linger).
    LoadOverBestLinger,
}

use Figure::*;

pub const BUDGET_MICROS: f64 = BUDGET.as_micros() as f64;

/// The cheapest fixed linger whose p99 is within the budget. If none is, it is the error, with the one that comes
/// closest. `None` if the run left one out.
pub fn best_linger(result: &WorkloadResult) -> Option<Result<Contender, Contender>> {
    let figures = |&linger: &Contender| Some((linger, result.median(linger, P99)?, result.median(linger, Load)?));
    let lingers: Vec<_> = FIXED_LINGERS.iter().map(figures).collect::<Option<_>>()?;
    let cheapest = lingers.iter().filter(|it| it.1 <= BUDGET_MICROS).min_by(|a, b| a.2.total_cmp(&b.2));
    let closest = lingers.iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(cheapest.map(|it| it.0).ok_or(closest.0))
}

impl Figure {
    /// The other workloads that it needs.
    pub fn compared_workloads(self) -> Vec<&'static str> {
        match self {
            Itself(_) | BetterThan(..) | BetterThanEveryPeer(_) | CpuOverFloor(_) | Worst(_) | LoadOverBestLinger => {
                Vec::new()
            }
            CpuOver(parts) => parts.iter().map(|&(workload, _)| workload).collect(),
            WorstCpuOver(workload)
            | AddedCpuOverFloor(workload, _)
            | RiseFrom(workload, _)
            | TimesThatIn(workload, _) => vec![workload],
        }
    }

    pub fn is_cpu_against_a_peer(self) -> bool {
        matches!(self, BetterThan(_, Cpu) | BetterThanEveryPeer(Cpu))
    }

    /// Says in words what it is, and computes it for `who`. `None` if the run left out something that it needs.
    pub fn evaluate(self, who: Contender, own: &WorkloadResult, all: &[WorkloadResult]) -> Option<(String, f64)> {
        let against = |peer: Contender, metric| Some((peer.name(), own.advantage(who, peer, metric)?));
        let elsewhere = |workload, contender, metric| results::find(all, workload)?.median(contender, metric);
        let cpu = Cpu.heading();
        Some(match self {
            Itself(metric) => (metric.heading().to_owned(), own.median(who, metric)?),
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
            CpuOverFloor(floor) => (format!("{cpu}, over that of {}", floor.name()), own.ratio(who, floor, Cpu)?),
            CpuOver(parts) => {
                let sum: Option<f64> = parts.iter().map(|&(name, contender)| elsewhere(name, contender, Cpu)).sum();
                let names: Vec<_> = parts.iter().map(|(name, it)| format!("{} in {name}", it.name())).collect();
                (format!("{cpu}, over that of {}", names.join(" plus ")), own.median(who, Cpu)? / sum?)
            }
            WorstCpuOver(base) => {
                let (_, worst) = own.spread(who, Cpu)?.range?;
                (format!("{cpu} of the worst round, over the median in {base}"), worst / elsewhere(base, who, Cpu)?)
            }
            AddedCpuOverFloor(base, floor) => {
                let added = own.median(who, Cpu)? - elsewhere(base, who, Cpu)?;
                (format!("{cpu} beyond that in {base}, over that of {}", floor.name()), added / own.median(floor, Cpu)?)
            }
            RiseFrom(base, metric) => {
                let rise = own.median(who, metric)? - elsewhere(base, who, metric)?;
                (format!("{}, less that in {base}", metric.heading()), rise)
            }
            TimesThatIn(base, metric) => {
                let ratio = own.median(who, metric)? / elsewhere(base, who, metric)?;
                (format!("{}, over that in {base}", metric.heading()), ratio)
            }
            Worst(metric) => (format!("{}, in the worst round", metric.heading()), own.spread(who, metric)?.range?.1),
            LoadOverBestLinger => {
                let (Ok(linger) | Err(linger)) = best_linger(own)?;
                let what = format!("{}, over that of the best fixed linger ({})", Load.heading(), linger.name());
                (what, own.ratio(who, linger, Load)?)
            }
        })
    }
}
