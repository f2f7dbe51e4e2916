//! Encryption at rest. A store or a backup has a random *data key*, under which the block layer
//! encrypts all that it writes. The user's [`Key`] only wraps the data key, so it can be changed
//! without rewriting any data.

mod data_key;
mod key;
mod xts;

pub(crate) use self::data_key::{CLEAR_PREFIX, DataKey, WrappedKey};
pub use self::key::Key;

/// Runs `work`, and then wipes the stack that it used, where a cipher leaves copies of its keys.
fn wiping_stack<T>(work: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn below<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let result = below(work);
    zeroize::zeroize_stack::<{ 32 << 10 }>();
    result
}
