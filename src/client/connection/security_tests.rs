//! A connection's TLS and SASL against a scripted broker, with no socket and no clock.

use std::io::{Read, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::Buf;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiKey, ApiVersionsResponse};
use kafka_protocol::protocol::Encodable;
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::cipher_suite::{TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, TLS13_AES_128_GCM_SHA256};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{
    CipherSuiteCommon, ClientConfig, ServerConfig, ServerConnection, SupportedCipherSuite, Tls12CipherSuite,
    Tls13CipherSuite,
};

use super::{Connection, Connector, Expected};
use crate::client::security::tls::Verifier;
use crate::client::settings::{Backoff, ClientSettings, Sasl, Tls};
use crate::runtime::{Action, Event, Instant, Io};

const IDENTITY: &[u8] = include_bytes!("security_tests.pem");
const SECOND: Duration = Duration::from_secs(1);
const RECORDS_PER_KEY: u64 = 40;

struct Rig {
    connection: Connection,
    io: Io,
    now: Instant,
    tls: Option<(Arc<ClientConfig>, Arc<ServerConfig>)>,
    server: Option<ServerConnection>,
    unread: Vec<u8>,
    /// The broker's newest version of SaslAuthenticate, its answer to that, and how long it takes over it.
    authenticate: (i16, Vec<u8>, Duration),
    produced: Vec<Vec<u8>>,
    dials: usize,
}

impl Rig {
    fn new(change: impl FnOnce(&mut ClientSettings)) -> Self {
        let mut settings = ClientSettings::new("127.0.0.1:1".into());
        change(&mut settings);
        let address = settings.bootstrap_addresses().unwrap().remove(0);
        Self {
            connection: Connector::new(&settings).unwrap().connection(0, address, &mut fastrand::Rng::with_seed(1)),
            io: Io::default(),
            now: Instant::now(),
            tls: None,
            server: None,
            unread: Vec::new(),
            authenticate: Default::default(),
            produced: Vec::new(),
            dials: 0,
        }
    }

    fn with_sasl(version: i16, answer: &[u8], delay: Duration) -> Self {
        let rig = Self::new(|settings| settings.security.use_sasl(Sasl::plain("alice", "secret")));
        Self { authenticate: (version, answer.into(), delay), ..rig }
    }

