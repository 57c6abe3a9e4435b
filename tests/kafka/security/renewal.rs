//! Sessions, passwords, tokens and certificates change under a running producer.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use kafring::{Acks, Builder, Producer, Properties, Record, Sasl, ShardMetrics, Token};

use super::{KAFKA, PKI, SESSION, assert_delivers, assert_refused, jwt, new_topic, to, trusting_ca};
use crate::harness::judge::Isolation;
use crate::harness::wait_until;

/// Sends numbered records for longer than two sessions, and checks that each arrived once and in order.
///
/// Idempotence is off, so that a request that was cut off and sent again would show.
fn stream(builder: Builder, meanwhile: impl FnOnce(&Producer)) -> ShardMetrics {
    const PARTITIONS: u64 = 4;
    let name = new_topic(PARTITIONS as u32);
    let producer = builder.tls(trusting_ca()).shards(2).idempotence(false).linger(Duration::ZERO).build().unwrap();
    let topic = producer.topic(&name).wait().unwrap();
    meanwhile(&producer);
    let (start, mut count) = (Instant::now(), 0u64);
    let mut caught_up_at = start;
    while start.elapsed() < SESSION.mul_f64(2.1) {
        topic.send(Record::new(count).partition((count % PARTITIONS) as u32)).wait().unwrap();
        count += 1;
        if count % 40 == 0 {
            thread::sleep(Duration::from_millis(5));
        }
        // With acks=0 nothing else keeps a slow broker from falling seconds behind. It would then meet the renewal
        // after the session's end, and hang up on what it has not read.
        if caught_up_at.elapsed() > SESSION / 20 {
            wait_until("the broker has caught up", || KAFKA.judge.count(&name) >= count);
            caught_up_at = Instant::now();
        }
    }
    producer.flush().wait().unwrap();
    wait_until("all records are stored", || KAFKA.judge.count(&name) >= count);
    let stored = KAFKA.judge.read_numbered(&name, Isolation::ReadUncommitted);
    assert_eq!(stored.len() as u64, count);
    assert!(stored.iter().all(|it| it.number == it.offset as u64 * PARTITIONS + u64::from(it.partition)));
    producer.metrics().total()
}

/// Without a renewal the broker would have cut the connections.
#[track_caller]
fn assert_undisturbed(metrics: ShardMetrics) {
    assert_eq!((metrics.connection_errors, metrics.retries), (0, 0));
}

#[test]
fn sessions_are_renewed_under_load() {
    let brief = |sasl| to("BRIEF").sasl(sasl);
    thread::scope(|scope| {
        for builder in [
            brief(Sasl::scram_sha_512("alice", "alice-secret")),
            brief(Sasl::plain("alice", "alice-secret")).acks(Acks::None),
        ] {
            scope.spawn(|| assert_undisturbed(stream(builder, |_| ())));
        }
    });
}

#[test]
fn tokens_are_replaced_before_they_expire_and_off_the_shards() {
    let (calls, threads) = (Arc::new(AtomicU32::new(0)), Arc::new(Mutex::new(String::new())));
    let sasl = Sasl::oauth_bearer({
        let (calls, threads) = (calls.clone(), threads.clone());
        move || {
            calls.fetch_add(1, Ordering::Relaxed);
            threads.lock().unwrap().push_str(thread::current().name().unwrap_or_default());
            Ok(Token::new(jwt(SystemTime::now() + SESSION), SESSION).extension("cluster", "one"))
        }
    });
    assert_undisturbed(stream(to("BRIEF").sasl(sasl), |_| ()));
    assert!(calls.load(Ordering::Relaxed) >= 3);
    assert!(!threads.lock().unwrap().contains("shard"));
}

/// A broker lets no session change its user, so the renewal fails and the producer must connect anew.
#[test]
fn a_change_of_user_loses_nothing() {
    let builder = to("BRIEF").sasl(Sasl::plain("alice", "alice-secret"));
    assert_eq!(stream(builder, |producer| producer.set_credentials("carol", "carol-secret").unwrap()).retries, 0);
}

#[test]
fn a_corrected_password_is_used() {
    let producer = to("CLEAR").sasl(Sasl::scram_sha_256("alice", "wrong-secret")).build().unwrap();
    assert_refused(&producer, "invalid credentials");
    producer.set_credentials("alice", "alice-secret").unwrap();
    assert_delivers(&producer);
}

#[test]
fn a_renewed_certificate_is_used_once_it_is_whole() {
    let install = |file, from| PKI.write(file, &PKI.text(from));
    let tls = trusting_ca().identity_files(install("live.pem", "expired.pem"), install("live.key", "expired.key"));
    let mut short_lived = Properties::new();
    short_lived.set("connections.max.idle.ms", 100);
    let producer = to("MUTUAL").tls(tls).properties(&short_lived).unwrap().build().unwrap();
    assert_refused(&producer, "expired");

    install("live.pem", "client.pem");
    install("live.key", "client.key");
    assert_delivers(&producer);

    // The next renewal is caught between its two files.
    install("live.pem", "chained-client.pem");
    thread::sleep(Duration::from_millis(300));
    assert_delivers(&producer);
}
