//! The done gate: which facts it needs of a card's files, and what it makes of them.
//!
//! A check run gathers the facts. Each rule here turns some into a fault, worded for the card's worker.

use ekiden_schemas::{
    Code, NextStep, PathPatterns, Refusal, RunId, TaskId,
    card::Requirement,
    event::Change,
    protocol::{
        CheckFacts, CheckoutFacts, Inspection, ParentWork, PullRequest, VerifyResult, WantedFacts, WeakenedTests,
        Workspace,
    },
    text,
};

use super::work;
use crate::{
    Result,
    model::{Caller, Card, CompletionNotes, GateRecord, Spec},
    rules::context::{Ctx, ReadCtx},
};

/// What a check must find out for this card. `parents` are those whose work its HEAD must have.
pub(crate) fn wanted_facts(ctx: &ReadCtx, card: &Card, by: &Caller, parents: Vec<ParentWork>) -> WantedFacts {
    let spec = &card.spec;
    WantedFacts {
        needs_git: needs_repository(spec),
        forbidden_files: spec.forbidden_files.clone(),
        conflict_markers: spec.land,
        parents,
        is_pushed: spec.require.contains(&Requirement::Push),
        pull_request: spec.require.contains(&Requirement::Pr),
        test_globs: ctx.config.test_globs(&card.board),
        tests_alone: spec.require.contains(&Requirement::Test),
        old_tests: rests_on_check(card, by),
    }
}

/// Whether nothing but its check vouches for work that `by` hands in.
fn rests_on_check(card: &Card, by: &Caller) -> bool {
    card.spec.checks().next().is_some() && card.reviewer().is_none() && !by.is_person()
}

/// Why a person must look at work that has passed: it may have done so by changing the check.
pub(super) fn doubt(card: &Card, by: &Caller, check: RunId, facts: &CheckFacts) -> Option<String> {
    let Inspection::Checkout(found) = &facts.inspection else { return None };
    if !rests_on_check(card, by) {
        return None;
    }
    if !found.changed_scripts.is_empty() {
        let files = text::list(&found.changed_scripts);
        return Some(format!(
            "It changes what its own check runs, in {files}. Approve it if that is still a true check."
        ));
    }
    let WeakenedTests { suspects, in_source_files } = &found.weakened_tests;
    let suspects = suspects.iter().flat_map(|(_, files)| files).filter(|_| facts.old_tests != VerifyResult::Passed);
    let files = text::list(suspects.chain(in_source_files));
    let failure = match facts.old_tests {
        VerifyResult::Failed(_) => {
            format!(" Its check fails with the earlier tests, as `ekiden kanban log {check}` shows.")
        }
        _ => String::new(),
    };
    let advice = "Approve it if that is intended, or request changes.";
    (!files.is_empty()).then(|| format!("It removes or switches off tests, in {files}.{failure} {advice}"))
}

/// Why a person must look at work before it is pushed: GitHub would run it at once, with the repository's secrets.
pub(super) fn workflow_doubt(ctx: &ReadCtx, card: &Card, by: &Caller, facts: &CheckFacts) -> Option<String> {
    let Inspection::Checkout(found) = &facts.inspection else { return None };
    let files = text::list(&found.changed_workflows);
    let is_pushed_unseen = ctx.config.lands_by_pull_request(&card.board) && !by.is_person();
    (is_pushed_unseen && !files.is_empty()).then(|| {
        format!(
            "It changes {files}, which GitHub runs with your secrets once it is pushed. Approve it if that is safe."
        )
    })
}

fn needs_repository(spec: &Spec) -> bool {
    !spec.forbidden_files.is_empty() || !spec.require.is_empty() || spec.land
}

