//! A land run: merges a card's work in a folder of its own, checks the result, and only then moves the base branch.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use ekiden_adapters::git::{Checkout, FastForward, TrialMerge};
use ekiden_schemas::{
    Commit,
    protocol::{Found, LandTask, LandingFacts, LandingResult, Report, VerifyResult},
};

use crate::{
    Result, command,
    run::Run,
    workspace::{self, Removal},
};
use ekiden_schemas::protocol::Order;

/// Times that the branch may move under a landing before it gives up.
const ATTEMPTS: u32 = 5;

struct Landing {
    run: Arc<Run>,
    task: LandTask,
    repository: Checkout,
    /// One path for each card, so that the next attempt clears away what a killed one left.
    trial_folder: PathBuf,
}

pub(crate) async fn land(run: &Arc<Run>, task: &LandTask) -> Result<()> {
    run.report(Report::Starting)?;
    let landing = Arc::new(Landing {
        run: run.clone(),
        task: task.clone(),
        repository: workspace::open_repository(&task.repository)?,
        trial_folder: run.home.workspaces().join(format!("{}-landing", task.card)),
    });
    let result =
        landing.merge_and_move().await.unwrap_or_else(|refusal| LandingResult::Obstructed(refusal.to_string()));
    landing.note(result.clone(), None);

    // The worktree goes before the card is done, so that whoever sees it done finds the repository tidy.
    let has_landed = matches!(result, LandingResult::Landed(_));
    let not_removed = landing.blocking(move |landing| {
        landing.repository.remove_trial_merge(&landing.trial_folder)?;
        if has_landed { landing.remove_worktree() } else { Ok(None) }
    });
    landing.note(result, not_removed.await.unwrap_or_else(|refusal| Some(refusal.to_string())));
    Ok(())
}

impl Landing {
    async fn merge_and_move(self: &Arc<Self>) -> Result<LandingResult> {
        self.blocking(|Self { task, .. }| {
            workspace::publish_commit(&task.repository, task.workspace.path(), &task.commit)
        })
        .await?;
        for _ in 0..ATTEMPTS {
            let merge = self.blocking(|Self { task, repository, trial_folder, .. }| {
                Ok(repository.trial_merge(trial_folder, &task.branch, &task.commit, &task.merge_message)?)
            });
            let (worktree, onto, merged) = match merge.await? {
                TrialMerge::AlreadyMerged(tip) => return Ok(LandingResult::Landed(tip)),
                TrialMerge::Conflicted { files, .. } => return Ok(LandingResult::Conflicted { files }),
                TrialMerge::Merged { worktree, onto, merged } => (worktree, onto, merged),
            };
            if let Some(failed) = self.verify(&worktree).await? {
                return Ok(failed);
            }
            if let Some(result) = self.blocking(move |landing| landing.move_branch(&onto, merged)).await? {
                return Ok(result);
            }
        }
        Ok(LandingResult::BranchKeptMoving { attempts: ATTEMPTS })
    }

    /// None if the merged tree passes the card's check.
    async fn verify(&self, merged: &Checkout) -> Result<Option<LandingResult>> {
        let Some(line) = self.task.verify.as_deref() else { return Ok(None) };
        let install_failure = workspace::set_up(&self.run, &self.repository, merged, Some(line)).await?;
        // The check runs in the folder that it ran in at the gate, which may lie below the top of the checkout.
        let worked_at = self.task.workspace.path().canonicalize().unwrap_or_default();
        let top = Checkout::discover(&worked_at);
        let subfolder = top.and_then(|top| worked_at.strip_prefix(top.root()).ok()).unwrap_or(Path::new(""));
        Ok(match command::verify(&self.run, Some(line), &merged.root().join(subfolder)).await {
            VerifyResult::Failed(failure) => Some(LandingResult::VerifyFailed { failure, install_failure }),
            VerifyResult::Passed | VerifyResult::NotRun => None,
        })
    }

    /// None if the branch is no longer at `onto`. A move is noted in the same blocking step, which no stop can part.
    fn move_branch(&self, onto: &Commit, merged: Commit) -> Result<Option<LandingResult>> {
        let result = match self.repository.fast_forward(&self.task.branch, onto, &merged)? {
            FastForward::Done => LandingResult::Landed(merged),
            FastForward::InTheWay(why) => LandingResult::Obstructed(why),
            FastForward::Moved => return Ok(None),
        };
        self.note(result.clone(), None);
        Ok(Some(result))
    }

    /// Removes the card's worktree if it has one, or says why that stays.
    fn remove_worktree(&self) -> Result<Option<String>> {
        let Some(worktree) = self.task.workspace.worktree() else { return Ok(None) };
        match self.run.link.report(Report::RemovingWorktree)? {
            Order::Deny { reason } => Ok(Some(reason)),
            _ => workspace::remove_worktree(worktree, &self.task.deliverables, Removal::ForReal),
        }
    }

    fn note(&self, result: LandingResult, not_removed: Option<String>) {
        self.run.note_found(Found::Landing(LandingFacts { result, not_removed }));
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let landing = self.clone();
        self.run.blocking(move || work(&landing)).await
    }
}
