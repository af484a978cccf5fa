//! Every line of SQL. A read or a write is a closure over a [`Tx`], whose typed methods are spread over this folder.
//!
//! All processes share one SQLite file. Writers queue on a file lock, and ring the waiters before they commit.

mod approvals;
mod boards;
mod cards;
mod events;
mod listing;
mod lock;
mod memory;
mod migrate;
mod moving;
mod outbox;
mod runs;
mod sessions;
mod sql;
mod threads;
mod tokens;
mod wake;

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use ekiden_schemas::Code;
pub(crate) use events::Occasion;
pub(crate) use listing::{Filter, Place};
pub(crate) use memory::Whose;
pub(crate) use outbox::{FailureKind, Outgoing, TargetFailure};
use rusqlite::{Connection, config::DbConfig, functions::FunctionFlags};
pub(crate) use sql::Tx;
pub(crate) use wake::{Topic, Waiter};

use self::{
    lock::{Overdue, WriterLock},
    sql::failure,
};
use crate::{
    Result,
    home::{self, Home},
    mask::Mask,
    text,
};

/// Connections kept for reuse. The latest is reused first, since its page cache is the least likely to be stale.
const IDLE_CONNECTIONS: usize = 4;

/// The database of one home. Nothing is opened or made until the first transaction.
pub(crate) struct Store {
    home: Home,
    idle: Mutex<Vec<Link>>,
    overdue: Overdue,
}

/// A connection with a descriptor of its own on the writer lock, so that threads queue just as processes do.
struct Link {
    connection: Connection,
    lock: WriterLock,
}

impl Store {
    pub(crate) fn new(home: Home) -> Self {
        Self { home, idle: Mutex::default(), overdue: Overdue::default() }
    }

    /// Runs `work` on one consistent snapshot.
    pub(crate) fn read<T>(&self, work: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        self.with_link(|link| Tx::run(&link.connection, "BEGIN", &Mask::default(), work))
    }

    /// Runs `work` as the only writer, and commits all of it durably or none of it. Every text is masked.
    pub(crate) fn write<T>(&self, mask: &Mask, work: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        self.with_link(|link| {
            let _turn = link.lock.exclusive()?;
            Tx::run(&link.connection, "BEGIN IMMEDIATE", mask, |tx| {
                migrate::check_writable(tx)?;
                let value = work(tx)?;
                // Ringing first means that a writer killed just after its commit has still woken everyone.
                for topic in tx.take_topics() {
                    wake::ring(&self.home, topic);
                }
                Ok(value)
            })
        })
    }

    /// Starts listening. Subscribe first and read afterwards, and no change is missed.
    pub(crate) fn subscribe(&self, topic: Topic) -> Result<Waiter> {
        Waiter::new(&self.home, topic).map_err(|error| self.unusable(&error))
    }

    /// Wakes a topic's waiters with no commit.
    pub(crate) fn ring(&self, topic: Topic) {
        wake::ring(&self.home, topic);
    }

    /// Waits for the writer that rang to commit, so that the next read sees its change.
    pub(crate) fn settle(&self) -> Result<()> {
        self.with_link(|link| link.lock.shared().map(drop))
    }

    /// A link that a panic unwinds through is dropped, which rolls back and unlocks.
    fn with_link<T>(&self, work: impl FnOnce(&Link) -> Result<T>) -> Result<T> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let reused = idle().pop();
        let link = reused.map_or_else(|| self.connect(), Ok)?;
        let result = work(&link);
        let mut idle = idle();
        if idle.len() < IDLE_CONNECTIONS && link.connection.is_autocommit() {
            idle.push(link);
        }
        result
    }

    fn connect(&self) -> Result<Link> {
        let lock = home::make_private(self.home.root())
            .and_then(|()| WriterLock::open(self.home.writer_lock(), self.overdue.clone()))
            .map_err(|error| self.unusable(&error))?;
        let connection = Connection::open(self.home.database()).map_err(failure)?;
        configure(&connection).map_err(failure)?;
        migrate::bring_up_to_date(&connection, &lock, &self.home)?;
        Ok(Link { connection, lock })
    }

    fn unusable(&self, error: &std::io::Error) -> ekiden_schemas::Refusal {
        Code::Unavailable.because(format!(
            "The home {} cannot be used: {error}. Make it writable, or name another with --home.",
            self.home.root().display()
        ))
    }
}

