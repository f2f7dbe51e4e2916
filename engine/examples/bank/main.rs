//! A bank on a small transactional database, with group commit, checkpoints and crash recovery.
//!
//! ```text
//! cargo run --release --example bank -- run bank.barelog 1000   # transfers for each teller
//! cargo run --release --example bank -- show bank.barelog
//! ```
//!
//! Kill `run` whenever you like. `show` then has every transfer that was printed as done, and the
//! same total. Read `database.rs` first.

mod database;
mod error;
mod recovery;
mod table;
mod transfer;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, thread};

use barelog::{Options, Store};

use crate::database::Database;
use crate::error::Result;
use crate::recovery::{LOG, SNAPSHOT, recover};
use crate::table::Transaction;
use crate::transfer::{ACCOUNTS, OPENING_BALANCE, TELLERS, Transfer, account, tally};

/// Far more often than a real database would, so that a short run has some.
const BETWEEN_CHECKPOINTS: Duration = Duration::from_millis(20);

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let outcome = match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["run", path, count] if let Ok(count) = count.parse() => run(path, count),
        ["show", path] => show(path),
        _ => Err("usage: bank run STORE TRANSFERS_FOR_EACH_TELLER | bank show STORE".into()),
    };
    if let Err(error) = outcome {
        eprintln!("bank: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(path: &str, count: u64) -> Result<()> {
    say("recovery begins")?;
    let store = Store::open_or_create(path, Options::default().wal_size(1 << 20))?;
    let database = Database::open(store)?;
    database.transact(open_accounts)?;
    say("recovery ends")?;

    thread::scope(|scope| {
        let database = &database;
        let tellers: Vec<_> = (0..TELLERS)
            .map(|teller| scope.spawn(move || serve(database, teller, count)))
            .collect();
        while !tellers.iter().all(|teller| teller.is_finished()) {
            thread::sleep(BETWEEN_CHECKPOINTS);
            say("checkpoint begins")?;
            database.checkpoint()?;
            say("checkpoint ends")?;
        }
        tellers.into_iter().try_for_each(|teller| teller.join().unwrap())
    })?;
    database.close()
}

fn open_accounts(transaction: &mut Transaction) -> Result<()> {
    if transaction.get(&account(0)).is_none() {
        (0..ACCOUNTS).for_each(|number| transaction.set(&account(number), Some(OPENING_BALANCE)));
    }
    Ok(())
}

fn serve(database: &Database, teller: u64, count: u64) -> Result<()> {
    let tally = tally(teller);
    for _ in 0..count {
        let number = database.transact(|transaction| {
            let number = transaction.get(&tally).unwrap_or(0) + 1;
            let Transfer { from, to, amount } = Transfer::of(teller, number);
            for (account, change) in [(from, -amount), (to, amount)] {
                let balance = transaction.get(&account).ok_or("there is no such account")?;
                transaction.set(&account, Some(balance + change));
            }
            transaction.set(&tally, Some(number));
            Ok(number)
        })?;
        say(&format!("done {tally} {number}"))?;
    }
    Ok(())
}

/// Prints the table. It writes nothing to the store, not even after a crash.
fn show(path: &str) -> Result<()> {
    let store = Store::open(path, Options::default().read_only(true))?;
    let table = recover(&store.partition(SNAPSHOT)?, &store.partition(LOG)?)?;
    let balances = table.iter().filter(|(key, _)| key.starts_with("account/"));
    let total: i64 = balances.map(|(_, balance)| balance).sum();
    let rows: String = table.iter().map(|(key, value)| format!("{key} {value}\n")).collect();
    say(&format!("{rows}total {total}"))
}

/// Unlike `println!`, this returns an error when the reader has gone.
fn say(line: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{line}")?)
}
