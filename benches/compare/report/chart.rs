//! An SVG with a panel of bars for each workload. A bar is the median, and its whisker the range of the rounds.

use super::figure;
use crate::contenders::Contender;
use crate::results::{Spread, WorkloadResult};

const COLUMNS: usize = 2;
const PANEL_WIDTH: usize = 450;
const HEADING_HEIGHT: usize = 56;
const LINE_HEIGHT: usize = 19;
const BARS_LEFT: f64 = 150.0;
const BARS_WIDTH: f64 = 240.0;

pub fn chart(results: &[WorkloadResult]) -> String {
    let (mut panels, mut height) = (String::new(), 0);
    for line in results.chunks(COLUMNS) {
        for (column, result) in line.iter().enumerate() {
            panels +=
                &format!("<g transform=\"translate({},{height})\">\n{}</g>\n", column * PANEL_WIDTH, panel(result));
        }
        height += HEADING_HEIGHT + LINE_HEIGHT * line.iter().map(|result| result.clients.len()).max().unwrap_or(0);
    }
    let (width, height) = (PANEL_WIDTH * results.len().min(COLUMNS), height + 14);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"
 font-family="system-ui, sans-serif" font-size="12" fill="#1f2328">
<title>kafring beside its peers. Shorter bars are better.</title>
<rect width="100%" height="100%" fill="#fff"/>
{panels}</svg>
"##
    )
}

fn panel(result: &WorkloadResult) -> String {
    let metric = result.workload.metrics()[0];
    let ranges = result.clients.iter().filter_map(|client| client.metrics.get(&metric)?.range);
    let longest = ranges.map(|(_, most)| most).fold(f64::MIN_POSITIVE, f64::max);
    let x = |value: f64| BARS_LEFT + BARS_WIDTH * value / longest;

    let mut svg = format!(
        r##"<text x="14" y="30" font-size="13" font-weight="600">{}</text>
<text x="14" y="46" fill="#59636e">{}, shorter is better</text>
"##,
        result.workload.title,
        metric.heading()
    );
    for (index, client) in result.clients.iter().enumerate() {
        let top = HEADING_HEIGHT + index * LINE_HEIGHT;
        let (baseline, middle, name) = (top + 11, top + 7, client.contender.name());
        svg += &format!("<text x=\"{}\" y=\"{baseline}\" text-anchor=\"end\">{name}</text>\n", BARS_LEFT - 8.0);
        let Some(&Spread { median, range: Some((least, most)), .. }) = client.metrics.get(&metric) else {
            svg += &format!("<text x=\"{BARS_LEFT}\" y=\"{baseline}\">failed</text>\n");
            continue;
        };
        let colour = match client.contender {
            Contender::Kafring => "#e8590c",
            floor if floor.is_floor() => "#dde2e8",
            peer if peer.is_peer() => "#9aa5b1",
            _ => "#ffb380",
        };
        svg += &format!(
            r##"<rect x="{BARS_LEFT}" y="{top}" width="{:.1}" height="14" fill="{colour}"/>
<path d="M{:.1} {middle}H{:.1}" stroke="#1f2328"/>
<text x="{:.1}" y="{baseline}">{}</text>
"##,
            (x(median) - BARS_LEFT).max(1.0),
            x(least),
            x(most),
            x(most) + 6.0,
            figure(median)
        );
    }
    svg
}
