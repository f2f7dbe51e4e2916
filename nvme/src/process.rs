//! Tells the process that made a value from a child of `fork` that has inherited it.

use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use memmap2::MmapOptions;

/// A word that holds this process's generation, and that is zero in a new child.
static MARK: AtomicPtr<AtomicU64> = AtomicPtr::new(ptr::null_mut());
/// A child inherits this count, so its generation differs from those of all its ancestors.
static NEXT_GENERATION: AtomicU64 = AtomicU64::new(1);

/// The identity of a process. Unlike a process id, it needs no system call and is never reused.
#[derive(Clone, Copy, Debug)]
pub struct Process {
    mark: &'static AtomicU64,
    generation: u64,
}

impl Process {
    /// The calling process.
    pub fn current() -> Self {
        let mark = mark().unwrap_or_else(install_mark);
        if mark.load(Relaxed) == 0 {
            // If another thread is first, its number counts.
            let _ =
                mark.compare_exchange(0, NEXT_GENERATION.fetch_add(1, Relaxed), Relaxed, Relaxed);
        }
        Self { mark, generation: mark.load(Relaxed) }
    }

    /// Whether this is the calling process, and not one that the caller was forked from.
    #[inline]
    pub fn is_current(self) -> bool {
        self.mark.load(Relaxed) == self.generation
    }
}

fn mark() -> Option<&'static AtomicU64> {
    // SAFETY: the pointer is null or comes from `install_mark`, whose memory is never freed.
    unsafe { MARK.load(Acquire).as_ref() }
}

/// Takes no lock, because a fork in another thread would leave that lock held in the child.
#[cold]
fn install_mark() -> &'static AtomicU64 {
    static FALLBACK: AtomicU64 = AtomicU64::new(0);
    extern "C" fn clear_in_child() {
        mark().inspect(|mark| mark.store(0, Relaxed));
    }
    // SAFETY: the handler only stores to an atomic, and may be registered more than once.
    unsafe { libc::pthread_atfork(None, None, Some(clear_in_child)) };
    let new = wiped_on_fork().unwrap_or(&FALLBACK);
    let _ = MARK.compare_exchange(ptr::null_mut(), ptr::from_ref(new).cast_mut(), AcqRel, Acquire);
    mark().unwrap_or(new)
}

/// A word that the kernel zeroes in a child, also in one made by a bare `clone`, which runs no
/// fork handler.
fn wiped_on_fork() -> Option<&'static AtomicU64> {
    let page = MmapOptions::new().len(size_of::<AtomicU64>()).map_anon().ok()?;
    let mut page = std::mem::ManuallyDrop::new(page);
    // SAFETY: the page is aligned, zeroed, ours alone and never unmapped. If the kernel refuses
    // the advice, the fork handler still clears the word.
    unsafe {
        libc::madvise(page.as_mut_ptr().cast(), page.len(), libc::MADV_WIPEONFORK);
        Some(AtomicU64::from_ptr(page.as_mut_ptr().cast()))
    }
}
