//! `barelog upgrade`

use barelog::Store;

use crate::output::{note, waiting};
use crate::target::{Access, Target};

/// Give a store of an earlier release all the features of this one
///
/// That release then refuses the store, and there is no way back but a backup. No record moves. After
/// a crash the store has the old format or the new, and a second upgrade changes nothing.
#[derive(clap::Args)]
pub(crate) struct Upgrade {
    #[command(flatten)]
    target: Target,
}

impl Upgrade {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let (device, options) = (self.target.locator()?, self.target.options()?);
        let found = waiting("opening", || {
            let store = Store::open(device.clone(), options.clone().read_only(true))?;
            Ok((store.info()?.can_upgrade, store.recovery().clean))
        });
        // An upgrade that was cut short may have reached only one copy of the superblock.
        if found.map_err(|error| self.target.blame(error))? == (false, true) {
            note(format_args!("{}: the store has all features already", self.target.name()));
            return Ok(());
        }
        let store = waiting("upgrading", || Store::open(device, options.upgrade(true)));
        self.target
            .opened(store, Access::Writable)?
            .close()
            .map_err(|error| self.target.blame(error))
    }
}
