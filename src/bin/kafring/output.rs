//! Stdout and stderr. Unlike `println!`, nothing here panics when the reader has gone.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use tracing::Level;
use tracing::level_filters::LevelFilter;

/// Shows the library's events.
pub fn log_to_stderr(level: Level) {
    tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(level).log_internal_errors(false).init();
}

pub fn is_quiet() -> bool {
    LevelFilter::current() < Level::WARN
}

/// Prints a result, and a newline, to stdout.
pub fn say(text: impl Display) -> Result<()> {
    unless_closed(writeln!(io::stdout(), "{text}"))
}

/// A reader that has seen enough, such as `head`, is no failure. A full disk is one.
pub fn unless_closed(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to stdout"),
    }
}

/// Prints a remark to stderr, unless `--quiet` was given.
pub fn note(text: impl Display) {
    if !is_quiet() {
        // In one write, since other processes may share the file.
        let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
    }
}

/// An error with its causes, each once. The library's messages include their causes, and so do those of some crates.
pub fn with_causes(error: &anyhow::Error) -> String {
    let mut text = String::new();
    for cause in error.chain() {
        let message = cause.to_string();
        if !text.contains(&message) {
            text = if text.is_empty() { message } else { format!("{text}: {message}") };
        }
        if cause.is::<kafring::Error>() || cause.is::<kafring::ConfigError>() {
            break;
        }
    }
    text
}

pub fn complain(text: impl Display) {
    let _ = writeln!(io::stderr(), "kafring: {text}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, thiserror::Error)]
    #[error("cannot connect ({0})")]
    struct Including(#[source] io::Error);

    #[test]
    fn a_cause_is_told_once_whether_or_not_its_wrapper_includes_it() {
        let refused = || io::Error::other("refused");
        let told = |error: anyhow::Error| with_causes(&error.context("at the start"));
        assert_eq!(told(refused().into()), "at the start: refused");
        assert_eq!(told(Including(refused()).into()), "at the start: cannot connect (refused)");
    }
}
