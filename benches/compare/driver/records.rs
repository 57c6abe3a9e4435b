//! The keys and values that a driver sends. Every record's cost includes a step of this, so it is kept short.

/// The length of every key.
pub const KEY_BYTES: usize = 16;

/// Goes round a file of values, and another of keys, without end.
#[derive(Clone, Debug)]
pub struct Records {
    values: Lap,
    value_bytes: usize,
    keys: Option<Lap>,
}

impl Records {
    /// `keys` is empty if records have none.
    pub fn new(keys: &'static [u8], values: &'static [u8], value_bytes: usize) -> Records {
        let lap = |file| Lap { file, rest: file };
        Records { values: lap(values), value_bytes, keys: (!keys.is_empty()).then(|| lap(keys)) }
    }

    /// Starts `part` out of `parts` of the way through each file.
    pub fn starting_at(mut self, part: usize, parts: usize) -> Records {
        let skip = |lap: &mut Lap, bytes: usize| lap.rest = &lap.file[lap.file.len() / bytes * part / parts * bytes..];
        skip(&mut self.values, self.value_bytes);
        self.keys.iter_mut().for_each(|keys| skip(keys, KEY_BYTES));
        self
    }
}

impl Iterator for Records {
    type Item = (Option<&'static [u8]>, &'static [u8]);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        Some((self.keys.as_mut().map(|keys| keys.take(KEY_BYTES)), self.values.take(self.value_bytes)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (usize::MAX, None)
    }
}

#[derive(Clone, Debug)]
struct Lap {
    file: &'static [u8],
    rest: &'static [u8],
}

impl Lap {
    #[inline(always)]
    fn take(&mut self, bytes: usize) -> &'static [u8] {
        let (item, rest) = self.rest.split_at_checked(bytes).unwrap_or_else(|| self.file.split_at(bytes));
        self.rest = rest;
        item
    }
}
