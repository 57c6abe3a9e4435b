//! Shards on event loops of the user's own: busy ones, and ones that sleep by level or by edge.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use futures_lite::future::{block_on, poll_once};
use kafring::broker::{Api, Broker, Fault};
use kafring::{Builder, Error, IoDriver, PolledShard, Producer, Record, Report, ShardLoop, Topic};
use rustix::event::{PollFd, PollFlags, epoll, poll};

use crate::waiting::PATIENCE;

const DRIVERS: [IoDriver; 2] = [IoDriver::IoUring, IoDriver::Epoll];
const TOPIC: &str = "events";

/// A partition on each node. No timer of the shard's comes soon enough to make up for a lost wake-up.
fn cluster(driver: IoDriver, nodes: u32) -> (Broker, Builder) {
    let broker = Broker::builder().nodes(nodes).start().unwrap();
    broker.create_topic(TOPIC, nodes).unwrap();
    let builder = Producer::builder(broker.bootstrap_servers()).io_driver(driver).linger(Duration::ZERO);
    (broker, builder.request_timeout(10 * PATIENCE).delivery_timeout(100 * PATIENCE).resident_memory(false))
}

fn start_here(builder: Builder) -> (Producer, ShardLoop, Topic) {
    let (producer, mut shards) = builder.build_polled().unwrap();
    let mut shard = shards.remove(0).start().unwrap();
    let topic = shard.run_until(producer.topic(TOPIC)).unwrap().unwrap();
    (producer, shard, topic)
}

fn numbers(broker: &Broker, partition: u32) -> Vec<u64> {
    let records = broker.records(TOPIC, partition).into_iter();
    records.map(|record| u64::from_be_bytes(record.value.unwrap()[..8].try_into().unwrap())).collect()
}

fn is_readable(shard: &ShardLoop) -> bool {
    poll(&mut [PollFd::new(shard, PollFlags::IN)], Some(&Duration::ZERO.try_into().unwrap())).unwrap() == 1
}

/// Gives turns until the shard has nothing to do for a while.
fn settle(shard: &mut ShardLoop) {
    let start = Instant::now();
    while shard.turn().unwrap() && (shard.deadline() < Instant::now() + Duration::from_secs(1) || is_readable(shard)) {
        assert!(start.elapsed() < PATIENCE, "the shard never comes to rest");
    }
}

/// Runs a shard to its end on an epoll instance, as most event loops would. Returns how many turns that took.
fn run_on_epoll(shard: PolledShard, trigger: epoll::EventFlags) -> u64 {
    let (mut shard, instance) = (shard.start().unwrap(), epoll::create(epoll::CreateFlags::CLOEXEC).unwrap());
    epoll::add(&instance, shard.as_fd(), epoll::EventData::new_u64(0), epoll::EventFlags::IN | trigger).unwrap();
    let mut turns = 0;
    while shard.turn().unwrap() {
        let timeout = shard.deadline().saturating_duration_since(Instant::now()).min(PATIENCE);
        let mut events = [epoll::Event { flags: trigger, data: epoll::EventData::new_u64(0) }];
        let woken = epoll::wait(&instance, &mut events, Some(&timeout.try_into().unwrap()));
        assert!(timeout < PATIENCE || woken != Ok(0), "a wake-up was lost");
        turns += 1;
    }
    turns
}

/// Runs `test` while another thread is the event loop, for each driver and each kind of trigger.
fn beside_each_loop(nodes: u32, configure: fn(Builder) -> Builder, test: impl Fn(&Broker, &Producer, &Topic)) -> u64 {
    let run = |(driver, trigger)| {
        let (broker, builder) = cluster(driver, nodes);
        let (producer, mut shards) = configure(builder).build_polled().unwrap();
        let event_loop = thread::spawn(move || run_on_epoll(shards.remove(0), trigger));
        test(&broker, &producer, &producer.topic(TOPIC).wait().unwrap());
        producer.close(PATIENCE).wait().unwrap();
        assert_eq!(producer.io_driver(), driver);
        event_loop.join().unwrap()
    };
    let triggers = [epoll::EventFlags::empty(), epoll::EventFlags::ET];
    DRIVERS.into_iter().flat_map(|driver| triggers.map(|trigger| (driver, trigger))).map(run).max().unwrap()
}

/// Each round trip needs a wake-up by the sender and one by the socket, and the two senders race with the sleep.
#[test]
fn a_loop_that_sleeps_loses_no_wake_up() {
    beside_each_loop(
        2,
        |builder| builder,
        |_, _, topic| {
            let round_trips = |partition| {
                for n in 0..150 {
                    let delivery = topic.try_send_tracked(Record::new(n).partition(partition)).unwrap();
                    assert_eq!(delivery.wait().unwrap().offset, Some(n));
                }
            };
            thread::scope(|scope| _ = [0, 1].map(|partition| scope.spawn(move || round_trips(partition))));
        },
    );
}

