//! The slow `groups` suite: one group of kafring, Java and librdkafka, and consumers whose brokers are killed.
//!
//! The members of a mixed group append lines to one file, which so has them in order: `NAME assigned PARTITION`,
//! `NAME revoked PARTITION` and `NAME record PARTITION OFFSET`. The test adds `NAME killed`. kafring's member is
//! the command.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, PipeWriter, Write};
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use kafring::consumer::{Assignor, Event, GroupProtocol};
use kafring::{Consumer, Producer, Record};
use rustix::process::Signal;

use crate::exactly_once::{assert_copied_once, feed_while, start_worker};
use crate::harness::java::{Tuning, compile, java};
use crate::harness::judge::Isolation;
use crate::harness::process::Process;
use crate::harness::{Cluster, PATIENCE, wait_until};
use crate::turns;

const PARTITIONS: u32 = 6;
const CLIENTS: [&str; 3] = ["kafring", "java", "librdkafka"];

static KAFKA: LazyLock<Cluster> = LazyLock::new(|| {
    let times = [("session.timeout", 8000), ("heartbeat.interval", 300)];
    let names = times.map(|(name, ms)| [(format!("{name}.ms"), ms), (format!("min.{name}.ms"), ms)]).concat();
    names.iter().fold(Cluster::builder(), |it, (name, ms)| it.property(&format!("group.consumer.{name}"), ms)).start()
});

struct Member {
    process: Process,
    stdin: PipeWriter,
}

struct Mixed {
    /// Of the topic and of the group.
    name: String,
    /// `None` for KIP-848.
    assignor: Option<(&'static str, &'static str)>,
    log: tempfile::NamedTempFile,
}

impl Mixed {
    fn append(&self) -> File {
        File::options().append(true).open(&self.log).unwrap()
    }

    fn start(&self, client: &str) -> Member {
        let mut settings = format!(
            "bootstrap.servers={} group.id={} auto.offset.reset=earliest auto.commit.interval.ms=300 ",
            KAFKA.bootstrap_servers(),
            self.name
        );
        settings += &match self.assignor {
            None => "group.protocol=consumer".into(),
            Some((name, class)) => format!(
                "session.timeout.ms=8000 heartbeat.interval.ms=300 partition.assignment.strategy={}",
                if client == "java" { format!("org.apache.kafka.clients.consumer.{class}") } else { name.into() }
            ),
        };
        let (stdin, leave) = io::pipe().unwrap();
        let mut command = match client {
            "java" => java(&compile("tests/kafka/java"), Tuning::QuickStart),
            "librdkafka" => Command::new(Path::new(env!("CARGO_BIN_EXE_kafring")).with_file_name("group-member")),
            _ => {
                let mut command = Command::new(env!("CARGO_BIN_EXE_kafring"));
                command.args(["consume", "-f", r"kafring record %p %o\n", "-G", &self.name]).stderr(self.append());
                settings = format!("-X{}", settings.replace(' ', " -X"));
                command
            }
        };
        command.args((client == "java").then_some("Member")).arg(&self.name).args(settings.split(' '));
        command.args((client == "librdkafka").then_some("enable.auto.offset.store=false"));
        command.stdin(stdin).stdout(self.append());
        Member { process: Process::spawn(command), stdin: leave }
    }

    /// Checks the log so far. Gives each partition's owner, and what has been read.
    fn replay(&self) -> (BTreeMap<u32, String>, BTreeSet<(u32, u64)>) {
        let (text, mut owners, mut read) = (fs::read_to_string(&self.log).unwrap(), BTreeMap::new(), BTreeSet::new());
        for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).flat_map(translate) {
            let words: Vec<_> = line.split(' ').collect();
            let (name, partition) = (words[0].to_owned(), words.get(2).map_or(0, |it| it.parse().unwrap()));
            match words[1] {
                "assigned" => assert_eq!(owners.insert(partition, name), None, "two owners at {line:?}"),
                "revoked" => assert_eq!(owners.remove(&partition), Some(name), "at {line:?}"),
                "killed" => owners.retain(|_, owner| *owner != name),
                _ => {
                    let offset: u64 = words[3].parse().unwrap();
                    assert_eq!(owners.get(&partition), Some(&name), "at {line:?}");
                    assert!(offset == 0 || read.contains(&(partition, offset - 1)), "a gap before {line:?}");
                    read.insert((partition, offset));
                }
            }
        }
        (owners, read)
    }

    /// Waits until these share the partitions evenly, and have read on.
    fn await_owners(&self, names: &[&str]) {
        wait_until(&format!("{names:?} share {}", self.name), || {
            let owners = self.replay().0;
            names
                .iter()
                .all(|name| owners.values().filter(|it| it == name).count() == PARTITIONS as usize / names.len())
        });
        let before = self.replay().1.len();
        wait_until("they read", || self.replay().1.len() > before + 30);
    }
}

