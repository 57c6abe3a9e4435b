use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use rustix::process::Signal;

use super::support::*;

fn start(words: &str) -> (Running, String) {
    let mut broker = kafring(&format!("broker --port 0 {words}")).start();
    let address = BufReader::new(broker.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (broker, address)
}

#[test]
fn prints_its_address_serves_and_stops_on_a_signal() {
    for signal in [Signal::INT, Signal::TERM] {
        let (broker, address) = start("--nodes 2 --partitions 3 --topic t --no-auto-create");
        assert_eq!(address.matches("127.0.0.1:").count(), 2);
        let run = kafring(&format!("firehose -b {address} -t t -n 700 --verify --json")).run().succeeds().json();
        assert!(run["partitions"] == 3 && run["verify"]["found"] == 700, "{run}");
        broker.signal(signal);
        assert_has(&broker.finish().succeeds().stderr(), &["trying and testing", "700 records"]);
    }
}

#[test]
fn can_end_with_its_stdin() {
    let (mut broker, _) = start("--until-eof");
    drop(broker.0.stdin.take());
    broker.finish().succeeds();
}

#[test]
fn says_why_it_cannot_start() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    kafring("broker --port").arg(&port).run().fails_with(&[&port, "in use"]);
    kafring("broker --port 0 --nodes 0").run().fails_with(&["nodes"]);
    kafring("broker --port 0 --topic a/b").run().fails_with(&["a/b"]);
}
