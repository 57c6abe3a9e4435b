//! Under `max.backlog.bytes`, which open batches are sealed before they are full.

use super::*;
use crate::broker::model::TopicConfig;
use crate::simulation::plan::EVENTS;
use crate::{TopicSettings, Writer};

const PARTITIONS: usize = 20;
const BATCH: usize = 256 << 10;
const RECORD: usize = 8000;
const FULL_BATCH_RECORDS: u64 = 32;

fn plan() -> Plan {
    let topics = vec![(ORDERS, TopicConfig::new(PARTITIONS as u32))];
    let plan = Plan { latency: ms(1) / 20, nodes: 1, bytes_per_second: None, topics, ..Plan::default() };
    plan.with(|it| it.buffer_memory(64 << 20).batch_size(BATCH).max_backlog(BATCH).linger(10 * SECOND))
}

impl Scene {
    /// Fills all partitions at one rate, as keys do, three times over: through so many writers, or through the topic.
    /// Returns the most memory in use, in per cent of a full batch for each, and the records in the average batch.
    fn spread(&mut self, writers: usize) -> (usize, u64) {
        let (before, mut most, senders) = (self.producer.metrics().total(), 0, writers.max(1));
        let partitions = self.orders.partition_count() as usize;
        let mut writers = Vec::from_iter((0..writers).map(|_| self.orders.writer()));
        for nth in 0..3 * FULL_BATCH_RECORDS as usize * partitions {
            for sender in 0..senders {
                let spec = RecordSpec::to(ORDERS, (nth % partitions) as u32).of_size(RECORD);
                let spec = RecordSpec { writer: writers.get(sender).map(|_| sender as u32), ..spec };
                self.produce_until_accepted(spec, writers.get_mut(sender));
                most = most.max(self.bytes_in_use());
            }
        }
        self.run_for(3 * SECOND);
        let after = self.producer.metrics().total();
        let records = (after.records_delivered - before.records_delivered) / (after.batches - before.batches);
        (100 * most / (BATCH * partitions * senders), records)
    }

    fn produce_until_accepted(&mut self, spec: RecordSpec, mut writer: Option<&mut Writer>) {
        loop {
            self.run_for(ms(1) / 20);
            let number = self.begin_send(spec);
            let sent = spec.send(number, |record| match &mut writer {
                Some(writer) => writer.try_send_tracked(record).map_err(|refused| refused.error),
                None => self.orders.try_send_tracked(record).map_err(|refused| refused.error),
            });
            self.follow(number, sent);
            if self.refusal(number).is_none() {
                return;
            }
        }
    }
}

#[test]
fn partitions_that_fill_together_are_put_out_of_step() {
    for writers in [0, 1, 2] {
        plan().play(|scene| {
            let (percent, records) = scene.spread(writers);
            assert!(percent <= 80 && records >= FULL_BATCH_RECORDS * 2 / 3, "{writers}: {percent}%, {records}");
        });
    }
}

#[test]
fn so_are_the_writers_of_one_partition() {
    Plan { topics: vec![(ORDERS, TopicConfig::new(1))], ..plan() }.play(|scene| {
        let (percent, records) = scene.spread(8);
        assert!(percent <= 90 && records >= FULL_BATCH_RECORDS * 2 / 3, "{percent}%, {records}");
    });
}

#[test]
fn batches_fill_without_the_limit_and_for_a_broker_that_is_down_or_far() {
    plan().with(|it| it.max_backlog(0)).play(|scene| {
        let (percent, records) = scene.spread(0);
        assert!(percent >= 100 && records == FULL_BATCH_RECORDS, "{percent}%, {records}");
    });
    plan().play(|scene| {
        scene.stop_all_nodes(SECOND);
        assert_eq!(scene.spread(0).1, FULL_BATCH_RECORDS);
    });
    Plan { latency: ms(20), window: 16 << 20, ..plan() }.play(|scene| {
        // The first replies show that it is far.
        scene.spread(0);
        scene.flushed().unwrap();
        assert_eq!(scene.spread(0).1, FULL_BATCH_RECORDS);
    });
}

#[test]
fn fullness_goes_by_each_topics_own_batch_size() {
    let topics = vec![(ORDERS, TopicConfig::new(PARTITIONS as u32)), (EVENTS, TopicConfig::new(1))];
    let large = |it: Builder| it.topic_settings(EVENTS, TopicSettings::new().batch_size(3 * BATCH));
    Plan { topics, ..plan() }.with(large).play(|scene| {
        // More bytes than any other batch will have, but only a third of its own size.
        let events = scene.open(EVENTS).unwrap();
        (0..3).for_each(|_| _ = scene.send(&events, RecordSpec::to(EVENTS, 0).of_size(BATCH / 3 + 1000)));
        assert!(scene.spread(0).1 < FULL_BATCH_RECORDS && scene.log((EVENTS, 0)).records.is_empty());
    });
}
