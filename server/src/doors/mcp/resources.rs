//! The board, cards and handoffs as resources. Each is what a tool gives, so the same rules decide who sees it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use ekiden_schemas::{
    BoardName, CheckpointId, Code, Refusal, Thread,
    kanban::{List, Show},
    memory::{HandedOff, Handoff, HandoffAction},
};
use rmcp::{
    ErrorData, Peer, RoleServer,
    model::{Resource, ResourceContents, ResourceTemplate, ResourceUpdatedNotificationParam},
};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use crate::{Result, engine::Changes, text, tools::Session};

const JSON: &str = "application/json";
const MARKDOWN: &str = "text/markdown";
/// For one client, or one `subscriptions/listen`.
pub(super) const MAX_SUBSCRIPTIONS: usize = 100;
/// Changes that come closer together are told as one.
const PAUSE: Duration = Duration::from_millis(200);

/// This list never changes, so a client that subscribes to nothing costs the writers nothing.
pub(super) fn list() -> Vec<Resource> {
    let listed = [
        ("ekiden://board", "board", JSON, "The cards of this board, highest priority first, with counts by status."),
        ("ekiden://handoff", "handoff", MARKDOWN, "Where work stopped, what was decided and why, and what is open."),
    ];
    listed.map(|(uri, name, kind, about)| Resource::new(uri, name).with_mime_type(kind).with_description(about)).into()
}

pub(super) fn templates() -> Vec<ResourceTemplate> {
    let listed = [
        ("ekiden://board/{board}", "board", JSON, "The cards of a board."),
        ("ekiden://card/{task_id}", "card", JSON, "A card with its thread and runs."),
        ("ekiden://handoff/{checkpoint_id}", "handoff", MARKDOWN, "The handoff of one checkpoint."),
    ];
    let template =
        |(uri, name, kind, about)| ResourceTemplate::new(uri, name).with_mime_type(kind).with_description(about);
    listed.map(template).into()
}

pub(super) enum Address {
    Board(Option<BoardName>),
    Card(Thread),
    Handoff(Option<CheckpointId>),
}

impl Address {
    pub(super) fn of(uri: &str) -> Option<Self> {
        let path = uri.strip_prefix("ekiden://")?;
        Some(match path.split_once('/') {
            None if path == "board" => Self::Board(None),
            None if path == "handoff" => Self::Handoff(None),
            Some(("board", slug)) => Self::Board(Some(slug.parse().ok()?)),
            Some(("card", id)) => Self::Card(id.parse().ok()?),
            Some(("handoff", id)) => Self::Handoff(Some(id.parse().ok()?)),
            _ => return None,
        })
    }
}

pub(super) async fn read(session: &Arc<Session>, uri: &str) -> Result<ResourceContents, ErrorData> {
    let (kind, text) = content(session, uri).await.map_err(|refusal| error(refusal, uri))?;
    Ok(ResourceContents::text(text, uri).with_mime_type(kind))
}

async fn content(session: &Arc<Session>, uri: &str) -> Result<(&'static str, String)> {
    let unknown = || Code::NotFound.because("There is no such resource. resources/templates/list shows their forms.");
    Ok(match Address::of(uri).ok_or_else(unknown)? {
        Address::Board(board) => {
            (JSON, json!(session.look(List { board, limit: Some(200), ..List::default() }).await?).to_string())
        }
        Address::Card(id) => (JSON, json!(session.look(Show { task_id: Some(id), board: None }).await?).to_string()),
        Address::Handoff(checkpoint_id) => {
            let action = checkpoint_id.map(|_| HandoffAction::Show);
            match session.look(Handoff { action, checkpoint_id, ..Handoff::default() }).await? {
                HandedOff::Brief { brief: text, .. } | HandedOff::Markdown { markdown: text, .. } => (MARKDOWN, text),
                HandedOff::Checkpoints { .. } | HandedOff::Passed { .. } => return Err(unknown()),
            }
        }
    })
}

fn error(refusal: Refusal, uri: &str) -> ErrorData {
    match refusal.code() {
        Code::NotFound => {
            ErrorData::resource_not_found(refusal.to_string(), Some(json!({"uri": text::head(uri, 500)})))
        }
        _ => super::error(refusal),
    }
}

/// Tells which resources have changed. It reads them again after a commit, since no event says all that it touched.
pub(super) struct Watch {
    session: Arc<Session>,
    changes: Changes,
    /// Each URI with a digest of its content, if it has any.
    seen: Vec<(String, Option<String>)>,
}

impl Watch {
    pub(super) async fn new(session: Arc<Session>, uris: Vec<String>) -> Result<Self> {
        let seen = uris.into_iter().map(|uri| (uri, None)).collect();
        let mut watch = Self { changes: session.engine.changes().await?, session, seen };
        watch.look().await;
        Ok(watch)
    }

    pub(super) async fn changed(&mut self) -> Vec<String> {
        self.changes.next().await;
        tokio::time::sleep(PAUSE).await;
        self.look().await
    }

    async fn look(&mut self) -> Vec<String> {
        let mut changed = Vec::new();
        for (uri, seen) in &mut self.seen {
            let now = content(&self.session, uri).await.ok().map(|(_, content)| text::digest(content));
            if std::mem::replace(seen, now) != *seen {
                changed.push(uri.clone());
            }
        }
        changed
    }
}

/// What a client has asked for with `resources/subscribe`.
#[derive(Default)]
pub(super) struct Subscriptions(Mutex<HashMap<String, AbortOnDropHandle<()>>>);

impl Subscriptions {
    pub(super) async fn add(
        &self,
        session: &Arc<Session>,
        uri: String,
        peer: Peer<RoleServer>,
    ) -> Result<(), ErrorData> {
        read(session, &uri).await?;
        let mut watch = Watch::new(session.clone(), vec![uri.clone()]).await.map_err(super::error)?;
        let mut tasks = self.tasks();
        if tasks.len() >= MAX_SUBSCRIPTIONS && !tasks.contains_key(&uri) {
            let why = format!("You have {MAX_SUBSCRIPTIONS} subscriptions. Drop some, or subscribe to ekiden://board.");
            return Err(ErrorData::invalid_request(why, None));
        }
        let telling = async move {
            loop {
                for uri in watch.changed().await {
                    peer.notify_resource_updated(ResourceUpdatedNotificationParam::new(uri)).await.ok();
                }
            }
        };
        tasks.insert(uri, AbortOnDropHandle::new(tokio::spawn(telling)));
        Ok(())
    }

    pub(super) fn remove(&self, uri: &str) {
        self.tasks().remove(uri);
    }

    fn tasks(&self) -> MutexGuard<'_, HashMap<String, AbortOnDropHandle<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
