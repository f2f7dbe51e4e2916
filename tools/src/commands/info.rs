//! `barelog info`

use std::collections::BTreeMap;
use std::time::Duration;

use barelog::{Error, PartitionInfo, SpaceUse, Store};
use indicatif::BinaryBytes;
use serde::Serialize;

use crate::output::{Output, printable};
use crate::remote::ServerOptions;
use crate::target::{Access, Target};

/// Describe a store and list its partitions
#[derive(clap::Args)]
pub(crate) struct Info {
    #[command(flatten)]
    target: Target,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerOptions,
}

#[derive(Serialize)]
struct Report<'a> {
    backend: String,
    format_version: u32,
    can_upgrade: bool,
    store_id: String,
    clean: bool,
    in_use: bool,
    encrypted: bool,
    block_size: u32,
    wal_size: u64,
    size: u64,
    max_size: Option<u64>,
    superblocks: u64,
    wal: u64,
    used: u64,
    dead: u64,
    unused: u64,
    space: Space,
    notes: &'a [String],
    partitions: Vec<Row<'a>>,
}

/// What holds the space, in bytes.
#[derive(Serialize)]
struct Space {
    records: u64,
    catalog: u64,
    reserved: u64,
    free: u64,
    wal: u64,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    first_offset: u64,
    next_offset: u64,
    bytes: u64,
    original_bytes: u64,
    compression: String,
    lowest_hold: Option<&'a str>,
    positions: BTreeMap<String, u64>,
    holds: BTreeMap<String, u64>,
    retention: Retention,
}

#[derive(Serialize)]
struct Retention {
    max_age_seconds: Option<f64>,
    max_bytes: Option<u64>,
}

impl<'a> Row<'a> {
    fn new(store: &Store, info: &'a PartitionInfo) -> barelog::Result<Self> {
        let PartitionInfo { ref name, first_offset, next_offset, bytes, original_bytes, .. } =
            *info;
        let partition = store.existing_partition(name)?;
        let barelog::Retention { max_age, max_bytes, .. } = partition.retention()?;
        Ok(Self {
            name,
            first_offset,
            next_offset,
            bytes,
            original_bytes,
            compression: info.compression.to_string(),
            lowest_hold: info.lowest_hold.as_ref().map(|(name, _)| &**name),
            positions: partition.positions()?.into_iter().collect(),
            holds: partition.holds()?.into_iter().collect(),
            retention: Retention {
                max_age_seconds: max_age.map(|age| age.as_secs_f64()),
                max_bytes,
            },
        })
    }

    /// Why its oldest records are still there.
    fn kept(&self) -> String {
        let Retention { max_age_seconds, max_bytes } = self.retention;
        let age = max_age_seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let hold = self.lowest_hold.and_then(|name| Some((name, self.holds.get(name)?)));
        let reasons = [
            hold.map(|(name, offset)| format!("by hold {name:?} at {offset}")),
            age.map(|age| format!("for {}", humantime::format_duration(age))),
            max_bytes.map(|size| format!("up to {}", BinaryBytes(size))),
        ];
        let reasons = reasons.into_iter().flatten().reduce(|all, next| format!("{all}, {next}"));
        reasons.unwrap_or("until trimmed".into())
    }
}

