//! Transactions, and the few ways in which the rest of the store runs SQL.

use std::{
    cell::{Cell, OnceCell, RefCell},
    fmt::{self, Write},
    ops::Deref,
    time::SystemTime,
};

use ekiden_schemas::{BoardName, Code, Home, Refusal, RunId, TaskId, mask::Mask};
use rusqlite::{Connection, ErrorCode, Rows, Statement, params_from_iter};

use super::{
    Topic, Work,
    columns::{Column, Param, Params, bind},
    lock::Heartbeat,
    statements::{self, Statements},
};
use crate::{
    Result,
    model::{Board, Card, RunRecord},
};

/// A transaction that has written this often may go on for long, and a thread costs it little.
const MANY_STATEMENTS: u32 = 200;

/// A transaction that can only read.
pub struct ReadTx<'c> {
    connection: &'c Connection,
    mask: &'c Mask,
    shared_time: Cell<Option<SystemTime>>,
    /// Set while a rule writes to a replica.
    recorded: RefCell<Option<Statements>>,
    pub(super) last_board: LastRead<BoardName, Board>,
    pub(super) last_card: LastRead<TaskId, Card>,
    pub(super) last_run: LastRead<RunId, RunRecord>,
}

/// The row of a table that was read last, with its key and how many rows had been changed by then.
pub(super) type LastRead<K, T> = RefCell<Option<(K, u64, T)>>;

/// A transaction that can write too.
pub struct Tx<'c> {
    reader: ReadTx<'c>,
    pub(super) home: &'c Home,
    topics: RefCell<Vec<Topic>>,
    statements: Cell<u32>,
    heartbeat: OnceCell<Heartbeat>,
}

impl<'c> Deref for Tx<'c> {
    type Target = ReadTx<'c>;

    fn deref(&self) -> &ReadTx<'c> {
        &self.reader
    }
}

impl<'c> Tx<'c> {
    fn new(connection: &'c Connection, home: &'c Home, mask: &'c Mask) -> Self {
        Self {
            reader: ReadTx {
                connection,
                mask,
                shared_time: Cell::default(),
                recorded: RefCell::default(),
                last_board: RefCell::default(),
                last_card: RefCell::default(),
                last_run: RefCell::default(),
            },
            home,
            topics: RefCell::default(),
            statements: Cell::new(0),
            heartbeat: OnceCell::new(),
        }
    }

    /// Commits if `work` succeeds, and rolls back otherwise.
    pub(super) fn run(
        connection: &'c Connection,
        home: &'c Home,
        begin: &str,
        mask: &'c Mask,
        work: &mut dyn FnMut(&Tx) -> Result<()>,
    ) -> Result<()> {
        let tx = Self::new(connection, home, mask);
        tx.execute(begin, &[])?;
        let result = work(&tx).and_then(|()| tx.execute("COMMIT", &[]).map(drop));
        // SQLite has already rolled back after some errors, a full disk among them.
        if !connection.is_autocommit() {
            tx.execute("ROLLBACK", &[])?;
        }
        result
    }

    /// As [`Self::run`], within a transaction that is open. If it cannot end cleanly, all of that is rolled back.
    pub(super) fn run_nested(connection: &'c Connection, home: &'c Home, mask: &'c Mask, work: Work) -> Result<()> {
        let tx = Self::new(connection, home, mask);
        tx.execute("SAVEPOINT nested", &[])?;
        let result = work(&tx);
        let undone = if result.is_ok() { Ok(0) } else { tx.execute("ROLLBACK TO nested", &[]) };
        let ended = undone.and_then(|_| tx.execute("RELEASE nested", &[]));
        if ended.is_err() && !connection.is_autocommit() {
            tx.execute("ROLLBACK", &[])?;
        }
        result.and(ended.map(drop))
    }

    /// Has other writers wait for this transaction however long it takes, unless its process is stopped.
    pub fn keep_writers_waiting(&self) {
        self.heartbeat.get_or_init(|| Heartbeat::start(self.home));
    }

    /// The secrets that this transaction masks.
    pub fn mask(&self) -> &Mask {
        self.mask
    }

    /// Has a topic's subscribers woken when this transaction commits.
    pub fn notify(&self, topic: Topic) {
        let mut topics = self.topics.borrow_mut();
        if !topics.contains(&topic) {
            topics.push(topic);
        }
    }

