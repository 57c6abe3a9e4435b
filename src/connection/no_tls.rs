//! Stands in for `tls.rs` without the `tls` feature. The settings refuse TLS then, so no session ever exists.

use std::any::Any;

use crate::error::Problem;
use crate::machine::{Errand, Io, SocketId};
use crate::security::Keyring;
use crate::wire::Frame;

pub(super) enum Tls {}

impl Tls {
    pub fn errand(_: &Keyring) -> Option<Errand> {
        None
    }

    pub fn start(_: Box<dyn Any + Send>, _: &str) -> Result<Self, Problem> {
        Err(Problem::Tls("kafring's `tls` feature is off".into()))
    }

    pub fn is_unanswered(&self) -> bool {
        match *self {}
    }

    pub fn send(&mut self, _: Frame, _: SocketId, _: &mut Io) {
        match *self {}
    }

    pub fn sent(&mut self, _: SocketId, _: &mut Io) -> bool {
        match *self {}
    }

    pub fn receive(&mut self, _: &[u8], _: impl FnMut(&[u8]), _: SocketId, _: &mut Io) -> Result<(), Problem> {
        match *self {}
    }

    pub fn abandon(self, _: &mut Io) {
        match self {}
    }
}
