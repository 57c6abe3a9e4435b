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

use report::documents::{PUBLISHED, generate, in_repository, merge, read_results};
use results::{Metric, WorkloadResult};

fn published(workloads: &[&str]) -> Vec<WorkloadResult> {
    let all = read_results(PUBLISHED).unwrap();
    workloads.iter().map(|name| results::find(&all, name).unwrap().clone()).collect()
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
        client.metrics.get_mut(&Metric::Cpu).unwrap().median = nanos;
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
    assert!(refusal(&["plain-100b"], |_| {}).contains("commit-100b with plain-100b"));
}
