//! `kafring doctor`: checks this machine and a cluster, and says what to change.

mod cluster;
mod machine;
mod quota;
mod trial;

use std::fmt::{self, Display};

use anyhow::{Result, ensure};

use crate::output::say;
use crate::settings::{self, Settings};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "The exit status is 0 unless a check fails. A warning means that kafring works, but not at its best."
)]
pub struct Args {
    #[command(flatten)]
    settings: Settings,
}

#[derive(Debug, PartialEq)]
enum Status {
    Ok,
    /// Each with what to change.
    Warning(String),
    Failure(String),
}

#[derive(Debug)]
struct Check {
    subject: String,
    finding: String,
    status: Status,
}

impl Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mark, advice) = match &self.status {
            Status::Ok => ("ok", None),
            Status::Warning(advice) => ("WARN", Some(advice)),
            Status::Failure(advice) => ("FAIL", Some(advice)),
        };
        write!(f, "{mark:<6}{:<16}{}", self.subject, self.finding)?;
        advice.map_or(Ok(()), |advice| write!(f, "\n{:22}-> {advice}", ""))
    }
}

pub fn run(args: &Args) -> Result<()> {
    let properties = args.settings.properties(&[])?;
    let builder = settings::builder(&properties)?;
    if args.settings.print_if_asked(&builder)? {
        return Ok(());
    }
    let mut failures = print(&machine::check(&builder)?)?;
    if properties.get("bootstrap.servers").is_some() {
        failures += print(&cluster::check(&builder))?;
    }
    ensure!(failures == 0, "{failures} of the checks failed");
    Ok(())
}

/// Returns how many failed.
fn print(checks: &[Check]) -> Result<usize> {
    checks.iter().try_for_each(say)?;
    Ok(checks.iter().filter(|check| matches!(check.status, Status::Failure(_))).count())
}
