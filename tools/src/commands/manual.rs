//! `barelog completions` and `barelog man`

use std::fs;
use std::path::PathBuf;

use anyhow::Context;

use crate::output::Output;

/// Print a script that completes this command in a shell
#[derive(clap::Args)]
pub(crate) struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

/// Print the man page, or write one for each command
#[derive(clap::Args)]
pub(crate) struct Man {
    /// The folder for barelog.1, barelog-create.1 and the others; it is made if it is missing
    folder: Option<PathBuf>,
}

impl Completions {
    pub(super) fn run(self, mut definition: clap::Command) -> anyhow::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut definition, "barelog", &mut script);
        print(&script)
    }
}

impl Man {
    pub(super) fn run(self, definition: clap::Command) -> anyhow::Result<()> {
        let Some(folder) = self.folder else {
            let mut page = Vec::new();
            clap_mangen::Man::new(definition).render(&mut page)?;
            return print(&page);
        };
        fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(definition, &folder))
            .with_context(|| format!("cannot write the pages to {folder:?}"))
    }
}

fn print(bytes: &[u8]) -> anyhow::Result<()> {
    let mut output = Output::new();
    output.bytes(bytes).and_then(|()| output.flush())
}
