//! What every exported function runs its body in: it turns failures and panics into statuses.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;
use std::thread::{self, Thread};

use crate::status::barelog_status::{self, BARELOG_INTERNAL, BARELOG_OK, BARELOG_UNKNOWN};
use crate::status::{Failure, Result};

thread_local! {
    static LAST_ERROR: RefCell<Option<CString>> = const { RefCell::new(None) };
    static FIRST_CALL: () = keep_main_thread();
}

/// Rust gives each thread that waits a handle, and frees it when the thread ends, which the main
/// thread never does. Rust points only into the middle of it, so that a leak checker would call it
/// lost in every program. This points to its start.
fn keep_main_thread() {
    static MAIN: OnceLock<Thread> = OnceLock::new();
    if rustix::thread::gettid().as_raw_pid().cast_unsigned() == std::process::id() {
        MAIN.get_or_init(thread::current);
    }
}

/// The library's version, such as "0.2.0". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The cause and the remedy of this thread's last failure, in UTF-8, or "" if it had none. The
/// string is the library's, and lasts until this thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_last_error() -> *const c_char {
    let message = LAST_ERROR.try_with(|last| last.borrow().as_deref().map(|text| text.as_ptr()));
    message.ok().flatten().unwrap_or(c"".as_ptr())
}

/// Runs a body that cannot store anything.
pub(crate) fn call(body: impl FnOnce() -> Result<()>) -> barelog_status {
    guard(BARELOG_INTERNAL, || body().map(|()| BARELOG_OK))
}

/// Runs a body that may store something. A panic may come after the admission, so nobody can say
/// that nothing was stored.
pub(crate) fn submit(body: impl FnOnce() -> Result<()>) -> barelog_status {
    guard(BARELOG_UNKNOWN, || body().map(|()| BARELOG_OK))
}

/// Frees a handle. The last one of a store closes it, which may panic like anything else.
pub(crate) fn free<T>(handle: Option<Box<T>>) {
    call(|| {
        drop(handle);
        Ok(())
    });
}

pub(crate) fn guard(
    after_panic: barelog_status,
    body: impl FnOnce() -> Result<barelog_status>,
) -> barelog_status {
    let body = || FIRST_CALL.with(|()| body());
    let outcome = panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let cause = formatted.or(payload.downcast_ref().copied()).unwrap_or("a panic");
        let message = format!("a bug in barelog ({cause}); reopen the store, and report this");
        Err(Failure(after_panic, message))
    });
    outcome.unwrap_or_else(|Failure(status, message)| {
        let message = CString::new(message.replace('\0', "\\0")).ok();
        // A call from a destructor, while its thread ends, gets the status alone.
        _ = LAST_ERROR.try_with(|last| last.replace(message));
        status
    })
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    fn last_error() -> String {
        // SAFETY: it is a C string until this thread's next failure.
        unsafe { CStr::from_ptr(barelog_last_error()) }.to_str().unwrap().into()
    }

    #[test]
    fn panic_becomes_a_status_and_is_unknown_in_a_submission() {
        assert_eq!(call(|| panic!("plain")), BARELOG_INTERNAL);
        assert!(last_error().contains("(plain)"));
        let offset = std::hint::black_box(7);
        assert_eq!(submit(|| panic!("at\0{offset}")), BARELOG_UNKNOWN);
        assert!(last_error().contains("(at\\07)"));
    }

    #[test]
    fn panic_in_a_destructor_stays_inside() {
        struct Buggy;
        impl Drop for Buggy {
            fn drop(&mut self) {
                panic!("dropped");
            }
        }
        free(Some(Box::new(Buggy)));
        assert!(last_error().contains("(dropped)"));
    }

    #[test]
    fn message_belongs_to_its_thread_and_outlasts_a_success() {
        call(|| Err(Failure::invalid("mine")));
        assert_eq!(thread::spawn(last_error).join().unwrap(), "");
        assert_eq!(call(|| Ok(())), BARELOG_OK);
        assert_eq!(last_error(), "mine");
    }

    #[test]
    fn only_an_uncertain_outcome_is_unknown() {
        use barelog::Error;
        assert_eq!(submit(|| Err(Error::Abandoned.into())), BARELOG_UNKNOWN);
        assert_eq!(submit(|| Err(Error::WriterStopped.into())), barelog_status::BARELOG_NOT_STORED);
    }
}
