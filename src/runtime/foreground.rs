//! Runs a short-lived state machine on the caller's thread.

use std::sync::Arc;

use super::epoll::Epoll;
use super::event_loop::EventLoop;
use super::{Bell, Errands};
use crate::config::{Config, Idle};
use crate::error::Error;
use crate::machine::Machine;

pub(crate) fn run_to_end(machine: &mut impl Machine, config: Arc<Config>) -> Result<(), Error> {
    let bell = Bell::new()?;
    let driver = Epoll::new(&bell.eventfd).map_err(Error::system("make an epoll instance"))?;
    let errands = Errands::new(&bell);
    let mut event_loop = EventLoop::new(Box::new(driver), bell, errands.clone(), config);
    while let Some(rest) = event_loop.turn(machine) {
        errands.start_posted();
        event_loop.rest(rest, Idle::Park).map_err(Error::system("wait for the sockets"))?;
    }
    Ok(())
}
