//! Clusters that tests may harm. Starting one costs more than many a test, so each serves one test after another.

use std::ops::Deref;
use std::sync::{Condvar, Mutex};
use std::thread;

use crate::harness::{Cluster, wait_until};

#[derive(Clone, Copy, Debug, PartialEq)]
struct Shape {
    brokers: u32,
    transaction_version: u8,
}

/// Each cluster is started when it is first needed.
static SLOTS: Mutex<[(Shape, State); 3]> = Mutex::new([
    (Shape { brokers: 1, transaction_version: 2 }, State::Stopped),
    (Shape { brokers: 3, transaction_version: 1 }, State::Stopped),
    (Shape { brokers: 3, transaction_version: 2 }, State::Stopped),
]);
static FREED: Condvar = Condvar::new();

enum State {
    Stopped,
    Idle(Box<Cluster>),
    Taken,
}

/// One test's sole use of a cluster that has a proxy, and whose brokers are all up.
pub struct Turn {
    slot: usize,
    cluster: Option<Box<Cluster>>,
}

pub fn one_broker() -> Turn {
    take(|shape| shape.brokers == 1)
}

pub fn three_brokers() -> Turn {
    take(|shape| shape.brokers == 3)
}

pub fn three_brokers_with(transaction_version: u8) -> Turn {
    take(|shape| shape == Shape { brokers: 3, transaction_version })
}

fn take(fits: impl Fn(Shape) -> bool) -> Turn {
    let find = |slots: &[(Shape, State)]| {
        slots.iter().position(|(shape, state)| fits(*shape) && !matches!(state, State::Taken))
    };
    let mut slots = FREED.wait_while(SLOTS.lock().unwrap(), |slots| find(slots).is_none()).unwrap();
    let slot = find(&*slots).unwrap();
    let (shape, state) = (slots[slot].0, std::mem::replace(&mut slots[slot].1, State::Taken));
    drop(slots);

    // Made first, so that a cluster that fails to start frees its slot.
    let mut turn = Turn { slot, cluster: None };
    turn.cluster = Some(match state {
        State::Idle(cluster) => mend(cluster, shape),
        _ => start(shape),
    });
    turn
}

fn start(Shape { brokers, transaction_version }: Shape) -> Box<Cluster> {
    let builder = Cluster::builder()
        .brokers(brokers)
        .proxied()
        .format_arguments(["--feature", &format!("transaction.version={transaction_version}")])
        .property("transaction.abort.timed.out.transaction.cleanup.interval.ms", 2000);
    Box::new(builder.start())
}

/// Undoes what the last test did.
fn mend(cluster: Box<Cluster>, shape: Shape) -> Box<Cluster> {
    cluster.proxy().0.stop_losing();
    (1..=shape.brokers).map(|id| cluster.broker(id)).filter(|node| !node.is_running()).for_each(|node| node.start());
    wait_until("every broker has joined", || cluster.judge.brokers().len() == shape.brokers as usize);
    for topic in cluster.judge.topics() {
        // A broker that was killed reads all its logs again.
        if topic.starts_with("__") { cluster.judge.await_in_sync(&topic) } else { cluster.judge.delete_topic(&topic) }
    }
    cluster
}

impl Deref for Turn {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.cluster.as_ref().unwrap()
    }
}

impl Drop for Turn {
    /// After a failure nothing is known of the cluster, so the next test gets a new one.
    fn drop(&mut self) {
        let sound = self.cluster.take().filter(|_| !thread::panicking());
        SLOTS.lock().unwrap()[self.slot].1 = sound.map_or(State::Stopped, State::Idle);
        FREED.notify_all();
    }
}
