//! The method, a table of the targets, and a table for each workload.

use super::figure;
use crate::contenders::{BACKLOG_LIMIT, Contender, POOL_FOLLOWS_USE, SMALL_BACKLOG_LIMIT};
use crate::driver::RUN;
use crate::results::{ClientResult, Metric, Setup, Spread, WorkloadResult};
use crate::targets::{TARGETS, Target};

/// What the method says if a workload's name starts so.
const NOTES: [(&str, &str); 4] = [
    (
        "service-tokens",
        "\
- With tokens, the sending thread polls every outcome between its sends, and the tokens' count and sum are checked.
  librdkafka carries each as the message's opaque pointer, and its delivery reports are read as events, a batch at a time.
",
    ),
    (
        "service-c",
        "\
- The C rows call `kafring_topic_try_send` for each record, through the shared or the static library.
",
    ),
    (
        "service-budget",
        "\
- In the budget's tables, \"kafring\" has `latency.budget.ms=2`, and the other rows are kafring with a fixed linger. The
  sender sleeps for at least 0.1 ms, and then sends what is due, to one partition. Records are timed from that moment: all of
  a round, or 10,000 or more that are evenly spread. The load includes the sender's wake-ups. The best fixed linger is the cheapest
  whose p99 is within the budget or, if none is, the one with the lowest p99.
",
    ),
    (
        "service-orders",
        "\
- Orders have 100 B and one partition. The logs are 500 B of JSON, which a second thread floods through the same
  producer. A \"priority\" row gives the orders `priority=high` and 1 MiB of reserved memory, and \"kafring\" gives them
  nothing. An order that `try_send` refuses is counted for its round, and then waits for memory.
",
    ),
];

/// The whole report of one run.
pub fn page(results: &[WorkloadResult]) -> String {
    let mut sections = vec![
        "# kafring beside its peers\n\nWritten by `cargo bench --bench compare`.".to_owned(),
        method(results),
        "![Each workload's first column, for each client](comparison.svg)".to_owned(),
    ];
    sections.extend(targets(results).map(|table| format!("## Targets\n\n{table}")));
    sections.extend(results.iter().map(|result| format!("## {}", workload(result))));
    sections.join("\n\n") + "\n"
}

fn table(headings: &[&str], lines: impl IntoIterator<Item = Vec<String>>) -> String {
    let lines: String = lines.into_iter().map(|cells| format!("\n| {} |", cells.join(" | "))).collect();
    format!("| {} |\n|{}{lines}", headings.join(" | "), "---|".repeat(headings.len()))
}

pub fn method(results: &[WorkloadResult]) -> String {
    let mut text = String::new();
    for (index, WorkloadResult { setup, .. }) in results.iter().enumerate() {
        if results[..index].iter().any(|earlier| earlier.setup == *setup) {
            continue;
        }
        let names: Vec<_> = results.iter().filter(|it| it.setup == *setup).map(|it| it.workload.name).collect();
        let workloads = if names.len() == results.len() { String::new() } else { names.join(", ") + ": " };
        let Setup { machine, congestion_control, versions, rounds, seconds, settings } = setup;
        text += &format!("- {workloads}{machine}, TCP with {congestion_control}; {rounds} rounds of {seconds} s.\n");
        text += &format!("  {}.\n", versions.join(", "));
        text.extend(setup.paces_only_peers().then_some("  **This favours kafring**, which uses Reno on loopback.\n"));
        text.extend(settings.iter().map(|setting| format!("  kafring ran with `{setting}`.\n")));
    }
    let measured = |prefix: &str| results.iter().any(|result| result.workload.name.starts_with(prefix));
    let notes: String = NOTES.iter().filter(|(prefix, _)| measured(prefix)).map(|&(_, note)| note).collect();
    text + &format!(
        "\
- The broker shares the cores, over loopback. Nothing is pinned.
- Every client has acks=all. Unless a title says otherwise, it has idempotence, one sending thread, a linger of 5 ms,
  256 KiB batches and a 64 MiB buffer, and the broker discards what it gets.
- The long link is a relay that holds all bytes for 30 ms each way, with 100-byte records. There every client may make
  requests of 4 MiB, and only the buffer limits its queue. Without idempotence it may have 100 requests in flight, of
  one partition too, and librdkafka keeps its default of a million.
- Each peer uses its fastest calls, and glibc's allocator is told to keep freed memory, which helps the peers.
- After a warm-up, the clients take turns, round after round. A round ends with a flush, and the broker's
  count of records must equal the client's. CPU and memory are the whole process's, with the 4 MiB file of values and,
  for keyed records, another of keys.
- That memory includes the program's code. So in floods beside the peers, kafring has a program of its own as they do,
  with the features `tls` and `zstd`. With a spool or tokens, on the shard, over the long link and in all other tables,
  it runs in the comparison's program, which is about 5 MiB larger.
- A queue that fills the buffer makes a client slower. So in floods librdkafka queues up to 100,000 records, franz-go up
  to 50,000 where buffers are set, and kafring has `{BACKLOG_LIMIT}`, unless it has a spool or the long link.
  The memory column shows kafring with `{POOL_FOLLOWS_USE}`, a pool whose untouched part costs nothing.
  Only \"default pool\" has neither setting: it is resident from the start, and takes records until it is full.
  \"Small backlog\" has `{SMALL_BACKLOG_LIMIT}`.
- \"kafring\" calls `Topic::try_send` for each record, and \"Writer\" has a `Writer` for each sending thread. A batch
  row calls `try_send_all` with {RUN} records. \"On the shard\" is a `Writer` in a task on the shard's own executor.
- \"floor\" is one thread that encodes, checksums and sends the same records, with no partitioner, clock or atomics.
  Its batches are nearly 1 MiB, the size at which it is fastest. \"Floor, partitioned\" also hashes each key, and fills
  a batch for each partition, in 16 MiB for all; one leaves when it is full. \"Bare send loop\" sends ready-made requests, and
  \"serde_json alone\" serializes into a reused buffer. \"The codec alone\" compresses ready-made batches with zstd or
  lz4_flex; kafring's rows use its own lz4 encoder. \"Bare copy\" only copies the value into a reused buffer of 128 KiB.
- The small topic gets 1,000 records of 100 B a second. Beside it, a second thread floods a topic of the same producer
  with 500 B of JSON, at zstd level 3.
{notes}- A cell is the median of the rounds, then their range. A peer's cell ends with how many times better the row
  \"kafring\" did: below 1, kafring lost, and the figure is bold. A ratio within a table is the median of each
  round's ratio, since the machine's speed changes during a run. So it need not be that of the two medians."
    )
}

