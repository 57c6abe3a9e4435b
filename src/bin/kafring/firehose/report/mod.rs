//! `--report`: one page that needs no script, font or network.

mod chart;

use html_escape::encode_text;

use super::monitor::Point;
use super::run::Run;
use super::summary::{Percentiles, Summary};
use super::text::{self, counted, short_time};
use chart::{Axis, Line};

const STYLE: &str = include_str!("style.css");

/// `settings` must have their secrets hidden.
pub fn page(runs: &[Run], settings: &str) -> String {
    let summaries: Vec<_> = runs.iter().map(|run| &run.summary).collect();
    let topic = encode_text(summaries.first().map_or("", |run| &run.setup.topic));
    let headline = match summaries[..] {
        [run] => cards(run),
        _ => table(text::sweep_table(&summaries).map(Vec::from)),
    };
    let failures: String = runs.iter().map(failures).collect();
    let (throughput, latency) = (throughput_chart(runs), latency_chart(runs));
    let details: String = summaries.iter().map(|run| details(run)).collect();
    // These two differ from run to run, and stand with each.
    let shared = settings.lines().filter(|line| !line.starts_with("shards=") && !line.starts_with("cores="));
    let settings: String = shared.map(|line| format!("{}\n", encode_text(line))).collect();
    let version = env!("CARGO_PKG_VERSION");
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>kafring firehose: {topic}</title>
<style>{STYLE}</style>
</head>
<body>
<h1>kafring firehose <small>on the topic {topic}</small></h1>
{failures}{headline}
<h2>Throughput over time</h2>
<p>Acknowledged records a second.</p>
{throughput}
<h2>Latency by percentile</h2>
<p>Time until the acknowledgement. Each curve ends where its samples do.</p>
{latency}
{details}
<details><summary>Producer settings</summary><pre>{settings}</pre></details>
<footer>kafring {version}</footer>
</body>
</html>
"#
    )
}

fn cards(run: &Summary) -> String {
    let cards = [
        (text::rate(run).to_string(), "records/s"),
        (format!("{:.1}", run.megabytes_per_second), "MB/s"),
        (format!("{} ns", text::cpu(run)), "CPU a record"),
        (short_time(run.latency_us.p50), "median latency"),
        (short_time(run.latency_us.p99), "p99 latency"),
    ];
    let cards = cards.map(|(figure, label)| format!("<div><b>{figure}</b>{label}</div>")).concat();
    format!(r#"<div class="cards">{cards}</div>"#)
}

fn failures(run: &Run) -> String {
    let texts = run.check().err().map(|error| error.to_string()).into_iter().chain(text::missed_target(&run.summary));
    texts.map(|text| format!(r#"<pre class="failure">{}</pre>"#, encode_text(&text))).collect()
}

fn details(run: &Summary) -> String {
    let rows = text::rows(run).into_iter().filter(|(label, _)| *label != "Stages");
    let facts: String = rows.map(|(label, text)| format!("<dt>{label}</dt><dd>{}</dd>", encode_text(&text))).collect();
    let stages = run.stages_us.named();
    let total: f64 = stages.iter().map(|(_, stage)| stage.mean).sum();
    let shares = stages.iter().enumerate().map(|(index, (name, stage))| {
        let percent = 100.0 * stage.mean / total.max(f64::EPSILON);
        let bar = format!(r#"<span class="series-{index}" style="width:{percent:.1}%"></span>"#);
        (bar, chart::legend_item(index, &format!("{name}, {percent:.0}%")))
    });
    let (bar, legend): (String, String) = shares.unzip();
    let row = |(name, percentiles): (&str, Percentiles)| {
        [name.into()].into_iter().chain(percentiles.named().map(|it| short_time(it.1))).collect()
    };
    let headings = ["stage"].into_iter().chain(run.latency_us.named().map(|it| it.0)).map(String::from).collect();
    let table = table([headings].into_iter().chain(stages.map(row)));
    format!(
        r#"<h2>The run with {}</h2>
<dl>{facts}</dl>
<h3>Stages</h3>
<p>A batch's time: open for records, behind other batches, and from the request to its reply.</p>
<div class="shares">{bar}</div><div class="legend">{legend}</div>
{table}
"#,
        counted(run.setup.shards, "shard")
    )
}

/// The first row holds the headings.
fn table(rows: impl Iterator<Item = Vec<String>>) -> String {
    let row = |(index, cells): (usize, Vec<String>)| {
        let tag = if index == 0 { "th" } else { "td" };
        let cells: String = cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", encode_text(cell))).collect();
        format!("<tr>{cells}</tr>")
    };
    format!(r#"<div class="wide"><table>{}</table></div>"#, rows.enumerate().map(row).collect::<String>())
}

fn lines(runs: &[Run], points: impl Fn(&Run) -> Vec<(f64, f64)>) -> Vec<Line> {
    runs.iter().map(|run| Line { name: counted(run.summary.setup.shards, "shard"), points: points(run) }).collect()
}

fn throughput_chart(runs: &[Run]) -> String {
    let step = |pair: &[Point]| {
        let rate = pair[1].rate_since(&pair[0]);
        [(pair[0].at.as_secs_f64(), rate), (pair[1].at.as_secs_f64(), rate)]
    };
    let lines = lines(runs, |run| run.history.timeline.windows(2).flat_map(step).collect());
    let (seconds, rate) = chart::extent(&lines);
    let (x, y) =
        (Axis::from_zero(seconds, &[(1.0, " s")]), Axis::from_zero(rate, &[(1.0, ""), (1e3, " k"), (1e6, " M")]));
    chart::draw("Throughput over time", &x, &y, &lines)
}

/// The x axis counts nines, so that the tail gets room.
fn latency_chart(runs: &[Run]) -> String {
    const STEPS_PER_NINE: f64 = 40.0;
    let lines = lines(runs, |run| {
        let latency = &run.measured.latency;
        let steps = (latency.len() as f64).log10() * STEPS_PER_NINE;
        let nines = (0..).map(f64::from).take_while(|&step| step <= steps).map(|step| step / STEPS_PER_NINE);
        nines.map(|nines| (nines, latency.value_at_quantile(1.0 - 0.1_f64.powf(nines)) as f64 / 1e3)).collect()
    });
    let (nines, micros) = chart::extent(&lines);
    let label = |nines: i32| format!("{:.*}%", (nines - 2).max(0) as usize, 100.0 - 100.0 * 0.1_f64.powi(nines));
    let x = Axis { ticks: (0..=nines.ceil().max(1.0) as i32).map(|nines| (nines.into(), label(nines))).collect() };
    let y = Axis::from_zero(micros, &[(1.0, " µs"), (1e3, " ms"), (1e6, " s")]);
    chart::draw("Latency by percentile", &x, &y, &lines)
}
