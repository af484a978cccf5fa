//! The done gate: which facts it needs of a card's files, and what it makes of them.
//!
//! A check run gathers the facts. Each rule here turns some into a fault, worded for the card's worker.

use std::path::Path;

use ekiden_schemas::{
    Code, NextStep, Refusal, TaskId,
    card::Requirement,
    event::Change,
    protocol::{CheckFacts, CheckoutFacts, Inspection, ParentWork, PullRequest, VerifyResult, WantedFacts, Workspace},
    text,
};

use crate::{
    Result,
    model::{Card, CompletionNotes, GateRecord, Spec},
    rules::{common::globs, context::Ctx},
};

/// What a check must find out for this card. `parents` are the commits that its landing would bring along.
pub(crate) fn wanted_facts(spec: &Spec, parents: Vec<ParentWork>) -> WantedFacts {
    WantedFacts {
        state: needs_repository(spec),
        changed_files: !spec.forbidden_files.is_empty(),
        conflict_markers: spec.land,
        parents,
        is_pushed: spec.require.contains(&Requirement::Push),
        pull_request: spec.require.contains(&Requirement::Pr),
    }
}

fn needs_repository(spec: &Spec) -> bool {
    !spec.forbidden_files.is_empty() || !spec.require.is_empty() || spec.land
}

/// Why a card fails its gate, given all that its check found. None if it passes.
pub fn verdict(spec: &Spec, workspace: Option<&Workspace>, facts: &CheckFacts) -> Result<Option<String>> {
    if let Some(fault) = file_faults(spec, workspace, &facts.inspection)? {
        return Ok(Some(fault));
    }
    Ok(match (&facts.verify, &spec.verify) {
        (VerifyResult::Failed(failure), _) => Some(failure.clone()),
        (VerifyResult::NotRun, Some(verify)) => Some(format!("`{verify}` was not run.")),
        (VerifyResult::Passed, _) | (VerifyResult::NotRun, None) => None,
    })
}

/// What is wrong with the files, one fault to a line. These come before `verify`, which is slow and may leave files
/// behind.
pub(crate) fn file_faults(
    spec: &Spec,
    workspace: Option<&Workspace>,
    inspection: &Inspection,
) -> Result<Option<String>> {
    let Some(workspace) = workspace else {
        return Ok(Some(
            "There is no folder to check. Complete the card from the folder that holds its work.".to_owned(),
        ));
    };
    let folder = workspace.path().display();
    Ok(match inspection {
        Inspection::NoFolder => {
            Some(format!("The workspace {folder} is gone. Block the card, so that it is started afresh."))
        }
        Inspection::Failed(why) => Some(why.clone()),
        Inspection::Folder => needs_repository(spec).then(|| {
            format!("`forbidden_files`, `require` and `land` need a git repository, and {folder} is in none.")
        }),
        Inspection::Checkout(facts) => {
            let faults: Vec<_> = forbidden_changes(spec, workspace, facts)?
                .into_iter()
                .chain(uncommitted_files(spec, workspace, facts))
                .chain(unfinished_merges(facts))
                .chain(spec.require.iter().filter_map(|requirement| unmet(*requirement, workspace, facts)))
                .collect();
            (!faults.is_empty()).then(|| faults.join("\n"))
        }
    })
}

fn forbidden_changes(spec: &Spec, workspace: &Workspace, facts: &CheckoutFacts) -> Result<Option<String>> {
    let forbidden = globs::compile(&spec.forbidden_files)?;
    // In a folder below the top of the checkout, a glob may start at either.
    let is_forbidden = |file: &&String| {
        forbidden.is_match(file)
            || Path::new(file).strip_prefix(&facts.folder).is_ok_and(|file| forbidden.is_match(file))
    };
    let changed: Vec<_> = facts.changed_files.iter().filter(is_forbidden).collect();
    Ok((!changed.is_empty()).then(|| {
        format!(
            "These files must not change: {}. Undo your changes to them.{}",
            text::list(changed),
            spare_the_user(workspace)
        )
    }))
}

