//! Stands in for `tls.rs` without the `tls` feature. The settings refuse TLS then, so no session ever exists.

use std::any::Any;

use crate::client::Cause;
use crate::client::security::Credentials;
use crate::runtime::{BlockingTask, Frame, Io, SocketId};

pub(super) enum TlsSession {}

impl TlsSession {
    pub fn load_certificates(_: &Credentials) -> Option<BlockingTask> {
        None
    }

    pub fn start(_: Box<dyn Any + Send>, _: &str) -> Result<Self, Cause> {
        Err(Cause::Tls("kafring's `tls` feature is off".into()))
    }

    pub fn is_unanswered(&self) -> bool {
        match *self {}
    }

    pub fn is_worn_out(&self) -> bool {
        match *self {}
    }

    pub fn send(&mut self, _: Frame, _: SocketId, _: &mut Io) {
        match *self {}
    }

    pub fn sent(&mut self, _: SocketId, _: &mut Io) -> bool {
        match *self {}
    }

    pub fn receive(&mut self, _: &[u8], _: impl FnMut(&[u8]), _: SocketId, _: &mut Io) -> Result<(), Cause> {
        match *self {}
    }

    pub fn abandon(self, _: &mut Io) {
        match self {}
    }
}
