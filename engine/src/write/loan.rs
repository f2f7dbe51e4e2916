//! Tracks the buffers that callers are filling outside the lock.

use std::sync::Arc;

/// Held for as long as a caller has a body that it has yet to submit, so that others know that
/// this memory will come back.
#[derive(Clone, Debug, Default)]
pub(crate) struct Loan(Arc<()>);

impl Loan {
    pub(super) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}
