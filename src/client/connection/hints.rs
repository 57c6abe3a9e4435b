//! What a listener's hang-ups suggest about it. This outlives a socket, and steers the next attempt.

use std::io;

use crate::client::Cause;
use crate::protocol::Versions;

/// A plaintext listener just hangs up on TLS, but so does a proxy whose broker is away for a moment.
pub(in crate::client) const UNANSWERED_HELLOS_MAX: u32 = 5;

#[derive(Default)]
pub(super) struct ListenerHints {
    unanswered_hellos: u32,
    /// It may hang up on a version of ApiVersions that it does not know.
    wants_oldest_versions: bool,
    /// Whether the broker has answered a request on this socket, other than those that come before SASL.
    pub has_served: bool,
    /// It hung up on the first of them, as a SASL listener does. The next socket asks whether it is one.
    may_expect_sasl: bool,
}

impl ListenerHints {
    pub fn version_to_open_with(&self) -> i16 {
        if self.wants_oldest_versions { 0 } else { Versions::FIRST_TRY }
    }

    /// Starts afresh once the broker has listed its versions. Returns whether to ask if it expects SASL.
    pub fn note_versions(&mut self, versions: &Versions) -> bool {
        let wants_oldest_versions = self.wants_oldest_versions && !versions.has_first_try();
        std::mem::replace(self, Self { wants_oldest_versions, ..Self::default() }).may_expect_sasl
    }

    pub fn explain_loss(&mut self, was_asked: bool, cause: io::Error) -> Cause {
        self.may_expect_sasl = !self.has_served && was_asked;
        Cause::Lost(cause)
    }

    pub fn explain_handshake(&mut self, is_hello_unanswered: bool, is_negotiating: bool, cause: io::Error) -> Cause {
        self.unanswered_hellos = if is_hello_unanswered { self.unanswered_hellos.saturating_add(1) } else { 0 };
        // If it hangs up on both versions, the version is not why.
        self.wants_oldest_versions ^= is_negotiating && !is_hello_unanswered;
        if self.unanswered_hellos >= UNANSWERED_HELLOS_MAX { Cause::NoTls } else { Cause::Handshake(cause) }
    }
}
