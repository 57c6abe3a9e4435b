//! Faults that hit requests and connections.

use std::time::{Duration, Instant};

use kafka_protocol::messages::ProduceResponse;
use kafring::broker::{Api, Broker, Fault};

use super::client::code::*;
use super::client::*;

const FOR_EVER: Duration = Duration::from_secs(3600);

#[test]
fn errors_come_in_order_before_or_after_the_append() {
    let (broker, mut client) = start(Broker::builder());
    broker.inject(Api::Metadata, Fault::Error(LEADER_NOT_AVAILABLE), 1);
    broker.inject(Api::Produce, Fault::Pass, 1);
    broker.inject(Api::Produce, Fault::Error(999), 2);
    broker.inject(Api::Produce, Fault::ErrorAfter(-1), 1);
    let results = ["a", "b", "c", "d", "e"].map(|value| client.produce(Batch::of(value)));
    assert_eq!(results, [Ok(0), Err(999), Err(999), Err(-1), Ok(2)]);
    assert_eq!((text(broker.records(TOPIC, 0)).as_str(), broker.request_count(Api::Produce)), ("ade", 5));
    assert_eq!([(); 2].map(|()| client.topic(TOPIC).error_code), [LEADER_NOT_AVAILABLE, 0]);

    broker.inject(Api::Produce, Fault::DropRequest, usize::MAX);
    broker.clear_faults();
    assert_eq!(client.produce(Batch::of("f")), Ok(3));
}

#[test]
fn a_fault_can_hit_one_partition() {
    let (broker, mut client) = start(Broker::builder());
    broker.inject_at_partition(TOPIC, 1, Fault::Error(NOT_ENOUGH_REPLICAS), 1);
    assert_eq!(client.produce(Batch::of("a")), Ok(0));
    let both = produce_request([0, 1].map(|partition| (partition, Batch::of("b").into())));
    let answers = client.call(&both, 9).responses.remove(0).partition_responses;
    assert_eq!((answers[0].error_code, answers[1].error_code), (0, NOT_ENOUGH_REPLICAS));
}

#[test]
fn a_test_can_see_whether_its_fault_happened() {
    let (broker, mut client) = start(Broker::builder());
    let faults = [Fault::DropReply, Fault::Hang, Fault::Error(NOT_ENOUGH_REPLICAS)];
    broker.inject_at_partition("mistyped", 0, faults[0], 1);
    broker.inject_at_partition(TOPIC, 99, faults[1], 1);
    broker.inject_at_partition(TOPIC, 0, faults[2], usize::MAX);
    assert_eq!(["a", "b"].map(|value| client.produce(Batch::of(value))), [Err(NOT_ENOUGH_REPLICAS); 2]);
    broker.clear_faults();
    assert_eq!(faults.map(|fault| broker.fault_count(fault)), [0, 0, 2]);
}

#[test]
fn a_dropped_reply_follows_the_append_and_a_dropped_request_does_not() {
    for (fault, stored) in [(Fault::DropRequest, ""), (Fault::DropReply, "a")] {
        let (broker, mut client) = start(Broker::builder());
        broker.inject(Api::Produce, fault, 1);
        client.send(&produce_one(Batch::of("a")), 9);
        assert!(client.is_closed());
        assert_eq!(text(broker.records(TOPIC, 0)), stored);
    }
}

#[test]
fn a_hung_connection_handles_nothing_more() {
    let (broker, mut client) = start(Broker::builder());
    broker.inject(Api::Produce, Fault::Hang, 1);
    client.send(&produce_one(Batch::of("a")), 9);
    client.send(&produce_one(Batch::of("b")), 9);
    eventually(|| broker.counts().records > 0);
    assert!(client.is_silent());
    assert_eq!(text(broker.records(TOPIC, 0)), "a");
}

#[test]
fn a_delayed_request_lands_after_its_client_has_gone() {
    let (broker, mut client) = start(Broker::builder());
    let (start, delay) = (Instant::now(), Duration::from_millis(100));
    broker.inject(Api::Produce, Fault::Delay(delay + Duration::from_millis(1)), 2);
    client.send(&produce_one(Batch::of("a")), 9);
    drop(client);
    eventually(|| broker.counts().records == 1);
    assert!(start.elapsed() >= delay);
    assert_eq!(broker.request_count(Api::Produce), 1);
}

#[test]
fn a_throttled_connection_is_answered_and_then_left_unread() {
    let (broker, mut client) = start(Broker::builder());
    broker.throttle(FOR_EVER);
    assert_eq!(client.call(&produce_one(Batch::of("a")), 9).throttle_time_ms, 3_600_000);
    client.send(&produce_one(Batch::of("b")), 9);
    assert!(client.is_silent());
    assert_eq!(broker.counts().records, 1);
}

#[test]
fn a_paused_node_holds_requests_until_it_resumes() {
    let (broker, mut client) = start(Broker::builder().nodes(2));
    broker.pause_node(0).unwrap();
    client.send(&produce_one(Batch::of("a")), 9);
    assert!(client.is_silent());
    assert_eq!(Client::connect(&broker, 1).topic(TOPIC).partitions[0].leader_id.0, 0);
    broker.resume_node(0).unwrap();
    assert_eq!(client.receive::<ProduceResponse>(9).responses[0].partition_responses[0].error_code, 0);
}

#[test]
fn dropping_the_broker_ends_every_kind_of_wait() {
    let (broker, idle) = start(Broker::builder().nodes(2));
    broker.inject(Api::Produce, Fault::Hang, 1);
    broker.inject(Api::Produce, Fault::Delay(FOR_EVER), 1);
    broker.throttle(FOR_EVER);
    broker.pause_node(1).unwrap();
    let mut clients = vec![idle];
    for node in [0, 0, 0, 1] {
        let mut client = Client::connect(&broker, node);
        client.send(&produce_one(Batch::of("a")).with_acks(0), 9);
        clients.push(client);
    }
    clients[0].send(&fetch_request(0).with_min_bytes(i32::MAX).with_max_wait_ms(i32::MAX), 12);
    eventually(|| broker.request_count(Api::Produce) == 3);

    let dropping = std::thread::spawn(move || drop(broker));
    eventually(|| dropping.is_finished());
    assert!(clients.iter_mut().all(Client::is_closed));
}
