//! Line charts as inline SVG. Both axes start at zero.

use html_escape::{encode_double_quoted_attribute, encode_text};

const WIDTH: f64 = 840.0;
const HEIGHT: f64 = 300.0;
const LEFT: f64 = 64.0;
const RIGHT: f64 = WIDTH - 36.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = HEIGHT - 28.0;
/// As many as the style sheet has.
const COLOURS: usize = 6;

pub struct Line {
    pub name: String,
    pub points: Vec<(f64, f64)>,
}

/// It ends at its last tick.
pub struct Axis {
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    /// A few round ticks that reach `max`, in the largest of `units` that fits.
    pub fn from_zero(max: f64, units: &[(f64, &str)]) -> Self {
        let max = if max > 0.0 { max } else { 1.0 };
        let magnitude = 10_f64.powf((max / 6.0).log10().floor());
        let step =
            magnitude * [1.0, 2.0, 5.0].into_iter().find(|factor| max / (magnitude * factor) <= 6.0).unwrap_or(10.0);
        let &(scale, unit) = units.iter().rfind(|(scale, _)| *scale <= max).unwrap_or(&units[0]);
        let decimals = (-(step / scale).log10() - 1e-9).ceil().max(0.0) as usize;
        let values = (0..=(max / step).ceil() as u32).map(|tick| f64::from(tick) * step);
        Self { ticks: values.map(|value| (value, format!("{:.decimals$}{unit}", value / scale))).collect() }
    }

    fn place(&self, value: f64, from: f64, to: f64) -> f64 {
        from + (to - from) * value / self.ticks.last().map_or(1.0, |(end, _)| *end)
    }
}

/// The largest x and the largest y.
pub fn extent(lines: &[Line]) -> (f64, f64) {
    lines.iter().flat_map(|line| &line.points).fold((0.0, 0.0), |max, (x, y)| (x.max(max.0), y.max(max.1)))
}

pub fn draw(title: &str, x_axis: &Axis, y_axis: &Axis, lines: &[Line]) -> String {
    let (x, y) = (|value| x_axis.place(value, LEFT, RIGHT), |value| y_axis.place(value, BOTTOM, TOP));
    let columns = x_axis.ticks.iter().map(|(value, label)| {
        let (x, y) = (x(*value), BOTTOM + 20.0);
        format!(r#"<path d="M{x:.1} {TOP}V{BOTTOM}"/><text x="{x:.1}" y="{y}" text-anchor="middle">{label}</text>"#)
    });
    let rows = y_axis.ticks.iter().map(|(value, label)| {
        let (x, y) = (LEFT - 8.0, y(*value));
        format!(r#"<path d="M{LEFT} {y:.1}H{RIGHT}"/><text x="{x}" y="{y:.1}" dy="4" text-anchor="end">{label}</text>"#)
    });
    let curves = lines.iter().enumerate().map(|(index, line)| {
        let points: String = line.points.iter().map(|point| format!("{:.1},{:.1} ", x(point.0), y(point.1))).collect();
        format!(r#"<polyline class="series-{}" points="{points}"/>"#, index % COLOURS)
    });
    let shapes: String = columns.chain(rows).chain(curves).collect();
    let named = lines.iter().enumerate().filter(|_| lines.len() > 1);
    let legend: String = named.map(|(index, line)| legend_item(index, &line.name)).collect();
    let title = encode_double_quoted_attribute(title);
    format!(
        r#"<div class="wide"><svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{title}">{shapes}</svg></div>
<div class="legend">{legend}</div>"#
    )
}

pub fn legend_item(index: usize, name: &str) -> String {
    format!(r#"<span><i class="series-{}"></i>{}</span>"#, index % COLOURS, encode_text(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(max: f64) -> String {
        let axis = Axis::from_zero(max, &[(1.0, ""), (1e3, "k")]);
        axis.ticks.into_iter().map(|(_, label)| label).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_and_reach_the_maximum() {
        assert_eq!(labels(2300.0), "0.0k 0.5k 1.0k 1.5k 2.0k 2.5k");
        assert_eq!(labels(35.0), "0 10 20 30 40");
        assert_eq!(labels(0.031), "0.00 0.01 0.02 0.03 0.04");
        assert_eq!(labels(0.0), labels(1.0));
    }
}
