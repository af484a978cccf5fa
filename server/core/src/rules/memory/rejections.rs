//! Notices when new work brings back something that was rejected.

use std::collections::{BTreeSet, HashMap};

use ekiden_schemas::{
    BoardName,
    memory::{Item, ItemKind},
};

use super::likeness::{self, Likeness, Passage, Position};
use crate::{
    Result,
    rules::context::{Ctx, ReadCtx},
    store::Place,
    words::{self, Word},
};

/// More warnings than this would go unread.
const MAX_WARNINGS: usize = 3;
const MAX_FOR_DIFF: usize = 10;

/// Of the items that share a word with a text, so many of the newest are counted, and so many of the best are compared.
const MAX_SHARING: u32 = 100;
const MAX_COMPARED: usize = 24;

/// What a text says past this is not compared, which bounds the time for which a write holds the store.
const MAX_CHARS: usize = 100_000;

/// Quotes the rejections that a card or a delegation brings back. The first of `texts` is its title.
pub fn warn(ctx: &Ctx, board: &BoardName, texts: &[&str]) -> Result<()> {
    if !has_any(ctx, board)? {
        return Ok(());
    }
    let positions = [Position::Title, Position::Opening].into_iter().chain(std::iter::repeat(Position::Body));
    let passages: Vec<_> = texts.iter().zip(positions).flat_map(|(text, position)| passages(text, position)).collect();
    for item in revived(ctx, board, &passages)?.into_iter().take(MAX_WARNINGS) {
        ctx.warn(format!("This looks like {}\nCheck with the user before going on.", quote(&item)));
    }
    Ok(())
}

/// The rejections that a diff's new lines name.
pub(crate) fn touched_by(ctx: &ReadCtx, board: &BoardName, diff: &str) -> Result<Vec<Item>> {
    if !has_any(ctx, board)? {
        return Ok(Vec::new());
    }
    let added: Vec<_> = diff.lines().filter(|line| line.starts_with('+')).collect();
    let mut found = revived(ctx, board, &passages(&added.join("\n"), Position::Diff))?;
    found.truncate(MAX_FOR_DIFF);
    Ok(found)
}

/// The rejection that a decision looks most like.
pub(super) fn adopted_by(ctx: &ReadCtx, board: &BoardName, decision: &str) -> Result<Option<Item>> {
    Ok(revived(ctx, board, &passages(decision, Position::Decision))?.into_iter().next())
}

pub(super) fn quote(item: &Item) -> String {
    let (verb, why) = if item.kind == ItemKind::Rejection { ("rejected", "Why not") } else { ("decided", "Why") };
    format!("what was {verb} as {}: \"{}\". {why}: {}", item.id, item.text, item.why.as_deref().unwrap_or_default())
}

fn has_any(ctx: &ReadCtx, board: &BoardName) -> Result<bool> {
    Ok(!ctx.tx.newest_items(board, ItemKind::Rejection, 1)?.is_empty())
}

fn passages(text: &str, position: Position) -> Vec<Passage> {
    let sentences = words::sentences(&text[..text.floor_char_boundary(MAX_CHARS)]);
    let is_first_only = matches!(position, Position::Title | Position::Opening);
    let position_of = |index| if index > 0 && is_first_only { Position::Body } else { position };
    sentences.into_iter().enumerate().map(|(index, words)| Passage { words, position: position_of(index) }).collect()
}

/// The likeliest first.
fn revived(ctx: &ReadCtx, board: &BoardName, passages: &[Passage]) -> Result<Vec<Item>> {
    let stems: BTreeSet<_> = passages.iter().flat_map(|passage| &passage.words).flat_map(Word::stems).collect();
    let rejected = Sharing::find(ctx, board, stems, Place::Rejected)?;
    let chosen = Sharing::find(ctx, board, rejected.counts.keys().copied(), Place::Chosen)?;
    let on_board = |stem: &str| likeness::weight_on_board(rejected.count(stem), chosen.count(stem));
    let mut found = Vec::new();
    let mut decisions = None;
    for item in rejected.best_items(ctx)? {
        let option = likeness::terms(&item.text);
        let mut best = 0.0;
        for passage in passages {
            let likeness = Likeness::of(&option, passage);
            let Some(score) = likeness.score(passage.position, on_board).filter(|score| *score > best) else {
                continue;
            };
            let decisions = match &mut decisions {
                Some(decisions) => decisions,
                none => none
                    .insert(chosen.best_items(ctx)?.iter().map(|item| likeness::terms(&item.text)).collect::<Vec<_>>()),
            };
            if !decisions.iter().any(|decision| Likeness::of(decision, passage).explains(&likeness)) {
                best = score;
            }
        }
        found.extend((best > 0.0).then_some((best, item)));
    }
    found.sort_by(|(ours, _), (theirs, _)| theirs.total_cmp(ours));
    Ok(found.into_iter().map(|(_, item)| item).collect())
}

/// The items that share a word with a text.
struct Sharing<'a> {
    /// For each of the text's stems that any item has, how many do.
    counts: HashMap<&'a str, usize>,
    /// For each item's number, how much it shares.
    weights: HashMap<i64, f64>,
}

impl<'a> Sharing<'a> {
    fn find(ctx: &ReadCtx, board: &BoardName, stems: impl IntoIterator<Item = &'a str>, place: Place) -> Result<Self> {
        let mut sharing = Self { counts: HashMap::new(), weights: HashMap::new() };
        for stem in stems {
            let items = ctx.tx.items_with(board, stem, place, MAX_SHARING)?;
            if !items.is_empty() {
                let weight = words::rarity(stem) * likeness::weight_on_board(items.len(), 0);
                sharing.counts.insert(stem, items.len());
                for item in items {
                    *sharing.weights.entry(item).or_default() += weight;
                }
            }
        }
        Ok(sharing)
    }

    fn count(&self, stem: &str) -> usize {
        self.counts.get(stem).copied().unwrap_or_default()
    }

    fn best_items(&self, ctx: &ReadCtx) -> Result<Vec<Item>> {
        let mut ranked: Vec<_> = self.weights.iter().collect();
        ranked.sort_unstable_by(|ours, theirs| theirs.1.total_cmp(ours.1).then(theirs.0.cmp(ours.0)));
        let best = ranked.into_iter().take(MAX_COMPARED);
        best.filter_map(|(number, _)| ctx.tx.numbered_item(*number).transpose()).collect()
    }
}
