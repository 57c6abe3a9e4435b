//! Where the system refuses something: io_uring, as under Docker's default seccomp profile, or more than a limit
//! allows.

use std::fmt::{Debug, Write};
use std::mem::offset_of;
use std::sync::{Arc, Mutex};

use kafring::{Error, IoDriver, Record};
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::field::Field;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::alone::{in_own_process, open_descriptors};
use super::support::{PATIENCE, Rig, TOPIC, eventually};

fn forbid_io_uring() {
    refuse(libc::SYS_io_uring_setup, libc::EPERM, u32::MAX);
}

/// Makes a system call fail for this thread and those that it starts, unless its first argument is `spared`.
fn refuse(call: libc::c_long, error: i32, spared: u32) {
    let step = |code: u32, k: u32, jt: u8, jf: u8| libc::sock_filter { code: code as u16, jt, jf, k };
    let mut filter = [
        step(BPF_LD | BPF_W | BPF_ABS, offset_of!(libc::seccomp_data, nr) as u32, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, call as u32, 0, 3),
        step(BPF_LD | BPF_W | BPF_ABS, offset_of!(libc::seccomp_data, args) as u32, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, spared, 1, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | error as u32, 0, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0, 0),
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

#[test]
fn large_requests_are_copied_where_splicing_is_forbidden() {
    for call in [libc::SYS_vmsplice, libc::SYS_splice, libc::SYS_pipe2] {
        let confined = std::thread::spawn(move || {
            refuse(call, libc::EPERM, u32::MAX);
            let (rig, value) = (Rig::new(IoDriver::Auto, 1, 1), vec![7; 500_000]);
            let (producer, topic) = rig.open(|b| b);
            topic.try_send_tracked(Record::new(&value[..])).unwrap().wait().unwrap();
            assert!(rig.values(0) == [value] && producer.metrics().total().connection_errors == 0);
        });
        confined.join().unwrap();
    }
}

#[cfg(target_env = "gnu")]
#[test]
fn a_shard_that_cannot_make_an_executor_refuses_tasks_and_goes_on_sending() {
    struct PanicsInDrop;

    impl Drop for PanicsInDrop {
        fn drop(&mut self) {
            panic!("on purpose");
        }
    }

    let rig = Rig::new(IoDriver::IoUring, 1, 1);
    let (producer, topic) = rig.open(|b| b.on_delivery(|_| forbid_io_uring()));
    for number in 0..2u64 {
        topic.send(Record::new(number)).wait().unwrap().wait().unwrap();
        let value = PanicsInDrop;
        assert!(matches!(producer.spawn(0, || async move { drop(value) }).wait(), Err(Error::NoExecutor { .. })));
    }
    producer.close(PATIENCE).wait().unwrap();
    assert_eq!(rig.numbers(0), [0, 1]);
}

#[test]
fn shards_whose_own_rings_fail_after_the_probes_fall_back_with_one_warning() {
    let confined = std::thread::spawn(|| {
        // The probe's ring has two entries.
        refuse(libc::SYS_io_uring_setup, libc::ENOMEM, 2);
        let (rig, log) = (Rig::new(IoDriver::Auto, 1, 1), Log::default());
        let subscriber = tracing_subscriber::registry().with(log.clone());
        let (producer, topic) = tracing::subscriber::with_default(subscriber, || rig.open(|b| b.shards(3)));
        topic.try_send(Record::new(7u64)).unwrap();
        producer.close(PATIENCE).wait().unwrap();
        assert_eq!((producer.io_driver(), rig.numbers(0)), (IoDriver::Epoll, vec![7]));
        let log = log.0.lock().unwrap();
        assert!(log.lines().count() == 1 && log.contains("3 of 3 shards") && log.contains("ulimit -l"), "{log}");

        let error = rig.builder().io_driver(IoDriver::IoUring).build().unwrap_err();
        assert!(error.to_string().contains("ulimit -l"), "{error}");
    });
    confined.join().unwrap();
}

#[cfg(target_env = "gnu")]
#[test]
fn a_hosted_shard_returns_the_error_that_ended_it() {
    let rig = Rig::new(IoDriver::IoUring, 1, 1);
    let (producer, mut shards) = rig.builder().build_hosted().unwrap();
    let delivery = producer.topic(TOPIC).wait().unwrap().try_send_tracked(Record::new("x")).unwrap();
    let executor = kafring::glommio::LocalExecutorBuilder::default().io_memory(0).spawn(move || async move {
        // The shard makes its ring, and then cannot have that signal an eventfd.
        refuse(libc::SYS_io_uring_register, libc::EIO, u32::MAX);
        shards.remove(0).run().await
    });
    let error = executor.unwrap().join().unwrap().unwrap_err();
    assert!(matches!(&error, Error::System { cause, .. } if cause.raw_os_error() == Some(libc::EIO)), "{error}");
    assert!(matches!(delivery.wait(), Err(error) if !error.possibly_written()));
}

fn set_limit(resource: Resource, limit: usize) {
    setrlimit(resource, Rlimit { current: Some(limit as u64), ..getrlimit(resource) }).unwrap();
}

#[test]
fn each_lack_of_descriptors_is_an_error_that_names_the_limit() {
    in_own_process(|| {
        // Nothing is sent to this address, since no topic is opened.
        let (builder, before) =
            (kafring::Producer::builder("127.0.0.1:9092").resident_memory(false), open_descriptors());
        let attempt = |spare| {
            set_limit(Resource::Nofile, before + spare);
            let attempted = builder.clone().build().and_then(|producer| {
                #[cfg(target_env = "gnu")]
                producer.spawn(0, || async {}).wait()?;
                producer.close(PATIENCE).wait()
            });
            set_limit(Resource::Nofile, 100);
            attempted
        };
        let suffices = |&spare: &usize| {
            let Err(error) = attempt(spare) else { return true };
            assert!(error.to_string().contains("ulimit -n"), "with {spare} to spare: {error}");
            eventually(|| open_descriptors() == before);
            false
        };
        assert!((0..20).find(suffices).unwrap() > 3);
    });
}

#[test]
fn a_connection_that_lacks_a_descriptor_names_the_limit() {
    let confined = std::thread::spawn(|| {
        let rig = Rig::new(IoDriver::Auto, 1, 1);
        refuse(libc::SYS_socket, libc::EMFILE, u32::MAX);
        let probed = format!("{:?}", rig.builder().probe().unwrap());
        assert!(probed.contains("ulimit -n"), "{probed}");
    });
    confined.join().unwrap();
}

#[test]
fn too_little_locked_memory_for_an_executor_matters_only_to_a_task() {
    in_own_process(|| {
        let (rig, log) = (Rig::new(IoDriver::Auto, 1, 1), Log::default());
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(log.clone())).unwrap();
        set_limit(Resource::Memlock, 500 << 10);
        let (producer, topic) = rig.open(|b| b);
        topic.send(Record::new(7u64)).wait().unwrap().wait().unwrap();
        assert!(!log.0.lock().unwrap().contains("executor"));
        // The rings of the user's other processes count too, and may have left none for this one.
        #[cfg(target_env = "gnu")]
        let said = producer.spawn(0, || async {}).wait().unwrap_err().to_string() + &log.0.lock().unwrap();
        #[cfg(target_env = "gnu")]
        assert!(said.contains("ulimit -l"), "{said}");
        producer.close(PATIENCE).wait().unwrap();
    });
}