/// Why a card fails its gate, given all that its check found. None if it passes.
pub(super) fn verdict(
    ctx: &ReadCtx,
    card: &Card,
    workspace: Option<&Workspace>,
    facts: &CheckFacts,
) -> Result<Option<String>> {
    if let Some(fault) = file_faults(ctx, card, workspace, &facts.inspection)? {
        return Ok(Some(fault));
    }
    let Some(verify) = card.spec.checks().next() else { return Ok(None) };
    Ok(match (&facts.verify, &facts.tests_alone) {
        (VerifyResult::Failed(failure), _) => Some(failure.clone()),
        (VerifyResult::NotRun, _) => Some(format!("`{verify}` was not run.")),
        _ if !card.spec.require.contains(&Requirement::Test) => None,
        (_, VerifyResult::Failed(_)) => None,
        (_, VerifyResult::Passed) => Some(format!(
            "`{verify}` passes with only your changes to test files, so they do not test your work. Add a test that \
             fails without it."
        )),
        (_, VerifyResult::NotRun) => {
            Some("Your tests could not be tried without the rest of your work, as the install failed there.".to_owned())
        }
    })
}

/// What is wrong with the files, one fault to a line. These come before `verify`, which is slow and may leave files
/// behind.
pub(crate) fn file_faults(
    ctx: &ReadCtx,
    card: &Card,
    workspace: Option<&Workspace>,
    inspection: &Inspection,
) -> Result<Option<String>> {
    let spec = &card.spec;
    // Such a card is checked only so that what it left can be told.
    if !card.checks_files() && !spec.land {
        return Ok(None);
    }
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
                .chain(nothing_to_land(ctx, card, facts)?)
                .chain(spec.require.iter().filter_map(|requirement| unmet(*requirement, facts)))
                .collect();
            (!faults.is_empty()).then(|| faults.join("\n"))
        }
    })
}

fn forbidden_changes(spec: &Spec, workspace: &Workspace, facts: &CheckoutFacts) -> Result<Option<String>> {
    let forbidden = PathPatterns::new(&spec.forbidden_files)?.also_from(&facts.folder);
    let changed: Vec<_> = facts.changed_files.iter().filter(|file| forbidden.matches(file)).collect();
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

/// A card may be there only to land its parents' work.
fn nothing_to_land(ctx: &ReadCtx, card: &Card, facts: &CheckoutFacts) -> Result<Option<String>> {
    let is_empty = card.spec.land
        && !facts.has_own_changes
        && (facts.has_own_work || !card.spec.require.contains(&Requirement::Commit));
    let has_nothing = is_empty
        && work::of_parents(ctx, card)?
            .iter()
            .all(|parent| parent.landed.is_some() || parent.work.bases.contains(&parent.work.head));
    Ok(has_nothing.then(|| {
        "There is nothing to land, as no commit of the card's own changes a file. Commit your work, or block the card to say why none is needed.".to_owned()
    }))
}

fn unmet(requirement: Requirement, facts: &CheckoutFacts) -> Option<String> {
    let fault = match (requirement, &facts.pull_request) {
        (Requirement::Commit, _) if !facts.has_own_work => {
            "There is no new commit of the card's own. Commit your work."
        }
        (Requirement::Test, _) if facts.changed_tests.is_empty() => {
            "No test file has changed. Commit a test that fails without your work, in a file that the board's `tests` match."
        }
        (Requirement::Push, _) if !facts.is_pushed => {
            "HEAD is on no remote branch. Push it. In a shallow or single-branch clone, run `git remote set-branches \
             --add REMOTE BRANCH` first."
        }
        (Requirement::Pr, _) if facts.branch.is_none() => {
            "HEAD is on no branch, so it can have no pull request. Switch to one."
        }
        (Requirement::Pr, PullRequest::NotFound) => "No pull request from the branch has HEAD. Push it, and open one.",
        (Requirement::Pr, PullRequest::Unknown(why)) => why,
        (Requirement::Commit | Requirement::Push | Requirement::Test, _) | (Requirement::Pr, PullRequest::Found) => {
            return None;
        }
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
