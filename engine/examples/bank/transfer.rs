//! The bank's business.

pub(crate) const TELLERS: u64 = 16;
pub(crate) const ACCOUNTS: u64 = 1000;
pub(crate) const OPENING_BALANCE: i64 = 10_000;

/// Money that moves between two accounts. An account may be overdrawn.
pub(crate) struct Transfer {
    pub(crate) from: String,
    pub(crate) to: String,
    pub(crate) amount: i64,
}

impl Transfer {
    /// A teller's transfer of this number. It is the same in every run, so that an auditor can
    /// work out each balance from how many transfers each teller has made.
    pub(crate) fn of(teller: u64, number: i64) -> Self {
        let mut random = fastrand::Rng::with_seed(teller << 48 | number.cast_unsigned());
        let (from, to) = (account(random.u64(..ACCOUNTS)), account(random.u64(..ACCOUNTS)));
        Self { from, to, amount: random.i64(1..=100) }
    }
}

/// The key of an account's balance.
pub(crate) fn account(number: u64) -> String {
    format!("account/{number:04}")
}

/// The key of the count of a teller's transfers.
pub(crate) fn tally(teller: u64) -> String {
    format!("teller/{teller:02}")
}
