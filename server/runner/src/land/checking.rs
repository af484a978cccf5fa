//! Checks a merged batch. When a check fails, it gathers what tells a flake and a red target from a bad card.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use ekiden_adapters::git::Checkout;
use ekiden_schemas::{Commit, protocol::FailedCheck, text};

use super::{Landing, merging::MergedBatch};
use crate::{
    Result, command,
    workspace::{self, Purpose},
};

/// A command line, and where it is run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Check<'a> {
    line: &'a str,
    subfolder: &'a Path,
}

impl Landing {
    /// The batch's distinct checks, less those that have passed on the same tree.
    fn due_checks<'a>(&self, batch: &'a MergedBatch) -> Result<Vec<Check<'a>>> {
        let checks = batch.checks().into_iter().map(|(line, subfolder)| Check { line, subfolder });
        let mut due = Vec::new();
        for check in checks.collect::<BTreeSet<_>>() {
            if batch.trial.remembered_verdict(&self.key(&batch.tree, check))? != Some(true) {
                due.push(check);
            }
        }
        Ok(due)
    }

    /// Stands for all that a verdict depends on.
    fn key(&self, tree: &str, check: Check) -> String {
        let board = self.run.board_config().map(|board| (&board.setup, &board.env));
        text::digest(serde_json::json!([tree, check.line, check.subfolder, board]).to_string())
    }

    /// Gives why the usual install failed.
    pub(super) async fn set_up(&self, batch: &MergedBatch) -> Result<Option<String>> {
        self.set_up_for(&batch.trial, &self.due_checks(batch)?).await
    }

    async fn set_up_for(&self, trial: &Checkout, checks: &[Check<'_>]) -> Result<Option<String>> {
        if checks.is_empty() {
            return Ok(None);
        }
        let subfolders: BTreeSet<PathBuf> = checks.iter().map(|check| check.subfolder.to_owned()).collect();
        let lines: Vec<_> = checks.iter().map(|check| check.line).collect();
        let purpose = Purpose { subfolders: &Vec::from_iter(subfolders), check: Some(&lines.join("\n")) };
        workspace::set_up(&self.run, &self.repository, trial, purpose).await
    }

    /// None if every check passes, at its first try or its second.
    pub(super) async fn check(
        self: &Arc<Self>,
        batch: &MergedBatch,
        install_failure: Option<String>,
        flaky_checks: &mut Vec<String>,
    ) -> Result<Option<FailedCheck>> {
        for check in self.due_checks(batch)? {
            let folder = batch.trial.root().join(check.subfolder);
            if command::run_check(&self.run, check.line, &folder).await.is_err() {
                if let Err(failure) = command::run_check(&self.run, check.line, &folder).await {
                    let failed =
                        FailedCheck { line: check.line.to_owned(), failure, install_failure, ..FailedCheck::default() };
                    return self.try_without_the_card(batch, check, failed).await.map(Some);
                }
                flaky_checks.push(check.line.to_owned());
            }
            batch.trial.remember_verdict(&self.key(&batch.tree, check), true)?;
        }
        Ok(None)
    }

    async fn try_without_the_card(
        self: &Arc<Self>,
        batch: &MergedBatch,
        check: Check<'_>,
        mut failed: FailedCheck,
    ) -> Result<FailedCheck> {
        let [card] = batch.merged_cards().collect::<Vec<_>>()[..] else { return Ok(failed) };
        let work = card.work.clone();
        let base = self.blocking(move |landing| Ok(landing.repository.own_commits(&work)?.bases.pop())).await?;
        failed.passes_on_tip = self.passes_on(&batch.tip, check).await?;
        if let Some(base) = base.filter(|_| failed.passes_on_tip == Some(false)) {
            failed.passes_on_base = self.passes_on(&base, check).await?;
        }
        Ok(failed)
    }

    /// None if the set-up fails there. A failure is remembered and a pass is not trusted, since it is what blames a card.
    async fn passes_on(self: &Arc<Self>, commit: &Commit, check: Check<'_>) -> Result<Option<bool>> {
        workspace::tear_down_all(&self.run).await;
        self.run.transcribe(&format!("[ekiden] Now without the card, on {}.\n", commit.short()));
        let commit = commit.clone();
        let open = move |landing: &Self| {
            let trial = landing.repository.open_trial(&landing.trial_folder, &commit)?;
            Ok((trial.seal_trial()?, trial))
        };
        let (tree, trial) = self.blocking(open).await?;
        let key = self.key(&tree, check);
        if trial.remembered_verdict(&key)? == Some(false) {
            return Ok(Some(false));
        }
        if self.set_up_for(&trial, &[check]).await.is_err() {
            return Ok(None);
        }
        let folder = trial.root().join(check.subfolder);
        let try_once = || async { command::run_check(&self.run, check.line, &folder).await.is_ok() };
        let passes = try_once().await || try_once().await;
        trial.remember_verdict(&key, passes)?;
        Ok(Some(passes))
    }
}
