//! Samples the stacks of the whole process, by its CPU time, and draws them.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use pprof::{Frames, ProfilerGuard, ProfilerGuardBuilder, Symbol};

/// A prime, so that the samples keep step with nothing. The kernel's tick may allow fewer.
const HERTZ: i32 = 997;

pub(crate) struct Profile {
    file: File,
    sampler: Option<ProfilerGuard<'static>>,
}

impl Profile {
    pub(crate) fn new(path: &Path) -> Result<Self> {
        let file = File::create(path).with_context(|| format!("cannot write {path:?}"))?;
        Ok(Self { file, sampler: None })
    }

    pub(crate) fn start(&mut self) -> Result<()> {
        // Unwinding is not safe from within these. The C library stays, for the system calls.
        let builder = ProfilerGuardBuilder::default().blocklist(&["libgcc", "vdso"]);
        self.sampler = Some(builder.frequency(HERTZ).build().context("cannot start the profiler")?);
        Ok(())
    }

    pub(crate) fn draw(mut self) -> Result<()> {
        let sampler = self.sampler.take().context("the profiler never started")?;
        let report = sampler.report().frames_post_processor(tidy).build()?;
        ensure!(!report.data.is_empty(), "the run was too short for a flamegraph; raise --runtime");
        let mut svg = Vec::new();
        report.flamegraph(&mut svg)?;
        self.file.write_all(&svg).context("cannot write the flamegraph")
    }
}

/// The stack is innermost first, and each frame lists the functions that were inlined in it.
fn tidy(stack: &mut Frames) {
    let symbols = stack.frames.concat();
    let names: Vec<_> = symbols.iter().map(name).collect();
    // The main thread sleeps there, but gets the signals of the threads that take none.
    if names.iter().any(|name| name.ends_with("::show_until")) {
        (stack.thread_name, stack.frames) = ("I/O threads".into(), Vec::new());
        return;
    }
    // The standard and the C library are of interest only as the innermost caller's callee.
    let is_plumbing = |symbol: &Symbol| {
        symbol.filename.as_ref().is_none_or(|file| file.starts_with("/rustc") || file.is_relative())
    };
    let caller = symbols.iter().position(|symbol| !is_plumbing(symbol));
    let is_kept = |depth: usize| {
        caller.is_none_or(|caller| depth + 1 == caller || !is_plumbing(&symbols[depth]))
    };
    let frame = |(depth, name): (usize, String)| {
        is_kept(depth).then(|| vec![Symbol { name: Some(name.into()), ..symbols[depth].clone() }])
    };
    stack.frames = names.into_iter().enumerate().filter_map(frame).collect();
}

/// Line tables name a function without its module and with all its type arguments. This has the
/// module, from the file's path, and no arguments.
fn name(symbol: &Symbol) -> String {
    // A semicolon would end the frame.
    let full = symbol.name().replace(';', ",");
    let bare = full.split('<').next().filter(|bare| !bare.is_empty() && !bare.contains("::"));
    let module = symbol.filename.as_deref().and_then(module);
    module.zip(bare).map_or(full.clone(), |(module, bare)| format!("{module}::{bare}"))
}

fn module(file: &Path) -> Option<String> {
    let (root, within) = file.to_str()?.strip_suffix(".rs")?.rsplit_once("/src/")?;
    let (parent, folder) = root.rsplit_once('/')?;
    let is_ours = Path::new(env!("CARGO_MANIFEST_DIR")).parent() == Some(Path::new(parent));
    let package = match folder {
        "engine" if is_ours => "barelog".into(),
        _ if is_ours => format!("barelog_{folder}"),
        // A registry's folder ends in the version.
        _ => folder.rsplit_once('-').map_or(folder, |(name, _)| name).replace('-', "_"),
    };
    let modules = within.split('/').filter(|name| !["lib", "main", "mod"].contains(name));
    Some([&*package].into_iter().chain(modules).collect::<Vec<_>>().join("::"))
}
