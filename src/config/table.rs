//! The one table of settings. Parsing, dumps and the manual all come from it; defaults are read from a new
//! `ProducerSettings`.

use super::compound::{self, Servers};
use super::forms::*;
use super::sign_in;
use crate::producer::settings::ProducerSettings;

pub(super) struct Setting {
    pub name: &'static str,
    /// librdkafka's other names for it.
    pub aliases: &'static [&'static str],
    /// Whether Java lacks even its main name.
    pub is_librdkafkas: bool,
    pub access: Access,
    pub meaning: &'static str,
}

/// How a setting's text gets into a `ProducerSettings`, and out again.
pub(super) struct Access {
    pub allowed: fn() -> String,
    pub write: fn(&mut ProducerSettings, &str) -> Result<(), BadValue>,
    /// `None` if it is not set, or if another setting shows its effect.
    pub read: fn(&ProducerSettings) -> Option<String>,
}

pub(super) enum BadValue {
    NotAllowed,
    /// For a value that deserves a reason, or that must not be quoted.
    Because(String),
}

impl From<&str> for BadValue {
    fn from(reason: &str) -> Self {
        Self::Because(reason.into())
    }
}

/// An `Access` made of a form, a function that stores its value and one that fetches it.
macro_rules! access {
    ($form:ty, $store:expr) => {
        access!($form, $store, |_| None)
    };
    ($form:ty, $store:expr, $fetch:expr) => {{
        use super::table::{allowed_for, read_with, write_with};
        Access {
            allowed: || allowed_for::<$form, _>($store),
            write: |settings, text| write_with::<$form, _>(settings, text, $store),
            read: |settings| read_with::<$form, _>(settings, $store, $fetch),
        }
    }};
}
pub(super) use access;

// Each of these takes `store` because that is where the value's type is known.
pub(super) fn allowed_for<F: Form<T>, T>(_store: fn(&mut ProducerSettings, T)) -> String {
    F::allowed()
}

pub(super) fn write_with<F: Form<T>, T>(
    settings: &mut ProducerSettings,
    text: &str,
    store: fn(&mut ProducerSettings, T),
) -> Result<(), BadValue> {
    F::parse(text).map(|value| store(settings, value)).ok_or(F::COMPLAINT.map_or(BadValue::NotAllowed, BadValue::from))
}

pub(super) fn read_with<F: Form<T>, T>(
    settings: &ProducerSettings,
    _store: fn(&mut ProducerSettings, T),
    fetch: fn(&ProducerSettings) -> Option<T>,
) -> Option<String> {
    F::show(&fetch(settings)?)
}

/// The `Access` of a setting that is one field. An optional field may name the method that gives its value in effect.
macro_rules! field {
    ($form:ty, $($path:ident).+) => {
        access!($form, |settings, value| settings.$($path).+ = value, |settings| Some(settings.$($path).+.to_owned()))
    };
    ($form:ty, $($path:ident).+, or $($in_effect:ident).+) => {
        access!($form, |settings, value| settings.$($path).+ = Some(value), |settings| Some(settings.$($in_effect).+()))
    };
}
pub(super) use field;

pub(super) const fn setting(name: &'static str, access: Access, meaning: &'static str) -> Setting {
    Setting { name, aliases: &[], is_librdkafkas: false, access, meaning }
}

pub(super) const fn librdkafka(name: &'static str, access: Access, meaning: &'static str) -> Setting {
    Setting { is_librdkafkas: true, ..setting(name, access, meaning) }
}

impl Setting {
    pub const fn or(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        [self.name].into_iter().chain(self.aliases.iter().copied())
    }
}

pub(super) fn all() -> impl Iterator<Item = &'static Setting> {
    SECTIONS.iter().flat_map(|(_, settings)| *settings)
}

/// kcat writes `topic.` before the settings that librdkafka keeps per topic.
pub(super) fn find(name: &str) -> Option<&'static Setting> {
    let exactly = |name| all().find(|setting| setting.names().any(|known| known == name));
    exactly(name).or_else(|| exactly(name.strip_prefix("topic.")?))
}

