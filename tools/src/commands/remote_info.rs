//! `barelog info` of a server.

use barelog_client::{PartitionInfo, Status};

use crate::output::{Output, printable};
use crate::remote::Remote;

pub(super) fn run(remote: &Remote, json: bool) -> anyhow::Result<()> {
    let mut status = remote.run(remote.client.status())?;
    status.partitions.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    let mut output = Output::new();
    if json { output.json(&status) } else { print(&status, &mut output) }?;
    output.flush()
}

fn print(status: &Status, output: &mut Output) -> anyhow::Result<()> {
    let node = |id: Option<u64>| id.map_or("none".into(), |id| id.to_string());
    for (label, value) in [
        ("node", status.node.to_string()),
        ("metadata primary", node(status.metadata_primary)),
        ("format version", status.format_version.to_string()),
        ("back end", printable(&status.backend)),
        ("partitions", status.partitions.len().to_string()),
    ] {
        output.line(format_args!("{label:<18}{value}"))?;
    }
    if !status.partitions.is_empty() {
        output.line("\n  first offset   next offset  primary  partition")?;
    }
    for PartitionInfo { name, primary, first_offset, next_offset, .. } in &status.partitions {
        let (primary, name) = (node(*primary), printable(name));
        output.line(format_args!("{first_offset:>14} {next_offset:>13} {primary:>8}  {name}"))?;
    }
    Ok(())
}
