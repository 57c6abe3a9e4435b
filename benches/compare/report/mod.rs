//! The results as Markdown and as a chart.

mod chart;
pub mod documents;
pub mod markdown;

pub use chart::chart;

/// Three significant digits, or all of those before the point.
fn figure(value: f64) -> String {
    let decimals = [99.95, 9.995, 0.9995].iter().filter(|&&bound| value.abs() < bound).count();
    format!("{value:.decimals$}")
}