    pub(super) fn take_topics(&self) -> Vec<Topic> {
        self.topics.take()
    }

    /// Runs `work`, and gives what it has written and notified.
    pub(super) fn record(&self, work: Work) -> Result<Statements> {
        self.recorded.replace(Some(Statements::default()));
        let worked = work(self);
        let mut statements = self.recorded.take().unwrap_or_default();
        statements.topics = self.take_topics();
        worked.map(|()| statements)
    }

    /// Gives the number of rows changed.
    pub(super) fn execute(&self, sql: &str, params: Params) -> Result<usize> {
        if self.statements.replace(self.statements.get().saturating_add(1)) == MANY_STATEMENTS {
            self.keep_writers_waiting();
        }
        let mut statement = self.connection.prepare_cached(sql).map_err(failure)?;
        if self.records(&statement) {
            return self.run_recorded(sql, params, |values| statement.execute(params_from_iter(values)));
        }
        statement.execute(bind(params, self.mask)).map_err(failure)
    }

    /// Gives the new row's id. Columns are always named, so that a later format can add others.
    pub(super) fn insert(&self, table: &str, columns: &str, params: Params) -> Result<i64> {
        let marks = ",?".repeat(params.len().saturating_sub(1));
        let sql = ["INSERT INTO ", table, " (", columns, ") VALUES (?", &marks, ")"].concat();
        self.execute(&sql, params).map(|_| self.connection.last_insert_rowid())
    }

    /// Inserts a row, or sets these columns of the one that has its key.
    pub(super) fn put(&self, table: &str, columns: &str, params: Params) -> Result<()> {
        let marks = marks(params);
        let sql = format!(
            "INSERT INTO {table} ({columns}) VALUES ({marks}) ON CONFLICT DO UPDATE SET ({columns}) = ({marks})"
        );
        self.execute(&sql, params).map(drop)
    }

    /// A random id that `table` does not hold yet.
    pub(super) fn fresh_id<T: From<u32> + Param>(&self, table: &str) -> Result<T> {
        loop {
            let id = T::from(fastrand::u32(..));
            if self.value::<i64>(&format!("SELECT 1 FROM {table} WHERE id = ?"), &[&id])?.is_none() {
                return Ok(id);
            }
        }
    }
}

impl ReadTx<'_> {
    /// With a shared store, the time by its clock.
    pub fn shared_time(&self) -> Option<SystemTime> {
        self.shared_time.get()
    }

    pub(super) fn set_shared_time(&self, now: SystemTime) {
        self.shared_time.set(Some(now));
    }

    fn records(&self, statement: &Statement) -> bool {
        self.recorded.borrow().is_some() && !statement.readonly()
    }

    /// A statement that fails has changed nothing, and is left out.
    fn run_recorded<T>(
        &self,
        sql: &str,
        params: Params,
        run: impl FnOnce(&[statements::Value]) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let values = statements::values(self.connection, params, self.mask).map_err(failure)?;
        let before = self.connection.total_changes();
        let value = run(&values).map_err(failure)?;
        if let Some(recorded) = &mut *self.recorded.borrow_mut() {
            recorded.add(sql, values, self.connection.total_changes() - before);
        }
        Ok(value)
    }

    /// Shows `visit` the rows one by one, for as long as it gives true.
    pub(super) fn visit(&self, sql: &str, params: Params, visit: &mut dyn FnMut(&Row) -> Result<bool>) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql).map_err(failure)?;
        // A statement with `RETURNING` has made all its changes before its first row, whatever `visit` makes of that.
        if self.records(&statement) {
            return self.run_recorded(sql, params, |values| show(statement.query(params_from_iter(values))?, visit))?;
        }
        statement.query(bind(params, self.mask)).and_then(|rows| show(rows, visit)).map_err(failure)?
    }

    pub(super) fn one<T>(&self, sql: &str, params: Params, read: impl Fn(&Row) -> Result<T>) -> Result<Option<T>> {
        let mut first = None;
        self.visit(sql, params, &mut |row| {
            first = Some(read(row)?);
            Ok(false)
        })?;
        Ok(first)
    }

    pub(super) fn all<T>(&self, sql: &str, params: Params, read: impl Fn(&Row) -> Result<T>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.visit(sql, params, &mut |row| {
            all.push(read(row)?);
            Ok(true)
        })?;
        Ok(all)
    }

    /// Gives the row that `read` gave last, if it has this key and nothing has been written since. The rules of one call
    /// ask for its board, card and run several times.
    pub(super) fn unless_known<K: Clone + PartialEq, T: Clone>(
        &self,
        last: &LastRead<K, T>,
        key: &K,
        read: impl FnOnce() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let changes = self.connection.total_changes();
        if let Some((known, changes_then, row)) = &*last.borrow()
            && (known, *changes_then) == (key, changes)
        {
            return Ok(Some(row.clone()));
        }
        let row = read()?;
        last.replace(row.clone().map(|row| (key.clone(), changes, row)));
        Ok(row)
    }

    /// The only column of the first row, unless there is none or it is null.
    pub(super) fn value<T: Column>(&self, sql: &str, params: Params) -> Result<Option<T>> {
        Ok(self.one(sql, params, |row| row.at::<Option<T>>(0))?.flatten())
    }

    pub(super) fn values<T: Column>(&self, sql: &str, params: Params) -> Result<Vec<T>> {
        self.all(sql, params, |row| row.at(0))
    }

    pub(super) fn count(&self, sql: &str, params: Params) -> Result<u64> {
        Ok(self.value(sql, params)?.unwrap_or_default())
    }
}

