//! `ExactlyOnce` leaves one copy of each input, however its transactions end.

use std::time::{Duration, Instant};

use anyhow::anyhow;
use kafring::broker::{Api, Fault};
use kafring::consumer::{self, Builder};
use kafring::{Error, ExactlyOnce, Producer, Record, Topic, Transacted};

use super::groups::{KINDS, Kind};
use super::recreated::hasty;
use super::support::*;

struct Worker(ExactlyOnce, Topic);

impl Worker {
    fn new(rig: &Rig, kind: Kind, name: &str, configure: impl FnOnce(Builder) -> Builder) -> Self {
        let producer = Producer::builder(rig.broker.bootstrap_servers()).transactional_id(name).build().unwrap();
        let output = producer.topic("output").wait().unwrap();
        let consumer = kind.join(rig, |it| configure(it.auto_commit(false).max_poll_records(5)));
        Self(ExactlyOnce::new(consumer, producer).unwrap(), output)
    }

    /// Transacts until something has come of it. `after` is called when each batch's output is in the log.
    fn step(
        &mut self,
        interval: Duration,
        mut after: impl FnMut() -> anyhow::Result<()>,
    ) -> anyhow::Result<Transacted> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.once(interval, &mut after)? {
                Transacted::Idle => assert!(Instant::now() < deadline),
                outcome => return Ok(outcome),
            }
        }
    }

    fn once(
        &mut self,
        interval: Duration,
        mut after: impl FnMut() -> anyhow::Result<()>,
    ) -> anyhow::Result<Transacted> {
        self.0.transact(interval, |batch, transaction| {
            let sent = batch
                .iter()
                .map(|it| transaction.try_send_tracked(&self.1, Record::new(it.value())).map_err(Error::from));
            sent.collect::<Result<Vec<_>, _>>()?.pop().unwrap().wait()?;
            after()
        })
    }
}

#[track_caller]
fn copy_the_rest(rig: &Rig, workers: &mut [&mut Worker], expected: impl Iterator<Item = i64>) {
    let (expected, mut copies): (Vec<_>, Vec<_>) = (expected.collect(), Vec::new());
    eventually(|| {
        workers.iter_mut().for_each(|worker| drop(worker.once(MOMENT, || Ok(())).unwrap()));
        copies = rig.broker.committed_records("output", 0).iter().map(|it| number(it.value.as_deref())).collect();
        copies.len() >= expected.len()
    });
    copies.sort_unstable();
    assert_eq!(copies, expected);
}

#[test]
fn a_failed_closure_a_panic_and_a_refused_commit_each_rewind() {
    let rig = Rig::new(1, 1);
    rig.write(0, 0..40);
    let mut worker = Worker::new(&rig, Kind::Eager, "a", |it| it);
    assert_eq!(worker.step(MOMENT, || Err(anyhow!("mine"))).unwrap_err().to_string(), "mine");
    let panicking = std::panic::AssertUnwindSafe(|| worker.step(MOMENT, || std::panic::resume_unwind(Box::new(()))));
    assert!(std::panic::catch_unwind(panicking).is_err());
    rig.broker.inject(Api::TxnOffsetCommit, Fault::Error(22), 1);
    assert!(matches!(worker.step(MOMENT, || Ok(())), Ok(Transacted::Rewound(_))));
    rig.broker.inject(Api::EndTxn, Fault::DropReply, 1);
    copy_the_rest(&rig, &mut [&mut worker], 0..40);
    assert!(rig.broker.records("output", 0).len() >= 55);
}

#[test]
fn a_revocation_commits_and_a_loss_aborts() {
    for kind in KINDS {
        let rig = Rig::new(1, 2);
        rig.write(0, 0..10);
        rig.write(1, 10..20);
        let mut a = Worker::new(&rig, kind, "a", |it| it.max_poll_interval(Duration::from_secs(1)));
        let stall = || {
            eventually(|| rig.broker.member_count(GROUP) == 0);
            Ok(())
        };
        assert!(matches!(a.step(PATIENCE, stall), Ok(Transacted::PartitionsLost)));

        let mut b = None;
        let outcome = a.step(2 * PATIENCE, || Ok(_ = b.get_or_insert_with(|| Worker::new(&rig, kind, "b", |it| it))));
        assert!(matches!(outcome, Ok(Transacted::Committed(_))), "{kind:?}: {outcome:?}");
        rig.write(0, 20..30);
        rig.write(1, 30..40);
        copy_the_rest(&rig, &mut [&mut a, b.as_mut().unwrap()], 0..40);
    }
}

