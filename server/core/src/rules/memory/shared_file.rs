//! Keeping a board's items in step with its repository's `DECISIONS.toml`.

use std::collections::{HashMap, HashSet};

use ekiden_schemas::{
    BoardName, ItemId,
    event::Change,
    memory::{DECISIONS_FILE, FileEntry, Item, ItemKind, ItemSource},
};

use super::standing::{self, gist};
use crate::{Result, rules::context::Ctx};

const LEFT_THE_FILE: &str = "It is no longer in DECISIONS.toml.";

/// The file as it was found, or its absence.
pub struct Found<'a> {
    pub entries: &'a [FileEntry],
    /// Whether a mistake may hide some of its entries.
    pub has_mistakes: bool,
    /// Whether it differs from the committed file, as it does after an edit by hand and not after a checkout.
    pub is_edited: bool,
    /// Whether somebody took an item of this home out. If not, git only went to a version that never had it.
    pub was_taken_out: &'a dyn Fn(&Item) -> bool,
}

/// What to do to the file, so that it holds what stands.
#[derive(Debug, Default)]
pub struct Edits {
    pub added: Vec<FileEntry>,
    /// Places among the file's entries.
    pub removed: HashSet<usize>,
}

/// Makes the file's entries stand, and ends the items that have left it.
pub fn take_in(ctx: &Ctx, board: &BoardName, found: &Found) -> Result<()> {
    let was_in_file = ctx.tx.items_in_file(board)?;
    let mut known = by_gist(ctx.tx.items(board, true)?);
    let mut in_file = HashSet::new();
    for entry in found.entries {
        let key = (entry.kind, gist(&entry.text));
        let old = known.get(&key).cloned();
        let mut item = old.clone().map_or_else(|| new_item(ctx, entry), Ok)?;
        if !in_file.insert(item.id) {
            continue;
        }
        let is_put_back = found.is_edited && !was_in_file.contains(&item.id);
        if is_put_back || item.end_reason.as_deref() == Some(LEFT_THE_FILE) {
            item.end_reason = None;
        }
        // A teammate's reason for the same thing does not replace one that was never in the file.
        if item.source == ItemSource::Repository || was_in_file.contains(&item.id) {
            (item.text, item.why) = (entry.text.clone(), entry.why.clone());
        }
        let begins = item.end_reason.is_none() && old.as_ref().is_none_or(|old| old.end_reason.is_some());
        if begins {
            let opposite = standing::opposite(entry.kind).and_then(|kind| known.get(&(kind, key.1.clone())));
            item.goes_against = opposite.filter(|other| other.end_reason.is_none()).map(|other| other.id);
            ctx.log_board(Some(board), &Change::StandingAdded { item_id: item.id, kind: item.kind })?;
        }
        if old.as_ref() != Some(&item) {
            ctx.tx.save_item(board, &item)?;
            known.insert(key, item);
        }
    }
    for id in in_file.difference(&was_in_file) {
        ctx.tx.set_item_in_file(*id, true)?;
    }
    if found.has_mistakes {
        return Ok(());
    }
    for item in known.into_values().filter(|item| !in_file.contains(&item.id)) {
        let has_left = was_in_file.contains(&item.id);
        if has_left {
            ctx.tx.set_item_in_file(item.id, false)?;
        }
        if item.source == ItemSource::Repository || (has_left && (found.was_taken_out)(&item)) {
            standing::end(ctx, board, item, LEFT_THE_FILE.to_owned())?;
        }
    }
    Ok(())
}

/// The edits that a file with these entries needs. The caller makes them in the same transaction.
pub fn edits(ctx: &Ctx, board: &BoardName, entries: &[FileEntry]) -> Result<Edits> {
    let known = by_gist(ctx.tx.items(board, true)?);
    let mut edits = Edits::default();
    let mut kept = HashSet::<ItemId>::new();
    for (place, entry) in entries.iter().enumerate() {
        let Some(item) = known.get(&(entry.kind, gist(&entry.text))) else { continue };
        if item.end_reason.is_some() {
            edits.removed.insert(place);
            ctx.tx.set_item_in_file(item.id, false)?;
        }
        kept.insert(item.id);
    }
    for item in known.into_values().filter(|item| item.end_reason.is_none() && !kept.contains(&item.id)) {
        ctx.tx.set_item_in_file(item.id, true)?;
        edits.added.push(FileEntry { kind: item.kind, text: item.text, why: item.why });
    }
    Ok(edits)
}

/// Where an item has ended and stood again, it is the one that stands.
fn by_gist(mut items: Vec<Item>) -> HashMap<(ItemKind, String), Item> {
    items.sort_by_key(|item| item.end_reason.is_none());
    items.into_iter().map(|item| ((item.kind, gist(&item.text)), item)).collect()
}

fn new_item(ctx: &Ctx, entry: &FileEntry) -> Result<Item> {
    Ok(Item {
        id: ctx.tx.fresh_item_id()?,
        kind: entry.kind,
        text: entry.text.clone(),
        why: entry.why.clone(),
        created_by: DECISIONS_FILE.to_owned(),
        created_at: ctx.now,
        end_reason: None,
        source: ItemSource::Repository,
        goes_against: None,
    })
}
