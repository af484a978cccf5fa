//! Drives a run's agent: gives it each prompt that the engine has for it, and says when it has ended its turn.

use std::{path::Path, sync::Arc};

use ekiden_adapters::{
    agents::{Agent, Definition, Ending},
    sandbox::follow_links,
};
use ekiden_schemas::{
    Code, Home,
    protocol::{AgentTask, Cause, Order, Preparation, Question, Report, Workspace},
};

use crate::{Result, home, host::RunHost, link, run::Run, workspace};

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
    let (prompt, resumes) =
        match run.link.report(Report::StartingAgent { workspace, is_confined: run.is_confined, preparation })? {
            Order::Message { text, resumes } => (text, resumes),
            other => return Err(link::unexpected(&other)),
        };
    let mut setup = host.setup(&task.agent);
    setup.earlier.take_if(|_| !resumes);
    let conversation = Conversation { agent: definition.open(setup, Arc::new(host)), run };
    converse(conversation, &definition, prompt).await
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

async fn converse(mut conversation: Conversation<'_>, definition: &Definition, mut prompt: String) -> Result<Cause> {
    let run = conversation.run;
    loop {
        let turn = conversation.agent.turn(&prompt).await;
        run.note_turn(&turn);
        match turn.ending {
            Ending::Normal => {}
            Ending::Exited { reason, .. } | Ending::Failed(reason) => return Ok(Cause::Failed(reason)),
            Ending::OutOfQuota(reason) => return Ok(Cause::OutOfQuota(reason)),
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
        prompt = text;
        run.transcribe(&format!("\n[ekiden] {prompt}\n"));
    }
}

/// Notes the conversation's id when it is dropped, so that a child that a limit ended in mid-turn can still be sent a
/// message.
struct Conversation<'a> {
    agent: Box<dyn Agent>,
    run: &'a Run,
}

impl Drop for Conversation<'_> {
    fn drop(&mut self) {
        self.run.note_conversation(self.agent.conversation());
    }
}
