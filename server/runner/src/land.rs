//! A land run: merges a card's work aside, checks the result, and only then moves the base branch.

use std::{path::Path, sync::Arc};

use ekiden_adapters::git::{Aside, Checkout, Forward};
use ekiden_schemas::Code;

use super::{check, supervised::Supervised, workspace};
use crate::{
    Result,
    board::{
        claims,
        landing::{self, Landed},
        retention,
    },
    model::{Card, Workspace},
    runs::{ending::Cause, placement},
    text,
};

/// Times that the branch may move under a landing before it is left to a person.
const ATTEMPTS: usize = 5;

pub(super) async fn land(run: &Arc<Supervised>) -> Result<Cause> {
    let id = run.record.id;
    let card =
        run.write(|ctx| placement::begin(ctx, id, None).and_then(|_| claims::named_or_own(ctx, run.record.card)))?;
    let worked_in = card.state.workspace.clone().unwrap_or_default();
    let repository = workspace::repository(&worked_in)?;
    // One path for each card, so that the next attempt clears away what a killed one left.
    let aside = run.engine.home.workspaces().join(format!("{}-landing", card.id));
    let landed = attempt(run, &card, &worked_in, &repository, &aside).await;
    let landed = landed.unwrap_or_else(|refusal| Landed::Stuck(refusal.to_string()));

    // The worktree goes before the card is done, so that whoever sees it done finds the repository tidy.
    let has_landed = matches!(landed, Landed::At(_));
    let in_use = run.read(|ctx| retention::folders_in_use(ctx, &card.board))?;
    let tidy = run.chore(move || {
        repository.remove_aside(&aside)?;
        let own = worked_in.path.canonicalize().unwrap_or_else(|_| worked_in.path.clone());
        if !has_landed || !worked_in.made {
            Ok(None)
        } else if in_use.iter().any(|folder| folder.starts_with(&own)) {
            Ok(Some("Other work goes on in it. `ekiden kanban gc` removes it afterwards.".to_owned()))
        } else {
            workspace::remove_worktree(&worked_in, &card.spec.deliverables, false)
        }
    });
    let kept = tidy.await.unwrap_or_else(|refusal| Some(refusal.to_string()));
    run.write(|ctx| {
        let mut record = ctx.run(id)?;
        record.summary = kept.map(|why| format!("Only commits are landed, and the worktree stays. {why}"));
        landing::settle(ctx, &mut record, landed)
    })?;
    Ok(Cause::Succeeded)
}

async fn attempt(
    run: &Supervised,
    card: &Card,
    worked_in: &Workspace,
    repository: &Checkout,
    aside: &Path,
) -> Result<Landed> {
    let (branch, head) = worked_in.base_branch.clone().zip(worked_in.head.clone()).ok_or_else(|| {
        Code::Conflict
            .because("The card started from a detached HEAD, so there is no branch to land on. Merge it yourself.")
    })?;
    let (main, folder, commit) = (repository.root().to_owned(), worked_in.path.clone(), head.clone());
    run.chore(move || workspace::publish_commit(&main, &folder, &commit)).await?;
    // The check runs in the folder that it ran in at the gate, which may lie below the top of the checkout.
    let worked_at = worked_in.path.canonicalize().unwrap_or_default();
    let top = Checkout::discover(&worked_at);
    let subfolder = top.and_then(|top| worked_at.strip_prefix(top.root()).ok()).unwrap_or(Path::new(""));
    for _ in 0..ATTEMPTS {
        let message = format!("Merge {}: {}", card.id, text::headline(&card.title));
        let merge = (repository.clone(), aside.to_owned(), branch.clone(), head.clone());
        let (worktree, onto, merged) = match run
            .chore(move || Ok(merge.0.merge_aside(&merge.1, &merge.2, &merge.3, &message)?))
            .await?
        {
            Aside::Contained(tip) => return Ok(Landed::At(tip)),
            Aside::Merged { worktree, onto, merged } => (worktree, onto, merged),
            Aside::Conflicted { files, .. } => {
                return Ok(Landed::Refused(format!(
                    "It could not be landed, as it conflicts with {branch} in {}. Finish merging {branch} into your \
                     branch, keeping what both sides meant, and commit.",
                    text::list(files)
                )));
            }
        };
        let install_fault =
            if card.spec.verify.is_some() { workspace::set_up(run, repository, &worktree).await? } else { None };
        if let Err(fault) = check::verify(run, card.spec.verify.as_deref(), &worktree.root().join(subfolder)).await {
            return Ok(Landed::Refused(format!(
                "It could not be landed, as its check fails once it is merged with {branch}.\n{fault}{}",
                install_fault
                    .map(|fault| format!("\nIts dependencies were not installed. {fault}"))
                    .unwrap_or_default()
            )));
        }
        let forward = (repository.clone(), branch.clone(), merged.clone());
        match run.chore(move || Ok(forward.0.fast_forward(&forward.1, &onto, &forward.2)?)).await? {
            Forward::Done => return Ok(Landed::At(merged)),
            Forward::InTheWay(why) => return Ok(Landed::Stuck(why)),
            Forward::Moved => {}
        }
    }
    Ok(Landed::Stuck(format!("{branch} moved {ATTEMPTS} times while the merge was being checked.")))
}
