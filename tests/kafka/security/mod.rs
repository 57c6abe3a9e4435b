//! TLS and SASL against one broker that has a listener for each case.

mod doctor;
mod failures;
mod files;
mod pki;
mod renewal;
mod tls;

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kafring::{Builder, Producer, Record, Tls};

use crate::harness::judge::Isolation;
use crate::harness::{Cluster, PATIENCE};
use pki::Pki;

/// How long a session lasts on the listener `BRIEF`.
const SESSION: Duration = Duration::from_secs(8);

/// Each listener's name, protocol and certificate.
const LISTENERS: &[(&str, &str, &str)] = &[
    ("TLS", "SSL", "broker"),
    ("MUTUAL", "SSL", "broker"),
    ("MUTUAL12", "SSL", "rsa-broker"),
    ("EXPIRED", "SSL", "expired"),
    ("MISNAMED", "SSL", "misnamed"),
    ("SELFSIGNED", "SSL", "self-signed"),
    ("COMMONNAME", "SSL", "common-name"),
    ("P521", "SSL", "p521"),
    ("UNDERP521", "SSL", "under-p521"),
    ("SASL", "SASL_SSL", "broker"),
    ("BRIEF", "SASL_SSL", "broker"),
    ("CLEAR", "SASL_PLAINTEXT", "broker"),
];

static PKI: LazyLock<Pki> = LazyLock::new(Pki::make);

/// alice and carol may do anything, and bob nothing. Each one's password is the name with `-secret`.
static KAFKA: LazyLock<Cluster> = LazyLock::new(|| {
    let mut kafka = Cluster::builder()
        .property("num.network.threads", 1)
        .property("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .property("super.users", "User:ANONYMOUS;User:alice;User:carol")
        .property("ssl.principal.mapping.rules", "RULE:^.*CN=([a-z]+).*$/$1/")
        .property("ssl.keystore.type", "PEM")
        .property("ssl.truststore.type", "PEM")
        .property("ssl.truststore.location", PKI.path("ca.pem"))
        .property("listener.name.mutual.ssl.client.auth", "required")
        .property("listener.name.mutual12.ssl.client.auth", "required")
        .property("listener.name.mutual12.ssl.enabled.protocols", "TLSv1.2")
        .property("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER")
        .property("listener.name.clear.sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256")
        .format_arguments(["--add-scram", "SCRAM-SHA-256=[name=alice,password=alice-secret]"])
        .format_arguments(["--add-scram", "SCRAM-SHA-512=[name=alice,password=alice-secret]"]);
    let users = ["alice", "bob", "carol"].map(|user| format!(r#"user_{user}="{user}-secret""#)).join(" ");
    let modules = [
        ("plain", "plain.PlainLoginModule", &*users),
        ("scram-sha-256", "scram.ScramLoginModule", ""),
        ("scram-sha-512", "scram.ScramLoginModule", ""),
        ("oauthbearer", "oauthbearer.OAuthBearerLoginModule", r#"unsecuredLoginStringClaim_sub="broker""#),
    ];
    for (name, protocol, certificate) in LISTENERS {
        let prefix = format!("listener.name.{}", name.to_lowercase());
        let store = PKI.path(&format!("{certificate}.both"));
        kafka = kafka.listener(name, protocol).property(&format!("{prefix}.ssl.keystore.location"), store);
        for (mechanism, module, options) in modules.iter().filter(|_| protocol.starts_with("SASL")) {
            let entry = format!("org.apache.kafka.common.security.{module} required {options};");
            let session = if *name == "BRIEF" { SESSION.as_millis() } else { 0 };
            kafka = kafka
                .property(&format!("{prefix}.{mechanism}.sasl.jaas.config"), entry)
                .property(&format!("{prefix}.{mechanism}.connections.max.reauth.ms"), session);
        }
    }
    kafka.start()
});

fn to(listener: &str) -> Builder {
    Producer::builder(KAFKA.listener(listener)).buffer_memory(4 << 20).max_block(PATIENCE)
}

fn trusting_ca() -> Tls {
    Tls::new().trust_file(PKI.path("ca.pem"))
}

fn new_topic(partitions: u32) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let name = format!("secured-{}", NEXT.fetch_add(1, Ordering::Relaxed));
    KAFKA.judge.create_topic(&name, partitions, &[]);
    name
}

/// An unsigned JWT for alice, which the broker's default validator accepts until it expires.
fn jwt(expires: SystemTime) -> String {
    let expires = expires.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs_f64();
    let [header, claims] = [r#"{"alg":"none"}"#.to_owned(), format!(r#"{{"sub":"alice","exp":{expires:.3}}}"#)];
    format!("{}.{}.", BASE64_URL_SAFE_NO_PAD.encode(header), BASE64_URL_SAFE_NO_PAD.encode(claims))
}

fn values(topic: &str) -> Vec<Vec<u8>> {
    KAFKA.judge.read(topic, Isolation::ReadUncommitted).into_iter().map(|record| record.value.unwrap()).collect()
}

#[track_caller]
fn assert_delivers(producer: &Producer) {
    let name = new_topic(1);
    producer.topic(&name).wait().unwrap().send(Record::new("hello")).wait().unwrap().wait().unwrap();
    assert_eq!(values(&name), [b"hello"]);
}

/// `topic()` must fail by itself, long before `max.block.ms`, and say `cause`.
#[track_caller]
fn assert_refused(producer: &Producer, cause: &str) {
    let error = producer.topic("refused").wait().unwrap_err();
    assert!(!matches!(error, kafring::Error::TimedOut { .. }), "it waited: {error}");
    assert!(error.to_string().contains(cause), "{cause:?} is not in: {error}");
    assert!(!format!("{error:?} {producer:?}").contains("-secret"), "{error:?}");
}
