//! Gives a worktree what it needs to build: the ignored files that are listed for it, and its dependencies.

use ekiden_adapters::{git::Checkout, projects, sandbox};
use ekiden_schemas::Code;

use crate::{Result, supervisor::supervised::Supervised, text};

/// Runs the board's `setup`, or else the usual install, unless just that has already succeeded in this worktree.
///
/// A `setup` that fails is an error. The usual install was nobody's wish, and the work at hand may be what mends it, so
/// its failure is only given back, for whoever works or checks there.
pub(crate) async fn set_up(
    run: &Supervised,
    source: &Checkout,
    worktree: &Checkout,
) -> Result<Option<String>> {
    let check = run.read(|ctx| run.record.card.map(|id| ctx.card(id)).transpose())?.and_then(|card| card.spec.verify);
    let setup = run.settings.config.boards.get(&run.record.board).and_then(|board| board.setup.clone());
    let root = worktree.root();
    let (commands, manifests) = match &setup {
        Some(setup) => (Vec::from_iter(Some(setup.clone()).filter(|setup| !setup.is_empty())), Vec::new()),
        None => (projects::usual_install(root, check.as_deref()), projects::manifests(root)),
    };
    let mark = text::digest(serde_json::json!([commands, manifests]).to_string().as_bytes());
    if worktree.set_up_mark().as_ref() == Some(&mark) {
        return Ok(None);
    }

    let (from, to, is_usual) = (source.clone(), worktree.clone(), setup.is_none() && !commands.is_empty());
    run.chore(move || {
        to.exclude(if is_usual { &projects::INSTALLED } else { &[] })?;
        Ok(from.copy_included(&to)?)
    })
    .await?;
    let mut faults = Vec::new();
    for command in commands {
        if is_usual && sandbox::support().is_ok() {
            faults.extend(run.run_in_workspace(command, root, true).await.err());
        } else {
            faults.extend(run.run_command(command, root).await.err());
        }
    }
    let fault = faults.join("\n");
    if faults.is_empty() {
        worktree.mark_set_up(&mark)?;
        Ok(None)
    } else if is_usual {
        Ok(Some(format!("{fault}\n`setup` under [boards.{}] in config.toml replaces this install.", run.record.board)))
    } else {
        Err(Code::Unavailable.because(format!("The board's setup did not succeed. {fault}")))
    }
}
