//! Listing runs, and finding the one whose transcript is meant.

use ekiden_schemas::{
    Code,
    admin::{ListRuns, ReadTranscript, Runs},
    run::RunKind,
};

use crate::{
    Result,
    model::RunRecord,
    rules::{
        common::{boards, next_step, paging},
        context::ReadCtx,
    },
};

pub fn list(ctx: &ReadCtx, asked: &ListRuns) -> Result<Runs> {
    let board = match asked.task_id {
        Some(id) => ctx.card(id)?.board,
        None => boards::current(ctx, asked.board.as_ref())?.slug,
    };
    let (limit, before) = (paging::page_size(asked.limit)?, paging::before(asked.cursor.as_deref())?);
    let (mut runs, total) = ctx.tx.recent_runs(&board, asked.task_id, asked.active == Some(true), before, limit + 1)?;
    let next_cursor = paging::cut_page(&mut runs, limit, |run| run.id.to_string());
    Ok(Runs { board, total, runs: runs.into_iter().map(Into::into).collect(), next_cursor })
}

/// The run whose transcript is meant.
pub fn run_for_transcript(ctx: &ReadCtx, asked: &ReadTranscript) -> Result<RunRecord> {
    let run = match (asked.run_id, asked.task_id) {
        (Some(id), _) => ctx.run(id)?,
        (None, Some(id)) => {
            let mut runs = ctx.tx.runs_of_card(ctx.card(id)?.id)?.into_iter();
            let latest = runs.rfind(|run| matches!(run.kind(), RunKind::Work | RunKind::Review | RunKind::Decompose));
            latest.ok_or_else(|| {
                Code::NotFound.because(format!("No agent has run on {id} yet.")).next(next_step::show(id))
            })?
        }
        (None, None) => return Err(Code::Invalid.because("Give a `run_id` or a `task_id`.")),
    };
    check_not_anothers_session(ctx, &run).map(|()| run)
}

/// An editor's conversation belongs to whoever opened it.
pub(crate) fn check_not_anothers_session(ctx: &ReadCtx, run: &RunRecord) -> Result<()> {
    if run.kind() == RunKind::Session && run.owner != ctx.caller.owner && !ctx.caller.is_person() {
        return Err(Code::Forbidden.because(format!("Run {} is another caller's ACP session.", run.id)));
    }
    Ok(())
}
