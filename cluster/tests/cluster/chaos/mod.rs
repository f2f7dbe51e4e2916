//! Three nodes under load go through rounds of faults, and a checker judges what the callers saw.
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
mod replicas;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;

use self::history::{Outcome, Request};
use self::journal::Journal;
use self::load::Load;
use self::nemesis::{Fault, Nemesis};
use crate::rig::Plan;

/// How many violations of each kind a failed run shows, for each partition.
const SHOWN: usize = 3;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn no_promise_is_broken_by_kills_pauses_and_splits() {
    survive(1, Fault::OF_NODES_AND_LINKS.len(), &Fault::OF_NODES_AND_LINKS).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs root, for loop devices"]
async fn no_promise_is_broken_by_failing_disks() {
    survive(1, Fault::OF_DISKS.len(), &Fault::OF_DISKS).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "takes over five minutes, and needs root, for loop devices"]
async fn soak_no_promise_is_broken_by_two_hundred_rounds_of_all_faults() {
    let setting = |name| {
        let text = std::env::var(name).ok()?;
        Some(text.parse::<u64>().unwrap_or_else(|_| panic!("{name} must be a number: {text:?}")))
    };
    let seed = setting("BARELOG_SEED").unwrap_or_else(|| fastrand::u64(..1 << 32));
    let faults = [&Fault::OF_NODES_AND_LINKS[..], &Fault::OF_DISKS].concat();
    survive(seed, setting("BARELOG_ROUNDS").unwrap_or(200) as usize, &faults).await;
}

async fn survive(seed: u64, rounds: usize, faults: &[Fault]) {
    assert!(rounds > 0, "BARELOG_ROUNDS must be at least 1");
    println!("seed {seed}, {rounds} rounds");
    let needs_disks = faults.iter().any(|fault| Fault::OF_DISKS.contains(fault));
    let faulty_disks: &[_] = if needs_disks { &[1, 2, 3] } else { &[] };
    let plan = Plan { faulty_disks, flags: &["--stall-timeout=1"], ..Plan::default() };
    let (cluster, mut rng) = (plan.start().await, Rng::with_seed(seed));

    let mut load = Load::start(&cluster, &mut rng).await;
    let (began, mut nemesis) = (Instant::now(), Nemesis::new(&cluster, faults, rng));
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
