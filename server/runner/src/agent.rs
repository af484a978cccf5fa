//! Drives a run's agent: gives it each prompt that the engine has for it, and says when it has ended its turn.

use std::{path::Path, sync::Arc, time::Duration};

use ekiden_adapters::{
    agents::{Agent, Definition, Ending, Preset, Setup, Turn, Vendor},
    sandbox::follow_links,
};
use ekiden_schemas::{
    Code, Home,
    protocol::{AgentTask, Cause, Order, Preparation, Question, Reading, Report, Workspace},
    run::Usage,
};

use crate::{Result, home, host::RunHost, link, rollout, run::Run, workspace};

/// How often Codex's record is read between its tool calls, before each of which the hook reads it.
const ROLLOUT_INTERVAL: Duration = Duration::from_millis(500);

struct Prepared {
    definition: Definition,
    workspace: Workspace,
    preparation: Preparation,
    host: RunHost,
}

pub(crate) async fn drive(run: &Arc<Run>, task: &AgentTask) -> Result<Cause> {
    let Prepared { definition, workspace, preparation, host } = match prepare(run, task).await {
        Ok(prepared) => prepared,
        Err(refusal) => return Ok(Cause::NotStarted(refusal.to_string())),
    };
    run.note_folder(workspace.path());
    let starting = Report::StartingAgent { workspace, is_confined: run.is_confined, preparation: preparation.clone() };
    let (prompt, resumes) = match run.link.report(starting)? {
        Order::Message { text, resumes } => (text, resumes),
        other => return Err(link::unexpected(&other)),
    };
    let mut setup = host.setup(&task.agent);
    setup.earlier.take_if(|_| !resumes);
    let host = Arc::new(host);
    let mut agent = definition.open(setup.clone(), host.clone());
    let mut turn = take_turn(run, &definition, &mut *agent, &prompt).await;
    if let Ending::Failed(why) = &turn.ending
        && resumes
        && let Order::Message { text, .. } = run.link.report(Report::ResumeFailed(preparation))?
    {
        run.transcribe(&format!("\n[ekiden] It starts afresh, as it could not go on in its conversation. {why}\n"));
        run.note_conversation(None);
        agent = definition.open(Setup { earlier: None, ..setup }, host);
        turn = take_turn(run, &definition, &mut *agent, &text).await;
    }
    converse(run, &definition, &mut *agent, turn).await
}

/// Gives the agent one prompt, and reports what it uses meanwhile and in all.
async fn take_turn(run: &Run, definition: &Definition, agent: &mut dyn Agent, prompt: &str) -> Turn {
    let is_codex = definition.preset().and_then(Preset::vendor) == Some(Vendor::Codex);
    let report_rollout = || rollout::report(&run.home, run.id, &*run.link).ok();
    let mut turning = agent.turn(prompt);
    let turn = loop {
        tokio::select! {
            turn = &mut turning => break turn,
            () = tokio::time::sleep(ROLLOUT_INTERVAL), if is_codex => drop(report_rollout()),
        }
    };
    report_rollout();
    run.note_turn(&turn);
    // Codex's own total lacks a request that it was killed after, and has what a person used in the thread.
    let is_known = is_codex && rollout::load(&run.home, run.id).is_some_and(|rollout| rollout.has_requests);
    if !definition.is_command() {
        run.report_use(Reading {
            turn: Some(if is_known { Usage::default() } else { turn.usage }),
            ..Reading::default()
        });
    }
    turn
}

async fn prepare(run: &Arc<Run>, task: &AgentTask) -> Result<Prepared> {
    let definition = run.settings.agent(&task.agent.name)?;
    let (workspace, preparation) = workspace::prepare(run, task).await?;
    check_unmoved(&run.home, task, workspace.path())?;
    let make_host = {
        let run = run.clone();
        let agent = task.agent.clone();
        let definition = definition.clone();
        let workspace = workspace.clone();
        move || RunHost::for_dispatched_agent(&run, &agent, &definition, &workspace)
    };
    let host = run.blocking(make_host).await?;
    Ok(Prepared { definition, workspace, preparation, host })
}

/// A folder that another run named was within that run's own. It may since have been swapped for a link to anywhere.
fn check_unmoved(home: &Home, task: &AgentTask, folder: &Path) -> Result<()> {
    let is_unmoved = match folder.strip_prefix(home.workspaces()) {
        Ok(below) => {
            home::workspace_of(home, folder).is_some_and(|top| below.starts_with(top.file_name().unwrap_or_default()))
        }
        Err(_) => !task.is_caused_by_run || follow_links(folder) == folder,
    };
    if is_unmoved {
        return Ok(());
    }
    Err(Code::Forbidden
        .because(format!("{} has become a link to another place.", folder.display()))
        .next("Name the folder anew."))
}

async fn converse(run: &Arc<Run>, definition: &Definition, agent: &mut dyn Agent, mut turn: Turn) -> Result<Cause> {
    loop {
        match turn.ending {
            Ending::Normal => {}
            Ending::Exited { reason, .. } | Ending::Failed(reason) => return Ok(Cause::Failed(reason)),
            Ending::OutOfQuota(reason) => return Ok(Cause::OutOfQuota(reason)),
            Ending::LoggedOut(reason) => return Ok(Cause::LoggedOut(reason)),
            Ending::Outage(reason) => return Ok(Cause::Outage(reason)),
            Ending::OutOfTurns => return Ok(Cause::OutOfTurns),
            Ending::NotStarted(reason) => return Ok(Cause::NotStarted(reason)),
        }
        if definition.is_command() {
            // Commits that cannot be published are not handed in, and the last report says why.
            if workspace::publish_own(run).await.is_ok() {
                run.link.ask(Question::CommandSucceeded { stdout: turn.text }).await?;
            }
            return Ok(Cause::Ended);
        }
        let Order::Message { text, .. } = run.link.ask(Question::TurnEnded).await? else { return Ok(Cause::TurnEnded) };
        run.transcribe(&format!("\n[ekiden] {text}\n"));
        turn = take_turn(run, definition, agent, &text).await;
    }
}
