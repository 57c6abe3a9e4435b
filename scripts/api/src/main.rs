//! Compares the public API in rustdoc's JSON with a listing of the released one. `scripts/lint api` runs it.
//!
//! `api JSON LISTING` fails if a line of the listing no longer holds. `api JSON` prints a new listing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use rustdoc_types::{Attribute, Crate, Id, Item, ItemEnum, StructKind, VariantKind};

/// Auto traits that no program on stable Rust can ask for.
const UNSTABLE_TRAITS: [&str; 2] = ["core::marker::Freeze", "core::marker::UnsafeUnpin"];

fn main() -> Result<()> {
    match &env::args_os().skip(1).map(PathBuf::from).collect::<Vec<_>>()[..] {
        [json] => promises(json)?.iter().for_each(|line| println!("{line}")),
        [json, listing] => compare(&promises(json)?, &fs::read_to_string(listing)?)?,
        _ => bail!("usage: api JSON [LISTING]"),
    }
    Ok(())
}

fn compare(current: &BTreeSet<String>, released: &str) -> Result<()> {
    let count = released.lines().count();
    ensure!(count > 0, "the listing is empty");
    let broken: Vec<&str> = released.lines().filter(|line| !current.contains(*line)).collect();
    ensure!(broken.is_empty(), "these were released, and are gone or changed:\n{}", broken.join("\n"));
    println!("All {count} lines of the released API hold, and {} are new.", current.len() - count);
    Ok(())
}

/// One line for each thing that a user may rely on, under its public path.
fn promises(json: &Path) -> Result<BTreeSet<String>> {
    let other_format = "rustdoc's JSON is not in the format that this version of public-api reads";
    let docs: Crate = serde_json::from_slice(&fs::read(json)?).context(other_format)?;
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    let mut lines = BTreeSet::new();
    for item in api.items() {
        let line = item.to_string();
        // To gain an auto trait breaks nobody.
        let is_negative = line.starts_with("impl") && line.contains(" !");
        if is_negative || UNSTABLE_TRAITS.iter().any(|name| line.contains(name)) {
            continue;
        }
        let closed = docs.index.get(&item.id()).map(|item| closed_lists(&docs, item)).unwrap_or_default();
        lines.extend(closed.into_iter().map(|list| format!("{line} // {list}")));
        lines.insert(line);
    }
    Ok(lines)
}

/// What an addition would break: a `match` without a wildcard, a struct literal, an `impl` or a `dyn`.
fn closed_lists(docs: &Crate, item: &Item) -> Vec<String> {
    let names = |ids: &[Id]| -> String {
        let names: BTreeSet<&str> = ids.iter().filter_map(|id| docs.index[id].name.as_deref()).collect();
        Vec::from_iter(names).join(", ")
    };
    let is_required = |id: &Id| match &docs.index[id].inner {
        ItemEnum::Function(function) => !function.has_body,
        ItemEnum::AssocConst { value, .. } => value.is_none(),
        ItemEnum::AssocType { type_, .. } => type_.is_none(),
        _ => false,
    };
    if item.attrs.contains(&Attribute::NonExhaustive) {
        return Vec::new();
    }
    match &item.inner {
        ItemEnum::Enum(it) if !it.has_stripped_variants => vec![format!("has only {}", names(&it.variants))],
        ItemEnum::Struct(it) => match &it.kind {
            StructKind::Plain { fields, has_stripped_fields: false } => vec![format!("has only {}", names(fields))],
            StructKind::Unit => vec!["has no fields".to_owned()],
            _ => Vec::new(),
        },
        ItemEnum::Variant(it) => match &it.kind {
            VariantKind::Struct { fields, has_stripped_fields: false } => vec![format!("has only {}", names(fields))],
            _ => Vec::new(),
        },
        ItemEnum::Trait(it) => {
            let required: Vec<Id> = it.items.iter().copied().filter(is_required).collect();
            let as_object = it.is_dyn_compatible.then(|| "can be dyn".to_owned());
            as_object.into_iter().chain([format!("requires only {}", names(&required))]).collect()
        }
        _ => Vec::new(),
    }
}
