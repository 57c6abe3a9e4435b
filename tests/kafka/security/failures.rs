//! Each way to get security wrong fails soon, and the message names it.

use std::sync::{Mutex, mpsc};
use std::time::{Duration, SystemTime};

use kafring::{Builder, Producer, Properties, Sasl, Tls, Token};

use super::{PKI, assert_refused, jwt, to, trusting_ca};

#[track_caller]
fn assert_all_refused<const N: usize>(cases: [(Builder, &str); N]) {
    for (builder, cause) in cases {
        assert_refused(&builder.build().unwrap(), cause);
    }
}

#[test]
fn wrong_credentials() {
    let login = |sasl| to("SASL").tls(trusting_ca()).sasl(sasl);
    let minute = Duration::from_secs(60);
    let expired_token = Sasl::oauth_bearer(move || Ok(Token::new(jwt(SystemTime::now() - minute), minute)));
    assert_all_refused([
        (
            login(Sasl::plain("alice", "wrong-secret")),
            "PLAIN failed: Authentication failed: Invalid username or password",
        ),
        (login(Sasl::scram_sha_256("alice", "wrong-secret")), "invalid credentials"),
        (login(Sasl::scram_sha_512("nobody", "alice-secret")), "authentication with SCRAM-SHA-512 failed"),
        (login(expired_token), "the token was refused"),
        (login(Sasl::oauth_bearer(|| Err("no route to it".into()))), "the token provider failed: no route to it"),
        (login(Sasl::plain("bob", "bob-secret")), "TOPIC_AUTHORIZATION_FAILED"),
        (to("CLEAR").sasl(Sasl::scram_sha_512("alice", "alice-secret")), "one that it offers: "),
    ]);
}

#[test]
fn a_token_provider_that_hangs() {
    let (_release, held) = mpsc::channel::<()>();
    let held = Mutex::new(held);
    let sasl = Sasl::oauth_bearer(move || Err(held.lock().unwrap().recv().unwrap_err().into()));
    let mut impatient = Properties::new();
    impatient.set("socket.connection.setup.timeout.ms", 2000);
    let builder = to("SASL").tls(trusting_ca()).sasl(sasl).properties(&impatient).unwrap();
    assert_all_refused([(builder, "the token provider has not returned")]);
}

#[test]
fn bad_broker_certificates() {
    let pinning = |file| Tls::new().trust_file(PKI.path(file));
    assert_all_refused([
        (to("TLS").tls(pinning("other-ca.pem")), "not from a trusted CA"),
        (to("TLS").tls(pinning("other-ca.pem").verify_host_name(false)), "not from a trusted CA"),
        (to("SELFSIGNED").tls(trusting_ca()), "not from a trusted CA"),
        (to("EXPIRED").tls(trusting_ca()), "expired"),
        (to("EXPIRED").tls(pinning("expired.pem")), "expired"),
        (to("MISNAMED").tls(trusting_ca()), "host name does not match"),
        (to("MISNAMED").tls(pinning("misnamed.pem")), "host name does not match"),
        (to("COMMONNAME").tls(trusting_ca()), "a common name does not count. Issue it again with one for 127.0.0.1"),
        (to("P521").tls(trusting_ca()), "ECDSA on P-256 or P-384"),
        (to("UNDERP521").tls(trusting_ca()), "such as P-521"),
    ]);
}

#[test]
fn bad_client_certificates() {
    let showing = |file| trusting_ca().identity_files(PKI.path(file), PKI.path(file));
    for listener in ["MUTUAL", "MUTUAL12"] {
        assert_all_refused([
            (to(listener).tls(trusting_ca()), "wants a client certificate"),
            (to(listener).tls(showing("stranger.both")), "refused the client certificate"),
            (to(listener).tls(showing("expired.both")), "expired"),
        ]);
    }
}

#[test]
fn the_wrong_protocol_for_the_port() {
    let alice = || Sasl::plain("alice", "alice-secret");
    let mut newest_only = Properties::new();
    newest_only.set("ssl.enabled.protocols", "TLSv1.3");
    assert_all_refused([
        (to("TLS"), "it expects TLS"),
        (to("SASL").sasl(alice()), "it expects TLS"),
        (to("PLAINTEXT").tls(trusting_ca()), "it may not speak TLS on this port"),
        (to("CLEAR").tls(trusting_ca()).sasl(alice()), "it may not speak TLS on this port"),
        (to("CLEAR"), "it expects SASL with one of "),
        (to("SASL").tls(trusting_ca()), "it expects SASL with one of "),
        (to("PLAINTEXT").sasl(alice()), "expects no SASL"),
        (to("MUTUAL12").tls(trusting_ca()).properties(&newest_only).unwrap(), "ssl.enabled.protocols"),
    ]);
}

#[test]
fn a_store_that_is_damaged_anywhere_fails_the_build() {
    let (whole, path) = (std::fs::read(PKI.path("client.jks")).unwrap(), PKI.path("altered.jks"));
    for position in (0..whole.len()).filter(|&position| whole[position] == 0) {
        std::fs::write(&path, [&whole[..position], &[0xff], &whole[position + 1..]].concat()).unwrap();
        let tls = trusting_ca().identity_store(&path, "store-secret").key_password("key-secret");
        let error = Producer::builder("127.0.0.1:1").tls(tls).build().unwrap_err();
        assert!(error.to_string().contains("damaged"), "{error}");
    }
}

#[test]
fn files_of_no_use_fail_the_build() {
    let files = |chain, key| trusting_ca().identity_files(PKI.path(chain), PKI.path(key));
    let store = |file, password| trusting_ca().identity_store(PKI.path(file), password);
    for (tls, cause) in [
        (Tls::new().trust_file(PKI.path("absent.pem")), "absent.pem: No such file"),
        (Tls::new().trust_file(PKI.path("ca.key")), "it holds no certificate"),
        (Tls::new().trust_pem("text"), "it is not PEM, PKCS#12 or JKS"),
        (Tls::new().trust_pem(&PKI.text("ca.pem")[..100]), "not PEM"),
        (Tls::new().trust_store(PKI.path("truststore.jks"), "wrong-secret"), "password is wrong"),
        (files("client.pem", "client.pem"), "it holds no private key"),
        (files("client.pem", "stranger.key"), "it does not belong to"),
        (files("client.pem", "client.encrypted.key"), "set ssl.key.password"),
        (files("client.pem", "client.encrypted.key").key_password("wrong-secret"), "ssl.key.password is wrong"),
        (files("client.pem", "client.3des.key").key_password("wrong-secret"), "ssl.key.password is wrong"),
        (files("p521.pem", "p521.key"), "ECDSA on P-256 or P-384"),
        (Tls::new().trust_file("\"ca.pem\""), "quotes are part of the value"),
        (files("client.pem", "client.old.key").key_password("key-secret"), "openssl pkcs8 -topk8"),
        (store("client.p12", "wrong-secret"), "password is wrong"),
        (store("client.jks", "store-secret"), "ssl.key.password is wrong"),
        (store("truststore.p12", "store-secret"), "it holds no private key"),
    ] {
        let error = Producer::builder("127.0.0.1:1").tls(tls).build().unwrap_err();
        assert!(error.to_string().contains(cause), "{cause:?} is not in: {error}");
        assert!(!format!("{error:?}").contains("-secret"), "{error:?}");
    }
}
