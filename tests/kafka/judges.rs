//! The judges are checked against each other, with no kafring involved.

use crate::harness::Cluster;
use crate::harness::judge::Isolation;
use crate::kcat;

#[test]
fn java_and_kcat_read_what_the_other_wrote() {
    let kafka = Cluster::shared();
    kafka.judge.create_topic("judges", 12, &[]);
    assert_eq!(kafka.judge.place("judges", &[b"100:48069".to_vec()]), [9]);
    kcat::place(&kafka.bootstrap_servers(), "judges", "consistent", &[b"abc".to_vec()]);

    let text = |bytes: Option<Vec<u8>>| String::from_utf8(bytes.unwrap()).unwrap();
    let by_java = kafka.judge.read("judges", Isolation::ReadCommitted);
    let by_java: Vec<_> = by_java.into_iter().map(|it| (it.partition, text(it.key), text(it.value))).collect();
    assert_eq!(by_java, [(6, "abc".into(), "abc".into()), (9, "100:48069".into(), "100:48069".into())]);
    assert_eq!(kcat::consume(&kafka.bootstrap_servers(), "judges"), by_java);
}

#[test]
#[should_panic = "the value is damaged"]
fn a_damaged_numbered_record_is_noticed() {
    let judge = &Cluster::shared().judge;
    judge.create_topic("damaged", 1, &[]);
    judge.place("damaged", &[[7u64.to_be_bytes(), 8u64.to_be_bytes()].concat()]);
    judge.read_numbered("damaged", Isolation::ReadUncommitted);
}
