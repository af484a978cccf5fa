//! The done gate's verdicts. A check run gathers the facts about files; what they mean for the card is decided here.

use ekiden_schemas::{
    Code, Refusal, TaskId,
    card::{GateResult, Status},
    event::Change,
    kanban::Complete,
    run::RunStatus,
};
use globset::{Glob, GlobSet};

use super::complete;
use crate::{
    Result,
    ctx::Ctx,
    model::{Card, Claimed, RunRecord},
    runs::ending,
    text,
};

/// Ends a check run with what it found wrong, if anything, and accepts the completion if nothing was.
pub(crate) fn settle(ctx: &Ctx, check: &mut RunRecord, claimed: Claimed, fault: Option<&str>) -> Result<()> {
    let Some(id) = check.card.filter(|_| check.status.is_open()) else { return Ok(()) };
    let mut card = ctx.card(id)?;
    let is_open = matches!(card.status, Status::Running | Status::Ready | Status::Blocked);
    if card.current_run != claimed.holder || !is_open {
        return ending::end(ctx, check, RunStatus::Cancelled, Some("The card changed hands meanwhile."));
    }
    let by = claimed.by.clone();
    let ctx = &ctx.acting_as(&by);
    if let Some(fault) = fault {
        record_failure(ctx, &mut card, fault)?;
        return ending::end(ctx, check, RunStatus::Failed, Some(fault));
    }
    ending::end(ctx, check, RunStatus::Completed, None)?;
    let detail =
        card.spec.verify.as_ref().map_or("Every check held.".to_owned(), |verify| format!("`{verify}` passed."));
    card.state.gate = Some(GateResult { passed: true, detail, checked_at: ctx.now });
    complete::accept(ctx, &mut card, claimed, false).map(drop)
}

/// What is missing, unless each acceptance item has evidence.
pub(super) fn lacks_evidence(card: &Card, completion: &Complete) -> Option<String> {
    let evidence = completion.evidence.as_deref().unwrap_or_default();
    let has_none = |index: &usize| evidence.get(*index).is_none_or(|evidence| evidence.trim().is_empty());
    let item = |index: usize| format!("{}. {}", index + 1, text::headline(&card.spec.acceptance[index]));
    let lacking: Vec<_> = (0..card.spec.acceptance.len()).filter(has_none).map(item).collect();
    (!lacking.is_empty()).then(|| {
        format!(
            "`evidence` needs one string for each acceptance item, in order. There is none for: {}",
            text::list(lacking)
        )
    })
}

pub(super) fn record_failure(ctx: &Ctx, card: &mut Card, fault: &str) -> Result<Refusal> {
    card.state.gate = Some(GateResult { passed: false, detail: fault.to_owned(), checked_at: ctx.now });
    ctx.tx.save_card(card)?;
    ctx.log_card(card, &Change::GateFailed { reason: text::headline(fault) })?;
    Ok(refusal(card.id, fault))
}

pub(super) fn refusal(card: TaskId, fault: &str) -> Refusal {
    Code::GateFailed.because(format!(
        "{card} is not done, and stays open. Fix this and call kanban_complete again, or kanban_block if you cannot.\n{fault}"
    ))
}

/// Globs over paths from the root of the checkout. `*` crosses folders, and a folder stands for all that is in it.
pub(crate) fn globs(patterns: &[String]) -> Result<GlobSet> {
    let mut set = GlobSet::builder();
    let unusable =
        |error: globset::Error| Code::Invalid.because(format!("{}. Correct it.", text::head(&error.to_string(), 300)));
    for pattern in patterns.iter().map(|pattern| plain(pattern).trim_end_matches('/')) {
        set.add(Glob::new(pattern).map_err(unusable)?).add(Glob::new(&format!("{pattern}/**")).map_err(unusable)?);
    }
    set.build().map_err(unusable)
}

/// A glob without the `./` or `/` that people put before it.
pub(crate) fn plain(pattern: &str) -> &str {
    pattern.trim_start_matches("./").trim_start_matches('/')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_covers_what_a_person_means_by_it() {
        let set = globs(&["*.lock", "./ci/", "/docs"].map(str::to_owned)).unwrap();
        for path in ["Cargo.lock", "web/yarn.lock", "ci/run", "docs/a/b.md"] {
            assert!(set.is_match(path), "{path}");
        }
        assert!(!set.is_match("docs.md") && !set.is_match("src/ci.rs"));
    }
}
