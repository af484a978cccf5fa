//! Draws up what a runner is asked to do.

use std::collections::BTreeMap;

use ekiden_schemas::{
    Code, SessionId, TaskId,
    protocol::{
        AgentSpec, AgentTask, Assignment, CheckTask, ConfinedCode, SessionTask, Task, Workspace, WorkspaceRequest,
    },
    run::RunKind,
};

use crate::{
    Result,
    model::{AgentRun, RunRecord, RunState},
    rules::{
        board::{gate, merge_queue, work},
        common::holders,
        context::{Ctx, ReadCtx},
        lifecycle::{placement, remote_folders},
        runs::{confined_code, sessions},
    },
};

pub(super) fn assignment(ctx: &ReadCtx, run: &RunRecord) -> Result<Assignment> {
    let task = match &run.state {
        RunState::Work { agent, .. }
        | RunState::Review { agent }
        | RunState::Decompose { agent, .. }
        | RunState::Reply { agent, .. }
        | RunState::Child { agent, .. } => Task::Agent(Box::new(agent_task(ctx, run, agent)?)),
        RunState::Check => Task::Check(Box::new(check_task(ctx, run)?)),
        RunState::Land(_) => Task::Land(Box::new(merge_queue::task(&holders::card_to_read(ctx, run.card)?)?)),
        RunState::Claim { .. } | RunState::Session { .. } | RunState::Imported { .. } => {
            return Err(Code::Internal.because(format!("Run {} is not one that is dispatched.", run.id)));
        }
    };
    with_task(ctx, run, task)
}

/// Admits the run of an ACP session's agent, and gives its assignment. The caller must take the run's lock before the
/// commit.
pub fn session_assignment(ctx: &Ctx, session: SessionId) -> Result<Assignment> {
    let (run, agent, folder) = sessions::start_agent(ctx, session)?;
    // A token that has boards of its own is not sent to the server's.
    let server_board = ctx.location.server_board.clone().filter(|_| ctx.caller.boards.is_empty());
    let task = SessionTask {
        agent: agent_spec(&run, &agent),
        folder,
        board: ctx.location.board.clone().or(server_board),
        instructions: agent.profile.instructions,
    };
    with_task(ctx, &run, Task::Session(Box::new(task)))
}

fn with_task(ctx: &ReadCtx, run: &RunRecord, task: Task) -> Result<Assignment> {
    let folder = match &task {
        Task::Agent(task) => match &task.workspace {
            WorkspaceRequest::Scratch { .. } => None,
            WorkspaceRequest::Folder { path, .. } => Some(path.as_path()),
            WorkspaceRequest::Worktree(request) => Some(request.source.as_path()),
        },
        Task::Session(task) => Some(task.folder.as_path()),
        Task::Check(task) => task.workspace.as_ref().map(Workspace::path),
        Task::Land(task) => Some(task.repository.as_path()),
    };
    let confined_code = ConfinedCode {
        is_in_workspace: folder.map_or(Ok(false), |folder| confined_code::is_in(ctx, Some(run), folder))?,
        edited_folders: confined_code::edited_folders(ctx, run)?,
    };
    Ok(Assignment {
        run: run.id,
        board: run.board.clone(),
        card: run.card.filter(|_| run.state.child().is_none()),
        timeout_seconds: run.state.agent().and_then(|agent| agent.timeout_seconds),
        slot_number: run.slot_number,
        confined_code,
        private_cards: run.lineage.is_private.then(|| related_cards(ctx, run)).transpose()?,
        remote: remote_folders::remote_work(ctx, run)?,
        task,
    })
}

/// A run's card, the card whose work caused it, and their parents.
fn related_cards(ctx: &ReadCtx, run: &RunRecord) -> Result<Vec<TaskId>> {
    let mut cards = Vec::new();
    for id in run.card.into_iter().chain(run.lineage.cause) {
        cards.push(id);
        cards.extend(ctx.tx.parents(id)?);
    }
    Ok(cards)
}

fn agent_task(ctx: &ReadCtx, run: &RunRecord, agent: &AgentRun) -> Result<AgentTask> {
    let card = run.card.map(|id| ctx.card(id)).transpose()?;
    let is_review = matches!(run.state, RunState::Review { .. });
    let worked_in = card.as_ref().and_then(|card| card.state.workspace.clone());
    Ok(AgentTask {
        agent: agent_spec(run, agent),
        workspace: placement::request(ctx, run)?,
        is_caused_by_run: run.lineage.tree.is_some(),
        forbidden_files: card
            .iter()
            .filter(|_| run.kind() == RunKind::Work)
            .flat_map(|card| card.spec.forbidden_files.clone())
            .collect(),
        verify: card.and_then(|card| card.spec.verify),
        under_review: worked_in.filter(|workspace| is_review && workspace.git().is_some()),
    })
}

fn agent_spec(run: &RunRecord, agent: &AgentRun) -> AgentSpec {
    let profile = agent.profile.clone();
    AgentSpec {
        name: profile.agent,
        model: profile.model,
        provider: profile.provider,
        acp_mode: profile.acp_mode,
        toolsets: profile.toolsets,
        approvals: profile.approvals,
        is_opaque: profile.is_opaque,
        // A worker has its own logins.
        account: if run.worker.is_none() { run.lineage.account.clone() } else { BTreeMap::new() },
        conversation: agent.conversation.clone(),
        usage: run.conversation_usage(),
        was_cut_off: agent.continuity.was_cut_off,
    }
}

fn check_task(ctx: &ReadCtx, run: &RunRecord) -> Result<CheckTask> {
    let card = holders::card_to_read(ctx, run.card)?;
    let mut parents = if card.spec.land { work::of_parents(ctx, &card)? } else { Vec::new() };
    parents.retain(|parent| parent.is_direct && parent.landed.is_none() && !parent.work.is_in_users_folder);
    let submission = ctx.tx.submission(run.id)?;
    Ok(CheckTask {
        workspace: submission.workspace,
        wanted: gate::wanted_facts(ctx, &card, &submission.by, parents),
        checks: card.spec.checks().cloned().collect(),
    })
}