#[test]
fn a_record_that_expires_during_a_turn_is_not_sent_in_it() {
    const DEADLINE: Duration = Duration::from_millis(50);
    let (broker, builder) = cluster(IoDriver::Auto, 2);
    let dawdle = |report: &Report<'_>| thread::sleep(if report.outcome().is_err() { DEADLINE } else { Duration::ZERO });
    let (producer, mut shard, topic) = start_here(builder.on_delivery(dawdle));
    topic.try_send(Record::new(0u64).partition(1)).unwrap();
    shard.run_until(producer.flush()).unwrap().unwrap();

    topic.try_send(Record::new(1u64).partition(0).deadline(Duration::ZERO)).unwrap();
    topic.try_send(Record::new(2u64).partition(1).deadline(DEADLINE)).unwrap();
    let flushed = shard.run_until(producer.flush()).unwrap();
    assert!(matches!(flushed, Err(Error::Undelivered { records: 2, .. })), "{flushed:?}");
    assert_eq!(numbers(&broker, 1), [0]);
}

#[test]
fn the_deadline_ends_a_linger_and_a_backoff_and_the_loop_does_not_spin_until_then() {
    let most_turns = beside_each_loop(
        1,
        |builder| builder.linger(Duration::from_millis(30)),
        |broker, producer, topic| {
            broker.inject(Api::Produce, Fault::DropReply, 1);
            topic.try_send_tracked(Record::new(7u64)).unwrap().wait().unwrap();
            let metrics = producer.metrics().total();
            assert_eq!((numbers(broker, 0), metrics.retries), (vec![7], 1));
            assert!(metrics.wakeups > 0);
        },
    );
    assert!(most_turns < 200, "{most_turns} turns");
}

#[test]
fn a_send_that_fills_the_socket_goes_on_when_the_broker_reads_again() {
    beside_each_loop(
        1,
        |builder| builder.properties(kafring::Properties::new().set("send.buffer.bytes", 4096)).unwrap(),
        |broker, producer, topic| {
            topic.try_send(Record::new(vec![0; 500_000])).unwrap();
            producer.flush().wait().unwrap();
            assert_eq!(numbers(broker, 0), [0]);
        },
    );
}

#[test]
fn a_busy_loop_sends_more_than_its_memory_holds_in_order_and_is_never_woken() {
    for driver in DRIVERS {
        let (broker, builder) = cluster(driver, 1);
        let (producer, mut shard, topic) = start_here(builder.buffer_memory(256 << 10));
        shard.turn().unwrap();
        let (mut writer, wakeups, start) = (topic.writer(), producer.metrics().total().wakeups, Instant::now());
        let mut sent = 0u64;
        while broker.counts().records < 2_000 {
            while sent < 2_000 && writer.try_send(Record::new(sent.to_be_bytes().repeat(100))).is_ok() {
                sent += 1;
            }
            assert!(shard.turn().unwrap() && start.elapsed() < PATIENCE);
        }
        assert_eq!((numbers(&broker, 0), producer.metrics().total().wakeups), ((0..2_000).collect(), wakeups));
        shard.run_until(producer.close(PATIENCE)).unwrap().unwrap();
    }
}

#[test]
fn a_send_writes_to_the_descriptor_only_between_the_deadline_and_the_next_turn() {
    for driver in DRIVERS {
        let (_broker, builder) = cluster(driver, 1);
        let (_producer, mut shard, topic) = start_here(builder.linger(PATIENCE));
        // After this, neither the broker nor the control thread has anything more to say.
        topic.try_send(Record::new(0u64)).unwrap();
        shard.run_until(topic.flush()).unwrap().unwrap();
        settle(&mut shard);
        shard.turn().unwrap();
        topic.try_send(Record::new(1u64)).unwrap();
        assert!(!is_readable(&shard) && shard.deadline() <= Instant::now());

        settle(&mut shard);
        let deadline = shard.deadline();
        let _flush = topic.flush();
        assert!(is_readable(&shard) && shard.deadline() == deadline);
    }
}

