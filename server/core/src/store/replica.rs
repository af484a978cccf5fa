//! A home whose state is a [`SharedLog`]. Rules run on a replica in SQLite, which is made anew at each start.
//!
//! A read first catches up. A group of writes takes the log's lock, catches up, runs its rules, and commits to the log
//! before it commits here.

use std::{
    fs::{self, File},
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::SystemTime,
};

use ekiden_schemas::{
    Code, Home, Refusal,
    mask::Mask,
    shared::{self, Entry, Mark, SharedLog, Tail, Trim},
};
use rusqlite::Connection;

use super::{
    Topic, Tx, Work,
    backup::unusable,
    draft::Draft,
    lost_commits::LostCommits,
    make_private, migrate,
    restore::copy_over,
    sql::failure,
    statements::Statements,
    write_group::{Fill, WriteGroups},
};
use crate::Result;

/// A snapshot follows this many entries, or one for each page of the database if that is more. So the log and the
/// snapshots cost about the same to write.
const MIN_ENTRIES_BETWEEN_SNAPSHOTS: i64 = 5000;
/// A reload can be overtaken by the next snapshot.
const ATTEMPTS: usize = 4;

pub(super) struct Replica {
    home: Home,
    log: Arc<dyn SharedLog>,
    /// The last entry that it has. Reading this never waits for a writer.
    mark: Mutex<Mark>,
    /// Held by whoever changes the replica and its mark. It keeps their connection, whose cache so stays valid.
    changing: Mutex<Option<Connection>>,
    groups: WriteGroups<Draft>,
    /// When the log last led on from the mark.
    confirmed_at: Mutex<SystemTime>,
    /// Set from when they are found until the next commit.
    lost: Mutex<Option<LostCommits>>,
    _folder_lock: File,
}

/// Where the log ended, and when.
pub(super) struct Head {
    mark: Mark,
    pub(super) now: SystemTime,
}

impl Replica {
    pub(super) fn open(home: Home, log: Arc<dyn SharedLog>) -> Result<Self> {
        let folder_lock = empty_folder(&home)?;
        let replica = Self {
            home,
            log,
            mark: Mutex::default(),
            changing: Mutex::default(),
            groups: WriteGroups::default(),
            confirmed_at: Mutex::new(SystemTime::UNIX_EPOCH),
            lost: Mutex::default(),
            _folder_lock: folder_lock,
        };
        let connection = replica.connect()?;
        replica.catch_up()?;
        if migrate::is_due(&connection)? {
            replica.migrate(&connection)?;
        }
        Ok(replica)
    }

    pub(super) fn connect(&self) -> Result<Connection> {
        let connection = open_scratch(&self.home.replica().join("replica.db"))?;
        connection.pragma_update_and_check(None, "journal_mode", "WAL", |_| Ok(())).map_err(failure)?;
        Ok(connection)
    }

    /// The new format reaches the other servers as a snapshot. A new home starts this way too.
    fn migrate(&self, connection: &Connection) -> Result<()> {
        let (writer, _) = self.log.lock(self.mark())?;
        let head = self.catch_up()?;
        if !migrate::is_due(connection)? {
            return Ok(());
        }
        migrate::back_up_and_run(connection, &self.home)?;
        let mark = next(head.mark);
        writer.append_snapshot(mark, &mut self.copy(connection)?)?;
        *locked(&self.mark) = mark;
        Ok(())
    }

    /// Even a refusal waits for its group's commit, since it may rest on what the others have written.
    pub(super) fn write(&self, mask: &Mask, work: Work) -> Result<()> {
        let mut own = Ok(());
        self.groups.join(&mut |draft| own = draft.add(&self.home, mask, work), |fill| self.commit_group(fill))?;
        own
    }

