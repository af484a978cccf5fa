//! The lines of an export file. Their JSON is a file format: add kinds and fields only with a new [`VERSION`] or a
//! default, and rename none.

use std::path::PathBuf;

use ekiden_core::model::{Card, CheckpointRecord, DelegationRecord, RunRecord};
use ekiden_schemas::{
    BoardName, TaskId, Thread,
    card::{Attachment, Comment},
    event::Event,
    kanban::Created,
    memory::Item,
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub(crate) const VERSION: u32 = 1;

/// One line. What an entry names comes before it.
#[derive(Debug, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Entry {
    /// The first line.
    EkidenExport(Header),
    Card {
        #[serde(flatten)]
        card: Box<Card>,
        body: Option<String>,
    },
    Link {
        parent_id: TaskId,
        child_id: TaskId,
    },
    /// An idempotency key of `kanban_create`.
    Key {
        idempotency_key: String,
        reply: Created,
    },
    Comment {
        thread: Thread,
        #[serde(flatten)]
        comment: Comment,
    },
    /// A link has no content.
    Attachment {
        card: TaskId,
        #[serde(flatten)]
        attachment: Attachment,
        content_base64: Option<String>,
    },
    Delegation(DelegationRecord),
    Run(Box<RunRecord>),
    Checkpoint(Box<CheckpointRecord>),
    Standing(Item),
    Event(Event),
    /// The last line, without which a file has been cut short.
    End {
        entries: u64,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    pub(crate) version: u32,
    pub(crate) board: BoardName,
    pub(crate) name: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) folder: Option<PathBuf>,
}

pub(crate) type Fingerprint = [u8; 32];

impl Entry {
    /// Recognises an entry whose id is a number, which each home gives anew.
    pub(crate) fn fingerprint(&self) -> Option<Fingerprint> {
        let marks = match self {
            Self::Comment { thread, comment } => {
                serde_json::to_vec(&("comment", thread, comment.created_at, &comment.author, &comment.body))
            }
            Self::Attachment { card, attachment, .. } => {
                serde_json::to_vec(&("attachment", card, attachment.created_at, &attachment.filename))
            }
            Self::Run(run) => serde_json::to_vec(&(
                "run",
                run.card,
                run.started_at,
                run.kind(),
                &run.profile,
                run.delegation,
                run.goal(),
            )),
            Self::Event(event) => {
                let kind = match &event.change {
                    ekiden_schemas::event::Change::Imported { kind, .. } => kind,
                    change => change.kind(),
                };
                serde_json::to_vec(&("event", event.task_id, event.created_at, &event.actor, kind))
            }
            _ => return None,
        };
        marks.ok().map(|marks| Sha256::digest(marks).into())
    }

    /// The number that this home gave it, if others refer to it by one.
    pub(crate) fn number(&self) -> i64 {
        match self {
            Self::Comment { comment, .. } => comment.id,
            Self::Attachment { attachment, .. } => attachment.id,
            Self::Run(run) => run.id.0,
            _ => 0,
        }
    }

    /// The one key of its line.
    pub(crate) fn kind(&self) -> &'static str {
        self.into()
    }
}