/// For this thread only.
fn forbid_entering_rings() {
    let mut filter = [
        (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        (libc::BPF_JMP | libc::BPF_JEQ, libc::SYS_io_uring_enter as u32, 1),
        (libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        (libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
    ]
    .map(|(code, k, jt)| libc::sock_filter { code: code as u16, jt, jf: 0, k });
    rustix::thread::set_no_new_privs(true).unwrap();
    let program = libc::sock_fprog { len: 4, filter: filter.as_mut_ptr() };
    // SAFETY: the program outlives the call.
    assert_eq!(unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) }, 0);
}

#[test]
fn an_idle_turn_does_not_enter_the_ring_and_one_that_cannot_ends_the_shard() {
    let (_broker, builder) = cluster(IoDriver::IoUring, 1);
    let confined = thread::spawn(|| {
        let (producer, mut shard, topic) = start_here(builder);
        topic.try_send(Record::new(1u64)).unwrap();
        shard.run_until(producer.flush()).unwrap().unwrap();
        settle(&mut shard);
        forbid_entering_rings();
        assert!((0..1_000).all(|_| shard.turn().unwrap()));

        let delivery = topic.try_send_tracked(Record::new(2u64)).unwrap();
        assert!(matches!(shard.run_until(std::future::pending::<()>()), Err(Error::System { .. })));
        assert!(!shard.turn().unwrap() && delivery.wait().is_err());
    });
    confined.join().unwrap();
}

#[test]
fn waiting_on_the_shards_thread_is_refused_until_the_shard_has_ended() {
    for driver in DRIVERS {
        let (broker, builder) = cluster(driver, 1);
        let (producer, mut shard, topic) = start_here(builder);
        assert!(matches!(producer.flush().wait(), Err(Error::WouldDeadlock)));
        assert!(matches!(topic.send(Record::new(1u64)).wait().unwrap_err().error, Error::WouldDeadlock));
        #[cfg(target_env = "gnu")]
        assert!(block_on(producer.spawn(0, || async {})).unwrap_err().to_string().contains("your own event loop"));

        topic.try_send(Record::new(2u64)).unwrap();
        let closed = producer.close(PATIENCE);
        while shard.turn().unwrap() {}
        closed.wait().unwrap();
        assert!(!shard.turn().unwrap() && shard.deadline() <= Instant::now());
        assert_eq!((numbers(&broker, 0), shard.run_until(async { 3 }).unwrap()), (vec![2], 3));
    }
}

#[test]
fn dropping_a_shard_fails_its_records_and_closes_the_producer() {
    for driver in DRIVERS {
        let (broker, builder) = cluster(driver, 1);
        let (producer, mut shard, topic) = start_here(builder.clone());
        broker.inject(Api::Produce, Fault::Hang, 1);
        let in_flight = topic.try_send_tracked(Record::new(1u64)).unwrap();
        while broker.fault_count(Fault::Hang) == 0 {
            shard.turn().unwrap();
        }
        let unsent = topic.try_send_tracked(Record::new(2u64)).unwrap();
        drop(shard);
        assert!(in_flight.wait().unwrap_err().possibly_written() && !unsent.wait().unwrap_err().possibly_written());
        assert!(matches!(producer.close(PATIENCE).wait(), Err(Error::Crashed)));

        let (producer, never_started) = builder.build_polled().unwrap();
        drop(never_started);
        assert!(matches!(producer.close(PATIENCE).wait(), Err(Error::Crashed)));
    }
}

#[test]
fn two_shards_share_a_thread_and_run_a_transaction() {
    for driver in DRIVERS {
        let (broker, builder) = cluster(driver, 2);
        let (producer, shards) = builder.shards(2).transactional_id("both").build_polled().unwrap();
        let mut shards: Vec<_> = shards.into_iter().map(|shard| shard.start().unwrap()).collect();
        let mut work = Box::pin(async {
            let (topic, transaction) = (producer.topic(TOPIC).await?, producer.begin().await?);
            assert_eq!(topic.local_partitions().len(), 1);
            (0..2).try_for_each(|to| transaction.try_send(&topic, Record::new(5u64).partition(to)))?;
            transaction.commit().await?;
            producer.close(PATIENCE).await
        });
        let worked = loop {
            shards.retain_mut(|shard| shard.turn().unwrap());
            match block_on(poll_once(&mut work)) {
                Some(worked) => break worked,
                None => thread::yield_now(),
            }
        };
        worked.unwrap();
        assert!((0..2).all(|partition| broker.committed_records(TOPIC, partition).len() == 1));
    }
}

#[test]
fn another_thread_wakes_the_future_that_a_shard_runs_until() {
    for driver in DRIVERS {
        let (_broker, builder) = cluster(driver, 1);
        let (_producer, mut shard, _topic) = start_here(builder);
        let (is_done, start) = (AtomicBool::new(false), Instant::now());
        thread::scope(|scope| {
            let is_done = &is_done;
            let future = std::future::poll_fn(|cx| {
                if is_done.load(Ordering::Acquire) {
                    return std::task::Poll::Ready(());
                }
                let waker = cx.waker().clone();
                scope.spawn(move || {
                    thread::sleep(Duration::from_millis(10));
                    is_done.store(true, Ordering::Release);
                    waker.wake();
                });
                std::task::Poll::Pending
            });
            shard.run_until(future).unwrap();
        });
        assert!(start.elapsed() < PATIENCE);
    }
}
