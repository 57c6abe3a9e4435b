//! Full batches that come so fast that they share a wake-up.

use super::*;

const LINGER: Duration = ms(8);
const FAST: Duration = Duration::from_micros(200);

/// No reply comes soon enough to wake the shard.
fn far_broker() -> Plan {
    let plan = Plan { latency: 3 * LINGER, bytes_per_second: None, nodes: 1, ..Plan::default() };
    plan.with(|producer| producer.linger(LINGER).batch_size(2500))
}

/// Fills three batches, `gap` apart, with so many `records` each. Says how many requests there have been just after each,
/// and an eighth of the linger later.
fn requests_for_three_batches(plan: Plan, records: usize, gap: Duration) -> [u64; 4] {
    let mut counts = [0; 4];
    plan.play(|scene| {
        scene.deliver(0, 1);
        let before = scene.producer.metrics().total().requests;
        let spec = RecordSpec::to(ORDERS, 0).of_size(2000 / records);
        // A batch is known to be full only when a record does not fit.
        scene.produce(spec);
        let mut requests_after = |records, pause| {
            (0..records).for_each(|_| _ = scene.produce(spec));
            scene.run_for(pause);
            scene.producer.metrics().total().requests - before
        };
        counts[..3].fill_with(|| requests_after(records, gap));
        counts[3] = requests_after(0, LINGER / 8);
    });
    counts
}

#[test]
fn the_third_waits_but_for_no_more_than_an_eighth_of_the_linger() {
    assert_eq!(requests_for_three_batches(far_broker(), 2, FAST), [1, 2, 2, 3]);
}

#[test]
fn none_waits_if_that_would_gain_nothing_or_could_hold_up_a_sender() {
    for (case, plan, records, gap) in [
        ("slower batches", far_broker(), 2, 3 * FAST),
        ("batches of one record", far_broker(), 1, FAST),
        ("deadlines", far_broker().with(|producer| producer.deadline(SECOND)), 2, FAST),
    ] {
        assert_eq!(requests_for_three_batches(plan, records, gap), [1, 2, 3, 3], "{case}");
    }
}
