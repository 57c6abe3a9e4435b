//! Why a connection or a request failed.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use kafka_protocol::messages::ApiKey;

use crate::protocol::{Address, ErrorCode, Malformed, UnsupportedApi};

#[derive(Clone)]
pub(crate) enum ClientError {
    Connection(Arc<ConnectionError>),
    /// A broker answered with this code.
    Broker(ErrorCode),
}

/// A connection to a broker could not be made, or was lost.
#[derive(Debug)]
pub struct ConnectionError {
    address: String,
    cause: Cause,
    is_permanent: bool,
}

impl ConnectionError {
    pub(crate) fn new(address: &Address, cause: Cause, is_permanent: bool) -> Self {
        Self { address: address.to_string(), cause, is_permanent }
    }

    /// The broker's host and port.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// What sort of thing happened. The message has the particulars.
    pub fn kind(&self) -> ConnectionErrorKind {
        use Cause::*;
        use ConnectionErrorKind as Kind;
        match self.cause {
            Resolve(_) => Kind::Unresolved,
            Connect(_) | SetupTimeout(_) => Kind::Unreachable,
            Lost(_) | Moved => Kind::Lost,
            RequestTimeout(_) | Silent(_) | Throttled | TooManySignIns => Kind::Unanswered,
            OtherCluster { .. } | NotTheSpoolsCluster { .. } => Kind::OtherCluster,
            Handshake(_) | Malformed(_) | Oversized { .. } | ExpectsTls | NoTls | ExpectsSasl { .. } => Kind::Protocol,
            NoSasl | Controller => Kind::Protocol,
            Unsupported(_) => Kind::UnsupportedVersion,
            Tls(_) => Kind::Tls,
            Credentials(_) | Authentication { .. } => Kind::Authentication,
        }
    }

    pub(crate) fn cause(&self) -> &Cause {
        &self.cause
    }

    /// Whether trying again is of no use until someone changes something.
    pub(crate) fn is_permanent(&self) -> bool {
        self.is_permanent
    }
}

impl fmt::Display for ConnectionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "broker {}: {}", self.address, self.cause)
    }
}

impl std::error::Error for ConnectionError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match &self.cause {
            Cause::Resolve(cause) | Cause::Connect(cause) | Cause::Handshake(cause) | Cause::Lost(cause) => Some(cause),
            _ => None,
        }
    }
}

/// The sorts of [`ConnectionError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ConnectionErrorKind {
    /// The host's name has no address.
    Unresolved,
    /// No connection was ready in time, or all were refused.
    Unreachable,
    /// A connection that had worked has ended.
    Lost,
    /// A request was not answered within `request.timeout.ms`, or before the deadline of what it carried.
    Unanswered,
    /// What listens there is not Kafka, is broken, or wants another `security.protocol`.
    Protocol,
    /// The broker is too old.
    UnsupportedVersion,
    /// TLS failed: over a certificate, say.
    Tls,
    /// SASL failed, or there were no credentials for it.
    Authentication,
    /// The broker belongs to another cluster than the one that the producer first reached.
    OtherCluster,
}

/// What happened to a connection.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("cannot resolve the name: {0}")]
    Resolve(io::Error),
    #[error("cannot connect: {0}")]
    Connect(io::Error),
    #[error("it hung up during the handshake: {0}")]
    Handshake(io::Error),
    #[error("the connection was lost: {0}")]
    Lost(io::Error),
    #[error("not connected within socket.connection.setup.timeout.ms ({0:?})")]
    SetupTimeout(Duration),
    #[error("no answer within request.timeout.ms ({0:?})")]
    RequestTimeout(Duration),
    #[error("no answer for {0:.1?}")]
    Silent(Duration),
    #[error("it has asked for a pause, because a quota is used up")]
    Throttled,
    #[error(
        "it is in the cluster {found}, but this client began with {expected}; build a new one, or set metadata.cluster.check.enable=false"
    )]
    OtherCluster { expected: String, found: String },
    #[error(
        "it is in cluster {found}, but the batches in spool.dir are for cluster {expected}; use another directory, or \
         set metadata.cluster.check.enable=false to send them here"
    )]
    NotTheSpoolsCluster { expected: String, found: String },
    #[error("it has moved to another address")]
    Moved,
    #[error("its reply is malformed: {0}")]
    Malformed(&'static str),
    #[error("its reply claims {length} bytes, but the limit is {limit}; is this a Kafka port?")]
    Oversized { length: usize, limit: usize },
    #[error("it speaks no version of {} that kafring speaks; Kafka 2.1 or later is needed", api_name(*_0))]
    Unsupported(i16),
    #[error("TLS failed: {0}")]
    Tls(String),
    #[error("it expects TLS; set security.protocol to SSL or SASL_SSL")]
    ExpectsTls,
    #[error(
        "it keeps hanging up on TLS, so it may not speak TLS on this port; check security.protocol. If it does, it has \
         no cipher suite in common with us, or a key that is not RSA, ECDSA on P-256 or P-384, or Ed25519"
    )]
    NoTls,
    #[error("it expects SASL with one of {offered}; set security.protocol to SASL_SSL or SASL_PLAINTEXT")]
    ExpectsSasl { offered: String },
    #[error("it expects no SASL; set security.protocol to PLAINTEXT or SSL, or use its listener for SASL")]
    NoSasl,
    #[error("it is a KRaft controller, which serves no producers; use the port of a broker's listener")]
    Controller,
    #[error("cannot authenticate: {0}")]
    Credentials(String),
    #[error("too many clients are signing in to it at once")]
    TooManySignIns,
    #[error("authentication with {mechanism} failed: {reason}")]
    Authentication { mechanism: &'static str, reason: String },
}

impl Cause {
    pub fn is_of_security(&self) -> bool {
        use Cause::{Authentication, Credentials, ExpectsSasl, ExpectsTls, NoSasl, NoTls, Tls};
        matches!(
            self,
            Tls(_) | ExpectsTls | NoTls | NoSasl | ExpectsSasl { .. } | Credentials(_) | Authentication { .. }
        )
    }
}

impl From<Malformed> for Cause {
    fn from(Malformed(reason): Malformed) -> Self {
        Self::Malformed(reason)
    }
}

impl From<UnsupportedApi> for Cause {
    fn from(UnsupportedApi(key): UnsupportedApi) -> Self {
        Self::Unsupported(key)
    }
}

fn api_name(key: i16) -> String {
    ApiKey::try_from(key).map_or_else(|()| key.to_string(), |key| format!("{key:?}"))
}
