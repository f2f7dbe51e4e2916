//! Reads a fio job file. Each `name=value` in it is the command line's `--name=value`.

use std::collections::HashMap;
use std::error::Error as _;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{env, fs};

use clap::error::{ContextKind, ErrorKind};
use clap::{Command, CommandFactory, FromArgMatches};

use crate::engine_kind::Engine;
use crate::engines;
use crate::filename::Filename;
use crate::job::Job;
use crate::options::Options;
use crate::units::Amount;

/// Far more than anyone writes, and little enough to read if a target is named by mistake.
const LONGEST: u64 = 1 << 20;
/// As many as the longest file can list, so only `numjobs` can exceed it.
const MOST_JOBS: usize = LONGEST as usize / "[j]\n".len();
/// Each job has a copy of its options, and this is for all of them together.
const MOST_BYTES: usize = 256 << 20;

/// A job's section.
struct Section {
    line: usize,
    name: String,
    /// The options of the `[global]` sections before it.
    global: Rc<Vec<Rc<OsStr>>>,
    words: Vec<Rc<OsStr>>,
}

impl Section {
    fn words<'a>(&'a self, overrides: &'a [OsString]) -> impl Iterator<Item = &'a OsStr> {
        let own = self.global.iter().chain(&self.words).map(Rc::as_ref);
        own.chain(overrides.iter().map(OsString::as_os_str))
    }

    fn options(&self, parser: &mut Command, overrides: &[OsString]) -> Result<Options, String> {
        parse(parser, self.words(overrides)).map_err(|error| self.at(&error.kind().to_string()))
    }

    fn at(&self, problem: &str) -> String {
        format!("line {}: job {:?}: {problem}", self.line, self.name)
    }
}

/// The file's jobs, with `overrides` in place of their own options.
pub(crate) fn read(path: &Path, overrides: &[OsString]) -> Result<Vec<Job>, String> {
    let parser = &mut Options::command().no_binary_name(true);
    let jobs = text(path).and_then(|text| jobs(&sections(&text, parser)?, parser, overrides));
    jobs.map_err(|problem| format!("{path:?}: {problem}"))
}

fn text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = match path.to_str() {
        Some("-") => io::stdin().take(LONGEST).read_to_end(&mut bytes),
        _ => fs::File::open(path).and_then(|file| file.take(LONGEST).read_to_end(&mut bytes)),
    };
    if read.map_err(|error| format!("cannot read the job file: {error}"))? as u64 == LONGEST {
        return Err("it is too long for a job file; a target is given with --filename".into());
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n"))
}

fn sections(text: &str, parser: &mut Command) -> Result<Vec<Section>, String> {
    let (mut global, mut sections) = (Rc::default(), Vec::<Section>::new());
    let mut in_global = None;
    for (number, line) in (1..).zip(text.split(['\n', '\r'])) {
        let line = line.split([';', '#']).next().unwrap_or_default().trim();
        let at = |problem: &str| format!("line {number}: {line:.80?}: {problem}");
        if line.is_empty() {
            continue;
        }
        if let Some(rest) = line.strip_prefix('[') {
            let name = rest.strip_suffix(']').map(str::trim).filter(|name| !name.is_empty());
            let name = name.ok_or_else(|| at("expected [global] or [a job's name]"))?;
            in_global = Some(name == "global");
            if name != "global" {
                let word = OsString::from(format!("--name={name}"));
                let (global, words) = (Rc::clone(&global), vec![word.into()]);
                sections.push(Section { line: number, name: name.into(), global, words });
            }
            continue;
        }
        let words = match (in_global, sections.last_mut()) {
            (Some(true), _) => Rc::make_mut(&mut global),
            (Some(false), Some(section)) => &mut section.words,
            _ => {
                return Err(at(
                    "an option needs a section; put [global] or [a job's name] above it",
                ));
            }
        };
        let word = word(line, parser).map_err(|problem| at(&problem))?;
        // Only an option's last value counts, and each later job is parsed with these.
        words.retain(|earlier| name_of(earlier) != name_of(&word));
        words.push(word.into());
    }
    Ok(sections)
}

fn name_of(word: &OsStr) -> Option<&[u8]> {
    word.as_encoded_bytes().split(|&byte| byte == b'=').next()
}

