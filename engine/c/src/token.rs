//! A submission's outcome.

use std::mem::MaybeUninit;

use barelog::Token;

use crate::arguments::{Out, barelog_range, require, timeout};
use crate::boundary::{call, free, guard};
use crate::status::barelog_status::{self, BARELOG_OK, BARELOG_PENDING, BARELOG_UNKNOWN};

/// Stands for one submission. A partition's tokens resolve in the order of their submission.
pub struct barelog_token(Token);

impl From<Token> for barelog_token {
    fn from(token: Token) -> Self {
        Self(token)
    }
}

/// The offsets of its records, which are known at once. For a batch, those of its first change.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_token_offsets(
    token: Option<&barelog_token>,
    range: Option<&mut MaybeUninit<barelog_range>>,
) -> barelog_status {
    call(|| {
        require!(token, range);
        range.write(token.0.offsets().into());
        Ok(())
    })
}

/// The outcome: BARELOG_OK if the submission is durable, BARELOG_UNKNOWN, or why it is not stored.
/// It never changes. Until there is one, this gives BARELOG_PENDING at the timeout; 0 polls.
///
/// With BARELOG_FOREVER this thread may make the write itself, which is the fastest way.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_token_wait(
    token: Option<&barelog_token>,
    timeout_us: u64,
) -> barelog_status {
    guard(BARELOG_UNKNOWN, || {
        require!(token);
        let outcome = match timeout(timeout_us) {
            None => Some(token.0.wait()),
            Some(timeout) if timeout.is_zero() => token.0.outcome(),
            Some(timeout) => token.0.wait_timeout(timeout),
        };
        Ok(outcome.transpose()?.map_or(BARELOG_PENDING, |()| BARELOG_OK))
    })
}

/// Another handle for the same submission.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_token_clone(
    token: Option<&barelog_token>,
    new_token: Option<&mut MaybeUninit<*mut barelog_token>>,
) -> barelog_status {
    call(|| {
        let new_token = Out::new(new_token, "new_token")?;
        require!(token);
        new_token.give(token.0.clone())
    })
}

/// Frees the handle. The submission goes on.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_token_free(token: Option<Box<barelog_token>>) {
    free(token);
}
