//! Counts a thread's system calls, with a seccomp filter that reports each and lets it go on.

use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::SeqCst};
use std::{mem, thread};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// Runs `work` on a new thread, and returns how many calls that thread made meanwhile.
pub(crate) fn system_calls_during(work: impl FnOnce() + Send) -> u64 {
    let (listener, calls) = (AtomicI32::new(0), AtomicU64::new(0));
    thread::scope(|scope| {
        scope.spawn(|| count(&listener, &calls));
        let watched = scope.spawn(|| {
            // From here on each call waits for the counter, so the hand-over must make none.
            listener.store(report_every_call(), SeqCst);
            assert!(listener.load(SeqCst) > 0, "this kernel has no seccomp notifications");
            work();
            calls.load(SeqCst)
        });
        watched.join().unwrap()
    })
}

fn report_every_call() -> i32 {
    let code = (libc::BPF_RET | libc::BPF_K) as u16;
    let mut filter = libc::sock_filter { code, jt: 0, jf: 0, k: libc::SECCOMP_RET_USER_NOTIF };
    let program = libc::sock_fprog { len: 1, filter: &mut filter };
    let (operation, flags) =
        (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
    // SAFETY: both calls affect this thread alone, and `program` is valid during the second.
    unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        libc::syscall(libc::SYS_seccomp, operation, flags, &program) as i32
    }
}

fn count(listener: &AtomicI32, calls: &AtomicU64) {
    let listener = loop {
        match listener.load(SeqCst) {
            0 => thread::yield_now(),
            ..0 => return,
            // SAFETY: the descriptor is new, and the watched thread does not use it.
            descriptor => break unsafe { OwnedFd::from_raw_fd(descriptor) },
        }
    };
    loop {
        let mut events = [PollFd::new(listener.as_fd(), PollFlags::POLLIN)];
        let _ = poll(&mut events, PollTimeout::NONE);
        if events[0].revents().unwrap().contains(PollFlags::POLLHUP) {
            return;
        }
        // SAFETY: both structures are plain integers, and are those that the requests take.
        unsafe {
            let mut call: libc::seccomp_notif = mem::zeroed();
            if libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) == 0 {
                calls.fetch_add(1, SeqCst);
                let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
                let mut answer = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags };
                libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer);
            }
        }
    }
}

#[test]
fn each_system_call_is_counted() {
    assert_eq!(system_calls_during(|| (0..3).for_each(|_| thread::yield_now())), 3);
}
