//! Bringing back a backup, or the uncommitted work that a folder held before an agent started in it.

use std::path::PathBuf;

use clap::Args;
use ekiden_schemas::{Code, text};
use serde_json::json;

use super::backup;
use crate::{
    Result,
    commands::{cells, console::Console},
    tools::RunsOf,
};

/// The most files that are named to a person. `--json` has them all.
const FILES_SHOWN: usize = 40;

/// Bring back a backup, or the uncommitted work that a folder of yours held before an agent started in it
#[derive(Args)]
#[command(
    after_help = "What this overwrites is saved first. A backup leaves the home paused. In a folder, later commits stay, and so do changes to other files.\n\n\
                        Examples:\n  ekiden restore 12\n  ekiden restore monday.db"
)]
pub(super) struct Restore {
    /// A backup's file; a run's number; or a card or a delegation for its first run that has a save
    #[arg(value_name = "FILE|ID")]
    subject: PathBuf,
    /// Which of the run's saves: it gains one each time it is started again, or restored
    #[arg(long, value_name = "N", default_value = "1")]
    save: u64,
}

impl Restore {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        match self.subject.to_string_lossy().parse() {
            Ok(id) => self.restore_work(console, id),
            Err(_) if self.subject.exists() => backup::restore(console, &self.subject),
            Err(forms) => Err(Code::NotFound
                .because(format!("There is no file {}.", self.subject.display()))
                .next(format!("Name a backup, or {forms}."))),
        }
    }

    fn restore_work(&self, console: &mut Console, id: RunsOf) -> Result<()> {
        let restored = console.session.restore(id, self.save)?;
        let run = restored.run;
        let undo = restored.undo_save;
        let later_runs = &restored.later_runs;
        let as_text = |paths: &[PathBuf]| paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>();
        let files = as_text(&restored.files);
        let staged = as_text(&restored.staged);
        let folder = restored.folder.display();
        let replaced = restored.replaced.as_ref().map(|replaced| replaced.display().to_string());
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
            } else if !restored.notes.is_empty() {
                out.line(format!("No file was changed in {folder}."));
            } else {
                out.line(format!("{folder} still has all that was saved for run {run}. Nothing was changed."));
            }
            if !later_runs.is_empty() {
                out.note(format!("These later runs have saves too: {}.", text::list(later_runs)));
            }
        });
        Ok(())
    }
}
