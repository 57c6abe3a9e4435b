//! The one table of brokers' error codes: each one's name, its remedy, and whether the batch may have been written.

use std::fmt;

/// An error code of the Kafka protocol.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ErrorCode(pub(crate) i16);

/// What to do about a batch that was answered with an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Remedy {
    Retry,
    /// Retry, and ask who the leader is.
    Reroute,
    /// Retry in smaller pieces.
    Split,
    /// Fail the records that the broker names, and retry the rest.
    DropInvalidRecords,
    /// The leader's idea of our sequence differs from ours.
    Resequence,
    /// An earlier attempt was written.
    AlreadyDelivered,
    Fail,
}

const NO: bool = false;
const MAYBE: bool = true;

macro_rules! codes {
    ($($number:literal $name:ident $remedy:ident $written:ident,)*) => {
        impl ErrorCode {
            $(
                #[doc = concat!("Code ", $number, ".")]
                pub const $name: Self = Self($number);
            )*

            fn row(self) -> Option<(&'static str, Remedy, bool)> {
                match self.0 {
                    $($number => Some((stringify!($name), Remedy::$remedy, $written)),)*
                    _ => None,
                }
            }
        }
    };
}

// A leader can lose its place, its disk or its topic while it waits for replicas, so those errors say "maybe".
codes! {
     -1 UNKNOWN_SERVER_ERROR                  Fail             MAYBE,
      2 CORRUPT_MESSAGE                       Retry            NO,
      3 UNKNOWN_TOPIC_OR_PARTITION            Reroute          MAYBE,
      5 LEADER_NOT_AVAILABLE                  Reroute          MAYBE,
      6 NOT_LEADER_OR_FOLLOWER                Reroute          MAYBE,
      7 REQUEST_TIMED_OUT                     Retry            MAYBE,
      9 REPLICA_NOT_AVAILABLE                 Reroute          MAYBE,
     10 MESSAGE_TOO_LARGE                     Split            NO,
     13 NETWORK_EXCEPTION                     Reroute          MAYBE,
     14 COORDINATOR_LOAD_IN_PROGRESS          Retry            NO,
     15 COORDINATOR_NOT_AVAILABLE             Retry            NO,
     16 NOT_COORDINATOR                       Retry            NO,
     17 INVALID_TOPIC_EXCEPTION               Fail             NO,
     18 RECORD_LIST_TOO_LARGE                 Split            NO,
     19 NOT_ENOUGH_REPLICAS                   Retry            NO,
     20 NOT_ENOUGH_REPLICAS_AFTER_APPEND      Retry            MAYBE,
     21 INVALID_REQUIRED_ACKS                 Fail             NO,
     22 ILLEGAL_GENERATION                    Fail             NO,
     24 INVALID_GROUP_ID                      Fail             NO,
     25 UNKNOWN_MEMBER_ID                     Fail             NO,
     27 REBALANCE_IN_PROGRESS                 Fail             NO,
     29 TOPIC_AUTHORIZATION_FAILED            Fail             NO,
     30 GROUP_AUTHORIZATION_FAILED            Fail             NO,
     31 CLUSTER_AUTHORIZATION_FAILED          Fail             NO,
     32 INVALID_TIMESTAMP                     DropInvalidRecords     NO,
     33 UNSUPPORTED_SASL_MECHANISM            Fail             NO,
     34 ILLEGAL_SASL_STATE                    Fail             NO,
     35 UNSUPPORTED_VERSION                   Fail             NO,
     43 UNSUPPORTED_FOR_MESSAGE_FORMAT        Fail             NO,
     45 OUT_OF_ORDER_SEQUENCE_NUMBER          Resequence       NO,
     46 DUPLICATE_SEQUENCE_NUMBER             AlreadyDelivered MAYBE,
     47 INVALID_PRODUCER_EPOCH                Fail             NO,
     48 INVALID_TXN_STATE                     Fail             NO,
     49 INVALID_PRODUCER_ID_MAPPING           Fail             NO,
     50 INVALID_TRANSACTION_TIMEOUT           Fail             NO,
     51 CONCURRENT_TRANSACTIONS               Retry            NO,
     53 TRANSACTIONAL_ID_AUTHORIZATION_FAILED Fail             NO,
     55 OPERATION_NOT_ATTEMPTED               Fail             NO,
     56 KAFKA_STORAGE_ERROR                   Reroute          MAYBE,
     58 SASL_AUTHENTICATION_FAILED            Fail             NO,
     59 UNKNOWN_PRODUCER_ID                   Resequence       NO,
     69 GROUP_ID_NOT_FOUND                    Fail             NO,
     72 LISTENER_NOT_FOUND                    Reroute          MAYBE,
     74 FENCED_LEADER_EPOCH                   Reroute          MAYBE,
     75 UNKNOWN_LEADER_EPOCH                  Reroute          MAYBE,
     76 UNSUPPORTED_COMPRESSION_TYPE          Fail             NO,
     82 FENCED_INSTANCE_ID                    Fail             NO,
     87 INVALID_RECORD                        DropInvalidRecords     NO,
     89 THROTTLING_QUOTA_EXCEEDED             Retry            MAYBE,
     90 PRODUCER_FENCED                       Fail             NO,
    100 UNKNOWN_TOPIC_ID                      Reroute          MAYBE,
    103 INCONSISTENT_TOPIC_ID                 Reroute          MAYBE,
    113 STALE_MEMBER_EPOCH                    Fail             NO,
    120 TRANSACTION_ABORTABLE                 Fail             NO,
    129 REBOOTSTRAP_REQUIRED                  Reroute          MAYBE,
}

impl ErrorCode {
    /// The number that the broker sent.
    pub const fn number(self) -> i16 {
        self.0
    }

    /// `None` for 0, which means success.
    pub(crate) fn new(number: i16) -> Option<Self> {
        (number != 0).then_some(Self(number))
    }

    pub(crate) fn remedy(self) -> Remedy {
        self.row().map_or(Remedy::Fail, |(_, remedy, _)| remedy)
    }

    pub(crate) fn is_retriable(self) -> bool {
        matches!(self.remedy(), Remedy::Retry | Remedy::Reroute)
    }

    /// Of the attempt that got this answer only.
    pub(crate) fn may_have_written(self) -> bool {
        self.row().is_none_or(|(_, _, written)| written)
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.row() {
            Some((name, ..)) => f.write_str(name),
            None => write!(f, "error {}", self.0),
        }
    }
}

impl fmt::Debug for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
