//! A user's waker runs on the producer's threads, and cannot harm them.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Wake, Waker};

use kafring::{IoDriver, Record};

use super::support::{PATIENCE, Rig, eventually, fill, numbered, on_both_drivers};

on_both_drivers!(a_waker_that_panics_when_woken_or_dropped_harms_nobody_else);

struct Faulty {
    panics_in_drop: bool,
    panics: Arc<AtomicUsize>,
}

impl Faulty {
    fn panic(&self) {
        self.panics.fetch_add(1, Ordering::Relaxed);
        panic!("on purpose");
    }
}

impl Wake for Faulty {
    fn wake(self: Arc<Self>) {
        if !self.panics_in_drop {
            self.panic();
        }
    }
}

impl Drop for Faulty {
    fn drop(&mut self) {
        if self.panics_in_drop {
            self.panic();
        }
    }
}

fn a_waker_that_panics_when_woken_or_dropped_harms_nobody_else(driver: IoDriver) {
    for panics_in_drop in [false, true] {
        let (rig, panics) = (Rig::new(driver, 1, 1), Arc::new(AtomicUsize::new(0)));
        let (producer, topic) = rig.open(|b| b.buffer_memory(64 << 10));
        rig.broker.pause_node(0).unwrap();
        let mut deliveries = [(); 2].map(|()| topic.try_send_tracked(Record::new("x")).unwrap());
        let accepted = 2 + fill(&topic, 0);
        let mut sending = topic.send(Record::new(numbered(0, 10_000)));
        let (mut flush, mut opening) = (producer.flush(), producer.topic("other"));

        fn leave_waker(future: &mut (impl Future + Unpin), faulty: Faulty) {
            let waker = Waker::from(Arc::new(faulty));
            assert!(Pin::new(future).poll(&mut Context::from_waker(&waker)).is_pending());
        }
        let faulty = || Faulty { panics_in_drop, panics: panics.clone() };
        deliveries.iter_mut().for_each(|delivery| leave_waker(delivery, faulty()));
        leave_waker(&mut sending, faulty());
        leave_waker(&mut flush, faulty());
        leave_waker(&mut opening, faulty());
        rig.broker.resume_node(0).unwrap();
        eventually(|| panics.load(Ordering::Relaxed) == 5);

        assert_eq!(deliveries.map(|delivery| delivery.wait().unwrap().offset), [Some(0), Some(1)]);
        sending.wait().unwrap();
        flush.wait().unwrap();
        opening.wait().unwrap();
        producer.close(PATIENCE).wait().unwrap();
        assert_eq!(rig.broker.counts().records, accepted + 1);
    }
}
