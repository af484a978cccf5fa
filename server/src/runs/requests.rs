//! Requests that wait for a person: a tool call that is not known to be safe, or a command to run outside the sandbox.

use std::path::Path;

use ekiden_schemas::{
    Code, RunId,
    admin::{Approval, ApprovalDecision, ApprovalOutcome, DecideApproval, RememberedApproval},
    config::{Approvals, Toolset},
    delegation::{CommandProgress, RunUnconfined, UnconfinedReply},
    event::Change,
    run::Denial,
};

use super::oversight::{self, PATIENCE_SECONDS};
use crate::{
    Result,
    ctx::Ctx,
    mask::MASKED,
    model::{RunRecord, UnconfinedCommand},
    store::Topic,
};

/// More than a person would read before they allow it.
const MAX_ACTION_BYTES: usize = 64 << 10;

/// Asks a person about an action in `folder`, and gives the request's id. One that they have allowed for good is
/// allowed at once.
pub(crate) fn ask(ctx: &Ctx, id: RunId, action: &str, folder: &Path, seconds: u32) -> Result<i64> {
    if action.len() > MAX_ACTION_BYTES {
        return Err(Code::Limit.because("A request of over 64 KiB cannot be shown to a person. Make it shorter."));
    }
    let run = ctx.run(id)?;
    let pattern = pattern(ctx, &run, action, folder);
    let approval_id = ctx.tx.insert_approval(id, action, folder, &pattern, ctx.after(seconds))?;
    if ctx.tx.remembered_approvals()?.iter().any(|known| known.board == run.board && known.action == pattern) {
        settle(ctx, id, approval_id, ApprovalOutcome::Allowed)?;
    } else {
        let change =
            Change::ApprovalRequested { approval_id, action: action.to_owned(), folder: Some(folder.to_owned()) };
        ctx.log_run(&run, &change)?;
    }
    Ok(approval_id)
}

/// An action in words that hold for any run of the board, whichever workspace it has.
fn pattern(ctx: &Ctx, run: &RunRecord, action: &str, folder: &Path) -> String {
    let workspace = run.state.workspace.as_ref().map_or(folder, |workspace| workspace.path.as_path());
    let action = action.replace(&format!("{}/", workspace.display()), "$EKIDEN_WORKSPACE/");
    let (workspace, folder) = (ctx.machine.resolve(workspace), ctx.machine.resolve(folder));
    match folder.strip_prefix(&workspace).unwrap_or(&folder) {
        below if below.as_os_str().is_empty() => action,
        below => format!("In {}: {action}", below.display()),
    }
}

/// Lets a request expire unless it has been answered, and gives the outcome that stands.
pub(crate) fn close(ctx: &Ctx, id: RunId, approval_id: i64) -> Result<ApprovalOutcome> {
    ctx.tx.approval_outcome(approval_id)?.map_or_else(|| settle(ctx, id, approval_id, ApprovalOutcome::Expired), Ok)
}

/// What the model is told of a request that was not allowed.
pub(crate) fn refusal(outcome: ApprovalOutcome) -> Option<&'static str> {
    match outcome {
        ApprovalOutcome::Allowed => None,
        ApprovalOutcome::Denied => Some("A person was asked, and did not allow it."),
        ApprovalOutcome::Expired => Some("A person was asked, and did not answer in time."),
    }
}

pub(crate) fn waiting(ctx: &Ctx) -> Result<Vec<Approval>> {
    let mut approvals = ctx.tx.waiting_approvals(ctx.now)?;
    approvals.retain(|approval| ctx.caller.sees(&approval.board));
    Ok(approvals)
}

pub(crate) fn decide(ctx: &Ctx, asked: &DecideApproval) -> Result<()> {
    let id = asked.approval_id;
    let approval = waiting(ctx)?.into_iter().find(|approval| approval.approval_id == id).ok_or_else(|| {
        Code::NotFound.because(format!(
            "No request {id} is waiting: it has been answered, or has expired. `ekiden approvals` lists them."
        ))
    })?;
    let outcome = match (asked.decision, asked.always == Some(true)) {
        (ApprovalDecision::Allow, _) => ApprovalOutcome::Allowed,
        (ApprovalDecision::Deny, false) => ApprovalOutcome::Denied,
        (ApprovalDecision::Deny, true) => {
            return Err(Code::Invalid.because("Only an `allow` is remembered. Leave `always` out."));
        }
    };
    settle(ctx, approval.run_id, id, outcome)?;
    if asked.always == Some(true) {
        if approval.action.contains(MASKED) {
            return Err(Code::Invalid.because("The request holds a secret, so it cannot be remembered. Allow it once."));
        }
        // Other workers of the board may be waiting for the same answer.
        for alike in ctx.tx.remember_approval(id, &approval.board, ctx.now)? {
            settle(ctx, alike.run_id, alike.approval_id, outcome)?;
        }
    }
    Ok(())
}

