//! A frame whose pages the kernel still refers to, although it has been sent.

use memmap2::MmapMut;

use super::Frame;
use super::spares::Lease;

/// The kernel never says when it has finished with the pages, but the other side's reply shows it. To drop a loan
/// without one is safe: its pages are then never written again, and others take their place.
pub(crate) struct Loan {
    frame: Frame,
    /// Copies of the bytes that could not be lent where they lie.
    copies: Option<Lease<MmapMut>>,
}

impl Loan {
    pub fn begin(frame: Frame, copies: Option<Lease<MmapMut>>) -> Self {
        frame.begin_loan();
        Self { frame, copies }
    }

    /// Call when the frame has been answered.
    pub fn end(self) -> Frame {
        self.frame.end_loan();
        self.copies.into_iter().for_each(Lease::give_back);
        self.frame
    }
}
