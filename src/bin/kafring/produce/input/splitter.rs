//! Cuts a stream into records, in memory that does not grow with the input.

use std::io::{self, Read};

use crate::produce::delimiter::Delimiter;

const READ_BYTES: usize = 256 << 10;

#[derive(Debug, PartialEq)]
pub enum RawRecord<'a> {
    Bytes(&'a [u8]),
    /// Given as soon as the limit is passed. The rest of the record is then skipped, not kept.
    TooLong,
}

/// Call `next_record` until it gives `None`, then `fill`, until that gives `false`. Only `fill` can block.
pub struct Splitter<'a, R> {
    input: R,
    delimiter: &'a Delimiter,
    bytes_max: usize,
    buffer: Vec<u8>,
    /// The current record starts at `start`. No delimiter starts before `searched`. Input ends at `end`.
    start: usize,
    searched: usize,
    end: usize,
    is_skipping: bool,
    is_at_eof: bool,
}

impl<'a, R: Read> Splitter<'a, R> {
    pub fn new(input: R, delimiter: &'a Delimiter, bytes_max: usize) -> Self {
        Self {
            input,
            delimiter,
            bytes_max,
            buffer: Vec::new(),
            start: 0,
            searched: 0,
            end: 0,
            is_skipping: false,
            is_at_eof: false,
        }
    }

    /// The next record among the bytes that were read. Input need not end with a delimiter.
    pub fn next_record(&mut self) -> Option<RawRecord<'_>> {
        let width = self.delimiter.bytes().len();
        loop {
            let (stop, next) = match self.delimiter.find(&self.buffer[self.searched..self.end]) {
                Some(at) => (self.searched + at, self.searched + at + width),
                None if self.is_at_eof && self.start < self.end => (self.end, self.end),
                None => break,
            };
            let record = self.start..stop;
            (self.start, self.searched) = (next, next);
            if !std::mem::take(&mut self.is_skipping) {
                return Some(if record.len() > self.bytes_max {
                    RawRecord::TooLong
                } else {
                    RawRecord::Bytes(&self.buffer[record])
                });
            }
        }
        // The last bytes may be the beginning of a delimiter.
        self.searched = self.end.saturating_sub(width - 1).max(self.start);
        let has_passed_limit = !self.is_skipping && self.searched - self.start > self.bytes_max;
        self.is_skipping |= has_passed_limit;
        if self.is_skipping {
            self.start = self.searched;
        }
        has_passed_limit.then_some(RawRecord::TooLong)
    }

    pub fn buffered_bytes(&self) -> usize {
        self.end - self.start
    }

    /// Reads more. Gives `false` once there is nothing left for `next_record`.
    pub fn fill(&mut self) -> io::Result<bool> {
        if self.is_at_eof {
            return Ok(false);
        }
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.searched, self.end) = (0, self.searched - self.start, self.end - self.start);
        }
        if self.buffer.len() < self.end + READ_BYTES {
            self.buffer.resize(self.end + READ_BYTES, 0);
        }
        match self.input.read(&mut self.buffer[self.end..]) {
            Ok(0) => self.is_at_eof = true,
            Ok(count) => self.end += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives its bytes a few at a time, as a pipe may.
    struct Trickle<'a>(&'a [u8], fastrand::Rng);

    impl Read for Trickle<'_> {
        fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
            self.0.read(&mut out[..self.1.usize(1..9)])
        }
    }

    #[test]
    fn agrees_with_splitting_the_whole_input_at_once() {
        for seed in 0..3000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut text = |length| -> String { (0..rng.usize(length)).map(|_| rng.char('a'..='c')).collect() };
            let (input, delimiter, bytes_max) = (text(0..80), text(1..4), text(0..20).len());
            let expected: Vec<_> = input
                .split_terminator(&delimiter)
                .map(|record| (record.len() <= bytes_max).then(|| record.as_bytes().to_vec()))
                .collect();

            let delimiter = Delimiter::parse(delimiter.into()).unwrap();
            let mut splitter = Splitter::new(Trickle(input.as_bytes(), rng), &delimiter, bytes_max);
            let mut records = Vec::new();
            while splitter.fill().unwrap() {
                while let Some(record) = splitter.next_record() {
                    records.push(if let RawRecord::Bytes(bytes) = record { Some(bytes.to_vec()) } else { None });
                }
            }
            assert_eq!(records, expected, "seed {seed}");
        }
    }

    #[test]
    fn an_endless_record_is_refused_at_the_limit_and_not_kept() {
        let delimiter = Delimiter::parse(r"\n".into()).unwrap();
        let mut splitter = Splitter::new(io::repeat(b'x'), &delimiter, READ_BYTES);
        let refusals =
            (1..100).filter(|_| splitter.fill().unwrap() && splitter.next_record() == Some(RawRecord::TooLong));
        assert_eq!(refusals.collect::<Vec<_>>(), [2]);
        assert_eq!(splitter.buffer.len(), 2 * READ_BYTES);
    }
}
