//! A check run: gathers the facts that a card's gate wants of its files.

use std::path::Path;

use ekiden_adapters::{
    git::{Checkout, State},
    github,
};
use ekiden_schemas::{
    Commit,
    protocol::{
        CheckFacts, CheckTask, CheckoutFacts, ConfinedCode, Found, GitState, Inspection, ParentWork, PullRequest,
        Report, VerifyResult, Workspace,
    },
};

use crate::{Result, command, run::Run, workspace};
use ekiden_schemas::protocol::Order;

pub(crate) async fn check(run: &Run, task: &CheckTask) -> Result<()> {
    run.report(Report::Starting)?;
    let inspect = {
        let task = task.clone();
        let confined_code = run.confined_code.clone();
        move || inspect(&task, &confined_code)
    };
    let inspection = run.blocking(inspect).await.unwrap_or_else(|refusal| Inspection::Failed(refusal.to_string()));
    let verify = match (run.link.report(Report::Inspected(inspection.clone()))?, &task.workspace) {
        (Order::GoOn, Some(workspace)) => command::verify(run, task.verify.as_deref(), workspace.path()).await,
        (order, _) => {
            if let Order::Stop { reason: Some(reason) } = order {
                run.transcribe(&format!("[ekiden] {reason}\n"));
            }
            VerifyResult::NotRun
        }
    };
    run.note_found(Found::Check(CheckFacts { inspection, verify }));
    Ok(())
}

fn inspect(task: &CheckTask, confined_code: &ConfinedCode) -> Result<Inspection> {
    let Some(workspace) = task.workspace.as_ref().filter(|workspace| workspace.path().is_dir()) else {
        return Ok(Inspection::NoFolder);
    };
    workspace::publish(workspace.path())?;
    let wanted = &task.wanted;
    let Some(checkout) = Checkout::discover(workspace.path()).filter(|_| wanted.state) else {
        return Ok(Inspection::Folder);
    };
    let state = checkout.state()?;
    let git = workspace.git().cloned().unwrap_or_default();

    let folder = workspace.path().canonicalize().unwrap_or_default();
    let mut facts = CheckoutFacts {
        folder: folder.strip_prefix(checkout.root()).map(Path::to_owned).unwrap_or_default(),
        missing_parents: missing_parents(&checkout, &state, &git, &wanted.parents)?,
        ..CheckoutFacts::default()
    };
    if wanted.changed_files {
        facts.changed_files = changed_files(&checkout, &state, workspace, &git)?;
    }
    if wanted.conflict_markers {
        let merged_in: Vec<_> = git.bases.iter().skip(1).flatten().collect();
        facts.files_with_conflict_markers = checkout.files_with_conflict_markers(&merged_in)?;
    }
    if wanted.is_pushed {
        // A confined agent could have written the remote-tracking branches of its own worktree.
        let is_distrusted = confined_code.is_in_workspace && checkout.is_clone();
        facts.is_pushed = if is_distrusted { checkout.is_surely_pushed()? } else { checkout.is_pushed()? };
    }
    if let Some(branch) = state.branch.as_ref().filter(|_| wanted.pull_request) {
        facts.pull_request = match github::has_pull_request(&checkout, branch, state.head.as_ref()) {
            Ok(true) => PullRequest::Found,
            Ok(false) => PullRequest::NotFound,
            Err(error) => PullRequest::Unknown(error.to_string()),
        };
    }
    Ok(Inspection::Checkout(CheckoutFacts {
        head: state.head,
        branch: state.branch,
        uncommitted_files: state.dirty,
        ..facts
    }))
}

fn missing_parents(checkout: &Checkout, state: &State, git: &GitState, parents: &[ParentWork]) -> Result<Vec<Commit>> {
    if parents.is_empty() {
        return Ok(Vec::new());
    }
    let base = git.base_branch.as_deref().map(|branch| checkout.tip(branch)).transpose()?.flatten();
    let mut missing = Vec::new();
    for commit in workspace::published_in(checkout.repository(), parents)? {
        let holders = state.head.iter().chain(&base).map(|tip| checkout.contains(tip, &commit));
        if !holders.collect::<Result<Vec<_>, _>>()?.contains(&true) {
            missing.push(commit);
        }
    }
    Ok(missing)
}

/// The files that match none of the workspace's bases.
fn changed_files(checkout: &Checkout, state: &State, workspace: &Workspace, git: &GitState) -> Result<Vec<String>> {
    // A card that got its gate elsewhere and was never claimed has no base, so only what is uncommitted counts.
    let (first, later) = git.bases.split_first().unwrap_or((&state.head, &[]));
    let mut changed = checkout.changed_since(first.as_ref())?;
    if changed.is_empty() {
        return Ok(changed);
    }
    // A worker may merge the base branch into its own worktree by itself.
    let base_branch = git.base_branch.as_deref().filter(|_| workspace.is_ours() && state.branch != git.base_branch);
    let mut caught_up = base_branch.map(|branch| checkout.merge_base(branch)).transpose()?.flatten();
    // An older commit is no base: going back to it would undo a parent's work.
    if let Some((first, commit)) = first.as_ref().zip(caught_up.as_ref())
        && checkout.contains(first, commit)?
    {
        caught_up = None;
    }
    for base in later.iter().flatten().chain(&caught_up) {
        let differing = checkout.changed_since(Some(base))?;
        changed.retain(|file| differing.binary_search(file).is_ok());
    }
    Ok(changed)
}
