//! The bank is killed at random moments, and loses neither money nor a transfer.

#[path = "../../examples/bank/transfer.rs"]
mod transfer;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use barelog::{Options, Store};
use fastrand::Rng;
use tempfile::TempDir;

use self::transfer::{ACCOUNTS, OPENING_BALANCE, TELLERS, Transfer, account, tally};
use crate::{example, output, scratch};

const KILLS: u32 = 200;

/// What the table must hold.
struct Books(BTreeMap<String, i64>);

impl Books {
    fn new() -> Self {
        Self((0..ACCOUNTS).map(|number| (account(number), OPENING_BALANCE)).collect())
    }

    /// Checks the bank against what its last run printed. Returns how many transfers that run
    /// acknowledged, and how many more it stored.
    fn audit(&mut self, folder: &TempDir, printed: &str) -> (usize, i64) {
        let done: Vec<_> = rows(printed.lines().filter_map(|line| line.strip_prefix("done ")));
        let mut found: BTreeMap<_, _> =
            rows(output(example("bank", folder).args(["show", "store"])).lines());
        assert_eq!(found.remove("total"), Some(ACCOUNTS as i64 * OPENING_BALANCE));

        let mut unacknowledged = 0;
        for teller in 0..TELLERS {
            let key = tally(teller);
            let [before, now] = [&self.0, &found].map(|table| table.get(&key).map_or(0, |n| *n));
            let last = done.iter().rfind(|(other, _)| *other == key).map_or(before, |(_, n)| *n);
            assert!(now >= last, "{key} acknowledged transfer {last}, and only {now} are there");
            assert!(
                now <= last + 1,
                "{key} has {now} transfers, and made only {last} and one more"
            );
            unacknowledged += now - last;
            for number in before + 1..=now {
                let Transfer { from, to, amount } = Transfer::of(teller, number);
                *self.0.get_mut(&from).unwrap() -= amount;
                *self.0.get_mut(&to).unwrap() += amount;
                self.0.insert(key.clone(), number);
            }
        }
        assert!(found == self.0, "the balances are not what the transfers make them");
        (done.len(), unacknowledged)
    }
}

fn rows<'a, T: FromIterator<(String, i64)>>(lines: impl Iterator<Item = &'a str>) -> T {
    let row = |(key, value): (&str, &str)| (key.into(), value.parse().unwrap());
    lines.map(|line| row(line.split_once(' ').unwrap())).collect()
}

/// Runs the bank, kills it a random time after a random stage has begun, and returns its lines.
fn run_and_kill(folder: &TempDir, random: &mut Rng) -> String {
    let stages = [("recovery begins", 20), ("recovery ends", 50), ("checkpoint begins", 3)];
    let (stage, milliseconds) = random.choice(stages).unwrap();
    let mut command = example("bank", folder);
    let mut bank =
        command.args(["run", "store", "1000000"]).stdout(Stdio::piped()).spawn().unwrap();
    let (mut lines, mut printed) = (BufReader::new(bank.stdout.take().unwrap()), String::new());
    while !printed.trim_end().ends_with(stage) && lines.read_line(&mut printed).unwrap() > 0 {}
    thread::scope(|scope| {
        scope.spawn(|| lines.read_to_string(&mut printed).unwrap());
        thread::sleep(Duration::from_micros(random.u64(..1000 * milliseconds) >> random.u32(..3)));
        bank.kill().unwrap();
    });
    assert_eq!(bank.wait().unwrap().signal(), Some(9), "the bank ended by itself");
    printed.truncate(printed.rfind('\n').unwrap());
    printed
}

#[test]
fn killed_bank_keeps_its_total_and_every_acknowledged_transfer() {
    let (folder, mut books, mut random) = (scratch(), Books::new(), Rng::with_seed(5));
    let run_to_the_end = || output(example("bank", &folder).args(["run", "store", "10"]));
    assert_eq!(books.audit(&folder, &run_to_the_end()), (160, 0));

    let (mut acknowledged, mut unacknowledged) = (0, 0);
    let (mut in_recovery, mut in_checkpoint, mut checkpoints) = (0, 0, 0);
    for _ in 0..KILLS {
        let printed = run_and_kill(&folder, &mut random);
        let stage = printed.lines().rfind(|line| !line.starts_with("done "));
        in_recovery += u32::from(stage == Some("recovery begins"));
        in_checkpoint += u32::from(stage == Some("checkpoint begins"));
        checkpoints += printed.matches("checkpoint ends").count();
        let (done, more) = books.audit(&folder, &printed);
        (acknowledged, unacknowledged) = (acknowledged + done, unacknowledged + more);
    }
    println!(
        "{KILLS} kills: {in_recovery} in a recovery, {in_checkpoint} in a checkpoint; \
         {checkpoints} checkpoints ended; {acknowledged} transfers were acknowledged, \
         and {unacknowledged} more were stored"
    );
    assert!(in_recovery > 0 && in_checkpoint > 0 && checkpoints > 0 && acknowledged > 0);

    assert_eq!(books.audit(&folder, &run_to_the_end()), (160, 0));
    let store = Store::open(folder.path().join("store"), Options::default()).unwrap();
    let kept = |name| store.partition(name).unwrap().read(..).count();
    assert!(kept("log") <= 160, "the last checkpoint did not trim the log");
    assert_eq!(kept("snapshot"), 4, "more than one snapshot is kept");
}
