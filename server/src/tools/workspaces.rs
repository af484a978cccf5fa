//! Handlers that read or remove what runs leave on disk: transcripts, worktrees and saves.
#![expect(clippy::needless_pass_by_value, reason = "every handler has the registry's one signature")]

use std::{fs, io};

use ekiden_schemas::{
    Code,
    admin::{AskDiff, Collect, Collected, Delete, Diff, Empty, ReadTranscript, Transcript},
};

use super::{
    call::{Call, Step},
    stored_files::unusable,
};
use crate::{
    Result, access,
    board::{record, retention},
    runs::view,
    supervisor::{transcript, workspace},
};

const MAX_DIFF_BYTES: usize = 8 << 20;

pub(super) fn read_transcript(call: &Call, asked: ReadTranscript) -> Result<Step<Transcript>> {
    let run = call.read(|ctx| view::transcribed(ctx, &asked))?;
    let path = call.session.engine.home.transcript(run.id);
    let part = transcript::read(&path, asked.offset.unwrap_or_default()).map_err(|error| unusable(&path, &error))?;
    Ok(Step::Done(Transcript {
        run_id: run.id,
        text: part.text,
        next_offset: part.end,
        more: part.has_more || !run.is_over(),
    }))
}

pub(super) fn diff(call: &Call, asked: AskDiff) -> Result<Step<Diff>> {
    let card = call.read(|ctx| ctx.card(asked.task_id))?;
    let worked_in =
        card.state.workspace.as_ref().filter(|workspace| workspace.repository.is_some()).ok_or_else(|| {
            Code::Conflict
                .because(format!("{} has not been worked on in a git repository, so it has no diff.", card.id))
        })?;
    let diff =
        call.scope.settings.mask().apply(&workspace::diff(worked_in, card.completed_at.is_some(), MAX_DIFF_BYTES)?);
    Ok(Step::Done(Diff { task_id: card.id, branch: worked_in.branch.clone(), diff }))
}

pub(super) fn collect(call: &Call, asked: Collect) -> Result<Step<Collected>> {
    let due =
        call.read(|ctx| access::check_unlimited(ctx).and_then(|()| retention::due(ctx, asked.log_retention_days)))?;
    let dry_run = asked.dry_run == Some(true);
    let mut collected = workspace::collect(&call.session.engine.home, due, dry_run);
    if let Some(days) = asked.event_retention_days.filter(|_| !dry_run) {
        collected.events_removed = call.write(|ctx| record::prune_events(ctx, days))?;
    }
    Ok(Step::Done(collected))
}

pub(super) fn delete_card(call: &Call, asked: Delete) -> Result<Step<Empty>> {
    let runs = call.write(|ctx| {
        let runs = ctx.tx.runs_of_card(asked.task_id)?;
        record::delete(ctx, asked.task_id).map(|()| runs)
    })?;
    let home = &call.session.engine.home;
    for folder in
        runs.iter().flat_map(|run| [home.run(run.id), home.saves_of(run.id)]).chain([home.attachments(asked.task_id)])
    {
        if let Some(error) = fs::remove_dir_all(&folder).err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
            call.warn(format!("{} stays: {error}.", folder.display()));
        }
    }
    Ok(Step::Done(Empty {}))
}
