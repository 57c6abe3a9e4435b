use std::sync::Arc;

use bytes::BufMut;
use loom::cell::UnsafeCell;
use loom::sync::Notify;

use crate::accumulator::*;
use crate::protocol::batch::{PutShort, RawRecords, RecordFields, ShortLimit, ShortPlacement, ShortRecord};
use crate::runtime::Instant;
use crate::runtime::Spans;
use crate::runtime::sync::{Doorbell, WakeOn};

/// The pool starts at a page and is smaller than one, so an address modulo this is an offset in the pool.
const PAGE_BYTES: usize = 4096;

pub fn model(preemptions: usize, test: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    builder.check(test);
}

/// loom cannot see the slabs' bytes, so every access to one is mirrored on a cell that it can see. It then fails the
/// model if two accesses to the same byte are not ordered.
struct Shadow {
    bytes: Vec<UnsafeCell<()>>,
}

// SAFETY: the cells hold nothing; they exist so that loom checks who touches them.
unsafe impl Sync for Shadow {}

/// The senders' side: one partition of one pool.
#[derive(Clone)]
pub struct Sender {
    pub queues: Arc<Queues>,
    shadow: Arc<Shadow>,
}

/// The shard's side.
pub struct Reader {
    pub pool: Arc<Pool>,
    pub intake: Intake,
    /// The shard's clock, which stands still unless a test moves it.
    pub now: Instant,
    /// Without it, only the doorbell ends a sleep.
    pub has_timer: bool,
    doorbell: Arc<Doorbell>,
    woken: Arc<Notify>,
    shadow: Arc<Shadow>,
    /// Each record's first byte and timestamp, in the order in which they would be sent.
    pub records: Vec<(u8, i64)>,
    /// Each token, with the first byte of the record that it came with.
    pub tokens: Vec<(u64, u8)>,
}

pub fn rig(slabs: usize, batch_bytes: usize) -> (Sender, Reader) {
    rig_with_limit(slabs, batch_bytes, None)
}

pub fn rig_with_limit(slabs: usize, batch_bytes: usize, backlog_limit: Option<BacklogLimit>) -> (Sender, Reader) {
    let woken = Arc::new(Notify::new());
    let doorbell = Arc::new(Doorbell::new({
        let woken = woken.clone();
        move || woken.notify()
    }));
    let mut pool = Pool::new(slabs * SLAB_BYTES, doorbell.clone()).unwrap();
    pool.backlog_limit = backlog_limit.map(Box::new);
    let pool = Arc::new(pool);
    let (queues, mut intake) = (Arc::new(Queues::default()), Intake::new(pool.clone()));
    queues.extend(vec![PartitionQueue::new(pool.clone(), 0, batch_bytes, true)]);
    intake.add(QueueRef { queues: queues.clone(), partition: 0 });
    let shadow = Arc::new(Shadow { bytes: (0..slabs * SLAB_BYTES).map(|_| UnsafeCell::new(())).collect() });
    let sender = Sender { queues, shadow: shadow.clone() };
    let (now, records, tokens) = (Instant::now(), Vec::new(), Vec::new());
    (sender, Reader { pool, intake, now, has_timer: true, doorbell, woken, shadow, records, tokens })
}

pub fn request(mark: u8, length: usize) -> (RecordFields<'static>, ClaimRequest) {
    let fields = RecordFields { key: None, value_bytes: Some(length), headers: &[] };
    (fields, ClaimRequest::new(fields.content_bytes(), mark.into()))
}

impl Sender {
    /// Sends a record of `7 + length` bytes whose value repeats `mark`, and whose timestamp is `mark` too.
    pub fn send(&self, mark: u8, length: usize) -> Result<(), ClaimError> {
        self.send_through(&mut &*self.queues, mark, length)
    }

    pub fn send_through(&self, appender: &mut impl Appender, mark: u8, length: usize) -> Result<(), ClaimError> {
        self.send_with(appender, mark, length, self.no_slabs())
    }

    pub fn send_with(
        &self,
        appender: &mut impl Appender,
        mark: u8,
        length: usize,
        reserved: ReservedSlabs<'_>,
    ) -> Result<(), ClaimError> {
        let (_, request) = request(mark, length);
        if let Some(appended) = appender.append_short(0, request, false, self.short(mark, length)) {
            return appended.map(drop);
        }
        self.write(appender.claim(0, request, reserved)?, mark, length)
    }

    /// As a thread sends its records without a key.
    pub fn send_keeping(&self, kept: &mut KeptPlace, mark: u8, length: usize) {
        let (request, record) = (request(mark, length).1, self.short(mark, length));
        if kept.append(&self.queues, (true, || Some((0, 0))), request, false, record).is_none() {
            self.send(mark, length).unwrap();
        }
    }

    /// As a real send does it. The token is `mark` too.
    pub fn send_tagged(&self, appender: &mut impl Appender, mark: u8) -> Result<(), ClaimError> {
        let (tag, mut page) = (Tag::new(Some(mark.into()), None), self.no_slabs());
        let request = ClaimRequest { tag, ..request(mark, 1).1 };
        if let Some(appended) = appender.append_short(0, request, false, self.short(mark, 1)) {
            return appended.map(drop);
        }
        page.ensure_tag_page(self.queues[0].account())?;
        let mut claim = appender.claim(0, request, self.no_slabs())?;
        claim.put_tag(tag, &mut page);
        self.write(claim, mark, 1)
    }

