//! What an operator's tools see of a node: systemd, signals, health checks and Prometheus.

use std::os::unix::net::UnixDatagram;
use std::process::Command;

use rustix::process::Signal;

use crate::rig::{Cluster, Plan, Process, SERVER, Site, TIMEOUT, until};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");

fn succeeds(command: &mut Command) {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?} cannot run: {error}; tools/check installs it"));
    assert!(output.status.success() && output.stderr.is_empty(), "{command:?}: {output:?}");
}

#[tokio::test]
async fn promtool_accepts_the_metrics_and_the_rules_name_only_those() {
    let cluster = Cluster::of(3).await;
    let metrics = cluster.site.file("metrics", cluster.http(1).get("/metrics").await.bytes());

    succeeds(
        Command::new("promtool")
            .args(["check", "metrics"])
            .stdin(std::fs::File::open(&metrics).unwrap()),
    );
    succeeds(Command::new("promtool").args(["check", "rules", "alerts.yml"]).current_dir(DEPLOY));

    let [metrics, rules] = [metrics, format!("{DEPLOY}/alerts.yml")]
        .map(|path| std::fs::read_to_string(path).unwrap());
    let words = |text| str::split(text, |letter: char| !letter.is_alphanumeric() && letter != '_');
    let named: Vec<_> = words(&rules).filter(|word| word.starts_with("barelog_")).collect();
    assert!(named.len() > 10);
    for name in named {
        assert!(words(&metrics).any(|word| word == name), "no metric is named {name}");
    }
}

#[test]
fn systemd_accepts_the_unit() {
    let unit = std::fs::read_to_string(format!("{DEPLOY}/barelog-server.service")).unwrap();
    let site = Site::new();
    let unit =
        site.file("barelog-server.service", unit.replace("/usr/local/bin/barelog-server", SERVER));
    succeeds(Command::new("systemd-analyze").args(["verify", "--recursive-errors=no", &unit]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_service_manager_hears_what_a_node_waits_for_and_when_it_is_ready() {
    let cluster = Plan { nodes: 2, relayed: false, ..Plan::default() }.prepare();
    let folder = tempfile::tempdir().unwrap();
    let (path, site) = (folder.path().join("notify"), &cluster.site);
    let manager = UnixDatagram::bind(&path).unwrap();
    manager.set_read_timeout(Some(TIMEOUT)).unwrap();
    let hear = || {
        let mut message = [0; 1024];
        let length = manager.recv(&mut message).unwrap();
        String::from_utf8(message[..length].into()).unwrap()
    };
    let mut command = Command::new(SERVER);
    command.arg(site.path("store")).args(["--node=1", "--bootstrap"]).env("NOTIFY_SOCKET", path);
    command.args([
        format!("--listen={}", site.address(1)),
        format!("--roster=1={},2={}", site.address(1), site.address(2)),
    ]);

    let mut process = Process::of(&mut command, &site.path("log"));

    assert!(hear().starts_with("STATUS=it is not a member"));
    cluster.node(2).start().await;
    while !hear().contains("READY=1") {}
    cluster.http(1).append("orders", "ready").served().await.ok();
    process.signal(Signal::TERM);
    assert!(hear().contains("STOPPING=1"));
}

#[tokio::test]
async fn a_hangup_reloads_the_token_and_a_wrong_file_changes_nothing() {
    const NEW: &str = "the-second-of-two-tokens";
    let cluster = Plan { token: Some("the-first-of-two-tokens"), ..Plan::default() }.start().await;
    cluster.site.file("token", "short");
    cluster.node(1).signal(Signal::HUP);
    cluster.node(1).logs("stay in use").await;
    cluster.http(1).append("orders", "first").served().await.ok();

    cluster.site.file("token", NEW);
    for id in cluster.initial_nodes() {
        cluster.node(id).signal(Signal::HUP);
        cluster.node(id).logs("are reloaded").await;
    }

    cluster.http(1).append("orders", "refused").await.refused("unauthorized");
    cluster.initial_nodes().for_each(|id| cluster.isolate(id));
    cluster.heal_network();
    let append =
        cluster.http(1).append("others", "second").header("authorization", format!("Bearer {NEW}"));
    until("the peers have the new token", async || append.clone().await.is_ok()).await;
}

#[tokio::test]
async fn the_health_check_says_what_is_wrong() {
    let cluster = Cluster::of(3).await;
    let health = async || cluster.http(1).get("/health").await;

    cluster.node(3).kill();
    until("it warns", async || health().await.json()["warnings"][0] == "members out of reach: 1")
        .await;

    cluster.node(2).kill();
    until("it fails", async || {
        health().await.json()["message"].to_string().contains("reaches 1 of 3 members")
    })
    .await;
}
