//! Where the nodes are, what their names resolve to, and how well each can be reached. No address here is ever dialled.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use crate::broker::model::NodeId;

/// A name that always resolves to every node.
pub(in crate::simulation) const BOOTSTRAP: &str = "kafka";
const PORT: u16 = 9092;

#[derive(Default)]
pub(in crate::simulation) struct Site {
    /// Makes its addresses unique. Odd ones are IPv6.
    number: u8,
    pub is_stopped: bool,
    /// Its kernel accepts connections and bytes, but it reads nothing.
    pub is_paused: bool,
    /// Packets to it vanish.
    pub is_cut_off: bool,
    /// How long it works on each request.
    pub slowness: Duration,
}

impl Site {
    fn ip(&self) -> IpAddr {
        match self.number % 2 {
            0 => Ipv4Addr::new(192, 0, 2, self.number).into(),
            _ => Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, self.number.into()).into(),
        }
    }

    fn name(&self) -> String {
        format!("broker-{}", self.number)
    }
}

pub(in crate::simulation) struct Sites {
    pub nodes: Vec<Site>,
    pub is_dns_down: bool,
    /// Addresses that come first in every answer of the DNS, though no node has them.
    pub decoys: Vec<IpAddr>,
    advertises_names: bool,
}

impl Sites {
    pub const REFUSING: IpAddr = IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 1, 0, 0, 0, 0, 1));
    pub const SILENT: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 51, 100, 1));

    pub(super) fn new(nodes: u32, advertises_names: bool) -> Self {
        let nodes = (0..nodes as u8).map(|number| Site { number, ..Site::default() }).collect();
        Self { nodes, is_dns_down: false, decoys: Vec::new(), advertises_names }
    }

    pub fn node(&mut self, node: NodeId) -> &mut Site {
        &mut self.nodes[node as usize]
    }

    pub fn advertised(&self) -> Vec<(String, u16)> {
        let host = |site: &Site| if self.advertises_names { site.name() } else { site.ip().to_string() };
        self.nodes.iter().map(|site| (host(site), PORT)).collect()
    }

    /// Gives the node a name and an address that none has had.
    pub fn relocate(&mut self, node: NodeId) {
        self.node(node).number = self.nodes.iter().map(|site| site.number + 1).max().unwrap();
    }

    pub(super) fn resolve(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        let named = self.nodes.iter().filter(|site| host == BOOTSTRAP || host == site.name());
        let ips: Vec<_> = named.map(Site::ip).collect();
        if ips.is_empty() || self.is_dns_down {
            return Err(io::Error::other("no such name"));
        }
        Ok(self.decoys.iter().chain(&ips).map(|&ip| SocketAddr::new(ip, port)).collect())
    }

    /// What comes of connecting: a node, a refusal, or nothing at all.
    pub(super) fn dial(&self, address: SocketAddr) -> Option<io::Result<NodeId>> {
        match (0..).zip(&self.nodes).find(|(_, site)| address == SocketAddr::new(site.ip(), PORT)) {
            None if address.ip() == Self::SILENT => None,
            Some((_, site)) if site.is_cut_off => None,
            Some((node, site)) if !site.is_stopped => Some(Ok(node)),
            _ => Some(Err(io::ErrorKind::ConnectionRefused.into())),
        }
    }
}
