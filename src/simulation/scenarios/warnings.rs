//! What the log and the errors say of an outage.

use std::cell::RefCell;
use std::fmt::Debug;
use std::sync::Once;

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::*;
use crate::broker::model::TopicConfig;

thread_local!(static LINES: RefCell<Option<Vec<String>>> = const { RefCell::new(None) });

struct Capture;

impl<S: Subscriber> Layer<S> for Capture {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        LINES.with_borrow_mut(|lines| {
            let Some(lines) = lines else { return };
            let mut line = String::new();
            event
                .record(&mut |field: &tracing::field::Field, value: &dyn Debug| line += &format!("{field}={value:?} "));
            lines.push(line);
        });
    }
}

fn warnings_of(plan: Plan, script: impl FnOnce(&mut Scene)) -> Vec<String> {
    static INSTALL: Once = Once::new();
    let subscriber = || tracing_subscriber::registry().with(LevelFilter::from_level(Level::WARN)).with(Capture);
    INSTALL.call_once(|| tracing::subscriber::set_global_default(subscriber()).unwrap());
    LINES.set(Some(Vec::new()));
    plan.play(script);
    LINES.take().unwrap()
}

fn one_broker() -> Plan {
    Plan { nodes: 1, ..Plan::default() }.with(|producer| producer.shards(2).client_id("billing"))
}

#[test]
fn each_outage_gives_one_warning_with_its_cause() {
    for is_graceful in [false, true] {
        let lines = warnings_of(one_broker(), |scene| {
            for _ in 0..2 {
                if is_graceful {
                    // It gives up its partitions first, and then closes connections that are idle.
                    scene.inject(ClusterFault::Request(Api::Metadata, Fault::Error(5), 1));
                    scene.script(&[Fault::Error(6)]);
                }
                (0..3).for_each(|partition| _ = scene.produce_to(partition, 1));
                scene.run_for(ms(if is_graceful { 20 } else { 6 }));
                scene.inject(ClusterFault::Stop(0, 60 * SECOND));
                scene.deliver(0, 1);
                scene.run_for(20 * SECOND);
            }
        });
        let is_right = |line: &String| {
            line.contains("192.0.2.0:9092: cannot connect: connection refused") && line.contains("billing")
        };
        assert!(lines.len() == 2 && lines.iter().all(is_right), "{lines:#?}");
    }
}

#[test]
fn each_hang_up_that_is_soon_overcome_gives_one_warning() {
    let lines = warnings_of(one_broker(), |scene| {
        for _ in 0..2 {
            scene.script(&[Fault::DropReply]);
            scene.inject(ClusterFault::Request(Api::ApiVersions, Fault::DropReply, 1));
            scene.deliver(0, 1);
            scene.run_for(20 * SECOND);
        }
    });
    assert!(lines.len() == 2 && lines.iter().all(|line| line.contains("hung up")), "{lines:#?}");
}

#[test]
fn an_expired_record_blames_the_broker_that_is_down_or_silent() {
    let faults =
        [(ClusterFault::Stop(0, FOR_GOOD), "cannot connect"), (ClusterFault::Pause(0, FOR_GOOD), "no answer for")];
    for (fault, words) in faults {
        one_broker().with(|producer| producer.delivery_timeout(2 * SECOND)).play(|scene| {
            if let ClusterFault::Stop(..) = fault {
                scene.inject(ClusterFault::Request(Api::Metadata, Fault::Error(5), usize::MAX));
                scene.script(&[Fault::Error(6)]);
                scene.produce_to(0, 1);
                scene.run_for(ms(20));
            }
            scene.inject(fault);
            let number = scene.produce_to(0, 1)[0];
            let errors = [scene.await_failure(number).to_string(), scene.open("other").unwrap_err().to_string()];
            assert!(
                errors.iter().all(|it| it.contains("the last problem: broker") && it.contains(words)),
                "{errors:#?}"
            );
        });
    }
}

#[test]
fn failed_records_give_one_line_for_each_cause_and_interval() {
    let topics = vec![(ORDERS, TopicConfig::new(50).max_message_bytes(500).compacted(true))];
    let lines = warnings_of(Plan { topics, ..one_broker() }, |scene| {
        for nth in 0..1000 {
            scene.produce(RecordSpec::to(ORDERS, nth % 50).of_size(600 + nth as usize));
            scene.produce(RecordSpec { has_key: false, ..RecordSpec::to(ORDERS, (nth + 1) % 50) });
            scene.run_for(ms(23));
        }
    });
    for code in ["MESSAGE_TOO_LARGE", "INVALID_RECORD"] {
        let count_in = |line: &String| line["message=".len()..].split(' ').next().unwrap().parse::<u32>().unwrap();
        let counts: Vec<_> = lines.iter().filter(|line| line.contains(code)).map(count_in).collect();
        assert_eq!((counts.len(), counts.iter().sum()), (4, 1000), "{lines:#?}");
    }
    assert!(lines.len() == 8 && lines.iter().all(|line| line.contains("for orders") && line.contains("billing")));
}
