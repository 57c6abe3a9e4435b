//! Opens an input, and takes its compression and its encoding off.

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::produce::Args;

/// A mistyped name should send nothing, rather than some of the files. Gives the size of all input, if it is known.
pub fn check_files(args: &Args) -> Result<Option<u64>> {
    let size = |input| {
        let Some(path) = args.file(input) else { return Ok(None) };
        let metadata = fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(!metadata.is_dir(), "cannot read {}: it is a directory", path.display());
        Ok(metadata.is_file().then_some(metadata.len()))
    };
    Ok((0..args.inputs().len()).map(size).collect::<Result<Vec<_>>>()?.into_iter().sum())
}

pub fn open(args: &Args, input: usize, bytes_read: Arc<AtomicU64>) -> Result<Box<dyn Read + Send>> {
    let mut stream: Box<dyn Read + Send> = match args.file(input) {
        Some(path) => Box::new(Counted(File::open(path)?, bytes_read)),
        None => Box::new(Counted(io::stdin(), bytes_read)),
    };
    // Raw records are any bytes, and go as they are.
    if args.fields.format.is_none() {
        return Ok(stream);
    }
    let mut start = Vec::new();
    stream.by_ref().take(4).read_to_end(&mut start)?;
    let stream = Cursor::new(start.clone()).chain(stream);
    let stream: Box<dyn Read + Send> = match start[..] {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(stream)),
        // pzstd starts with a skippable frame.
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Box::new(zstd::Decoder::new(stream)?),
        [b'P', b'K', 3, 4] | [0xd0, 0xcf, 0x11, 0xe0] => bail!("it is a workbook or a zip file; save it as CSV"),
        _ => Box::new(stream),
    };
    // UTF-8 passes unchecked, so that a bad byte fails its record and is not replaced.
    let encoding = args.fields.encoding.filter(|encoding| *encoding != UTF_8);
    let mut decoding = DecodeReaderBytesBuilder::new();
    decoding.encoding(encoding).bom_override(true).strip_bom(true).utf8_passthru(encoding.is_none());
    Ok(Box::new(decoding.build(stream)))
}

struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).inspect(|&count| _ = self.1.fetch_add(count as u64, Relaxed))
    }
}
