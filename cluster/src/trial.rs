//! Three nodes on this machine, from one command. Each is a process, so that one can be killed.

use std::io::Write;

use anyhow::{Context, bail};
use clap::ValueEnum;
use futures_util::future::join_all;
use rustix::process::{Pid, Signal, kill_process};
use tokio::net::lookup_host;
use tokio::process::{Child, Command};

use crate::arguments::Arguments;
use crate::security::Security;
use crate::server::shutdown_signal;

const NODES: u16 = 3;

pub(crate) async fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let stop = shutdown_signal()?;
    let first = lookup_host(&arguments.listen).await.ok().and_then(|mut found| found.next());
    let first = first.filter(|first| (1..=u16::MAX - NODES).contains(&first.port()));
    let first =
        first.context("--try needs --listen HOST:PORT, with the first of three free ports")?;
    Security::new(arguments, &[first])?;
    let folder = &arguments.device;
    std::fs::create_dir_all(folder)
        .with_context(|| format!("the folder {folder:?} cannot be made"))?;

    let address = |node: u16| std::net::SocketAddr::new(first.ip(), first.port() + node - 1);
    let roster: Vec<_> = (1..=NODES).map(|node| format!("{node}={}", address(node))).collect();
    let (mut nodes, mut told) = (Vec::new(), String::new());
    for node in 1..=NODES {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(passed_on(arguments));
        command.args(["--bootstrap", "--node", &node.to_string(), "--roster", &roster.join(",")]);
        command.args(["--listen", &address(node).to_string(), "--"]);
        let child =
            command.arg(folder.join(format!("node-{node}.barelog"))).kill_on_drop(true).spawn()?;
        told += &format!(
            "node {node}: http://{}, process {}\n",
            address(node),
            child.id().unwrap_or_default()
        );
        nodes.push(child);
    }
    let [one, two, three] = [1, 2, 3].map(address);
    let _ = writeln!(
        std::io::stdout(),
        "{told}\nTry these, kill a node, and try again. Ctrl-C stops all.\n\n  \
         curl -d 'one espresso' http://{one}/v1/partitions/orders/records\n  \
         curl http://{two}/v1/partitions/orders/records/0\n  \
         curl http://{three}/v1/status\n"
    );

    let all_ended = tokio::select! {
        () = stop => false,
        _ = join_all(nodes.iter_mut().map(Child::wait)) => true,
    };
    for pid in nodes.iter().filter_map(|node| Pid::from_raw(node.id()? as i32)) {
        let _ = kill_process(pid, Signal::TERM);
    }
    join_all(nodes.iter_mut().map(Child::wait)).await;
    if all_ended {
        bail!("all three nodes have ended");
    }
    Ok(())
}

/// The flags that tune a node. Those for its place in a cluster, or for security, conflict with `--try`.
fn passed_on(arguments: &Arguments) -> Vec<String> {
    let io = arguments.io.to_possible_value();
    let mut flags = vec![
        format!("--memory={}", arguments.memory),
        format!("--scrub-interval={}", arguments.scrub_interval.as_secs_f64()),
        format!("--scrub-rate={}", arguments.scrub_rate),
        format!("--max-body={}", arguments.max_body),
        format!("--max-connections={}", arguments.max_connections),
        format!("--caller-timeout={}", arguments.caller_timeout.as_secs_f64()),
        format!("--stall-timeout={}", arguments.stall_timeout.as_secs_f64()),
        format!("--election-timeout={}", arguments.election_timeout.as_secs_f64()),
        format!("--replace-after={}", arguments.replace_after.as_secs_f64()),
        format!("--move-rate={}", arguments.move_rate),
    ];
    flags.extend(io.map(|io| format!("--io={}", io.get_name())));
    flags.extend(arguments.key_file.as_ref().map(|path| format!("--key-file={}", path.display())));
    flags.extend(arguments.accept_old_store.then(|| "--accept-old-store".into()));
    flags.extend(arguments.replicas.map(|count| format!("--replicas={count}")));
    flags.extend(arguments.threads.map(|threads| format!("--threads={threads}")));
    flags.extend(arguments.size.map(|size| format!("--size={size}")));
    flags.extend(arguments.wal_size.map(|size| format!("--wal-size={size}")));
    flags.extend((0..arguments.verbose).map(|_| "--verbose".into()));
    flags
}
