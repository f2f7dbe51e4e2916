//! Three nodes under load, or five with three replicas of each partition, go through rounds of faults,
//! and a checker judges what the callers saw.
//!
//! A seed decides the faults and the requests. Their timing is the machine's, so a failure may take
//! several runs to show again.

mod caller;
mod check;
mod deletions;
mod history;
mod journal;
mod load;
mod nemesis;
mod operator;
mod replicas;
mod stream;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;

use self::history::{Outcome, Request};
use self::journal::Journal;
use self::load::Load;
use self::nemesis::{Fault, Nemesis};
use self::operator::Operator;
use crate::members::add;
use crate::placement::{check_partitions, make_partitions, shares};
use crate::rig::Plan;

/// How many violations of each kind a failed run shows, for each partition.
const SHOWN: usize = 3;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn no_promise_is_broken_by_kills_pauses_and_splits() {
    survive(1, Fault::OF_NODES_AND_LINKS.len(), &Fault::OF_NODES_AND_LINKS, false).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn no_promise_is_broken_by_faults_during_moves() {
    use Fault::{Isolate, Kill, KillAll, Leave, Outrun, Pause, Restart, RotOfWal};
    survive(1, 8, &[Kill, Restart, KillAll, Pause, Isolate, Outrun, RotOfWal, Leave], true).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn five_nodes_keep_even_shares_while_one_is_added_one_drained_and_one_killed_for_good() {
    let cluster = Plan {
        nodes: 5,
        spares: 1,
        flags: &["--replicas=3", "--replace-after=2"],
        ..Plan::default()
    }
    .start()
    .await;
    let names = make_partitions(&cluster, 17).await;
    let load = Load::start(&cluster, &mut Rng::with_seed(1)).await;
    // The load's callers make and delete a partition all the time, and its replicas come on top.
    let comes_to = async |expected: [u64; 6]| {
        let is_even = |(has, share): (u64, u64)| {
            if share == 0 { has == 0 } else { (share..=share + 2).contains(&has) }
        };
        cluster.rests(|now| shares(now).into_iter().chain([0]).zip(expected).all(is_even)).await;
        load.resumes().await;
    };
    comes_to([12, 12, 12, 12, 12, 0]).await;

    cluster.node(6).start().await;
    add(&cluster, 1, 6, 6).await.ok();
    comes_to([10; 6]).await;
    cluster.client().set_draining(2, true).await.unwrap();
    comes_to([12, 0, 12, 12, 12, 12]).await;
    cluster.node(3).kill();
    comes_to([15, 0, 0, 15, 15, 15]).await;

    let journals = load.finish().await;
    assert_eq!(journals.iter().map(|journal| judge(journal, 4)).sum::<usize>(), 0);
    // A request that its caller gave up may have made it again.
    drop(cluster.client().partition(deletions::NAME).unwrap().delete().await);
    cluster.rests(|now| shares(now) == [15, 0, 0, 15, 15, 15]).await;
    assert_eq!(cluster.has_replicas(3).await.len(), 20);
    check_partitions(&cluster, &names).await;
    replicas::compare(&cluster).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs root, for loop devices"]
async fn no_promise_is_broken_by_failing_disks() {
    survive(1, Fault::OF_DISKS.len(), &Fault::OF_DISKS, false).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "takes over five minutes, and needs root, for loop devices"]
async fn soak_no_promise_is_broken_by_two_hundred_rounds_of_all_faults() {
    soak(false).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "takes over five minutes, and needs root, for loop devices"]
async fn soak_no_promise_is_broken_by_two_hundred_rounds_of_all_faults_during_moves() {
    soak(true).await;
}

async fn soak(moves: bool) {
    let setting = |name| {
        let text = std::env::var(name).ok()?;
        Some(text.parse::<u64>().unwrap_or_else(|_| panic!("{name} must be a number: {text:?}")))
    };
    let seed = setting("BARELOG_SEED").unwrap_or_else(|| fastrand::u64(..1 << 32));
    let faults = [&Fault::OF_NODES_AND_LINKS[..], &Fault::OF_DISKS].concat();
    survive(seed, setting("BARELOG_ROUNDS").unwrap_or(200) as usize, &faults, moves).await;
}

async fn survive(seed: u64, rounds: usize, faults: &[Fault], moves: bool) {
    assert!(rounds > 0, "BARELOG_ROUNDS must be at least 1");
    println!("seed {seed}, {rounds} rounds");
    let needs_disks = faults.iter().any(|fault| Fault::OF_DISKS.contains(fault));
    let faulty_disks: &[_] = if needs_disks { &[1, 2, 3, 4, 5] } else { &[] };
    // A node that a fault keeps away is replaced, and a move lasts long enough for a fault to meet it.
    let plan = match moves {
        true => Plan {
            nodes: 5,
            faulty_disks,
            flags: &["--stall-timeout=1", "--replicas=3", "--replace-after=2", "--move-rate=8MiB"],
            ..Plan::default()
        },
        false => Plan { faulty_disks, flags: &["--stall-timeout=1"], ..Plan::default() },
    };
    let (cluster, mut rng) = (plan.start().await, Rng::with_seed(seed));

    let mut load = Load::start(&cluster, &mut rng).await;
    let operator = moves.then(|| Operator::new(&cluster, rng.fork()));
    let (began, mut nemesis) = (Instant::now(), Nemesis::new(&cluster, faults, rng));
    nemesis.operator = operator;
    let mut outages = Vec::new();
    for _ in 0..rounds {
        outages.push(nemesis.round(&load).await);
        load.check();
    }
    outages.sort();
    let (median, worst) = (outages[rounds / 2], outages[rounds - 1]);
    println!(
        "{:.0?} in all; after a round writes resumed in {median:.2?}, at worst {worst:.2?}",
        began.elapsed()
    );

    if let Some(operator) = &mut nemesis.operator {
        operator.restore().await;
    }
    let journals = load.finish().await;
    println!("{:?}", tally(&journals));
    let violations: usize = journals.iter().map(|journal| judge(journal, rounds)).sum();
    assert_eq!(violations, 0, "the history of seed {seed} has violations");
    println!("{} entries are the same on all nodes", replicas::compare(&cluster).await);

    let logs: String = cluster.initial_nodes().map(|id| cluster.node(id).log()).collect();
    let logged = |text| logs.lines().filter(|line| line.contains(text)).collect::<Vec<_>>();
    let (installs, mut reopenings) =
        (logged("installed a snapshot").len(), logged("store is reopened"));
    reopenings.retain(|line| !line.contains("is to be rebuilt"));
    let (repairs, rebuilds) = (
        logged("mended from a peer").len(),
        logged("can be deleted").len() + logged("is overwritten").len(),
    );
    println!("{repairs} repairs, and {rebuilds} rebuilds");
    let moved = logged("has moved to").len();
    println!("{moved} moves");
    assert!(moved >= rounds / 2 || !moves, "too few partitions were moved");
    // No fault damages an index, though a disk may fail to read one.
    assert_eq!(logged("rebuilt from its peers, because damage in the index"), [""; 0]);
    assert_eq!([logged("old copy"), logged("are lost")], [[""; 0]; 2]);
    println!("{installs} installs, and {} reopenings of a failed store", reopenings.len());
    // A node gets over a bug in its log store in the same way, and no caller would notice.
    for line in &reopenings {
        assert!(needs_disks && line.contains("(os error 5)"), "no disk error explains: {line}");
    }
    if rounds >= faults.len() {
        assert!(installs > 0 || !faults.contains(&Fault::Outrun), "no replica was outrun");
        assert!(repairs > 0 || !faults.contains(&Fault::Rot), "no rot was mended");
        assert!(rebuilds > 0 || !faults.contains(&Fault::RotOfWal), "no store was rebuilt");
        assert!(!reopenings.is_empty() || !needs_disks, "no disk error has reached a store");
    }
}

/// Prints the violations, and returns their number.
fn judge(journal: &Journal, rounds: usize) -> usize {
    let mut violations = check::check(&journal.history(), 2 * rounds);
    violations.sort_by_key(|violation| violation.kind);
    for alike in violations.chunk_by(|one, other| one.kind == other.kind) {
        println!("{}: {:?}, {} times", journal.partition, alike[0].kind, alike.len());
        alike.iter().take(SHOWN).for_each(|violation| println!("  {:.1000}", violation.evidence));
    }
    violations.len()
}

fn tally(journals: &[Arc<Journal>]) -> BTreeMap<&'static str, usize> {
    let mut counts = BTreeMap::new();
    for journal in journals {
        for done in journal.history().iter() {
            let class = match (&done.request, &done.outcome) {
                (_, Outcome::Stored { .. }) => "appends acknowledged",
                (Request::Append { .. }, Outcome::Unknown) => "appends unknown",
                (Request::Append { .. }, _) => "appends not stored",
                (_, Outcome::NotStored | Outcome::Unknown) => "others failed",
                (Request::Trim { .. } | Request::SetPosition { .. }, _) => {
                    "trims and positions set"
                }
                _ => "reads answered",
            };
            *counts.entry(class).or_default() += 1;
        }
    }
    counts
}
