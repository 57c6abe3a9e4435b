//! The flags of `kafring consume`. The short ones are kcat's.

use std::str::FromStr;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::value_parser;
use kafring::consumer::Start;

use super::format::Format;
use super::unpack::Unpacker;
use crate::produce::delimiter::Delimiter;
use crate::settings::Settings;

const FIELDS: &str = "In -f: %s value, %k key, %S and %K their lengths (-1 for null), %R the value's length in 4 \
    bytes, %t topic, %p partition, %o offset, %T timestamp, %h headers, %% a percent sign; and the escapes of -D.";

#[derive(Debug, clap::Args)]
#[command(after_help = FIELDS)]
pub struct Args {
    /// The topics to read. With -G, one that starts with ^ is a pattern, which matches the start of a name
    #[arg(value_name = "TOPIC")]
    pub topics: Vec<String>,

    /// A topic to read
    #[arg(short, long)]
    pub topic: Option<String>,

    /// The partition, or -1 for all
    #[arg(short, long, default_value_t = -1, allow_negative_numbers = true, conflicts_with = "group")]
    #[arg(value_parser = value_parser!(i32).range(-1..))]
    pub partition: i32,

    /// Join this consumer group, and commit what has been printed
    #[arg(short = 'G', long)]
    pub group: Option<String>,

    /// Start at beginning, end, stored, N, -N from the end or s@MS; or stop at e@MS [default: beginning; with -G,
    /// stored]
    #[arg(short, long, allow_hyphen_values = true)]
    pub offset: Vec<Bound>,

    /// Exit at the end of every partition
    #[arg(short, long)]
    pub exit_at_end: bool,

    /// Exit after this many records
    #[arg(short, long, value_name = "N")]
    pub count: Option<u64>,

    /// Go on past a batch or a record that cannot be read, with a warning
    #[arg(short = 'E', long)]
    pub skip_bad_batches: bool,

    /// What follows each record: any bytes, with \n, \r, \t, \0, \\ and \xNN
    #[arg(short = 'D', long, value_name = "BYTES", default_value = r"\n", allow_hyphen_values = true)]
    #[arg(value_parser = OsStringValueParser::new().try_map(Delimiter::parse))]
    pub delimiter: Delimiter,

    /// Print the key, and this between it and the value
    #[arg(short = 'K', long, value_name = "BYTES", allow_hyphen_values = true)]
    #[arg(value_parser = OsStringValueParser::new().try_map(Delimiter::parse))]
    pub key_delimiter: Option<Delimiter>,

    /// Print the offset first, and then -K or a tab
    #[arg(short = 'O', long)]
    pub print_offset: bool,

    /// Print NULL for a key or value that is null or empty
    #[arg(short = 'Z', long)]
    pub print_null: bool,

    /// What to print for each record, in place of -D, -K and -O
    #[arg(short, long, allow_hyphen_values = true, value_parser = OsStringValueParser::new().try_map(Format::parse))]
    pub format: Option<Format>,

    /// Print a JSON object for each record
    #[arg(short = 'J', long, conflicts_with = "format")]
    pub json: bool,

    /// Print keys and values, or with key= or value= one of them, as binary fields: b, h, i and q for signed numbers of
    /// 1, 2, 4 and 8 bytes, capitals for unsigned, < and > for the byte order, c a character, s the rest, $ the end
    #[arg(short = 's', long, value_name = "FIELDS", conflicts_with = "json")]
    pub unpack: Vec<Unpacker>,

    /// kcat's flags for consuming and for prompt output, so that its command lines work as they are
    #[arg(short = 'C', hide = true)]
    _consumer_mode: bool,
    #[arg(short = 'u', hide = true)]
    _unbuffered: bool,

    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Clone, Copy, Debug)]
pub enum Bound {
    Start(Start),
    /// A partition ends before its first record with this timestamp or a later one.
    Before(i64),
}

impl FromStr for Bound {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |prefix| text.strip_prefix(prefix)?.parse::<i64>().ok().filter(|&number| number >= 0);
        let start = match text {
            "beginning" => Some(Start::Beginning),
            "end" => Some(Start::End),
            "stored" => Some(Start::Committed),
            _ => number("-").map(|count| Start::BeforeEnd(count as u64)),
        };
        let start = start.or(number("").map(Start::Offset)).or(number("s@").map(Start::Time));
        let bound = start.map(Self::Start).or(number("e@").map(Self::Before));
        bound.ok_or("it must be beginning, end, stored, N, -N, s@MS or e@MS")
    }
}

impl Args {
    pub fn start(&self) -> Option<Start> {
        self.offset.iter().rev().find_map(|&bound| if let Bound::Start(start) = bound { Some(start) } else { None })
    }

    pub fn end_time(&self) -> Option<i64> {
        self.offset.iter().rev().find_map(|&bound| if let Bound::Before(time) = bound { Some(time) } else { None })
    }
}
