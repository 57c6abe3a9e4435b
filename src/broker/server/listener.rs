//! A node's port, and the thread that accepts connections on it.

use std::collections::BTreeSet;
use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use socket2::{Domain, SockRef, Socket, Type};

use super::connection::Connection;
use super::shared::SharedCluster;
use super::spawn;
use crate::broker::model::{NodeId, limits};

/// A socket that is bound but never listens, so that no one else is given the port while its node is stopped.
pub(super) struct Port {
    address: SocketAddr,
    _reservation: TcpListener,
}

impl Port {
    /// Port 0 stands for one that no broker of this process has had. A producer that was dropped goes on retrying for
    /// minutes, and must not deliver one test's records to another test's broker.
    pub fn reserve(address: SocketAddr) -> io::Result<Self> {
        const ATTEMPTS_MAX: usize = 100;
        static USED: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
        let mut attempts = 0;
        loop {
            let reservation = bind(address)?.into();
            let bound = TcpListener::local_addr(&reservation)?;
            attempts += 1;
            let is_new = USED.lock().unwrap_or_else(PoisonError::into_inner).insert(bound.port());
            if is_new || address.port() != 0 || attempts == ATTEMPTS_MAX {
                return Ok(Self { address: bound, _reservation: reservation });
            }
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

fn bind(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    let name_address = |error: io::Error| io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"));
    socket.bind(&address.into()).map_err(name_address)?;
    Ok(socket)
}

/// What a node's threads share, from its start to its stop.
pub(super) struct RunningNode {
    pub shared: Arc<SharedCluster>,
    pub id: NodeId,
    socket: TcpListener,
    stopped: AtomicBool,
}

impl RunningNode {
    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Acquire)
    }
}

/// Dropping it closes the node's connections and joins their threads.
pub(super) struct Listener {
    node: Arc<RunningNode>,
    thread: Option<JoinHandle<()>>,
}

impl Listener {
    pub fn start(shared: &Arc<SharedCluster>, id: NodeId, port: &Port) -> io::Result<Self> {
        let socket = bind(port.address)?;
        socket.listen(limits::CONNECTIONS as i32)?;
        let node = Arc::new(RunningNode {
            shared: shared.clone(),
            id,
            socket: socket.into(),
            stopped: AtomicBool::new(false),
        });
        let accepting = node.clone();
        Ok(Self { node, thread: Some(spawn(move || accept(&accepting))?) })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // Under the lock, so that no connection can look at the flag and then miss the wake-up.
        self.node.shared.change(|_| self.node.stopped.store(true, Ordering::Release));
        // On Linux this ends a blocked `accept`.
        let _ = SockRef::from(&self.node.socket).shutdown(Shutdown::Both);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn accept(node: &Arc<RunningNode>) {
    let mut connections: Vec<(Weak<TcpStream>, JoinHandle<()>)> = Vec::new();
    while !node.is_stopped() {
        let Ok((stream, _)) = node.socket.accept() else {
            // Out of descriptors, perhaps: do not spin.
            thread::sleep(Duration::from_millis(1));
            continue;
        };
        connections.retain(|(_, thread)| !thread.is_finished());
        if connections.len() >= limits::CONNECTIONS {
            tracing::warn!(node = node.id, limit = limits::CONNECTIONS, "the embedded broker has too many connections");
            continue;
        }
        let stream = Arc::new(stream);
        let handle = Arc::downgrade(&stream);
        let connection = Connection::new(node.clone(), stream);
        connections.extend(spawn(move || connection.serve()).ok().map(|thread| (handle, thread)));
    }
    for stream in connections.iter().filter_map(|(stream, _)| stream.upgrade()) {
        let _ = stream.shutdown(Shutdown::Both);
    }
    for (_, thread) in connections {
        let _ = thread.join();
    }
}

#[cfg(test)]
#[test]
fn a_freed_port_is_not_given_to_the_next_broker() {
    let port = |_| Port::reserve(([127, 0, 0, 1], 0).into()).unwrap().address().port();
    assert_eq!((0..1000).map(port).collect::<BTreeSet<_>>().len(), 1000);
}
