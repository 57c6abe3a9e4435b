//! Puts the cluster model on loopback sockets: a thread for each node's listener, and one for each connection.

mod connection;
mod frames;
mod listener;
mod shared;

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use super::model::{Cluster, NodeId, Settings};
use listener::{Listener, Port};
use shared::SharedCluster;

pub(super) struct Server {
    shared: Arc<SharedCluster>,
    nodes: Mutex<Vec<Node>>,
}

struct Node {
    /// `None` while the node is stopped.
    listener: Option<Listener>,
    port: Port,
}

impl Server {
    pub fn start(first: SocketAddr, nodes: u32, settings: Settings) -> io::Result<Self> {
        let ports = (0..nodes).map(|node| Port::reserve(nth_address(first, node)?)).collect::<io::Result<Vec<_>>>()?;
        let addresses = ports.iter().map(|port| (port.address().ip().to_string(), port.address().port()));
        let shared = Arc::new(SharedCluster::new(Cluster::new(settings, addresses)));
        let nodes = (0..)
            .zip(ports)
            .map(|(node, port)| Ok(Node { listener: Some(Listener::start(&shared, node, &port)?), port }))
            .collect::<io::Result<_>>()?;
        Ok(Self { shared, nodes: Mutex::new(nodes) })
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        lock(&self.nodes).iter().map(|node| node.port.address()).collect()
    }

    /// Runs `work` on the model as it is now, and lets waiting requests see the result.
    pub fn with_cluster<T>(&self, work: impl FnOnce(&mut Cluster) -> T) -> T {
        self.shared.change(|state| work(&mut state.cluster))
    }

    pub fn stop_node(&self, node: NodeId) -> io::Result<()> {
        let mut nodes = lock(&self.nodes);
        self.with_cluster(|cluster| cluster.set_running(node, false))?;
        nodes[node as usize].listener = None;
        self.pause_node(node, false)
    }

    pub fn start_node(&self, node: NodeId) -> io::Result<()> {
        let mut nodes = lock(&self.nodes);
        self.with_cluster(|cluster| cluster.set_running(node, true))?;
        let Node { listener, port } = &mut nodes[node as usize];
        if listener.is_none() {
            *listener = Some(Listener::start(&self.shared, node, port)?);
        }
        Ok(())
    }

    pub fn move_node(&self, node: NodeId) -> io::Result<()> {
        self.stop_node(node)?;
        {
            let port = &mut lock(&self.nodes)[node as usize].port;
            *port = Port::reserve((port.address().ip(), 0).into())?;
            self.with_cluster(|cluster| {
                cluster.advertise(node, &port.address().ip().to_string(), port.address().port())
            })?;
        }
        self.start_node(node)
    }

    pub fn pause_node(&self, node: NodeId, paused: bool) -> io::Result<()> {
        self.shared.change(|state| {
            state.cluster.check_node(node)?;
            state.paused[node as usize] = paused;
            Ok(())
        })
    }
}

fn nth_address(first: SocketAddr, node: NodeId) -> io::Result<SocketAddr> {
    if first.port() == 0 {
        return Ok(first);
    }
    let port = u16::try_from(u32::from(first.port()) + node).map_err(|_| {
        io::Error::new(io::ErrorKind::InvalidInput, format!("node {node} would need a port above 65535"))
    })?;
    Ok((first.ip(), port).into())
}

/// The name lets a benchmark tell the broker's CPU time from that of a client in the same process.
fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name("kafring-broker".to_owned()).spawn(work)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
