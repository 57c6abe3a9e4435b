//! The store, on a disk in memory. The simulation has it under a producer, with crashes.

use super::encoding::verified;
use super::fuzz::{SEPARATOR, read_any_spool};
use super::memory::MemoryDisk;
use super::*;
use crate::crc;
use crate::protocol::batch::{BatchSequence, Codec, Placement, ProducerId, RecordFields, Timestamps};

fn partition(index: u32) -> PartitionId {
    PartitionId { topic: "logs".into(), index }
}

fn open(disk: &MemoryDisk, limit: u64) -> Store {
    Store::open(Box::new(disk.clone()), limit).unwrap()
}

fn append(store: &mut Store, index: u32, numbers: std::ops::Range<u64>, value: &[u8]) -> Result<(), SpoolError> {
    write(store, entries(index, numbers, value))
}

fn write(store: &mut Store, mut entries: Entries) -> Result<(), SpoolError> {
    store.start_append(&mut [&mut entries]).and_then(|()| store.finish_append(&[&entries]))
}

/// One record in each, whose token is its entry's number.
fn entries(index: u32, numbers: std::ops::Range<u64>, value: &[u8]) -> Entries {
    let (mut entries, mut plain) = (Entries::default(), Vec::new());
    let fields = RecordFields { key: None, value_bytes: Some(value.len()), headers: &[] };
    fields.put_with(value, Placement::new(fields.content_bytes(), 0, 0), &mut plain);
    for number in numbers {
        let (partition, timestamps, plain_bytes) =
            (partition(index), Timestamps { base: 5, max: 5 }, plain.len() as u32);
        let head = Head { partition, number, records: 1, codec: Codec::None, plain_bytes, timestamps, opened_at: 7 };
        let tags = [StoredTag { index: 0, token: Some(number), deadline: None }];
        entries.push(head, &tags, crc::append(0, &plain), |out| out.extend_from_slice(&plain));
    }
    entries
}

fn tokens(store: &mut Store) -> Vec<u64> {
    store.records().map(|record| record.unwrap().token.unwrap()).collect()
}

fn finish(store: &mut Store, index: u32, next: u64) {
    store.set_checkpoint(&partition(index), Checkpoint { parts: Vec::new(), next });
    store.save().unwrap();
}

#[test]
fn entries_that_their_own_checkpoint_has_passed_stay_finished() {
    let disk = MemoryDisk::default();
    let (mut store, staged) = (open(&disk, 1 << 20), entries(0, 0..3, b"sent from memory"));
    store.expect(&staged);
    finish(&mut store, 0, 2);
    write(&mut store, staged).unwrap();
    store.stop_expecting();
    assert_eq!([tokens(&mut store), tokens(&mut open(&disk, 1 << 20))], [[2], [2]]);
}

#[test]
fn no_power_cut_brings_back_a_failed_write_whose_undoing_failed_at_first() {
    for seed in 0..40 {
        let disk = MemoryDisk::default();
        let mut store = open(&disk, 1 << 20);
        let sync = disk.state().calls + 1;
        disk.state().failing_calls = sync..sync + 2;
        append(&mut store, 0, 0..3, b"failed").unwrap_err();
        append(&mut store, 1, 3..4, b"safe").unwrap();
        disk.state().cut_power(&mut fastrand::Rng::with_seed(seed));
        assert_eq!(tokens(&mut open(&disk, 1 << 20)), [3], "seed {seed}");
    }
}

#[test]
fn any_damaged_byte_costs_its_own_batch_alone_and_is_kept_aside() {
    for is_closed in [false, true] {
        let whole = MemoryDisk::default();
        let mut store = open(&whole, 1 << 20);
        append(&mut store, 0, 0..3, b"KFRB is in the value").unwrap();
        is_closed.then(|| store.close().unwrap());
        let (files, name) = (whole.state().files.clone(), segment::name(0));
        let entry_bytes = files[&name].len() / 3;
        for offset in 0..3 * entry_bytes {
            let (disk, hit) = (MemoryDisk::with_files(files.clone()), offset / entry_bytes);
            disk.state().damage(&name, offset);
            let mut store = open(&disk, 1 << 20);
            assert_eq!(tokens(&mut store), Vec::from_iter((0..3).filter(|&it| it != hit as u64)), "byte {offset}");
            assert_eq!((store.usage().damaged, disk.state().bytes_in(".damaged")), (1, entry_bytes), "byte {offset}");
        }
    }
}

