//! The caller that a run's processes are.

use ekiden_adapters::agents::Preset;
use ekiden_schemas::run::RunKind;

use crate::{
    Result,
    model::{Caller, Job, Lineage, Owner, Role, RunRecord},
    store::Tx,
};

pub(crate) fn caller_of(tx: &Tx, run: &RunRecord) -> Result<Caller> {
    let role = match run.kind {
        RunKind::Session => match tx.job(run.id)? {
            Some(Job::Session(caller)) => return Ok(*caller),
            _ => Role::Viewer,
        },
        RunKind::Work => Role::CardWorker,
        RunKind::Review => Role::Reviewer,
        RunKind::Reply | RunKind::Decompose => Role::Adviser,
        RunKind::Child if run.state.may_delegate => Role::Orchestrator,
        RunKind::Child => Role::Leaf,
        // A check runs code that an agent wrote.
        RunKind::Check | RunKind::Land | RunKind::Claim => Role::Viewer,
    };
    let staffing = run.state.staffing.as_ref();
    let vendor = staffing.and_then(|staffing| staffing.agent.parse::<Preset>().ok()?.vendor());
    Ok(Caller {
        name: run.profile.clone(),
        role,
        owner: Owner::Run(run.id),
        boards: vec![run.board.clone()],
        remote: false,
        card: run.card.filter(|_| run.kind != RunKind::Child),
        workspace: run.state.workspace.as_ref().map(|workspace| workspace.path.clone()),
        session: None,
        lineage: Lineage {
            tree: run.lineage.tree.or(Some(run.id)),
            ceiling: Some(staffing.map(|staffing| staffing.profile.approvals).unwrap_or_default()),
            vendor: vendor.map(|vendor| vendor.to_string()).or_else(|| run.lineage.vendor.clone()),
            sandboxed: run.lineage.sandboxed || run.state.confined,
            ..run.lineage.clone()
        },
    })
}
