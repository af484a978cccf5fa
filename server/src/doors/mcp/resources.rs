//! The board, cards and handoffs as resources. Each is what a tool gives, so the same rules decide who sees it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use ekiden_schemas::{
    BoardName, CheckpointId, Code, Reader, Refusal, Thread,
    kanban::{List, Show},
    memory::{HandedOff, Handoff, HandoffAction},
    text,
};
use rmcp::{
    ErrorData, Peer, RoleServer,
    model::{Resource, ResourceContents, ResourceTemplate, ResourceUpdatedNotificationParam},
};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use crate::{Result, tools::Session};

const JSON: &str = "application/json";
const MARKDOWN: &str = "text/markdown";
/// For one client, or one `subscriptions/listen`.
pub(super) const MAX_SUBSCRIPTIONS: usize = 100;
/// Changes that come closer together are announced as one.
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
    let unknown =
        || Code::NotFound.because("There is no such resource.").next("resources/templates/list shows their forms.");
    Ok(match Address::of(uri).ok_or_else(unknown)? {
        Address::Board(board) => {
            (JSON, json!(session.call_silently(List { board, limit: Some(200), ..List::default() }).await?).to_string())
        }
        Address::Card(id) => (
            JSON,
            json!(session.call_silently(Show { task_id: Some(id), history: Some(true), ..Show::default() }).await?)
                .to_string(),
        ),
        Address::Handoff(checkpoint_id) => {
            let action = checkpoint_id.map(|_| HandoffAction::Show);
            match session.call_silently(Handoff { action, checkpoint_id, ..Handoff::default() }).await? {
                HandedOff::Brief { brief: text, .. } | HandedOff::Markdown { markdown: text, .. } => (MARKDOWN, text),
                HandedOff::Checkpoints { .. } | HandedOff::Passed { .. } => return Err(unknown()),
            }
        }
    })
}

fn error(refusal: Refusal, uri: &str) -> ErrorData {
    match refusal.code() {
        Code::NotFound => {
            ErrorData::resource_not_found(refusal.words(Reader::Model), Some(json!({"uri": text::head(uri, 500)})))
        }
        _ => super::error(refusal),
    }
}

/// Finds which resources have changed. It reads them again after a commit, since no event says all that it touched.
pub(super) struct Watch {
    session: Arc<Session>,
    resources: tokio::sync::Mutex<Vec<Watched>>,
}

struct Watched {
    uri: String,
    /// Of the content that was read last. None if there was none.
    digest: Option<String>,
}

impl Watch {
    pub(super) async fn new(session: Arc<Session>, uris: &[String]) -> Self {
        let resources: Vec<_> = uris.iter().map(|uri| Watched { uri: uri.clone(), digest: None }).collect();
        let watch = Self { session, resources: resources.into() };
        watch.read_changed().await;
        watch
    }

    /// Gives `announce` the URI of each resource that changes. It returns only if it cannot begin.
    pub(super) async fn announce_changes<F: Future<Output = ()>>(&self, announce: impl Fn(String) -> F) -> Refusal {
        let react = || async {
            tokio::time::sleep(PAUSE).await;
            for uri in self.read_changed().await {
                announce(uri).await;
            }
            Ok(())
        };
        self.session.on_each_change(react).await
    }

    async fn read_changed(&self) -> Vec<String> {
        let mut changed = Vec::new();
        for watched in &mut *self.resources.lock().await {
            let digest = content(&self.session, &watched.uri).await.ok().map(|(_, content)| text::digest(content));
            if digest != watched.digest {
                watched.digest = digest;
                changed.push(watched.uri.clone());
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
        let watch = Watch::new(session.clone(), std::slice::from_ref(&uri)).await;
        let mut tasks = self.tasks();
        if tasks.len() >= MAX_SUBSCRIPTIONS && !tasks.contains_key(&uri) {
            let refusal = Code::Limit
                .because(format!("You have {MAX_SUBSCRIPTIONS} subscriptions."))
                .next("Drop some, or subscribe to ekiden://board.");
            return Err(ErrorData::invalid_request(refusal.words(session.reader()), None));
        }
        let announcing = async move {
            let announce =
                |uri| async { _ = peer.notify_resource_updated(ResourceUpdatedNotificationParam::new(uri)).await };
            let refusal = watch.announce_changes(announce).await;
            tracing::warn!(%refusal, "a subscriber will not be told of changes");
        };
        tasks.insert(uri, AbortOnDropHandle::new(crate::tools::spawn(announcing)));
        Ok(())
    }

    pub(super) fn remove(&self, uri: &str) {
        self.tasks().remove(uri);
    }

    fn tasks(&self) -> MutexGuard<'_, HashMap<String, AbortOnDropHandle<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
