//! Collects the `tracing` events of each test.

use std::cell::RefCell;
use std::io;
use std::sync::Once;

use tracing::Level;

thread_local! {
    static EVENTS: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Keeps each thread's events apart, and so each test's.
struct ToThread;

impl io::Write for ToThread {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        EVENTS.with_borrow_mut(|events| events.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn listen() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        tracing_subscriber::fmt()
            .with_ansi(false)
            .with_max_level(Level::DEBUG)
            .with_writer(|| ToThread)
            .init();
    });
}

/// This thread's events since the last call.
pub(crate) fn heard() -> String {
    String::from_utf8(EVENTS.take()).unwrap()
}

#[track_caller]
pub(crate) fn assert_heard(level: &str, words: &str) {
    let events = heard();
    assert!(events.lines().any(|line| line.contains(level) && line.contains(words)), "{events}");
}
