//! The next entry of a shared log, while writes are added to it.

use std::time::{Instant, SystemTime};

use ekiden_schemas::{Code, Home, mask::Mask};
use rusqlite::Connection;

use super::{Topic, Tx, Work, migrate, sql::failure};
use crate::Result;

/// PostgreSQL takes 1 GB in one value, and each server holds an entry in memory.
const MAX_ENTRY_BYTES: usize = 256 << 20;

/// An open transaction on the replica, with the record of what it has written. Dropping it rolls that back.
pub(super) struct Draft {
    connection: Connection,
    /// The log's time, and when that was read.
    clock: (SystemTime, Instant),
    pub(super) content: Vec<u8>,
    pub(super) topics: Vec<Topic>,
}

impl Draft {
    pub(super) fn begin(connection: Connection, now: SystemTime) -> Result<Self> {
        connection.execute_batch("BEGIN IMMEDIATE").map_err(failure)?;
        Ok(Self { connection, clock: (now, Instant::now()), content: Vec::new(), topics: Vec::new() })
    }

    /// A write that fails leaves nothing, and the others as they were.
    pub(super) fn add(&mut self, home: &Home, mask: &Mask, work: Work) -> Result<()> {
        self.check_open()?;
        let (now, read_at) = self.clock;
        let mut written = (Vec::new(), Vec::new());
        Tx::run_nested(&self.connection, home, mask, &mut |tx| {
            tx.set_shared_time(now + read_at.elapsed());
            migrate::check_writable(tx)?;
            let statements = tx.record(work)?;
            written = (statements.encode()?, statements.topics);
            if self.content.len() + written.0.len() > MAX_ENTRY_BYTES {
                return Err(Code::Limit
                    .because("This would write over 256 MiB at once, the limit with PostgreSQL. Nothing was changed.")
                    .next("Split it up."));
            }
            Ok(())
        })?;
        let (mut content, mut topics) = written;
        self.content.append(&mut content);
        topics.retain(|topic| !self.topics.contains(topic));
        self.topics.append(&mut topics);
        Ok(())
    }

    /// SQLite rolls a whole transaction back after some errors, a full disk among them.
    pub(super) fn check_open(&self) -> Result<()> {
        if self.connection.is_autocommit() {
            return Err(Code::Unavailable
                .because("This server's replica could not be written. Nothing was changed.")
                .next("Check that its home's disk has space and works, then repeat the call."));
        }
        Ok(())
    }

    /// Commits to the replica, and gives the connection back.
    pub(super) fn commit(self) -> Result<Connection> {
        self.connection.execute_batch("COMMIT").map_err(failure)?;
        Ok(self.connection)
    }
}