fn configure(connection: &Connection) -> rusqlite::Result<()> {
    // Our own writers never meet here; this covers recovery after a crash, and other programs.
    connection.busy_timeout(Duration::from_secs(5))?;
    // Otherwise SQLite compiles a statement afresh whenever a value is bound that a partial index or a LIMIT could use.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.set_prepared_statement_cache_capacity(96);
    // On macOS a plain fsync leaves the data in the drive's cache.
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY")?;
    // Full-text indexes miss short Korean words, and LIKE misses decomposed Hangul and non-ASCII case.
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    connection.create_scalar_function("holds_words", 2, flags, |call| {
        let haystack = text::fold(call.get_raw(0).as_str_or_null()?.unwrap_or_default());
        Ok(call.get_raw(1).as_str()?.split_whitespace().all(|word| haystack.contains(word)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scratch() -> (tempfile::TempDir, Store) {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(Home::locate(Some(folder.path().join("home"))).unwrap());
        (folder, store)
    }

    /// Earlier releases can corrupt a WAL database when several connections write and checkpoint at once.
    #[test]
    fn sqlite_has_the_wal_reset_fix() {
        assert!(rusqlite::version_number() >= 3_051_003, "{}", rusqlite::version());
    }

    #[test]
    fn commits_are_durable_and_logged_ahead() {
        let (_folder, store) = scratch();
        let settings = store.read(|tx| {
            Ok((tx.value::<String>("PRAGMA journal_mode", &[])?, tx.value::<i64>("PRAGMA synchronous", &[])?))
        });
        assert_eq!(settings.unwrap(), (Some("wal".to_owned()), Some(2)));
    }

    #[test]
    fn a_refusal_or_a_panic_leaves_nothing_written_and_the_lock_free() {
        let (_folder, store) = scratch();
        let refused =
            store.write(&Mask::default(), |tx| tx.set_paused(true).and(Err::<(), _>(Code::Conflict.because("no"))));
        let panicked =
            std::panic::catch_unwind(|| store.write::<()>(&Mask::default(), |tx| panic!("{:?}", tx.set_paused(true))));
        assert!(refused.is_err() && panicked.is_err());
        assert!(!store.write(&Mask::default(), |tx| tx.is_paused()).unwrap());
    }

    #[test]
    fn text_and_json_are_masked_as_they_are_bound_and_a_path_is_not() {
        let (_folder, store) = scratch();
        let secret = "pass\"word-1";
        let (path, json) = (std::path::PathBuf::from(secret), serde_json::json!({secret: format!("{secret:?}")}));
        let bound = store.write(&Mask::new([secret.to_owned()]), |tx| {
            let params: sql::Params = &[&secret, &Some(secret.to_owned()), &vec![secret.to_owned()], &json, &path];
            params
                .iter()
                .map(|param| Ok(tx.value::<String>("SELECT ?", &[*param])?.unwrap()))
                .collect::<Result<Vec<_>>>()
        });
        assert_eq!(
            bound.unwrap(),
            ["[masked]", "[masked]", r#"["[masked]"]"#, r#"{"[masked]":"\"[masked]\""}"#, secret]
        );
    }

    #[test]
    fn a_binary_too_old_for_the_file_reads_but_does_not_write() {
        let (_folder, store) = scratch();
        store.write(&Mask::default(), |tx| tx.execute("UPDATE home SET oldest_writer = 99", &[])).unwrap();
        let refusal = store.write(&Mask::default(), |tx| tx.set_paused(true)).unwrap_err();
        assert!(refusal.code() == Code::Unavailable && refusal.to_string().contains("restart"), "{refusal}");
        assert!(!store.read(|tx| tx.is_paused()).unwrap());
    }
}
