//! The caller that a run's processes are.

use ekiden_schemas::{config::Approvals, run::RunKind};

use crate::{
    Result,
    model::{Caller, Lineage, Owner, Role, RunInput, RunRecord, RunState},
    rules::{common::profiles, context::ReadCtx},
};

pub fn caller_of(ctx: &ReadCtx, run: &RunRecord) -> Result<Caller> {
    let role = match &run.state {
        RunState::Session { .. } => match ctx.tx.run_input(run.id)? {
            Some(RunInput::Session(caller)) => return Ok(*caller),
            _ => Role::Viewer,
        },
        RunState::Work { .. } => Role::CardWorker,
        RunState::Review { .. } => Role::Reviewer,
        RunState::Reply { .. } | RunState::Decompose { .. } => Role::Adviser,
        RunState::Child { child, .. } if child.may_delegate => Role::Orchestrator,
        RunState::Child { .. } => Role::Leaf,
        // A check runs code that an agent wrote.
        RunState::Check | RunState::Land(_) | RunState::Claim { .. } | RunState::Imported { .. } => Role::Viewer,
    };
    let agent = run.state.agent();
    let vendor = agent.and_then(|agent| profiles::preset(ctx, &agent.profile.agent)?.vendor.clone());
    Ok(Caller {
        name: run.profile.clone(),
        role,
        owner: Owner::Run(run.id),
        boards: vec![run.board.clone()],
        remote: false,
        card: run.card.filter(|_| run.kind() != RunKind::Child),
        workspace: run.workspace().map(|workspace| workspace.path().to_owned()),
        session: None,
        connection: None,
        lineage: Lineage {
            tree: run.lineage.tree.or(Some(run.id)),
            cause: run.card.or(run.lineage.cause),
            max_approvals: Some(agent.map_or_else(Approvals::default, |agent| agent.profile.approvals)),
            vendor: vendor.or_else(|| run.lineage.vendor.clone()),
            caused_by_confined_run: run.lineage.caused_by_confined_run || agent.is_some_and(|agent| agent.is_confined),
            ..run.lineage.clone()
        },
    })
}