#[test]
fn a_bad_batch_is_reported_only_once_all_before_it_is_committed() {
    let rig = Rig::new(1, 1);
    [0..5, 5..10, 10..15].into_iter().for_each(|numbers| rig.write(0, numbers));
    rig.broker.edit_batch(TOPIC, 0, 5, |batch| batch[100] ^= 1).unwrap();
    let mut worker = Worker::new(&rig, Kind::Eager, "a", |it| it);
    rig.broker.inject(Api::TxnOffsetCommit, Fault::Error(22), 1);
    assert!(matches!(worker.step(PATIENCE, || Ok(())), Ok(Transacted::Rewound(_))));
    let Ok(consumer::Error::Partition(bad)) = worker.step(PATIENCE, || Ok(())).unwrap_err().downcast() else {
        panic!()
    };
    assert_eq!(rig.broker.committed_offset(GROUP, TOPIC, 0), Some(5));
    worker.0.consumer().seek(&bad.partition, bad.resume_at).unwrap();
    copy_the_rest(&rig, &mut [&mut worker], (0..5).chain(10..15));
}

#[test]
fn a_consumer_that_commits_by_itself_is_refused() {
    let rig = Rig::new(1, 1);
    let producer = Producer::builder(rig.broker.bootstrap_servers()).transactional_id("a").build().unwrap();
    let error = ExactlyOnce::new(Kind::Eager.join(&rig, |it| it), producer).unwrap_err();
    assert!(error.to_string().contains("enable.auto.commit=false"));
}

#[test]
fn an_idle_partition_that_began_at_its_end_keeps_that_place_in_a_rebalance() {
    let rig = Rig::new(1, 1);
    rig.write(0, 0..5);
    let latest = |it: Builder| it.offset_reset(consumer::OffsetReset::Latest);
    let mut worker = Worker::new(&rig, Kind::Eager, "a", latest);
    let mut idle_until = |is_done: &dyn Fn(&mut Worker) -> bool| {
        eventually(|| matches!(worker.once(MOMENT, || Ok(())), Ok(Transacted::Idle)) && is_done(&mut worker));
    };
    idle_until(&|worker| worker.0.consumer().position(&partition(0)) == Some(5));
    let _other = Worker::new(&rig, Kind::Eager, "b", latest);
    idle_until(&|_| rig.broker.committed_offset(GROUP, TOPIC, 0) == Some(5));
}

#[test]
fn a_rewind_does_not_carry_an_offset_into_a_topic_that_was_made_again() {
    let rig = Rig::new(1, 1);
    rig.write(0, 0..5);
    let mut worker = Worker::new(&rig, Kind::Eager, "a", hasty);
    copy_the_rest(&rig, &mut [&mut worker], 0..5);
    rig.write(0, 5..10);
    let mut batches = 0..;
    let remake_and_fail = || {
        anyhow::ensure!(batches.next() == Some(0), "mine");
        rig.recreate(100..110);
        Ok(())
    };
    worker.step(PATIENCE, remake_and_fail).unwrap_err();
    copy_the_rest(&rig, &mut [&mut worker], (0..5).chain(100..110));
}

#[test]
fn nor_does_a_transaction_whose_offsets_land_in_that_topic() {
    let rig = Rig::new(1, 1);
    rig.write(0, 0..5);
    let mut worker = Worker::new(&rig, Kind::Eager, "a", hasty);
    let recreate = || {
        rig.recreate(100..110);
        std::thread::sleep(MOMENT);
        Ok(())
    };
    assert!(matches!(worker.step(MOMENT, recreate).unwrap(), Transacted::Committed(5)));
    assert_eq!(rig.broker.committed_offset(GROUP, TOPIC, 0), Some(5));
    drop(worker);
    copy_the_rest(&rig, &mut [&mut Worker::new(&rig, Kind::Eager, "a", hasty)], (0..5).chain(100..110));
}

#[test]
fn nor_does_a_rewind_after_the_error_that_tells_of_that_topic() {
    let rig = Rig::new(1, 1);
    rig.write(0, 0..10);
    rig.builder().group_id(GROUP).build().unwrap().commit_offsets([(partition(0), 5)]).wait().unwrap();
    let mut worker = Worker::new(&rig, Kind::Eager, "a", |it| hasty(it).offset_reset(consumer::OffsetReset::None));
    rig.broker.inject(Api::TxnOffsetCommit, Fault::Error(22), 1);
    let recreate = || {
        rig.recreate(100..110);
        Ok(())
    };
    assert!(matches!(worker.step(PATIENCE, recreate), Ok(Transacted::Rewound(_))));
    let error = worker.step(MOMENT, || Ok(())).unwrap_err().downcast();
    assert!(matches!(error, Ok(consumer::Error::Partition(it)) if it.kind == consumer::PartitionErrorKind::Recreated));
}
