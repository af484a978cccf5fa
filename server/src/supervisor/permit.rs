//! Decides an agent's tool call, for the pre-tool hook and for ACP's permission requests alike.

use std::{io::Read, sync::Arc, time::Duration};

use ekiden_adapters::agents::{Action, Vendor, Verdict};
use ekiden_schemas::{Code, RunId, admin::ApprovalOutcome, config::Approvals, run::Denial};

use crate::{
    Result,
    engine::{self, Engine},
    home::Home,
    runs::{
        approvals::{self, Decision, Policy},
        oversight,
    },
    store::Topic,
};

/// A hook's input holds whole files that are about to be written.
const MAX_INPUT_BYTES: u64 = 64 << 20;

/// The hook that Claude Code, Codex and Hermes run before each tool call of a run. Gives what to print. Two of them
/// go ahead when a hook fails, so every failure here is an answer, and a denial.
pub(crate) fn pre_tool(home: Result<Home>, vendor: Vendor, input: impl Read) -> String {
    let decide = std::panic::AssertUnwindSafe(|| {
        let mut bytes = Vec::new();
        let read = input.take(MAX_INPUT_BYTES).read_to_end(&mut bytes).map_err(serde_json::Error::io);
        let action = read.and_then(|_| vendor.action(&bytes));
        let action =
            action.map_err(|error| Code::Invalid.because(format!("The hook's input could not be read: {error}.")))?;
        let engine = Engine::open(home?, None)?;
        let run = engine.inside.ok_or_else(|| Code::Forbidden.because("This hook was started outside any run."))?;
        let scope = engine.own_scope()?;
        let line = scope.settings.mask().apply(&action.to_string());
        if let Some(why) = engine.write(&scope, |ctx| oversight::count(ctx, run, &line))?.0 {
            return Ok(Verdict::Deny(why));
        }
        let patience = u32::try_from(vendor.patience().as_secs()).unwrap_or(u32::MAX).min(oversight::PATIENCE_SECONDS);
        Ok(engine::runtime()?.block_on(permit(&engine, run, &action, patience)))
    });
    let verdict = std::panic::catch_unwind(decide).unwrap_or_else(|_| Err(engine::panicked()));
    vendor.answer(&verdict.unwrap_or_else(|refusal| Verdict::Deny(refusal.error)))
}

/// Decides a call that has been counted, waiting up to `patience` seconds for a person, and records a denial.
pub(super) async fn permit(engine: &Arc<Engine>, run: RunId, action: &Action, patience: u32) -> Verdict {
    decide(engine, run, action, patience).await.unwrap_or_else(|refusal| Verdict::Deny(refusal.error))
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
    let mut allowed_checks = scope.settings.config.kanban.allowed_checks.clone();
    allowed_checks.extend(verify.map(|verify| globset::escape(&verify)));
    let user_home = std::env::home_dir();
    let decision = approvals::decide(
        action,
        &Policy {
            approvals: staffing.profile.approvals,
            toolsets: &staffing.profile.toolsets,
            workspace: &workspace.path,
            home: &engine.home,
            user_home: user_home.as_deref(),
            allowed_checks: &allowed_checks,
            resolve: &approvals::follow_links,
        },
    );
    let masked = |text: &str| scope.settings.mask().apply(text);
    let line = masked(&action.to_string());
    let reason = match decision {
        Decision::Allow => return Ok(Verdict::Allow),
        Decision::Unknown(_) if staffing.profile.approvals == Approvals::Ask => {
            let whole = if let Action::Shell { line, .. } = action { masked(line) } else { line.clone() };
            match ask_a_person(engine, id, &whole, patience).await? {
                ApprovalOutcome::Allowed => return Ok(Verdict::Allow),
                ApprovalOutcome::Denied => "A person was asked, and did not allow it.".to_owned(),
                ApprovalOutcome::Expired => "A person was asked, and did not answer in time.".to_owned(),
            }
        }
        Decision::Deny(reason) | Decision::Unknown(reason) => masked(&reason),
    };
    engine.write(&scope, |ctx| oversight::deny(ctx, id, Denial { action: line, reason: reason.clone() }))?;
    Ok(Verdict::Deny(reason))
}

async fn ask_a_person(engine: &Engine, run: RunId, action: &str, patience: u32) -> Result<ApprovalOutcome> {
    let (scope, waiter) = (engine.own_scope()?, engine.store.subscribe(Topic::Run(run))?);
    let (request, _) = engine.write(&scope, |ctx| oversight::ask(ctx, run, action, patience))?;
    let answered = async {
        while engine.store.read(|tx| tx.approval_outcome(request))?.is_none() {
            waiter.rung().await;
            engine.store.settle()?;
        }
        Result::<()>::Ok(())
    };
    tokio::time::timeout(Duration::from_secs(patience.into()), answered).await.unwrap_or(Ok(()))?;
    Ok(engine.write(&scope, |ctx| oversight::close(ctx, run, request))?.0)
}
