//! Who is measured, and how each one's driver is built and started.

use std::ffi::OsString;
use std::process::Command;
use std::{env, fs};

use crate::harness::java::{cache, compile, in_repository};
use crate::harness::process::run;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Contender {
    Kafring,
    /// kafring with idle.policy=spin_then_park
    Spinning,
    /// kafring with idle.policy=busy_poll
    Polling,
    /// kafring with connections.per.broker=4
    FourConnections,
    Librdkafka,
    Java,
    FranzGo,
    Barnabas,
    /// No client: a loop that writes ready-made requests to a socket
    Bare,
    /// No client: kafring's compression library on ready-made batches
    Codec,
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kafring => "kafring",
            Self::Spinning => "kafring, spinning",
            Self::Polling => "kafring, polling",
            Self::FourConnections => "kafring, 4 conns",
            Self::Librdkafka => "librdkafka",
            Self::Java => "Java client",
            Self::FranzGo => "franz-go",
            Self::Barnabas => "barnabas-glommio",
            Self::Bare => "bare send loop",
            Self::Codec => "the codec alone",
        }
    }

    pub fn is_floor(self) -> bool {
        matches!(self, Self::Bare | Self::Codec)
    }

    pub fn is_peer(self) -> bool {
        self != Self::Kafring && self.setting().is_none() && !self.is_floor()
    }

    /// What makes this a variant of kafring, if it is one.
    pub fn setting(self) -> Option<&'static str> {
        match self {
            Self::Spinning => Some("idle.policy=spin_then_park"),
            Self::Polling => Some("idle.policy=busy_poll"),
            Self::FourConnections => Some("connections.per.broker=4"),
            _ => None,
        }
    }

    /// Long enough for buffers to be touched, and for the JVM to have compiled its hot paths.
    pub fn warm_up_seconds(self) -> f64 {
        if self == Self::Java { 6.0 } else { 0.5 }
    }
}

/// A driver that is ready to run.
#[derive(Debug)]
pub struct Program {
    pub contender: Contender,
    /// The client's version. Floors and variants have none.
    pub version: Option<String>,
    command_line: Vec<OsString>,
}

impl Program {
    /// `settings` are for kafring.
    pub fn build(contender: Contender, settings: &[String]) -> Program {
        eprintln!("Preparing {}", contender.name());
        let own = |role: &str| vec![env::current_exe().unwrap().into(), role.into()];
        let asked = |command_line: Vec<OsString>| {
            let version = run(command(&command_line).arg("version"));
            (command_line, Some(String::from_utf8(version).unwrap().trim().to_owned()))
        };
        let (command_line, version) = match contender {
            Contender::Kafring | Contender::Spinning | Contender::Polling | Contender::FourConnections => {
                let settings = settings.iter().map(String::as_str).chain(contender.setting());
                let settings = settings.map(|setting| format!("-X{setting}").into());
                let version = (contender == Contender::Kafring).then(|| env!("CARGO_PKG_VERSION").to_owned());
                (own("as-kafring").into_iter().chain(settings).collect(), version)
            }
            Contender::Bare => (own("as-bare"), None),
            Contender::Codec => (own("as-codec"), None),
            Contender::Librdkafka => asked(build_rust("librdkafka-driver")),
            Contender::Barnabas => {
                (build_rust("barnabas-driver"), pinned("Cargo.lock", "name = \"barnabas-glommio\"\nversion = \""))
            }
            Contender::FranzGo => (build_go(), pinned("franz-go/go.mod", "github.com/twmb/franz-go v")),
            Contender::Java => {
                let class_path = compile("benches/peers/java");
                // The throughput collector, in place of the serial one that the JVM picks on a small machine.
                let flags =
                    ["-Xms512m", "-Xmx512m", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"];
                asked(
                    ["java"].iter().chain(&flags).chain(&["-cp", &class_path, "Driver"]).map(OsString::from).collect(),
                )
            }
        };
        Program { contender, version, command_line }
    }

    pub fn command(&self) -> Command {
        command(&self.command_line)
    }
}

fn command(command_line: &[OsString]) -> Command {
    let mut command = Command::new(&command_line[0]);
    command.args(&command_line[1..]);
    // By default glibc returns a freed batch to the kernel and faults it in again, which can double a peer's CPU time.
    command.env("GLIBC_TUNABLES", "glibc.malloc.trim_threshold=1073741824:glibc.malloc.mmap_threshold=33554432");
    command
}

fn build_rust(package: &str) -> Vec<OsString> {
    let target = cache().join("peers/rust");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--locked", "--package", package, "--target-dir"]).arg(&target);
    run(cargo.current_dir(in_repository("benches/peers")));
    vec![target.join("release").join(package).into()]
}

fn build_go() -> Vec<OsString> {
    let program = cache().join("peers/franz-go-driver");
    let mut go = Command::new("go");
    run(go.args(["build", "-buildvcs=false", "-o"]).arg(&program).current_dir(in_repository("benches/peers/franz-go")));
    vec![program.into()]
}

/// The version number that follows `prefix` in a file under `benches/peers`.
fn pinned(file: &str, prefix: &str) -> Option<String> {
    let text = fs::read_to_string(in_repository("benches/peers").join(file)).unwrap();
    Some(text.split_once(prefix)?.1.split(['"', '\n']).next()?.to_owned())
}
