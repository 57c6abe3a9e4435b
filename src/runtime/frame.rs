//! One message on its way to a socket: a few bytes of its own, with payloads in between that are sent from where they
//! lie.

use std::any::Any;

/// Bytes that stay where they are, unchanged, for as long as this value lives.
pub(crate) trait Spans: 'static {
    fn len(&self) -> usize;

    /// Visits the bytes in order. No span is empty.
    fn for_each_span<'a>(&'a self, visit: impl FnMut(&'a [u8]));

    /// Whether the kernel may keep the spans' whole pages after a send. If so, from [`Self::begin_loan`] until
    /// [`Self::end_loan`] nothing may be written to those pages, even once this value has gone.
    fn can_lend(&self) -> bool {
        false
    }

    fn begin_loan(&self) {}

    /// Never comes if the socket is lost first.
    fn end_loan(&self) {}
}

/// A `Vec` of payloads, whatever their type. One box serves the frame for life, so adding a payload allocates nothing.
trait Payloads: Any {
    fn visit<'a>(&'a self, index: usize, visit: &mut dyn FnMut(&'a [u8], bool));
    fn begin_loans(&self);
    fn end_loans(&self);
    fn clear(&mut self);
}

impl<P: Spans> Payloads for Vec<P> {
    fn visit<'a>(&'a self, index: usize, visit: &mut dyn FnMut(&'a [u8], bool)) {
        let can_lend = self[index].can_lend();
        self[index].for_each_span(|span| visit(span, can_lend));
    }

    fn begin_loans(&self) {
        self.iter().filter(|payload| payload.can_lend()).for_each(P::begin_loan);
    }

    fn end_loans(&self) {
        self.iter().filter(|payload| payload.can_lend()).for_each(P::end_loan);
    }

    fn clear(&mut self) {
        Vec::clear(self);
    }
}

#[derive(Default)]
pub(crate) struct Frame {
    pub bytes: Vec<u8>,
    /// A reply will show that the other side has read it, so its payloads may be lent.
    pub will_be_answered: bool,
    payloads: Option<Box<dyn Payloads>>,
    /// For each payload, the position in `bytes` before which it goes.
    positions: Vec<usize>,
    payload_bytes: usize,
}

impl Frame {
    pub fn len(&self) -> usize {
        self.bytes.len() + self.payload_bytes
    }

    pub(super) fn payload_count(&self) -> usize {
        self.positions.len()
    }

    /// All the payloads that a machine sends must be of one type.
    pub fn push_payload<P: Spans>(&mut self, payload: P) {
        self.payload_bytes += payload.len();
        self.positions.push(self.bytes.len());
        let payloads: &mut dyn Any = &mut **self.payloads.get_or_insert_with(|| Box::new(Vec::<P>::new()));
        payloads.downcast_mut::<Vec<P>>().expect("payloads of one type").push(payload);
    }

    /// Visits the message's bytes in order. No span is empty.
    pub fn for_each_span<'a>(&'a self, mut visit: impl FnMut(&'a [u8])) {
        self.for_each_span_to_lend(|span, _| visit(span));
    }

    /// As [`Self::for_each_span`], and says of each whether it [can be lent](Spans::can_lend).
    pub(super) fn for_each_span_to_lend<'a>(&'a self, mut visit: impl FnMut(&'a [u8], bool)) {
        let mut start = 0;
        for (index, &end) in self.positions.iter().enumerate() {
            if start < end {
                visit(&self.bytes[start..end], false);
            }
            self.payloads.iter().for_each(|payloads| payloads.visit(index, &mut visit));
            start = end;
        }
        if start < self.bytes.len() {
            visit(&self.bytes[start..], false);
        }
    }

    pub(super) fn begin_loan(&self) {
        self.payloads.iter().for_each(|payloads| payloads.begin_loans());
    }

    pub(super) fn end_loan(&self) {
        self.payloads.iter().for_each(|payloads| payloads.end_loans());
    }

    /// Drops the payloads, and keeps the capacity.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.payloads.iter_mut().for_each(|payloads| payloads.clear());
        self.positions.clear();
        (self.payload_bytes, self.will_be_answered) = (0, false);
    }
}