    fn commit_group(&self, fill: Fill<Draft>) -> Result<()> {
        let from = self.mark();
        let (writer, tail) = self.log.lock(from)?;
        let head = match self.advance(from, tail)? {
            Some(head) => head,
            None => self.catch_up()?,
        };
        let mut changing = locked(&self.changing);
        if self.mark() != head.mark {
            return Err(shared::outage("its log has changed under the lock. Nothing was changed.").next("Try again."));
        }
        let mut draft = Draft::begin(self.reuse(&mut changing)?, head.now)?;
        if let Some(lost) = locked(&self.lost).clone() {
            draft.add(&self.home, &Mask::default(), &mut |tx| lost.make_safe(tx))?;
        }
        let mut draft = fill(draft)?;
        draft.check_open()?;
        if draft.content.is_empty() {
            *locked(&self.lost) = None;
            *changing = draft.commit().ok();
            return Ok(());
        }
        let entry = Entry { mark: next(head.mark), content: std::mem::take(&mut draft.content) };
        let topics = std::mem::take(&mut draft.topics);
        let appended = writer.append(&entry);
        // An entry that is only in the log is applied here as any other server's would be.
        *changing = appended.is_ok().then_some(draft).and_then(|draft| draft.commit().ok());
        if changing.is_some() {
            *locked(&self.mark) = entry.mark;
            *locked(&self.lost) = None;
        }
        // Whoever has the log's lock now may be waiting for this one.
        let is_behind = changing.is_none();
        drop(changing);
        appended.or_else(|failure| self.look_up(entry.mark, &failure))?;
        if is_behind {
            self.catch_up().ok();
        }
        self.notify(&topics);
        Ok(())
    }

    pub(super) fn has_lost_commits(&self) -> bool {
        locked(&self.lost).is_some()
    }

    fn reuse(&self, kept: &mut Option<Connection>) -> Result<Connection> {
        kept.take().map_or_else(|| self.connect(), Ok)
    }

    /// A commit that has failed may have arrived all the same.
    fn look_up(&self, mark: Mark, failure: &Refusal) -> Result<()> {
        let refusal = |outcome: &str| Code::Unavailable.because(format!("{} {outcome}", failure.cause()));
        match self.log.was_committed(mark) {
            Ok(true) => Ok(()),
            Ok(false) => Err(refusal("Nothing was changed.").next("Repeat the call.")),
            Err(_) => Err(refusal("The change may have been stored.").next("Look before you repeat the call.")),
        }
    }

    fn notify(&self, topics: &[Topic]) {
        for topic in topics {
            topic.notify(&self.home);
        }
    }

    fn mark(&self) -> Mark {
        *locked(&self.mark)
    }

    pub(super) fn catch_up(&self) -> Result<Head> {
        for _ in 0..ATTEMPTS {
            let from = self.mark();
            if let Some(head) = self.advance(from, self.log.tail(from)?)? {
                return Ok(head);
            }
        }
        Err(shared::outage("its snapshot and its log do not meet.").next("Try again. If this lasts, restore a backup."))
    }

    /// Applies the tail that was read after `from`. None if another has to be read.
    fn advance(&self, from: Mark, tail: Option<Tail>) -> Result<Option<Head>> {
        let Some(Tail { entries, now }) = tail else { return self.reload(from).map(|()| None) };
        *locked(&self.confirmed_at) = now;
        let Some(last) = entries.last().map(|entry| entry.mark) else { return Ok(Some(Head { mark: from, now })) };
        let mut changing = locked(&self.changing);
        // Another thread may have applied some of them, or gone further.
        let own = self.mark();
        let applied = entries.iter().position(|entry| entry.mark == own).map(|index| index + 1);
        let Some(applied) = applied.or((own == from).then_some(0)) else {
            return Ok((own.position > last.position).then_some(Head { mark: last, now }));
        };
        let connection = self.reuse(&mut changing)?;
        match self.apply(&connection, &entries[applied..]) {
            Ok(topics) => {
                *changing = Some(connection);
                *locked(&self.mark) = last;
                drop(changing);
                self.notify(&topics);
                Ok(Some(Head { mark: last, now }))
            }
            Err(refusal) => {
                tracing::warn!(%refusal, "the replica is made anew");
                drop((connection, changing));
                self.reload(own).map(|()| None)
            }
        }
    }

    fn apply(&self, connection: &Connection, entries: &[Entry]) -> Result<Vec<Topic>> {
        let mut topics = Vec::new();
        if !entries.is_empty() {
            Tx::run(connection, &self.home, "BEGIN IMMEDIATE", &Mask::default(), &mut |tx| {
                for entry in entries {
                    Statements::replay(connection, &entry.content)?.into_iter().for_each(|topic| tx.notify(topic));
                }
                topics = tx.take_topics();
                Ok(())
            })?;
        }
        Ok(topics)
    }

