//! Every line of SQL. A read or a write is a closure over a transaction, whose typed methods are spread over this
//! folder: those of [`ReadTx`] only read, and a [`Tx`] has them all.
//!
//! All processes share one SQLite file. Writers queue on a file lock, and notify subscribers before they commit.
//! Servers that share a log each have a [`replica`] instead.

mod a2a;
mod approvals;
mod backup;
mod boards;
mod cards;
mod chat;
mod checkpoints;
mod columns;
mod confined_folders;
mod deletion;
mod draft;
mod events;
mod export;
mod flaky_checks;
mod github;
mod holds;
mod idempotency;
mod item_words;
mod items;
mod ledger;
mod listing;
mod lock;
mod looks;
mod lost_commits;
mod migrate;
mod notices;
mod outbox;
mod plans;
mod replica;
#[cfg(test)]
pub(crate) mod replica_tests;
mod restore;
mod run_files;
mod runs;
mod sessions;
mod sql;
mod startable;
mod statements;
mod threads;
mod tokens;
mod topic;
mod workers;
mod write_group;

use std::{
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use ekiden_schemas::{
    Code, Home, Refusal,
    mask::Mask,
    memory::ItemKind,
    shared::{SharedLog, Trim},
    text,
};
use rusqlite::{Connection, config::DbConfig, functions::FunctionFlags};

pub(crate) use self::item_words::Place;
use self::{
    lock::{Waiting, WriterLock},
    replica::Replica,
    sql::failure,
};
use crate::Result;

pub use backup::BackupContents;
pub use checkpoints::CheckpointOf;
pub use events::EventHeader;
pub use idempotency::KeySpace;
pub(crate) use ledger::{Grouping, Posting};
pub use listing::{Filter, ListPosition};
pub use lock::Patience;
pub use looks::{Look, View};
pub use outbox::{FailureKind, Outgoing, TargetFailure};
pub use restore::{Replaced, RestoreReport};
pub use sql::{ReadTx, Tx};
pub(crate) use startable::Startable;
pub use topic::Topic;

/// Connections kept for reuse. The latest is reused first, since its page cache is the least likely to be stale.
const IDLE_CONNECTIONS: usize = 4;
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// SQLite counts it in milliseconds, in 31 bits.
const LONGEST_BUSY_TIMEOUT: Duration = Duration::from_hours(24 * 24);

/// The database of one home. Nothing is opened or made until the first transaction.
pub struct Store {
    home: Home,
    idle: Mutex<Vec<PooledConnection>>,
    waiting: Arc<Waiting>,
    kind: Kind,
}

enum Kind {
    File,
    Replica(Box<Replica>),
    /// The state is elsewhere, and every transaction is refused with this.
    Absent(Refusal),
}

/// A connection with a descriptor of its own on the writer lock, so that threads queue just as processes do.
struct PooledConnection {
    connection: Connection,
    lock: WriterLock,
}

impl Store {
    pub fn new(home: Home) -> Self {
        Self { home, idle: Mutex::default(), waiting: Arc::default(), kind: Kind::File }
    }

    /// Makes a replica of a log, and brings the log up to this binary's format.
    pub fn shared(home: Home, log: Arc<dyn SharedLog>) -> Result<Self> {
        let replica = Replica::open(home.clone(), log)?;
        Ok(Self { kind: Kind::Replica(Box::new(replica)), ..Self::new(home) })
    }

    pub fn absent(home: Home, refusal: Refusal) -> Self {
        Self { kind: Kind::Absent(refusal), ..Self::new(home) }
    }

    /// The refusal of a store that is [absent](Self::absent).
    pub fn check_present(&self) -> Result<()> {
        if let Kind::Absent(refusal) = &self.kind { Err(refusal.clone()) } else { Ok(()) }
    }

    fn replica(&self) -> Option<&Replica> {
        if let Kind::Replica(replica) = &self.kind { Some(replica) } else { None }
    }

    /// Keeps a shared log short, and with it the start of a server.
    pub fn save_snapshot_if_due(&self) -> Result<()> {
        self.with_connection(&mut |PooledConnection { connection, .. }| match self.replica() {
            Some(replica) if replica.is_snapshot_due(connection)? => replica.save_snapshot(connection, Trim::Old),
            _ => Ok(()),
        })
    }

    /// Sets how long this process waits for other writers. The first call decides.
    pub fn set_patience(&self, patience: Patience) {
        self.waiting.patience.set(patience).ok();
    }

    /// Runs `work` on one consistent snapshot.
    pub fn read<T>(&self, work: impl FnOnce(&ReadTx) -> Result<T>) -> Result<T> {
        with_value(|tx| work(tx), |work| self.read_erased(work))
    }

    /// As [`Self::read`], but a replica does not catch up first, and so may lack what another server has just written.
    pub fn read_recent<T>(&self, work: impl FnOnce(&ReadTx) -> Result<T>) -> Result<T> {
        with_value(|tx| work(tx), |work| self.read_as_it_is(work))
    }

    fn read_erased(&self, work: Work) -> Result<()> {
        let Some(replica) = self.replica() else { return self.read_as_it_is(work) };
        let now = replica.catch_up()?.now;
        // Each write first deals with lost commits, and no read may see a token that they had revoked.
        if replica.has_lost_commits() {
            replica.write(&Mask::default(), &mut |_| Ok(()))?;
        }
        self.read_as_it_is(&mut |tx| {
            tx.set_shared_time(now);
            work(tx)
        })
    }

    fn read_as_it_is(&self, work: Work) -> Result<()> {
        self.with_connection(&mut |pooled| Tx::run(&pooled.connection, &self.home, "BEGIN", &Mask::default(), work))
    }

    /// Runs `work` as the only writer, and commits all of it durably or none of it. Every text is masked.
    pub fn write<T>(&self, mask: &Mask, work: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        with_value(work, |work| self.write_erased(mask, work))
    }

    fn write_erased(&self, mask: &Mask, work: Work) -> Result<()> {
        if let Some(replica) = self.replica() {
            return replica.write(mask, work);
        }
        self.with_connection(&mut |pooled| {
            if self.waiting.patience() == Patience::Unlimited {
                pooled.connection.busy_timeout(LONGEST_BUSY_TIMEOUT).map_err(failure)?;
            }
            let _guard = pooled.lock.exclusive()?;
            Tx::run(&pooled.connection, &self.home, "BEGIN IMMEDIATE", mask, &mut |tx| {
                migrate::check_writable(tx)?;
                work(tx)?;
                // Notifying first means that a writer killed just after its commit has still woken everyone.
                for topic in tx.take_topics() {
                    self.notify(topic);
                }
                Ok(())
            })
        })
    }

    /// Empties the write-ahead log, which still has the text of what was deleted. A long reader can keep that from happening.
    pub fn empty_log(&self) -> Result<()> {
        self.with_connection(&mut |pooled| {
            let connection = &pooled.connection;
            if let Some(replica) = self.replica() {
                return replica.save_snapshot(connection, Trim::All);
            }
            let _guard = pooled.lock.exclusive()?;
            connection.busy_timeout(Duration::from_millis(500)).map_err(failure)?;
            let emptied = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
            connection.busy_timeout(BUSY_TIMEOUT).and(emptied).map_err(failure)
        })
    }

    /// Wakes a topic's subscribers with no commit.
    pub fn notify(&self, topic: Topic) {
        topic.notify(&self.home);
    }

    /// Waits for the writer that sent a notification to commit, so that the next read sees its change.
    pub fn wait_for_writer(&self) -> Result<()> {
        self.with_connection(&mut |pooled| pooled.lock.shared().map(drop))
    }

    /// A connection that a panic unwinds through is dropped, which rolls back and unlocks.
    fn with_connection(&self, work: &mut dyn FnMut(&PooledConnection) -> Result<()>) -> Result<()> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let reused = idle().pop();
        let pooled = reused.map_or_else(|| self.connect(), Ok)?;
        let result = work(&pooled);
        let mut idle = idle();
        if idle.len() < IDLE_CONNECTIONS && pooled.connection.is_autocommit() {
            idle.push(pooled);
        }
        result
    }

    fn connect(&self) -> Result<PooledConnection> {
        let lock = self.open_lock()?;
        if let Some(replica) = self.replica() {
            return Ok(PooledConnection { connection: replica.connect()?, lock });
        }
        let connection = open(&self.home.database())?;
        migrate::bring_up_to_date(&connection, &lock, &self.home)?;
        Ok(PooledConnection { connection, lock })
    }

    fn open_lock(&self) -> Result<WriterLock> {
        self.check_present()?;
        make_private(self.home.root())
            .and_then(|()| WriterLock::open(self.home.writer_lock(), self.waiting.clone()))
            .map_err(|error| self.unusable(&error))
    }

    pub fn unusable(&self, error: &std::io::Error) -> Refusal {
        Code::Unavailable
            .because(format!("The home {} cannot be used: {error}.", self.home.root().display()))
            .next("Make it writable, or name another with --home.")
    }
}

