//! Transactions whose outcome hangs on timing.

use super::*;
use crate::Recovery;
use crate::broker::model::Isolation;
use crate::simulation::transactions::{CoordinatorFault, Ending};

fn under_both_protocols(settings: impl Fn(Builder) -> Builder, script: impl Fn(&mut Scene)) {
    for v2 in [false, true] {
        Plan::default().with_transactions(v2).with(&settings).play(&script);
    }
}

impl Scene {
    /// Begins a transaction, and writes a record to each of two partitions.
    fn begin_written(&mut self) {
        self.begin().unwrap();
        (0..2).for_each(|partition| _ = self.deliver(partition, 1));
    }

    fn visible_in(&self, partition: u32) -> Vec<usize> {
        let records = self.cluster.records(ORDERS, partition, Isolation::Committed);
        records.iter().map(|stored| number_of(stored.timestamp)).collect()
    }

    fn recovery_of(&mut self, ending: Ending) -> Option<Recovery> {
        self.end_and_wait(ending).unwrap_err().recovery()
    }
}

#[test]
fn a_late_end_does_not_touch_the_next_transaction() {
    for (first, second) in [(Ending::Commit, Ending::Abort), (Ending::Abort, Ending::Commit)] {
        under_both_protocols(
            |producer| producer.request_timeout(SECOND),
            |scene| {
                // The reset of the first copy's connection stops it only now and then.
                while !scene.history.borrow().late_requests.contains(&Api::EndTxn) {
                    scene.begin_written();
                    scene.inject(ClusterFault::Request(Api::EndTxn, Fault::Delay(3 * SECOND), 1));
                    scene.end_and_wait(first).unwrap();
                    scene.begin_written();
                    assert!(scene.history.borrow().late_requests.is_empty(), "the copy is still under way");
                    scene.run_for(3 * SECOND);
                    scene.deliver(2, 1);
                    scene.end_and_wait(second).unwrap();
                }
            },
        );
    }
}

#[test]
fn an_unanswered_commit_is_unknown_and_the_next_begin_proves_it() {
    under_both_protocols(
        |producer| producer.max_block(SECOND),
        |scene| {
            scene.begin_written();
            scene.inject(ClusterFault::Request(Api::EndTxn, Fault::DropRequest, usize::MAX));
            assert_eq!(scene.recovery_of(Ending::Commit), Some(Recovery::OutcomeUnknown));
            assert_eq!(scene.begin().unwrap_err().recovery(), Some(Recovery::Retry));
            assert!(scene.visible_in(0).is_empty());
            scene.heal();
            scene.run_for(2 * SECOND);
            scene.begin().unwrap();
            assert_eq!(scene.visible_in(0), [0]);
        },
    );
}

#[test]
fn an_overdue_transaction_is_aborted_before_the_coordinator_fences_its_producer() {
    under_both_protocols(
        |producer| producer.transaction_timeout(5 * SECOND),
        |scene| {
            scene.begin_written();
            scene.run_for(10 * SECOND);
            assert_eq!(scene.recovery_of(Ending::Commit), Some(Recovery::Abort));
            scene.begin_written();
            scene.end_and_wait(Ending::Commit).unwrap();
            assert_eq!(scene.visible_in(0), [2]);
        },
    );
}

#[test]
fn a_producer_that_was_fenced_does_not_ask_for_the_id_again() {
    under_both_protocols(
        |producer| producer,
        |scene| {
            scene.begin_written();
            scene.inject(ClusterFault::Coordinator(CoordinatorFault::Rival));
            let asked = scene.cluster.request_count(Api::InitProducerId);
            assert_eq!(scene.recovery_of(Ending::Commit), Some(Recovery::GiveUp));
            assert_eq!(scene.begin().unwrap_err().recovery(), Some(Recovery::GiveUp));
            scene.run_for(10 * SECOND);
            assert_eq!(scene.cluster.request_count(Api::InitProducerId), asked);
        },
    );
}

#[test]
fn a_flush_tells_of_a_failure_in_its_own_transaction_and_of_none_before() {
    under_both_protocols(
        |producer| producer,
        |scene| {
            for flushes_in_time in [true, false] {
                scene.begin().unwrap();
                scene.fail_one();
                scene.run_for(SECOND);
                assert!(!flushes_in_time || scene.flushed().is_err());
                scene.end_and_wait(Ending::Abort).unwrap();
                scene.begin_written();
                scene.flushed().unwrap();
                scene.end_and_wait(Ending::Commit).unwrap();
            }
        },
    );
}

#[test]
fn the_outcome_of_a_commit_can_be_asked_for_after_its_future_was_dropped() {
    let mut world = World::new(&Plan::default().with_transactions(true), fastrand::Rng::with_seed(1));
    let orders = world.open(ORDERS).unwrap();
    assert!(matches!(world.block_on(world.producer.last_commit()), Err(Error::Misuse(_))));
    for (fault, recovery) in [(Fault::Pass, None), (Fault::Error(29), Some(crate::Recovery::Abort))] {
        world.inject(ClusterFault::Batch((ORDERS, 0), fault, 1));
        let (transaction, number) = (world.block_on(world.producer.begin()).unwrap(), world.begin_send(kilobyte_to(0)));
        transaction.try_send(&orders, kilobyte_to(0).record(number)).unwrap();
        world.history.borrow_mut().note_send(number, None);
        drop(transaction.commit());
        assert_eq!(world.block_on(world.producer.last_commit()).err().and_then(|error| error.recovery()), recovery);
    }
    drop(world.block_on(world.producer.begin()).unwrap());
    world.block_on(world.producer.close(SECOND)).unwrap();
    assert!(world.block_on(world.producer.last_commit()).is_err());
}

#[test]
fn a_refused_send_aborts_its_transaction_only_if_the_settings_say_so() {
    for (aborts, way) in [false, true].into_iter().flat_map(|aborts| (0..6).map(move |way| (aborts, way))) {
        let mut plan = Plan::default().with_transactions(true);
        plan.producer.settings.aborts_on_refusal = aborts;
        let mut world = World::new(&plan, fastrand::Rng::with_seed(1));
        let (orders, transaction) = (world.open(ORDERS).unwrap(), world.block_on(world.producer.begin()).unwrap());
        let record = || crate::Record::new("early").timestamp(-1);
        let error = match way {
            0 => transaction.try_send(&orders, record()).unwrap_err().error,
            1 => transaction.try_send_all(&orders, [record()]).unwrap_err().error,
            2 => transaction.send(&orders, record()).wait().unwrap_err().error,
            3 => transaction.writer(&orders).try_send(record()).unwrap_err().error,
            4 => transaction.writer(&orders).try_send_all([record()]).unwrap_err().error,
            _ => transaction.writer(&orders).send(record()).wait().unwrap_err().error,
        };
        assert_eq!(error.recovery(), aborts.then_some(crate::Recovery::Abort), "{error}");
        let failure = world.block_on(transaction.commit()).err().map(|error| error.to_string());
        assert_eq!(failure, aborts.then(|| error.to_string()));
    }
}
