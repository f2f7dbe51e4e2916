//! Keeps our file descriptors from a host's standard streams, and from its forked children.
//!
//! The kernel gives out the lowest free number. If a host has closed descriptor 2 and still logs
//! to it, a device that got that number would be overwritten. So the numbers 0 to 2 are filled
//! before any descriptor is made.
//!
//! A child of `fork` shares its parent's open file descriptions, and with them their locks. So a
//! fork handler closes every [`Private`] descriptor in the child. The kernel's own references for
//! requests in flight are not affected, and keep the lock until those requests have ended.

use std::cell::Cell;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockWriteGuard};

use nix::errno::Errno;

use crate::Process;

/// Standard input, output and error.
const STANDARD: std::ops::RangeInclusive<RawFd> = 0..=2;
/// How often a descriptor is made again because the host closed a standard one at that moment.
const ATTEMPTS: usize = 8;

/// A fork holds this for writing, so a child never sees a descriptor that is half registered.
static FORK_LOCK: RwLock<()> = RwLock::new(());
/// The descriptors that a child closes, each with the process that made it.
static REGISTERED: Mutex<Vec<(RawFd, Process)>> = Mutex::new(Vec::new());

thread_local! {
    /// The lock that this thread holds while it forks. Without a destructor, it is always usable.
    static FORK_GUARD: Cell<Option<ManuallyDrop<RwLockWriteGuard<'static, ()>>>> =
        const { Cell::new(None) };
}

/// Runs `make`, so that no descriptor that it makes gets the number of a standard stream.
///
/// Each of the numbers 0 to 2 that is closed gets a placeholder first. Reading or writing a
/// placeholder fails as it did on the closed descriptor, and `exec` closes it. A placeholder is
/// never closed here, because the host may have put a file of its own on that number since.
pub fn open_private<T, E: Into<io::Error>>(make: impl FnOnce() -> Result<T, E>) -> io::Result<T> {
    // SAFETY: the call only reads a descriptor's flags.
    let is_closed = |number| unsafe { libc::fcntl(number, libc::F_GETFD) } < 0;
    for _ in STANDARD.filter(|&number| is_closed(number)) {
        let placeholder = placeholder()?;
        if !STANDARD.contains(&placeholder) {
            // SAFETY: the descriptor was just made, and another thread has filled the number.
            unsafe { libc::close(placeholder) };
        }
    }
    make().map_err(Into::into)
}

/// A descriptor that can be neither read nor written.
fn placeholder() -> nix::Result<RawFd> {
    // SAFETY: the path is a C string, and the calls touch no other memory.
    unsafe {
        Errno::result(libc::open(c"/dev/null".as_ptr(), libc::O_PATH | libc::O_CLOEXEC))
            // A chroot may have no /dev.
            .or_else(|_| Errno::result(libc::epoll_create1(libc::EPOLL_CLOEXEC)))
    }
}

/// Runs `work` while no thread of this process forks. Calls must not be nested.
pub(crate) fn without_fork<T>(work: impl FnOnce() -> T) -> T {
    static INSTALLED: AtomicBool = AtomicBool::new(false);
    // Not a `Once`, which a fork could leave running for ever in the child.
    if !INSTALLED.load(Ordering::Acquire) {
        // SAFETY: the handlers do no harm if they are registered more than once, and the child's
        // neither allocates nor waits for a lock.
        let result =
            unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(in_child)) };
        INSTALLED.store(result == 0, Ordering::Release);
    }
    let _guard = FORK_LOCK.read().unwrap_or_else(PoisonError::into_inner);
    work()
}

/// The caller holds `FORK_LOCK`.
fn registered() -> MutexGuard<'static, Vec<(RawFd, Process)>> {
    REGISTERED.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn before_fork() {
    let lock = || ManuallyDrop::new(FORK_LOCK.write().unwrap_or_else(PoisonError::into_inner));
    FORK_GUARD.set(Some(FORK_GUARD.take().unwrap_or_else(lock)));
    // After a bare `clone`, which runs no handler, an inherited number may mean anything by now.
    registered().retain(|(_, owner)| owner.is_current());
}

extern "C" fn after_fork() {
    drop(FORK_GUARD.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    for (number, _) in registered().drain(..) {
        // SAFETY: the `Private` that owns it is neither used nor closed in a child.
        unsafe { libc::close(number) };
    }
    after_fork();
}

/// The owner of a descriptor that is never 0, 1 or 2, and that a child of `fork` does not inherit.
///
/// In such a child the number may belong to another file, so the value must not be used there.
/// Dropping it there does nothing.
#[derive(Debug)]
pub(crate) struct Private<T: AsRawFd> {
    value: ManuallyDrop<T>,
    process: Process,
}

impl<T: AsRawFd> Private<T> {
    /// `make` may be called again. It must neither make nor drop another `Private`.
    pub(crate) fn open<E: Into<io::Error>>(make: impl Fn() -> Result<T, E>) -> io::Result<Self> {
        let process = Process::current();
        without_fork(|| {
            for _ in 0..ATTEMPTS {
                let value = open_private(&make)?;
                if !STANDARD.contains(&value.as_raw_fd()) {
                    registered().push((value.as_raw_fd(), process));
                    return Ok(Self { value: ManuallyDrop::new(value), process });
                }
            }
            Err(io::Error::other("another thread keeps closing descriptors 0 to 2"))
        })
    }

    /// Whether the descriptor is open, which it is not in a child of `fork`.
    pub(crate) fn is_open(&self) -> bool {
        self.process.is_current()
    }
}

impl<T: AsRawFd> Deref for Private<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: AsRawFd> DerefMut for Private<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T: AsRawFd> Drop for Private<T> {
    fn drop(&mut self) {
        if self.is_open() {
            without_fork(|| {
                registered().retain(|(number, _)| *number != self.value.as_raw_fd());
                // SAFETY: the value is not used again.
                unsafe { ManuallyDrop::drop(&mut self.value) };
            });
        }
    }
}
