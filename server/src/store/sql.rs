//! The transaction, and how our types go in and out of columns.
//!
//! Text is masked here, as it is bound, so that nothing that is stored can be forgotten. Ids and paths have types of
//! their own, and are bound as they are.

use std::{cell::RefCell, path::PathBuf};

use ekiden_schemas::{
    BoardName, CheckpointId, Code, DelegationId, EventId, ItemId, Refusal, RunId, SessionId, TaskId, Thread, Timestamp,
    admin::{ApprovalOutcome, TokenRole},
    card::{Spec, Status, WorkspaceKind},
    event::{Announcement, Change},
    memory::{ItemKind, Notes},
    run::{RunKind, RunStatus},
};
use rusqlite::{
    Connection, ErrorCode, ToSql, params_from_iter,
    types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{FailureKind, Topic};
use crate::{
    Result,
    mask::Mask,
    model::{CardState, Job, Lineage, Owner, RepositoryState, RunState, SessionState},
};

/// An open transaction.
pub(crate) struct Tx<'c> {
    connection: &'c Connection,
    mask: &'c Mask,
    topics: RefCell<Vec<Topic>>,
}

pub(super) type Params<'a> = &'a [&'a dyn Param];

impl<'c> Tx<'c> {
    pub(super) fn run<T>(
        connection: &'c Connection,
        begin: &str,
        mask: &'c Mask,
        work: impl FnOnce(&Tx) -> Result<T>,
    ) -> Result<T> {
        let tx = Self { connection, mask, topics: RefCell::default() };
        tx.execute(begin, &[])?;
        let result = work(&tx).and_then(|value| tx.execute("COMMIT", &[]).map(|_| value));
        // SQLite has already rolled back after some errors, a full disk among them.
        if !connection.is_autocommit() {
            tx.execute("ROLLBACK", &[])?;
        }
        result
    }

    /// What this transaction masks. One that only reads knows no secret.
    pub(crate) fn mask(&self) -> &Mask {
        self.mask
    }

    /// Has a topic's waiters woken when this transaction commits.
    pub(crate) fn ring(&self, topic: Topic) {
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

    /// Reads rows one by one, until `visit` gives a value.
    pub(super) fn find<T>(
        &self,
        sql: &str,
        params: Params,
        mut visit: impl FnMut(&mut Row) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut statement = self.connection.prepare_cached(sql).map_err(failure)?;
        let mut rows = statement.query(bind(params, self.mask)).map_err(failure)?;
        while let Some(row) = rows.next().map_err(failure)? {
            if let Some(found) = visit(&mut Row { row, column: 0 })? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    pub(super) fn one<T>(&self, sql: &str, params: Params, read: impl Fn(&mut Row) -> Result<T>) -> Result<Option<T>> {
        self.find(sql, params, |row| read(row).map(Some))
    }

    pub(super) fn all<T>(&self, sql: &str, params: Params, read: impl Fn(&mut Row) -> Result<T>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.find::<()>(sql, params, |row| {
            all.push(read(row)?);
            Ok(None)
        })?;
        Ok(all)
    }

    /// The first column of the first row, unless there is none or it is null.
    pub(super) fn value<T: Column>(&self, sql: &str, params: Params) -> Result<Option<T>> {
        Ok(self.one(sql, params, |row| row.take::<Option<T>>())?.flatten())
    }

    pub(super) fn values<T: Column>(&self, sql: &str, params: Params) -> Result<Vec<T>> {
        self.all(sql, params, |row| row.take())
    }

    pub(super) fn count(&self, sql: &str, params: Params) -> Result<u64> {
        Ok(self.value(sql, params)?.unwrap_or_default())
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

fn marks(params: Params) -> String {
    (1..=params.len()).map(|number| format!("?{number}")).collect::<Vec<_>>().join(", ")
}

/// A row, read from left to right.
pub(super) struct Row<'r> {
    row: &'r rusqlite::Row<'r>,
    column: usize,
}

impl Row<'_> {
    pub(super) fn take<T: Column>(&mut self) -> Result<T> {
        let column = self.column;
        self.column += 1;
        T::read(self.row.get_ref(column).map_err(failure)?).map_err(|error| {
            let name = self.row.as_ref().column_name(column).unwrap_or("?");
            Code::Unavailable.because(format!(
                "The database holds a `{name}` that this ekiden cannot read ({error}). If a newer one wrote it, \
                 restart with that; otherwise run `ekiden doctor`."
            ))
        })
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
            "The home's ekiden.db is damaged: run `ekiden doctor`, and put a backup in its place."
        }
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            "Another program has ekiden.db locked: close it, then repeat the call."
        }
        _ => return Code::Internal.because(format!("The database failed: {error}. Nothing was changed.")),
    };
    Code::Unavailable.because(format!("The database failed: {error}. Nothing was changed. {remedy}"))
}

/// What can be bound. `ToSql` cannot be implemented for the types of another crate.
pub(super) trait Param {
    fn write(&self, to: Assign, mask: &Mask) -> rusqlite::Result<()>;
}

/// What can be read from a column.
pub(super) trait Column: Sized {
    fn read(value: ValueRef) -> FromSqlResult<Self>;
}

fn bind<'a>(params: Params<'a>, mask: &'a Mask) -> impl rusqlite::Params + 'a {
    struct Bound<'a> {
        param: &'a dyn Param,
        mask: &'a Mask,
    }

    impl ToSql for Bound<'_> {
        fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
            self.param.write(to, self.mask)
        }
    }

    params_from_iter(params.iter().map(move |param| Bound { param: *param, mask }))
}

