//! All that a caller can do. Commands, doors and the command line reach the engine only through this module.
//!
//! A door opens an [`OpenHome`], makes a [`Session`] for its caller, and passes it the names and arguments of tools.
//! Every door, the schema files and the tool reference come from the one registry. What is no tool is a named method of
//! one of those two types.

// Sessions, and the way of a call.
mod arguments;
mod call;
mod calling;
mod forwarding;
mod nearest;
mod open_home;
mod pacing;
#[cfg(test)]
pub(crate) mod published;
mod registry;
mod remote_calls;
mod reply;
mod schema;
mod session;
mod through_server;

// The tools' handlers.
mod admin;
mod attachment_source;
mod attachments;
mod decisions;
mod delegation;
mod kanban;
mod memory;
mod removal;
mod stored_files;
mod takeover;
mod views;
mod workers;
mod workspaces;

// What is no tool, by subject.
pub(crate) mod a2a;
mod acp_agent;
mod acp_sessions;
mod background;
mod backup;
mod chat;
mod chat_setup;
mod config_draft;
mod doctor;
mod export;
mod github;
mod hook;
mod import;
pub(crate) mod process_roles;
mod profiles;
mod restore;
mod tokens;
mod transfer;
pub(crate) mod worker_process;

pub(crate) use ekiden_core::{
    prompts::hook_brief::HookCause,
    rules::runs::compaction::{CompactCommand, Compaction},
    store::{BackupContents, Replaced, RestoreReport},
};

pub(crate) use self::{
    acp_agent::AcpAgent,
    acp_sessions::{AcpSession, unknown_acp_session},
    backup::BackupFile,
    chat::ChatSession,
    config_draft::{CONFIG_TEMPLATE, ConfigDraft, check_config},
    github::GithubSession,
    import::{Imported, ImportedBoards},
    open_home::OpenHome,
    pacing::{ReplyLimit, ReplyPermit},
    profiles::ProfileDetails,
    registry::{Group, TOOLS, Tool},
    reply::{Reply, ReplyBody},
    restore::RunsOf,
    schema::is_listed,
    session::{LocalCaller, Session},
    through_server::WARNINGS_HEADER,
    workers::WorkerConnection,
};
pub(crate) use crate::engine::{BLOCKING_THREADS, locks::Lock, runtime, spawn};
