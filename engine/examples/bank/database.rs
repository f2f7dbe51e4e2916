//! A transactional key-value database that lives in memory and is made durable by barelog.
//!
//! It uses two partitions. Each record of `log` is one transaction's changes. `snapshot` holds the
//! table as it was before the log's first record.

use std::sync::Mutex;

use barelog::{Batch, Store, Writer};

use crate::error::Result;
use crate::recovery::{LOG, SNAPSHOT, SNAPSHOT_END, recover};
use crate::table::{Change, Table, Transaction, apply};

/// How many rows share a record of the snapshot.
const ROWS_IN_A_RECORD: usize = 256;

pub(crate) struct Database {
    store: Store,
    live: Mutex<Live>,
    /// Its lock lets one checkpoint run at a time.
    snapshot: Mutex<Writer>,
}

/// One lock covers both, so the log has the transactions in the order in which the table saw them.
struct Live {
    table: Table,
    log: Writer,
}

impl Database {
    pub(crate) fn open(store: Store) -> Result<Self> {
        let (log, snapshot) = (store.partition(LOG)?, store.partition(SNAPSHOT)?);
        let live = Mutex::new(Live { table: recover(&snapshot, &log)?, log: log.writer() });
        Ok(Self { store, live, snapshot: Mutex::new(snapshot.writer()) })
    }

    /// Runs a serializable transaction, and returns once it is durable. If `body` fails, nothing
    /// changes. After an error of the store, open the database again.
    pub(crate) fn transact<T>(
        &self,
        body: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        let mut live = self.live.lock().unwrap();
        let mut transaction = Transaction::new(&live.table);
        let answer = body(&mut transaction)?;
        let changes = transaction.into_changes();
        let token = live.log.append(&postcard::to_allocvec(&changes)?)?;
        apply(&mut live.table, changes);
        // This is group commit: while one thread waits, the others append, and one write serves
        // them all. They may read what is not durable yet, but their records come later in the
        // log, and none of those is stored unless this one is.
        drop(live);
        token.wait()?;
        Ok(answer)
    }

    /// Writes a snapshot, and then trims the log that it replaces. Transactions go on meanwhile.
    pub(crate) fn checkpoint(&self) -> Result<()> {
        let mut snapshot = self.snapshot.lock().unwrap();
        let (table, log_end) = {
            let mut live = self.live.lock().unwrap();
            // An empty transaction marks the place in the log that the copy belongs to.
            let mark = live.log.append(&postcard::to_allocvec(&Vec::<Change>::new())?)?;
            (live.table.clone(), mark.offsets().end)
        };
        let rows: Vec<Change> = table.into_iter().map(|(key, value)| (key, Some(value))).collect();

        // A snapshot may be larger than a batch can be, so it goes out in pieces that count for
        // nothing yet. The trim below also drops the pieces that a crash has left.
        let start = self.store.partition(SNAPSHOT)?.offsets()?.end;
        let mut end = start;
        for rows in rows.chunks(ROWS_IN_A_RECORD) {
            end = snapshot.append(&postcard::to_allocvec(rows)?)?.offsets().end;
        }

        // One batch switches over. It is stored whole or not at all, and only if all that came
        // before it in both partitions is.
        let mut switch = Batch::new();
        switch
            .set_metadata(&*snapshot, SNAPSHOT_END, &end.to_le_bytes())
            .trim(&*snapshot, start)
            .trim(&self.live.lock().unwrap().log, log_end);
        Ok(self.store.submit(&mut switch)?.wait()?)
    }

    pub(crate) fn close(self) -> Result<()> {
        Ok(self.store.close()?)
    }
}
