//! Status codes, each thread's last error, and the guard that keeps panics from C.

use std::any::Any;
use std::cell::{OnceCell, RefCell};
use std::ffi::{CString, c_char};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use kafring::{ConfigError, Error, Health, Recovery, SendError};

use self::kafring_recovery_t::*;
use self::kafring_status_t::*;
use crate::handle::Kind;

/// How a call ended. The numbers stay, and more may come.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum kafring_status_t {
    KAFRING_OK = 0,
    /// No memory is free for this record now. Some will be when a batch gets its outcome.
    KAFRING_ERR_BUFFER_FULL = 1,
    /// The handle is null, has been freed, or is of another type.
    KAFRING_ERR_HANDLE = 2,
    /// The producer or the topic has been closed, or the transaction has ended.
    KAFRING_ERR_CLOSED = 3,
    /// A pointer is null, a string is not UTF-8, or a number or a struct's field is out of range.
    KAFRING_ERR_ARGUMENT = 4,
    /// The call cannot work as it was made, whatever the cluster does.
    KAFRING_ERR_MISUSE = 5,
    /// A setting is malformed, out of range, or contradicts another.
    KAFRING_ERR_CONFIG = 6,
    /// The operating system refused something that the producer needs.
    KAFRING_ERR_SYSTEM = 7,
    /// Kafka does not allow this name.
    KAFRING_ERR_INVALID_TOPIC = 8,
    /// The topic has no such partition.
    KAFRING_ERR_INVALID_PARTITION = 9,
    /// The record could never be sent with these settings.
    KAFRING_ERR_RECORD_TOO_LARGE = 10,
    /// An encoder failed, or said that it wrote more than it had room for.
    KAFRING_ERR_ENCODE = 11,
    /// A broker answered with an error.
    KAFRING_ERR_BROKER = 12,
    /// A connection could not be made, or was lost.
    KAFRING_ERR_CONNECTION = 13,
    /// A timeout passed.
    KAFRING_ERR_TIMED_OUT = 14,
    /// Some of the records that a flush or a close waited for were not delivered.
    KAFRING_ERR_UNDELIVERED = 15,
    /// A transaction could not begin, go on or end. The error's `recovery` says what to do.
    KAFRING_ERR_TRANSACTION = 16,
    /// The record was given up because its transaction was aborted.
    KAFRING_ERR_TRANSACTION_ABORTED = 17,
    /// A call that waits was made where it would hold up the very work that it waits for.
    KAFRING_ERR_WOULD_DEADLOCK = 18,
    /// The producer was made before a fork, and this is the child.
    KAFRING_ERR_FORKED = 19,
    /// A fault in kafring itself, or a cause that has no code of its own.
    KAFRING_ERR_INTERNAL = 20,
    /// A shard or a thread of the producer ended before its work did.
    KAFRING_ERR_CRASHED = 21,
    /// The record's deadline has passed.
    KAFRING_ERR_EXPIRED = 22,
    /// An earlier record of a gapless partition has failed. See kafring_topic_resume.
    KAFRING_ERR_PARTITION_STOPPED = 23,
    /// Records with tokens are refused until some of the outcomes that wait have been polled.
    KAFRING_ERR_OUTCOMES_FULL = 24,
    /// Some brokers or partitions cannot be written to. The message has a line for each.
    KAFRING_ERR_UNHEALTHY = 25,
    /// No outcome waits. That is no failure, so kafring_last_error does not change.
    KAFRING_NO_OUTCOME = 26,
    /// The spool is in use, full or damaged, or its disk has failed.
    KAFRING_ERR_SPOOL = 27,
    /// The producer has closed, and left records in its spool for the next start.
    KAFRING_ERR_SPOOLED = 28,
}

/// What to do after KAFRING_ERR_TRANSACTION.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum kafring_recovery_t {
    /// The error is not a transaction's.
    KAFRING_RECOVERY_NONE = 0,
    /// Nothing was committed. Begin again.
    KAFRING_RECOVERY_RETRY = 1,
    /// This transaction will never commit. Abort it, and send its records again in a new one.
    KAFRING_RECOVERY_ABORT = 2,
    /// This producer can commit nothing more, as a rule because a newer one has its transactional.id. Close it.
    KAFRING_RECOVERY_GIVE_UP = 3,
    /// The commit may have taken effect, so do not send its records again. See kafring_producer_last_commit.
    KAFRING_RECOVERY_OUTCOME_UNKNOWN = 4,
}

