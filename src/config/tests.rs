use std::time::Duration;

use super::apply::Remarks;
use super::{Properties, table};
use crate::client::settings::{ConfigError, DURATION_MAX, Mechanism, TlsVersion};
use crate::producer::partitioner::{KeyHash, Keyless};
use crate::producer::settings::ProducerSettings;
use crate::protocol::batch::Compression;
use crate::protocol::produce::Acks;
use crate::runtime::Idle;

fn read(bytes: impl AsRef<[u8]>) -> Result<Properties, ConfigError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Properties::read(&file)
}

fn load(bytes: impl AsRef<[u8]>) -> Result<ProducerSettings, ConfigError> {
    let mut settings = ProducerSettings::new("localhost");
    settings.apply(&read(bytes)?)?;
    settings.validate().map(|()| settings)
}

fn bad_value(text: impl AsRef<[u8]>) -> String {
    load(text).unwrap_err().to_string()
}

fn with_jaas(options: &str) -> String {
    let module = "org.apache.kafka.common.security.plain.PlainLoginModule";
    format!("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config={module} required {options}\n")
}

#[test]
fn the_manual_holds_the_table() {
    let reference = Properties::reference();
    let manual = include_str!("../../docs/configuration.md");
    assert!(manual.ends_with(&reference), "docs/configuration.md must end with:\n{reference}");
}

