//! Orders this CPU's memory accesses as a device sees them.
//!
//! Rust's atomic fences order accesses among CPUs only: on Arm they cover the inner shareable
//! domain, and on RISC-V they leave I/O out. On POWER, LoongArch and s390x the sequentially
//! consistent fence is already the strongest barrier there is.
//!
//! `docs/nvme.md` compares these barriers with Linux's and SPDK's.

const IS_X86: bool = cfg!(any(target_arch = "x86", target_arch = "x86_64"));
const IS_AARCH64: bool = cfg!(target_arch = "aarch64");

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
    // Stores stay in order, also those to uncached memory. Whoever makes a non-temporal store
    // must fence it before other code touches that memory.
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    instruction!("");
    #[cfg(target_arch = "aarch64")]
    instruction!("dsb st");
    if !IS_X86 && !IS_AARCH64 {
        full();
    }
}

/// A doorbell write comes before the register writes of a thread that this one then signals
/// through memory. A release store alone ensures that on x86 and AArch64, and not on RISC-V.
#[inline]
pub(super) fn after_doorbell() {
    if !IS_X86 && !IS_AARCH64 {
        full();
    }
}

/// The load of a phase bit comes before every later load and store.
#[inline]
pub(super) fn after_phase() {
    // Neither a load nor a store passes an earlier load.
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    instruction!("");
    // Devices are in the outer shareable domain.
    #[cfg(target_arch = "aarch64")]
    instruction!("dmb oshld");
    if !IS_X86 && !IS_AARCH64 {
        full();
    }
}

/// Every earlier access comes before every later one, even a store before a load.
#[inline]
pub(super) fn full() {
    #[cfg(target_arch = "x86_64")]
    instruction!("mfence");
    #[cfg(any(target_arch = "aarch64", target_arch = "arm"))]
    instruction!("dsb sy");
    #[cfg(any(target_arch = "riscv32", target_arch = "riscv64"))]
    instruction!("fence iorw, iorw");
    #[cfg(not(any(
        target_arch = "x86_64",
        target_arch = "aarch64",
        target_arch = "arm",
        target_arch = "riscv32",
        target_arch = "riscv64"
    )))]
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
}
