//! A deterministic simulator: the shipping core, on a simulated disk with faults, against a model.
//!
//! A seed decides a run's disk, options, workload and faults. A failure prints the command that
//! replays it.

#![allow(unreachable_pub, reason = "a test binary exports nothing")]

mod backups;
mod changes;
mod contents;
mod faults;
mod format_1;
mod model;
mod neighbour;
mod observe;
mod profile;
mod readers;
mod slices;
mod tally;
mod workload;
mod world;

use std::env;
use std::panic::{self, AssertUnwindSafe};

use self::faults::{EVERY_FAULT, Plan};
use self::profile::Profile;
use self::tally::Tally;
use self::world::World;

fn number_from(variable: &str) -> Option<u64> {
    env::var(variable)
        .ok()
        .map(|text| text.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}

/// Runs one world, and returns how many transfers it made.
fn run(test: &str, seed: u64, profile: Profile, tally: &mut Tally) -> u64 {
    let plan = format!("{:?}", profile.plan);
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| World::new(seed, profile, tally).run()));
    outcome.unwrap_or_else(|_| {
        panic!("{plan}\nreplay with: BARELOG_SEED={seed} cargo test -p barelog --test simulation {test}")
    })
}

/// Runs swarms from `first_seed` on until there were this many crashes. If a rare event is still
/// missing then, it gets twice as many more.
fn swarms(first_seed: u64, crashes: u64) {
    let mut tally = Tally::default();
    if let Some(seed) = number_from("BARELOG_SEED") {
        run("random_swarms", seed, Profile::swarm(seed), &mut tally);
        return println!("{tally}");
    }
    let mut seed = first_seed;
    while tally.crashes() < crashes * if tally.never_reached().is_empty() { 1 } else { 3 } {
        run("random_swarms", seed, Profile::swarm(seed), &mut tally);
        seed += 1;
    }
    println!("seeds {first_seed}..{seed}: {} crashes\n{tally}", tally.crashes());
    assert_eq!(tally.never_reached(), Vec::<String>::new(), "the run is too weak to mean much");
}

#[test]
fn random_swarms_keep_every_promise() {
    swarms(0, 10_000);
}

#[test]
#[ignore = "takes up to an hour; build it with --release"]
fn soak_random_swarms_keep_every_promise() {
    swarms(
        number_from("BARELOG_FIRST_SEED").unwrap_or(1 << 20),
        number_from("BARELOG_CRASHES").unwrap_or(1_000_000),
    );
}

#[test]
fn each_fault_at_every_step_of_a_short_scenario_keeps_every_promise() {
    let mut tally = Tally::default();
    for seed in number_from("BARELOG_SEED").map_or(0..2, |seed| seed..seed + 1) {
        let mut run = |plan| run("each_fault", seed, Profile::short(seed, plan), &mut tally);
        let transfers = run(Plan::None);
        assert!(transfers > 60, "the scenario is too short to reach much");
        for fault in EVERY_FAULT {
            for index in 0..transfers {
                run(Plan::Once { index, fault });
            }
        }
    }
    println!("{tally}");
}

#[test]
fn a_seed_replays_its_run() {
    let [first, second] = [(), ()].map(|()| {
        let mut tally = Tally::default();
        let transfers: Vec<_> =
            (0..10).map(|seed| run("a_seed", seed, Profile::swarm(seed), &mut tally)).collect();
        (transfers, tally.to_string())
    });
    assert_eq!(first, second);
}
