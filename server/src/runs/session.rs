//! The rules of ACP sessions: whose they are, where they work, which agent serves them, and when they compact.

use std::path::PathBuf;

use ekiden_adapters::agents::Preset;
use ekiden_schemas::{
    Code, Refusal, SessionId,
    card::{Row, Status},
    event::Change,
    run::{RunKind, RunStatus},
};

use super::{ending, profiles};
use crate::{
    Result,
    board::{boards, paths, view},
    ctx::Ctx,
    model::{Caller, Job, Role, RunRecord, SessionRecord, SessionState, Staffing},
    store::Filter,
    text,
};

const PAGE: u32 = 50;
/// More cards than this are no plan that anyone reads.
const PLANNED_CARDS: u32 = 50;

pub(crate) fn open(ctx: &Ctx, profile: Option<String>, cwd: PathBuf) -> Result<SessionRecord> {
    profile.as_ref().map_or(Ok(()), |name| profiles::check(ctx.config, name))?;
    let board = ctx.caller.remote.then(|| boards::current(ctx, None)).transpose()?.map(|board| board.slug);
    let session = SessionRecord {
        id: ctx.tx.fresh_session_id()?,
        owner: ctx.caller.owner.clone(),
        cwd,
        updated_at: ctx.now,
        state: SessionState { profile, board, ..SessionState::default() },
    };
    if may_start_agent(ctx.caller) {
        folder(ctx, &session)?;
    }
    ctx.tx.save_session(&session).map(|()| session)
}

/// One of the caller's own sessions. Nobody else's is seen, not even by a person.
pub(crate) fn find(ctx: &Ctx, id: SessionId) -> Result<SessionRecord> {
    ctx.tx.session(id)?.filter(|session| is_own(ctx, session)).ok_or_else(|| unknown(&id.to_string()))
}

/// A token may be made again under its old name, with other boards.
fn is_own(ctx: &Ctx, session: &SessionRecord) -> bool {
    session.owner == ctx.caller.owner && session.state.board.as_ref().is_none_or(|board| ctx.caller.sees(board))
}

pub(crate) fn unknown(id: &str) -> Refusal {
    Code::NotFound.because(format!("You have no session `{}`. Call session/list or session/new.", text::headline(id)))
}

/// A page of the caller's sessions, the last used first, and the cursor of the next.
pub(crate) fn list(
    ctx: &Ctx,
    cwd: Option<&PathBuf>,
    cursor: Option<&str>,
) -> Result<(Vec<SessionRecord>, Option<String>)> {
    let mut found = ctx.tx.recent_sessions(&ctx.caller.owner, cwd, view::before(cursor)?, PAGE + 1)?;
    let next_cursor = view::cut_page(&mut found, PAGE, |(_, place)| place.to_string());
    Ok((found.into_iter().map(|(session, _)| session).filter(|session| is_own(ctx, session)).collect(), next_cursor))
}

pub(crate) fn delete(ctx: &Ctx, id: SessionId) -> Result<()> {
    end_agent(ctx, &find(ctx, id)?, "Its session was deleted.")?;
    ctx.tx.delete_session(id)
}

/// Changes what is known of a session, which counts as using it.
pub(crate) fn update<T>(ctx: &Ctx, id: SessionId, change: impl FnOnce(&mut SessionState) -> T) -> Result<T> {
    let mut session = find(ctx, id)?;
    let value = change(&mut session.state);
    ctx.tx.save_session(&SessionRecord { updated_at: ctx.now, ..session }).map(|()| value)
}

/// Admits a run for a session's agent, and gives the folder in which it works. It takes no slot, since a person is
/// waiting for it. The caller must take its lock before the commit.
pub(crate) fn start_agent(ctx: &Ctx, id: SessionId) -> Result<(RunRecord, PathBuf)> {
    if !may_start_agent(ctx.caller) {
        let error = format!("As {}, you may start no agent. The slash commands work without one.", ctx.caller.role);
        return Err(Code::Forbidden.because(error));
    }
    let session = find(ctx, id)?;
    let (staffing, folder) = (staff(ctx, session.state.profile.as_deref())?, folder(ctx, &session)?);
    let earlier = end_agent(ctx, &session, "Its session was opened elsewhere.")?;
    let is_same_agent = |run: &RunRecord| run.state.staffing.as_ref().is_some_and(|old| old.agent == staffing.agent);

    let board = boards::for_writing(ctx, None)?;
    if board.paused || ctx.tx.is_paused()? {
        return Err(Code::Unavailable.because("ekiden is paused, so no agent starts. `ekiden unpause` lifts that."));
    }
    let mut run = RunRecord::new(RunKind::Session, board.slug, None, &staffing.profile.name, ctx.caller);
    (run.status, run.live, run.started_at, run.state.begun) = (RunStatus::Running, true, Some(ctx.now), true);
    run.state.conversation = earlier.filter(is_same_agent).and_then(|run| run.state.conversation);
    run.state.staffing = Some(staffing);
    ctx.tx.insert_run(&mut run)?;
    let agent = Caller { role: Role::Agent, session: Some(id), ..ctx.caller.clone() };
    ctx.tx.save_job(run.id, &Job::Session(Box::new(agent)))?;
    ctx.log_run(&run, &Change::RunStarted { kind: run.kind, profile: run.profile.clone() })?;
    update(ctx, id, |state| state.run = Some(run.id)).map(|()| (run, folder))
}

