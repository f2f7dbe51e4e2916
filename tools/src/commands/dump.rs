//! `barelog dump`

use std::ops::ControlFlow;

use barelog::Structure;
use serde_json::json;

use crate::output::{Output, printable};
use crate::target::Target;

/// Show the superblocks, the extents and the WAL groups
///
/// It writes nothing, and works on a store that does not open. What it prints is for people, and
/// may change in any release.
#[derive(clap::Args)]
pub(crate) struct Dump {
    #[command(flatten)]
    target: Target,
    /// Print a JSON object on each line: kind, bytes and text
    #[arg(long)]
    json: bool,
}

impl Dump {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let (mut output, mut printed) = (Output::new(), Ok(()));
        let dumped = barelog::dump(self.target.locator()?, self.target.options()?, |structure| {
            printed = self.print(structure, &mut output);
            if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        printed.and_then(|()| output.flush())?;
        dumped.map_err(|error| self.target.blame(error))
    }

    fn print(&self, structure: Structure, output: &mut Output) -> anyhow::Result<()> {
        let Structure { kind, bytes, text, .. } = structure;
        if self.json {
            return output.json(&json!({"kind": kind, "bytes": bytes, "text": text}));
        }
        let place = bytes.iter().map(|run| format!("{run:?}")).collect::<Vec<_>>().join(",");
        output.line(format!("{kind:<10} {place:<23} {}", printable(&text)).trim_end())
    }
}