    /// Both sides speak this one suite, and the broker's certificate is not verified.
    fn with_tls(suite: SupportedCipherSuite) -> Self {
        let settings = Tls { verify_certificate: false, ..Tls::new() };
        let rig = Self::new(|client| client.security.use_tls(settings.clone()));
        let usual = rig.connection.connector.credentials.certificates.as_ref().unwrap().current();
        let provider = Arc::new(CryptoProvider { cipher_suites: vec![suite], ..(**usual.crypto_provider()).clone() });
        let client = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[suite.version()])
            .unwrap()
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier::new(&settings, &provider).unwrap()))
            .with_no_client_auth();
        let key = provider.key_provider.load_private_key(PrivateKeyDer::from_pem_slice(IDENTITY).unwrap()).unwrap();
        let identity = rustls::sign::CertifiedKey::new(vec![CertificateDer::from_pem_slice(IDENTITY).unwrap()], key);
        let server = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[suite.version()])
            .unwrap()
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(rustls::sign::SingleCertAndKey::from(identity)));
        Self { tls: Some((client.into(), server.into())), ..rig }
    }

    fn handle(&mut self, event: Event<'_>) -> Result<(), String> {
        let socket = self.connection.channel.socket;
        self.connection.handle(socket, event, self.now, &mut self.io).map_err(|error| error.to_string())
    }

    fn connect(&mut self) -> Result<(), String> {
        self.connection.open(self.now, &mut self.io);
        self.settle()
    }

    /// Performs the connection's actions until it has none left.
    fn settle(&mut self) -> Result<(), String> {
        while let Some((_, action)) = self.io.pop() {
            match action {
                Action::Connect(_) => {
                    self.server = self.tls.as_ref().map(|(_, server)| ServerConnection::new(server.clone()).unwrap());
                    self.dials += 1;
                    self.handle(Event::Connected)?;
                }
                Action::Run(task) => match &self.tls {
                    Some((client, _)) => self.handle(Event::TaskDone(Box::new(client.clone())))?,
                    None => self.handle(Event::TaskDone(task()))?,
                },
                Action::Send(frame) => {
                    self.handle(Event::Sent)?;
                    let answer = self.serve(&frame.bytes);
                    self.handle(Event::Received(&answer))?;
                }
                Action::Close => assert_eq!(self.unread, [0u8; 0], "a request was cut off"),
                _ => panic!("the connection was given up, or is waiting"),
            }
        }
        Ok(())
    }

    fn serve(&mut self, mut bytes: &[u8]) -> Vec<u8> {
        let Some(mut server) = self.server.take() else {
            self.unread.extend(bytes);
            return self.answer();
        };
        while !bytes.is_empty() {
            server.read_tls(&mut bytes).unwrap();
            let length = server.process_new_packets().unwrap().plaintext_bytes_to_read();
            server.reader().take(length as u64).read_to_end(&mut self.unread).unwrap();
        }
        let mut ciphertext = Vec::new();
        server.writer().write_all(&self.answer()).unwrap();
        while server.wants_write() {
            server.write_tls(&mut ciphertext).unwrap();
        }
        self.server = Some(server);
        ciphertext
    }

    /// Nothing until a whole request is there.
    fn answer(&mut self) -> Vec<u8> {
        let mut request = &self.unread[..];
        if request.try_get_u32().ok().is_none_or(|length| request.len() < length as usize) {
            return Vec::new();
        }
        let (key, version) = (ApiKey::try_from(request.get_i16()).unwrap(), request.get_i16());
        let mut reply = request.get_i32().to_be_bytes().to_vec();
        reply.extend((key.response_header_version(version) >= 1).then_some(0));
        let client_id_length = request.get_u16().into();
        match key {
            ApiKey::ApiVersions => {
                let apis = [(ApiKey::SaslHandshake, 1), (ApiKey::SaslAuthenticate, self.authenticate.0)];
                let apis = apis.map(|(key, max)| ApiVersion::default().with_api_key(key as i16).with_max_version(max));
                ApiVersionsResponse::default().with_api_keys(apis.into()).encode(&mut reply, version).unwrap();
            }
            // No error, and null for the mechanisms.
            ApiKey::SaslHandshake => reply.extend(b"\0\0\xff\xff\xff\xff"),
            ApiKey::SaslAuthenticate => {
                reply.extend(&self.authenticate.1);
                self.now += self.authenticate.2;
            }
            _ => self.produced.push(request[client_id_length..].into()),
        }
        self.unread.clear();
        [&(reply.len() as u32).to_be_bytes()[..], &reply].concat()
    }

    /// Sends these bodies as an owner would, and expects an answer to each and no error.
    fn produce(&mut self, bodies: &[Vec<u8>]) {
        for body in bodies {
            if !self.connection.can_send() {
                assert!(self.connection.deadline().is_some_and(|deadline| deadline <= self.now));
                self.connection.handle_time(self.now, &mut self.io).unwrap();
                self.connect().unwrap();
            }
            let mut frame = self.connection.begin_request(ApiKey::Produce, 3, &mut self.io);
            frame.bytes.extend(body);
            self.connection.send(frame, Expected::Reply, self.now, &mut self.io);
            self.settle().unwrap();
            self.connection.handle_time(self.now, &mut self.io).unwrap();
            assert!(self.connection.next_reply(self.now, &mut self.io).unwrap().is_some());
        }
        assert!(self.produced == bodies);
    }
}

/// Of one to four TLS records each.
fn bodies() -> Vec<Vec<u8>> {
    (0..60).map(|number| vec![number as u8; number % 4 * 17_000 + 1]).collect()
}

#[test]
fn tls_1_2_connects_anew_before_its_keys_wear_out() {
    let SupportedCipherSuite::Tls12(suite) = TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256 else { unreachable!() };
    let common = CipherSuiteCommon { confidentiality_limit: RECORDS_PER_KEY, ..suite.common };
    let suite: &_ = Box::leak(Box::new(Tls12CipherSuite { common, ..*suite }));
    let mut rig = Rig::with_tls(suite.into());
    rig.connect().unwrap();
    rig.produce(&bodies());
    assert_eq!(rig.dials, 5);
}

