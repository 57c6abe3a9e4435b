//! How soon a reply reaches an event loop or an executor that is not ours.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use super::UringDriver;
use crate::runtime::driver::{Driver, new_socket, progress_of};
use crate::runtime::eventfd::EventFd;
use crate::runtime::{Event, Io, RuntimeSettings, SocketId};

const ID: SocketId = SocketId { connection: 0, attempt: 0 };

fn is_readable(descriptor: impl AsFd) -> bool {
    poll(&mut [PollFd::new(&descriptor, PollFlags::IN)], Some(&Default::default())).unwrap() == 1
}

/// Leaves a receive waiting in the ring, and gives the other end.
fn connect(driver: &mut UringDriver) -> TcpStream {
    let (listener, mut is_connected) = (TcpListener::bind("127.0.0.1:0").unwrap(), false);
    let address = listener.local_addr().unwrap();
    driver.connect(ID, new_socket(address, &Default::default()).unwrap(), address).unwrap();
    while !is_connected {
        driver.wait(Some(Duration::from_millis(10))).unwrap();
        driver.dispatch(&mut Io::default(), &mut |_, event, _| is_connected = matches!(event, Event::Connected));
    }
    driver.wait(Some(Duration::ZERO)).unwrap();
    // So that no late signal of the connect passes for that of a byte.
    std::thread::sleep(Duration::from_millis(100));
    listener.accept().unwrap().0
}

/// Returns once the driver's socket has the byte, and has told its waiters.
fn send_byte(theirs: &mut TcpStream, driver: &UringDriver) {
    theirs.write_all(b"x").unwrap();
    while progress_of(&theirs.try_clone().unwrap().into()).unwrap().has_bytes_left {}
    // This takes the socket's lock.
    progress_of(driver.socket(ID).unwrap());
}

#[test]
fn a_byte_makes_a_polled_shards_descriptor_readable_as_it_arrives() {
    let settings = RuntimeSettings { is_polled: true, ..Default::default() };
    let mut driver = UringDriver::new(EventFd::new().unwrap().fd, &settings).unwrap();
    let (descriptor, mut theirs) = (driver.descriptor().unwrap(), connect(&mut driver));
    driver.clear_descriptor();
    assert!(!is_readable(&descriptor));
    send_byte(&mut theirs, &driver);
    assert!(is_readable(&descriptor) && driver.has_work());
}

#[test]
fn a_byte_signals_an_executor_as_it_arrives() {
    let eventfd = EventFd::new().unwrap().fd;
    let mut driver = UringDriver::new(eventfd.clone(), &Default::default()).unwrap();
    driver.signal_through_eventfd().unwrap();
    let mut theirs = connect(&mut driver);
    std::fs::File::from(eventfd.try_clone().unwrap()).read_exact(&mut [0; 8]).unwrap();
    assert!(!is_readable(&eventfd));
    send_byte(&mut theirs, &driver);
    assert!(is_readable(&eventfd));
}
