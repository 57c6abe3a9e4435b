//! The lines that kafka-producer-perf-test prints, for scripts that read them. Its MB is 2^20 bytes.

use super::phase::Measurement;

const NANOS_PER_MILLI: f64 = 1e6;

pub fn interval_line(interval: &Measurement) -> String {
    format!("{} {}.", interval.records, figures(interval, 1, 1))
}

/// The whole run, then the part after the warm-up if there was one.
pub fn summary_lines(whole: &Measurement, steady: Option<&Measurement>) -> String {
    let line = |part: &Measurement, name| {
        let percentiles = [50.0, 95.0, 99.0, 99.9].map(|percentile| {
            let whole_millis = (part.latency.value_at_percentile(percentile) as f64 / NANOS_PER_MILLI).floor();
            format!("{whole_millis} ms {percentile}th")
        });
        format!("{}{name} {}, {}.", part.records, figures(part, 6, 2), percentiles.join(", "))
    };
    line(whole, "") + &steady.map_or_else(String::new, |steady| format!("\n{}", line(steady, " steady state")))
}

fn figures(part: &Measurement, rate_decimals: usize, latency_decimals: usize) -> String {
    let rate = part.per_second(part.records as f64);
    let megabytes = part.per_second(part.value_bytes) / f64::from(1 << 20);
    let (mean, max) = (part.latency.mean() / NANOS_PER_MILLI, part.latency.max() as f64 / NANOS_PER_MILLI);
    format!(
        "records sent, {rate:.rate_decimals$} records/sec ({megabytes:.2} MB/sec), \
         {mean:.latency_decimals$} ms avg latency, {max:.latency_decimals$} ms max latency"
    )
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_lines_have_that_tools_form() {
        let mut part = Measurement::new();
        (part.records, part.value_bytes, part.elapsed) = (1001, f64::from(3 << 20), Duration::from_secs(2));
        part.latency.record_n(1_500_000, 990).unwrap();
        part.latency.record_n(7_200_000, 11).unwrap();
        assert_eq!(
            interval_line(&part),
            "1001 records sent, 500.5 records/sec (1.50 MB/sec), 1.6 ms avg latency, 7.2 ms max latency."
        );
        let figures = "records sent, 500.500000 records/sec (1.50 MB/sec), 1.56 ms avg latency, 7.20 ms max latency, \
                       1 ms 50th, 1 ms 95th, 7 ms 99th, 7 ms 99.9th.";
        assert_eq!(summary_lines(&part, Some(&part)), format!("1001 {figures}\n1001 steady state {figures}"));
    }
}
