//! Bringing back the uncommitted work that a folder held before an agent started in it.

use std::path::PathBuf;

use ekiden_runner::saves;
use ekiden_schemas::{Code, DelegationId, RunId, TaskId, text};

use super::Session;
use crate::Result;

/// Any id that leads to runs.
#[derive(Clone, Copy)]
pub(crate) enum RunsOf {
    Run(RunId),
    Card(TaskId),
    Delegation(DelegationId),
}

/// What a restore has done.
pub(crate) struct Restored {
    pub(crate) run: RunId,
    pub(crate) folder: PathBuf,
    /// The files that were written or deleted.
    pub(crate) files: Vec<PathBuf>,
    /// The files whose entries in git's index were put back.
    pub(crate) staged: Vec<PathBuf>,
    /// What was done about branches, or is left for a person to do.
    pub(crate) notes: Vec<String>,
    /// The folder with copies of what was overwritten, unless nothing was.
    pub(crate) replaced: Option<PathBuf>,
    /// The number of the save that undoes this restore.
    pub(crate) undo_save: u64,
    /// The other runs that the id leads to, and that have saves.
    pub(crate) later_runs: Vec<RunId>,
}

impl Session {
    /// Restores one of the saves of the first run that has any.
    pub(crate) fn restore(&self, subject: RunsOf, number: u64) -> Result<Restored> {
        self.check_is_person("restores")?;
        let home = &self.engine.home;
        let mut runs = self.runs_oldest_first(subject)?;
        runs.retain(|run| !saves::of_run(home, *run).is_empty());
        let Some((&run, later_runs)) = runs.split_first() else {
            let cause = "Nothing is saved for that. A run has a save only if it worked in a folder that ekiden did not \
                make, or left ignored files in a worktree that is gone, and only until `ekiden kanban gc` removes its transcript.";
            return Err(Code::NotFound.because(cause).next("`ekiden runs` lists the runs."));
        };
        let numbers = saves::of_run(home, run);
        if !numbers.contains(&number) {
            let step = format!("Give --save one of: {}.", text::list(numbers));
            return Err(Code::NotFound.because(format!("Run {run} has no save {number}.")).next(step));
        }
        let (save, restored, undo_save) = saves::restore(home, run, number)?;
        Ok(Restored {
            run,
            folder: save.root().to_owned(),
            files: restored.files,
            staged: restored.staged,
            notes: restored.notes,
            replaced: restored.replaced.map(|replaced| replaced.copies()),
            undo_save,
            later_runs: later_runs.to_vec(),
        })
    }

    fn runs_oldest_first(&self, subject: RunsOf) -> Result<Vec<RunId>> {
        self.engine.read(&self.scope()?, |ctx| {
            let runs = match subject {
                RunsOf::Run(id) => vec![ctx.run(id)?],
                RunsOf::Card(id) => ctx.tx.runs_of_card(ctx.card(id)?.id)?,
                RunsOf::Delegation(id) => ctx.tx.runs_of_delegation(id)?,
            };
            Ok(runs.into_iter().map(|run| run.id).collect())
        })
    }
}
