//! The published results, and the documents that are generated from them: the README's figures, the tables of
//! docs/performance.md, and the two charts.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{chart, markdown};
use crate::contenders::Contender::{Floor, Kafring, Librdkafka, Writer};
use crate::results::Metric::{Cpu, Rate};
use crate::results::{self, WorkloadResult};
use crate::targets::TARGETS;
use crate::workloads::WORKLOADS;

pub const PUBLISHED: &str = "docs/performance.jsonl";
/// The README's chart shows the first few workloads.
const HEADLINE_WORKLOADS: usize = 4;

pub fn in_repository(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A relative path counts from the root of the repository.
pub fn read_results(path: impl AsRef<Path>) -> Result<Vec<WorkloadResult>> {
    let path = in_repository(path);
    let read = || results::from_json_lines(&fs::read_to_string(&path)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Takes the results in `file` into the published ones, and rewrites every document.
pub fn publish(file: &Path) -> Result<()> {
    for (path, text) in generate(&merge(&read_results(PUBLISHED)?, &read_results(file)?)?)? {
        fs::write(in_repository(path), text).with_context(|| format!("cannot write {path}"))?;
        eprintln!("Wrote {path}");
    }
    Ok(())
}

/// Replaces whole workloads, because two figures can be compared only if they come from the same run.
pub fn merge(published: &[WorkloadResult], new: &[WorkloadResult]) -> Result<Vec<WorkloadResult>> {
    for result in new {
        let name = result.workload.name;
        ensure!(result.setup.settings.is_empty(), "{name} was measured with -X");
        ensure!(!result.setup.paces_only_peers(), "{name} was measured under BBR, which paces only the peers");
        for contender in result.workload.contenders() {
            let is_measured = result.clients.iter().any(|client| client.contender == contender && !client.failed());
            ensure!(is_measured, "{name} has no figures for {}", contender.name());
        }
    }
    let is_new = |workload| results::find(new, workload).is_some();
    for target in TARGETS {
        for other in target.figure.compared_workloads() {
            let name = target.workload;
            ensure!(is_new(name) == is_new(other), "a target compares {name} with {other}, so measure them in one run");
        }
    }
    let latest = |name| results::find(new, name).or_else(|| results::find(published, name));
    Ok(WORKLOADS.iter().filter_map(|workload| latest(workload.name)).cloned().collect())
}

/// Each document's path, and what it must hold for these results.
pub fn generate(results: &[WorkloadResult]) -> Result<[(&'static str, String); 5]> {
    let tables: Vec<String> = results.iter().map(|result| format!("### {}", markdown::workload(result))).collect();
    let performance = [
        ("method", markdown::method(results)),
        ("targets", markdown::targets(results).unwrap_or_default()),
        ("workloads", tables.join("\n\n")),
    ];
    Ok([
        (PUBLISHED, results::to_json_lines(results)),
        fill_in("README.md", &[("headline", headline(results)?)])?,
        fill_in("docs/performance.md", &performance)?,
        ("docs/headline.svg", headline_chart(results)),
        ("docs/performance.svg", chart(results)),
    ])
}

/// Replaces what stands between `<!-- generated: NAME -->` and the next `<!-- end -->`, for each named section.
fn fill_in(path: &'static str, sections: &[(&str, String)]) -> Result<(&'static str, String)> {
    const END: &str = "<!-- end -->";
    let mut text = fs::read_to_string(in_repository(path))?;
    for (name, section) in sections {
        let start = format!("<!-- generated: {name} -->");
        let around = text.split_once(&start).and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)));
        let (before, after) = around.with_context(|| format!("{path} lacks {start}, or the {END} after it"))?;
        text = format!("{before}{start}\n\n{section}\n\n{END}{after}");
    }
    Ok((path, text))
}

/// Leaves out most of kafring's variants, so that it can be read at a glance.
fn headline_chart(results: &[WorkloadResult]) -> String {
    let mut shown = results[..HEADLINE_WORKLOADS].to_vec();
    for result in &mut shown {
        result.clients.retain(|it| it.contender.is_peer() || matches!(it.contender, Kafring | Writer | Floor));
    }
    chart(&shown)
}

fn headline(results: &[WorkloadResult]) -> Result<String> {
    let lead_of = |row, workload, metric| results::find(results, workload)?.advantage(row, Librdkafka, metric);
    let lead =
        |workload, metric| lead_of(Kafring, workload, metric).with_context(|| format!("the README needs {workload}"));
    let (cpu, rate, large) = (lead("plain-100b", Cpu)?, lead("plain-100b", Rate)?, lead("plain-1kb", Cpu)?);
    let (kafka, tls) = (lead("kafka-100b", Cpu)?, lead("kafka-tls", Cpu)?);
    let writer = lead_of(Writer, "plain-100b", Cpu).map(|lead| format!(" ({lead:.1} with a `Writer`)"));
    let writer = writer.unwrap_or_default();
    Ok(format!(
        "With 100-byte records, acks=all and idempotence, kafring takes {cpu:.1} times less CPU per record than \
         librdkafka{writer},\nand delivers {rate:.1} times as many a second. Against real Kafka it takes {kafka:.1} \
         times less, and over TLS {tls:.1}. The lead shrinks\nwhere copying or compression dominates: it is \
         {large:.1} times at 1,000 bytes."
    ))
}
