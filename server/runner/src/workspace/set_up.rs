//! Gives a worktree what it needs to build: the ignored files that are listed for it, and its dependencies.

use ekiden_adapters::{git::Checkout, projects, sandbox};
use ekiden_schemas::{Code, text};

use crate::{
    Result,
    command::{self, Confine},
    run::Run,
};

/// Runs the board's `setup`, or else the usual install, unless just that has already succeeded in this worktree.
///
/// A `setup` that fails is an error. Nobody asked for the usual install, and the work at hand may be what mends it,
/// so its failure is only given back, for whoever works or checks there.
pub(crate) async fn set_up(
    run: &Run,
    source: &Checkout,
    worktree: &Checkout,
    verify: Option<&str>,
) -> Result<Option<String>> {
    let setup = run.settings.config.boards.get(&run.board).and_then(|board| board.setup.clone());
    let root = worktree.root();
    let (commands, manifests) = match &setup {
        Some(setup) => (Vec::from_iter(Some(setup.clone()).filter(|setup| !setup.is_empty())), Vec::new()),
        None => (projects::install_commands(root, verify), projects::manifests(root)),
    };
    let mark = text::digest(serde_json::json!([commands, manifests]).to_string().as_bytes());
    if worktree.set_up_mark().as_ref() == Some(&mark) {
        return Ok(None);
    }

    let is_usual = setup.is_none() && !commands.is_empty();
    let from = source.clone();
    let to = worktree.clone();
    run.blocking(move || {
        to.exclude(if is_usual { &projects::INSTALLED } else { &[] })?;
        Ok(from.copy_included(&to)?)
    })
    .await?;
    let mut faults = Vec::new();
    for command in commands {
        // The usual install runs the scripts of packages that nobody chose to trust.
        let confine = if is_usual && sandbox::support().is_ok() { Confine::Always } else { Confine::IfUntrusted };
        faults.extend(command::run_in_workspace(run, command, root, confine).await.err());
    }
    let fault = faults.join("\n");
    if faults.is_empty() {
        worktree.mark_set_up(&mark)?;
        Ok(None)
    } else if is_usual {
        Ok(Some(format!("{fault}\n`setup` under [boards.{}] in config.toml replaces this install.", run.board)))
    } else {
        Err(Code::Unavailable.because(format!("The board's setup did not succeed. {fault}")))
    }
}
