//! Where the examples send their records.

use kafring::broker::Broker;

/// The bootstrap servers in the first argument; without one, those of an embedded broker, which must be kept.
pub fn from_arguments() -> std::io::Result<(String, Option<Broker>)> {
    if let Some(servers) = std::env::args().nth(1) {
        return Ok((servers, None));
    }
    eprintln!("No bootstrap servers were given, so this uses the embedded broker.");
    let broker = Broker::builder().default_partitions(4).start()?;
    Ok((broker.bootstrap_servers(), Some(broker)))
}
