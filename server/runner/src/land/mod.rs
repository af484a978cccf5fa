//! A land run: merges a batch of cards in the trial folder, checks the result, and only then moves the target.

mod checking;
mod journal;
mod merging;
mod on_remote;

use std::{path::PathBuf, sync::Arc};

use ekiden_adapters::git::{Checkout, FastForward, Remote};
use ekiden_schemas::{
    Commit, RunId,
    protocol::{CardToLand, Found, LandTask, LandingFacts, LandingResult, MergeResult, Order, Report},
};

pub(crate) use self::journal::found_after_loss;
use self::merging::MergedBatch;
use crate::{
    Result, link,
    run::Run,
    workspace::{self, Finished, Removed, exchange, warm},
};

/// Times that the branch may move under a landing before it gives up.
const ATTEMPTS: u32 = 5;

struct Landing {
    run: Arc<Run>,
    target: String,
    repository: Checkout,
    /// None on the server's machine.
    remote: Option<Remote>,
    trial_folder: PathBuf,
}

pub(crate) async fn land(run: &Arc<Run>, task: &LandTask) -> Result<()> {
    journal::remove(&run.home, run.id);
    run.report(Report::Starting)?;
    let landing = Arc::new(Landing {
        run: run.clone(),
        target: task.target.clone(),
        repository: workspace::open_repository(&task.repository)?,
        remote: exchange::remote_of(run)?,
        trial_folder: warm::landing_folder(&run.home, &run.board, &task.repository),
    });
    let mut may_grow = true;
    let mut attempts = 0;
    let mut flaky_checks = Vec::new();
    let (batch, mut facts, remote_refs) = loop {
        let cards = landing.batch()?;
        let remote_refs = landing.catch_up().await?;
        let batch = landing.merge(cards).await?;
        let result = match landing.set_up(&batch).await {
            Err(refusal) => Some(LandingResult::Obstructed(refusal.to_string())),
            // Cards that came during the set-up would otherwise wait for a whole check, and then need one more.
            Ok(_)
                if std::mem::take(&mut may_grow)
                    && !batch.checks().is_empty()
                    && landing.batch()?.len() > batch.cards.len() =>
            {
                continue;
            }
            Ok(install_failure) => match landing.check(&batch, install_failure, &mut flaky_checks).await? {
                Some(failed) => Some(LandingResult::CheckFailed(failed)),
                None => landing.move_branch(&batch, &flaky_checks).await?,
            },
        };
        attempts += 1;
        if let Some(result) = result.or((attempts == ATTEMPTS).then_some(LandingResult::BranchKeptMoving { attempts }))
        {
            let facts = landing.facts(&batch, result, &flaky_checks);
            break (batch, facts, remote_refs);
        }
    };
    run.note_found(Found::Landing(Box::new(facts.clone())));
    if facts.result == LandingResult::Landed {
        // The worktrees go before the cards are done, so that whoever sees one done finds the repository tidy.
        let removals =
            batch.cards.iter().zip(&batch.results).map(|(card, result)| landing.remove_worktree(card, result));
        for (merge, not_removed) in facts.merges.iter_mut().zip(futures_util::future::join_all(removals).await) {
            merge.not_removed = not_removed;
        }
        run.note_found(Found::Landing(Box::new(facts)));
        if let Some(refs) = &remote_refs {
            landing.delete_card_refs(&batch, refs).await;
        }
    }
    Ok(())
}

/// Keeps the trial folder for the next landing, unless this one was called off before it found anything. One whose
/// teardown a kill has skipped stays too.
pub(crate) fn leave_trial_folder(run: &Run, task: &LandTask, found: Option<&Found>) {
    let folder = warm::landing_folder(&run.home, &run.board, &task.repository);
    let left = match Checkout::open(&folder) {
        Some(trial) if found.is_some() || trial.owed_teardown().is_some() => trial.release_trial(),
        _ => Checkout::remove_trial(&folder),
    };
    if let Err(error) = left {
        tracing::warn!(%error, "the trial folder is left for gc");
    }
}

impl Landing {
    fn batch(&self) -> Result<Vec<CardToLand>> {
        match self.run.link.report(Report::Merging)? {
            Order::Batch(cards) => Ok(cards),
            other => Err(link::unexpected(&other)),
        }
    }

    fn facts(&self, batch: &MergedBatch, result: LandingResult, flaky_checks: &[String]) -> LandingFacts {
        LandingFacts {
            target: self.target.clone(),
            tip: Some(batch.tip.clone()),
            merges: batch.merge_facts(),
            result,
            flaky_checks: flaky_checks.to_vec(),
        }
    }

    /// None if the batch must be merged again, as the branch has moved or one of its cards has been called off.
    async fn move_branch(
        self: &Arc<Self>,
        batch: &MergedBatch,
        flaky_checks: &[String],
    ) -> Result<Option<LandingResult>> {
        if batch.head == batch.tip {
            return Ok(Some(LandingResult::Landed));
        }
        let runs: Vec<RunId> = batch.merged_cards().map(|card| card.run).collect();
        if self.run.link.report(Report::MovingBranch(runs))? != Order::GoOn {
            return Ok(None);
        }
        let landed = self.facts(batch, LandingResult::Landed, flaky_checks);
        let tip = batch.tip.clone();
        let head = batch.head.clone();
        let moved = self.blocking(move |landing| landing.move_and_note(&tip, &head, landed)).await;
        Ok(match moved {
            Ok(FastForward::Done) => Some(LandingResult::Landed),
            Ok(FastForward::Moved) => None,
            Ok(FastForward::InTheWay(why)) => Some(LandingResult::Obstructed(why)),
            Err(refusal) => Some(LandingResult::Obstructed(refusal.to_string())),
        })
    }

    /// No stop parts the move from its note, since blocking work is finished first. After a kill, the journal tells.
    fn move_and_note(&self, tip: &Commit, head: &Commit, landed: LandingFacts) -> Result<FastForward> {
        if let Some(remote) = &self.remote {
            return self.push_and_note(remote, tip, head, landed);
        }
        journal::write(&self.run.home, self.run.id, self.repository.root(), head, &landed)?;
        let outcome = self.repository.fast_forward(&self.target, tip, head)?;
        if outcome == FastForward::Done {
            self.run.note_found(Found::Landing(Box::new(landed)));
        }
        Ok(outcome)
    }

    /// Removes a landed card's worktree if it has one, or says why that stays.
    async fn remove_worktree(self: &Arc<Self>, card: &CardToLand, result: &MergeResult) -> Option<String> {
        let has_landed = matches!(result, MergeResult::Merged(_) | MergeResult::AlreadyThere(_));
        let worktree = card.worktree.clone().filter(|_| has_landed)?;
        let deliverables = card.deliverables.clone();
        let id = card.run;
        let remove = move |Self { run, .. }: &Self| {
            if let Order::Deny { reason } = run.link.report(Report::RemovingWorktree(id))? {
                return Ok(Removed::No(reason));
            }
            let finished = Finished { worktree: &worktree, deliverables: &deliverables, has_landed };
            finished.put_away(&run.home, &run.board, Some(id))
        };
        match self.blocking(remove).await {
            Ok(Removed::Merged { .. }) => None,
            Ok(Removed::No(why)) => Some(why),
            Err(refusal) => Some(refusal.to_string()),
        }
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let landing = self.clone();
        self.run.blocking(move || work(&landing)).await
    }
}
