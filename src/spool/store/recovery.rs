//! Opens a spool, however the last process left it.

use std::collections::{BTreeMap, BTreeSet};

use super::Store;
use crate::spool::disk::Result;
use crate::spool::queue::{Place, Queue, Run};
use crate::spool::segment::{self, Summary};
use crate::spool::state::{State, StateFiles};
use crate::spool::{Disk, SpoolError};

pub(in crate::spool) const VERSION_FILE: &str = "version";
const VERSION: &str = "kafring spool 1";

impl Store {
    /// It reads the summaries, and the heads in those segments that have none or are partly finished.
    pub fn open(mut disk: Box<dyn Disk>, limit: u64) -> Result<Self> {
        let files: BTreeMap<_, _> = disk.list()?.into_iter().collect();
        check_version(&mut *disk, files.contains_key(VERSION_FILE))?;
        let segments: BTreeMap<_, _> =
            files.iter().filter_map(|(name, &length)| Some((segment::number_in(name)?, length))).collect();
        let (state_files, state) = StateFiles::open(&mut *disk, &files)?;
        let has_lost_state = state.is_none() && !segments.is_empty();
        if has_lost_state {
            tracing::warn!("the state of the spool in {} is lost, so batches may repeat", disk.directory().display());
        }
        let State { first_segment, next_segment, void_from, cluster_id, checkpoints } = state.unwrap_or_default();
        let used = files.keys().filter_map(|name| segment::number_of_any(name)).chain(void_from.map(|at| at.segment));
        let queue = |(id, checkpoint)| {
            (id, Queue { checkpoint, last_segment: segments.keys().max().copied(), ..Queue::default() })
        };
        let mut store = Self {
            disk,
            state_files,
            limit,
            cluster_id,
            queues: checkpoints.into_iter().map(queue).collect(),
            segments: BTreeMap::new(),
            active: used.max().map_or(0, |last| last + 1).max(first_segment).max(next_segment),
            next_number: 0,
            is_saved: segments.is_empty(),
            expected: Default::default(),
            failed_write: None,
            damaged: has_lost_state.into(),
        };
        for (segment, length) in segments {
            let summary_bytes = files.get(&segment::summary_name(segment)).copied();
            match void_from.filter(|position| position.segment == segment) {
                _ if segment < first_segment => store.remove_segment(segment),
                Some(void) => {
                    store.scan_unclosed(segment, length, void.offset.min(length))?;
                    // The old summary lists the copies, and must not come back.
                    summary_bytes.map(|_| store.disk.sync(&segment::summary_name(segment))).transpose()?;
                }
                None => store.add_segment(segment, length, summary_bytes)?,
            }
        }
        let orphans = files.keys().filter_map(|name| segment::number_of_any(name));
        for orphan in BTreeSet::from_iter(orphans.filter(|&it| !files.contains_key(&segment::name(it)))) {
            store.remove_segment(orphan);
        }
        let partly_finished: Vec<_> = store.queues.values_mut().filter_map(Queue::drop_finished).collect();
        BTreeSet::from_iter(partly_finished).into_iter().try_for_each(|segment| store.locate(segment, None))?;
        store.next_number = store.queues.values().map(Queue::end).max().unwrap_or(0);
        if store.partitions().next().is_none() {
            store.cluster_id = None;
        }
        Ok(store)
    }

    fn add_segment(&mut self, segment: u64, length: u64, summary_bytes: Option<u64>) -> Result<()> {
        let bytes = summary_bytes.and_then(|bytes| self.disk.read(&segment::summary_name(segment), 0..bytes).ok());
        let Some(summary) = bytes.as_deref().and_then(Summary::decode) else {
            return self.scan_unclosed(segment, length, length);
        };
        self.segments.insert(segment, summary.length.min(length));
        for (id, numbers, totals) in summary.partitions {
            self.queues.entry(id).or_default().push_run(Run { segment, numbers, totals, places: None });
        }
        Ok(())
    }

    /// Only its first `valid` bytes count. An entry that these end in was never reported safe.
    fn scan_unclosed(&mut self, segment: u64, length: u64, valid: u64) -> Result<()> {
        let (scan, name) = (segment::scan(&mut *self.disk, segment, valid)?, segment::name(segment));
        scan.damage.into_iter().try_for_each(|range| self.set_aside(segment, range))?;
        let valid = scan.torn_at.unwrap_or(valid);
        if valid < length {
            self.disk.truncate(&name, valid)?;
        }
        self.disk.sync(&name)?;
        self.segments.insert(segment, valid);
        for (offset, outline) in &scan.entries {
            self.queues.entry(outline.head.partition.clone()).or_default().push(segment, Place::new(*offset, outline));
        }
        self.summarize(segment);
        Ok(())
    }
}

fn check_version(disk: &mut dyn Disk, exists: bool) -> Result<()> {
    let (bytes, line) = (if exists { disk.read(VERSION_FILE, 0..100)? } else { Vec::new() }, format!("{VERSION}\n"));
    let found = String::from_utf8_lossy(&bytes);
    if found.trim() == VERSION {
        return Ok(());
    } else if !line.starts_with(found.trim_end_matches('\0')) {
        let path = disk.directory().join(VERSION_FILE);
        return Err(SpoolError::UnknownFormat { path, found: found.trim().into(), known: VERSION });
    }
    // The directory is new, or its first process died here.
    disk.write(VERSION_FILE, 0, line.as_bytes())?;
    disk.sync(VERSION_FILE)
}
