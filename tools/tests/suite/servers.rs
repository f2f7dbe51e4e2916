//! The command with servers as its DEVICE, against the client's mock.

#[allow(dead_code, reason = "the client's tests use the rest")]
#[path = "../../../cluster/clients/rust/tests/suite/mock/mod.rs"]
mod mock;

use serde_json::json;
use tokio::runtime::Runtime;

use self::mock::{Act, Cluster, dead_address};
use crate::reading::check_selections;
use crate::support::{Folder, Run, numbers};

/// Two nodes, of which the second is the primary.
struct Servers {
    cluster: Cluster,
    folder: Folder,
    _runtime: Runtime,
}

impl Servers {
    fn start() -> Self {
        let runtime = Runtime::new().unwrap();
        let cluster = runtime.block_on(Cluster::start(2));
        cluster.state().primary = 1;
        Self { cluster, folder: Folder::new(), _runtime: runtime }
    }

    /// `@` stands for the roster.
    fn feed(&self, arguments: &str, input: impl AsRef<[u8]>) -> Run {
        let mut command = self.folder.command(&arguments.replace('@', &self.cluster.roster()));
        Run::of(command.env_remove("BARELOG_TOKEN"), input)
    }

    fn run(&self, arguments: &str) -> Run {
        self.feed(arguments, "")
    }
}

#[test]
fn what_is_appended_to_a_server_reads_back_in_order() {
    let servers = Servers::start();
    servers.folder.write("many", numbers(0..70_000));
    servers.run("append @ p many --acks").says_nothing().prints(numbers(0..70_000));
    servers.run("read @ p").says_nothing().prints(numbers(0..70_000));
    servers.run("read @ p --from 900 --count 1200").prints(numbers(900..2100));
    servers.run("read @ p --from 80000").prints("");
    servers.run("read @ p --count 0").prints("");
    for (from, first) in [("", 60), (" --from 5", 60), (" --from 70", 70)] {
        let arguments = format!("read @ p --count 1 --since 1970-01-01T00:01:00Z{from}");
        servers.run(&arguments).prints(numbers(first..first + 1));
    }
    servers.feed("append @ q --format raw", b"\xff\n").succeeds();
    servers.run("read @ q --format raw").prints(b"\xff\n");
    let record = json!({"offset": 0, "timestamp": "1970-01-01T00:00:00.000000Z", "base64": "/wo="});
    assert_eq!(servers.run("read @ q --format json").json(), record);
    assert_eq!(servers.cluster.state().model.sessions.len(), 0);
}

#[test]
fn a_line_is_acknowledged_by_a_server_without_waiting_for_the_next() {
    let servers = Servers::start();
    let mut command =
        servers.folder.command(&format!("append {} p --acks", servers.cluster.roster()));
    let mut running = crate::support::Running::start(command.env_remove("BARELOG_TOKEN"));
    for offset in ["0", "1"] {
        running.send("line\n");
        assert_eq!(running.line(), offset);
        servers.cluster.hang_up();
    }
    running.finish().succeeds();
}

#[test]
fn reading_from_a_server_stops_at_the_end_that_it_saw_first() {
    let servers = Servers::start();
    servers.feed("append @ p", numbers(0..1500)).succeeds();
    let mut growth = 0..3;
    servers.cluster.script(move |model, _| {
        let more = growth.next().map(|_| "more".into());
        model.partitions.get_mut("p").unwrap().records.extend(more);
        Act::Serve
    });
    servers.run("read @ p").prints(numbers(0..1500) + "more\n");
}

#[test]
fn a_batch_that_a_server_finds_too_large_is_split() {
    let servers = Servers::start();
    servers.cluster.script(|_, seen| match seen.body.len() {
        0..=100 => Act::Serve,
        _ => Act::Refuse("too_large"),
    });
    servers.folder.write("input", numbers(0..50) + &"x".repeat(101) + "\nlast\n");
    servers.run("append @ p input").fails("50 records were stored, and the rest is not stored");
    servers.run("read @ p").prints(numbers(0..50));
}

#[test]
fn a_batch_of_unknown_outcome_is_reported_and_not_sent_again() {
    let servers = Servers::start();
    servers.cluster.next_appends([Act::ServeAndHangUp, Act::Refuse("too_large")]);
    servers.feed("append @ p", "one\n").fails("in flight is unknown (1 record, ");
    servers.run("read @ p").prints("one\n");
}

