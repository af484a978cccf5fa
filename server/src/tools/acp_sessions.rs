//! A caller's ACP sessions, and the history of what was said in each.

use std::{path::PathBuf, sync::Arc};

use ekiden_core::{
    model::{Caller, SessionRecord},
    rules::runs::{
        compaction::{self, CompactCommand, Compaction},
        sessions,
    },
};
use ekiden_schemas::{BoardName, Refusal, SessionId, Timestamp, card::Row};
use serde_json::Value;

use super::Session;
use crate::{Result, engine};

const HISTORY_PAGE: u32 = 32;

/// A conversation that a client holds through ACP.
pub(crate) struct AcpSession {
    pub(crate) id: SessionId,
    /// As the client gave it.
    pub(crate) cwd: PathBuf,
    pub(crate) title: Option<String>,
    pub(crate) updated_at: Timestamp,
    /// The board that a network caller opened it on.
    board: Option<BoardName>,
}

/// Some of a caller's sessions, the last used first.
pub(crate) struct AcpSessionPage {
    pub(crate) sessions: Vec<AcpSession>,
    pub(crate) next_cursor: Option<String>,
}

/// One `session/update` that was saved for a replay.
pub(crate) struct HistoryEntry {
    /// Grows with each entry, from 1.
    pub(crate) position: i64,
    pub(crate) update: Value,
}

impl From<SessionRecord> for AcpSession {
    fn from(record: SessionRecord) -> Self {
        let SessionRecord { id, cwd, updated_at, state, .. } = record;
        Self { id, cwd, title: state.title, updated_at, board: state.board }
    }
}

/// The refusal of an id that is none of the caller's sessions.
pub(crate) fn unknown_acp_session(id: &str) -> Refusal {
    sessions::unknown(id)
}

impl Session {
    /// The same caller in one of its ACP sessions, which has a folder of its own, or over the network a board.
    pub(crate) fn in_acp_session(&self, acp: &AcpSession) -> Arc<Self> {
        let caller = Caller { session: Some(acp.id), ..self.caller.clone() };
        let folder = (!caller.remote).then(|| acp.cwd.clone());
        let board = acp.board.clone().filter(|_| caller.remote).or_else(|| self.board.clone());
        Arc::new(Self { caller, folder, board, ..self.clone() })
    }

    pub(crate) async fn create_acp_session(
        self: &Arc<Self>,
        profile: Option<String>,
        cwd: PathBuf,
    ) -> Result<AcpSession> {
        self.write(move |ctx| sessions::open(ctx, profile, cwd).map(AcpSession::from)).await
    }

    pub(crate) async fn find_acp_session(self: &Arc<Self>, id: SessionId) -> Result<AcpSession> {
        self.read(move |ctx| sessions::find(ctx, id).map(AcpSession::from)).await
    }

    pub(crate) async fn list_acp_sessions(
        self: &Arc<Self>,
        cwd: Option<PathBuf>,
        cursor: Option<String>,
    ) -> Result<AcpSessionPage> {
        let (records, next_cursor) = self.read(move |ctx| sessions::list(ctx, cwd.as_ref(), cursor.as_deref())).await?;
        Ok(AcpSessionPage { sessions: records.into_iter().map(AcpSession::from).collect(), next_cursor })
    }

    /// Deletes a session with its history and its scratch folder.
    pub(crate) async fn delete_acp_session(self: &Arc<Self>, id: SessionId) -> Result<()> {
        self.write(move |ctx| sessions::delete(ctx, id)).await?;
        tokio::fs::remove_dir_all(self.engine.home.session_scratch(id)).await.ok();
        Ok(())
    }

    pub(crate) async fn set_acp_title(self: &Arc<Self>, id: SessionId, title: String) -> Result<()> {
        self.write(move |ctx| sessions::update(ctx, id, |state| state.title = Some(title))).await
    }

    /// Records that a prompt goes to the agent, with the agent's own id for the conversation. The first title stays.
    pub(crate) async fn record_acp_prompt(
        self: &Arc<Self>,
        id: SessionId,
        agents_id: String,
        title: Option<String>,
    ) -> Result<()> {
        self.write(move |ctx| {
            sessions::note_conversation(ctx, id, agents_id)?;
            sessions::update(ctx, id, |state| state.title = state.title.take().or(title))
        })
        .await
    }

    /// What the session must do before its next turn. Each compaction is given once.
    pub(crate) async fn take_due_compaction(
        self: &Arc<Self>,
        id: SessionId,
        command: CompactCommand,
    ) -> Result<Compaction> {
        if !self.read(move |ctx| compaction::needs_write(ctx, id, command)).await? {
            return Ok(Compaction::NotDue);
        }
        self.write(move |ctx| compaction::take_due(ctx, id, command)).await
    }

    /// The board's open cards, those at work first.
    pub(crate) async fn open_cards(self: &Arc<Self>) -> Result<Vec<Row>> {
        self.read(sessions::open_cards).await
    }

    /// Adds to the history of a session that the caller has open. No rule bears on these protocol messages.
    pub(crate) async fn add_acp_history(&self, id: SessionId, updates: Vec<Value>) -> Result<()> {
        let engine = self.engine.clone();
        engine::blocking(move || {
            let settings = engine.own_scope()?.settings;
            engine.store.write(settings.mask(), |tx| updates.iter().try_for_each(|update| tx.add_history(id, update)))
        })
        .await
    }

    /// The next few entries after a position, in the history of a session that the caller has open.
    pub(crate) async fn acp_history(&self, id: SessionId, after: i64) -> Result<Vec<HistoryEntry>> {
        let engine = self.engine.clone();
        let rows = engine::blocking(move || engine.store.read(|tx| tx.history(id, after, HISTORY_PAGE))).await?;
        Ok(rows.into_iter().map(|(update, position)| HistoryEntry { position, update }).collect())
    }
}
