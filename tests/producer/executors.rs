//! Tasks on the shards' executors, and shards on the user's.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake};
use std::time::Duration;

use kafring::glommio::{self, LocalExecutorBuilder};
use kafring::{Error, IoDriver, Pending, Producer, Record};
use rustix::thread::{CpuSet, sched_getaffinity};

use super::support::{PATIENCE, Rig, TOPIC, numbered};

fn allowed_cores() -> Vec<usize> {
    let cores = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&core| cores.is_set(core)).collect()
}

#[test]
fn tasks_run_on_their_shards_core_and_send_to_its_partitions() {
    let (rig, cores) = (Rig::new(IoDriver::IoUring, 2, 6), Vec::from_iter(allowed_cores().into_iter().take(2)));
    let (producer, topic) = rig.open(|b| b.cores(cores.clone()).shards(3).batch_size(1_000).buffer_memory(96 << 10));
    assert!(topic.local_partitions().is_empty());
    let tasks = [0, 1, 2].map(|shard| {
        let topic = topic.clone();
        producer.spawn(shard, move || async move {
            for _ in 0..2_000 {
                topic.send(Record::new(numbered(shard as u64, 100))).await.unwrap();
            }
            (allowed_cores(), topic.local_partitions())
        })
    });
    let results = tasks.map(|task| task.wait().unwrap());
    producer.close(PATIENCE).wait().unwrap();
    for (shard, (ran_on, partitions)) in results.into_iter().enumerate() {
        assert_eq!((ran_on, partitions.len()), (vec![cores[shard % cores.len()]], 2));
        assert_eq!(partitions.into_iter().flat_map(|p| rig.numbers(p)).collect::<Vec<_>>(), [shard as u64; 2_000]);
    }
}

#[test]
fn a_shard_gets_its_executor_with_its_first_task() {
    let (rig, (sender, has_executor)) = (Rig::new(IoDriver::IoUring, 1, 1), std::sync::mpsc::channel());
    // The callback runs on the shard's thread, where glommio panics unless that has an executor.
    let look = move || sender.send(std::panic::catch_unwind(|| glommio::executor().id()).is_ok()).unwrap();
    let (producer, topic) = rig.open(|b| b.on_delivery(move |_| look()));
    let ask = || topic.try_send(Record::new("x")).map(|()| has_executor.recv().unwrap()).unwrap();
    assert!(!ask());
    producer.spawn(0, || async {}).wait().unwrap();
    assert!(ask());
}

#[test]
fn a_task_cannot_block_or_break_its_shard() {
    let rig = Rig::new(IoDriver::IoUring, 1, 1);
    let (producer, topic) = rig.open(|b| b);
    let inner = producer.clone();
    assert!(matches!(producer.spawn(0, || async move { inner.flush().wait() }).wait(), Ok(Err(Error::WouldDeadlock))));
    assert!(matches!(producer.spawn(0, || async { panic!("on purpose") }).wait(), Err::<(), _>(Error::Crashed)));
    assert!(matches!(producer.spawn(1, || async {}).wait(), Err(Error::NoExecutor { .. })));

    topic.try_send(Record::new(1u64)).unwrap();
    let inner = producer.clone();
    producer.spawn(0, move || inner.close(PATIENCE)).wait().unwrap().unwrap();
    assert_eq!(rig.numbers(0), [1]);
}

#[test]
fn a_task_that_is_spawned_just_before_a_close_runs() {
    let rig = Rig::new(IoDriver::IoUring, 1, 1);
    for round in 0..20 {
        let producer = rig.builder().buffer_memory(64 << 10).build().unwrap();
        let tasks: Vec<_> = (0..=round % 2).map(|n| producer.spawn(0, move || async move { n })).collect();
        producer.close(PATIENCE).wait().unwrap();
        assert!(tasks.into_iter().map(|task| task.wait().unwrap()).eq(0..=round % 2));
    }
}

#[test]
fn one_executor_can_host_shards_of_two_producers() {
    let rig = Rig::new(IoDriver::IoUring, 1, 2);
    let hosted = [(); 2].map(|()| rig.builder().build_hosted().unwrap());
    let executor = LocalExecutorBuilder::default().io_memory(0).spawn(move || async move {
        let running = hosted.map(|(producer, mut shards)| (producer, glommio::spawn_local(shards.remove(0).run())));
        for (producer, shard) in running {
            assert_eq!(producer.topic(TOPIC).await.unwrap().local_partitions(), [0, 1]);
            producer.close(PATIENCE).await.unwrap();
            shard.await.unwrap();
        }
    });
    executor.unwrap().join().unwrap();
}

#[test]
fn shards_on_epoll_have_no_executors() {
    let (producer, _) = Rig::new(IoDriver::Epoll, 1, 1).open(|b| b);
    assert!(matches!(producer.spawn(0, || async {}).wait(), Err(Error::NoExecutor { .. })));
}

