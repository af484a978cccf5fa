//! Transactions, and the few ways in which the rest of the store runs SQL.

use std::{
    cell::{Cell, OnceCell, RefCell},
    fmt::{self, Write},
    ops::Deref,
};

use ekiden_schemas::{Code, Home, Refusal, mask::Mask};
use rusqlite::{Connection, ErrorCode};

use super::{
    Topic,
    columns::{Column, Param, Params, bind},
    lock::Heartbeat,
};
use crate::Result;

/// A transaction that has written this often may go on for long, and a thread costs it little.
const MANY_STATEMENTS: u32 = 200;

/// A transaction that can only read.
pub struct ReadTx<'c> {
    connection: &'c Connection,
    mask: &'c Mask,
}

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
    /// Commits if `work` succeeds, and rolls back otherwise.
    pub(super) fn run(
        connection: &'c Connection,
        home: &'c Home,
        begin: &str,
        mask: &'c Mask,
        work: &mut dyn FnMut(&Tx) -> Result<()>,
    ) -> Result<()> {
        let tx = Self {
            reader: ReadTx { connection, mask },
            home,
            topics: RefCell::default(),
            statements: Cell::new(0),
            heartbeat: OnceCell::new(),
        };
        tx.execute(begin, &[])?;
        let result = work(&tx).and_then(|()| tx.execute("COMMIT", &[]).map(drop));
        // SQLite has already rolled back after some errors, a full disk among them.
        if !connection.is_autocommit() {
            tx.execute("ROLLBACK", &[])?;
        }
        result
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

    /// Gives the number of rows changed.
    pub(super) fn execute(&self, sql: &str, params: Params) -> Result<usize> {
        if self.statements.replace(self.statements.get().saturating_add(1)) == MANY_STATEMENTS {
            self.keep_writers_waiting();
        }
        self.connection
            .prepare_cached(sql)
            .and_then(|mut statement| statement.execute(bind(params, self.mask)))
            .map_err(failure)
    }

    /// Gives the new row's id. Columns are always named, so that a later format can add others.
    pub(super) fn insert(&self, table: &str, columns: &str, params: Params) -> Result<i64> {
        let sql = format!("INSERT INTO {table} ({columns}) VALUES ({})", marks(params));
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
    /// Shows `visit` the rows one by one, for as long as it gives true.
    pub(super) fn visit(&self, sql: &str, params: Params, visit: &mut dyn FnMut(&Row) -> Result<bool>) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql).map_err(failure)?;
        let mut rows = statement.query(bind(params, self.mask)).map_err(failure)?;
        while let Some(row) = rows.next().map_err(failure)? {
            if !visit(&Row { row, next_column: Cell::new(0) })? {
                break;
            }
        }
        Ok(())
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
