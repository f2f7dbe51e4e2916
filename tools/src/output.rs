//! Data goes to standard output; messages and progress go to standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, StdoutLock, Write};
use std::time::Duration;

use barelog::Progress;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::stop::Stop;

const BUFFER: usize = 256 << 10;

/// Buffered standard output.
pub(crate) struct Output(BufWriter<StdoutLock<'static>>);

impl Output {
    pub(crate) fn new() -> Self {
        Self(BufWriter::with_capacity(BUFFER, io::stdout().lock()))
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> anyhow::Result<()> {
        self.0.write_all(bytes).map_err(write_failed)
    }

    pub(crate) fn line(&mut self, text: impl Display) -> anyhow::Result<()> {
        writeln!(self.0, "{text}").map_err(write_failed)
    }

    /// Writes a value as JSON on one line.
    pub(crate) fn json(&mut self, value: &impl Serialize) -> anyhow::Result<()> {
        let mut serializer = serde_json::Serializer::with_formatter(&mut self.0, EscapeControls);
        value.serialize(&mut serializer).map_err(|error| write_failed(error.into()))?;
        self.bytes(b"\n")
    }

    pub(crate) fn flush(&mut self) -> anyhow::Result<()> {
        self.0.flush().map_err(write_failed)
    }
}

fn write_failed(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::BrokenPipe => Stop::ClosedPipe.into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    }
}

/// JSON allows DEL and the C1 controls as they are, and a terminal obeys them.
struct EscapeControls;

impl serde_json::ser::Formatter for EscapeControls {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        writer: &mut W,
        mut text: &str,
    ) -> io::Result<()> {
        while let Some((at, control)) = text.char_indices().find(|(_, found)| found.is_control()) {
            write!(writer, "{}\\u{:04x}", &text[..at], u32::from(control))?;
            text = &text[at + control.len_utf8()..];
        }
        writer.write_all(text.as_bytes())
    }
}

/// The text, with escapes for the characters that would steer a terminal or reorder a line.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Prints a message on one line.
pub(crate) fn note(message: impl Display) {
    let line = format!("barelog: {}\n", printable(&message.to_string()));
    // There is nowhere left to report that standard error has failed.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// "1 record", "2 records".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A line of progress in bytes. It shows on a terminal only, and goes when it is dropped.
pub(crate) fn progress(doing: &'static str) -> ProgressBar {
    line_of(doing, "{prefix} {bytes} ({bytes_per_sec}) {msg}")
}

/// A bar for the passes of the engine's long calls, of which one copies and one does `checking`.
pub(crate) fn passes(checking: &'static str) -> impl FnMut(Progress) {
    let bar = line_of(
        "starting",
        "{prefix} {bytes} of about {total_bytes} {wide_bar} {bytes_per_sec}, {eta} left",
    );
    move |Progress { verifying, done, total, .. }| {
        if done < bar.position() {
            bar.reset();
        }
        bar.set_prefix(if verifying { checking } else { "copied" });
        bar.set_length(total.max(done));
        bar.set_position(done);
    }
}

/// A bar for work that is not counted in bytes.
pub(crate) fn steps(doing: &'static str) -> ProgressBar {
    line_of(doing, "{prefix} {percent}% {wide_bar} {msg}, {elapsed}")
}

/// Shows the time that work takes which cannot say how far it has come.
pub(crate) fn waiting<T>(doing: &'static str, work: impl FnOnce() -> T) -> T {
    let _line = line_of(doing, "{spinner} {prefix}, {elapsed}");
    work()
}

fn line_of(doing: &'static str, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::no_length()
        .with_style(style)
        .with_prefix(doing)
        .with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}
