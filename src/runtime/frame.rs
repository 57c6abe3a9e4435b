//! One message on its way to a socket: a few bytes of its own, with payloads in between that are sent from where they
//! lie.

use std::any::Any;

/// Bytes that stay where they are, unchanged, for as long as this value lives.
pub(crate) trait Spans: 'static {
    fn len(&self) -> usize;

    /// Visits the bytes in order. No span is empty.
    fn for_each_span<'a>(&'a self, visit: impl FnMut(&'a [u8]));
}

/// A `Vec` of payloads, whatever their type. One box serves the frame for life, so adding a payload allocates nothing.
trait Payloads: Any {
    fn visit<'a>(&'a self, index: usize, visit: &mut dyn FnMut(&'a [u8]));
    fn clear(&mut self);
}

impl<P: Spans> Payloads for Vec<P> {
    fn visit<'a>(&'a self, index: usize, visit: &mut dyn FnMut(&'a [u8])) {
        self[index].for_each_span(visit);
    }

    fn clear(&mut self) {
        Vec::clear(self);
    }
}

#[derive(Default)]
pub(crate) struct Frame {
    pub bytes: Vec<u8>,
    payloads: Option<Box<dyn Payloads>>,
    /// For each payload, the position in `bytes` before which it goes.
    positions: Vec<usize>,
    payload_bytes: usize,
}

impl Frame {
    pub fn len(&self) -> usize {
        self.bytes.len() + self.payload_bytes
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
        let mut start = 0;
        for (index, &end) in self.positions.iter().enumerate() {
            if start < end {
                visit(&self.bytes[start..end]);
            }
            self.payloads.iter().for_each(|payloads| payloads.visit(index, &mut visit));
            start = end;
        }
        if start < self.bytes.len() {
            visit(&self.bytes[start..]);
        }
    }

    /// Drops the payloads, and keeps the capacity.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.payloads.iter_mut().for_each(|payloads| payloads.clear());
        self.positions.clear();
        self.payload_bytes = 0;
    }
}
