//! A disk in memory, for tests. It fills up, fails, stops in the middle of a write, and loses what was not synced.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use super::disk::Result;
use super::{Disk, SpoolError};

type Contents = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Default)]
pub(crate) struct MemoryDisk(Arc<Mutex<DiskState>>);

#[derive(Default)]
pub(crate) struct DiskState {
    /// As a process sees them.
    pub files: Contents,
    /// As a power cut is sure to leave them, and what it may or may not keep besides.
    pub synced: Contents,
    unsynced: Vec<(String, Change)>,
    /// The most bytes in all files.
    pub capacity: Option<usize>,
    /// Counted in calls: those that fail, and the one in which the process dies.
    pub failing_calls: Range<u64>,
    pub last_call: Option<u64>,
    pub calls: u64,
    pub bytes_read: usize,
}

enum Change {
    Write(usize, Vec<u8>),
    Truncate(usize),
    Remove,
}

impl Change {
    fn apply(&self, name: &str, files: &mut Contents) {
        match self {
            Self::Write(offset, bytes) => {
                let file = files.entry(name.into()).or_default();
                file.resize(file.len().max(offset + bytes.len()), 0);
                file[*offset..][..bytes.len()].copy_from_slice(bytes);
            }
            Self::Truncate(length) => files.get_mut(name).into_iter().for_each(|file| file.resize(*length, 0)),
            Self::Remove => _ = files.remove(name),
        }
    }
}

fn failure(name: &str, kind: ErrorKind) -> SpoolError {
    SpoolError::Io { action: "use", path: name.into(), cause: Arc::new(kind.into()) }
}

impl DiskState {
    pub fn has_crashed(&self) -> bool {
        self.last_call.is_some_and(|last| self.calls > last)
    }

    #[cfg(test)]
    pub fn cut_power(&mut self, rng: &mut fastrand::Rng) {
        /// Far smaller than a real one, so that small writes tear too.
        const SECTOR_BYTES: usize = 64;
        for (name, change) in self.unsynced.drain(..) {
            match (change, rng.u8(..4)) {
                (_, 0) => {}
                (Change::Write(offset, bytes), 1) => {
                    for (nth, sector) in bytes.chunks(SECTOR_BYTES).enumerate().filter(|_| rng.u8(..4) > 0) {
                        Change::Write(offset + nth * SECTOR_BYTES, sector.into()).apply(&name, &mut self.synced);
                    }
                }
                (change, _) => change.apply(&name, &mut self.synced),
            }
        }
        self.files = self.synced.clone();
    }

    /// Flips a bit, for good.
    #[cfg(test)]
    pub fn damage(&mut self, name: &str, offset: usize) {
        let copies = [&mut self.files, &mut self.synced].into_iter().filter_map(|files| files.get_mut(name));
        copies.filter_map(|file| file.get_mut(offset)).for_each(|byte| *byte ^= 0x10);
    }

    pub fn bytes_in(&self, suffix: &str) -> usize {
        self.files.iter().filter(|(name, _)| name.ends_with(suffix)).map(|(_, file)| file.len()).sum()
    }

    fn begin_call(&mut self, name: &str) -> Result<()> {
        self.calls += 1;
        let fails = self.has_crashed() || self.failing_calls.contains(&(self.calls - 1));
        if fails { Err(failure(name, ErrorKind::Other)) } else { Ok(()) }
    }

    fn change(&mut self, name: &str, change: Change) {
        change.apply(name, &mut self.files);
        self.unsynced.push((name.into(), change));
    }
}

impl MemoryDisk {
    /// Flips a bit in some entry. Returns the timestamps of its records.
    #[cfg(test)]
    pub fn damage_an_entry(&self, rng: &mut fastrand::Rng) -> Vec<i64> {
        use super::segment::{self, Position};
        let mut copy = Self::with_files(self.state().synced.clone());
        let segments =
            copy.list().unwrap().into_iter().filter_map(|(name, length)| Some((segment::number_in(&name)?, length)));
        let Some((segment, length)) = rng.choice(Vec::from_iter(segments)) else { return Vec::new() };
        let Some((offset, outline)) = rng.choice(segment::scan(&mut copy, segment, length).unwrap().entries) else {
            return Vec::new();
        };
        let (name, range, mut plain) = (segment::name(segment), offset..offset + outline.entry_bytes(), Vec::new());
        let bytes = copy.read(&name, range.clone()).unwrap();
        let Some(entry) = super::Entry::decode(Position { segment, offset }, bytes) else { return Vec::new() };
        self.state().damage(&name, rng.u64(range) as usize);
        entry.head.codec.decompress(entry.payload(), &mut plain).unwrap();
        let records = crate::protocol::batch::RawRecords::new(&plain, entry.head.timestamps.base);
        records.map(|record| record.decode().unwrap().timestamp).collect()
    }

    pub fn with_files(files: Contents) -> Self {
        Self(Arc::new(Mutex::new(DiskState { synced: files.clone(), files, ..DiskState::default() })))
    }

    pub fn state(&self) -> MutexGuard<'_, DiskState> {
        self.0.lock().unwrap()
    }
}

impl Disk for MemoryDisk {
    fn directory(&self) -> &Path {
        Path::new("memory")
    }

    fn list(&mut self) -> Result<Vec<(String, u64)>> {
        self.state().begin_call("")?;
        Ok(self.state().files.iter().map(|(name, file)| (name.clone(), file.len() as u64)).collect())
    }

    fn read(&mut self, name: &str, range: Range<u64>) -> Result<Vec<u8>> {
        let state = &mut *self.state();
        state.begin_call(name)?;
        let file = state.files.get(name).ok_or_else(|| failure(name, ErrorKind::NotFound))?;
        let bytes = file[file.len().min(range.start as usize)..file.len().min(range.end as usize)].to_vec();
        state.bytes_read += bytes.len();
        Ok(bytes)
    }

    fn write(&mut self, name: &str, offset: u64, bytes: &[u8]) -> Result<()> {
        let (state, offset) = (&mut *self.state(), offset as usize);
        let (had_crashed, begun) = (state.has_crashed(), state.begin_call(name));
        let free = state.capacity.map_or(bytes.len() + offset, |capacity| capacity.saturating_sub(state.bytes_in("")));
        let room = (state.files.get(name).map_or(0, Vec::len) + free).saturating_sub(offset);
        let taken = if begun.is_ok() { bytes.len() } else { state.calls as usize * 7919 % (bytes.len() + 1) };
        if !had_crashed {
            state.change(name, Change::Write(offset, bytes[..taken.min(room)].into()));
        }
        begun.and(if room < bytes.len() { Err(failure(name, ErrorKind::StorageFull)) } else { Ok(()) })
    }

    fn truncate(&mut self, name: &str, length: u64) -> Result<()> {
        let state = &mut *self.state();
        state.begin_call(name).map(|()| state.change(name, Change::Truncate(length as usize)))
    }

    fn sync(&mut self, name: &str) -> Result<()> {
        let state = &mut *self.state();
        state.begin_call(name)?;
        let file = state.files.get(name).ok_or_else(|| failure(name, ErrorKind::NotFound))?;
        state.synced.insert(name.into(), file.clone());
        state.unsynced.retain(|(changed, _)| changed != name);
        Ok(())
    }

    fn remove(&mut self, name: &str) -> Result<()> {
        let state = &mut *self.state();
        state.begin_call(name).map(|()| state.change(name, Change::Remove))
    }
}
