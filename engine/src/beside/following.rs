//! What a read-only core keeps between two looks at its store.

use std::time::Duration;

use super::follower::Follower;
use crate::Error;

pub(crate) struct Following {
    /// `None` while it is lent out for a look.
    pub(crate) follower: Option<Box<Follower>>,
    pub(crate) next_look: Duration,
    pub(crate) has_owner: bool,
    /// Why no more may come.
    pub(crate) failure: Option<Error>,
}

impl Following {
    pub(crate) fn new(follower: Follower, has_owner: bool) -> Self {
        Self {
            follower: Some(Box::new(follower)),
            next_look: Duration::ZERO,
            has_owner,
            failure: None,
        }
    }
}
