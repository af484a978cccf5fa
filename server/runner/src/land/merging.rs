//! Merges a batch of cards onto the target's tip, in the trial folder.

use std::{path::Path, sync::Arc};

use ekiden_adapters::git::{self, Added, Checkout};
use ekiden_schemas::{
    Commit, TaskId,
    config::LandingStyle,
    protocol::{CardToLand, MergeFacts, MergeResult, MergedWork, ParentWork, Work},
};

use super::Landing;
use crate::{Result, workspace};

pub(super) struct MergedBatch {
    pub(super) cards: Vec<CardToLand>,
    /// One for each card.
    pub(super) results: Vec<MergeResult>,
    pub(super) trial: Checkout,
    pub(super) tip: Commit,
    /// The tip with every card that could be merged, and its tree.
    pub(super) head: Commit,
    pub(super) tree: String,
}

impl MergedBatch {
    pub(super) fn merged_cards(&self) -> impl Iterator<Item = &CardToLand> {
        let results = self.cards.iter().zip(&self.results);
        results.filter(|(_, result)| matches!(result, MergeResult::Merged(_))).map(|(card, _)| card)
    }

    /// The checks of each card that was merged, parents included, with where they are run.
    pub(super) fn checks(&self) -> Vec<(&str, &Path)> {
        let mut checks = Vec::new();
        for (card, result) in self.cards.iter().zip(&self.results) {
            let MergeResult::Merged(works) = result else { continue };
            let parents = card.parents.iter().filter(|parent| works.iter().any(|work| work.card == parent.card));
            for (lines, subfolder) in
                parents.map(|parent| (&parent.checks, &parent.subfolder)).chain([(&card.checks, &card.subfolder)])
            {
                checks.extend(lines.iter().map(|line| (line.as_str(), subfolder.as_path())));
            }
        }
        checks
    }

    pub(super) fn merge_facts(&self) -> Vec<MergeFacts> {
        let facts = |(card, result): (&CardToLand, &MergeResult)| MergeFacts {
            run: card.run,
            result: result.clone(),
            not_removed: None,
        };
        self.cards.iter().zip(&self.results).map(facts).collect()
    }
}

impl Landing {
    pub(super) async fn merge(self: &Arc<Self>, cards: Vec<CardToLand>) -> Result<MergedBatch> {
        workspace::tear_down_all(&self.run).await;
        self.blocking(|landing| {
            let tip = landing.repository.existing_tip(&landing.target)?;
            let trial = landing.repository.open_trial(&landing.trial_folder, &tip)?;
            let mut results = Vec::new();
            for card in &cards {
                let before = trial.head()?;
                let result =
                    landing.add(&trial, card).unwrap_or_else(|refusal| MergeResult::Failed(refusal.to_string()));
                if !matches!(result, MergeResult::Merged(_)) {
                    trial.drop_commits_since(&before)?;
                }
                results.push(result);
            }
            Ok(MergedBatch { cards, results, tree: trial.seal_trial()?, head: trial.head()?, tip, trial })
        })
        .await
    }

    /// Adds a card, after those of its parents whose work is missing.
    fn add(&self, trial: &Checkout, card: &CardToLand) -> Result<MergeResult> {
        let start = trial.head()?;
        let parents = || card.parents.iter().filter(|parent| parent.work.repository == card.work.repository);
        let mut missing = Vec::new();
        for parent in parents() {
            workspace::publish_work(&self.repository, &parent.work)?;
            if !trial.has_work(&start, &parent.work)? {
                missing.push(parent);
            }
        }
        if let Some(parent) = missing.iter().find(|parent| !parent.is_checked) {
            return Ok(MergeResult::UncheckedParent(parent.card));
        }
        workspace::publish_work(&self.repository, &card.work)?;
        for work in missing.iter().map(|parent| &parent.work).chain([&card.work]) {
            self.repository.refuse_secrets_in(work)?;
        }
        let own = trial.own_commits(&card.work)?;
        let reserved: Vec<_> = card.reserved_files.iter().filter(|file| own.files.contains(file)).cloned().collect();
        if !reserved.is_empty() {
            return Ok(MergeResult::Deferred { files: reserved });
        }
        let servers = self.run.remote.as_ref().map(|remote| remote.landing);
        let style = servers.or_else(|| self.run.board_config()?.landing).unwrap_or(LandingStyle::Merge);
        let own_landing = git::Landing { card: card.card, title: &card.title, work: &card.work, along: &[], style };

        let mut merged = Vec::new();
        for ParentWork { card, title, work, .. } in &missing {
            let landing = git::Landing { card: *card, title, work, ..own_landing };
            match trial.add_landing(&landing, &trial.own_commits(work)?)? {
                Added::Merged(_) | Added::AlreadyThere => merged.push(merged_work(*card, work, trial.head()?)),
                Added::Conflicted(_) | Added::ReplayConflicted { .. } => break,
            }
        }
        let mut added = (merged.len() == missing.len()).then(|| trial.add_landing(&own_landing, &own)).transpose()?;
        if !missing.is_empty() && !matches!(added, Some(Added::Merged(_) | Added::AlreadyThere)) {
            // The card may have resolved its parents' conflicts, which holds only if all land as one.
            trial.drop_commits_since(&start)?;
            let along: Vec<_> = missing.iter().map(|parent| (parent.card, &parent.work)).collect();
            added = Some(trial.add_landing(&git::Landing { along: &along, ..own_landing }, &own)?);
            let head = trial.head()?;
            merged = along.iter().map(|(card, work)| merged_work(*card, work, head.clone())).collect();
        }
        let itself = merged_work(card.card, &card.work, trial.head()?);
        Ok(match added {
            Some(Added::Conflicted(files)) => MergeResult::Conflicted { files },
            Some(Added::ReplayConflicted { files, base }) => MergeResult::ReplayConflicted { files, base },
            _ if itself.commit == start => {
                // They may have come with the card, in a move that was never reported.
                let mut there = Vec::new();
                for parent in parents().filter(|parent| parent.is_checked && !missing.contains(parent)) {
                    if trial.own_commits(&parent.work)?.has_work() {
                        there.push(merged_work(parent.card, &parent.work, start.clone()));
                    }
                }
                MergeResult::AlreadyThere(there.into_iter().chain([itself]).collect())
            }
            _ => MergeResult::Merged(merged.into_iter().chain([itself]).collect()),
        })
    }
}

fn merged_work(card: TaskId, work: &Work, commit: Commit) -> MergedWork {
    MergedWork { card, head: work.head.clone(), commit }
}
