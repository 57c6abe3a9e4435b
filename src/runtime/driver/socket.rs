//! The options and the state of a TCP socket, whichever driver has it.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use crate::runtime::{Progress, RuntimeSettings};

pub(crate) fn new_socket(address: SocketAddr, settings: &RuntimeSettings) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_tcp_nodelay(true)?;
    socket.set_keepalive(true)?;
    settings.send_buffer.map_or(Ok(()), |bytes| socket.set_send_buffer_size(bytes))?;
    settings.receive_buffer.map_or(Ok(()), |bytes| socket.set_recv_buffer_size(bytes))?;
    if address.ip().to_canonical().is_loopback() {
        // If the kernel refuses, the connection is only slower.
        let _ = avoid_pacing(&socket);
    }
    Ok(socket)
}

/// BBR paces a fast sender with a timer for each 64 KiB, which can cost more than all else that a record does. Loopback
/// has no queue for that to protect. Reno does not pace, and is the one that any user may choose.
fn avoid_pacing(socket: &Socket) -> io::Result<()> {
    if socket.tcp_congestion()?.starts_with(b"bbr") { socket.set_tcp_congestion(b"reno") } else { Ok(()) }
}

/// `None` if the kernel will not say.
pub(crate) fn progress_of(socket: &Socket) -> Option<Progress> {
    // SAFETY: `tcp_info` holds only integers.
    let (mut info, mut length) = (unsafe { std::mem::zeroed::<libc::tcp_info>() }, size_of::<libc::tcp_info>() as _);
    let (level, name) = (libc::IPPROTO_TCP, libc::TCP_INFO);
    // SAFETY: the kernel writes at most `length` bytes.
    let result = unsafe { libc::getsockopt(socket.as_raw_fd(), level, name, (&raw mut info).cast(), &mut length) };
    let unsent_bytes = info.tcpi_notsent_bytes as usize;
    let has_bytes_left = info.tcpi_unacked > 0 || unsent_bytes > 0;
    let round_trip = Duration::from_micros(info.tcpi_min_rtt.into());
    (result == 0).then_some(Progress { bytes_arrived: info.tcpi_bytes_acked, has_bytes_left, unsent_bytes, round_trip })
}

/// Makes the close a reset, so that a request which we have given up is not delivered much later.
pub(super) fn discard_on_close(socket: &Socket) {
    let _ = socket.set_linger(Some(Duration::ZERO));
    // A close does nothing while a forked child has the socket too. Connecting to no address resets it at once.
    let nowhere = libc::sockaddr { sa_family: libc::AF_UNSPEC as _, sa_data: [0; 14] };
    // SAFETY: the address is valid for its length, and is only read during the call.
    unsafe { libc::connect(socket.as_raw_fd(), &nowhere, size_of_val(&nowhere) as _) };
}

#[cfg(test)]
#[test]
fn only_bbr_is_replaced_and_only_for_loopback() {
    let usual = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap().tcp_congestion().unwrap();
    let congestion = |address: &str| {
        new_socket(address.parse().unwrap(), &RuntimeSettings::default()).unwrap().tcp_congestion().unwrap()
    };
    assert_eq!(congestion("192.0.2.1:9092"), usual);
    let local = congestion("127.0.0.2:9092");
    assert!(if usual.starts_with(b"bbr") { local.starts_with(b"reno") } else { local == usual });
}

#[cfg(test)]
#[test]
fn a_socket_that_is_given_up_is_reset_although_a_child_holds_it() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let ours = Socket::from(std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap());
    let (mut theirs, _childs) = (listener.accept().unwrap().0, ours.try_clone().unwrap());
    discard_on_close(&ours);
    drop(ours);
    theirs.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    assert_eq!(io::Read::read(&mut theirs, &mut [0]).unwrap_err().kind(), io::ErrorKind::ConnectionReset);
}

#[cfg(test)]
#[test]
fn bytes_are_unsent_while_the_other_side_has_no_room_for_them() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let ours = Socket::from(std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap());
    let (mut theirs, _) = listener.accept().unwrap();
    ours.set_nonblocking(true).unwrap();
    let written: usize = std::iter::from_fn(|| ours.send(&[0; 1 << 16]).ok()).sum();
    assert!((1..written).contains(&progress_of(&ours).unwrap().unsent_bytes));
    io::Read::read_exact(&mut theirs, &mut vec![0; written]).unwrap();
    let Progress { unsent_bytes, round_trip, .. } = progress_of(&ours).unwrap();
    // With no measurement the kernel would give over an hour.
    assert!(unsent_bytes == 0 && round_trip < Duration::from_secs(60), "{unsent_bytes}, {round_trip:?}");
}