    pub fn write(&self, mut claim: impl Claim, mark: u8, length: usize) -> Result<(), ClaimError> {
        let mut bytes = Vec::new();
        request(mark, length).0.put_with(&vec![mark; length], claim.placement(), &mut bytes);
        let mut cursor = claim.cursor();
        for byte in bytes {
            self.note_write(cursor.chunk_mut().as_mut_ptr());
            cursor.put_u8(byte);
        }
        claim.commit()
    }

    pub fn short(&self, mark: u8, length: usize) -> impl PutShort {
        struct Noted<'a>(&'a Sender, Vec<u8>);

        impl PutShort for Noted<'_> {
            fn content_bytes(&self) -> usize {
                request(0, self.1.len()).1.content_bytes
            }

            fn put(&self, placement: ShortPlacement, out: &mut [u8]) {
                out.iter().for_each(|byte| self.0.note_write(byte));
                ShortRecord::new(None, Some(&self.1), &[], ShortLimit::MAX).unwrap().put(placement, out);
            }
        }

        Noted(self, vec![mark; length])
    }

    fn note_write(&self, byte: *const u8) {
        self.shadow.bytes[byte.addr() % PAGE_BYTES].with_mut(|_| ());
    }

    pub fn no_slabs(&self) -> ReservedSlabs<'_> {
        ReservedSlabs::none(self.queues[0].pool())
    }

    pub fn writer(&self) -> ExclusiveWriter {
        ExclusiveWriter::new(self.queues.clone())
    }

    pub fn spawn<T: 'static>(&self, work: impl FnOnce(Self) -> T + 'static) -> loom::thread::JoinHandle<T> {
        let sender = self.clone();
        loom::thread::spawn(move || work(sender))
    }
}

impl Reader {
    /// Reads and frees every batch that is ready.
    pub fn take_ready(&mut self) {
        self.intake.collect();
        while self.intake.next_changed(self.now).is_some() {}
        while let Some((serial, mut sealed)) = self.intake.take(0) {
            sealed.payload.for_each_span(|span| {
                span.iter().for_each(|byte| self.shadow.bytes[byte as *const u8 as usize % PAGE_BYTES].with(|_| ()));
            });
            let plain = sealed.payload.contiguous(0..sealed.payload.len(), &mut Vec::new()).to_vec();
            let before = self.records.len();
            for raw in RawRecords::new(&plain, sealed.timestamps.base) {
                let (record, position) = (raw.decode().unwrap(), self.records.len() - before);
                let value = record.value.unwrap();
                assert!(value.iter().all(|&byte| byte == value[0]), "a torn record");
                assert!(sealed.needs_rewrite || raw.index as usize == position, "a wrong offset delta");
                assert!(record.timestamp <= sealed.timestamps.max);
                self.records.push((value[0], record.timestamp));
                if sealed.payload.has_tags() {
                    sealed.payload.for_each_tag(raw.index + 1, |index, tag| {
                        self.tokens.extend(tag.token().filter(|_| index == raw.index).map(|token| (token, value[0])));
                    });
                }
            }
            if let Serial::Shared(_) = serial {
                assert_eq!(sealed.needs_rewrite, self.records.len() - before < sealed.records as usize);
            }
            if !sealed.needs_rewrite && sealed.records > 0 {
                let timestamps = self.records[before..].iter().map(|&(_, timestamp)| timestamp);
                assert_eq!(
                    (timestamps.len(), timestamps.max()),
                    (sealed.records as usize, Some(sealed.timestamps.max))
                );
                assert_eq!(sealed.payload.continue_crc(0), crc32c::crc32c(&plain), "a wrong CRC");
            }
        }
    }

    /// What the shard does at the end of the linger.
    pub fn seal_open(&mut self) {
        self.take_ready();
        self.intake.seal_due(0, |_| true, self.now);
    }

    /// What the shard does for a flush.
    pub fn seal_all(&mut self) -> Watermark {
        self.intake.seal_all(self.now, self.now)[0]
    }

    pub fn marks(&self) -> Vec<u8> {
        self.records.iter().map(|&(mark, _)| mark).collect()
    }

    /// The shard's loop. A lost wake-up leaves it asleep, which loom reports as a deadlock.
    pub fn run_until(&mut self, wake_on: WakeOn, mut is_done: impl FnMut(&mut Self) -> bool) {
        loop {
            self.doorbell.reset();
            self.take_ready();
            if is_done(self) {
                return;
            }
            if self.has_timer && self.intake.plan_look_for_commits(self.now).is_some() {
                loom::thread::yield_now();
            } else if self.doorbell.try_sleep(wake_on) {
                self.woken.wait();
            }
        }
    }

    /// Closes the partition and takes all that it had accepted.
    pub fn drain(&mut self) {
        let end = self.intake.close(self.now, self.now)[0];
        self.run_until(WakeOn::AnyWork, |reader| reader.intake.taken(0).includes(end));
    }

    /// The records' marks, after checking that each has its own timestamp and that every slab and the lone word are back.
    pub fn finish(mut self) -> Vec<u8> {
        self.drain();
        assert_eq!(self.pool.used_bytes(), 0);
        assert!(self.intake.queue(0).is_lone_word_free());
        assert!(self.records.iter().all(|&(mark, timestamp)| i64::from(mark) == timestamp), "{:?}", self.records);
        self.marks()
    }
}

pub fn sorted(mut marks: Vec<u8>) -> Vec<u8> {
    marks.sort_unstable();
    marks
}
