//! A thread that brings segments into the page cache before they are drained.
//!
//! The drain's own reads are small and jump about, so the kernel does not read ahead of them, and each waits for the disk.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};

use rustix::fs::{Advice, fadvise, sendfile};

const WAITING_FILES_MAX: usize = 2;
/// The thread ends within this many bytes of being told to.
const PIECE_BYTES: usize = 4 << 20;

pub(super) struct ReadAhead {
    paths: Arc<SyncSender<PathBuf>>,
    thread: JoinHandle<()>,
}

impl ReadAhead {
    pub fn start() -> io::Result<Self> {
        let (paths, asked) = sync_channel::<PathBuf>(WAITING_FILES_MAX);
        let (paths, null) = (Arc::new(paths), File::options().write(true).open("/dev/null")?);
        let owner = Arc::downgrade(&paths);
        // The drain meets any failure itself.
        let run = move || asked.iter().for_each(|path| _ = read_through(&path, &null, &owner));
        Ok(Self { paths, thread: thread::Builder::new().name("kafring-read".into()).spawn(run)? })
    }

    /// Does nothing if the thread is far behind.
    pub fn ask(&self, path: PathBuf) {
        _ = self.paths.try_send(path);
    }

    pub fn stop(self) {
        drop(self.paths);
        _ = self.thread.join();
    }
}

/// Sending to `/dev/null` copies nothing. `Advice::WillNeed` would do it a page at a time, at half the rate.
fn read_through<T>(path: &Path, null: &File, owner: &Weak<T>) -> io::Result<()> {
    let file = File::open(path)?;
    fadvise(&file, 0, None, Advice::Sequential)?;
    while owner.strong_count() > 0 && sendfile(null, &file, None, PIECE_BYTES)? > 0 {}
    Ok(())
}
