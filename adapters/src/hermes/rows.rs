//! Rows of Hermes's tables. Its files have no version and no constraint, so any table or column may be absent, and any
//! value of any type.

use ekiden_schemas::{TaskId, Timestamp};
use rusqlite::types::ValueRef;
use serde_json::Value;

use super::boards::{Snapshot, Unreadable};

pub(super) struct Row<'r>(&'r rusqlite::Row<'r>);

impl Snapshot<'_> {
    /// Calls `visit` with each row of a table, in the order in which they were made.
    pub(super) fn for_each_row<E: From<Unreadable>>(
        &self,
        table: &str,
        mut visit: impl FnMut(Row) -> Result<(), E>,
    ) -> Result<(), E> {
        let unreadable = |cause: rusqlite::Error| self.board.unreadable(&cause);
        if table != "tasks" && !self.connection.table_exists(None, table).map_err(unreadable)? {
            return Ok(());
        }
        let mut statement =
            self.connection.prepare(&format!("SELECT * FROM {table} ORDER BY rowid")).map_err(unreadable)?;
        let mut rows = statement.query([]).map_err(unreadable)?;
        while let Some(row) = rows.next().map_err(unreadable)? {
            visit(Row(row))?;
        }
        Ok(())
    }
}

impl Row<'_> {
    /// A column's value as text. None if it is absent, null or blank.
    pub(super) fn text(&self, column: &str) -> Option<String> {
        let text = match self.0.get_ref(column).ok()? {
            ValueRef::Null => return None,
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into_owned(),
            ValueRef::Integer(number) => number.to_string(),
            ValueRef::Real(number) => number.trunc().to_string(),
        };
        Some(text).filter(|text| !text.trim().is_empty())
    }

    /// A number, or one of an enum's words.
    pub(super) fn parsed<T: std::str::FromStr>(&self, column: &str) -> Option<T> {
        self.text(column)?.trim().parse().ok()
    }

    pub(super) fn created_at(&self) -> Timestamp {
        self.parsed("created_at").unwrap_or_default()
    }

    /// A column's JSON. A value that does not parse, such as the bare `NaN` that Python writes, is kept as a string.
    pub(super) fn json(&self, column: &str) -> Option<Value> {
        self.text(column).map(|text| serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    /// The card id in a column. An id of another form than ours becomes its FNV-1a hash, so that it is the same at each
    /// import.
    pub(super) fn card(&self, column: &str) -> TaskId {
        let id = self.text(column).unwrap_or_default();
        let hash = || id.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        id.parse().unwrap_or_else(|_| hash().into())
    }
}
