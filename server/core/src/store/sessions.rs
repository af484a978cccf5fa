//! ACP sessions, and what was said in them.

use std::path::PathBuf;

use ekiden_schemas::{BoardName, SessionId};
use serde_json::Value;

use super::{ReadTx, Tx, sql::Row};
use crate::{
    Result,
    model::{Owner, SessionRecord},
};

const COLUMNS: &str = "id, owner, cwd, updated_at, state";

fn session(row: &Row) -> Result<SessionRecord> {
    Ok(SessionRecord {
        id: row.get("id")?,
        owner: row.get("owner")?,
        cwd: row.get("cwd")?,
        updated_at: row.get("updated_at")?,
        state: row.get("state")?,
    })
}

impl ReadTx<'_> {
    pub fn session(&self, id: SessionId) -> Result<Option<SessionRecord>> {
        self.one(&format!("SELECT {COLUMNS} FROM sessions WHERE id = ?"), &[&id], session)
    }

    /// The sessions that network callers have opened on a board.
    pub(crate) fn sessions_on(&self, board: &BoardName) -> Result<Vec<SessionId>> {
        self.values("SELECT id FROM sessions WHERE state ->> 'board' = ?", &[board])
    }

    /// A page of sessions with their places, the last used first.
    pub(crate) fn recent_sessions(
        &self,
        owner: &Owner,
        cwd: Option<&PathBuf>,
        before: i64,
        limit: u32,
    ) -> Result<Vec<(SessionRecord, i64)>> {
        let sql = format!(
            "SELECT {COLUMNS}, seq FROM sessions \
             WHERE owner = ?1 AND (?2 IS NULL OR cwd = ?2) AND seq < ?3 ORDER BY seq DESC LIMIT ?4"
        );
        self.all(&sql, &[owner, &cwd, &before, &limit], |row| Ok((session(row)?, row.get("seq")?)))
    }

    /// The first `limit` entries after a place, with their places.
    pub fn history(&self, id: SessionId, after: i64, limit: u32) -> Result<Vec<(Value, i64)>> {
        let sql = "SELECT entry, seq FROM history WHERE session = ? AND seq > ? ORDER BY seq LIMIT ?";
        self.all(sql, &[&id, &after, &limit], |row| Ok((row.get("entry")?, row.get("seq")?)))
    }
}

impl Tx<'_> {
    pub(crate) fn fresh_session_id(&self) -> Result<SessionId> {
        self.fresh_id("sessions")
    }

    /// Also moves it to the top of its owner's list.
    pub(crate) fn save_session(&self, s: &SessionRecord) -> Result<()> {
        let seq = self.count("SELECT max(seq) FROM sessions", &[])? + 1;
        self.put("sessions", &format!("{COLUMNS}, seq"), &[&s.id, &s.owner, &s.cwd, &s.updated_at, &s.state, &seq])
    }

    pub fn delete_session(&self, id: SessionId) -> Result<()> {
        self.execute("DELETE FROM history WHERE session = ?", &[&id])?;
        self.execute("DELETE FROM sessions WHERE id = ?", &[&id]).map(drop)
    }

    /// Adds nothing to a session that has been deleted.
    pub fn add_history(&self, id: SessionId, entry: &Value) -> Result<()> {
        let sql = "INSERT INTO history (session, entry) SELECT id, ? FROM sessions WHERE id = ?";
        self.execute(sql, &[entry, &id]).map(drop)
    }
}
