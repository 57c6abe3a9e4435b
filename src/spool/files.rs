//! A spool's directory on a real file system.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use rustix::buffer::spare_capacity;
use rustix::fs::{FlockOperation, flock};
use rustix::io::{Errno, pread, retry_on_intr};

use super::direct::DirectWriter;
use super::disk::Result;
use super::read_ahead::ReadAhead;
use super::{Disk, SpoolError};
use crate::runtime::writeback::start_writeback;

const OPEN_FILES_MAX: usize = 8;
/// The disk takes one piece of a write while the next is copied. Each ends with a page, so that none goes twice.
const PIECE_BYTES: u64 = 1 << 20;
/// To free a removed file of this size takes longer than to start a thread for that.
const LARGE_FILE_BYTES: u64 = 4 << 20;
/// While entries are being read back, the next to be written are likely to be too, and belong in the cache.
const CACHED_BYTES_AFTER_READ: usize = 64 << 20;

pub(crate) struct Files {
    path: PathBuf,
    /// It holds the lock. Without it the spool is only looked at, and whatever would change it does nothing.
    locked: Option<File>,
    open: BTreeMap<String, File>,
    has_new_names: bool,
    direct: DirectWriter,
    /// How many more bytes go through the cache, whatever the size of their writes.
    cached_bytes_left: usize,
    /// It closes the last descriptor of a removed file, which is when the kernel frees that.
    freeing: Option<JoinHandle<()>>,
    read_ahead: Option<ReadAhead>,
}

