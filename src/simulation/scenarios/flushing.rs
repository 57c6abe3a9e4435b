//! Flush and close: how soon they end, and what they tell.

use super::*;
use crate::Error;

impl Scene {
    pub(super) fn fail_one(&mut self) {
        self.script(&[Fault::Error(29)]);
        let number = self.produce_to(0, 1)[0];
        self.await_failure(number);
    }

    pub(super) fn flushed(&mut self) -> Result<(), Error> {
        let flush = self.flush();
        self.run_until(FOR_GOOD, |world| world.is_finished(flush));
        self.history.borrow().flushes.last().unwrap().answer.clone().unwrap().0
    }
}

#[test]
fn flush_and_close_do_not_linger() {
    Plan::default().with(|producer| producer.linger(60 * SECOND)).play(|scene| {
        let start = scene.now();
        scene.produce_to(0, 1);
        scene.flushed().unwrap();
        assert!(scene.now() - start < ms(5));
        scene.produce_to(0, 1);
        scene.close(ms(5)).unwrap();
    });
}

#[test]
fn with_the_cluster_gone_a_record_fails_on_time_and_close_ends() {
    Plan::default().with(|producer| producer.delivery_timeout(3 * SECOND)).play(|scene| {
        scene.deliver(0, 1);
        (0..3).for_each(|node| scene.inject(ClusterFault::Stop(node, 20 * SECOND)));
        scene.run_for(ms(10));
        scene.produce_to(0, 1);
        let message = scene.close(60 * SECOND).unwrap_err().to_string();
        assert!(
            message.contains("not written: delivery.timeout.ms") && message.contains("cannot connect"),
            "{message}"
        );
    });
}

#[test]
fn a_failure_is_told_until_someone_has_heard_it() {
    Plan::default().with(|producer| producer.shards(2)).play(|scene| {
        scene.fail_one();
        scene.produce_to(1, 1);
        // It is dropped only after the next flush has begun.
        let dropped = scene.flush();
        scene.after(ms(1) / 2, move |world| world.cancel(dropped));
        assert!(matches!(scene.flushed(), Err(Error::Undelivered { records: 1, .. })));
        scene.flushed().unwrap();
    });
}

#[test]
fn a_flush_that_is_not_polled_keeps_nothing_from_the_close() {
    Plan::default().play(|scene| {
        scene.fail_one();
        let _unpolled = scene.producer.flush();
        assert!(matches!(scene.close(SECOND), Err(Error::Undelivered { records: 1, .. })));
    });
}

#[test]
fn a_topics_flush_answers_to_each_handle_whoever_else_has_flushed() {
    let topics = vec![(ORDERS, crate::broker::TopicConfig::new(3)), ("other", crate::broker::TopicConfig::new(1))];
    Plan { topics, ..Plan::default() }.with(|producer| producer.shards(2).linger(SECOND)).play(|scene| {
        let (ours, theirs, other) = (scene.orders.clone(), scene.orders.clone(), scene.open("other").unwrap());
        scene.script(&[Fault::Error(29)]);
        scene.produce_to(0, 2);
        scene.produce_to(1, 1);
        scene.block_on(other.flush()).unwrap();
        assert!(scene.route().is_empty(), "other topics go on lingering");

        assert!(scene.block_on(theirs.flush()).is_err());
        assert!(scene.history.borrow().is_settled() && scene.now() < SECOND);
        scene.flush();
        scene.settle();
        let error = scene.history.borrow().flushes[0].answer.clone().unwrap().0.unwrap_err();
        assert!(error.to_string().starts_with("2 records were not delivered to orders;"), "{error}");
        // A flush that is dropped tells nobody.
        drop(ours.flush());
        scene.run_for(SECOND);
        assert!(matches!(scene.block_on(ours.flush()), Err(Error::Undelivered { records: 2, .. })));
        for handle in [&ours, &theirs, &other, &ours.clone()] {
            scene.block_on(handle.flush()).unwrap();
        }
    });
}
