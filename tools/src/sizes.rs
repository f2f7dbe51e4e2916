//! The arguments of the commands that make a store.

use barelog::Options;

use crate::values;

#[derive(clap::Args)]
pub(crate) struct Sizes {
    /// The size that the store never passes, such as 10GiB [default: all that there is]
    #[arg(long, value_name = "N", value_parser = values::size)]
    pub(crate) size: Option<u64>,
    /// The size of the WAL, from 1MiB [default: up to 64MiB as the load needs; for a copy, the original's]
    #[arg(long, value_name = "N", value_parser = values::size)]
    wal_size: Option<u64>,
}

impl Sizes {
    pub(crate) fn are_given(&self) -> bool {
        self.size.or(self.wal_size).is_some()
    }

    /// The options, with these sizes.
    pub(crate) fn of(&self, options: Options) -> Options {
        let options = self.size.into_iter().fold(options, Options::max_size);
        self.wal_size.into_iter().fold(options, Options::wal_size)
    }
}
