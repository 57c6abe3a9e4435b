//! Runs a short-lived state machine on the caller's thread.

use std::sync::Arc;

use super::epoll::Epoll;
use super::event_loop::EventLoop;
use super::{Bell, Errands};
use crate::config::Config;
use crate::error::Error;
use crate::machine::Machine;

pub(crate) fn run_to_end(machine: &mut impl Machine, config: Arc<Config>) -> Result<(), Error> {
    let bell = Bell::new()?;
    let driver = Epoll::new(&bell.eventfd).map_err(Error::system("make an epoll instance"))?;
    let errands = Errands::new(&bell);
    EventLoop::new(Box::new(driver), bell, errands, config)
        .run_to_end(machine)
        .map_err(Error::system("wait for the sockets"))
}