#[test]
fn a_write_that_was_cut_short_is_no_damage() {
    let whole = MemoryDisk::default();
    append(&mut open(&whole, 1 << 20), 0, 0..2, b"value").unwrap();
    let (mut files, name) = (whole.state().files.clone(), segment::name(0));
    let entry_bytes = files[&name].len() / 2;
    for length in (0..2 * entry_bytes).rev() {
        files.get_mut(&name).unwrap().truncate(length);
        let mut store = open(&MemoryDisk::with_files(files.clone()), 1 << 20);
        assert_eq!((tokens(&mut store).len(), store.usage().damaged), (length / entry_bytes, 0), "{length} bytes");
    }
}

#[test]
fn a_segment_inside_a_record_is_not_taken_for_entries() {
    let (inner, outer) = (MemoryDisk::default(), MemoryDisk::default());
    append(&mut open(&inner, 1 << 20), 0, 5..8, b"inner").unwrap();
    append(&mut open(&outer, 1 << 20), 0, 0..2, &inner.state().files[&segment::name(0)]).unwrap();
    outer.state().damage(&segment::name(0), 0);
    assert_eq!(tokens(&mut open(&outer, 1 << 20)), [1]);
}

#[test]
fn a_start_reads_little_of_a_large_spool() {
    let disk = MemoryDisk::default();
    let mut store = open(&disk, 4 << 20);
    (0..200).for_each(|round| append(&mut store, round as u32 % 3, 100 * round..100 * (round + 1), &[7; 50]).unwrap());
    store.close().unwrap();
    let usage = open(&disk, 4 << 20).usage();
    assert_eq!((usage.waiting.records, usage.file_bytes as usize), (20_000, disk.state().bytes_in(".segment")));
    assert!(disk.state().bytes_read < usage.file_bytes as usize / 100);
}

#[test]
fn a_full_spool_and_a_full_disk_refuse_and_can_still_be_emptied() {
    for (limit, capacity) in [(20_000, None), (1 << 20, Some(20_000))] {
        let disk = MemoryDisk::default();
        disk.state().capacity = capacity;
        let mut store = open(&disk, limit);
        let (taken, error) =
            (0..).find_map(|it| Some((it, append(&mut store, 0, it..it + 1, &[7; 500]).err()?))).unwrap();
        assert_eq!(matches!(error, SpoolError::Full { .. }), capacity.is_none(), "{error}");
        assert!(taken > 20 && disk.state().bytes_in(".segment") <= 20_000);
        assert_eq!(tokens(&mut open(&MemoryDisk::with_files(disk.state().synced.clone()), limit)).len() as u64, taken);
        finish(&mut store, 0, taken);
        append(&mut store, 0, 100..110, &[7; 500]).unwrap();
        finish(&mut store, 0, 110);
        store.close().unwrap();
        assert_eq!(Vec::from_iter(disk.state().files.keys()), ["state-0", "state-1", "version"]);
    }
}

#[test]
fn a_lost_state_repeats_and_loses_nothing() {
    let disk = MemoryDisk::default();
    let mut store = open(&disk, 1 << 20);
    append(&mut store, 0, 0..4, b"value").unwrap();
    finish(&mut store, 0, 2);
    assert_eq!(tokens(&mut store), [2, 3]);
    ["state-0", "state-1"].into_iter().for_each(|name| disk.state().damage(name, 9));
    let mut store = open(&disk, 1 << 20);
    assert_eq!((tokens(&mut store), store.usage().damaged), (vec![0, 1, 2, 3], 1));
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let disk = MemoryDisk::with_files([("version".into(), b"kafring spool 12\n".to_vec())].into());
    let error = Store::open(Box::new(disk.clone()), 1 << 20).err().unwrap();
    assert_eq!(
        error.to_string(),
        r#"memory/version says "kafring spool 12", and this release reads only "kafring spool 1""#
    );
    assert_eq!(disk.state().files.len(), 1);
}

