//! Decides an agent's tool call, for the pre-tool hook and for ACP's permission requests alike.

use std::{
    io::Read,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use ekiden_adapters::{
    agents::{Action, Preset, Vendor, Verdict},
    sandbox::follow_links,
};
use ekiden_schemas::{Code, RunId, admin::ApprovalOutcome, config::Approvals, run::Denial};

use super::confinement::{self, Limits};
use crate::{
    Result,
    engine::{self, Engine},
    home::Home,
    runs::{
        approvals::{self, Decision, Policy},
        oversight, requests,
    },
    store::Topic,
};

/// A hook's input holds whole files that are about to be written.
const MAX_INPUT_BYTES: u64 = 64 << 20;

/// The hook that Claude Code, Codex and Hermes run before each tool call of a run. Gives what to print. Every
/// failure here is an answer, and a denial.
pub fn pre_tool(home: Result<Home>, vendor: Vendor, input: impl Read) -> String {
    let decide = std::panic::AssertUnwindSafe(|| {
        let mut bytes = Vec::new();
        let read = input.take(MAX_INPUT_BYTES).read_to_end(&mut bytes).map_err(serde_json::Error::io);
        let action = read.and_then(|_| vendor.action(&bytes));
        let action =
            action.map_err(|error| Code::Invalid.because(format!("The hook's input could not be read: {error}.")))?;
        let engine = Engine::open(home?, None)?;
        let run = engine.inside.ok_or_else(|| Code::Forbidden.because("This hook was started outside any run."))?;
        let scope = engine.own_scope()?;
        let count = |ctx: &crate::ctx::Ctx| {
            Ok((oversight::count(ctx, run, &action.to_string())?, ctx.run(run)?.state.confined))
        };
        let ((ended, is_confined), _) = engine.write(&scope, count)?;
        let patience = u32::try_from(vendor.patience().as_secs()).unwrap_or(u32::MAX).min(oversight::PATIENCE_SECONDS);
        let verdict = match ended {
            Some(why) => Verdict::Deny(why),
            None => engine::runtime()?.block_on(permit(&engine, run, &action, patience)),
        };
        if verdict != Verdict::Allow || !is_confined {
            return Ok(vendor.answer(&verdict));
        }
        vendor
            .answer_confined(&action, &confinement::wrappers(&engine.home, run))
            .or_else(|reason| deny(&engine, run, &action, reason).map(|verdict| vendor.answer(&verdict)))
    });
    let answer = std::panic::catch_unwind(decide).unwrap_or_else(|_| Err(engine::panicked()));
    answer.unwrap_or_else(|refusal| vendor.answer(&Verdict::Deny(refusal.to_string())))
}

/// Decides a call that has been counted, waiting up to `patience` seconds for a person, and records a denial.
pub(super) async fn permit(engine: &Arc<Engine>, run: RunId, action: &Action, patience: u32) -> Verdict {
    decide(engine, run, action, patience).await.unwrap_or_else(|refusal| Verdict::Deny(refusal.to_string()))
}

async fn decide(engine: &Engine, id: RunId, action: &Action, patience: u32) -> Result<Verdict> {
    let scope = engine.own_scope()?;
    let run = engine.read(&scope, |ctx| ctx.run(id))?;
    let Some((staffing, workspace)) = run.state.staffing.zip(run.state.workspace).filter(|_| run.status.is_open())
    else {
        return Ok(Verdict::Deny(format!("This run has ended as {}. End your turn now.", run.status)));
    };
    // A worker may run the check that it is held to, even one that only a person could have given.
    let verify =
        run.card.map(|card| engine.read(&scope, |ctx| ctx.card(card))).transpose()?.and_then(|card| card.spec.verify);
    let mut allowed_checks = scope.settings.config.allowed_checks(&run.board);
    allowed_checks.extend(verify.map(|verify| globset::escape(&verify)));
    let (profile, user_home) = (&staffing.profile, std::env::home_dir());
    let is_judged = profile.approvals != Approvals::Allow;
    let is_users_folder = is_judged && !engine.home.has_workspace(&workspace.path);
    let limits = if is_judged { Limits::kept(&engine.home, id)? } else { Limits::default() };
    let (uncommitted, listed_at) =
        if is_users_folder { confinement::users_work(&engine.home, id)? } else { (Vec::new(), SystemTime::UNIX_EPOCH) };
    let decision = approvals::decide(
        action,
        &Policy {
            approvals: profile.approvals,
            toolsets: &profile.toolsets,
            workspace: &workspace.path,
            is_users_folder,
            uncommitted: &uncommitted,
            sandbox: &limits.sandbox,
            is_confined: run.state.confined,
            user_home: user_home.as_deref(),
            allowed_checks: &allowed_checks,
            resolve: &follow_links,
            was_there: &|path| {
                let made = path.symlink_metadata().and_then(|found| found.created().or_else(|_| found.modified()));
                made.is_ok_and(|made| made <= listed_at)
            },
        },
    );
    // Hermes's file tools go through its shell, so the kernel would refuse them whatever a person said.
    let is_final = run.state.confined
        && staffing.agent.parse() == Ok(Preset::Hermes)
        && matches!(action, Action::Read(_) | Action::Edit(_));
    match decision {
        Decision::Allow => Ok(Verdict::Allow),
        Decision::Unknown(_) if profile.approvals == Approvals::Ask && !is_final => {
            let named = if let Action::Shell { folder, .. } = action { folder.as_deref() } else { None };
            let folder = named.map_or_else(|| workspace.path.clone(), |named| workspace.path.join(named));
            let outcome = ask_a_person(engine, id, &action.in_full(), &folder, patience).await?;
            requests::refusal(outcome).map_or(Ok(Verdict::Allow), |reason| deny(engine, id, action, reason.to_owned()))
        }
        Decision::Deny(reason) | Decision::Unknown(reason) => deny(engine, id, action, reason),
    }
}

fn deny(engine: &Engine, run: RunId, action: &Action, reason: String) -> Result<Verdict> {
    let denial = Denial { action: action.to_string(), reason: reason.clone() };
    engine.write(&engine.own_scope()?, |ctx| oversight::deny(ctx, run, denial)).map(|_| Verdict::Deny(reason))
}

async fn ask_a_person(
    engine: &Engine,
    run: RunId,
    action: &str,
    folder: &Path,
    patience: u32,
) -> Result<ApprovalOutcome> {
    let (scope, waiter) = (engine.own_scope()?, engine.store.subscribe(Topic::Run(run))?);
    let (request, _) = engine.write(&scope, |ctx| requests::ask(ctx, run, action, folder, patience))?;
    let answered = async {
        while engine.store.read(|tx| tx.approval_outcome(request))?.is_none() {
            waiter.rung().await;
            engine.store.settle()?;
        }
        Result::<()>::Ok(())
    };
    tokio::time::timeout(Duration::from_secs(patience.into()), answered).await.unwrap_or(Ok(()))?;
    Ok(engine.write(&scope, |ctx| requests::close(ctx, run, request))?.0)
}
