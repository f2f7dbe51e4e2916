//! Prints a run as fio would. A record is one I/O.

mod entry;
mod json;
mod text;

use self::entry::entries;
use crate::measure::Stage;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Normal,
    Json,
}

impl Format {
    pub(crate) fn render(self, stages: &[Stage]) -> String {
        let entries: Vec<_> = stages.iter().flat_map(entries).collect();
        match self {
            Self::Normal => entries.iter().map(text::entry).collect::<Vec<_>>().join("\n"),
            Self::Json => format!("{:#}\n", json::report(&entries)),
        }
    }
}
