//! Whether an agent's tool call may go ahead: a pure function of the call and the run's policy.
//!
//! A confined run's commands all go ahead, since the kernel holds them, and its file tools are judged by the same
//! limits. Any other run is held to a list of commands. That is a guard rail: an allowed check runs code that the agent
//! wrote.

mod commands;
mod git;
mod paths;
mod programs;
mod shell;
#[cfg(test)]
mod tests;
mod users_folder;
mod users_keys;

use std::path::{Path, PathBuf};

use ekiden_adapters::{
    agents::{Action, FileChange, Verb},
    sandbox::Sandbox,
};
use ekiden_schemas::config::{Approvals, Toolset};
use paths::{Access, Bounds};

/// Decides one call.
pub(crate) fn decide(action: &Action, policy: &Policy<'_>) -> Decision {
    match judge(action, policy) {
        Ok(()) => Decision::Allow,
        Err(Objection::Forbidden(reason)) => Decision::Deny(reason),
        Err(Objection::Unknown(reason)) => Decision::Unknown(reason),
    }
}

/// What a run may do. Every path is absolute.
pub(crate) struct Policy<'a> {
    pub(crate) approvals: Approvals,
    pub(crate) toolsets: &'a [Toolset],
    pub(crate) workspace: &'a Path,
    /// Where relative paths start.
    pub(crate) work_folder: &'a Path,
    /// Whether ekiden did not make the workspace.
    pub(crate) is_users_folder: bool,
    /// The user's files and folders there that git cannot bring back.
    pub(crate) uncommitted: &'a [PathBuf],
    pub(crate) sandbox: &'a Sandbox,
    /// Whether commands can read the key files that the sandbox covers.
    pub(crate) lacks_covers: bool,
    /// Whether the kernel holds the run's commands to the sandbox.
    pub(crate) is_confined: bool,
    /// What `~` stands for.
    pub(crate) user_home: Option<&'a Path>,
    pub(crate) allowed_checks: &'a [String],
    /// Where a path leads, after symlinks and `..`.
    pub(crate) resolve: &'a dyn Fn(&Path) -> PathBuf,
    /// Whether a path is there, and was before the run started.
    pub(crate) was_there: &'a dyn Fn(&Path) -> bool,
}

/// Each reason is worded for the model that made the call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Allow,
    /// Refused without asking anyone.
    Deny(String),
    /// Not known to be safe: refused under `safe`, and put to a person under `ask`. Never given under `allow`.
    Unknown(String),
}

#[derive(Debug)]
enum Objection {
    Forbidden(String),
    Unknown(String),
}

type Judgement<T = ()> = Result<T, Objection>;

fn unknown<T>(reason: impl Into<String>) -> Judgement<T> {
    Err(Objection::Unknown(reason.into()))
}

/// The gravest objection, so that a person is never asked to approve a call with a forbidden part.
fn gravest(judgements: impl IntoIterator<Item = Judgement>) -> Judgement {
    let objections = judgements.into_iter().filter_map(Result::err);
    objections.min_by_key(|objection| matches!(objection, Objection::Unknown(_))).map_or(Ok(()), Err)
}

fn judge(action: &Action, policy: &Policy<'_>) -> Judgement {
    if let Some(toolset) = action.toolset() {
        policy.require(toolset)?;
    }
    let bounds = Bounds::new(policy);
    match action {
        Action::Subagent(_) => Err(Objection::Forbidden(
            "An agent's own subagents are off here. Do the work yourself, or use ekiden's delegate_task if you have it."
                .to_owned(),
        )),
        Action::Ours(_) | Action::Bookkeeping(_) => Ok(()),
        // Nobody knows what such a tool does, so it could stand in for a toolset that was withheld.
        Action::Other { .. } if policy.approvals == Approvals::Allow => {
            [Toolset::Read, Toolset::Edit, Toolset::Terminal, Toolset::Web].into_iter().try_for_each(|toolset| policy.require(toolset))
        }
        _ if policy.approvals == Approvals::Allow => Ok(()),
        Action::Web(_) => Ok(()),
        Action::Read(paths) => gravest(paths.iter().flat_map(|path| {
            [bounds.check(policy.work_folder, path, Access::Search), users_keys::search(path, &bounds)]
        })),
        Action::Edit(changes) if changes.is_empty() => unknown("The edit names no file."),
        Action::Edit(changes) => gravest(changes.iter().map(|change| judge_change(change, &bounds))),
        Action::Shell { line, folder } => {
            let folder = bounds.locate(policy.work_folder, folder.as_deref().unwrap_or(policy.work_folder))?;
            gravest([
                if policy.is_users_folder { users_folder::judge(line, &folder, &bounds) } else { Ok(()) },
                if policy.is_confined { Ok(()) } else { commands::judge(line, &folder, &bounds) },
            ])
        }
        Action::Other { .. } => unknown(format!("`{action}` is not a tool that is known to be safe.")),
    }
}

fn judge_change(change: &FileChange, bounds: &Bounds<'_>) -> Judgement {
    let policy = bounds.policy;
    bounds.check(policy.work_folder, &change.path, Access::Replace)?;
    if policy.is_users_folder && change.verb == Verb::Delete {
        users_folder::deletion(&bounds.locate_entry(policy.work_folder, &change.path)?, bounds)?;
    }
    Ok(())
}

impl Policy<'_> {
    fn require(&self, toolset: Toolset) -> Judgement {
        if self.toolsets.contains(&toolset) {
            return Ok(());
        }
        Err(Objection::Forbidden(format!("This run's profile does not have the `{toolset}` toolset.")))
    }
}
