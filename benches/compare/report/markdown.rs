//! A table of the targets, and one for each workload.

use std::{fs, thread};

use super::figure;
use crate::Options;
use crate::contenders::{Contender, Program};
use crate::measure::{Entry, Metric, Row, Spread};
use crate::targets::{Bound, TARGETS};

pub fn markdown(rows: &[Row], programs: &[Program], options: &Options) -> String {
    let mut sections = vec!["# kafring beside its peers".to_owned(), method(programs, options)];
    sections.push("![Each workload's first column, for each client](comparison.svg)".to_owned());
    sections.extend(targets(rows));
    sections.extend(rows.iter().map(workload));
    sections.join("\n\n") + "\n"
}

fn table(headings: &[&str], lines: impl IntoIterator<Item = Vec<String>>) -> String {
    let lines: String = lines.into_iter().map(|cells| format!("\n| {} |", cells.join(" | "))).collect();
    format!("| {} |\n|{}{lines}", headings.join(" | "), "---|".repeat(headings.len()))
}

fn method(programs: &[Program], options: &Options) -> String {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap();
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name\t: ")).unwrap_or("an unnamed CPU");
    let (cores, kernel) = (thread::available_parallelism().unwrap(), rustix::system::uname());
    let kernel = kernel.release().to_string_lossy();
    let version = |program: &Program| Some(format!("{} {}", program.contender.name(), program.version.as_ref()?));
    let versions = programs.iter().filter_map(version).collect::<Vec<_>>().join(", ");
    let settings: String =
        options.settings.iter().map(|setting| format!("\n- kafring ran with `{setting}`.")).collect();
    let Options { rounds, seconds, .. } = options;
    format!(
        "Written by `cargo bench --bench compare`.

- {cores} cores of {model}, Linux {kernel}. The broker shares them, over loopback. Nothing is pinned.
- {versions}.
- Every client has acks=all and idempotence. Unless a title says otherwise, it has one sending thread, a linger of 5 ms,
  256 KiB batches and a 64 MiB buffer, and the broker discards what it gets.
- Each peer uses its fastest calls, and glibc's allocator is told to keep freed memory, which helps the peers.
- After a warm-up, the clients take turns for {rounds} rounds of {seconds} s. A round ends with a flush, and the broker's
  count of records must equal the client's. CPU and memory are the whole process's, with the 4 MiB file of values and,
  for keyed records, another of keys.
- A cell is the median of the rounds, then their range. A peer's cell ends with how many times better kafring did:
  below 1, kafring lost, and the figure is bold.{settings}"
    )
}

pub fn targets(rows: &[Row]) -> Option<String> {
    let lines: Vec<Vec<String>> = (TARGETS.iter())
        .filter_map(|target| {
            let (what, value) = target.evaluate(rows)?;
            let (bound, met) = match target.bound {
                Bound::AtLeast(bound) => (format!("at least {bound}"), value >= bound),
                Bound::AtMost(bound) => (format!("at most {bound}"), value <= bound),
            };
            let verdict = if met { "met" } else { "**missed**" };
            Some(vec![target.workload.to_owned(), what, bound, figure(value), verdict.to_owned()])
        })
        .collect();
    let headings = ["Workload", "Figure", "Target", "Measured", "Result"];
    (!lines.is_empty()).then(|| format!("## Targets\n\n{}", table(&headings, lines)))
}

pub fn workload(row: &Row) -> String {
    let metrics = row.workload.metrics();
    let headings: Vec<&str> = ["Client"].into_iter().chain(metrics.iter().map(|metric| metric.heading())).collect();
    let line = |entry: &Entry| {
        let cells = metrics.iter().map(|&metric| cell(row, entry, metric));
        [entry.contender.name().to_owned()].into_iter().chain(cells).collect()
    };
    format!("## {}: {}\n\n{}", row.workload.name, row.workload.title, table(&headings, row.entries.iter().map(line)))
}

fn cell(row: &Row, entry: &Entry, metric: Metric) -> String {
    let Some(Spread { least, median, most }) = entry.spread(metric) else {
        return if entry.failed { "failed" } else { "" }.to_owned();
    };
    // These two hardly vary, and are there to be read rather than won.
    if matches!(metric, Metric::Wire | Metric::Memory) {
        return figure(median);
    }
    let ours = row.median(Contender::Kafring, metric).filter(|_| entry.contender.is_peer());
    let advantage = match ours.map(|ours| metric.advantage(ours, median)) {
        Some(lost) if lost < 1.0 => format!(", **{}×**", figure(lost)),
        Some(won) => format!(", {}×", figure(won)),
        None => String::new(),
    };
    format!("{} ({}–{}){advantage}", figure(median), figure(least), figure(most))
}
