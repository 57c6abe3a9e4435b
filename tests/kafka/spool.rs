//! The spool on real Kafka, whose memory of a producer's last batches is what keeps a restart from repeating any.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use kafka_protocol::messages::ApiKey;
use kafring::broker::Broker;
use kafring::{Compression, Producer, Record, SpoolMode};

use crate::harness::judge::Isolation;
use crate::harness::proxy::Loss;
use crate::harness::{Cluster, PATIENCE};
use crate::turns;

#[test]
fn a_spool_goes_to_its_own_cluster_alone_and_java_reads_it() {
    let (kafka, other, directory) =
        (Cluster::shared(), Broker::builder().start().unwrap(), tempfile::tempdir().unwrap());
    kafka.judge.create_topic("spooled", 1, &[]);
    let builder = |servers| Producer::builder(servers).spool(directory.path(), 1 << 24).compression(Compression::Lz4);
    let producer = builder(other.bootstrap_servers()).build().unwrap();
    let topic = producer.topic("spooled").wait().unwrap();
    other.stop_node(0).unwrap();
    (0..20_000_u64).for_each(|number| topic.try_send(Record::new(number).partition(0)).unwrap());
    producer.close(Duration::ZERO).wait().unwrap();

    let producer = builder(kafka.bootstrap_servers()).api_timeout(Duration::from_secs(2)).build().unwrap();
    let error = producer.topic("spooled").wait().unwrap_err().to_string();
    assert!(error.contains("the batches in spool.dir are for cluster kafring-embedded-broker"), "{error}");
    producer.close(Duration::ZERO).wait().unwrap();
    assert_eq!(kafka.judge.count("spooled"), 0);

    let mut anywhere = kafring::Properties::new();
    anywhere.set("metadata.cluster.check.enable", false);
    let producer = builder(kafka.bootstrap_servers()).spool_mode(SpoolMode::Durable).properties(&anywhere);
    let producer = producer.unwrap().build().unwrap();
    producer.flush().wait().unwrap();
    producer.close(PATIENCE).wait().unwrap();
    let stored = kafka.judge.read_numbered("spooled", Isolation::ReadCommitted);
    assert!(stored.iter().map(|record| record.number).eq(0..20_000));
}

/// Feeds numbers from `first` to the example until it is killed. Returns how many it had said were safe.
fn ship_until_killed(servers: &str, directory: &Path, first: u64, rng: &mut fastrand::Rng) -> u64 {
    // `scripts/build` puts it there.
    let mut command = Command::new(Path::new(env!("CARGO_BIN_EXE_kafring")).with_file_name("examples/shipper"));
    let command = command.arg(servers).arg(directory).args(rng.bool().then_some("durable"));
    let mut shipper = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, output) = (shipper.stdin.take().unwrap(), shipper.stdout.take().unwrap());
    let life = Duration::from_millis(rng.u64(..1200));
    thread::scope(|scope| {
        scope.spawn(move || {
            let lines =
                |round: u64| String::from_iter((0..20).map(|nth| format!("{:0100}\n", first + 20 * round + nth)));
            (0..)
                .take_while(|&round| input.write_all(lines(round).as_bytes()).is_ok())
                .for_each(|_| thread::sleep(Duration::from_millis(5)));
        });
        let said = scope.spawn(|| BufReader::new(output).lines().last());
        thread::sleep(life);
        assert!(shipper.try_wait().unwrap().is_none(), "the shipper has failed");
        shipper.kill().unwrap();
        shipper.wait().unwrap();
        said.join().unwrap().map_or(0, |line| line.unwrap().strip_prefix("safe ").unwrap().parse().unwrap())
    })
}

#[test]
#[ignore = "slow: the `spool` suite runs it"]
fn a_shipper_that_is_killed_100_times_delivers_what_was_safe_once_and_in_order() {
    const NUMBERS_EACH: u64 = 1_000_000;
    let (kafka, directory, mut rng) = (turns::one_broker(), tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    kafka.judge.create_topic("logs", 3, &[]);
    let (proxy, servers) = kafka.proxy();
    // More batches are then in the log without the shipper knowing.
    proxy.lose_replies(ApiKey::Produce, 25, Loss::Close);
    let mut safe = Vec::new();
    for life in 0..100 {
        match life {
            30 | 70 => kafka.broker(1).shut_down(),
            45 | 80 => kafka.broker(1).start(),
            _ => {}
        }
        let first = life * NUMBERS_EACH;
        safe.extend(first..first + ship_until_killed(&servers, directory.path(), first, &mut rng));
    }
    proxy.stop_losing();
    let mut drain = Command::new(env!("CARGO_BIN_EXE_kafring"));
    assert!(drain.args(["spool", "--drain", "-b", &servers]).arg(directory.path()).status().unwrap().success());

    let (mut found, stored) = (BTreeSet::new(), kafka.judge.read("logs", Isolation::ReadCommitted));
    for log in stored.chunk_by(|a, b| a.partition == b.partition) {
        let numbers = Vec::from_iter(
            log.iter().map(|it| str::from_utf8(it.value.as_ref().unwrap()).unwrap().parse::<u64>().unwrap()),
        );
        assert_eq!(numbers.windows(2).find(|pair| pair[0] >= pair[1]), None, "out of order, or repeated");
        numbers.into_iter().for_each(|number| assert!(found.insert(number), "{number} is in two partitions"));
    }
    assert_eq!(safe.iter().find(|number| !found.contains(number)), None, "lost");
    assert!(safe.len() > 50_000 && proxy.replies_lost() > 10, "{} were safe", safe.len());
    println!(
        "{} records were safe, {} are in the log, and {} replies were lost",
        safe.len(),
        found.len(),
        proxy.replies_lost()
    );
}
