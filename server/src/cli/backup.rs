//! `ekiden backup`, and `ekiden restore` of a backup.

use std::path::{Path, PathBuf};

use clap::Args;
use ekiden_schemas::text;
use indicatif::HumanBytes;
use serde_json::json;

use crate::{
    Result,
    commands::{cells, console::Console, output::Output, progress::Progress},
    tools::{BackupContents, BackupFile, Replaced, RestoreReport},
};

/// Copy every board with its attachments and handoffs to one file, even while others write
#[derive(Args)]
#[command(
    after_help = "`ekiden restore FILE` brings it back. Transcripts, workspaces, config.toml and .env are not in it."
)]
pub(super) struct Backup {
    /// A file that does not exist yet [default: a new one in the home's backups folder]
    file: Option<PathBuf>,
}

impl Backup {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        let progress = Progress::start(console.out, "Backing up");
        let BackupFile { path, size, contents } = console.session.back_up(self.file)?;
        drop(progress);
        warn_of_missing_files(console.out, &contents);
        let reply = json!({
            "path": path.to_string_lossy(), "size": size, "attachments": contents.attachments,
            "handoffs": contents.handoffs,
        });
        console.out.report(&reply, |out| {
            out.line(path.display());
            out.note(format!("Backed up {}, with {}.", HumanBytes(size), describe(&contents)));
        });
        Ok(())
    }
}

pub(super) fn restore(console: &mut Console, file: &Path) -> Result<()> {
    let progress = Progress::start(console.out, "Restoring");
    let RestoreReport { contents, replaced, runs_set_aside } = console.session.restore_backup(file)?;
    drop(progress);
    warn_of_missing_files(console.out, &contents);
    let kept = match &replaced {
        Replaced::Nothing => None,
        Replaced::BackedUp(path) | Replaced::Damaged(path) => Some(path.to_string_lossy()),
    };
    let reply = json!({
        "attachments": contents.attachments, "handoffs": contents.handoffs, "replaced": kept,
        "runs_set_aside": runs_set_aside, "paused": true,
    });
    console.out.report(&reply, |out| {
        out.line(format!("Restored {}, with {}.", file.display(), describe(&contents)));
        match &replaced {
            Replaced::Nothing => {}
            Replaced::BackedUp(path) => {
                out.line(format!("What the home held is backed up. `ekiden restore {}` puts that back.", path.display()));
            }
            Replaced::Damaged(folder) => {
                out.line(format!("The damaged database is in {}. Restart your clients.", folder.display()));
            }
        }
        if runs_set_aside > 0 {
            let runs = cells::counted(runs_set_aside, "run");
            out.line(format!("The transcripts of {runs} that it does not have were moved to the home's backups/runs."));
        }
        out.line("The home is paused, since work may have been done after the backup. Look it over, then run `ekiden unpause`.");
    });
    Ok(())
}

fn describe(contents: &BackupContents) -> String {
    format!(
        "{} and {}",
        cells::counted(contents.attachments, "attachment"),
        cells::counted(contents.handoffs, "handoff")
    )
}

fn warn_of_missing_files(out: &mut Output, contents: &BackupContents) {
    let missing = text::list(contents.missing.iter().map(|file| file.display()));
    if !missing.is_empty() {
        out.warnings.push(format!("These files are neither in the home nor in the backup: {missing}."));
    }
}