#[test]
fn no_name_is_in_the_table_twice() {
    let names: Vec<_> = table::all().flat_map(table::Setting::names).collect();
    assert_eq!(names.iter().collect::<std::collections::HashSet<_>>().len(), names.len());
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let plain = "acks=all\nlinger.ms=0.25\nclient.id=caf\u{e9}\ncompression.type=lz4\nbootstrap.servers=a:1,b:2\n";
    let expected = load(plain).unwrap();
    assert_eq!((expected.linger, &*expected.client.connection.client_id), (Duration::from_micros(250), "caf\u{e9}"));
    let utf16: Vec<u8> = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        plain.replace('\n', "\r\n"),
        plain.replace('\n', "\r"),
        format!("\u{feff}{plain}"),
        plain.replace('=', " : "),
        plain.replace('=', "\t"),
        plain.replace('\n', " \t\u{a0}\n\n  "),
        plain.replace("a:1,", "a:1,\\\r\n    "),
        plain.replace("all", "ALL").replace("lz4", "LZ4").replace('\u{e9}', r"\u00e9"),
        format!("# From C:\\users\\me \\\n! and more\n{}\\", plain.trim_end()),
    ];
    let latin1_comment = [b"# caf\xe9\n", plain.as_bytes()].concat();
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16, latin1_comment]) {
        assert_eq!(load(&bytes).unwrap().dump(), expected.dump(), "{:?}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn a_dump_reads_back_as_the_same_settings() {
    let text = "cores=2-3,6\nidle.spin.us=7\nidle.policy=spin-then-park\nacks=1\nclient.id=a\\\\b\\nc\n\
        compression.type.a.b=gzip\ncompression.gzip.level=2\npartitioner=fnv1a\nsend.buffer.bytes=4096";
    let settings = load(text).unwrap();
    assert_eq!(
        (&settings.runtime.cores, settings.runtime.idle),
        (&vec![2, 3, 6], Idle::SpinThenPark(Duration::from_micros(7)))
    );
    assert_eq!(settings.policy_of("a.b").compression, Compression::GzipLevel(2));
    assert_eq!((settings.key_hash, settings.keyless), (KeyHash::Fnv1a, Keyless::HashAsEmpty));
    let again = load(settings.dump()).unwrap();
    assert_eq!((again.dump(), &*again.client.connection.client_id), (settings.dump(), "a\\b\nc"));
}

#[test]
fn librdkafkas_names_keep_their_units() {
    let text = "queue.buffering.max.kbytes=4096\nmessage.timeout.ms=0\ntopic.request.required.acks=1\n\
        compression.level=12\ncompression.codec=gzip\nsocket.send.buffer.bytes=0";
    let settings = load(text).unwrap();
    assert_eq!((settings.buffer_memory, settings.acks, settings.runtime.send_buffer), (4 << 20, Acks::Leader, None));
    assert_eq!(settings.compression, Compression::GzipLevel(9));
    assert!(settings.delivery_timeout > Duration::from_secs(24 * 86_400));
}

#[test]
fn a_later_setting_beats_an_earlier_one_under_any_name() {
    let mut properties = read("linger.ms=soon\nbuffer.memory=1000000\nbatch.size=77").unwrap();
    properties.set("queue.buffering.max.ms", 9).set("queue.buffering.max.kbytes", 2048);
    let mut settings = ProducerSettings::new("localhost");
    settings.apply(&properties).unwrap();
    assert_eq!((settings.linger, settings.buffer_memory, settings.batch_size), (Duration::from_millis(9), 2 << 20, 77));
}

#[test]
fn an_error_names_the_line_the_key_and_the_cause() {
    for (line, expected) in [
        ("acks=2", r#"line 3: acks cannot be "2": it must be all, -1, 1 or 0"#),
        ("batch.size=16k", r#"line 3: batch.size cannot be "16k": it must be a whole number of bytes"#),
        ("max.in.flight=0", r#"line 3: max.in.flight cannot be "0": it must be from 1 to"#),
        ("linger.ms=-1", r#"line 3: linger.ms cannot be "-1""#),
        ("linger.ms=nan", r#"line 3: linger.ms cannot be "nan""#),
        ("request.timeout.ms=0", r#"line 3: request.timeout.ms cannot be "0": it must be at least 1 ms"#),
        ("retries=9223372036854775807", "it must be a whole number from 0 to 4294967295"),
        ("batch.size=99999999999999999999", r#""99999999999999999999": it must be from 0 to 2147483647"#),
        ("queue.buffering.max.kbytes=2147483647", r#"line 3: queue.buffering.max.kbytes cannot be "2147483647""#),
        ("acks=all  # safest", "1 or 0; a comment needs a line of its own"),
        ("linger.ms=5 // short", "a comment needs a line of its own"),
        ("bootstrap.servers=a:1 # ours", "a comment needs a line of its own"),
        ("ssl.enabled.protocols=TLSv1.2,TLSv1.3 # both", "a comment needs a line of its own"),
        ("acks=\"all\"", "1 or 0; quotes are part of the value"),
        ("compression.type.t='lz4'", "quotes are part of the value"),
        ("sasl.jaas.config=\"a.PlainLoginModule required username='a';\"", "quotes are part of the value"),
        ("ACKS=all", "line 3: ACKS is not a setting; names are lower case; did you mean acks?"),
        ("sasl.jaas.config = [hidden]", "line 3: sasl.jaas.config: a log shows [hidden] for it"),
        ("test.mock.num.brokers=3", "line 3: test.mock.num.brokers: it is not supported"),
        ("cores=0-99999999999", "line 3: cores cannot be"),
        ("lingr.ms=1", "line 3: lingr.ms is not a setting; did you mean linger.ms?"),
        ("SECURITY_PROTOCOL=SSL", "did you mean security.protocol?"),
        ("producer.security.protocol=SSL", "did you mean security.protocol?"),
        ("compression=lz4", "did you mean compression.type?"),
        ("ssl.crl.location=crl.pem", "line 3: ssl.crl.location: it is not supported"),
        ("ssl.enabled.protocols=TLSv1.1", "it must be a list with TLSv1.2 or TLSv1.3 in it"),
        ("ssl.ca.location=ca.pem", "security.protocol: it is not set"),
        ("transactional.id=t\nacks=1", "transactional.id contradicts acks"),
        ("transactional.id=t\nenable.idempotence=false", "transactional.id contradicts enable.idempotence"),
        ("{\"acks\": 1}", "line 3 is not name=value"),
        (r"ssl.ca.location=C:\users", r"line 3 has a bad \u escape"),
    ] {
        let message = bad_value(format!("# A comment\r\n\r\n{line}"));
        assert!(message.contains(expected), "{line}: {message}");
    }
    assert!(bad_value(b"sasl.password=caf\xe9").contains("line 1 is not UTF-8; save the file in that encoding"));
    assert!(bad_value("#".repeat(2 << 20)).contains("larger than 1 MiB"));
}

#[test]
fn a_huge_name_or_value_is_cut_short() {
    let huge = "x".repeat(1 << 20);
    let mut cases: Vec<_> = table::all().map(|setting| (setting.name.to_owned(), huge.clone())).collect();
    cases.extend(["", "ssl.", "compression.type."].map(|start| (format!("{start}{huge}"), "a".into())));
    let mut refused = 0;
    for (name, value) in cases {
        let mut settings = ProducerSettings::new("localhost");
        if let Err(error) = settings.apply(Properties::new().set(&name, value)).and_then(|()| settings.validate()) {
            assert!(format!("{error} {error:?}").len() < 2000, "{:.40}", name);
            refused += 1;
        }
    }
    assert!(refused > 50, "{refused}");
    assert!(Properties::read(&huge).unwrap_err().to_string().len() < 1000);
    assert!(bad_value(format!("acks={}", "\u{e9}".repeat(1000))).contains("\u{e9}... (2000 bytes)"));
}

#[test]
fn every_time_may_be_javas_for_ever() {
    let times = table::all().filter(|setting| setting.name.ends_with(".ms") && setting.name != "linger.ms");
    for setting in times {
        let settings = load(format!("{}={}", setting.name, i64::MAX)).unwrap();
        let kept = if setting.name == "spool.max.age.ms" { i64::MAX } else { DURATION_MAX.as_millis() as i64 };
        assert_eq!((setting.access.read)(&settings), Some(kept.to_string()), "{}", setting.name);
    }
}

#[test]
fn metadata_is_not_refreshed_in_a_loop() {
    for name in ["metadata.max.age.ms", "topic.metadata.refresh.interval.ms"] {
        assert_eq!(load(format!("{name}=0")).unwrap().client.metadata_max_age, Duration::from_millis(100));
    }
}

/// The tests against Kafka use whole listings, fresh from the clients. These lines are what those lack.
#[test]
fn other_clients_listings_keep_their_meaning() {
    let java = "[2024-01-02 03:04:05,678] INFO ProducerConfig values: \n\
        \tbootstrap.servers = [a:1, b:2]\n\tclient.id = null\n\ttransactional.id = null\n\
        \tpartitioner.class = class org.apache.kafka.clients.producer.RoundRobinPartitioner\n\
        \tssl.enabled.protocols = [TLSv1.2, TLSv1.1, TLSv1]\n\
        \x20(org.apache.kafka.clients.producer.ProducerConfig)\n";
    let settings = load(java).unwrap();
    assert_eq!(settings.client.bootstrap_addresses().unwrap().len(), 2);
    assert_eq!((&*settings.client.connection.client_id, settings.transactional_id), ("null", None));
    assert_eq!(
        (settings.keyless, settings.client.security.tls.versions),
        (Keyless::RoundRobin, vec![TlsVersion::V1_2])
    );

    let librdkafka = "compression.codec = lz4\nsasl.oauthbearer.grant.type = client_credentials\n\
        sasl.oauthbearer.metadata.authentication.type = none\ncompression.codec = inherit";
    assert_eq!(load(librdkafka).unwrap().compression, Compression::Lz4);
}

#[test]
fn a_file_that_java_stored_is_read() {
    let settings =
        load("#caf\\u00E9\n#Tue Dec 29 10:00:00 UTC 2026\nclient.id=caf\\u00E9\\=a\\:b\\#\\!\\ c\n").unwrap();
    assert_eq!(settings.client.connection.client_id, "caf\u{e9}=a:b#! c");
}

#[test]
fn settings_of_other_programs_are_ignored_with_a_remark() {
    let text = "session.timeout.ms=45000\nclient.dns.lookup=use_all_dns_ips\nschema.registry.ssl.key.password=x\n\
        basic.auth.user.info=a:b\nvalue.serializer=X\nshop.currency=EUR";
    let properties = read(text).unwrap();
    let remarks = ProducerSettings::new("localhost").apply_quietly(&properties).unwrap();
    assert_eq!((remarks.unused.len(), remarks.unknown, remarks.librdkafka_name), (5, vec!["shop.currency"], None));
    let error = ProducerSettings::new("localhost").apply(Properties::new().set("shop.currency", "EUR")).unwrap_err();
    assert_eq!(error.to_string(), "shop.currency is not a setting");
}

#[test]
fn librdkafkas_names_draw_a_warning_until_a_partitioner_is_chosen() {
    let mut properties = read("acks=all\nqueue.buffering.max.ms=1").unwrap();
    let remarks = ProducerSettings::new("localhost").apply_quietly(&properties).unwrap();
    assert_eq!(remarks.librdkafka_name, Some("queue.buffering.max.ms"));
    properties.set("partitioner", "murmur2_random");
    assert_eq!(ProducerSettings::new("localhost").apply_quietly(&properties).unwrap(), Remarks::default());
}

#[test]
fn a_jaas_password_arrives_intact() {
    for (options, password) in [
        ("username=alice password=1st=pa$$/word;", "1st=pa$$/word"),
        (r#"username="alice" password="a;b=c 'd'";"#, "a;b=c 'd'"),
        (r#"password = 'a"b' username = 'alice' ;"#, "a\"b"),
        (r#"username="alice" password="a\\"b\\\\c\\101\\t""#, "a\"b\\cA\t"),
        ("\\\n  username=\"alice\" \\\r\n  password=\"x\";", "x"),
    ] {
        let settings = load(with_jaas(options)).unwrap();
        let sasl = settings.client.security.sasl().unwrap();
        assert_eq!((sasl.mechanism, sasl.username.as_deref()), (Some(Mechanism::Plain), Some("alice")));
        assert_eq!(sasl.password.as_ref().unwrap().expose(), password);
    }
}

fn load_jaas_file(bytes: impl AsRef<[u8]>) -> Result<ProducerSettings, ConfigError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let path = file.path().display();
    load(format!("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\njava.security.auth.login.config=file:{path}"))
}

#[test]
fn a_jaas_file_gives_its_kafka_client_section() {
    let file = "// Shared with the broker.\n\
        KafkaServer {\n  a.PlainLoginModule required username=\"admin\" password=\"}\" user_admin=\"x\";\n};\n\
        /* KafkaClient { a.PlainLoginModule required username=\"old\" password=\"old\"; }; **/\n\
        KafkaClient{\n  b.Krb5LoginModule optional useKeyTab=true;\n  a.PlainLoginModule required debug=true\n\
          username=\"alice\" // ours\n  password=\"caf\u{e9}//*;\";\n};\n\
        Client { c.DigestLoginModule required username=\"zk\" password=\"zk\"; };\n";
    let utf16: Vec<u8> = format!("\u{feff}{file}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [file.into(), format!("\u{feff}{file}").replace('\n', "\r\n"), file.replace('\n', "\r")];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let sasl = load_jaas_file(bytes).unwrap().client.security.sasl;
        assert_eq!((sasl.username.as_deref(), sasl.password.unwrap().expose()), (Some("alice"), "caf\u{e9}//*;"));
    }
    for end in (0..file.len()).filter(|&end| file.is_char_boundary(end)) {
        let username = load_jaas_file(&file[..end]).ok().and_then(|settings| settings.client.security.sasl.username);
        assert!(username.is_none_or(|name| name == "alice"), "cut at {end}");
    }
}

#[test]
fn a_jaas_file_of_no_use_says_why() {
    for (file, expected) in [
        (&b"KafkaServer { a.PlainLoginModule required password=hunter2; };"[..], "it has no KafkaClient section"),
        (b"a.PlainLoginModule required password=hunter2;", "it must look like KafkaClient {"),
        (b"KafkaClient { a.PlainLoginModule required password=hunter2;", "it must look like KafkaClient {"),
        (b"KafkaClient { b.LdapLoginModule required; };", "only PlainLoginModule, "),
        (b"KafkaClient { a.PlainLoginModule required password=\"${hunter2}\"; };", "write the value itself"),
        (b"KafkaClient { a.PlainLoginModule required password=\"hunter2\xe9\"; };", "it is not UTF-8"),
    ] {
        let message = load_jaas_file(file).unwrap_err().to_string();
        assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn secrets_are_never_shown() {
    for options in [
        "username=a password=\"hunter2;",
        "username=a password=x hunter2;",
        "username=a password=x hunter2=y;",
        "username=a password=x;hunter2;",
        "username=a password=\u{201c}hunter2\u{201d};",
        "username=a password=\nhunter2",
        "username=a password=x;\nsasl.oauthbearer.extensions=a=hunter2,b",
        "username=a password=x;\nssl.key.location=-----BEGIN hunter2",
    ] {
        let error = load(with_jaas(options)).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
    let secret_names = table::all().map(|setting| setting.name).filter(|name| name.ends_with("password"));
    let mut properties = read(with_jaas("username=a password=hunter2 extension_b=hunter2;")).unwrap();
    for name in secret_names.chain(["ssl.key.pem", "ssl.certificate.pem", "ssl.ca.pem", "basic.auth.user.info"]) {
        properties.set(name, "hunter2");
    }
    let mut settings = ProducerSettings::new("localhost");
    settings.apply(properties.set("security.protocol", "SASL_SSL")).unwrap();
    let shown = format!("{properties:?} {settings:?} {}", settings.dump());
    assert!(shown.contains("sasl.password=[hidden]") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn no_value_makes_a_setting_panic() {
    let parts =
        ["", "-", "1", "0", "9999999999999999999", "e", ".", ",", ":", "=", ";", "\"", "\\", "7", " ", "nan", "\u{e9}"];
    let mut rng = fastrand::Rng::with_seed(6);
    for setting in table::all() {
        for _ in 0..100 {
            let noise: String = (0..rng.usize(..6)).map(|_| parts[rng.usize(..parts.len())]).collect();
            let start = ["", "zstd:", "PlainLoginModule required password="][rng.usize(..3)];
            let mut settings = ProducerSettings::new("localhost");
            match settings.apply(Properties::new().set(setting.name, format!("{start}{noise}"))) {
                Ok(()) => drop((settings.validate(), settings.dump())),
                Err(error) => assert!(error.to_string().starts_with(setting.name), "{error}"),
            }
        }
    }
}

#[cfg(not(feature = "tls"))]
#[test]
fn tls_without_its_feature_is_an_error() {
    assert!(bad_value("security.protocol=SSL").contains("`tls` feature is off"));
}