fn uncommitted_files(spec: &Spec, workspace: &Workspace, facts: &CheckoutFacts) -> Option<String> {
    let needs_commits = spec.land || !spec.require.is_empty();
    (needs_commits && !facts.uncommitted_files.is_empty()).then(|| {
        let files = text::list(&facts.uncommitted_files);
        format!("These files are not committed: {files}. Commit or remove what you made.{}", spare_the_user(workspace))
    })
}

/// The user may have been at work in a folder that ekiden did not make.
fn spare_the_user(workspace: &Workspace) -> &'static str {
    if workspace.is_ours() { "" } else { " Leave alone any change that is not yours, and block the card to say so." }
}

fn unfinished_merges(facts: &CheckoutFacts) -> Vec<String> {
    let missing = |commit| format!("HEAD lacks the work of a parent card. Run `git merge {commit}`.");
    let mut faults: Vec<_> = facts.missing_parents.iter().map(missing).collect();
    if !facts.files_with_conflict_markers.is_empty() {
        let files = text::list(&facts.files_with_conflict_markers);
        faults.push(format!("These files still have conflict markers: {files}. Resolve them."));
    }
    faults
}

fn unmet(requirement: Requirement, workspace: &Workspace, facts: &CheckoutFacts) -> Option<String> {
    let is_base = workspace.git().is_some_and(|git| git.bases.contains(&facts.head));
    let fault = match (requirement, &facts.pull_request) {
        (Requirement::Commit, _) if facts.head.is_none() || is_base => "There is no new commit. Commit your work.",
        (Requirement::Push, _) if !facts.is_pushed => {
            "HEAD is on no remote branch. Push it. In a shallow or single-branch clone, run `git remote set-branches \
             --add REMOTE BRANCH` first."
        }
        (Requirement::Pr, _) if facts.branch.is_none() => {
            "HEAD is on no branch, so it can have no pull request. Switch to one."
        }
        (Requirement::Pr, PullRequest::NotFound) => "No pull request from the branch has HEAD. Push it, and open one.",
        (Requirement::Pr, PullRequest::Unknown(why)) => why,
        (Requirement::Commit | Requirement::Push, _) | (Requirement::Pr, PullRequest::Found) => return None,
    };
    Some(fault.to_owned())
}

/// What is missing, unless each acceptance item has evidence.
pub(super) fn lacks_evidence(card: &Card, notes: &CompletionNotes) -> Option<String> {
    let evidence = notes.evidence.as_deref().unwrap_or_default();
    let has_none = |index: &usize| evidence.get(*index).is_none_or(|evidence| evidence.trim().is_empty());
    let item = |index: usize| format!("{}. {}", index + 1, text::headline(&card.spec.acceptance[index]));
    let lacking: Vec<_> = (0..card.spec.acceptance.len()).filter(has_none).map(item).collect();
    (!lacking.is_empty()).then(|| {
        format!(
            "`evidence` needs one string for each acceptance item, in order. There is none for: {}",
            text::list(lacking)
        )
    })
}

pub(super) fn record_failure(ctx: &Ctx, card: &mut Card, fault: &str) -> Result<Refusal> {
    card.state.gate = Some(GateRecord { passed: false, detail: fault.to_owned(), checked_at: ctx.now });
    ctx.tx.save_card(card)?;
    ctx.log_card(card, &Change::GateFailed { reason: text::headline(fault) })?;
    Ok(refusal(card.id, fault))
}

pub(super) fn refusal(card: TaskId, fault: &str) -> Refusal {
    Code::GateFailed
        .because(format!("{card} is not done, and stays open."))
        .next(NextStep::new(
            "Fix this and call kanban_complete again, or kanban_block if you cannot.",
            "Fix this and run `ekiden kanban complete` again, or `ekiden kanban block` if you cannot.",
        ))
        .quoting(fault)
}
