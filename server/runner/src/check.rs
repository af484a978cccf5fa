//! A check run: finds out whether a card's files pass its gate.

use std::{path::Path, sync::Arc};

use ekiden_adapters::{
    git::{Checkout, State},
    github,
};
use ekiden_schemas::{
    Code,
    card::{Requirement, Spec},
};

use super::{supervised::Supervised, workspace};
use crate::{
    Result,
    board::{claims, gate},
    model::{Job, Workspace},
    runs::{
        confined,
        ending::Cause,
        placement::{self, HandedIn},
    },
    text,
};

pub(super) async fn check(run: &Arc<Supervised>) -> Result<Cause> {
    let id = run.record.id;
    let (job, parents, card) = run.write(|ctx| {
        placement::begin(ctx, id, None)?;
        let card = claims::named_or_own(ctx, run.record.card)?;
        let parents = if card.spec.land { placement::unlanded_parents(ctx, card.id)? } else { Vec::new() };
        Ok((ctx.tx.job(id)?, parents, card))
    })?;
    let Some(Job::Check(claimed)) = job else { return Err(Code::Internal.because("The check has nothing to check.")) };
    let fault = match claimed.workspace.clone() {
        Some(workspace) => faults(run, workspace, card.spec, parents).await.err(),
        None => Some("There is no folder to check. Complete the card from the folder that holds its work.".to_owned()),
    };
    run.transcribe(&format!(
        "\n[ekiden] {}\n",
        fault.as_deref().map_or("The gate is passed.".to_owned(), text::headline)
    ));
    run.write(|ctx| gate::settle(ctx, &mut ctx.run(id)?, *claimed, fault.as_deref()))?;
    Ok(Cause::Succeeded)
}

/// Git comes first: it is quick, and `verify` may leave files behind.
async fn faults(run: &Supervised, workspace: Workspace, spec: Spec, parents: Vec<HandedIn>) -> Result<(), String> {
    let (folder, verify) = (workspace.path.clone(), spec.verify.clone());
    if !folder.is_dir() {
        return Err(format!(
            "The workspace {} is gone. Block the card, so that it is started afresh.",
            folder.display()
        ));
    }
    let is_confined = run.read(|ctx| confined::holds_code(ctx, &folder)).map_err(|refusal| refusal.to_string())?;
    let found = run
        .chore(move || git_faults(&workspace, &spec, parents, is_confined))
        .await
        .map_err(|refusal| refusal.to_string())?;
    if !found.is_empty() {
        return Err(found.join("\n"));
    }
    self::verify(run, verify.as_deref(), &folder).await
}

pub(super) async fn verify(run: &Supervised, line: Option<&str>, folder: &Path) -> Result<(), String> {
    match line {
        Some(line) => run.run_command(shlex::split(line).unwrap_or_default(), folder).await,
        None => Ok(()),
    }
}

fn git_faults(workspace: &Workspace, spec: &Spec, parents: Vec<HandedIn>, is_confined: bool) -> Result<Vec<String>> {
    workspace::publish(&workspace.path)?;
    if spec.forbidden_files.is_empty() && spec.require.is_empty() && !spec.land {
        return Ok(Vec::new());
    }
    let Some(checkout) = Checkout::discover(&workspace.path) else {
        let folder = workspace.path.display();
        return Ok(vec![format!(
            "`forbidden_files`, `require` and `land` need a git repository, and {folder} is in none."
        )]);
    };
    let (state, mut faults) = (checkout.state()?, Vec::new());

    let changed = forbidden_changes(&checkout, &state, workspace, &spec.forbidden_files)?;
    let fault = |what: &str, files: &[String], remedy: &str| {
        // The user may have been at work in a folder that ekiden did not make.
        let care = " Leave alone any change that is not yours, and block the card to say so.";
        format!("These files {what}: {}. {remedy}{}", text::list(files), if workspace.made { "" } else { care })
    };
    if !changed.is_empty() {
        faults.push(fault("must not change", &changed, "Undo your changes to them."));
    }
    if (spec.land || !spec.require.is_empty()) && !state.dirty.is_empty() {
        faults.push(fault("are not committed", &state.dirty, "Commit or remove what you made."));
    }
    if spec.land {
        faults.extend(merge_faults(&checkout, &state, workspace, parents)?);
    }
    let is_pushed =
        || if is_confined && checkout.is_clone() { checkout.is_surely_pushed() } else { checkout.is_pushed() };
    for requirement in &spec.require {
        let fault = match (requirement, &state.branch) {
            (Requirement::Commit, _) if state.head.is_none() || workspace.bases.contains(&state.head) => {
                "There is no new commit. Commit your work."
            }
            (Requirement::Push, _) if !is_pushed()? => {
                "HEAD is on no remote branch. Push it. In a shallow or single-branch clone, run `git remote \
                 set-branches --add REMOTE BRANCH` first."
            }
            (Requirement::Pr, None) => "HEAD is on no branch, so it can have no pull request. Switch to one.",
            (Requirement::Pr, Some(branch)) => match github::has_pull_request(&checkout, branch, state.head.as_ref()) {
                Ok(true) => continue,
                Ok(false) => "No pull request from the branch has HEAD. Push it, and open one.",
                Err(error) => &error.to_string(),
            },
            _ => continue,
        };
        faults.push(fault.to_owned());
    }
    Ok(faults)
}

/// What is unfinished of the merges that a card has to land with.
fn merge_faults(
    checkout: &Checkout,
    state: &State,
    workspace: &Workspace,
    parents: Vec<HandedIn>,
) -> Result<Vec<String>> {
    let base = workspace.base_branch.as_deref().map(|branch| checkout.tip(branch)).transpose()?.flatten();
    let mut faults = Vec::new();
    for commit in &workspace::published_in(checkout.repository(), parents)? {
        let holders = state.head.iter().chain(&base).map(|tip| checkout.contains(tip, commit));
        if !holders.collect::<Result<Vec<_>, _>>()?.contains(&true) {
            faults.push(format!("HEAD lacks the work of a parent card. Run `git merge {commit}`."));
        }
    }
    let marked = checkout.marked_by(&workspace.bases.iter().skip(1).flatten().collect::<Vec<_>>())?;
    if !marked.is_empty() {
        faults.push(format!("These files still have conflict markers: {}. Resolve them.", text::list(marked)));
    }
    Ok(faults)
}

/// The forbidden files that match none of the workspace's bases.
fn forbidden_changes(
    checkout: &Checkout,
    state: &State,
    workspace: &Workspace,
    globs: &[String],
) -> Result<Vec<String>> {
    if globs.is_empty() {
        return Ok(Vec::new());
    }
    // A card that got its gate elsewhere and was never claimed has no base, so only what is uncommitted counts.
    let (first, later) = workspace.bases.split_first().unwrap_or((&state.head, &[]));
    let (forbidden, mut changed) = (gate::globs(globs)?, checkout.changed_since(first.as_ref())?);
    // In a folder below the top of the checkout, a glob may start at either.
    let folder = workspace.path.canonicalize().unwrap_or_default();
    let below = folder.strip_prefix(checkout.root()).unwrap_or(Path::new(""));
    let matches_below = |file: &String| Path::new(file).strip_prefix(below).is_ok_and(|file| forbidden.is_match(file));
    changed.retain(|file| forbidden.is_match(file) || matches_below(file));
    if changed.is_empty() {
        return Ok(changed);
    }
    // A worker may merge the base branch into its own worktree by itself.
    let base_branch =
        workspace.base_branch.as_deref().filter(|_| workspace.made && state.branch != workspace.base_branch);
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