#[test]
fn tls_1_3_changes_its_keys_on_the_same_connection() {
    let suite = TLS13_AES_128_GCM_SHA256.tls13().unwrap();
    let common = CipherSuiteCommon { confidentiality_limit: RECORDS_PER_KEY, ..suite.common };
    let suite: &_ = Box::leak(Box::new(Tls13CipherSuite { common, ..*suite }));
    let mut rig = Rig::with_tls(suite.into());
    rig.connect().unwrap();
    rig.produce(&bodies());
    assert_eq!(rig.dials, 1);
}

#[test]
fn a_well_formed_reply_that_comes_before_tls_is_not_believed() {
    let mut plain = Rig::new(|_| ());
    plain.connection.open(plain.now, &mut plain.io);
    plain.handle(Event::Connected).unwrap();
    let (_connect, Some((_, Action::Send(request)))) = (plain.io.pop(), plain.io.pop()) else { panic!("no request") };
    let reply = plain.serve(&request.bytes);
    plain.handle(Event::Sent).and(plain.handle(Event::Received(&reply))).unwrap();
    assert!(plain.connection.is_ready());

    let mut secured = Rig::with_tls(TLS13_AES_128_GCM_SHA256);
    secured.connection.open(secured.now, &mut secured.io);
    secured.handle(Event::Connected).unwrap();
    assert!(secured.handle(Event::Received(&reply)).unwrap_err().contains("it spoke before TLS had begun"));
    assert!(secured.connection.is_down());
}

#[test]
fn null_auth_bytes_are_no_bytes() {
    // No error, a null message, null bytes and, after version 0, a session without an end.
    let oldest = b"\0\0\xff\xff\xff\xff\xff\xff";
    for (version, answer) in [(0, oldest.to_vec()), (1, [*oldest, [0; 8]].concat()), (2, vec![0; 13])] {
        let mut rig = Rig::with_sasl(version, &answer, Duration::ZERO);
        rig.connect().unwrap();
        assert!(rig.connection.can_send(), "version {version}");
    }
    let refusal = Rig::with_sasl(0, b"\0\x3a\0\x02no\xff\xff\xff\xff", Duration::ZERO).connect().unwrap_err();
    assert!(refusal.ends_with("authentication with PLAIN failed: no"), "{refusal}");
}

#[test]
fn a_broker_with_too_many_sign_ins_is_tried_again_after_a_second() {
    let mut rig = Rig::with_sasl(0, b"\0\x3a\0\x16[1]: Too many connects\xff\xff\xff\xff", Duration::ZERO);
    let error = rig.connect().unwrap_err();
    assert!(error.ends_with("too many clients are signing in to it at once"), "{error}");
    assert!(rig.connection.open(rig.now, &mut rig.io).unwrap() > rig.now + SECOND);
}

#[test]
fn a_sessions_life_is_counted_from_the_request_and_not_from_a_late_reply() {
    let ten_seconds = [[0; 8], 10_000i64.to_be_bytes()].concat();
    let mut rig = Rig::with_sasl(1, &ten_seconds, 4 * SECOND);
    let asked_at = rig.now;
    rig.connect().unwrap();
    assert!((7 * SECOND..=8 * SECOND).contains(&(rig.connection.deadline().unwrap() - asked_at)));
}

#[test]
fn a_dead_broker_is_not_dialled_in_a_loop_when_the_backoff_is_zero() {
    let mut rig = Rig::new(|settings| settings.connection.reconnect_backoff = Backoff::default());
    let start = rig.now;
    for _ in 0..100 {
        assert_eq!(rig.connection.open(rig.now, &mut rig.io), None);
        rig.handle(Event::Broken(std::io::ErrorKind::ConnectionRefused.into())).unwrap_err();
        rig.now = rig.connection.open(rig.now, &mut rig.io).expect("no pause");
    }
    assert!((SECOND..3 * SECOND).contains(&(rig.now - start)));
}
