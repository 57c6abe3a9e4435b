//! A relay in front of one broker, which makes the link to it long or slow.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Default)]
pub struct Link {
    /// Each way.
    pub delay: Duration,
    /// Of each connection, towards the broker.
    pub bytes_per_second: Option<u32>,
}

/// Returns the relay's address. It serves until the process ends.
pub fn start(broker: &str, link: Link) -> io::Result<String> {
    let broker: SocketAddr = broker.parse().map_err(io::Error::other)?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    if link.bytes_per_second.is_some() {
        // Or the bytes would wait in our socket, and not in the client's.
        socket2::SockRef::from(&listener).set_recv_buffer_size(4096)?;
    }
    let relay = listener.local_addr()?;
    let serve = move |client: TcpStream| -> io::Result<()> {
        let server = TcpStream::connect(broker)?;
        carry(client.try_clone()?, server.try_clone()?, link.delay, move |from| read_some(from, link))?;
        carry(server, client, link.delay, move |from| read_reply(from, broker, relay))
    };
    thread::spawn(move || listener.incoming().for_each(|client| _ = client.and_then(serve)));
    Ok(relay.to_string())
}

/// Writes each piece that `read` gives, once it is `delay` old.
fn carry(
    mut from: TcpStream,
    mut to: TcpStream,
    delay: Duration,
    read: impl Fn(&mut TcpStream) -> io::Result<Vec<u8>> + Send + 'static,
) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, pieces) = mpsc::channel();
    thread::spawn(
        move || while read(&mut from).is_ok_and(|piece| sender.send((Instant::now() + delay, piece)).is_ok()) {},
    );
    thread::spawn(move || {
        _ = pieces.iter().try_for_each(|(due, piece)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&piece)
        });
        _ = to.shutdown(Shutdown::Both);
    });
    Ok(())
}

fn read_some(from: &mut TcpStream, link: Link) -> io::Result<Vec<u8>> {
    let mut piece = vec![0; if link.bytes_per_second.is_some() { 1000 } else { 64 << 10 }];
    let length = Some(from.read(&mut piece)?).filter(|&length| length > 0).ok_or(io::ErrorKind::UnexpectedEof)?;
    piece.truncate(length);
    thread::sleep(link.bytes_per_second.map_or(Duration::ZERO, |rate| Duration::from_secs(length as u64) / rate));
    Ok(piece)
}

/// Puts the relay's address wherever the broker gives its own.
fn read_reply(from: &mut TcpStream, broker: SocketAddr, relay: SocketAddr) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut reply = length.to_vec();
    from.take(u32::from_be_bytes(length).into()).read_to_end(&mut reply)?;
    let [old, new] =
        [broker, relay].map(|it| [it.ip().to_string().as_bytes(), &u32::from(it.port()).to_be_bytes()].concat());
    if let Some(at) = reply.windows(old.len()).position(|bytes| bytes == old) {
        reply[at..at + old.len()].copy_from_slice(&new);
    }
    Ok(reply)
}
