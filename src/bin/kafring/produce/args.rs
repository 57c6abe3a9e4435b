//! The flags of `kafring produce`. The short ones are kcat's.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::value_parser;

use super::delimiter::Delimiter;
use super::ledger::Position;
use crate::settings::Settings;

pub const STDIN: &str = "-";

#[derive(Debug, clap::Args)]
#[command(after_help = "Empty records and empty files are skipped. The exit status is 0 only if all were delivered.")]
pub struct Args {
    /// Each file is one record, unless -l is given. Without files, or for -, stdin is split at -D
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The topic to send to
    #[arg(short, long)]
    pub topic: Option<String>,
    /// The partition, or -1 to leave it to the partitioner
    #[arg(short, long, default_value_t = -1, allow_negative_numbers = true)]
    #[arg(value_parser = value_parser!(i32).range(-1..))]
    pub partition: i32,
    /// What stands between records: any bytes, with \n, \r, \t, \0, \\ and \xNN
    #[arg(short = 'D', long, value_name = "BYTES", default_value = r"\n", allow_hyphen_values = true)]
    #[arg(value_parser = OsStringValueParser::new().try_map(Delimiter::parse))]
    pub delimiter: Delimiter,
    /// What stands between a record's key and its value, written as for -D
    #[arg(short = 'K', long, value_name = "BYTES", allow_hyphen_values = true)]
    #[arg(value_parser = OsStringValueParser::new().try_map(Delimiter::parse))]
    pub key_delimiter: Option<Delimiter>,
    /// The key of every record that gets none from -K
    #[arg(short, long, allow_hyphen_values = true)]
    pub key: Option<OsString>,
    /// A header for every record, null if it has no =; may be repeated
    #[arg(short = 'H', long, value_name = "NAME=VALUE")]
    #[arg(value_parser = OsStringValueParser::new().try_map(parse_header))]
    pub header: Vec<(String, Option<Vec<u8>>)>,
    /// Send an empty key or value as null. With -K, `key:` is then a tombstone
    #[arg(short = 'Z', long)]
    pub null_empty: bool,
    /// Split the files at -D, as stdin is
    #[arg(short = 'l', long)]
    pub split: bool,
    /// Stop after this many records
    #[arg(short, long, value_name = "N")]
    pub count: Option<u64>,
    /// Copy the records that are sent to stdout, each followed by -D
    #[arg(short = 'T', long)]
    pub tee: bool,
    /// kcat's flag for producing, so that its command lines work as they are
    #[arg(short = 'P', hide = true)]
    _producer_mode: bool,
    #[command(flatten)]
    pub settings: Settings,
}

impl Args {
    pub fn inputs(&self) -> Vec<&Path> {
        if self.files.is_empty() { vec![Path::new(STDIN)] } else { self.files.iter().map(AsRef::as_ref).collect() }
    }

    /// A place in the input, in the words of someone who wants to find it again.
    pub fn place(&self, Position { input, record }: Position) -> String {
        let unit = if self.delimiter.bytes() == b"\n" { "line" } else { "record" };
        match self.inputs()[input] {
            path if path == Path::new(STDIN) => format!("{unit} {record} of stdin"),
            path if self.split => format!("{unit} {record} of {}", path.display()),
            path => format!("the file {}", path.display()),
        }
    }
}

fn parse_header(text: OsString) -> Result<(String, Option<Vec<u8>>), &'static str> {
    let mut parts = text.as_bytes().splitn(2, |&byte| byte == b'=');
    let name = str::from_utf8(parts.next().unwrap_or_default());
    Ok((
        name.map_err(|_| "a header's name must be UTF-8; only its value can be any bytes")?.into(),
        parts.next().map(Vec::from),
    ))
}
