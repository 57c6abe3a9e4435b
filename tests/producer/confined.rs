//! Where io_uring is forbidden, as under Docker's default seccomp profile.

use std::fmt::{Debug, Write};
use std::sync::{Arc, Mutex};

use kafring::{Error, IoDriver, Record};
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use tracing::field::Field;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::support::{PATIENCE, Rig};

/// Makes `io_uring_setup` fail for this thread and those that it starts.
fn forbid_io_uring() {
    let step = |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, libc::SYS_io_uring_setup as u32, 1),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true).unwrap();
    // SAFETY: the kernel copies the program during the call.
    assert_eq!(unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) }, 0);
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<String>>);

impl<S: tracing::Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        event.record(&mut |_: &Field, value: &dyn Debug| writeln!(self.0.lock().unwrap(), "{value:?}").unwrap());
    }
}

#[test]
fn the_shards_fall_back_to_epoll_with_one_warning_unless_io_uring_is_demanded() {
    let confined = std::thread::spawn(|| {
        forbid_io_uring();
        let (rig, log) = (Rig::new(IoDriver::Auto, 1, 1), Log::default());
        let subscriber = tracing_subscriber::registry().with(log.clone());
        let (producer, topic) = tracing::subscriber::with_default(subscriber, || rig.open(|b| b.shards(3)));
        topic.try_send(Record::new(7u64)).unwrap();
        producer.close(PATIENCE).wait().unwrap();
        assert_eq!((producer.io_driver(), rig.numbers(0)), (IoDriver::Epoll, vec![7]));
        let log = log.0.lock().unwrap();
        assert!(log.lines().count() == 1 && log.contains("io_uring") && log.contains("seccomp"), "{log}");

        let error = rig.builder().io_driver(IoDriver::IoUring).build().unwrap_err();
        assert!(matches!(error, Error::System { .. }) && error.to_string().contains("io.driver"), "{error}");
        #[cfg(target_env = "gnu")]
        assert!(matches!(rig.builder().build_hosted(), Err(Error::System { .. })));
    });
    confined.join().unwrap();
}

#[cfg(target_env = "gnu")]
#[test]
fn a_shard_that_cannot_make_an_executor_refuses_tasks_and_goes_on_sending() {
    let rig = Rig::new(IoDriver::IoUring, 1, 1);
    // glommio probes the kernel once in a process, and a failure there would reach the other tests.
    rig.open(|b| b).0.spawn(0, || async {}).wait().unwrap();
    let (producer, topic) = rig.open(|b| b.on_delivery(|_| forbid_io_uring()));
    for number in 0..2u64 {
        topic.send(Record::new(number)).wait().unwrap().wait().unwrap();
        assert!(matches!(producer.spawn(0, || async {}).wait(), Err(Error::NoExecutor { .. })));
    }
    producer.close(PATIENCE).wait().unwrap();
    assert_eq!(rig.numbers(0), [0, 1]);
}
