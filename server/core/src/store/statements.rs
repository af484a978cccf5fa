//! The writing statements of one rule, with their masked values. An entry of the shared log is one or more of these.
//!
//! Every replica runs them again, so SQL that writes must not use chance, the clock or the time zone.

use ekiden_schemas::{Code, mask::Mask};
use rusqlite::{
    Connection, Statement, ToSql, params_from_iter,
    types::{Assign, ValueRef},
};
use serde::{Deserialize, Serialize};

use super::{
    Topic,
    columns::{Params, bind},
    sql::failure,
};
use crate::Result;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Statements {
    /// Each text once.
    sql: Vec<String>,
    steps: Vec<Step>,
    /// Whoever applies the entry notifies these, so no lost notification loses a wake-up.
    pub(super) topics: Vec<Topic>,
}

#[derive(Serialize, Deserialize)]
struct Step {
    sql: usize,
    values: Vec<Value>,
    /// How many rows it changed, with those of triggers.
    rows: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Value {
    Text(String),
    Integer(i64),
    Null,
    /// As its bits, since JSON may round it.
    Real {
        bits: u64,
    },
    Blob {
        bytes: Vec<u8>,
    },
}

impl ToSql for Value {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Text(text) => text.to_sql(to),
            Self::Integer(number) => number.to_sql(to),
            Self::Null => to.assign_null(),
            Self::Real { bits } => f64::from_bits(*bits).to_sql(to),
            Self::Blob { bytes } => bytes.to_sql(to),
        }
    }
}

/// The values that these parameters are bound as. Only SQLite itself can tell.
pub(super) fn values(connection: &Connection, params: Params, mask: &Mask) -> rusqlite::Result<Vec<Value>> {
    let mut echo = connection.prepare_cached("SELECT ?")?;
    let read = |row: &rusqlite::Row| {
        Ok(match row.get_ref(0)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => Value::Integer(number),
            ValueRef::Real(number) => Value::Real { bits: number.to_bits() },
            ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into_owned()),
            ValueRef::Blob(bytes) => Value::Blob { bytes: bytes.to_vec() },
        })
    };
    params.chunks(1).map(|param| echo.query_row(bind(param, mask), read)).collect()
}

impl Statements {
    pub(super) fn add(&mut self, sql: &str, values: Vec<Value>, rows: u64) {
        // An insert that is ignored may still use up an id.
        if rows == 0 && (sql.starts_with("UPDATE") || sql.starts_with("DELETE")) {
            return;
        }
        let known = self.sql.iter().position(|known| known == sql);
        self.steps.push(Step { sql: known.unwrap_or(self.sql.len()), values, rows });
        self.sql.extend(known.is_none().then(|| sql.to_owned()));
    }

    /// Empty if there is nothing to tell the other servers.
    pub(super) fn encode(&self) -> Result<Vec<u8>> {
        if self.steps.is_empty() && self.topics.is_empty() {
            return Ok(Vec::new());
        }
        serde_json::to_vec(self).map_err(|error| Code::Internal.because(format!("{error}.")))
    }

    /// Runs an entry's statements, and gives its topics.
    pub(super) fn replay(connection: &Connection, content: &[u8]) -> Result<Vec<Topic>> {
        let differs = |why: &str| {
            Code::Unavailable
                .because(format!("An entry of the log in PostgreSQL cannot be applied: {why}."))
                .next("Run the same ekiden on every server.")
        };
        let mut all_topics = Vec::new();
        for statements in serde_json::Deserializer::from_slice(content).into_iter() {
            let Self { sql, steps, mut topics } = statements.map_err(|error| differs(&error.to_string()))?;
            for step in steps {
                let sql = sql.get(step.sql).ok_or_else(|| differs("a statement is missing"))?;
                let before = connection.total_changes();
                let prepared = connection.prepare_cached(sql);
                prepared.and_then(|mut statement| run_to_end(&mut statement, &step.values)).map_err(failure)?;
                if connection.total_changes() - before != step.rows {
                    return Err(differs("it changes other rows here than where it was made"));
                }
            }
            all_topics.append(&mut topics);
        }
        Ok(all_topics)
    }
}

fn run_to_end(statement: &mut Statement, values: &[Value]) -> rusqlite::Result<()> {
    let mut rows = statement.query(params_from_iter(values))?;
    while rows.next()?.is_some() {}
    Ok(())
}
