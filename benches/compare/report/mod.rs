//! The results as Markdown and as a chart.

mod chart;
mod markdown;

pub use chart::chart;
pub use markdown::{markdown, targets, workload};

/// Three significant digits, or all of those before the point.
fn figure(value: f64) -> String {
    let decimals = [99.95, 9.995, 0.9995].iter().filter(|&&bound| value < bound).count();
    format!("{value:.decimals$}")
}
