//! Locking that ignores poison.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No code here leaves shared state half changed, so a panic elsewhere does not spoil it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
