//! Prints a cluster's status for a person: first what matters, and then the nodes and the details.

use barelog_client::{Move, NodeOverview, Overview, UnderReplicated};
use indicatif::BinaryBytes;

use crate::output::{Output, counted, printable};

/// How many partitions of each list are named. The JSON has them all.
const NAMED: usize = 10;

pub(super) fn print(overview: &Overview, output: &mut Output) -> anyhow::Result<()> {
    let replicas = overview
        .replicas
        .map_or("on every node".into(), |count| format!("with {} each", counted(count, "replica")));
    let or_none = |count: usize| if count == 0 { "none".into() } else { count.to_string() };
    let moving = match overview.planned_moves {
        0 => or_none(overview.moves.len()),
        planned => format!("{}, and {planned} more planned", overview.moves.len()),
    };
    for (label, value) in [
        ("partitions", format!("{}, {replicas}", overview.partitions)),
        ("unavailable", or_none(overview.unavailable.len())),
        ("under-replicated", or_none(overview.under_replicated.len())),
        ("moving", moving),
        ("may be stopped", stoppable(overview)),
        (
            "metadata primary",
            overview.metadata_primary.map_or("none".into(), |node| format!("node {node}")),
        ),
    ] {
        output.line(format_args!("{label:<18}{value}"))?;
    }
    for warning in &overview.warnings {
        output.line(format_args!("{:<18}{}", "warning", printable(warning)))?;
    }
    print_nodes(&overview.nodes, output)?;

    print_list("unavailable", &overview.unavailable, output, |name| printable(name))?;
    print_list(
        "under-replicated",
        &overview.under_replicated,
        output,
        |UnderReplicated { name, in_sync, wanted, .. }| {
            format!(
                "{} of {wanted} in sync, on {}: {}",
                in_sync.len(),
                nodes(in_sync),
                printable(name)
            )
        },
    )?;
    print_list("moving", &overview.moves, output, |Move { name, from, to, percent, .. }| {
        format!("{percent:>3}% from {} to {}: {}", nodes(from), nodes(to), printable(name))
    })
}

fn stoppable(overview: &Overview) -> String {
    let stoppable = overview.nodes.iter().filter(|node| node.can_stop && node.state == "up");
    match stoppable.map(|node| node.node).collect::<Vec<_>>() {
        _ if overview.can_stop_one => "any one node".into(),
        ids if ids.len() > 1 => format!("only one of {}", nodes(&ids)),
        ids if ids.len() == 1 => format!("only {}", nodes(&ids)),
        _ => "no node".into(),
    }
}

fn print_nodes(nodes: &[NodeOverview], output: &mut Output) -> anyhow::Result<()> {
    let size =
        |bytes: Option<u64>| bytes.map_or("?".into(), |bytes| BinaryBytes(bytes).to_string());
    output.line(
        "\n node  state  duty      replicas  primaries         used         room  address and zone",
    )?;
    for NodeOverview {
        node,
        address,
        zone,
        state,
        duty,
        replicas,
        primaries,
        used_bytes,
        room_bytes,
        ..
    } in nodes
    {
        let (used, room) = (size(*used_bytes), size(*room_bytes));
        let place = zone.iter().fold(address.clone(), |address, zone| format!("{address}  {zone}"));
        let row = format!(
            "{node:>5}  {state:<5}  {duty:<8}  {replicas:>8}  {primaries:>9}  {used:>11}  {room:>11}  {place}"
        );
        output.line(printable(&row))?;
    }
    Ok(())
}

fn print_list<T>(
    title: &str,
    items: &[T],
    output: &mut Output,
    show: impl Fn(&T) -> String,
) -> anyhow::Result<()> {
    if !items.is_empty() {
        output.line(format_args!("\n{title}:"))?;
    }
    items.iter().take(NAMED).try_for_each(|item| output.line(format_args!("  {}", show(item))))?;
    match items.len().saturating_sub(NAMED) {
        0 => Ok(()),
        more => output.line(format_args!("  and {more} more")),
    }
}

fn nodes(ids: &[u64]) -> String {
    let listed: Vec<_> = ids.iter().map(u64::to_string).collect();
    match ids.len() {
        0 => "no node".into(),
        1 => format!("node {}", listed[0]),
        _ => format!("nodes {}", listed.join(", ")),
    }
}
