//! Handlers of delegation's tools.

use ekiden_schemas::{
    DelegationId,
    delegation::{
        AskStatus, CommandProgress, Control, ControlAction, Delegate, DelegateAction, DelegateReply, Delegated,
        Delegation, Progress, Report, Reported, RunUnconfined, StatusReply, UnconfinedReply,
    },
};

use super::call::{Call, Step};
use crate::{
    Result,
    runs::{control, delegate, requests, subagents, view},
    supervisor::workspace,
};

/// How long a cancellation waits for the processes to be gone.
const CANCEL_SECONDS: u32 = 15;

pub(super) fn delegate(call: &Call, asked: Delegate) -> Result<Step<DelegateReply>> {
    match asked.action.unwrap_or_default() {
        DelegateAction::Spawn => spawn(call, asked),
        DelegateAction::List => call.read(|ctx| subagents::list(ctx, &asked)).map(Step::Done),
        action @ (DelegateAction::Steer | DelegateAction::Stop) => {
            call.write(|ctx| subagents::control(ctx, action, asked)).map(Step::Done)
        }
    }
}

fn spawn(call: &Call, asked: Delegate) -> Result<Step<DelegateReply>> {
    let seconds = asked.wait_seconds;
    let (id, created) = call.write(|ctx| delegate::delegate(ctx, asked))?;
    call.wait(seconds, move |call, last| {
        Ok(finished(call, id, last)?.map(|delegation| DelegateReply::Spawned(Delegated { created, delegation })))
    })
}

#[expect(clippy::needless_pass_by_value, reason = "every handler has the registry's one signature")]
pub(super) fn status(call: &Call, asked: AskStatus) -> Result<Step<StatusReply>> {
    match asked.delegation_id {
        Some(id) => {
            call.wait(asked.wait_seconds, move |call, last| Ok(finished(call, id, last)?.map(StatusReply::One)))
        }
        None => call.read(|ctx| view::recent(ctx, &asked)).map(|recent| Step::Done(StatusReply::Recent(recent))),
    }
}

pub(super) fn control(call: &Call, asked: Control) -> Result<Step<Delegation>> {
    let (id, seconds) = (asked.delegation_id, if asked.action == ControlAction::Cancel { CANCEL_SECONDS } else { 0 });
    let runs = call.write(|ctx| control::control(ctx, asked))?;
    call.wait(Some(seconds), move |call, last| {
        let are_gone = call.read(|ctx| runs.iter().try_fold(true, |gone, run| Ok(gone && ctx.run(*run)?.is_over())))?;
        if are_gone || last { finished(call, id, true) } else { Ok(None) }
    })
}

pub(super) fn report(call: &Call, asked: Report) -> Result<Step<Reported>> {
    let own = call.read(|ctx| ctx.own_run())?.and_then(|run| run.state.workspace).filter(|workspace| workspace.made);
    // Whoever waits for the result looks at the branch at once.
    match own.map_or(Ok(None), |own| workspace::publish(&own.path)) {
        Err(refusal) if asked.failed != Some(true) => return Err(refusal),
        Ok(Some(warning)) => call.warn(warning),
        Err(refusal) => call.warn(refusal.to_string()),
        Ok(None) => {}
    }
    call.write(|ctx| control::report(ctx, asked))?.map(Step::Done)
}

/// The delegation, once it has finished, or `anyway`.
fn finished(call: &Call, id: DelegationId, anyway: bool) -> Result<Option<Delegation>> {
    let delegation = call.read(|ctx| view::delegation(ctx, id))?;
    let is_finished = delegation.status == Progress::Finished;
    if is_finished {
        call.tells_of(&id);
    }
    Ok((is_finished || anyway).then_some(delegation))
}

pub(super) fn run_unconfined(call: &Call, asked: RunUnconfined) -> Result<Step<UnconfinedReply>> {
    let approval = call.write(|ctx| requests::ask_to_run(ctx, asked))?;
    let run = call.scope.caller.run().unwrap_or_default();
    call.wait(None, move |call, last| match call.read(|ctx| requests::progress(ctx, run, approval))? {
        status @ (CommandProgress::Waiting | CommandProgress::Running) => {
            Ok(last
                .then(|| UnconfinedReply { status, output: "Make the same call again to go on waiting.".to_owned() }))
        }
        _ => call.write(|ctx| requests::take_result(ctx, run, approval)).map(Some),
    })
}
