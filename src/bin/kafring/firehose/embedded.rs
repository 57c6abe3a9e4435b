//! The embedded broker, in a child process so that its CPU time is not counted as the producer's.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Dropping it ends the broker, and so does this process's death.
pub struct EmbeddedBroker {
    child: Child,
    pub address: String,
}

impl EmbeddedBroker {
    /// It discards what it gets, unless it has to keep `retention_bytes`.
    pub fn start(partitions: u32, retention_bytes: Option<u64>) -> Result<Self> {
        let mut child = Command::new(std::env::current_exe()?)
            .args(["broker", "--quiet", "--port=0", "--until-eof", &format!("--partitions={partitions}")])
            .arg(format!("--max-message-bytes={}", i32::MAX))
            .arg(retention_bytes.map_or("--discard".into(), |bytes| format!("--retention-bytes={bytes}")))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Ctrl-C must not reach it: the last records still need their acknowledgements.
            .process_group(0)
            .spawn()
            .context("cannot start the embedded broker")?;
        let first_line = child.stdout.take().and_then(|stdout| BufReader::new(stdout).lines().next());
        let broker = Self { child, address: first_line.and_then(Result::ok).unwrap_or_default() };
        ensure!(!broker.address.is_empty(), "the embedded broker did not start");
        Ok(broker)
    }
}

impl Drop for EmbeddedBroker {
    fn drop(&mut self) {
        // `wait` closes the child's stdin first.
        let _ = self.child.wait();
    }
}
