//! What the disk allows a spool.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::time::Instant;

use rustix::fs::{Advice, fadvise};

use super::wire;
use crate::driver::{Job, Outcome, serve};

const WRITES_PER_FILE: usize = 16;

/// Writes ready-made batches as a spool would: 4 MiB for each sync, in files of 64 MiB that are then removed.
pub fn bare_disk_writes(job: &Job, directory: &Path) {
    let ((batches, per_batch), path) = (wire::ready_made_batches(job), directory.join("segment"));
    let bytes = batches.concat();
    serve(|span| {
        let (end, mut outcome) = (Instant::now() + span.length, Outcome::default());
        while Instant::now() < end {
            let mut file = File::create(&path).unwrap();
            for _ in 0..WRITES_PER_FILE {
                file.write_all(&bytes).and_then(|()| file.sync_data()).unwrap();
                outcome.records += batches.len() as u64 * per_batch;
            }
            fs::remove_file(&path).unwrap();
        }
        outcome
    });
}

/// Reads ten such files from end to end, lap after lap, with none of them in the page cache.
pub fn bare_disk_reads(job: &Job, directory: &Path) {
    let (batches, per_batch) = wire::ready_made_batches(job);
    let (mut bytes, paths) = (batches.concat(), (0..10).map(|number| directory.join(format!("{number}"))));
    for mut file in paths.clone().map(|path| File::create(path).unwrap()) {
        (0..WRITES_PER_FILE).try_for_each(|_| file.write_all(&bytes)).and_then(|()| file.sync_data()).unwrap();
    }
    serve(|span| {
        let (end, mut outcome) = (Instant::now() + span.length, Outcome::default());
        while Instant::now() < end {
            paths.clone().for_each(|path| drop_from_cache(&path));
            for mut file in paths.clone().map(|path| File::open(path).unwrap()) {
                fadvise(&file, 0, None, Advice::Sequential).unwrap();
                (0..WRITES_PER_FILE).try_for_each(|_| file.read_exact(&mut bytes)).unwrap();
                outcome.records += (WRITES_PER_FILE * batches.len()) as u64 * per_batch;
            }
        }
        outcome
    });
}

/// The file must have been synced.
pub fn drop_from_cache(path: &Path) {
    fadvise(File::open(path).unwrap(), 0, None, Advice::DontNeed).unwrap();
}
