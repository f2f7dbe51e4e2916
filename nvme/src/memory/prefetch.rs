//! Asks the CPU for memory that is about to be used.

const CACHE_LINE: usize = 64;

/// Starts to bring `bytes` into the cache, without waiting for them. On some CPUs it does nothing.
#[inline]
pub fn prefetch(bytes: &[u8]) {
    bytes.iter().step_by(CACHE_LINE).for_each(prefetch_line);
}

#[inline]
fn prefetch_line(byte: &u8) {
    let _address = std::ptr::from_ref(byte);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch changes nothing that a program can see.
    unsafe {
        std::arch::x86_64::_mm_prefetch(_address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch changes nothing that a program can see, and never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}
