//! One request on its way to a socket: a few bytes of its own, with batches' slabs in between.

use crate::accumulator::Payload;

#[derive(Default)]
pub(crate) struct Frame {
    pub bytes: Vec<u8>,
    /// Each payload, with the position in `bytes` before which it goes.
    payloads: Vec<(usize, Payload)>,
    payload_bytes: usize,
}

impl Frame {
    pub fn len(&self) -> usize {
        self.bytes.len() + self.payload_bytes
    }

    pub fn push_payload(&mut self, payload: Payload) {
        self.payload_bytes += payload.len();
        self.payloads.push((self.bytes.len(), payload));
    }

    /// Visits the request's bytes in order. No span is empty.
    pub fn for_each_span<'a>(&'a self, mut visit: impl FnMut(&'a [u8])) {
        let mut start = 0;
        for (end, payload) in &self.payloads {
            if start < *end {
                visit(&self.bytes[start..*end]);
            }
            payload.for_each_span(&mut visit);
            start = *end;
        }
        if start < self.bytes.len() {
            visit(&self.bytes[start..]);
        }
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.payloads.clear();
        self.payload_bytes = 0;
    }
}
