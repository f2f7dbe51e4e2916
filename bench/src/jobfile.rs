//! Reads a fio job file. Each `name=value` in it is the command line's `--name=value`.

use std::error::Error as _;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{env, fs};

use clap::Parser;
use clap::error::{ContextKind, ErrorKind};

use crate::engine_kind::Engine;
use crate::engines;
use crate::job::Job;
use crate::options::Options;
use crate::units::Amount;

/// Far more than anyone writes, and little enough to read if a target is named by mistake.
const LONGEST: u64 = 1 << 20;
/// Four times what fio takes.
const MOST_JOBS: usize = 16_384;

/// A job's section, with the options of the `[global]` sections before it.
struct Section {
    line: usize,
    name: String,
    words: Vec<OsString>,
}

/// The file's jobs, with `overrides` in place of their own options.
pub(crate) fn read(path: &Path, overrides: &[OsString]) -> Result<Vec<Job>, String> {
    let jobs = text(path).and_then(|text| jobs(sections(&text)?, overrides));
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

fn sections(text: &str) -> Result<Vec<Section>, String> {
    let (mut global, mut sections) = (Vec::new(), Vec::<Section>::new());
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
                check_count(sections.len() + 1).map_err(|problem| at(&problem))?;

                let mut words = global.clone();
                words.push(format!("--name={name}").into());
                sections.push(Section { line: number, name: name.into(), words });
            }
            continue;
        }
        let words = match (in_global, sections.last_mut()) {
            (Some(true), _) => &mut global,
            (Some(false), Some(section)) => &mut section.words,
            _ => {
                return Err(at(
                    "an option needs a section; put [global] or [a job's name] above it",
                ));
            }
        };
        let word = word(line).map_err(|problem| at(&problem))?;
        // Only an option's last value counts, and each later section copies these.
        words.retain(|earlier| name_of(earlier) != name_of(&word));
        words.push(word);
    }
    Ok(sections)
}

fn name_of(word: &OsStr) -> Option<&[u8]> {
    word.as_encoded_bytes().split(|&byte| byte == b'=').next()
}

fn check_count(jobs: usize) -> Result<(), String> {
    if jobs > MOST_JOBS {
        return Err(format!(
            "a file may have {MOST_JOBS} jobs, and one without a filename counts once for each \
             thread; split the file"
        ));
    }
    Ok(())
}

/// The line as a word of the command line, which is known to be valid.
fn word(line: &str) -> Result<OsString, String> {
    const UNSUPPORTED: &str = "this option is not supported; --help lists those that are";
    let word = OsString::from(match line.split_once('=') {
        Some((name, _)) if name.trim().is_empty() => return Err(UNSUPPORTED.into()),
        Some((name, value)) => format!("--{}={}", name.trim(), expand(value.trim())?),
        None => format!("--{line}"),
    });
    let Err(error) = parse([&word]) else { return Ok(word) };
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

fn parse<'a>(words: impl IntoIterator<Item = &'a OsString>) -> Result<Options, clap::Error> {
    Options::try_parse_from([OsString::new()].into_iter().chain(words.into_iter().cloned()))
}

fn jobs(sections: Vec<Section>, overrides: &[OsString]) -> Result<Vec<Job>, String> {
    let at = |Section { line, name, .. }: &Section, problem: String| {
        format!("line {line}: job {name:?}: {problem}")
    };
    let (mut parsed, mut count) = (Vec::new(), 0);
    for section in &sections {
        let options = parse(section.words.iter().chain(overrides))
            .map_err(|error| at(section, error.kind().to_string()))?;
        count += if options.filename.is_some() { 1 } else { options.numjobs };
        check_count(count).map_err(|problem| at(section, problem))?;
        parsed.push((section, options));
    }
    let mut jobs = Vec::new();
    for (section, options) in parsed {
        add(&mut jobs, options).map_err(|problem| at(section, problem))?;
    }
    if jobs.is_empty() {
        return Err("it has no job; add a section other than [global], such as [first]".into());
    }
    Ok(jobs)
}

fn add(jobs: &mut Vec<Job>, options: Options) -> Result<(), String> {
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
            let alike = (other.engine, other.io) == (job.engine, job.io);
            other.filename == job.filename && (!alike || other.polled || job.polled)
        };
        if let Some(Job { name, .. }) = jobs.iter().find(clashes) {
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
    Ok((0..options.numjobs).map(alone).collect())
}
