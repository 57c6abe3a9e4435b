//! Builds each contender's driver, and gives the command that starts it.

use std::ffi::OsString;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use clap::ValueEnum;

use crate::contenders::{BACKLOG_LIMIT, Contender, POOL_FOLLOWS_USE};
use crate::harness::java::{cache, compile, in_repository};
use crate::harness::process::run;
use crate::workloads::Workload;

/// Built by itself, so that kafring has only the features that it names.
static PRODUCER_DRIVER: LazyLock<Vec<OsString>> = LazyLock::new(|| build_rust("benches/producer", "producer-driver"));

/// A driver that is ready to run.
#[derive(Debug)]
pub struct Program {
    pub contender: Contender,
    /// The client's version. Floors and variants have none.
    pub version: Option<String>,
    command_line: Vec<OsString>,
    /// Those that the user gave for kafring.
    settings: Vec<String>,
}

impl Program {
    /// `settings` are for kafring.
    pub fn build(contender: Contender, settings: &[String]) -> Program {
        eprintln!("Preparing {}", contender.name());
        let name = contender.to_possible_value().unwrap();
        let this_program = vec![env::current_exe().unwrap().into(), "as-driver".into(), name.get_name().into()];
        let with_version = |command_line: Vec<OsString>| {
            let version = run(command(&command_line).arg("version"));
            (command_line, Some(String::from_utf8(version).unwrap().trim().to_owned()))
        };
        let (command_line, version) = match contender {
            Contender::Librdkafka => with_version(build_rust("benches/peers", "librdkafka-driver")),
            Contender::Barnabas => (
                build_rust("benches/peers", "barnabas-driver"),
                pinned_version("Cargo.lock", "name = \"barnabas-glommio\"\nversion = \""),
            ),
            Contender::Kcat => {
                let about = String::from_utf8(run(Command::new("kcat").arg("-V"))).unwrap();
                let version = about.split_once("Version ").and_then(|(_, rest)| rest.split(' ').next());
                (vec!["kcat".into()], version.map(String::from))
            }
            Contender::FranzGo => (build_go(), pinned_version("franz-go/go.mod", "github.com/twmb/franz-go v")),
            Contender::Java => {
                let class_path = compile("benches/peers/java");
                // The throughput collector, in place of the serial one that the JVM picks on a small machine.
                let flags =
                    ["-Xms512m", "-Xmx512m", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"];
                with_version(
                    ["java"].iter().chain(&flags).chain(&["-cp", &class_path, "Driver"]).map(OsString::from).collect(),
                )
            }
            floor if floor.is_floor() => (this_program, None),
            _ => {
                let version = (contender == Contender::Kafring).then(|| env!("CARGO_PKG_VERSION").to_owned());
                let program = match contender {
                    Contender::FromC => build_c("c-driver", "libkafring.so"),
                    Contender::FromCStatic => build_c("c-static-driver", "libkafring.a"),
                    _ => this_program,
                };
                (program, version)
            }
        };
        Program { contender, version, command_line, settings: settings.to_vec() }
    }

    pub fn command(&self, workload: &Workload) -> Command {
        let is_kafring = !self.contender.is_peer() && !self.contender.is_floor();
        let only_sends = is_kafring && self.contender != Contender::OnShard && workload.is_plain_flood();
        let mut command = command(if only_sends { &PRODUCER_DRIVER } else { &self.command_line });
        if is_kafring {
            command.arg(self.contender.call());
            let pool = [Some(POOL_FOLLOWS_USE), workload.limits_backlog().then_some(BACKLOG_LIMIT)];
            let pool = pool.into_iter().flatten().filter(|_| self.contender != Contender::DefaultPool);
            let settings = pool.chain(self.settings.iter().map(String::as_str)).chain(self.contender.setting());
            command.args(settings.map(|setting| format!("-X{setting}")));
        }
        command
    }
}

fn command(command_line: &[OsString]) -> Command {
    let mut command = Command::new(&command_line[0]);
    command.args(&command_line[1..]);
    // By default glibc returns a freed batch to the kernel and faults it in again, which can double a peer's CPU time.
    command.env("GLIBC_TUNABLES", "glibc.malloc.trim_threshold=1073741824:glibc.malloc.mmap_threshold=33554432");
    command
}

fn build_rust(directory: &str, package: &str) -> Vec<OsString> {
    let target = cache().join("peers/rust");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--locked", "--package", package, "--target-dir"]).arg(&target);
    run(cargo.current_dir(in_repository(directory)));
    vec![target.join("release").join(package).into()]
}

/// Against `library`, as a user gets it from the install script.
fn build_c(name: &str, library: &str) -> Vec<OsString> {
    let (prefix, program) = (cache().join("peers/c"), cache().join("peers").join(name));
    let mut install = Command::new(in_repository("bindings/c/install"));
    run(install.arg(&prefix).env("CARGO_TARGET_DIR", prefix.join("target")));
    let mut cc = Command::new("cc");
    cc.args(["-O2", "-std=c11", "-Wall", "-Wextra", "-o"]).arg(&program).arg("-I").arg(prefix.join("include"));
    cc.arg(in_repository("benches/compare/subprocesses/producer/from_c.c")).arg(prefix.join("lib").join(library));
    run(cc.args(["-lpthread", "-ldl", "-lm", "-Xlinker", "-rpath", "-Xlinker"]).arg(prefix.join("lib")));
    vec![program.into()]
}

fn build_go() -> Vec<OsString> {
    let program = cache().join("peers/franz-go-driver");
    let mut go = Command::new("go");
    run(go.args(["build", "-buildvcs=false", "-o"]).arg(&program).current_dir(in_repository("benches/peers/franz-go")));
    vec![program.into()]
}

/// The version number that follows `prefix` in a file under `benches/peers`.
fn pinned_version(file: &str, prefix: &str) -> Option<String> {
    let text = fs::read_to_string(in_repository("benches/peers").join(file)).unwrap();
    Some(text.split_once(prefix)?.1.split(['"', '\n']).next()?.to_owned())
}