#[test]
fn all_that_a_lost_answer_may_have_stored_is_counted_as_unknown() {
    let servers = Servers::start();
    servers.cluster.next_appends([Act::ServeAndHangUp, Act::Refuse("too_large")]);
    let run = servers.feed("append @ p", numbers(0..100)).fails("stored up to any point");
    let count = run.stderr.split_once("is unknown (").unwrap().1.split(' ').next().unwrap().parse();
    let stored = servers.run("read @ p").succeeds().text().lines().count();
    assert!((1..=count.unwrap()).contains(&stored), "{stored} are stored");
}

#[test]
fn a_servers_partitions_are_listed_trimmed_and_deleted() {
    let servers = Servers::start();
    servers.feed("append @ p", numbers(0..5)).succeeds();
    servers.run("append @ \x1b[2J").succeeds();
    servers.run("trim @ p --before 2").succeeds();
    servers.run("read @ p --from 1").fails("use --from 2");
    assert!(servers.run("info @").succeeds().text().contains("\\u{1b}[2J\n"));
    servers.run("delete @ \x1b[2J").succeeds();
    servers.run("read @ \x1b[2J").fails("`barelog info` lists those that exist");
    let info = servers.run("info @ --json").succeeds().json();
    assert_eq!((&info["backend"], &info["format_version"]), (&json!("uring"), &json!(1)));
    let row = json!({"name": "p", "primary": 1, "first_offset": 2, "next_offset": 5});
    assert_eq!(info["partitions"], json!([row]));
}

#[test]
fn the_token_comes_from_a_file_or_the_environment_and_the_ca_from_a_file() {
    let runtime = Runtime::new().unwrap();
    let (cluster, ca) = runtime.block_on(Cluster::start_with_tls("127.0.0.1"));
    cluster.state().token = Some("right");
    let folder = Folder::new();
    folder.write("ca", ca);
    folder.write("token", "right\n");
    let info = |options: &str, token: &str| {
        let mut command = folder.command(&format!("info {} {options}", cluster.roster()));
        Run::of(command.env("BARELOG_TOKEN", token), "")
    };
    info("--tls-ca ca", "right").succeeds();
    info("--tls-ca ca --token-file token", "wrong").succeeds();
    info("--tls-ca ca", "wrong").fails("--token-file");
    info("--tls-ca token", "right").fails("no certificate");
    info("--json", "right").fails("CA");
}

#[test]
fn a_device_of_the_wrong_kind_is_refused_and_no_file_is_made() {
    let (folder, (dead, _socket)) = (Folder::new(), dead_address());
    for command in ["create", "verify", "checkpoint"] {
        folder.run(&format!("{command} http://{dead}")).fails("needs a local store");
    }
    for command in ["backup s b", "restore b s"] {
        folder.run(&format!("{command} --scratch .")).fails("is for a cluster");
    }
    folder.run("append http://host p").fails("HOST:PORT");
    folder.run("append host:7400 p --token-file token").fails("are for a server");
    let run = folder.run(&format!("append http://{dead} p --timeout 100ms"));
    run.fails("0 records were stored").says("no node can be reached");
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 0);
}

#[test]
fn a_server_is_read_from_the_end_and_followed() {
    let servers = Servers::start();
    servers.feed("append @ p", numbers(0..100)).succeeds();
    servers.run("trim @ p --before 10").succeeds();
    check_selections(|options| servers.run(&format!("read @ p {options}")));

    let roster = servers.cluster.roster();
    let mut follower =
        servers.folder.start(&format!("read {roster} p --last 1 --follow --count 2"));
    assert_eq!(follower.line(), "99");
    servers.feed("append @ p --format json", r#"{"text": "new"}"#).says("its own times");
    follower.wait().prints("new\n");
}

#[test]
fn options_of_a_local_store_are_refused_for_a_server() {
    let servers = Servers::start();
    servers.run("read @ p --key-file key").fails("for a local store");
    servers.run("restore backup @ --size 1GiB").fails("for a local store");
    servers.feed("append @ p --compression lz4", "x\n").fails("leave --compression out");
}
