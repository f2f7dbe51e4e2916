//! The report: plain text in a Markdown fence, for pasting into a bug report.

use anyhow::{Result, ensure};

use super::describe;
use super::drive::Drive;
use crate::output;

/// A failed comparison may quote megabytes.
const LONGEST_DETAIL: usize = 600;

pub(super) struct Report {
    pub(super) facts: Vec<(&'static str, String)>,
    /// Each check's title, and what it showed or why it failed.
    checks: Vec<(String, Result<String>)>,
    /// The rows of their table.
    pub(super) loads: Vec<String>,
    /// The device's names, which the report leaves out.
    names: Vec<String>,
}

impl Report {
    pub(super) fn new(drive: &Drive) -> Self {
        let (facts, names) = (describe::facts(drive), describe::names(drive));
        Self { facts, checks: Vec::new(), loads: Vec::new(), names }
    }

    /// Says that a check begins, runs it, and keeps its outcome.
    pub(super) fn check(&mut self, title: &str, run: impl FnOnce() -> Result<String>) {
        output::note(format_args!("checking that {title}"));
        self.checks.push((title.into(), run()));
    }

    pub(super) fn failures(&self) -> usize {
        self.checks.iter().filter(|(_, outcome)| outcome.is_err()).count()
    }

    /// Prints it, and fails if any check did.
    pub(super) fn finish(self, mode: &str) -> Result<()> {
        output::print(&self.render(mode))?;
        let (failures, checks) = (self.failures(), self.checks.len());
        ensure!(failures == 0, "{failures} of {checks} checks failed; the report gives each cause");
        Ok(())
    }

    fn render(&self, mode: &str) -> String {
        let verdict = if self.failures() == 0 { "PASSED" } else { "FAILED" };
        let version = env!("CARGO_PKG_VERSION");
        let mut lines = vec![format!("barelog-bench {version} {mode}: {verdict}"), String::new()];
        lines.extend(self.facts.iter().map(|(name, it)| format!("{name:<18}{}", self.plain(it))));
        lines.push(String::new());
        lines.extend(self.checks.iter().map(|(title, outcome)| match outcome {
            Ok(shown) if shown.is_empty() => format!("ok      {title}"),
            Ok(shown) => format!("ok      {title}: {shown}"),
            Err(cause) => format!("FAILED  {title}: {}", self.plain(&format!("{cause:#}"))),
        }));
        if !self.loads.is_empty() {
            lines.push(String::new());
            lines.extend_from_slice(&self.loads);
        }
        format!("```text\n{}\n```\n", lines.join("\n"))
    }

    /// Text from a device or an error as part of one line, without the device's name.
    fn plain(&self, text: &str) -> String {
        let text = self.names.iter().fold(text.to_owned(), |text, it| text.replace(it, "DEVICE"));
        let shown = text.chars().take(LONGEST_DETAIL).map(|character| match character {
            '"' | '\'' | '\\' => character.to_string(),
            _ => character.escape_debug().to_string(),
        });
        shown.chain(text.chars().nth(LONGEST_DETAIL).map(|_| "...".into())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_a_device_can_neither_end_the_fence_nor_command_a_terminal() {
        let facts = vec![("model", "X\n```\n# \x1b[2J\u{202e}".into())];
        let checks = vec![("it works".into(), Err(anyhow::anyhow!("\r```{}", "7".repeat(9000))))];
        let text = Report { facts, checks, loads: Vec::new(), names: Vec::new() }.render("qualify");
        assert_eq!(text.lines().filter(|line| line.trim().starts_with('`')).count(), 2, "{text}");
        assert!(!text.contains(['\x1b', '\r', '\u{202e}']) && text.len() < 1000, "{text}");
    }
}