pub(super) fn main_name(name: &str) -> &str {
    find(name).map_or(name, |setting| setting.name)
}

#[rustfmt::skip]
pub(super) static SECTIONS: &[(&str, &[Setting])] = &[
    ("Cluster", &[
        setting("bootstrap.servers", field!(Servers, client.bootstrap_servers),
            "The brokers that are asked first for the cluster's layout.").or(&["metadata.broker.list"]),
        setting("client.id", field!(Text, client.connection.client_id),
            "The name by which brokers log this producer and apply quotas."),
        setting("metadata.max.age.ms", field!(Interval, client.metadata_max_age),
            "How often leaders and partition counts are refreshed. Less than 100 counts as 100.").or(&["topic.metadata.refresh.interval.ms"]),
        setting("allow.auto.create.topics", field!(OneOf, client.auto_create_topics),
            "Whether opening a missing topic, or sending to one, lets the cluster create it."),
        setting("metadata.cluster.check.enable", field!(OneOf, client.connection.checks_cluster),
            "Whether a broker is refused if it is in another cluster than the first that was reached."),
        setting("enable.metrics.push", field!(OneOf, client.pushes_metrics),
            "Whether the cluster gets the metrics that its operator has subscribed to (KIP-714)."),
    ]),
    ("Shards (kafring's own)", &[
        setting("shards", field!(Count, runtime.shards, or runtime.shard_count),
            "How many threads send. With `cores`, the default is one for each."),
        setting("cores", field!(Cores, runtime.cores),
            "The cores that shards are pinned to, in turn. Without it nothing is pinned."),
        setting("control.cores", field!(Cores, runtime.control_cores),
            "The cores for the producer's other threads. Without it they keep off the shards' and a pinned caller's."),
        setting("idle.policy", compound::IDLE_POLICY,
            "What a shard does when it has no work."),
        setting("idle.spin.us", compound::IDLE_SPIN,
            "How long `spin_then_park` polls before it sleeps."),
        setting("io.driver", field!(OneOf, runtime.io_driver),
            "How shards reach their sockets. `auto` takes epoll only where io_uring is forbidden."),
        setting("zero.copy.send", field!(OneOf, runtime.zero_copy_send),
            "Whether the kernel sends large requests from the slabs, without copying them. `auto` splices them, and \
             `true` prefers io_uring's own way."),
        setting("connections.per.broker", field!(Count, connections_per_broker),
            "How many connections each shard opens to each leader."),
    ]),
    ("Delivery", &[
        setting("acks", field!(OneOf, acks),
            "Who must have a batch before it counts as delivered.").or(&["request.required.acks"]),
        setting("enable.idempotence", field!(OneOf, idempotence, or is_idempotent),
            "Whether brokers drop repeated batches. Left alone, it yields to a setting that rules it out."),
        setting("max.in.flight.requests.per.connection", field!(Count, client.connection.max_in_flight),
            "Unanswered requests on one connection. Idempotence allows 5.").or(&["max.in.flight"]),
        setting("max.in.flight.requests.per.partition", field!(Count, partition_in_flight, or partition_in_flight_max),
            "kafring's own. Without idempotence the default is 1, and with more a retry can reorder records."),
        setting("retries", field!(Retries, retries),
            "How often a batch is sent again.").or(&["message.send.max.retries"]),
        setting("retry.backoff.ms", field!(Millis, client.retry_backoff.first),
            "The pause before the first retry, 1 at least. It doubles with each."),
        setting("retry.backoff.max.ms", field!(Millis, client.retry_backoff.max),
            "The longest pause before a retry, 20 at least."),
        setting("request.timeout.ms", field!(Millis, client.connection.request_timeout),
            "How long a broker may take to answer, once the bytes of the request have stopped flowing.").or(&["socket.timeout.ms"]),
        setting("delivery.timeout.ms", field!(MillisOrNever, delivery_timeout),
            "How long a record may take, with all waits and retries.").or(&["message.timeout.ms"]),
        setting("record.deadline.ms", field!(Millis, deadline),
            "How long after its send a record may still join a request, or 0 for no deadline (kafring's own)."),
        setting("enable.gapless.guarantee", field!(OneOf, is_gapless),
            "Whether a failed record fails all later ones of its partition, until that is resumed."),
        setting("transactional.id", field!(Optional<Text>, transactional_id),
            "The name under which this producer runs transactions."),
        setting("transaction.timeout.ms", field!(Millis, transaction_timeout),
            "How long a transaction may stay open before the cluster aborts it."),
        setting("transaction.abort.on.refusal", field!(OneOf, aborts_on_refusal),
            "Whether a send that is refused, for any reason, keeps its transaction from committing (kafring's own)."),
        setting("default.api.timeout.ms",
            access!(Millis, |settings, timeout| settings.api_timeout = Some(timeout), |settings| settings.api_timeout),
            "How long opening a topic or a transaction's call waits. Without it: `delivery.timeout.ms`, or \
             `max.block.ms` if that is shorter but above 100."),
    ]),
    ("Batches and memory", &[
        setting("batch.size", field!(Bytes, batch_size),
            "The size at which a batch is full, before compression. A quarter of a shard's memory caps it."),
        setting("linger.ms", field!(Millis, linger),
            "How long a batch waits for more records. Fractions work. A twelfth of `delivery.timeout.ms` caps it.").or(&["queue.buffering.max.ms"]),
        setting("latency.budget.ms", field!(Millis, latency_budget),
            "The p99 from send to acknowledgement by which to choose the linger, or 0 to use `linger.ms` (kafring's own)."),
        setting("max.request.size", field!(Bytes, max_request_size, or request_bytes_max),
            "The largest request, 1 GiB at most. A record must fit both this and its shard's memory.").or(&["message.max.bytes"]),
        setting("buffer.memory", field!(Bytes, buffer_memory),
            "The memory for all batches. It is divided among the shards."),
        setting("buffer.memory.resident", field!(OneOf, is_memory_resident),
            "Whether all of it is backed at start-up. If not, only the part that has been used costs anything."),
        librdkafka("queue.buffering.max.kbytes", field!(Kibibytes, buffer_memory),
            "`buffer.memory` in KiB."),
        setting("max.backlog.bytes", field!(Bytes, max_backlog),
            "How much may queue on a shard for a broker that is answering, before senders are held back; or 0 for no limit (kafring's own)."),
        setting("max.block.ms", field!(Millis, max_block),
            "How long a send waits for memory."),
    ]),
    ("Spool (kafring's own)", &[
        setting("spool.dir", field!(Optional<Directory>, spool.directory),
            "The directory in which batches outlast an outage and the process. One producer can use it at a time."),
        setting("spool.max.bytes", field!(Bytes, spool.limit),
            "The most that the batches in it may take."),
        setting("spool.mode",
            access!(OneOf, |settings, mode| settings.spool.mode = Some(mode), |settings| settings.spool.mode),
            "When batches go there. Without it: `overflow`, which is when the cluster does not keep up."),
        setting("spool.max.age.ms", field!(Age, spool.max_age),
            "How long after its send a spooled record fails, in place of `delivery.timeout.ms`."),
    ]),
    ("Compression", &[
        setting("compression.type", compound::COMPRESSION,
            "The codec.").or(&["compression.codec"]),
        setting("compression.gzip.level", compound::GZIP_LEVEL, "The level of gzip."),
        setting("compression.zstd.level", compound::ZSTD_LEVEL, "The level of zstd."),
        librdkafka("compression.level", compound::ANY_LEVEL, "The level of both."),
    ]),
    ("Partitioning", &[
        librdkafka("partitioner", compound::PARTITIONER,
            "How keys are hashed. `murmur2_random` is Java's way and `consistent_random` librdkafka's."),
        setting("partitioner.keyless", field!(OneOf, keyless),
            "Where records without a key go (kafring's own)."),
        setting("partitioner.class", compound::PARTITIONER_CLASS,
            "Sets the two above as that class would."),
        setting("partitioner.ignore.keys", compound::IGNORE_KEYS,
            "`true` is `partitioner=random`."),
        setting("partitioner.adaptive.partitioning.enable", compound::ADAPTIVE,
            "`false` is `partitioner.keyless=sticky`."),
    ]),
    ("Connections", &[
        setting("socket.connection.setup.timeout.ms", field!(Millis, client.connection.setup_timeout),
            "How long a connection may take to get ready, TLS and SASL included."),
        setting("connections.max.idle.ms", field!(MillisOrNever, client.connection.max_idle),
            "How long an unused connection stays open."),
        setting("reconnect.backoff.ms", field!(Millis, client.connection.reconnect_backoff.first),
            "The pause after a connection fails, 1 at least. It doubles with each failure."),
        setting("reconnect.backoff.max.ms", field!(Millis, client.connection.reconnect_backoff.max),
            "The longest pause before connecting again, 20 at least."),
        setting("send.buffer.bytes", field!(SocketBuffer, runtime.send_buffer),
            "Each socket's send buffer.").or(&["socket.send.buffer.bytes"]),
        setting("receive.buffer.bytes", field!(SocketBuffer, runtime.receive_buffer),
            "Each socket's receive buffer.").or(&["socket.receive.buffer.bytes"]),
        setting("security.protocol",
            access!(OneOf, |settings, protocol| settings.client.security.protocol = Some(protocol),
                |settings| Some(settings.client.security.protocol.unwrap_or_default())),
            "Whether connections use TLS, SASL or both."),
    ]),
    ("TLS", &[
        setting("ssl.truststore.location", field!(Optional<FilePath>, client.security.tls.trust),
            "The certificates to trust, as PEM, PKCS#12 or JKS. Without any, the system's are trusted."),
        librdkafka("ssl.ca.location", compound::CA_LOCATION,
            "The same. It may also be a directory, or `probe` for the system's."),
        setting("ssl.truststore.certificates", field!(Optional<InlinePem>, client.security.tls.trust),
            "The certificates to trust, inline.").or(&["ssl.ca.pem"]),
        setting("ssl.truststore.password", field!(Optional<Password>, client.security.tls.trust_password),
            "The trust store's password."),
        setting("ssl.truststore.type", compound::STORE_TYPE,
            "Not needed: the file's content tells."),
        setting("ssl.keystore.location", compound::KEY_STORE,
            "One file with the client's certificate chain and key, as PEM, PKCS#12 or JKS."),
        setting("ssl.keystore.password", field!(Optional<Password>, client.security.tls.store_password),
            "The key store's password."),
        setting("ssl.keystore.type", compound::STORE_TYPE,
            "Not needed: the file's content tells."),
        librdkafka("ssl.certificate.location", field!(Optional<FilePath>, client.security.tls.certificate),
            "The file with the client's certificate chain."),
        librdkafka("ssl.key.location", field!(Optional<FilePath>, client.security.tls.key),
            "The file with the client's key."),
        setting("ssl.keystore.certificate.chain", field!(Optional<InlinePem>, client.security.tls.certificate),
            "The client's certificate chain, inline.").or(&["ssl.certificate.pem"]),
        setting("ssl.keystore.key", field!(Optional<InlinePem>, client.security.tls.key),
            "The client's key, inline.").or(&["ssl.key.pem"]),
        setting("ssl.key.password", field!(Optional<Password>, client.security.tls.key_password),
            "The password of an encrypted key."),
        setting("ssl.endpoint.identification.algorithm", field!(HostNameCheck, client.security.tls.verify_host_name),
            "Whether a broker's certificate must name its host."),
        librdkafka("enable.ssl.certificate.verification", field!(OneOf, client.security.tls.verify_certificate),
            "`false` trusts every certificate, so that anyone can pose as a broker."),
        setting("ssl.enabled.protocols", field!(TlsVersions, client.security.tls.versions),
            "The versions to offer. Older ones never are."),
        setting("ssl.protocol", field!(OneOf, client.security.tls.version_max),
            "The newest version to offer."),
        setting("ssl.cipher.suites", field!(Names, client.security.tls.cipher_suites),
            "Limits the suites to offer: IANA's names, or a list in OpenSSL's form."),
    ]),
    ("SASL", sign_in::SASL),
    ("Tokens", sign_in::TOKENS),
    ("Kerberos", sign_in::KERBEROS),
];
