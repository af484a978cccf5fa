//! Gives a worktree what it needs to build: the ignored files that are listed for it, and its dependencies.

use std::path::{Path, PathBuf};

use ekiden_adapters::{git::Checkout, projects, sandbox};
use ekiden_schemas::{Code, text};

use super::teardown::{owe_teardown, tear_down, teardown_of};
use crate::{
    Result,
    command::{self, Confine},
    process,
    run::Run,
};

/// What a worktree is set up for.
#[derive(Clone, Copy)]
pub(crate) struct Purpose<'a> {
    /// Where work is done in it, from the top.
    pub(crate) subfolders: &'a [PathBuf],
    /// A check that will be run, which hints at the dependencies to install.
    pub(crate) check: Option<&'a str>,
}

/// Runs the board's `setup`, or else the usual install, unless that is in force in this worktree.
///
/// A `setup` that fails is an error. Nobody asked for the usual install, and the work at hand may be what mends it,
/// so its failure is only given back, for whoever works or checks there.
pub(crate) async fn set_up(
    run: &Run,
    source: &Checkout,
    worktree: &Checkout,
    purpose: Purpose<'_>,
) -> Result<Option<String>> {
    match run.board_config().and_then(|board| board.setup.clone()) {
        Some(setup) => run_setup(run, source, worktree, setup).await.map(|()| None),
        None => install(run, source, worktree, purpose).await,
    }
}

/// For a run that uses a worktree that another made: runs the board's `setup` if that has been torn down.
pub(crate) async fn set_up_again(run: &Run, folder: &Path) -> Result<()> {
    let Some(worktree) = Checkout::discover(folder).filter(|found| found.is_clone() && teardown_of(run).is_some())
    else {
        return Ok(());
    };
    set_up(run, &worktree.user_repo()?, &worktree, Purpose { subfolders: &[], check: None }).await.map(drop)
}

async fn run_setup(run: &Run, source: &Checkout, worktree: &Checkout, setup: Vec<String>) -> Result<()> {
    // It may write its ports into a file.
    let mark = text::digest(serde_json::json!([setup, run.slot_number]).to_string());
    if teardown_of(run).is_some() {
        if worktree.owed_teardown().is_some_and(|owed| owed.run != run.id && !process::is_lost(&run.home, owed.run)) {
            return Ok(());
        }
        tear_down(run, worktree).await;
        owe_teardown(run, worktree)?;
    } else if worktree.set_up_mark().as_ref() == Some(&mark) && !worktree.is_trial() {
        return Ok(());
    }
    copy_included(run, source, worktree, &[]).await?;
    if !setup.is_empty() {
        command::run_in_workspace(run, setup, worktree.root(), Confine::IfUntrusted, run.slot_number)
            .await
            .map_err(|fault| Code::Unavailable.because(format!("The board's setup did not succeed. {fault}")))?;
    }
    Ok(worktree.mark_set_up(&mark)?)
}

async fn install(run: &Run, source: &Checkout, worktree: &Checkout, purpose: Purpose<'_>) -> Result<Option<String>> {
    let root = worktree.root();
    let mut folders = vec![root.to_owned()];
    // A monorepo that has an install at its top installs its packages from there.
    if projects::install_commands(root, purpose.check).is_empty() {
        folders = purpose.subfolders.iter().map(|subfolder| root.join(subfolder)).collect();
    }
    let installs: Vec<_> =
        folders.iter().map(|folder| (folder, projects::install_commands(folder, purpose.check))).collect();
    let manifests: Vec<_> = folders.iter().map(|folder| projects::manifests(folder)).collect();
    let mark = text::digest(serde_json::json!([installs, manifests]).to_string());
    let is_installed = worktree.set_up_mark().as_ref() == Some(&mark);
    if !is_installed || worktree.is_trial() {
        let installs_anything = installs.iter().any(|(_, commands)| !commands.is_empty());
        copy_included(run, source, worktree, if installs_anything { &projects::INSTALLED } else { &[] }).await?;
    }
    if is_installed {
        return Ok(None);
    }
    // The usual install runs the scripts of packages that nobody chose to trust.
    let confine = if sandbox::support().is_ok() { Confine::Always } else { Confine::IfUntrusted };
    let mut faults = Vec::new();
    for (folder, commands) in installs {
        for command in commands {
            faults.extend(command::run_in_workspace(run, command, folder, confine, run.slot_number).await.err());
        }
    }
    if faults.is_empty() {
        return Ok(worktree.mark_set_up(&mark).map(|()| None)?);
    }
    Ok(Some(format!(
        "{}\n`setup` under [boards.{}] in config.toml replaces this install.",
        faults.join("\n"),
        run.board
    )))
}

async fn copy_included(run: &Run, source: &Checkout, worktree: &Checkout, ignored: &'static [&str]) -> Result<()> {
    let source = source.clone();
    let worktree = worktree.clone();
    run.blocking(move || {
        worktree.exclude(ignored)?;
        Ok(source.copy_included(&worktree)?)
    })
    .await
}
