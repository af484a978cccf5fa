//! The lines of an export file. Their JSON is a file format: add kinds and fields only with a new [`VERSION`] or a
//! default, and rename none.

use std::path::PathBuf;

use ekiden_core::{
    model::{Card, ChargeRecord, CheckpointRecord, DelegationRecord, RunRecord},
    store::KeySpace,
};
use ekiden_schemas::{
    BoardName, DelegationId, RunId, TaskId, Thread,
    card::{Attachment, Comment},
    delegation::Delegate,
    event::Event,
    kanban::{AddComment, Claim, Commented, Created},
    memory::Item,
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub(crate) const VERSION: u32 = 2;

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
    Charge(ChargeRecord),
    Checkpoint(Box<CheckpointRecord>),
    /// A key of any other call that can be repeated.
    #[strum(serialize = "key")]
    OtherKey {
        key: String,
        answer: Answer,
    },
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
    /// Whether a confined agent has worked in that folder.
    #[serde(default)]
    pub(crate) has_confined_code: bool,
}

/// What the first call with a key gave.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    Claim(RunId),
    Comment(Commented),
    Delegation(DelegationId),
    /// Its key starts with the id of the card that was completed.
    FollowUp(TaskId),
    /// Its key starts with the id of the checkpoint that was passed on.
    Pass(TaskId),
}

impl Answer {
    pub(crate) fn key_space(&self) -> KeySpace {
        match self {
            Self::Claim(_) => KeySpace::of::<Claim>(),
            Self::Comment(_) => KeySpace::of::<AddComment>(),
            Self::Delegation(_) => KeySpace::of::<Delegate>(),
            Self::FollowUp(_) => KeySpace::FollowUps,
            Self::Pass(_) => KeySpace::Passes,
        }
    }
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
            Self::Charge(charge) => serde_json::to_vec(&("charge", charge.run, charge.at, &charge.request)),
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

    /// What it is counted as.
    pub(crate) fn kind(&self) -> &'static str {
        self.into()
    }
}
