//! Reads `forbidden_files` as people write them, and refuses what could be taken in two ways.

use std::path::{Component, Path, PathBuf};

use ekiden_schemas::{Code, Refusal, text};

use super::work;
use crate::{
    Result,
    model::{Board, Card},
    rules::context::ReadCtx,
};

/// Rewrites each entry that `known` lacks as a pattern from the top of the checkout, or from the card's subfolder.
pub(super) fn normalise(ctx: &ReadCtx, board: &Board, card: &mut Card, known: &[String]) -> Result<()> {
    if card.spec.forbidden_files.iter().all(|entry| known.contains(entry)) {
        return Ok(());
    }
    let origin = work::origin(ctx, board, card);
    let named = card.workspace_path.iter().chain(&ctx.caller.workspace).chain(&ctx.location.folder);
    let callers = named.filter_map(|folder| ctx.machine.position(folder));
    let checkouts: Vec<_> = origin.into_iter().chain(callers).collect();
    let tops: Vec<_> = checkouts.iter().flat_map(|found| [found.root.clone(), found.repository.clone()]).collect();
    let folder = card.workspace_path.clone().or_else(|| Some(tops.first()?.join(&card.state.subfolder)));
    for entry in card.spec.forbidden_files.iter_mut().filter(|entry| !known.contains(entry)) {
        *entry = one(ctx, entry, &tops, folder.as_deref())?;
    }
    Ok(())
}

fn one(ctx: &ReadCtx, entry: &str, tops: &[PathBuf], folder: Option<&Path>) -> Result<String> {
    let unclear = |why: &str, next: &str| -> Refusal {
        Code::Invalid.because(format!("{:?} in `forbidden_files` {why}.", text::headline(entry))).next(next.to_owned())
    };
    let is_in_checkout =
        |path: &str| tops.iter().map(AsRef::as_ref).chain(folder).any(|top: &Path| ctx.machine.exists(&top.join(path)));
    let from_top = |path: &Path| {
        let path = ctx.machine.resolve(path);
        let below = tops.iter().find_map(|top| path.strip_prefix(top).ok())?.to_string_lossy().into_owned();
        Some(if below.is_empty() {
            "*".to_owned()
        } else if below.contains('/') {
            below
        } else {
            format!("/{below}")
        })
    };
    let outside = || unclear("is outside the card's repository, where the gate does not look", "Give a path in it.");
    let path = Path::new(entry);
    if path.is_absolute() {
        let first = path.iter().nth(1).unwrap_or_default();
        let is_machines =
            ctx.machine.is_folder(&Path::new("/").join(first)) && !is_in_checkout(&first.to_string_lossy());
        return match from_top(path) {
            Some(pattern) => Ok(pattern),
            None if is_machines && path.iter().count() > 2 => Err(outside()),
            None => Ok(entry.to_owned()),
        };
    }
    if entry == "." || entry == "./" || path.components().any(|part| part == Component::ParentDir) {
        return folder.and_then(|folder| from_top(&folder.join(path))).ok_or_else(outside);
    }
    let has_list = entry.split(['{', '}']).step_by(2).any(|part| part.contains([',', ';', ' ', '\n', '\t']));
    let mut after_backslashes = entry.split('\\').skip(1);
    if is_in_checkout(entry) {
        Ok(entry.to_owned())
    } else if entry.starts_with("~/") || entry.starts_with('$') {
        Err(unclear("is not expanded", "Give the path from the top of the repository."))
    } else if entry.starts_with('!') {
        Err(unclear("is an exception, and there are none", "List only what must not change."))
    } else if has_list
        && !entry.rsplit_once('/').is_some_and(|(above, name)| !name.contains([',', ';', ' ']) && is_in_checkout(above))
    {
        Err(unclear("could be several paths", "Give one in each item, and write a space or a comma in a name as `?`."))
    } else if entry.contains(['`', '"']) || entry.starts_with('\'') {
        Err(unclear("has quotes", "Leave them out."))
    } else if after_backslashes.any(|rest| !rest.starts_with(['[', ']', '{', '}', '?'])) {
        Err(unclear("has a backslash", "Put `/` between folders."))
    } else {
        Ok(entry.to_owned())
    }
}
