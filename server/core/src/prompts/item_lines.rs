//! What stands, as the lines of a brief: the rules, and the reasons that matter most to some work.

use std::collections::{HashMap, HashSet};

use ekiden_schemas::{
    BoardName, ItemId,
    memory::{Item, ItemKind, ItemSource},
};

use crate::{
    Result,
    rules::{
        context::ReadCtx,
        memory::{relevance::Focus, standing},
    },
};

/// No item's line is shorter than this, which bounds how many could fit.
const SHORTEST_LINE: usize = 32;

/// One item, or one and the earlier item that it goes against.
pub(super) struct Line {
    pub(super) kind: ItemKind,
    pub(super) text: String,
    /// The number of items in it.
    pub(super) items: u64,
    /// Whether it shares a word with the work.
    pub(super) is_relevant: bool,
}

/// Enough of what stands to fill a brief.
#[derive(Default)]
pub(super) struct Selection {
    /// A person's first, and then the newest.
    pub(super) rules: Vec<Line>,
    /// The most relevant first, and then the newest.
    pub(super) reasons: Vec<Line>,
    /// How many more stand.
    pub(super) unread: u64,
}

/// `said` are the items that the reader has been given elsewhere.
pub(super) fn select(
    ctx: &ReadCtx,
    board: &BoardName,
    focus: &Focus,
    max_chars: usize,
    said: &[ItemId],
) -> Result<Selection> {
    let total = ctx.tx.count_standing(board)?;
    if total == 0 {
        return Ok(Selection::default());
    }
    let limit = u32::try_from(max_chars / SHORTEST_LINE).unwrap_or(u32::MAX);
    let mut lines = Lines { pairs: pairs(ctx, board)?, seen: said.iter().copied().collect() };
    let mut rules = ctx.tx.newest_items(board, ItemKind::Rule, limit.saturating_mul(4))?;
    rules.sort_by_key(|rule| rule.source == ItemSource::Agent);
    let rules = rules.iter().filter_map(|rule| lines.of(rule, true)).collect();

    let (mut reasons, mut length) = (Vec::<Line>::new(), 0);
    // Some lines will be too long for what room is left, so more are read than fit.
    let mut add = |item: &Item, is_relevant| {
        if let Some(line) = lines.of(item, is_relevant) {
            length += line.text.chars().count().min(max_chars / 8);
            reasons.push(line);
        }
        length < max_chars.saturating_add(max_chars / 4)
    };
    let mut has_room = true;
    for number in focus.rank(ctx, board, total)? {
        has_room = ctx.tx.numbered_item(number)?.is_none_or(|item| add(&item, true));
        if !has_room {
            break;
        }
    }
    if has_room {
        for kind in [ItemKind::Rejection, ItemKind::Decision] {
            has_room = has_room && ctx.tx.newest_items(board, kind, limit)?.iter().all(|item| add(item, false));
        }
    }
    Ok(Selection { rules, reasons, unread: total.saturating_sub(lines.seen.len() as u64) })
}

/// An item with its id, and whose word it is.
pub(super) fn line(item: &Item) -> String {
    format!("- {}{}", labelled(item, &item.text), reason(item))
}

fn labelled(item: &Item, text: &str) -> String {
    format!("[{}] ({}) {}", item.id, item.source, own_lines(item, text))
}

fn reason(item: &Item) -> String {
    let label = if item.kind == ItemKind::Rejection { "Why not" } else { "Why" };
    item.why.as_deref().map(|why| format!("\n  {label}: {}", own_lines(item, why))).unwrap_or_default()
}

/// Anyone may have written a repository's file, so its text cannot start a line of the brief.
fn own_lines(item: &Item, text: &str) -> String {
    if item.source == ItemSource::Repository {
        text.lines().collect::<Vec<_>>().join("\n  > ")
    } else {
        text.to_owned()
    }
}

/// An item that stands, and the earlier one that it goes against.
#[derive(Clone)]
struct Pair {
    later: Item,
    earlier: Item,
}

/// Each pair under the ids of both its items.
fn pairs(ctx: &ReadCtx, board: &BoardName) -> Result<HashMap<ItemId, Pair>> {
    let mut pairs = HashMap::new();
    for later in ctx.tx.opposing_items(board)? {
        let earlier = later.goes_against.map(|id| ctx.tx.item(id)).transpose()?.flatten();
        if let Some((earlier, _)) = earlier.filter(|(item, its_board)| item.end_reason.is_none() && its_board == board)
        {
            let pair = Pair { later, earlier };
            pairs.extend([(pair.earlier.id, pair.clone()), (pair.later.id, pair)]);
        }
    }
    Ok(pairs)
}

struct Lines {
    pairs: HashMap<ItemId, Pair>,
    seen: HashSet<ItemId>,
}

impl Lines {
    /// None if the item has been given already.
    fn of(&mut self, item: &Item, is_relevant: bool) -> Option<Line> {
        if !self.seen.insert(item.id) {
            return None;
        }
        let partner = |pair: &Pair| if pair.later.id == item.id { pair.earlier.id } else { pair.later.id };
        let Some(Pair { later, earlier }) = self.pairs.get(&item.id).filter(|pair| self.seen.insert(partner(pair)))
        else {
            return Some(Line { kind: item.kind, text: line(item), items: 1, is_relevant });
        };
        let verb = if earlier.kind == ItemKind::Rejection { "rejected" } else { "decided" };
        let is_same = standing::gist(&earlier.text) == standing::gist(&later.text);
        let text = format!(
            "{}\n  It seems to go against what was {verb} earlier, so ask the user which holds: {}{}",
            line(later),
            labelled(earlier, if is_same { "the same" } else { &earlier.text }),
            reason(earlier)
        );
        Some(Line { kind: later.kind, text, items: 2, is_relevant })
    }
}