/// Puts a remark of `kafring consume` into the words of the other members. Its warnings are left out.
fn translate(line: &str) -> Vec<String> {
    let (verb, partitions) = match line.split_once(": ") {
        Some(("Assigned", partitions)) => ("assigned", partitions),
        Some(("No longer assigned", partitions)) => ("revoked", partitions),
        Some(_) => return Vec::new(),
        None => return vec![line.into()],
    };
    partitions.split(", ").map(|it| format!("kafring {verb} {}", it.rsplit_once('-').unwrap().1)).collect()
}

/// Whoever joins a classic group first leads it. Each client in turn does that and leaves, while another is killed.
fn mixed_group(assignor: Option<(&'static str, &'static str)>) {
    for first in 0..CLIENTS.len() {
        let [leader, second, third] = [0, 1, 2].map(|place| CLIENTS[(first + place) % 3]);
        let name = format!("{}-led-by-{leader}", assignor.map_or("consumer", |it| it.0));
        let (group, stop) =
            (Mixed { name, assignor, log: tempfile::NamedTempFile::new().unwrap() }, AtomicBool::new(false));
        KAFKA.judge.create_topic(&group.name, PARTITIONS, &[]);
        let feed = || {
            let producer = Producer::builder(KAFKA.bootstrap_servers()).build().unwrap();
            let topic = producer.topic(&group.name).wait().unwrap();
            let numbers =
                (0_u64..).take_while(|_| !stop.load(Relaxed)).inspect(|_| thread::sleep(Duration::from_millis(20)));
            let count = numbers.map(|number| topic.try_send(Record::new(number).key(number)).unwrap()).count();
            producer.close(PATIENCE).wait().map(|()| count).unwrap()
        };
        let harass = || {
            let mut members = BTreeMap::from([(leader, group.start(leader))]);
            group.await_owners(&[leader]);
            members.extend([second, third].map(|client| (client, group.start(client))));
            group.await_owners(&CLIENTS);

            members.remove(third);
            writeln!(io::LineWriter::new(group.append()), "{third} killed").unwrap();
            group.await_owners(&[leader, second]);
            members.insert(third, group.start(third));
            group.await_owners(&CLIENTS);

            match members.get_mut(leader).unwrap() {
                Member { process, .. } if leader == "kafring" => process.signal(Signal::INT),
                Member { stdin, .. } => stdin.write_all(b"x").unwrap(),
            }
            group.await_owners(&[second, third]);
            members
        };
        let (count, _members) = thread::scope(|scope| {
            let (feeding, members) = (scope.spawn(feed), scope.spawn(harass).join());
            stop.store(true, Relaxed);
            (feeding.join().unwrap(), members.unwrap())
        });
        wait_until("every record has been read", || group.replay().1.len() == count);
    }
}

#[test]
fn mixed_under_range() {
    mixed_group(Some(("range", "RangeAssignor")));
}

#[test]
fn mixed_under_round_robin() {
    mixed_group(Some(("roundrobin", "RoundRobinAssignor")));
}

#[test]
fn mixed_under_cooperative_sticky() {
    mixed_group(Some(("cooperative-sticky", "CooperativeStickyAssignor")));
}

#[test]
fn mixed_under_kip_848() {
    mixed_group(None);
}

