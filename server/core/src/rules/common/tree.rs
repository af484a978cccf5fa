//! The limit on all that one run and its descendants may cause.

use ekiden_schemas::Code;

use crate::{Result, model::Card, rules::context::Ctx};

/// Counts new runs or cards toward the caller's tree, or refuses them all. A caller outside any run has no tree.
pub(crate) fn reserve(ctx: &Ctx, by: usize) -> Result<()> {
    let Some(root) = ctx.caller.lineage.tree else { return Ok(()) };
    let (size, limit) = (ctx.tx.tree_size(root)?, ctx.config.limits.max_tree_size);
    if size + by as u64 > limit.into() {
        return Err(Code::Limit
            .because(format!(
                "Run {root} and its descendants have caused {size} runs and cards, and {by} more would \
         pass limits.max_tree_size, which is {limit}."
            ))
            .next("Do the rest yourself, or report what is left."));
    }
    ctx.tx.save_tree_size(root, size + by as u64)
}

/// Counts the runs of one more attempt at a card that a run made, if they fit. Its maker chose how often it may repeat.
pub(crate) fn allows_repeat(ctx: &Ctx, card: &Card, runs: usize) -> Result<bool> {
    let Some(root) = card.lineage.tree else { return Ok(true) };
    let size = ctx.tx.tree_size(root)? + runs as u64;
    let fits = size <= ctx.config.limits.max_tree_size.into();
    if fits { ctx.tx.save_tree_size(root, size).map(|()| true) } else { Ok(false) }
}
