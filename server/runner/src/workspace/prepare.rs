//! Makes the folder that a run's agent works in.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use ekiden_adapters::git::Checkout;
use ekiden_schemas::{
    Code, Refusal,
    protocol::{AgentTask, GitState, Preparation, Report, Workspace, WorkspaceRequest},
};

use super::{Purpose, Stage, diff, ignored, save, set_up, warm, worktree};
use crate::{Result, home, run::Run};

/// As much of a diff as a reviewer's prompt holds.
const PROMPT_DIFF_BYTES: usize = 40_000;

pub(crate) async fn prepare(run: &Run, task: &AgentTask) -> Result<(Workspace, Preparation)> {
    let workspaces = run.home.workspaces();
    let mut preparation = Preparation::default();
    let mut workspace = match task.workspace.clone() {
        WorkspaceRequest::Folder { path, earlier } => {
            let folder = run.blocking(move || open_folder(path, earlier)).await?;
            set_up::set_up_again(run, folder.path()).await?;
            folder
        }
        WorkspaceRequest::Scratch { name } => {
            let path = workspaces.join(name);
            home::make_private(&path).map_err(|error| cannot_make(&path, &error))?;
            Workspace::Scratch { path }
        }
        WorkspaceRequest::Worktree(request) => {
            home::make_private(&workspaces).map_err(|error| cannot_make(&workspaces, &error))?;
            let home = run.home.clone();
            let board = run.board.clone();
            let open = move || {
                let opened = worktree::open(workspaces.join(&request.name), *request)?;
                if opened.is_new
                    && let Err(refusal) = warm::take_build_output(&home, &board, &opened.checkout)
                {
                    tracing::warn!(%refusal, "the worktree starts cold");
                }
                Ok(opened)
            };
            let opened = run.blocking(open).await?;
            run.note_folder(&opened.worktree.path);
            run.report(Report::WorktreeMade(opened.worktree.clone()))?;
            let purpose =
                Purpose { subfolders: std::slice::from_ref(&opened.worktree.subfolder), check: task.verify.as_deref() };
            let install_failure = set_up::set_up(run, &opened.source, &opened.checkout, purpose).await?;
            preparation.install_failure = install_failure.map(|failure| run.masked(&failure));
            preparation.conflicts = opened.unmerged.conflicts;
            preparation.unmerged = opened.unmerged.commits;
            Workspace::Worktree(opened.worktree)
        }
    };
    let folder = workspace.work_folder();
    if let Some(git) = workspace.git_mut().filter(|git| !git.has_noted(&task.forbidden_files)) {
        let patterns = task.forbidden_files.clone();
        let subfolder = Checkout::discover(&folder).map(|checkout| ignored::subfolder_of(&checkout, &folder));
        let now = run.blocking(move || ignored::forbidden_ignored_files(&folder, &patterns)).await?;
        git.note_ignored(now.unwrap_or_default(), &subfolder.unwrap_or_default());
    }
    if let Some(under_review) = task.under_review.clone() {
        let diff = run.blocking(move || diff::diff(&under_review, Stage::HandedIn, PROMPT_DIFF_BYTES)).await;
        preparation.diff = Some(run.masked(&diff.unwrap_or_else(|refusal| refusal.to_string())));
    }
    save::save_users_work(run, &task.agent, workspace.path()).await?;
    Ok((workspace, preparation))
}

/// A folder that is used as it is. In a repository, its first base commit is kept from one attempt to the next.
fn open_folder(path: PathBuf, earlier: Option<GitState>) -> Result<Workspace> {
    fs::create_dir_all(&path).map_err(|error| cannot_make(&path, &error))?;
    // A reviewer, or a card that names it, may be the first to use a worktree that version 0.1 made.
    let branch = Checkout::discover(&path).and_then(|checkout| checkout.position().ok()?.branch);
    Checkout::convert_linked(&path, branch.as_deref().filter(|branch| worktree::is_our_branch(branch)))?;
    let Some(checkout) = Checkout::discover(&path) else { return Ok(Workspace::Folder { path, git: None }) };
    let position = checkout.position()?;
    let repository = checkout.repository().to_owned();
    let git = match earlier {
        Some(earlier) if earlier.repository == repository && !earlier.bases.is_empty() => {
            GitState { head: None, ..earlier }
        }
        _ => GitState {
            repository,
            base_branch: position.branch,
            bases: vec![position.head],
            others: checkout.branch_tips(),
            ..GitState::default()
        },
    };
    Ok(Workspace::Folder { path, git: Some(git) })
}

fn cannot_make(path: &Path, error: &io::Error) -> Refusal {
    Code::Unavailable.because(format!("The folder {} cannot be made: {error}.", path.display()))
}