pub fn targets(results: &[WorkloadResult]) -> Option<String> {
    let lines: Vec<Vec<String>> = (TARGETS.iter())
        .filter_map(|target| {
            let (what, value) = target.evaluate(results)?;
            let (workload, contender) = (target.workload.to_owned(), target.contender.name().to_owned());
            Some(vec![
                workload,
                contender,
                what,
                target.bound.to_string(),
                figure(value),
                verdict(target, value, results),
            ])
        })
        .collect();
    let headings = ["Workload", "Client", "Figure", "Target", "Measured", "Result"];
    (!lines.is_empty()).then(|| table(&headings, lines))
}

fn verdict(target: &Target, value: f64, results: &[WorkloadResult]) -> String {
    match (target.bound.is_met_by(value), target.missed_by_floor(results)) {
        (true, _) => "met".to_owned(),
        (false, _) if target.is_beyond_every_linger(results) => {
            "does not apply: no fixed linger holds the budget".to_owned()
        }
        (false, None) => "**missed**".to_owned(),
        (false, Some(floors_lead)) => format!(
            "**missed**; the floor misses it too, at {}, so the ratio to the floor decides: {}",
            figure(floors_lead),
            figure(floors_lead / value)
        ),
    }
}

/// A title and a table. The caller puts the `#` signs in front.
pub fn workload(result: &WorkloadResult) -> String {
    let (workload, metrics) = (result.workload, result.workload.metrics());
    let headings: Vec<&str> = ["Client"].into_iter().chain(metrics.iter().map(|metric| metric.heading())).collect();
    let line = |client: &ClientResult| {
        let cells = metrics.iter().map(|&metric| cell(result, client, metric));
        [client.contender.name().to_owned()].into_iter().chain(cells).collect()
    };
    format!("{}: {}\n\n{}", workload.name, workload.title, table(&headings, result.clients.iter().map(line)))
}

fn cell(result: &WorkloadResult, client: &ClientResult, metric: Metric) -> String {
    let Some(&Spread { median, range, .. }) = client.metrics.get(&metric) else {
        return if client.failed() { "failed" } else { "" }.to_owned();
    };
    // Bytes sent and memory are there to be read rather than won.
    let Some((least, most)) = range else { return figure(median) };
    let advantage =
        match result.advantage(Contender::Kafring, client.contender, metric).filter(|_| client.contender.is_peer()) {
            Some(lost) if lost < 1.0 => format!(", **{}×**", figure(lost)),
            Some(won) => format!(", {}×", figure(won)),
            None => String::new(),
        };
    let figure = |value| if metric == Metric::Refused { format!("{value}") } else { figure(value) };
    format!("{} ({}–{}){advantage}", figure(median), figure(least), figure(most))
}
