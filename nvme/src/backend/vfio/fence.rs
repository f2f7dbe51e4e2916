//! Orders this CPU's memory accesses as a device sees them.
//!
//! Rust's atomic fences order accesses among CPUs only: on Arm they cover the inner shareable
//! domain, and on RISC-V they leave I/O out. On POWER, LoongArch and s390x the sequentially
//! consistent fence is already the strongest barrier there is.

/// An instruction that is also a barrier to the compiler, which must assume that it touches any
/// memory.
#[allow(unused_macros, reason = "some architectures need no instruction of their own")]
macro_rules! instruction {
    ($text:literal) => {
        // SAFETY: a barrier changes no register, flag or memory.
        unsafe { std::arch::asm!($text, options(nostack, preserves_flags)) }
    };
}

/// Earlier stores reach memory before a later store, to a doorbell or its shadow, does.
#[inline]
pub(super) fn before_doorbell() {
    std::cfg_select! {
        // Stores stay in order, also those to uncached memory.
        any(target_arch = "x86", target_arch = "x86_64") => { instruction!(""); }
        target_arch = "aarch64" => { instruction!("dsb st"); }
        _ => { full(); }
    }
}

/// The load of a phase bit comes before every later load and store.
#[inline]
pub(super) fn after_phase() {
    std::cfg_select! {
        // Neither a load nor a store passes an earlier load.
        any(target_arch = "x86", target_arch = "x86_64") => { instruction!(""); }
        target_arch = "aarch64" => { instruction!("dsb ld"); }
        _ => { full(); }
    }
}

/// Every earlier access comes before every later one, even a store before a load.
#[inline]
pub(super) fn full() {
    std::cfg_select! {
        any(target_arch = "aarch64", target_arch = "arm") => { instruction!("dsb sy"); }
        any(target_arch = "riscv32", target_arch = "riscv64") => {
            instruction!("fence iorw, iorw");
        }
        _ => { std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst); }
    }
}