#[test]
fn no_mutation_of_a_spool_makes_its_reader_panic() {
    let disk = MemoryDisk::default();
    let mut store = open(&disk, 1 << 20);
    (0..4).for_each(|round| {
        append(&mut store, [0, u32::MAX][round as usize % 2], 2 * round..2 * round + 2, b"value").unwrap()
    });
    let part = Part { number: 1, ranges: vec![0..1, 3..4], sequence: None, maybe_written: false, may_repeat: true };
    store.set_checkpoint(&partition(0), Checkpoint { parts: vec![part], next: 2 });
    store.close().unwrap();
    let files = disk.state().files.clone();
    let state = ["state-0", "state-1"].into_iter().filter_map(|name| verified(&files[name])).max().unwrap();
    let summary = verified(&files[&segment::summary_name(0)]).unwrap();
    let seed = [&[1], &files[&segment::name(0)][..], SEPARATOR, state, SEPARATOR, summary].concat();
    assert_eq!(read_any_spool(&seed), 7);

    let (mut rng, runs) =
        (fastrand::Rng::with_seed(1), std::env::var("KAFRING_SIM_RUNS").map_or(3000, |it| it.parse().unwrap()));
    let mut counts = std::collections::BTreeSet::new();
    for _ in 0..runs {
        let mut input = seed.clone();
        for _ in 0..rng.u8(1..5) {
            let at = rng.usize(..input.len());
            let end = input.len().min(at + rng.usize(1..9));
            match rng.u8(..8) {
                0 => _ = input.drain(at..end),
                1 | 2 => input[at..end].fill([0, 0x7f, 0xff][rng.usize(..3)]),
                3 => input[at] = rng.u8(..5),
                _ => input[at] = rng.u8(..),
            }
        }
        counts.insert(read_any_spool(&input));
    }
    assert!(counts.len() > 5, "the mutations reach too little: {counts:?}");
}

#[test]
fn a_summary_whose_segment_was_removed_hides_nothing() {
    let disk = MemoryDisk::default();
    let mut store = open(&disk, 1 << 20);
    append(&mut store, 0, 0..4, b"discarded").unwrap();
    store.close().unwrap();
    disk.state().files.retain(|name, _| name.ends_with(".summary"));
    append(&mut open(&disk, 1 << 20), 1, 7..9, b"value").unwrap();
    assert_eq!(tokens(&mut open(&disk, 1 << 20)), [7, 8]);
}

#[test]
fn damage_on_a_full_disk_does_not_stop_the_drain() {
    let disk = MemoryDisk::default();
    append(&mut open(&disk, 1 << 20), 0, 0..2, b"value").unwrap();
    disk.state().damage(&segment::name(0), 0);
    disk.state().capacity = Some(0);
    let mut store = open(&disk, 1 << 20);
    assert_eq!((tokens(&mut store), store.usage().damaged), (vec![1], 1));
}

#[test]
fn only_a_partitions_own_segments_are_read_ahead_and_not_those_that_are_mostly_finished() {
    let mut store = open(&MemoryDisk::default(), 1 << 20);
    for segment in 0..4 {
        if segment != 1 {
            append(&mut store, 1, segment..segment + 1, b"small").unwrap();
        }
        append(&mut store, 0, segment..segment + 1, &[0; 70_000]).unwrap();
    }
    assert_eq!([0, 1].map(|index| store.worth_reading_ahead(&partition(index), 1)), [[1, 2], [2, 3]]);
    finish(&mut store, 0, 3);
    assert_eq!(store.worth_reading_ahead(&partition(1), 1), [3]);
}

#[test]
fn sequences_do_not_follow_a_spool_to_another_cluster() {
    let mut store = open(&MemoryDisk::default(), 1 << 20);
    append(&mut store, 0, 0..1, b"value").unwrap();
    let sequence = Some(BatchSequence { producer: ProducerId { id: 0, epoch: 0 }, base: 0 });
    let part = Part { number: 0, ranges: Vec::new(), sequence, maybe_written: true, may_repeat: false };
    store.set_checkpoint(&partition(0), Checkpoint { parts: vec![part], next: 1 });
    let after = ["a", "a", "b"].map(|cluster| {
        store.set_cluster(cluster);
        store.waiting(&partition(0)).checkpoint.parts.pop().map(|part| (part.sequence, part.may_repeat)).unwrap()
    });
    assert_eq!(after, [(sequence, false), (sequence, false), (None, true)]);
}
