//! Checks that the documents show the published results. Nothing is measured, so plain `cargo test` runs these.

#![allow(dead_code, unused_imports, reason = "the benchmark uses the rest of these modules")]

mod contenders;
mod driver;
mod payloads;
mod report;
mod results;
mod targets;
mod workloads;

use std::fs;

use contenders::Contender;
use report::documents::{PUBLISHED, generate, in_repository, merge, read_results};
use report::markdown;
use results::{ClientResult, Metric, Spread, WorkloadResult};
use targets::TARGETS;
use workloads::{WORKLOADS, Workload};

fn published(workloads: &[&str]) -> Vec<WorkloadResult> {
    let all = read_results(PUBLISHED).unwrap();
    workloads.iter().map(|name| results::find(&all, name).unwrap().clone()).collect()
}

/// Every contender of `workload`, with the best and the worst round that `range` gives. The best is the median too.
fn invented(workload: &'static Workload, range: impl Fn(Contender) -> (f64, f64)) -> WorkloadResult {
    let client = |contender| {
        let spread = Spread { median: range(contender).0, range: Some(range(contender)), rounds: Vec::new() };
        ClientResult { contender, metrics: workload.metrics().iter().map(|&it| (it, spread.clone())).collect() }
    };
    let setup = published(&["idle"]).remove(0).setup;
    WorkloadResult { workload, setup, clients: workload.contenders().map(client).collect() }
}

#[test]
fn a_complete_run_measures_every_target_and_can_be_published() {
    let run: Vec<_> = WORKLOADS.iter().map(|workload| invented(workload, |_| (100.0, 250.0))).collect();
    for target in TARGETS {
        assert!(target.evaluate(&run).is_some(), "nothing measures {target:?}");
    }
    let [_, _, (_, performance), ..] = generate(&merge(&read_results(PUBLISHED).unwrap(), &run).unwrap()).unwrap();
    assert!(performance.contains("worst round, over the median in spread-12 | at most 2 | 2.50 | **missed** |"));
}

#[test]
fn a_missed_target_says_if_the_floor_misses_it_too() {
    let range = |contender| match contender {
        Contender::Floor => (100.0, 100.0),
        peer if peer.is_peer() => (800.0, 800.0),
        _ => (125.0, 125.0),
    };
    let table = markdown::targets(&[invented(&WORKLOADS[0], range)]).unwrap();
    assert!(table.contains("| at least 7 | 6.40 | **missed** |"));
    assert!(table.contains("| at least 10 | 6.40 | **missed**; the floor misses it too, at 8.00, so"));
}

/// The machine turns twice as slow in the middle round, between the floor's turn and kafring's.
#[test]
fn a_ratio_compares_the_same_rounds() {
    let mut result = invented(&WORKLOADS[0], |_| (1.0, 1.0));
    for client in &mut result.clients {
        let rounds = if client.contender.is_floor() { [10.0, 10.0, 20.0] } else { [12.0, 24.0, 24.0] };
        client.metrics.insert(Metric::Cpu, Spread::of(Metric::Cpu, rounds.into_iter()));
    }
    let table = markdown::targets(&[result]).unwrap();
    assert!(table.contains("over that of floor | at most 1.3 | 1.20 | met |"), "{table}");
}

#[test]
fn a_budget_is_compared_with_the_cheapest_linger_that_holds_it() {
    let workload = WORKLOADS.iter().find(|workload| workload.name == "service-budget-1k").unwrap();
    // The longer the linger, the higher its p99 and the lower its load. The budget's row is as a linger of 1 ms.
    let table = |round_trip: f64| {
        let micros = |contender: Contender| contender.linger().map_or(1000.0, |linger| linger.as_micros() as f64);
        let mut result = invented(workload, |contender| (round_trip + micros(contender), 9000.0));
        for client in &mut result.clients {
            client.metrics.get_mut(&Metric::Load).unwrap().median = 25.0 - micros(client.contender) / 100.0;
        }
        markdown::targets(&[result]).unwrap()
    };
    assert!(table(400.0).contains("best fixed linger (linger 1.5 ms) | at most 1.2 | 1.50 | **missed** |"));
    assert!(table(1200.0).contains("| at most 2000 | 2200 | **missed** |"));
    assert!(table(2500.0).contains("| at most 2000 | 3500 | does not apply"));
}

#[test]
fn one_round_with_a_refused_order_misses_the_target() {
    let workload = WORKLOADS.iter().find(|workload| workload.name == "service-orders-logs").unwrap();
    let table = markdown::targets(&[invented(workload, |_| (0.0, 1.0))]).unwrap();
    assert!(table.contains("| refused, in the worst round | at most 0 | 1.00 | **missed** |"));
}

#[test]
fn the_documents_show_the_published_results() {
    for (path, generated) in generate(&read_results(PUBLISHED).unwrap()).unwrap() {
        let is_current = fs::read_to_string(in_repository(path)).unwrap() == generated;
        assert!(is_current, "{path} is out of date: run cargo bench --bench compare -- --publish {PUBLISHED}");
    }
}

#[test]
fn a_run_of_one_workload_replaces_its_figures_and_names_its_machine() {
    let (old, mut new) = (read_results(PUBLISHED).unwrap(), published(&["kafka-tls"]));
    new[0].setup.machine = "An abacus".into();
    for (client, nanos) in new[0].clients.iter_mut().zip([100.0, 4200.0]) {
        client.metrics.insert(Metric::Cpu, Spread::of(Metric::Cpu, [nanos].into_iter()));
    }
    let merged = merge(&old, &new).unwrap();
    assert_eq!(merged.len(), old.len());
    let [_, (_, readme), (_, performance), ..] = generate(&merged).unwrap();
    assert!(readme.contains("over TLS 42.0."));
    assert!(performance.contains("times better than librdkafka | at least 3 | 42.0 | met |"));
    assert!(performance.contains("- kafka-tls: An abacus"));
}

#[test]
fn a_run_that_would_lose_a_row_or_skew_a_ratio_is_not_published() {
    let refusal = |workloads: &[&str], change: fn(&mut WorkloadResult)| {
        let mut new = published(workloads);
        change(&mut new[0]);
        merge(&[], &new).unwrap_err().to_string()
    };
    assert_eq!(refusal(&["idle"], |it| it.clients.truncate(1)), "idle has no figures for librdkafka");
    assert_eq!(refusal(&["idle"], |it| it.clients[0].metrics.clear()), "idle has no figures for kafring");
    assert_eq!(refusal(&["idle"], |it| it.setup.settings.push("acks=0".into())), "idle was measured with -X");
    assert!(refusal(&["idle"], |it| it.setup.congestion_control = "bbr".into()).contains("measured under BBR"));
    let plain_alone = merge(&[], &[invented(&WORKLOADS[0], |_| (1.0, 1.0))]).unwrap_err();
    assert!(plain_alone.to_string().contains("commit-100b with plain-100b"));
}
