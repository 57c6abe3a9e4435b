//! Points out input that is sent as the flags say, but can hardly have been meant so.

use super::Args;
use super::args::Format;
use super::input::{Content, Item};

/// A `-K` that has not matched by then will not.
const KEYLESS_RECORDS_MAX: u64 = 1000;

pub struct Hints {
    /// How many records `-K` was not found in. `None` once it is found, or the hint is given.
    keyless: Option<u64>,
}

impl Hints {
    pub fn new(args: &Args) -> Self {
        Self { keyless: args.key_delimiter.as_ref().map(|_| 0) }
    }

    #[inline]
    pub fn on_item(&mut self, args: &Args, input: usize, item: &Item<'_>) -> Option<String> {
        if let (Some(count), Content::Record(parts)) = (&mut self.keyless, &item.content) {
            *count += 1;
            if parts.value.is_none_or(|value| value.len() < item.source.len()) {
                self.keyless = None;
            } else if *count == KEYLESS_RECORDS_MAX {
                return self.at_end(args);
            }
        }
        (item.line == 1).then(|| on_first_line(args, input, item.source)).flatten()
    }

    pub fn at_end(&mut self, args: &Args) -> Option<String> {
        let count = self.keyless.take().filter(|count| *count > 0)?;
        let delimiter = args.key_delimiter.as_ref()?.bytes().escape_ascii();
        Some(match args.is_one_record(0) {
            true => "-K does not apply to a file that is sent as one record; give -l to split it".into(),
            false => format!("-K '{delimiter}' is in none of {count} records, so it has given no key"),
        })
    }
}

fn on_first_line(args: &Args, input: usize, first: &[u8]) -> Option<String> {
    let name = args.name(input);
    let format = match name.to_lowercase().trim_end_matches(".gz").trim_end_matches(".zst").rsplit_once('.') {
        Some((_, "csv" | "tsv")) => Some("csv"),
        Some((_, "jsonl" | "ndjson")) => Some("jsonl"),
        _ => None,
    };
    match (args.fields.format, format) {
        (Some(Format::Jsonl), _) if first.starts_with(b"[{") => {
            Some(format!("line 1 of {name} is an array, which is one record; jq -c '.[]' gives each element a line"))
        }
        (Some(_), _) => None,
        (None, Some(format)) if args.is_one_record(input) => {
            Some(format!("all of {name} is one record; for one from each of its lines, give --format {format}"))
        }
        _ if !args.is_one_record(input) && (name.ends_with(".gz") || name.ends_with(".zst")) => {
            Some(format!("{name} is split as it is; to send its lines, give --format or pipe it in decompressed"))
        }
        (None, Some("csv")) => Some(format!(
            "{name} is split into lines, even within quotes, and its header is sent too; --format csv reads rows"
        )),
        _ if args.is_one_record(input) || args.delimiter.bytes() != b"\n" || str::from_utf8(first).is_err() => None,
        _ => {
            let delimiter = if memchr::memchr(b'\r', first)? == first.len() - 1 { r"\r\n" } else { r"\r" };
            Some(format!(r"line 1 of {name} has a \r, which is kept; if it ends lines, give -D '{delimiter}'"))
        }
    }
}
