//! The order and the indentation of `ekiden kanban list --tree`.

use std::collections::{HashMap, HashSet};

use ekiden_schemas::{TaskId, card::Row, text};

/// Deeper cards are indented no further, so that a long chain stays on the screen.
const MAX_INDENT: usize = 8;

/// A card's line.
pub(super) struct Branch<'a> {
    pub(super) card: &'a Row,
    /// What goes before its title.
    pub(super) indent: String,
    /// What goes after it: the prerequisites that its place does not show.
    pub(super) also_after: String,
}

/// Puts each card once: below a card that it waits for, or else below its plan.
pub(super) fn arrange(cards: &[Row]) -> Vec<Branch<'_>> {
    let listed: HashSet<_> = cards.iter().map(|card| card.id).collect();
    let plans = cards.iter().filter(|card| card.progress.is_some());
    let plan_of: HashMap<_, _> = plans.flat_map(|plan| plan.parents.iter().map(|card| (*card, plan.id))).collect();
    let mut below = HashMap::<Option<TaskId>, Vec<&Row>>::new();
    for card in cards {
        let plan = plan_of.get(&card.id).copied();
        let is_above = |parent: &TaskId| listed.contains(parent) && plan_of.get(parent).copied() == plan;
        below.entry(prerequisites(card).iter().copied().rfind(is_above).or(plan)).or_default().push(card);
    }
    let mut branches = Vec::new();
    // Each card to come, with the one above it, the lines that pass it, and whether it is the last there.
    let mut stack: Vec<(&Row, Option<TaskId>, String, bool)> = Vec::new();
    stack.extend(below.remove(&None).into_iter().flatten().rev().map(|card| (card, None, String::new(), true)));
    while let Some((card, above, lines, is_last)) = stack.pop() {
        let (corner, through) = match (above, is_last) {
            (None, _) => ("", ""),
            (_, true) => ("└ ", "  "),
            (_, false) => ("├ ", "│ "),
        };
        let others = text::list(prerequisites(card).iter().filter(|parent| Some(**parent) != above));
        let also = if above.is_some_and(|above| card.parents.contains(&above)) { "also " } else { "" };
        let also_after = if others.is_empty() { others } else { format!("  ({also}after {others})") };
        branches.push(Branch { card, indent: format!("{lines}{corner}"), also_after });
        let lines = if lines.chars().count() < 2 * MAX_INDENT { lines + through } else { lines };
        let next = below.remove(&Some(card.id)).into_iter().flatten().rev().enumerate();
        stack.extend(next.map(|(from_last, child)| (child, Some(card.id), lines.clone(), from_last == 0)));
    }
    branches
}

/// A plan's parents are its cards, which stand below it.
fn prerequisites(card: &Row) -> &[TaskId] {
    if card.progress.is_some() { &[] } else { &card.parents }
}