impl<T: Param> Param for Option<T> {
    fn write(&self, to: Assign, mask: &Mask) -> rusqlite::Result<()> {
        match self {
            Some(value) => value.write(to, mask),
            None => to.assign_null(),
        }
    }
}

impl<T: Param + ?Sized> Param for &T {
    fn write(&self, to: Assign, mask: &Mask) -> rusqlite::Result<()> {
        (**self).write(to, mask)
    }
}

impl Param for str {
    fn write(&self, to: Assign, mask: &Mask) -> rusqlite::Result<()> {
        mask.changed(self).as_deref().unwrap_or(self).to_sql(to)
    }
}

/// Text that is bound as it is: a digest, or JSON that has been masked as such.
pub(super) struct Exact<'a>(pub(super) &'a str);

impl Param for Exact<'_> {
    fn write(&self, to: Assign, _: &Mask) -> rusqlite::Result<()> {
        self.0.to_sql(to)
    }
}

impl<T: Column> Column for Option<T> {
    fn read(value: ValueRef) -> FromSqlResult<Self> {
        if value == ValueRef::Null { Ok(None) } else { T::read(value).map(Some) }
    }
}

macro_rules! columns {
    ($($type:ty),* => |$this:ident, $mask:pat_param| $write:expr, |$value:ident| $read:expr) => {$(
        impl Param for $type {
            fn write(&self, to: Assign, $mask: &Mask) -> rusqlite::Result<()> {
                let $this = self;
                $write.to_sql(to)
            }
        }

        impl Column for $type {
            fn read($value: ValueRef) -> FromSqlResult<Self> {
                $read
            }
        }
    )*};
}

columns!(bool, i32, i64, u32 => |this, _| this, |value| FromSql::column_result(value));
columns!(String => |this, mask| mask.changed(this).as_ref().unwrap_or(this), |value| FromSql::column_result(value));
columns!(u64 => |this, _| i64::try_from(*this).unwrap_or(i64::MAX), |value| value.as_i64()?.try_into().map_err(FromSqlError::other));
columns!(RunId, EventId, Timestamp => |this, _| this.0, |value| value.as_i64().map(Self));
columns!(PathBuf => |this, _| this.to_string_lossy(), |value| value.as_str().map(Self::from));
columns!(
    TaskId, DelegationId, CheckpointId, ItemId, BoardName, Thread, Owner, Status, WorkspaceKind, RunKind, RunStatus,
    ItemKind, FailureKind, TokenRole, SessionId, ApprovalOutcome
    => |this, _| this.to_string(), |value| value.as_str()?.parse().map_err(FromSqlError::other)
);
columns!(
    Spec, Lineage, CardState, RunState, Job, Change, Announcement, Notes, RepositoryState, Vec<BoardName>, Vec<String>,
    SessionState
    => |this, mask| to_json(this, mask)?, |value| serde_json::from_str(value.as_str()?).map_err(FromSqlError::other)
);
columns!(
    Value => |this, mask| free_form_json(this, mask), |value| serde_json::from_str(value.as_str()?).map_err(FromSqlError::other)
);

/// The JSON of one of our types, masked.
pub(super) fn to_json<T: Serialize + DeserializeOwned>(record: &T, mask: &Mask) -> rusqlite::Result<String> {
    let masked = serde_json::to_string(record).and_then(|json| {
        let changed = if mask.may_change_json(&json) { mask.changed_record(record)? } else { None };
        changed.map_or(Ok(json), |record| serde_json::to_string(&record))
    });
    masked.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

fn free_form_json(value: &Value, mask: &Mask) -> String {
    let json = value.to_string();
    if !mask.may_change_json(&json) {
        return json;
    }
    let mut value = value.clone();
    mask.apply_within(&mut value);
    value.to_string()
}