fn failure(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> SpoolError {
    move |cause| SpoolError::Io { action, path: path.into(), cause: cause.into() }
}

fn write_through_cache(file: &File, mut offset: u64, mut bytes: &[u8]) -> io::Result<()> {
    while let Some((piece, later)) = bytes.split_at_checked((PIECE_BYTES - offset % PIECE_BYTES) as usize) {
        let end = offset + piece.len() as u64;
        file.write_all_at(piece, offset)?;
        start_writeback(file, offset..end);
        (offset, bytes) = (end, later);
    }
    file.write_all_at(bytes, offset)
}

impl Files {
    /// Makes the directory if it is missing, and keeps every other producer out of it.
    pub fn lock(path: &Path) -> Result<Self> {
        // The process may change its directory later.
        let path = std::path::absolute(path).map_err(failure("find", path))?;
        let missing = path.ancestors().take_while(|it| !it.exists()).count();
        DirBuilder::new().recursive(true).mode(0o700).create(&path).map_err(failure("make the directory", &path))?;
        for parent in path.ancestors().skip(1).take(missing) {
            File::open(parent).and_then(|it| it.sync_all()).map_err(failure("sync", parent))?;
        }
        let directory = File::open(&path).map_err(failure("open", &path))?;
        match flock(&directory, FlockOperation::NonBlockingLockExclusive) {
            Ok(()) => Ok(Self::new(path, Some(directory))),
            Err(Errno::WOULDBLOCK) => Err(SpoolError::InUse { directory: path }),
            Err(cause) => Err(failure("lock", &path)(cause.into())),
        }
    }

    pub fn read_only(path: &Path) -> Self {
        Self::new(path.into(), None)
    }

    fn new(path: PathBuf, locked: Option<File>) -> Self {
        let (open, direct, cached_bytes_left, freeing, read_ahead) = Default::default();
        // A process that was killed may have left names that are not synced.
        Self { path, locked, open, has_new_names: true, direct, cached_bytes_left, freeing, read_ahead }
    }

    fn with_file<T>(
        &mut self,
        action: &'static str,
        name: &str,
        act: impl FnOnce(&File) -> io::Result<T>,
    ) -> Result<T> {
        let (path, may_write) = (self.path.join(name), self.locked.is_some());
        if !self.open.contains_key(name) {
            let mut options = File::options();
            let options = options.read(true).write(may_write).create(may_write && action == "write").mode(0o600);
            let file = options.open(&path).map_err(failure(action, &path))?;
            self.has_new_names |= action == "write";
            if self.open.len() >= OPEN_FILES_MAX {
                self.open.clear();
            }
            self.open.insert(name.into(), file);
        }
        act(&self.open[name]).map_err(failure(action, &path))
    }

    fn change(&mut self, action: &'static str, name: &str, act: impl FnOnce(&File) -> io::Result<()>) -> Result<()> {
        if self.locked.is_some() { self.with_file(action, name, act) } else { Ok(()) }
    }

    fn await_freeing(&mut self) {
        self.freeing.take().map(JoinHandle::join);
    }
}

impl Disk for Files {
    fn directory(&self) -> &Path {
        &self.path
    }

    fn list(&mut self) -> Result<Vec<(String, u64)>> {
        let entries = fs::read_dir(&self.path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut files = Vec::new();
        for entry in entries.map_err(failure("list", &self.path))? {
            // An operator may have moved a segment to a larger disk, and left a link.
            match fs::metadata(entry.path()) {
                Ok(metadata) => files.extend(entry.file_name().into_string().map(|name| (name, metadata.len()))),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => return Err(failure("look at", &entry.path())(cause)),
            }
        }
        Ok(files)
    }

    fn read(&mut self, name: &str, range: Range<u64>) -> Result<Vec<u8>> {
        // Somebody has removed it under us, so its bytes count as damaged.
        if self.locked.is_some()
            && !self.open.contains_key(name)
            && matches!(self.path.join(name).try_exists(), Ok(false))
        {
            return Ok(Vec::new());
        }
        self.cached_bytes_left = CACHED_BYTES_AFTER_READ;
        self.with_file("read", name, |file| {
            let length = (range.end - range.start) as usize;
            let mut bytes = Vec::with_capacity(length);
            while bytes.len() < length {
                let offset = range.start + bytes.len() as u64;
                if retry_on_intr(|| pread(file, spare_capacity(&mut bytes), offset))? == 0 {
                    break;
                }
            }
            bytes.truncate(length);
            Ok(bytes)
        })
    }

    fn read_ahead(&mut self, name: &str) {
        // An export goes through the segments once for each partition, so only a drain gains by this.
        if self.locked.is_some() && self.read_ahead.is_none() {
            self.read_ahead = ReadAhead::start().ok();
        }
        self.read_ahead.iter().for_each(|thread| thread.ask(self.path.join(name)));
    }

    fn write(&mut self, name: &str, offset: u64, bytes: &[u8]) -> Result<()> {
        let is_direct = self.cached_bytes_left == 0;
        self.cached_bytes_left = self.cached_bytes_left.saturating_sub(bytes.len());
        let mut direct = std::mem::take(&mut self.direct);
        let written = self.change("write", name, |file| {
            let count = if is_direct { direct.write(file, offset, bytes)? } else { 0 };
            write_through_cache(file, offset + count as u64, &bytes[count..])
        });
        self.direct = direct;
        written
    }

    fn truncate(&mut self, name: &str, length: u64) -> Result<()> {
        self.change("truncate", name, |file| file.set_len(length))
    }

    fn sync(&mut self, name: &str) -> Result<()> {
        self.change("sync", name, File::sync_data)?;
        if let Some(directory) = self.locked.as_ref().filter(|_| self.has_new_names) {
            directory.sync_all().map_err(failure("sync", &self.path))?;
            self.has_new_names = false;
        }
        Ok(())
    }

    fn remove(&mut self, name: &str) -> Result<()> {
        let (path, file) = (self.path.join(name), self.open.remove(name));
        if self.locked.is_none() {
            return Ok(());
        }
        let is_large = |file: &File| file.metadata().is_ok_and(|it| it.len() >= LARGE_FILE_BYTES);
        let large = file.or_else(|| File::open(&path).ok()).filter(is_large);
        match fs::remove_file(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(failure("remove", &path)(cause)),
            _ => {}
        }
        if let Some(file) = large {
            self.await_freeing();
            self.freeing = thread::Builder::new().name("kafring-unlink".into()).spawn(|| drop(file)).ok();
        }
        Ok(())
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        self.read_ahead.take().into_iter().for_each(ReadAhead::stop);
        self.await_freeing();
        // To close it would not do, while a forked child has a copy of the descriptor.
        self.locked.iter().for_each(|directory| _ = flock(directory, FlockOperation::Unlock));
    }
}

#[cfg(test)]
#[test]
fn writes_of_any_length_at_any_offset_are_read_back() {
    use super::direct::DIRECT_BYTES_MIN;
    let (directory, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let (mut files, mut all) = (Files::lock(directory.path()).unwrap(), Vec::new());
    let lengths = [DIRECT_BYTES_MIN, 1, DIRECT_BYTES_MIN, DIRECT_BYTES_MIN + 4095, 13 << 20, 77, (6 << 20) + 9000];
    for (length, reads) in [false, true].into_iter().flat_map(|reads| lengths.map(|length| (length, reads))) {
        let start = all.len();
        all.resize(start + length, 0);
        rng.fill(&mut all[start..]);
        files.write("file", start as u64, &all[start..]).unwrap();
        if reads {
            assert!(files.read("file", start as u64..all.len() as u64 + 1).unwrap() == all[start..]);
        }
    }
    assert!(fs::read(directory.path().join("file")).unwrap() == all);
}
