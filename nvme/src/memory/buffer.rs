//! Runs of pages: owned and writable, or shared and read-only.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::{fmt, ptr, slice};

use super::region::Region;
use super::{Mapping, PAGE};
use crate::sync::fence;

/// Aligned memory that a device can reach. It goes back to its [`Pool`](crate::Pool) when
/// dropped, on any thread.
///
/// Submitting a buffer moves it into the queue, so nothing can touch it while the device does.
/// A child of `fork` does not inherit its memory, and may only drop it.
pub struct Buffer {
    region: Arc<Region>,
    first_page: usize,
    length: usize,
}

/// The pages that `length` bytes take. An empty buffer keeps one, to count its shares in.
pub(super) fn pages_for(length: usize) -> usize {
    length.div_ceil(PAGE).max(1)
}

impl Buffer {
    /// Takes `length` bytes from `region`, for the one pool that owns it.
    pub(super) fn lend(region: &Arc<Region>, length: usize) -> Option<Self> {
        let first_page = region.lend(pages_for(length))?.start;
        Some(Self { region: Arc::clone(region), first_page, length })
    }

    fn pages(&self) -> Range<usize> {
        self.first_page..self.first_page + pages_for(self.length)
    }

    /// The mapping, and where in it the buffer begins.
    pub(crate) fn position(&self) -> (&Mapping, usize) {
        (&self.region.mapping, self.first_page * PAGE)
    }

    fn start(&self) -> *mut u8 {
        self.region.mapping.start().wrapping_add(self.first_page * PAGE)
    }

    /// Its length. This does not touch the bytes, which a child of `fork` does not have.
    #[inline]
    pub fn len(&self) -> usize {
        self.length
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Shortens the buffer, and gives the pages that it no longer needs back to the pool.
    pub fn truncate(&mut self, length: usize) {
        let end = self.pages().end;
        self.length = self.length.min(length);
        self.region.take_back(self.pages().end..end);
    }

    /// Gives up writing, so that the bytes can be shared, also with a write in flight.
    pub fn freeze(self) -> Frozen {
        let this = ManuallyDrop::new(self);
        let pages = this.pages();
        // SAFETY: `this` is never dropped or used again, so its `Arc` is moved, not duplicated.
        let region = unsafe { ptr::read(&this.region) };
        region.shares[pages.start].store(1, Ordering::Relaxed);
        let start = pages.start * PAGE;
        Frozen { region, pages, view: start..start + this.length }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the pages are initialised, lie in a mapping that `region` keeps alive, and are
        // lent to this buffer alone. The queue holds the buffer while a device writes to it.
        unsafe { slice::from_raw_parts(self.start(), self.length) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `&mut self` rules out any other reference.
        unsafe { slice::from_raw_parts_mut(self.start(), self.length) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.region.take_back(self.pages());
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Buffer({} bytes)", self.length)
    }
}

/// A read-only view of a frozen [`Buffer`]. Cloning and slicing neither copy nor allocate; the
/// whole buffer goes back to its pool with the last view.
pub struct Frozen {
    region: Arc<Region>,
    pages: Range<usize>,
    /// Bytes of the region, within `pages`.
    view: Range<usize>,
}

impl Frozen {
    /// Its length. This does not touch the bytes, which a child of `fork` does not have.
    #[inline]
    pub fn len(&self) -> usize {
        self.view.len()
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A view of part of this one.
    ///
    /// # Panics
    /// If `range` is out of bounds, as slicing does.
    #[inline]
    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.view.len(), "slice out of bounds");
        let mut part = self.clone();
        part.view = self.view.start + range.start..self.view.start + range.end;
        part
    }

    /// The mapping, and where in it the view begins.
    pub(crate) fn position(&self) -> (&Mapping, usize) {
        (&self.region.mapping, self.view.start)
    }
}

impl Clone for Frozen {
    #[inline]
    fn clone(&self) -> Self {
        // The `Arc` is cloned first: its guard against overflow then bounds the shares too.
        let region = Arc::clone(&self.region);
        region.shares[self.pages.start].fetch_add(1, Ordering::Relaxed);
        Self { region, pages: self.pages.clone(), view: self.view.clone() }
    }
}

impl Deref for Frozen {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        let start = self.region.mapping.start().wrapping_add(self.view.start);
        // SAFETY: the view lies in pages that stay lent while a share exists. Nothing writes to
        // them: freezing consumed the only `Buffer`, and a read command takes no `Frozen`.
        unsafe { slice::from_raw_parts(start, self.view.len()) }
    }
}

impl Drop for Frozen {
    #[inline]
    fn drop(&mut self) {
        if self.region.shares[self.pages.start].fetch_sub(1, Ordering::Release) == 1 {
            // As in `Arc`: every other holder's reads come before the pages are lent again.
            fence(Ordering::Acquire);
            self.region.take_back(self.pages.clone());
        }
    }
}

impl fmt::Debug for Frozen {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Frozen({} bytes)", self.view.len())
    }
}

#[cfg(test)]
mod models {
    use loom::thread;

    use super::*;
    use crate::sync::{Plain, model};

    fn region(pages: usize) -> Arc<Region> {
        Arc::new(Region::new(Mapping::anonymous(pages * PAGE).unwrap()))
    }

    fn lend_when_free(region: &Arc<Region>, length: usize) -> Buffer {
        loop {
            match Buffer::lend(region, length) {
                Some(buffer) => return buffer,
                None => thread::yield_now(),
            }
        }
    }

    #[test]
    fn pages_are_lent_again_only_after_their_last_holders_writes() {
        model(|| {
            let (region, pages) = (region(2), [(); 2].map(|()| Plain::default()));
            let mut buffer = Buffer::lend(&region, 2 * PAGE).unwrap();
            let held = pages.clone();
            let holder = thread::spawn(move || {
                held[1].write();
                buffer.truncate(PAGE);
                held[0].write();
            });
            let buffers = [(); 2].map(|()| {
                let buffer = lend_when_free(&region, PAGE);
                pages[buffer.first_page].write();
                buffer
            });
            holder.join().unwrap();
            assert_ne!(buffers[0].first_page, buffers[1].first_page);
            assert_eq!(region.free_bytes(), 0);
        });
    }

    #[test]
    fn a_frozen_buffer_is_lent_again_once_and_only_after_the_reads_of_all_its_views() {
        model(|| {
            let (region, page) = (region(1), Plain::default());
            let frozen = Buffer::lend(&region, PAGE).unwrap().freeze();
            let (view, viewed) = (frozen.clone(), page.clone());
            let reader = thread::spawn(move || {
                let _part = view.slice(0..1);
                drop(view);
                viewed.read();
            });
            page.read();
            drop(frozen);
            let _buffer = lend_when_free(&region, PAGE);
            page.write();
            reader.join().unwrap();
            assert_eq!(region.free_bytes(), 0);
        });
    }
}
