//! What a transaction's user is told for each refusal, and what the coordinators are asked.

use super::*;
use crate::Recovery;
use crate::simulation::transactions::Ending;

fn transactional(v2: bool) -> Plan {
    Plan::default().with_transactions(v2).with(|producer| producer.max_block(2 * SECOND))
}

#[test]
fn each_refusal_gets_its_recovery() {
    use Fault::{DropRequest, Error as Code};
    let rows: [(_, &[Fault], _, _, _); 6] = [
        (Api::EndTxn, &[Code(120)], Ending::Commit, Recovery::Abort, "TRANSACTION_ABORTABLE"),
        // The first copy may have committed.
        (Api::EndTxn, &[DropRequest, Code(120)], Ending::Commit, Recovery::OutcomeUnknown, "TRANSACTION_ABORTABLE"),
        (Api::EndTxn, &[Code(48)], Ending::Commit, Recovery::GiveUp, "a newer producer"),
        (Api::EndTxn, &[Code(48)], Ending::Abort, Recovery::GiveUp, "a newer producer"),
        (Api::Produce, &[Code(53)], Ending::Commit, Recovery::GiveUp, "Write on the transactional id"),
        (Api::Produce, &[Code(29)], Ending::Commit, Recovery::Abort, "Write on the topic"),
    ];
    for (api, faults, ending, recovery, words) in rows {
        transactional(true).play(|scene| {
            faults.iter().for_each(|&fault| scene.inject(ClusterFault::Request(api, fault, 1)));
            scene.begin().unwrap();
            scene.produce_to(0, 1);
            scene.settle();
            let error = scene.end_and_wait(ending).unwrap_err();
            assert!(error.recovery() == Some(recovery) && error.to_string().contains(words), "{faults:?}: {error}");
        });
    }
}

#[test]
fn health_tells_of_a_coordinator_that_cannot_be_reached() {
    transactional(true).play(|scene| {
        scene.begin().unwrap();
        scene.deliver(0, 1);
        assert!(scene.producer.health().coordinator.is_none());
        scene.stop_all_nodes(3 * SECOND);
        _ = scene.end_and_wait(Ending::Commit);
        assert!(scene.producer.health().coordinator.is_some_and(|fault| matches!(fault.cause, Error::Connection(_))));
        scene.run_for(20 * SECOND);
        assert!(scene.producer.health().coordinator.is_none());
    });
}

#[test]
fn a_begin_that_can_never_work_gives_up_at_once() {
    for api in [Api::InitProducerId, Api::ApiVersions] {
        let mut world = World::new(&transactional(true), fastrand::Rng::with_seed(1));
        world.inject(ClusterFault::Request(api, Fault::Error(42), 1));
        assert_eq!(world.block_on(world.producer.begin()).unwrap_err().recovery(), Some(Recovery::GiveUp), "{api:?}");
    }
}

#[test]
fn a_commit_whose_outcome_was_called_unknown_never_becomes_an_abort() {
    transactional(true).play(|scene| {
        scene.begin().unwrap();
        scene.deliver(0, 1);
        (0..3).for_each(|node| scene.inject(ClusterFault::Pause(node, 3 * SECOND)));
        scene.inject(ClusterFault::Request(Api::EndTxn, Fault::Error(120), 1));
        assert_eq!(scene.end_and_wait(Ending::Commit).unwrap_err().recovery(), Some(Recovery::OutcomeUnknown));
        assert_eq!(scene.begin().unwrap_err().recovery(), Some(Recovery::GiveUp));
    });
}

#[test]
fn an_id_that_the_coordinator_has_forgotten_is_asked_for_again() {
    for (code, asks) in [(59, 2), (30, 1)] {
        transactional(false).play(|scene| {
            scene.inject(ClusterFault::Request(Api::AddOffsetsToTxn, Fault::Error(code), 1));
            scene.begin().unwrap();
            scene.add_offsets("readers");
            assert_eq!(scene.end_and_wait(Ending::Commit).unwrap_err().recovery(), Some(Recovery::Abort));
            scene.begin().unwrap();
            assert_eq!(scene.cluster.request_count(Api::InitProducerId), asks, "{code}");
            scene.end_and_wait(Ending::Abort).unwrap();
        });
    }
}

#[test]
fn a_classic_transaction_finds_the_groups_coordinator_and_keeps_to_its_own_versions() {
    transactional(false).play(|scene| {
        scene.begin().unwrap();
        scene.produce_to(0, 1);
        scene.add_offsets("readers");
        scene.end_and_wait(Ending::Commit).unwrap();
        let of = |api| scene.seen.iter().filter(move |seen| seen.api == api);
        assert_eq!(Vec::from_iter(of(Api::FindCoordinator).map(|seen| seen.mentions("readers"))), [false, true]);
        assert_eq!(Vec::from_iter(of(Api::Produce).map(|seen| seen.version)), [11]);
    });
}