    /// Starts over from the snapshot, unless the replica has left the `stuck` mark meanwhile. The new database is
    /// brought up to date on the side, so that no reader sees an older state than it has seen.
    fn reload(&self, stuck: Mark) -> Result<()> {
        let mut changing = locked(&self.changing);
        if self.mark() != stuck {
            return Ok(());
        }
        let download = Scratch::in_replica(&self.home);
        let mut file = File::create(&download.0).map_err(|error| unusable(&download.0, &error))?;
        let mark = self.log.read_snapshot(&mut file)?.ok_or_else(|| {
            Code::Unavailable.because("PostgreSQL no longer has this home.").next("Restore it from a backup.")
        })?;
        drop(file);
        let Some(Tail { entries, .. }) = self.log.tail(mark)? else { return Ok(()) };
        let fresh = open_scratch(&download.0)?;
        self.apply(&fresh, &entries)?;
        let mut replica = self.reuse(&mut changing)?;
        let is_in_log = mark == stuck || entries.iter().any(|entry| entry.mark == stuck);
        if mark.position <= stuck.position && !is_in_log {
            tracing::warn!(
                "PostgreSQL has lost commits, so the home is paused. Archive any open card that has landed, then run `ekiden unpause`."
            );
            Tx::run(&replica, &self.home, "BEGIN", &Mask::default(), &mut |tx| {
                *locked(&self.lost) = Some(LostCommits::note(tx, *locked(&self.confirmed_at))?);
                Ok(())
            })?;
        }
        copy_over(&fresh, &mut replica)?;
        *locked(&self.mark) = entries.last().map_or(mark, |entry| entry.mark);
        Topic::notify_all(&self.home);
        Ok(())
    }

    pub(super) fn is_snapshot_due(&self, connection: &Connection) -> Result<bool> {
        let pages: i64 = connection.pragma_query_value(None, "page_count", |row| row.get(0)).map_err(failure)?;
        Ok(self.mark().position - self.log.snapshot_position()? >= MIN_ENTRIES_BETWEEN_SNAPSHOTS.max(pages))
    }

    /// Writers go on meanwhile.
    pub(super) fn save_snapshot(&self, connection: &Connection, trim: Trim) -> Result<()> {
        self.catch_up()?;
        let mut copied = None;
        Tx::run(connection, &self.home, "BEGIN", &Mask::default(), &mut |tx| {
            let changing = locked(&self.changing);
            // The first read fixes what this transaction sees.
            migrate::check_writable(tx)?;
            let mark = self.mark();
            drop(changing);
            copied = Some((mark, self.copy(connection)?));
            Ok(())
        })?;
        copied.map_or(Ok(()), |(mark, mut copy)| self.log.save_snapshot(mark, &mut copy, trim))
    }

    /// Page for page, since `VACUUM` would give some rows other ids.
    fn copy(&self, connection: &Connection) -> Result<File> {
        let copy = Scratch::in_replica(&self.home);
        copy_over(connection, &mut open_scratch(&copy.0)?)?;
        File::open(&copy.0).map_err(|error| unusable(&copy.0, &error))
    }
}

fn next(after: Mark) -> Mark {
    Mark { position: after.position + 1, token: fastrand::i64(..) }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A database that no later start reads, and so needs no `fsync`.
fn open_scratch(file: &std::path::Path) -> Result<Connection> {
    let connection = super::open(file)?;
    connection.execute_batch("PRAGMA synchronous = OFF").map_err(failure)?;
    Ok(connection)
}

/// Clears away the last start's replica, and gives the lock that keeps a second server out.
fn empty_folder(home: &Home) -> Result<File> {
    let folder = home.replica();
    let failed = |error| unusable(&folder, &error);
    let lock = make_private(&folder).and_then(|()| File::open(&folder)).map_err(failed)?;
    lock.try_lock().map_err(|_| {
        Code::Conflict
            .because(format!("Another `ekiden serve` keeps its replica in {}.", home.root().display()))
            .next("Give each server a home of its own with --home.")
    })?;
    let mut files = fs::read_dir(&folder).map_err(failed)?;
    files.try_for_each(|file| fs::remove_file(file?.path())).map_err(failed)?;
    Ok(lock)
}

/// A file that is removed when this is dropped.
struct Scratch(PathBuf);

impl Scratch {
    fn in_replica(home: &Home) -> Self {
        Self(home.replica().join(format!("snapshot-{:016x}.db", fastrand::u64(..))))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        fs::remove_file(&self.0).ok();
    }
}