#[test]
fn shards_on_the_users_executors_make_one_producer() {
    let rig = Rig::new(IoDriver::IoUring, 1, 4);
    let (producer, shards) = rig.builder().shards(2).build_hosted().unwrap();
    let host = |(number, shard): (u64, kafring::HostedShard)| {
        let producer = producer.clone();
        LocalExecutorBuilder::default().io_memory(0).spawn(move || async move {
            let shard = glommio::spawn_local(shard.run());
            let topic = producer.topic(TOPIC).await.unwrap();
            (0..4).for_each(|partition| topic.try_send(Record::new(number).partition(partition)).unwrap());
            shard.await
        })
    };
    let executors: Vec<_> = (0..).zip(shards).map(host).collect();
    super::support::eventually(|| rig.broker.counts().records == 8);
    producer.close(PATIENCE).wait().unwrap();
    executors.into_iter().for_each(|executor| executor.unwrap().join().unwrap().unwrap());
    assert!((0..4).all(|partition| rig.numbers(partition).iter().sum::<u64>() == 1));
}

#[test]
fn dropping_a_hosted_shard_closes_the_producer() {
    let rig = Rig::new(IoDriver::IoUring, 1, 1);
    let (producer, shards) = rig.builder().build_hosted().unwrap();
    let delivery = producer.topic(TOPIC).wait().unwrap().try_send_tracked(Record::new("x")).unwrap();
    drop(shards);
    assert!(matches!(delivery.wait(), Err(error) if !error.possibly_written()));
    assert!(matches!(producer.close(PATIENCE).wait(), Err(Error::Crashed)));
}

/// Each round trip needs two wake-ups through the bridge, and one that was lost would stop the test.
#[test]
fn the_bridge_loses_no_wake_up_beside_an_idle_or_a_greedy_task() {
    for is_greedy in [false, true] {
        let (rig, stop) = (Rig::new(IoDriver::IoUring, 1, 2), Arc::new(AtomicBool::new(false)));
        let (producer, topic) = rig.open(|b| b.linger(Duration::ZERO));
        let stopped = stop.clone();
        let neighbour = producer.spawn(0, move || async move {
            while is_greedy && !stopped.load(Ordering::Relaxed) {
                glommio::yield_if_needed().await;
            }
        });
        let round_trips = |partition| {
            for n in 0..if is_greedy { 200 } else { 3_000 } {
                let delivery = topic.try_send_tracked(Record::new(n).partition(partition)).unwrap();
                assert_eq!(delivery.wait().unwrap().offset, Some(n));
            }
        };
        std::thread::scope(|scope| _ = [0, 1].map(|partition| scope.spawn(move || round_trips(partition))));
        stop.store(true, Ordering::Relaxed);
        neighbour.wait().unwrap();
    }
}

/// Asks for a flush whenever the last is answered. That happens on the shard's thread, so the shard always has work.
struct EndlessFlushes {
    producer: Producer,
    last: Mutex<Option<Pending<()>>>,
    count: AtomicU64,
}

impl Wake for EndlessFlushes {
    fn wake(self: Arc<Self>) {
        let mut flush = self.producer.flush();
        if Pin::new(&mut flush).poll(&mut Context::from_waker(&self.clone().into())).is_pending() {
            self.count.fetch_add(1, Ordering::Relaxed);
            *self.last.lock().unwrap() = Some(flush);
        }
    }
}

#[test]
fn a_shard_that_never_runs_out_of_work_takes_turns_with_its_neighbours() {
    let rig = Rig::new(IoDriver::IoUring, 1, 1);
    let (producer, _topic) = rig.open(|b| b);
    let load = Arc::new(EndlessFlushes { producer: producer.clone(), last: Mutex::default(), count: 0.into() });
    let (sender, sleeps) = std::sync::mpsc::channel();
    let _neighbour = producer.spawn(0, move || async move {
        load.clone().wake();
        let mut sleeps = Vec::new();
        for _ in 0..50 {
            let flushes = load.count.load(Ordering::Relaxed);
            while load.count.load(Ordering::Relaxed) == flushes {
                glommio::timer::sleep(Duration::from_millis(1)).await;
            }
            sleeps.push(load.producer.metrics().total().wakeups);
        }
        load.last.lock().unwrap().take();
        sender.send(sleeps).unwrap();
    });
    let sleeps = sleeps.recv_timeout(PATIENCE).expect("one of the two got no time");
    assert_eq!(sleeps[0], sleeps[49], "the shard slept, which leaves time in any case");
}

#[test]
fn blocking_work_of_a_task_runs_off_the_shards_core() {
    let (rig, cores) = (Rig::new(IoDriver::IoUring, 1, 1), allowed_cores());
    let (producer, _) = rig.open(|b| b.cores([cores[0]]).control_cores([cores[cores.len() - 1]]));
    let ran_on = producer.spawn(0, || glommio::executor().spawn_blocking(allowed_cores)).wait().unwrap();
    assert_eq!(ran_on, [cores[cores.len() - 1]]);
}