#[test]
fn a_cooperative_member_keeps_its_partitions_through_a_rebalance_that_outlasts_its_session() {
    let (name, session) = ("slow-rebalance", Duration::from_secs(6));
    KAFKA.judge.create_topic(name, PARTITIONS, &[]);
    let join = |assignors: &[Assignor]| {
        let builder = Consumer::builder(KAFKA.bootstrap_servers()).group_id(name).assignors(assignors.to_vec());
        let mut consumer = builder.session_timeout(session).heartbeat_interval(session / 20).build().unwrap();
        consumer.subscribe([name]).unwrap();
        consumer
    };
    let share_out = |members: &mut [&mut Consumer]| {
        let share = PARTITIONS as usize / members.len();
        wait_until("the partitions are shared", || {
            members
                .iter_mut()
                .for_each(|it| assert!(!matches!(it.poll(Duration::ZERO).unwrap(), Some(Event::Lost(_)))));
            members.iter().all(|it| it.assignment().len() == share)
        })
    };
    let (cooperative, eager) = ([Assignor::CooperativeSticky], [Assignor::Range, Assignor::CooperativeSticky]);
    let (mut patient, mut slow) = (join(&cooperative), join(&eager));
    share_out(&mut [&mut patient, &mut slow]);
    // The eager member does not poll, so it cannot give up its partitions and join.
    let mut newcomer = join(&cooperative);
    assert!(patient.poll(2 * session).unwrap().is_none() && newcomer.poll(Duration::ZERO).unwrap().is_none());
    share_out(&mut [&mut patient, &mut slow, &mut newcomer]);
}

#[test]
fn a_static_leader_finds_the_partitions_that_were_added_while_it_was_away() {
    let name = "static-leader";
    KAFKA.judge.create_topic(name, 1, &[]);
    for count in [1, 3] {
        let builder = Consumer::builder(KAFKA.bootstrap_servers()).group_id(name).instance_id("a");
        let mut leader = builder.build().unwrap();
        leader.subscribe([name]).unwrap();
        wait_until("it has every partition", || {
            leader.poll(Duration::ZERO).map(|_| leader.assignment().len() == count).unwrap()
        });
        leader.close(PATIENCE).wait().unwrap();
        KAFKA.judge.grow_topic(name, count as u32 + 2);
    }
}

#[test]
fn a_classic_group_that_kafring_leads_is_upgraded_when_a_member_joins_under_kip_848() {
    let name = "upgraded";
    KAFKA.judge.create_topic(name, PARTITIONS, &[]);
    let mut members = Vec::new();
    for protocol in [GroupProtocol::Classic, GroupProtocol::Consumer] {
        let builder = Consumer::builder(KAFKA.bootstrap_servers()).group_id(name).group_protocol(protocol);
        members.push(builder.heartbeat_interval(Duration::from_millis(300)).build().unwrap());
        members.last_mut().unwrap().subscribe([name]).unwrap();
        let share = PARTITIONS as usize / members.len();
        wait_until("the partitions are shared", || {
            members.iter_mut().for_each(|it| drop(it.poll(Duration::ZERO).unwrap()));
            members.iter().all(|it| it.assignment().len() == share)
        });
    }
}

#[test]
fn the_example_copies_each_input_once_while_it_and_the_brokers_are_killed() {
    let kafka = turns::three_brokers_with(2);
    ["input", "output"].iter().for_each(|topic| kafka.judge.create_topic(topic, 4, &[]));
    let start = |name| start_worker(&kafka, name);
    // A worker whose transaction has timed out in an outage is fenced, and ends. Its supervisor starts it again.
    let await_commits = |workers: &mut [(&'static str, Process)]| {
        let committed = || kafka.judge.read("output", Isolation::ReadCommitted).len();
        let before = committed();
        wait_until("the workers commit", || {
            for (name, process) in workers.iter_mut() {
                if process.has_ended() {
                    *process = start(name);
                }
            }
            committed() > before + 200
        });
    };
    let (count, _workers) = feed_while(&kafka, || {
        let mut workers = ["a", "b"].map(|name| (name, start(name)));
        for broker in 1..=3 {
            await_commits(&mut workers);
            kafka.broker(broker).kill();
            thread::sleep(Duration::from_millis(fastrand::u64(..500)));
            workers[broker as usize % 2].1.signal(Signal::KILL);
            wait_until("the broker is missed", || kafka.judge.brokers().len() == 2);
            await_commits(&mut workers);
            kafka.broker(broker).start();
            kafka.judge.topics().iter().for_each(|topic| kafka.judge.await_in_sync(topic));
        }
        await_commits(&mut workers);
        workers
    });
    assert_copied_once(&kafka, count);
}
