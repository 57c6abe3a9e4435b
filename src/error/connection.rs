//! Why a connection failed.

use std::io;
use std::time::Duration;

use kafka_protocol::messages::ApiKey;

use crate::config::Address;

/// Room for the metadata of about 200,000 partitions. Memory is taken as bytes arrive, not as they are announced.
pub(crate) const REPLY_BYTES_MAX: usize = 16 << 20;

/// A connection to a broker could not be made, or was lost.
#[derive(Debug, thiserror::Error)]
#[error("broker {address}: {problem}")]
pub struct ConnectionError {
    address: String,
    problem: Problem,
    is_lasting: bool,
}

impl ConnectionError {
    pub(crate) fn new(address: &Address, problem: Problem, is_lasting: bool) -> Self {
        Self { address: address.to_string(), problem, is_lasting }
    }

    /// The broker's host and port.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// What sort of thing happened. The message has the particulars.
    pub fn kind(&self) -> ConnectionErrorKind {
        use ConnectionErrorKind as Kind;
        use Problem::*;
        match self.problem {
            Resolve(_) => Kind::Unresolved,
            Connect(_) | SetupTimeout(_) => Kind::Unreachable,
            Lost(_) | Moved => Kind::Lost,
            RequestTimeout(_) => Kind::Unanswered,
            Handshake(_) | Malformed(_) | Oversized(_) | ExpectsTls | NoTls | ExpectsSasl { .. } => Kind::Protocol,
            Unsupported { .. } => Kind::UnsupportedVersion,
            Tls(_) => Kind::Tls,
            Credentials(_) | Authentication { .. } => Kind::Authentication,
        }
    }

    pub(crate) fn problem(&self) -> &Problem {
        &self.problem
    }

    /// Whether trying again is of no use until someone changes something.
    pub(crate) fn is_lasting(&self) -> bool {
        self.is_lasting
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
    /// A request was not answered within `request.timeout.ms`.
    Unanswered,
    /// What listens there is not Kafka, is broken, or wants another `security.protocol`.
    Protocol,
    /// The broker is too old.
    UnsupportedVersion,
    /// TLS failed: over a certificate, say.
    Tls,
    /// SASL failed, or there were no credentials for it.
    Authentication,
}

/// What is wrong with a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Malformed(pub &'static str);

/// What happened to a connection.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    /// The host's name has no address.
    #[error("cannot resolve the name: {0}")]
    Resolve(io::Error),
    /// None of the host's addresses accepted a connection.
    #[error("cannot connect: {0}")]
    Connect(io::Error),
    /// The connection ended before it was ready.
    #[error("it hung up during the handshake: {0}")]
    Handshake(io::Error),
    /// The connection ended while in use.
    #[error("the connection was lost: {0}")]
    Lost(io::Error),
    /// The connection was not ready in time.
    #[error("not connected within socket.connection.setup.timeout.ms ({0:?})")]
    SetupTimeout(Duration),
    /// A request was not answered in time.
    #[error("no answer within request.timeout.ms ({0:?})")]
    RequestTimeout(Duration),
    /// The broker is no longer at this address.
    #[error("it has moved to another address")]
    Moved,
    /// A reply does not follow the protocol.
    #[error("its reply is malformed: {0}")]
    Malformed(&'static str),
    /// A reply claims this many bytes, which is over the limit.
    #[error("its reply claims {0} bytes, but the limit is {REPLY_BYTES_MAX}; is this a Kafka port?")]
    Oversized(usize),
    /// The broker speaks no version of a request that kafring speaks.
    #[error("it speaks no version of {} that kafring speaks; Kafka 2.1 or later is needed", api_name(*api_key))]
    Unsupported {
        /// The request's key.
        api_key: i16,
    },
    /// TLS failed: over a certificate, say. The text names the cause.
    #[error("TLS failed: {0}")]
    Tls(String),
    /// The listener answered plaintext with TLS.
    #[error("it expects TLS; set security.protocol to SSL or SASL_SSL")]
    ExpectsTls,
    /// The listener has hung up on TLS several times in a row, without a word.
    #[error("it keeps hanging up on TLS, so it may not speak TLS on this port; check security.protocol")]
    NoTls,
    /// The listener wants SASL, and the settings have none.
    #[error("it expects SASL with one of {offered}; set security.protocol to SASL_SSL or SASL_PLAINTEXT")]
    ExpectsSasl {
        /// Its mechanisms, separated by commas.
        offered: String,
    },
    /// There is nothing to authenticate with, because the token provider has failed, say.
    #[error("cannot authenticate: {0}")]
    Credentials(String),
    /// The broker refused the credentials, or could not prove that it knows them.
    #[error("authentication with {mechanism} failed: {reason}")]
    Authentication {
        /// The SASL mechanism.
        mechanism: &'static str,
        /// Why, in the broker's words if it gave any.
        reason: String,
    },
}

impl Problem {
    pub fn is_of_security(&self) -> bool {
        use Problem::{Authentication, Credentials, ExpectsSasl, ExpectsTls, NoTls, Tls};
        matches!(self, Tls(_) | ExpectsTls | NoTls | ExpectsSasl { .. } | Credentials(_) | Authentication { .. })
    }
}

impl From<Malformed> for Problem {
    fn from(Malformed(reason): Malformed) -> Self {
        Self::Malformed(reason)
    }
}

fn api_name(key: i16) -> String {
    ApiKey::try_from(key).map_or_else(|()| key.to_string(), |key| format!("{key:?}"))
}
