//! Counts the heap allocations of the whole process's Rust code.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crossbeam::utils::CachePadded;

/// Threads count apart, so that an engine that allocates much is not slowed by a shared counter.
static COUNTS: [CachePadded<AtomicU64>; 128] = [const { CachePadded::new(AtomicU64::new(0)) }; 128];
static THREADS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static SLOT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Since the process began. Growing an allocation counts as one.
pub(crate) fn count() -> u64 {
    COUNTS.iter().map(|count| count.load(Relaxed)).sum()
}

/// A thread with a count of its own needs no locked instruction. Later threads share the last one.
fn note() {
    let shared = COUNTS.len() - 1;
    let slot = SLOT.get().unwrap_or_else(|| THREADS.fetch_add(1, Relaxed).min(shared));
    SLOT.set(Some(slot));
    if slot == shared {
        COUNTS[slot].fetch_add(1, Relaxed);
    } else {
        COUNTS[slot].store(COUNTS[slot].load(Relaxed) + 1, Relaxed);
    }
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: each call goes to the system's allocator unchanged, and `note` neither allocates nor
// unwinds.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note();
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        note();
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        note();
        // SAFETY: the caller's promise is the same.
        unsafe { System.realloc(old, layout, size) }
    }

    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise is the same.
        unsafe { System.dealloc(old, layout) }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn another_threads_allocations_are_counted() {
        let before = super::count();
        let allocate = || (0..1000).for_each(|n| drop(std::hint::black_box(Box::new(n))));
        std::thread::spawn(allocate).join().unwrap();
        assert!(super::count() - before >= 1000);
    }
}