pub(crate) fn remembered(ctx: &Ctx) -> Result<Vec<RememberedApproval>> {
    Ok(ctx.tx.remembered_approvals()?.into_iter().filter(|known| ctx.caller.sees(&known.board)).collect())
}

pub(crate) fn forget(ctx: &Ctx, id: i64) -> Result<()> {
    if !remembered(ctx)?.iter().any(|known| known.id == id) {
        return Err(Code::NotFound.because(format!("No answer {id} is remembered. `ekiden approvals` lists them.")));
    }
    ctx.tx.forget_approval(id)
}

fn settle(ctx: &Ctx, run: RunId, approval_id: i64, outcome: ApprovalOutcome) -> Result<ApprovalOutcome> {
    ctx.tx.settle_approval(approval_id, outcome)?;
    ctx.tx.ring(Topic::Run(run));
    ctx.log_run(&ctx.run(run)?, &Change::ApprovalDecided { approval_id, outcome }).map(|()| outcome)
}

/// Whether a run can ask to have a command run outside its sandbox.
pub(crate) fn may_leave_sandbox(run: &RunRecord) -> bool {
    let profile = run.state.staffing.as_ref().map(|staffing| &staffing.profile);
    run.state.confined
        && profile
            .is_some_and(|profile| profile.approvals == Approvals::Ask && profile.toolsets.contains(&Toolset::Terminal))
}

/// Asks to have a command run outside the caller's sandbox, or joins its earlier request for the same.
pub(crate) fn ask_to_run(ctx: &Ctx, asked: RunUnconfined) -> Result<i64> {
    let run = ctx.own_run()?.filter(may_leave_sandbox);
    let (run, workspace) = run.zip(ctx.caller.workspace.as_ref()).ok_or_else(|| {
        Code::Forbidden.because("Only a confined run whose approvals are `ask` can ask for this. Use your own shell.")
    })?;
    let (line, folder) = (asked.command.trim(), workspace.join(asked.folder.unwrap_or_default()));
    let folder = ctx.machine.resolve(&folder);
    if line.is_empty() || !ctx.machine.is_folder(&folder) {
        return Err(Code::Invalid
            .because(format!("Give a `command`, and a `folder` that exists. {} was meant.", folder.display())));
    }
    if let Some(earlier) =
        ctx.tx.commands_of(run.id)?.into_iter().find(|earlier| earlier.line == line && earlier.folder == folder)
    {
        return Ok(earlier.approval);
    }
    let approval = ask(ctx, run.id, line, &folder, PATIENCE_SECONDS)?;
    ctx.tx.insert_command(approval)?;
    // The store masks secrets, and what runs must be what was asked for.
    if command(ctx, run.id, approval)?.line != line {
        return Err(Code::Invalid.because("The command holds a secret. Have it read that from a variable or a file."));
    }
    Ok(approval)
}

fn command(ctx: &Ctx, run: RunId, approval: i64) -> Result<UnconfinedCommand> {
    let found = ctx.tx.commands_of(run)?.into_iter().find(|command| command.approval == approval);
    found.ok_or_else(|| Code::NotFound.because("Another call has been given this command's result."))
}

/// How far a command that the caller asked for has got.
pub(crate) fn progress(ctx: &Ctx, run: RunId, approval: i64) -> Result<CommandProgress> {
    let command = command(ctx, run, approval)?;
    Ok(match (ctx.tx.approval_outcome(approval)?, command.result) {
        (None, _) if ctx.now < command.expires_at => CommandProgress::Waiting,
        (Some(ApprovalOutcome::Allowed), None) => CommandProgress::Running,
        (Some(ApprovalOutcome::Allowed), Some(result)) if result.failure.is_none() => CommandProgress::Succeeded,
        (Some(ApprovalOutcome::Allowed), Some(_)) => CommandProgress::Failed,
        _ => CommandProgress::Denied,
    })
}

/// The reply for a command that has ended or was not allowed. Asking for it again is then a new request.
pub(crate) fn take_result(ctx: &Ctx, run: RunId, approval: i64) -> Result<UnconfinedReply> {
    let (status, command) = (progress(ctx, run, approval)?, command(ctx, run, approval)?);
    let output = match (refusal(close(ctx, run, approval)?), command.result) {
        (Some(reason), _) => {
            oversight::deny(ctx, run, Denial { action: command.line, reason: reason.to_owned() })?;
            reason.to_owned()
        }
        (None, result) => {
            let result = result.unwrap_or_default();
            [Some(result.output), result.failure].into_iter().flatten().collect::<Vec<_>>().join("\n")
        }
    };
    ctx.tx.delete_command(approval).map(|()| UnconfinedReply { status, output })
}