impl Info {
    pub(super) fn run(self) -> anyhow::Result<()> {
        if let Some(remote) = self.server.connect(&self.target)? {
            return super::remote_info::run(&remote, self.json);
        }
        let store = self.target.open(Access::ReadOnly)?;
        let info = store.info().map_err(|error| self.target.blame(error))?;
        let rows = info.partitions.iter().map(|partition| Row::new(&store, partition));
        // The process that writes the store may have deleted one since.
        let rows =
            rows.filter(|row| !matches!(row, Err(Error::NoSuchPartition(_) | Error::StaleHandle)));
        let partitions =
            rows.collect::<Result<_, _>>().map_err(|error| self.target.blame(error))?;
        let metrics = store.metrics().map_err(|error| self.target.blame(error))?;
        let SpaceUse { records, catalog, reserved, free, wal, .. } = metrics.space;
        let report = Report {
            backend: info.backend.to_string(),
            format_version: info.format_version,
            store_id: format!("{:032x}", info.store_id),
            clean: store.recovery().clean,
            in_use: store.recovery().beside_owner,
            encrypted: info.encrypted,
            block_size: info.block_size,
            wal_size: info.wal_size,
            size: info.size,
            max_size: info.max_size,
            can_upgrade: info.can_upgrade,
            superblocks: info.superblocks,
            wal: info.wal,
            dead: info.dead,
            used: info.used,
            unused: info.unused,
            space: Space { records, catalog, reserved, free, wal },
            notes: store.notes(),
            partitions,
        };
        let mut output = Output::new();
        if self.json { output.json(&report) } else { report.print(&mut output) }?;
        output.flush()
    }
}

impl Report<'_> {
    fn print(&self, output: &mut Output) -> anyhow::Result<()> {
        let bytes = |count| BinaryBytes(count).to_string();
        let cap = self.max_size.map(|most| format!(", at most {}", bytes(most)));
        let upgrade = if self.can_upgrade { "; `barelog upgrade` adds newer features" } else { "" };
        let growth =
            (self.wal < self.wal_size).then(|| format!(", at most {}", bytes(self.wal_size)));
        let state = match (self.in_use, self.clean) {
            (true, _) => "open in another process",
            (false, true) => "closed",
            (false, false) => "not closed; a writable open recovers it",
        };
        for (label, value) in [
            ("store id", self.store_id.clone()),
            ("format version", self.format_version.to_string() + upgrade),
            ("back end", self.backend.clone()),
            ("state", state.into()),
            ("encrypted", if self.encrypted { "yes" } else { "no" }.into()),
            ("block size", bytes(self.block_size.into())),
            ("size", bytes(self.size) + &cap.unwrap_or_default()),
            ("superblocks", bytes(self.superblocks)),
            ("WAL", bytes(self.wal) + &growth.unwrap_or_default()),
            ("  to checkpoint", bytes(self.space.wal)),
            ("used", bytes(self.used)),
            ("  by records", bytes(self.space.records)),
            ("  by metadata", bytes(self.space.catalog)),
            ("dead", bytes(self.dead)),
            ("unused", bytes(self.unused)),
            ("  in reserve", bytes(self.space.reserved)),
            ("  free", bytes(self.space.free)),
            ("partitions", self.partitions.len().to_string()),
        ] {
            output.line(format_args!("{label:<16}{value}"))?;
        }
        if self.partitions.is_empty() {
            return Ok(());
        }
        self.print_partitions(output)
    }

    fn print_partitions(&self, output: &mut Output) -> anyhow::Result<()> {
        let bytes = |count| BinaryBytes(count).to_string();
        let compresses = self
            .partitions
            .iter()
            .any(|row| row.compression != "none" || row.bytes != row.original_bytes);
        let compression = |original: &str, codec: &str| match compresses {
            true => format!(" {original:>11}  {codec:11}"),
            false => String::new(),
        };
        let kept: Vec<_> = self.partitions.iter().map(|row| printable(&row.kept())).collect();
        let width = kept.iter().map(|text| text.chars().count()).max().unwrap_or(0).min(60);
        let (first, next, space) = ("first offset", "next offset", "space");
        let more = compression("original", "compression");
        output.line(format_args!(
            "\n{first:>14} {next:>13} {space:>11}{more}  {:width$}  partition",
            "kept"
        ))?;
        self.partitions.iter().zip(kept).try_for_each(|(row, kept)| {
            let (first, next, space) = (row.first_offset, row.next_offset, bytes(row.bytes));
            let (name, more) =
                (printable(row.name), compression(&bytes(row.original_bytes), &row.compression));
            output.line(format_args!(
                "{first:>14} {next:>13} {space:>11}{more}  {kept:width$}  {name}"
            ))
        })
    }
}