/// A transaction's work with its type erased, so that what runs it is compiled once.
type Work<'a> = &'a mut dyn FnMut(&Tx) -> Result<()>;

/// Has `run` call `work` once, and gives the value of `work`.
fn with_value<T>(work: impl FnOnce(&Tx) -> Result<T>, run: impl FnOnce(Work) -> Result<()>) -> Result<T> {
    let mut work = Some(work);
    let mut value = None;
    run(&mut |tx| {
        value = work.take().map(|work| work(tx)).transpose()?;
        Ok(())
    })?;
    Ok(value.expect("a transaction that has committed has done its work"))
}

fn make_private(folder: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn open(database: &Path) -> Result<Connection> {
    let connection = Connection::open(database).map_err(failure)?;
    configure(&connection).map(|()| connection).map_err(failure)
}

fn configure(connection: &Connection) -> rusqlite::Result<()> {
    // Our own writers never meet here; this covers recovery after a crash, and other programs.
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // Otherwise SQLite compiles a statement afresh whenever a value is bound that a partial index or a LIMIT could use.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.set_prepared_statement_cache_capacity(128);
    // On macOS a plain fsync leaves the data in the drive's cache.
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY")?;
    // Otherwise the text of what was deleted stays in the file.
    connection.execute_batch("PRAGMA secure_delete = ON")?;
    // Full-text indexes miss short Korean words, and LIKE misses decomposed Hangul and non-ASCII case.
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    connection.create_scalar_function("title_key", 1, flags, |call| Ok(cards::title_key(call.get_raw(0).as_str()?)))?;
    connection.create_scalar_function("words_of_item", 3, flags, |call| {
        let kind = call.get_raw(0).as_str()?.parse().unwrap_or(ItemKind::Rule);
        let why = call.get_raw(2).as_str_or_null()?.unwrap_or_default();
        Ok(serde_json::json!(item_words::of_item(kind, call.get_raw(1).as_str()?, why)))
    })?;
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
        let store = Store::new(Home::at(folder.path().join("home")));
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
        let panicked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            store.write::<()>(&Mask::default(), |tx| panic!("{:?}", tx.set_paused(true)))
        }));
        assert!(refused.is_err() && panicked.is_err());
        assert!(!store.write(&Mask::default(), |tx| tx.is_paused()).unwrap());
    }

    #[test]
    fn text_and_json_are_masked_as_they_are_bound_and_a_path_is_not() {
        let (_folder, store) = scratch();
        let secret = "pass\"word-1";
        let (path, json) = (std::path::PathBuf::from(secret), serde_json::json!({secret: format!("{secret:?}")}));
        let bound = store.write(&Mask::new([secret.to_owned()]), |tx| {
            let params: columns::Params = &[&secret, &Some(secret.to_owned()), &vec![secret.to_owned()], &json, &path];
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
