//! Makes the folder that a run works in.

mod diff;
mod publish;
mod removal;
mod save;
mod set_up;
mod worktree;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use diff::diff;
use ekiden_adapters::git::Checkout;
use ekiden_schemas::{Code, run::RunKind};
pub use publish::publish;
pub(super) use publish::{publish_at_exit, publish_commit, publish_own, published_in};
pub use removal::collect;
pub(super) use removal::remove_worktree;
pub(super) use save::save_users_work;
pub(super) use set_up::set_up;

use self::worktree::Opened;
use super::supervised::Supervised;
use crate::{
    Result, home,
    model::{Site, Workspace},
    runs::{brief::Findings, placement},
};

/// As much of a diff as a reviewer's brief holds.
const BRIEF_DIFF_BYTES: usize = 40_000;

pub(super) async fn prepare(run: &Arc<Supervised>) -> Result<(Workspace, Findings)> {
    let order = run.read(|ctx| placement::order(ctx, &run.record))?;
    let path = run.engine.home.workspaces().join(&order.name);
    let mut findings = Findings::default();
    let workspace = match order.site.clone() {
        Site::Dir(folder) => run.chore(move || plain(folder, false, order.earlier)).await?,
        Site::Scratch => plain(path, true, None)?,
        Site::Worktree(from) => {
            make_folder(&run.engine.home.workspaces(), true)?;
            let Opened { source, checkout, workspace, unmerged } =
                run.chore(move || worktree::open(&from, path, order)).await?;
            // Recorded first, so that a set-up that fails leaves no worktree that nobody knows of.
            run.write(|ctx| placement::record(ctx, &mut ctx.run(run.record.id)?, workspace.clone()))?;
            findings.install_fault = set_up(run, &source, &checkout).await?.map(|fault| run.masked(&fault));
            findings.unmerged = unmerged;
            workspace
        }
    };
    if run.record.kind == RunKind::Review {
        findings.diff = under_review(run).await?;
    }
    save_users_work(run, &workspace.path).await?;
    Ok((workspace, findings))
}

async fn under_review(run: &Supervised) -> Result<Option<String>> {
    let card = run.read(|ctx| run.record.card.map(|id| ctx.card(id)).transpose())?;
    let worked_in = card.and_then(|card| card.state.workspace).filter(|workspace| workspace.repository.is_some());
    let Some(worked_in) = worked_in else { return Ok(None) };
    let diff = run.chore(move || diff(&worked_in, false, BRIEF_DIFF_BYTES)).await;
    Ok(Some(run.masked(&diff.unwrap_or_else(|refusal| refusal.to_string()))))
}

/// A folder that is used as it is. In a repository, its first base commit is kept from one attempt to the next.
fn plain(path: PathBuf, made: bool, earlier: Option<Workspace>) -> Result<Workspace> {
    make_folder(&path, made)?;
    // A reviewer, or a card that names it, may be the first to use a worktree that version 0.1 made.
    let branch = Checkout::discover(&path).and_then(|checkout| checkout.position().ok()?.1);
    Checkout::convert_linked(&path, branch.as_deref().filter(|branch| worktree::is_our_branch(branch)))?;
    let mut workspace = Workspace { path, made, ..Workspace::default() };
    if let Some(checkout) = Checkout::discover(&workspace.path).filter(|_| !made) {
        let (head, branch) = checkout.position()?;
        workspace.repository = Some(checkout.repository().to_owned());
        (workspace.bases, workspace.base_branch) = match earlier {
            Some(earlier) if earlier.repository == workspace.repository && !earlier.bases.is_empty() => {
                (earlier.bases, earlier.base_branch)
            }
            _ => (vec![head], branch),
        };
    }
    Ok(workspace)
}

fn make_folder(path: &Path, is_ours: bool) -> Result<()> {
    let made = if is_ours { home::make_private(path) } else { fs::create_dir_all(path) };
    made.map_err(|error| Code::Unavailable.because(format!("The folder {} cannot be made: {error}.", path.display())))
}

pub(super) fn repository(workspace: &Workspace) -> Result<Checkout> {
    let folder = workspace.repository.clone().unwrap_or_default();
    Checkout::open(&folder)
        .ok_or_else(|| Code::Unavailable.because(format!("The repository {} is gone. Restore it.", folder.display())))
}