/// The line as a word of the command line, which is known to be valid.
fn word(line: &str, parser: &mut Command) -> Result<OsString, String> {
    const UNSUPPORTED: &str = "this option is not supported; --help lists those that are";
    let word = OsString::from(match line.split_once('=') {
        Some((name, _)) if name.trim().is_empty() => return Err(UNSUPPORTED.into()),
        Some((name, value)) => format!("--{}={}", name.trim(), expand(value.trim())?),
        None => format!("--{line}"),
    });
    let Err(error) = parse(parser, [&*word]) else { return Ok(word) };
    let valid = error.get(ContextKind::ValidValue).map(ToString::to_string).unwrap_or_default();
    Err(match (error.kind(), error.source()) {
        (_, Some(cause)) => cause.to_string(),
        (ErrorKind::InvalidValue, _) if valid.is_empty() => "it needs a value".into(),
        (ErrorKind::InvalidValue, _) => format!("expected one of {valid}"),
        _ => UNSUPPORTED.into(),
    })
}

/// Replaces each `${NAME}` with that variable of the environment.
fn expand(value: &str) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), value);
    while let Some((before, opened)) = rest.split_once("${") {
        let (name, after) = opened.split_once('}').ok_or("the ${ has no }")?;
        let found = env::var(name).map_err(|_| format!("set the environment variable {name:?}"))?;
        expanded.extend([before, &found]);
        rest = after;
    }
    Ok(expanded + rest)
}

fn parse<'a>(
    parser: &mut Command,
    words: impl IntoIterator<Item = &'a OsStr>,
) -> Result<Options, clap::Error> {
    Options::from_arg_matches_mut(&mut parser.try_get_matches_from_mut(words)?)
}

fn jobs(
    sections: &[Section],
    parser: &mut Command,
    overrides: &[OsString],
) -> Result<Vec<Job>, String> {
    // They are counted first, so that a refusal takes little memory.
    let (mut count, mut bytes) = (0, 0);
    for section in sections {
        let files = file_count(&section.options(parser, overrides)?);
        count += files;
        bytes += files * section.words(overrides).map(OsStr::len).sum::<usize>();
        if bytes > MOST_BYTES {
            return Err(section.at(&format!(
                "the options of all jobs together may take {} MiB; shorten the longest",
                MOST_BYTES >> 20
            )));
        }
        if count > MOST_JOBS {
            return Err(section.at(&format!(
                "a file may have {MOST_JOBS} jobs, and one without a filename counts once for \
                 each thread; split the file"
            )));
        }
    }
    let (mut jobs, mut firsts) = (Vec::new(), HashMap::new());
    for section in sections {
        let options = section.options(parser, overrides)?;
        add(&mut jobs, &mut firsts, options).map_err(|problem| section.at(&problem))?;
    }
    if jobs.is_empty() {
        return Err("it has no job; add a section other than [global], such as [first]".into());
    }
    Ok(jobs)
}

/// `firsts` has the number of the first job on each target.
fn add(
    jobs: &mut Vec<Job>,
    firsts: &mut HashMap<Filename, usize>,
    options: Options,
) -> Result<(), String> {
    let stonewall = options.stonewall == Some(true);
    let new_group = stonewall || options.new_group == Some(true);
    let (stage, group) = jobs.last().map_or((0, 0), |last| {
        (last.stage + usize::from(stonewall), last.group + usize::from(new_group))
    });
    for options in with_filenames(options)? {
        let mut job = Job { number: jobs.len(), stage, group, ..Job::new(options)? };
        engines::check(&job)?;
        if job.engine == Engine::Block && !job.filename.is_transient() && !job.fill_device {
            job.size.get_or_insert(Amount::Percent(100));
        }
        let clashes = |other: &&Job| {
            (other.engine, other.io) != (job.engine, job.io) || other.polled || job.polled
        };
        // The later jobs on a target are like its first.
        let first = jobs.get(*firsts.entry(job.filename.clone()).or_insert(job.number));
        if let Some(Job { name, .. }) = first.filter(clashes) {
            return Err(format!(
                "it shares its target with job {name:?}, so both need the same ioengine and io, \
                 and neither can be polled; give it a filename of its own"
            ));
        }
        jobs.push(job);
    }
    Ok(())
}

/// As in fio, each thread of a job without a filename has a file of its own.
fn file_count(options: &Options) -> usize {
    if options.filename.is_some() { 1 } else { options.numjobs }
}

/// One job for each file.
fn with_filenames(options: Options) -> Result<Vec<Options>, String> {
    let name = options.name.clone().unwrap_or_default();
    if options.filename.is_some() {
        return Ok(vec![options]);
    }
    if name.contains('/') {
        return Err("its name has a slash, so it cannot name a file; add a filename".into());
    }
    if options.offset_increment != Amount::Bytes(0) {
        return Err("offset_increment divides one file among the threads; add a filename".into());
    }
    let alone = |thread| {
        let mut own = options.clone();
        (own.numjobs, own.filename) = (1, Some(PathBuf::from(format!("{name}.{thread}.0")).into()));
        own
    };
    Ok((0..file_count(&options)).map(alone).collect())
}
