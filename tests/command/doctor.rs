use kafring::broker::{Api, Broker, Fault};

use super::support::*;

#[test]
fn checks_the_machine() {
    let report = kafring("doctor").run().succeeds().stdout();
    assert_has(&report, &["kernel", "io_uring", "locked memory", "cpuset", "socket buffers"]);
}

#[test]
fn fails_on_settings_that_this_machine_cannot_meet() {
    let report = kafring("doctor -X cores=4095").run().fails_with(&["1 of the checks failed"]).stdout();
    assert_has(&report, &["FAIL  cpuset", "names 4095"]);
}

fn doctor(servers: &str) -> Ended {
    kafring("doctor -X socket.connection.setup.timeout.ms=3000 -b").arg(servers).run()
}

#[test]
fn visits_every_advertised_address() {
    let broker = Broker::builder().nodes(3).start().unwrap();
    let servers = broker.bootstrap_servers();
    let addresses: Vec<_> = servers.split(',').collect();
    broker.cap_version(Api::Produce, 9);
    broker.inject(Api::Metadata, Fault::DropRequest, 1);
    let report = doctor(addresses[0]).succeeds().stdout();
    assert_has(
        &report,
        &["ok    bootstrap", &format!("ok    broker 2        {}: PLAINTEXT, Produce v9", addresses[2])],
    );

    // The bootstrap server answers, but one broker names an address where nothing listens.
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    broker.advertise(1, "127.0.0.1", closed).unwrap();
    broker.pause_node(2).unwrap();
    let report = doctor(addresses[0]).fails_with(&["2 of the checks failed"]).stdout();
    assert_has(&report, &["ok    broker 0", "FAIL  broker 1", "refused", "advertised.listeners", "FAIL  broker 2"]);
}

#[test]
fn sasl_at_a_broker_without_it_is_put_down_to_the_protocol() {
    let broker = broker_with(1);
    let login = "-X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=PLAIN -X sasl.username=a -X sasl.password=b";
    let report = kafring(&format!("doctor {login} -b {}", broker.bootstrap_servers())).run().fails_with(&[]).stdout();
    assert_has(&report, &["expects no SASL", "security.protocol is that listener's"]);
    assert!(!report.contains("credentials") && !report.contains("upgrade the broker"), "{report}");
}

#[test]
fn says_why_a_bootstrap_server_is_of_no_use() {
    let broker = broker_with(1);
    let address = broker.bootstrap_servers();
    let report = kafring("doctor -X acks=1 -X enable.idempotence=true -b").arg(&address).run().fails_with(&[]).stdout();
    assert_has(&report, &["FAIL  settings", "contradicts"]);
    broker.cap_version(Api::Produce, 2);
    assert_has(&doctor(&address).fails_with(&[]).stdout(), &["FAIL  bootstrap", "Produce", "upgrade"]);
    broker.stop_node(0).unwrap();
    assert_has(&doctor(&address).fails_with(&[]).stdout(), &["FAIL  bootstrap", "refused", "is running"]);
}
