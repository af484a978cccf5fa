//! Bringing back the uncommitted work that a folder held before an agent started in it.

use clap::Args;
use ekiden_schemas::{Code, RunId};
use serde_json::json;

use super::{Console, cells, runs::Subject};
use crate::{Result, saves, text};

/// The most files that are named to a person. `--json` has them all.
const FILES_SHOWN: usize = 40;

/// Bring back the uncommitted work that a folder of yours held before an agent started in it
#[derive(Args)]
#[command(
    after_help = "What this overwrites is saved first. Later commits stay, and so do changes to other files.\n\n\
                        Examples:\n  ekiden restore 12"
)]
pub(super) struct Restore {
    /// A run's number, or a card or a delegation for its first run that has a save
    id: Subject,
    /// Which of the run's saves: it gains one each time it is started again, or restored
    #[arg(long, value_name = "N", default_value = "1")]
    save: u64,
}

impl Restore {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        if !console.session.caller.is_person() {
            return Err(Code::Forbidden.because("Only a person restores. Run this on a terminal, or with --as-person."));
        }
        let home = console.session.engine.home.clone();
        let mut runs = self.runs(console)?;
        runs.retain(|run| !saves::of_run(&home, *run).is_empty());
        let Some((&run, later_runs)) = runs.split_first() else {
            return Err(Code::NotFound.because(
                "Nothing is saved for that. A run has a save only if it worked in a folder that ekiden did not make, \
                 and only until `ekiden kanban gc` removes its transcript. `ekiden runs` lists the runs.",
            ));
        };
        let numbers = saves::of_run(&home, run);
        if !numbers.contains(&self.save) {
            let error = format!("Run {run} has no save {}. Give --save one of: {}.", self.save, text::list(numbers));
            return Err(Code::NotFound.because(error));
        }
        let (save, restored, undo) = saves::restore(&home, run, self.save)?;

        let as_text =
            |paths: &[std::path::PathBuf]| paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>();
        let (files, staged, folder) = (as_text(&restored.files), as_text(&restored.staged), save.root().display());
        let replaced = restored.replaced.map(|replaced| replaced.copies().display().to_string());
        let reply = json!({
            "run_id": run, "folder": folder.to_string(), "files": files, "staged": staged, "notes": restored.notes,
            "replaced": replaced,
        });
        console.out.report(&reply, |out| {
            restored.notes.iter().for_each(|note| out.line(note));
            if let Some(replaced) = &replaced {
                let [count, entries] = [&files, &staged].map(|paths| cells::counted(paths.len() as u64, "file"));
                out.line(format!("Restored {count} in {folder}, and what was staged of {entries}, from run {run}."));
                files.iter().take(FILES_SHOWN).for_each(|file| out.indented(2, file));
                if files.len() > FILES_SHOWN {
                    out.indented(2, &format!("and {} more", files.len() - FILES_SHOWN));
                }
                out.line(format!("What this overwrote is in {replaced}."));
                out.note(format!("`ekiden restore {run} --save {undo}` puts that back."));
            } else {
                out.line(format!("{folder} still has all that was saved for run {run}. Nothing was changed."));
            }
            if !later_runs.is_empty() {
                out.note(format!("These later runs have saves too: {}.", text::list(later_runs)));
            }
        });
        Ok(())
    }

    /// The runs that the id leads to, oldest first.
    fn runs(&self, console: &Console) -> Result<Vec<RunId>> {
        console.session.engine.read(&console.session.scope()?, |ctx| {
            let runs = match self.id {
                Subject::Run(id) => vec![ctx.run(id)?],
                Subject::Card(id) => ctx.tx.runs_of_card(ctx.card(id)?.id)?,
                Subject::Delegation(id) => ctx.tx.runs_of_delegation(id)?,
            };
            Ok(runs.into_iter().map(|run| run.id).collect())
        })
    }
}
