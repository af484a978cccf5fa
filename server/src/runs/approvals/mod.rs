//! Whether an agent's tool call may go ahead: a pure function of the call and the run's policy.
//!
//! These are guard rails around an agent that shares the user's account, not a sandbox. An allowed check runs code
//! that the agent wrote.

mod checks;
mod commands;
mod git;
mod paths;
mod programs;
mod shell;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub(crate) use checks::is_allowed_check;
use ekiden_adapters::agents::Action;
use ekiden_schemas::config::{Approvals, Toolset};
pub(crate) use paths::follow_links;
use paths::{Access, Bounds};

use crate::home::Home;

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
    pub(crate) home: &'a Home,
    /// What `~` stands for.
    pub(crate) user_home: Option<&'a Path>,
    pub(crate) allowed_checks: &'a [String],
    /// Where a path leads, after symlinks and `..`. Outside tests it is [`follow_links`].
    pub(crate) resolve: &'a dyn Fn(&Path) -> PathBuf,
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
    let touch = |paths: &[PathBuf], access| {
        let bounds = Bounds::new(policy);
        gravest(paths.iter().map(|path| bounds.check(policy.workspace, path, access)))
    };
    match action {
        Action::Subagent(_) => Err(Objection::Forbidden(
            "An agent's own subagents are off here. Do the work yourself, or use ekiden's delegate_task if you have it."
                .to_owned(),
        )),
        Action::Ours(_) | Action::Bookkeeping(_) => Ok(()),
        // Nobody knows what such a tool does, so it could stand in for a toolset that was withheld.
        Action::Other(_) if policy.approvals == Approvals::Allow => {
            [Toolset::Read, Toolset::Edit, Toolset::Terminal, Toolset::Web].into_iter().try_for_each(|toolset| policy.require(toolset))
        }
        _ if policy.approvals == Approvals::Allow => Ok(()),
        Action::Read(paths) => touch(paths, Access::Search),
        Action::Edit(paths) if paths.is_empty() => unknown("The edit names no file."),
        Action::Edit(paths) => touch(paths, Access::Replace),
        Action::Shell { line, folder } => {
            let folder = policy.workspace.join(folder.as_deref().unwrap_or(policy.workspace));
            commands::judge(line, &folder, &Bounds::new(policy))
        }
        Action::Web(_) => unknown("Using the web needs approval."),
        Action::Other(_) => unknown(format!("`{action}` is not a tool that is known to be safe.")),
    }
}

impl Policy<'_> {
    fn require(&self, toolset: Toolset) -> Judgement {
        if self.toolsets.contains(&toolset) {
            return Ok(());
        }
        Err(Objection::Forbidden(format!("This run's profile does not have the `{toolset}` toolset.")))
    }
}
