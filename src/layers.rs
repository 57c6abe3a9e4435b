//! Fails on an import that points up. The tables are those of `docs/architecture.md` and `producer/mod.rs`.

use std::fs;
use std::path::Path;

/// Each top-level module, and the others that it may use.
const LAYERS: &[(&str, &[&str])] = &[
    ("runtime", &[]),
    ("crc", &[]),
    ("prefetch", &[]),
    ("protocol", &["crc", "prefetch"]),
    ("accumulator", &["runtime", "crc", "prefetch", "protocol"]),
    ("client", &["runtime", "protocol"]),
    ("spool", &["runtime", "crc", "protocol"]),
    ("producer", &["runtime", "crc", "prefetch", "protocol", "accumulator", "client", "spool"]),
    ("consumer", &["runtime", "crc", "protocol", "client"]),
    ("config", &["runtime", "protocol", "client", "producer", "consumer"]),
    ("pipeline", &["producer", "consumer"]),
    ("registry", &["runtime", "accumulator", "client", "producer", "config"]),
    ("broker", &["protocol"]),
];

/// The modules of `producer`, from the bottom up. Those in one row do not use each other.
const PRODUCER: &[&[&str]] = &[
    &["partitioner", "error", "metrics"],
    &["settings", "outcome"],
    &["topic"],
    &["health"],
    &["message"],
    &["send"],
    &["shard", "control", "spooler"],
    &["api"],
];

/// These have the crate's public API, or all of it, to use.
const UNLAYERED: &[&str] = &["bin", "simulation", "lib", "manual", "layers"];

fn may_use(from: &[&str], to: &[&str]) -> bool {
    let row = |module| PRODUCER.iter().position(|row| row.contains(module));
    match (from, to) {
        (["producer", a, ..], ["producer", b, ..]) => a == b || row(b).zip(row(a)).is_some_and(|(b, a)| b < a),
        ([a, ..], [b, ..]) => a == b || LAYERS.iter().any(|(layer, below)| layer == a && below.contains(b)),
        _ => false,
    }
}

/// The paths in `module`'s source that start with `crate::` or `super::` and that it may not use.
fn violations(module: &[&str], source: &str) -> Vec<String> {
    let code = source.lines().map(|line| line.split("//").next().unwrap());
    let paths = code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c)));
    let is_violation = |path: &&str| {
        let mut target = module.to_vec();
        for name in path.split("::") {
            match name {
                "crate" => target.clear(),
                "super" => drop(target.pop()),
                name => target.push(name),
            }
        }
        !may_use(module, &target)
    };
    let paths = paths.filter(|path| path.starts_with("crate::") || path.starts_with("super::"));
    paths.filter(is_violation).map(|path| format!("{} uses {path}", module.join("::"))).collect()
}

/// Each file's module path and source.
fn sources(path: &Path, module: &[String]) -> Vec<(Vec<String>, String)> {
    if path.is_file() {
        return vec![(module.to_vec(), fs::read_to_string(path).unwrap())];
    }
    let entries = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    let rust = entries.filter(|path| path.is_dir() || path.extension().is_some_and(|extension| extension == "rs"));
    rust.flat_map(|path| {
        let name = Some(path.file_stem().unwrap().to_str().unwrap().to_owned()).filter(|name| name != "mod");
        sources(&path, &[module, name.as_slice()].concat())
    })
    .collect()
}

#[test]
fn imports_point_down() {
    let mut found = Vec::new();
    for (module, source) in sources(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src")), &[]) {
        let module: Vec<_> = module.iter().map(String::as_str).collect();
        if UNLAYERED.contains(&module[0]) {
            continue;
        }
        assert!(LAYERS.iter().any(|&(layer, _)| layer == module[0]), "{} has no place in the layers", module[0]);
        assert!(module[0] != "runtime" || !source.to_lowercase().contains("kafka"), "{module:?} speaks of Kafka");
        found.extend(violations(&module, &source));
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn each_way_to_point_up_is_seen() {
    let count = |module: &str, source| violations(&module.split("::").collect::<Vec<_>>(), source).len();
    assert_eq!(count("client::brokers", "use crate::protocol::Address; use super::error::Cause; // crate::Topic"), 0);
    for (module, source) in [
        ("client::brokers", "use crate::accumulator::Pool;"),
        ("client::brokers", "use crate::{runtime::Io, producer::error::Error};"),
        ("client::brokers", "fn f(error: crate::Error) {}"),
        ("runtime", "use super::protocol::Address;"),
        ("producer::shard", "use super::control::Control;"),
        ("producer::send::route", "use crate::producer::api::Topic;"),
    ] {
        assert_eq!(count(module, source), 1, "{module}: {source}");
    }
}
