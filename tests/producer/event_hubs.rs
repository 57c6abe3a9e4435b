//! What Azure Event Hubs does differently costs no record.

use kafring::broker::{Api, Broker, Fault};
use kafring::{Acks, Builder, Compression, Properties, Record};

use super::support::{Rig, TOPIC, eventually, numbered};
use crate::gate::Gate;

const CONNECTION_STRING: &str = "Endpoint=sb://shop.servicebus.windows.net/;SharedAccessKeyName=a;SharedAccessKey=b=";
const PARTITIONS: u32 = 8;
const POLICY_VIOLATION: Fault = Fault::Error(44);

fn event_hubs() -> (Rig, Gate) {
    let rig = Rig::around(Default::default(), Broker::builder().event_hubs(true).start().unwrap(), PARTITIONS);
    let gate = Gate::before(&rig.broker, b"");
    (rig, gate)
}

fn signed_in(builder: Builder, gate: &Gate) -> Builder {
    let entry = format!(r#"a.PlainLoginModule required username="$ConnectionString" password="{CONNECTION_STRING}";"#);
    let mut file = Properties::new();
    file.set("bootstrap.servers", &gate.address).set("security.protocol", "SASL_PLAINTEXT");
    builder.properties(file.set("sasl.mechanism", "PLAIN").set("sasl.jaas.config", entry)).unwrap()
}

#[test]
fn requests_stay_below_its_limit_whatever_the_settings_allow() {
    for acks in [Acks::All, Acks::None] {
        let (rig, gate) = event_hubs();
        let (producer, topic) = rig.open(|it| signed_in(it, &gate).acks(acks).max_request_size(8 << 20).shards(1));
        for number in 0..2000 {
            let record = Record::new(numbered(number, 8000)).partition(number as u32 % PARTITIONS);
            topic.send(record).wait().unwrap();
        }
        producer.flush().wait().unwrap();
        assert_eq!(producer.metrics().total().connection_errors, 0);
        eventually(|| rig.broker.counts().records == 2000);
        assert_eq!(rig.numbers(3), Vec::from_iter((3..2000).step_by(PARTITIONS as usize)));
        assert_eq!(gate.sign_ins()[0], ("PLAIN".into(), format!("\0$ConnectionString\0{CONNECTION_STRING}")));
    }
}

#[test]
fn a_batch_that_it_throttles_is_sent_again_but_another_brokers_policy_is_final() {
    let (rig, gate) = event_hubs();
    rig.broker.inject(Api::Produce, POLICY_VIOLATION, 2);
    let (_producer, topic) = rig.open(|it| signed_in(it, &gate));
    topic.send(Record::new("paid").partition(0)).wait().unwrap().wait().unwrap();
    assert_eq!((rig.broker.fault_count(POLICY_VIOLATION), rig.broker.records(TOPIC, 0).len()), (2, 1));

    let kafka = Rig::new(Default::default(), 1, 1);
    kafka.broker.inject(Api::Produce, POLICY_VIOLATION, 1);
    let (_producer, topic) = kafka.open(|it| it);
    assert!(topic.send(Record::new("paid")).wait().unwrap().wait().is_err());
}

#[test]
fn a_codec_that_it_refuses_is_named_as_the_cause() {
    let (rig, gate) = event_hubs();
    let send = |codec| {
        let (_producer, topic) = rig.open(|it| signed_in(it, &gate).compression(codec));
        topic.send(Record::new([0; 1000])).wait().unwrap().wait()
    };
    send(Compression::Gzip).unwrap();
    let error = send(Compression::Lz4).unwrap_err().to_string();
    assert!(error.contains("Event Hubs takes no codec but gzip"), "{error}");
}