/// Notes the agent's own name for the conversation. Until it has had a prompt, an agent may not be able to load it.
pub(crate) fn note_conversation(ctx: &Ctx, id: SessionId, conversation: String) -> Result<()> {
    let Some(mut run) = latest_run(ctx, &find(ctx, id)?)? else { return Ok(()) };
    run.state.conversation = Some(conversation);
    ctx.tx.save_run(&run)
}

/// Notes that the caller has saved a complete checkpoint, if it did so in a session whose agent has anything to compact.
pub(crate) fn note_checkpoint(ctx: &Ctx) -> Result<()> {
    let Some(session) = ctx.caller.session.map(|id| ctx.tx.session(id)).transpose()?.flatten() else { return Ok(()) };
    let has_talked = latest_run(ctx, &session)?.is_some_and(|run| run.state.conversation.is_some());
    update(ctx, session.id, |state| state.compaction_due = has_talked)
}

/// The board's open cards, those at work first.
pub(crate) fn open_cards(ctx: &Ctx) -> Result<Vec<Row>> {
    use Status::{Blocked, Ready, Review, Running, Scheduled, Todo, Triage};
    let (board, filter) = (boards::current(ctx, None)?.slug, Filter::default());
    let mut rows = ctx.tx.rows(&board, &[Running, Review, Blocked], &filter, None, PLANNED_CARDS)?;
    rows.extend(ctx.tx.rows(&board, &[Ready, Scheduled, Todo, Triage], &filter, None, PLANNED_CARDS)?);
    Ok(rows.into_iter().map(|(row, _)| row).take(PLANNED_CARDS as usize).collect())
}

pub(crate) fn may_start_agent(caller: &Caller) -> bool {
    matches!(caller.role, Role::Person | Role::Agent)
}

fn latest_run(ctx: &Ctx, session: &SessionRecord) -> Result<Option<RunRecord>> {
    Ok(session.state.run.map(|id| ctx.tx.run_record(id)).transpose()?.flatten())
}

/// Gives the session's latest run, which is not open any more.
fn end_agent(ctx: &Ctx, session: &SessionRecord, why: &str) -> Result<Option<RunRecord>> {
    let Some(mut run) = latest_run(ctx, session)? else { return Ok(None) };
    ending::end(ctx, &mut run, RunStatus::Cancelled, Some(why)).map(|()| Some(run))
}

/// ACP makes a client name a folder even where its token may name none, and then the agent gets one of its own.
fn folder(ctx: &Ctx, session: &SessionRecord) -> Result<PathBuf> {
    let (board, cwd) = (boards::current(ctx, None)?, &session.cwd);
    if ctx.caller.lineage.confined && board.folder.is_none() {
        return Ok(ctx.home.session_scratch(session.id));
    }
    let no_folder =
        || Code::Invalid.because(format!("`cwd` must be the whole path of a folder here, and is {}.", cwd.display()));
    if !cwd.is_absolute() {
        return Err(no_folder());
    }
    let folder = paths::folder(ctx, &board, cwd).map_err(|refusal| match &board.folder {
        Some(own) if ctx.caller.workspace.is_none() => refusal
            .code()
            .because(format!("Your token works only in its board's folder. Give {} as `cwd`.", own.display())),
        _ => refusal,
    })?;
    if ctx.machine.is_folder(&folder) { Ok(folder) } else { Err(no_folder()) }
}

/// The profile, played by an agent that speaks ACP. Where nothing names its agent, any that is installed will do.
fn staff(ctx: &Ctx, profile: Option<&str>) -> Result<Staffing> {
    let config = ctx.config;
    let named = profile.and_then(|name| profiles::own_agent(config, name)).or_else(|| config.default_agent.clone());
    let agent = if let Some(agent) = named {
        over_acp(ctx, &agent)?
    } else {
        let usual = profiles::describe(ctx, profile.unwrap_or_default(), &ctx.caller.lineage).agent;
        over_acp(ctx, &usual.ok_or_else(profiles::no_agent)?).or_else(|refusal| {
            Preset::ALL.iter().find_map(|preset| over_acp(ctx, &preset.to_string()).ok()).ok_or(refusal)
        })?
    };
    let profile = profiles::describe(ctx, profile.unwrap_or(&agent), &ctx.caller.lineage);
    let mode = config.profiles.get(&profile.name).and_then(|entry| entry.acp_mode.clone());
    Ok(Staffing { agent, mode, opaque: false, profile })
}

/// The agent itself, or the preset that reaches it over ACP.
fn over_acp(ctx: &Ctx, agent: &str) -> Result<String> {
    let definition = profiles::definition(ctx.config, agent)?;
    if definition.speaks_acp() {
        return profiles::installed(ctx, agent).map(|_| agent.to_owned());
    }
    let Some(twin) = definition.preset().and_then(Preset::over_acp) else {
        return Err(Code::Unavailable.because(format!(
            "The agent `{agent}` does not speak ACP. Start `ekiden acp` with a --profile whose agent is claude, codex, \
             hermes or of kind \"acp\"."
        )));
    };
    over_acp(ctx, &twin.to_string())
        .map_err(|refusal| refusal.code().because(format!("`{agent}` speaks ACP only through an adapter. {refusal}")))
}