/// Why a call or a record failed. The library owns it.
#[repr(C)]
pub struct kafring_error_t {
    size: usize,
    status: kafring_status_t,
    recovery: kafring_recovery_t,
    /// The code of Kafka's protocol behind it, or 0.
    kafka_code: i32,
    /// Names the cause, and the setting if there is one to change. Never null.
    message: *const c_char,
}

pub(crate) enum Failure {
    Kafring(Error),
    Handle(Kind),
    /// Its name, and what is wrong with it.
    Argument(&'static str, &'static str),
    Misuse(&'static str),
    TransactionEnded,
    Unhealthy(Box<Health>),
    Panic(String),
}

impl Failure {
    fn status(&self) -> kafring_status_t {
        match self {
            Self::Kafring(error) => status_of(error),
            Self::Handle(_) => KAFRING_ERR_HANDLE,
            Self::Argument(..) => KAFRING_ERR_ARGUMENT,
            Self::Misuse(_) => KAFRING_ERR_MISUSE,
            Self::TransactionEnded => KAFRING_ERR_CLOSED,
            Self::Unhealthy(_) => KAFRING_ERR_UNHEALTHY,
            Self::Panic(_) => KAFRING_ERR_INTERNAL,
        }
    }
}

pub(crate) fn status_of(error: &Error) -> kafring_status_t {
    match error {
        Error::BufferFull { .. } => KAFRING_ERR_BUFFER_FULL,
        Error::Closed | Error::TopicClosed => KAFRING_ERR_CLOSED,
        Error::Expired { .. } => KAFRING_ERR_EXPIRED,
        Error::PartitionStopped { .. } => KAFRING_ERR_PARTITION_STOPPED,
        Error::OutcomesFull => KAFRING_ERR_OUTCOMES_FULL,
        Error::InvalidTimestamp { .. } => KAFRING_ERR_ARGUMENT,
        Error::Misuse(_) => KAFRING_ERR_MISUSE,
        Error::Config(_) | Error::CoreUnavailable { .. } => KAFRING_ERR_CONFIG,
        Error::System { .. } => KAFRING_ERR_SYSTEM,
        Error::InvalidTopic { .. } => KAFRING_ERR_INVALID_TOPIC,
        Error::InvalidPartition { .. } => KAFRING_ERR_INVALID_PARTITION,
        Error::RecordTooLarge { .. } => KAFRING_ERR_RECORD_TOO_LARGE,
        Error::Serialize { .. } => KAFRING_ERR_ENCODE,
        Error::Broker { .. } => KAFRING_ERR_BROKER,
        Error::Connection(_) => KAFRING_ERR_CONNECTION,
        Error::TimedOut { .. } => KAFRING_ERR_TIMED_OUT,
        Error::Delivery(error) => status_of(error.cause()),
        Error::Undelivered { .. } => KAFRING_ERR_UNDELIVERED,
        Error::Transaction { .. } => KAFRING_ERR_TRANSACTION,
        Error::TransactionAborted => KAFRING_ERR_TRANSACTION_ABORTED,
        Error::WouldDeadlock => KAFRING_ERR_WOULD_DEADLOCK,
        Error::Forked => KAFRING_ERR_FORKED,
        Error::Crashed => KAFRING_ERR_CRASHED,
        Error::Spool(_) => KAFRING_ERR_SPOOL,
        Error::Spooled => KAFRING_ERR_SPOOLED,
        _ => KAFRING_ERR_INTERNAL,
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kafring(error) => error.fmt(f),
            Self::Handle(kind) => {
                let kind = format!("{kind:?}").to_lowercase();
                write!(f, "the {kind} handle is null, has been freed, or is of another type")
            }
            Self::Argument(name, problem) => write!(f, "{name} {problem}"),
            Self::Misuse(reason) => f.write_str(reason),
            Self::TransactionEnded => f.write_str("the transaction has been committed or aborted"),
            Self::Unhealthy(health) => health.fmt(f),
            Self::Panic(message) => write!(f, "a fault in kafring: {message}"),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Kafring(error)
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::Kafring(error.into())
    }
}

impl<R> From<SendError<R>> for Failure {
    #[inline(always)]
    fn from(refused: SendError<R>) -> Self {
        Self::Kafring(refused.error)
    }
}

/// A failure in C's form.
pub(crate) struct Described {
    pub error: kafring_error_t,
    _message: CString,
}

impl Described {
    pub fn new(failure: &Failure) -> Self {
        let cause = if let Failure::Kafring(error) = failure { Some(error) } else { None };
        let recovery = match cause.and_then(Error::recovery) {
            None => KAFRING_RECOVERY_NONE,
            Some(Recovery::Retry) => KAFRING_RECOVERY_RETRY,
            Some(Recovery::Abort) => KAFRING_RECOVERY_ABORT,
            Some(Recovery::OutcomeUnknown) => KAFRING_RECOVERY_OUTCOME_UNKNOWN,
            Some(_) => KAFRING_RECOVERY_GIVE_UP,
        };
        let kafka_code = cause.and_then(Error::code).map_or(0, |code| code.number().into());
        let (size, status, message) = (size_of::<kafring_error_t>(), failure.status(), to_c(&failure.to_string()));
        Self {
            error: kafring_error_t { size, status, recovery, kafka_code, message: message.as_ptr() },
            _message: message,
        }
    }
}

/// A zero in a broker's or a user's text would cut it short.
pub(crate) fn to_c(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

thread_local! {
    /// It is put into words only when C asks, so that a refused send allocates nothing.
    static LAST: RefCell<Option<(Failure, OnceCell<Described>)>> = const { RefCell::new(None) };
}

/// Every exported function that can fail or panic runs in this.
#[inline(always)]
pub(crate) fn guard(call: impl FnOnce() -> Result<(), Failure>) -> kafring_status_t {
    let call = || call().map_or_else(remember, |()| KAFRING_OK);
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(remember_panic)
}

#[cold]
#[inline(never)]
fn remember(failure: Failure) -> kafring_status_t {
    let status = failure.status();
    // A destructor of C++ may call after this thread's own have run.
    let _ = LAST.try_with(|last| last.replace(Some((failure, OnceCell::new()))));
    status
}

#[cold]
fn remember_panic(panic: Box<dyn Any + Send>) -> kafring_status_t {
    let message = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
    remember(Failure::Panic(message.unwrap_or("a panic").into()))
}

/// Why the last call that failed on this thread did so. It holds until the next one fails here, and is never null:
/// before any failure, its status is KAFRING_OK.
#[unsafe(no_mangle)]
pub extern "C" fn kafring_last_error() -> *const kafring_error_t {
    const NONE: &kafring_error_t = &kafring_error_t {
        size: size_of::<kafring_error_t>(),
        status: KAFRING_OK,
        recovery: KAFRING_RECOVERY_NONE,
        kafka_code: 0,
        message: c"no error is recorded on this thread".as_ptr(),
    };
    let describe = |last: &RefCell<Option<(Failure, OnceCell<Described>)>>| {
        let last = last.borrow();
        last.as_ref().map(|(failure, described)| &raw const described.get_or_init(|| Described::new(failure)).error)
    };
    catch_unwind(|| LAST.try_with(describe).ok().flatten()).ok().flatten().unwrap_or(NONE)
}

/// The library's release, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn kafring_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[cfg(test)]
#[test]
fn a_panic_becomes_a_status_with_its_message() {
    assert_eq!(guard(|| panic!("slab {} is\0gone", 7)), KAFRING_ERR_INTERNAL);
    // SAFETY: both hold until the next failure on this thread.
    let message = unsafe { crate::argument::text((*kafring_last_error()).message, "the message") };
    assert_eq!(message.ok(), Some("a fault in kafring: slab 7 is\\0gone"));
}
