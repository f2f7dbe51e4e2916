//! The order in which commands start.

/// Which commands go first when the device has no room for all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Priority {
    /// Small and waited for. Part of the queue is kept for these alone.
    Urgent,
    /// Waited for.
    Foreground,
    /// Everything else.
    #[default]
    Normal,
}