/// The outer error is the statement's, and the inner one that of `visit`.
fn show(mut rows: Rows, visit: &mut dyn FnMut(&Row) -> Result<bool>) -> rusqlite::Result<Result<()>> {
    while let Some(row) = rows.next()? {
        match visit(&Row { row, next_column: Cell::new(0) }) {
            Ok(true) => {}
            last => return Ok(last.map(drop)),
        }
    }
    Ok(Ok(()))
}

fn marks(params: Params) -> String {
    (1..=params.len()).fold(String::with_capacity(params.len() * 4), |mut marks, number| {
        _ = write!(marks, "{}?{number}", if number == 1 { "" } else { "," });
        marks
    })
}

/// A row, read by the names of its columns.
pub(super) struct Row<'r> {
    row: &'r rusqlite::Row<'r>,
    /// Columns are nearly always read in order, so looking here first spares a search.
    next_column: Cell<usize>,
}

impl Row<'_> {
    pub(super) fn get<T: Column>(&self, name: &str) -> Result<T> {
        self.at(self.index_of(name)?)
    }

    fn index_of(&self, name: &str) -> Result<usize> {
        let statement = self.row.as_ref();
        let mut index = self.next_column.get();
        if statement.column_name(index).ok() != Some(name) {
            index = statement.column_index(name).map_err(failure)?;
        }
        self.next_column.set(index + 1);
        Ok(index)
    }

    fn at<T: Column>(&self, index: usize) -> Result<T> {
        T::read(self.row.get_ref(index).map_err(failure)?).map_err(|error| self.unreadable(index, &error))
    }

    fn unreadable(&self, index: usize, error: &dyn fmt::Display) -> Refusal {
        let name = self.row.as_ref().column_name(index).unwrap_or("?");
        Code::Unavailable
            .because(format!("The database holds a `{name}` that this ekiden cannot read ({error})."))
            .next("If a newer one wrote it, restart with that; otherwise run `ekiden doctor`.")
    }
}

/// Words a database error for whoever has to act on it.
#[expect(clippy::needless_pass_by_value, reason = "it is given to `map_err`")]
pub(super) fn failure(error: rusqlite::Error) -> Refusal {
    let remedy = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => "Free some space on the home's disk, then repeat the call.",
        Some(ErrorCode::SystemIoFailure) => "Check that the home's disk has space and works, then repeat the call.",
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
            "Make the home and its ekiden.db writable, or name another home with --home."
        }
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            "The home's ekiden.db is damaged: run `ekiden doctor`, and `ekiden restore FILE` with a backup."
        }
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            "Another program has ekiden.db locked: close it, then repeat the call."
        }
        _ => return Code::Internal.because(format!("The database failed: {error}. Nothing was changed.")),
    };
    Code::Unavailable.because(format!("The database failed: {error}. Nothing was changed.")).next(remedy)
}
