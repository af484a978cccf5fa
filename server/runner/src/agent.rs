//! Drives a run's agent: its prompt, its follow-ups and its one reminder.

use std::{path::Path, sync::Arc};

use ekiden_adapters::agents::{Agent, Definition, Ending};
use ekiden_schemas::{Code, run::RunKind};

use super::{host::RunHost, supervised::Supervised, unconfined, workspace};
use crate::{
    Result,
    board::complete::{self, Completion},
    model::{RunRecord, Staffing, Workspace},
    runs::{
        brief::{self, Findings},
        confined, control,
        ending::Cause,
        identity, placement, profiles, requests,
    },
    store::Topic,
};

struct Prepared {
    definition: Definition,
    workspace: Workspace,
    findings: Findings,
    host: RunHost,
}

pub(super) async fn drive(run: &Arc<Supervised>) -> Result<Cause> {
    let id = run.record.id;
    let Prepared { definition, workspace, findings, host } = match prepare(run).await {
        Ok(prepared) => prepared,
        Err(refusal) => return Ok(Cause::NotStarted(refusal.to_string())),
    };
    let (record, prompt, resumes) = run.write(|ctx| {
        let mut record = placement::begin(ctx, id, Some(workspace))?;
        record.state.confined = run.is_confined;
        ctx.tx.save_run(&record)?;
        let messages = control::take_inbox(ctx, id)?.join("\n\n");
        if record.state.conversation.is_some() && !messages.is_empty() {
            return Ok((record, messages, true));
        }
        let caller = identity::caller_of(ctx.tx, &record)?;
        let prompt = brief::prompt(&ctx.acting_as(&caller), &record, &findings)?;
        Ok((
            record,
            if messages.is_empty() { prompt } else { format!("{prompt}\n\n## Added since\n{messages}") },
            false,
        ))
    })?;

    let setup = host.setup(staffing(run)?, resumes);
    let conversation = Conversation { agent: definition.open(setup, Arc::new(host)), run };
    tokio::select! {
        cause = converse(conversation, &definition, prompt) => cause,
        Err(refusal) = unconfined::serve(run), if requests::may_leave_sandbox(&record) => Err(refusal),
    }
}

async fn prepare(run: &Arc<Supervised>) -> Result<Prepared> {
    let definition = profiles::definition(&run.settings.config, &staffing(run)?.agent)?;
    let (workspace, findings) = workspace::prepare(run).await?;
    check_unmoved(run, &workspace.path)?;
    if run.is_confined {
        run.write(|ctx| confined::note(ctx, &run.record, &workspace.path))?;
    }
    let (supervised, agent, folder) = (run.clone(), definition.clone(), workspace.path.clone());
    let host = run.chore(move || RunHost::new(&supervised, staffing(&supervised)?, &agent, &folder)).await?;
    Ok(Prepared { definition, workspace, findings, host })
}

/// A folder that another run named was within that run's own. It may since have been swapped for a link to anywhere.
fn check_unmoved(run: &Supervised, folder: &Path) -> Result<()> {
    let (home, is_by_a_run) = (&run.engine.home, run.record.lineage.tree.is_some());
    let stays = match folder.strip_prefix(home.workspaces()) {
        Ok(below) => {
            home.workspace_of(folder).is_some_and(|top| below.starts_with(top.file_name().unwrap_or_default()))
        }
        Err(_) => !is_by_a_run || ekiden_adapters::sandbox::follow_links(folder) == folder,
    };
    if stays {
        return Ok(());
    }
    Err(Code::Forbidden
        .because(format!("{} has become a link to another place. Name the folder anew.", folder.display())))
}

async fn converse(mut conversation: Conversation<'_>, definition: &Definition, mut prompt: String) -> Result<Cause> {
    let (run, id) = (conversation.run, conversation.run.record.id);
    let mut may_remind = definition.continues() && definition.has_our_tools();
    loop {
        let turn = conversation.agent.turn(&prompt).await;
        run.note_turn(&turn);
        match turn.ending {
            Ending::Normal => {}
            Ending::Exited { reason, .. } | Ending::Failed(reason) => return Ok(Cause::Failed(reason)),
            Ending::OutOfQuota(reason) => return Ok(Cause::OutOfQuota(reason)),
            Ending::OutOfTurns => {
                return Ok(Cause::OutOfBudget("The agent reached its own limit on turns or tokens.".to_owned()));
            }
            Ending::NotStarted(reason) => return Ok(Cause::NotStarted(reason)),
        }
        if definition.is_command() {
            return conclude_command(run, turn.text).await;
        }
        let current = after_check(run).await?;
        if current.status.is_open() && !current.state.inbox.is_empty() {
            prompt = run.write(|ctx| control::take_inbox(ctx, id))?.join("\n\n");
            may_remind = definition.has_our_tools();
        } else if let Some(reminder) = run.read(|ctx| brief::reminder(ctx, &current))?.filter(|_| may_remind) {
            (prompt, may_remind) = (reminder, false);
        } else {
            return Ok(Cause::Stopped);
        }
        run.transcribe(&format!("\n[ekiden] {prompt}\n"));
    }
}

/// Notes its name when it is dropped, so that a child that a limit ended in mid-turn can still be sent a message.
struct Conversation<'a> {
    agent: Box<dyn Agent>,
    run: &'a Supervised,
}

impl Drop for Conversation<'_> {
    fn drop(&mut self) {
        self.run.note_conversation(self.agent.conversation());
    }
}

/// A command that exits with 0 on a card has said that the card is done, and the gate has its say.
async fn conclude_command(run: &Supervised, stdout: String) -> Result<Cause> {
    let current = after_check(run).await?;
    if current.kind != RunKind::Work || !current.status.is_open() {
        return Ok(Cause::Succeeded);
    }
    if let Err(refusal) = workspace::publish_own(run).await {
        return Ok(Cause::Failed(format!("Its work did not pass the gate. {}", refusal.to_string())));
    }
    let completion =
        run.write(|ctx| complete::implied(&ctx.acting_as(&identity::caller_of(ctx.tx, &current)?), stdout))?;
    let Completion::Checking(check) = completion else { return Ok(Cause::Succeeded) };
    after_check(run).await?;
    let fault = run.read(|ctx| ctx.run(check))?.error;
    Ok(fault.map_or(Cause::Succeeded, |fault| Cause::Failed(format!("Its work did not pass the gate. {fault}"))))
}

/// The run, once no check of its completion is under way. A worker keeps its slot until then.
async fn after_check(run: &Supervised) -> Result<RunRecord> {
    let id = run.record.id;
    let is_checking =
        || run.read(|ctx| Ok(ctx.tx.active_runs_below(id)?.iter().any(|below| below.kind == RunKind::Check)));
    if is_checking()? {
        let waiter = run.engine.store.subscribe(Topic::Run(id))?;
        while run.engine.store.settle().and_then(|()| is_checking())? {
            // The check's own supervisor and keeper may both have been killed, and then nobody rings.
            if tokio::time::timeout(std::time::Duration::from_secs(30), waiter.rung()).await.is_err() {
                run.engine.tend()?;
            }
        }
    }
    run.current()
}

pub(super) fn staffing(run: &Supervised) -> Result<&Staffing> {
    run.record.state.staffing.as_ref().ok_or_else(|| Code::Internal.because("The run names no agent."))
}
