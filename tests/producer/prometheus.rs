//! Metrics as a scraper sees them.

use kafring::{IoDriver, Record};
use metrics_exporter_prometheus::PrometheusBuilder;

use super::support::Rig;

#[test]
fn a_snapshot_is_published_for_each_shard_and_the_client_id_stays_text() {
    let rig = Rig::new(IoDriver::Auto, 1, 2);
    let (producer, topic) = rig.open(|b| b.shards(2).client_id("till \"7\"} 1\nforged"));
    (0..6).for_each(|n| topic.try_send(Record::new("x").partition(n % 2)).unwrap());
    producer.flush().wait().unwrap();

    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || (0..2).for_each(|_| producer.metrics().publish()));
    let page = recorder.handle().render();
    for shard in 0..2 {
        let labels = format!(r#"{{client_id="till \"7\"}} 1\nforged",shard="{shard}"}}"#);
        for (name, value) in [("records_delivered_total", 3), ("on_wire_us_count", 3), ("buffer_bytes", 16 << 20)] {
            assert!(page.lines().any(|line| line == format!("kafring_{name}{labels} {value}")), "{name}: {page}");
        }
    }
    for series in
        [r#"topic_records_delivered_total{@,topic="events"} 6"#, r#"broker_records_sent_total{@,broker="0"} 6"#]
    {
        let series = series.replace('@', r#"client_id="till \"7\"} 1\nforged""#);
        assert!(page.lines().any(|line| line == format!("kafring_{series}")), "{series}: {page}");
    }
    assert!(page.contains("# TYPE kafring_retries_total counter") && page.contains(r#"quantile="0.99""#), "{page}");
}

#[test]
fn an_interval_has_its_own_quantiles_and_the_counters_go_on() {
    let rig = Rig::new(IoDriver::Auto, 1, 1);
    let (producer, topic) = rig.open(|b| b);
    topic.send(Record::new("x")).wait().unwrap().wait().unwrap();
    producer.flush().wait().unwrap();
    let (snapshot, recorder) = (producer.metrics(), PrometheusBuilder::new().build_recorder());
    let published = |publish: &dyn Fn()| {
        metrics::with_local_recorder(&recorder, publish);
        let page = recorder.handle().render();
        [["latency_us", "0.99"], ["records_delivered", "_total"]].map(|[name, part]| {
            let line = page.lines().find(|it| it.starts_with(&format!("kafring_topic_{name}")) && it.contains(part));
            line.unwrap().rsplit(' ').next().unwrap().parse::<f64>().unwrap() > 0.0
        })
    };
    assert_eq!(published(&|| snapshot.publish()), [true, true]);
    assert_eq!(published(&|| producer.metrics().publish_since(&snapshot)), [false, true]);
}
