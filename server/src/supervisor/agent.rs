//! Drives a run's agent: its prompt, its follow-ups and its one reminder.

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use ekiden_adapters::{
    agents::{Action, Agent, Definition, Earlier, Ending, Host, Launch, Process, Setup, Verdict},
    git::Checkout,
};
use ekiden_schemas::{Code, run::RunKind};

use super::{
    environment, permit,
    process::{self, Program},
    supervised::Supervised,
    workspace,
};
use crate::{
    Result,
    board::complete::{self, Completion},
    model::{RunRecord, Staffing},
    runs::{brief, control, ending::Cause, identity, oversight, placement, profiles},
    store::Topic,
};

pub(super) async fn drive(run: &Arc<Supervised>) -> Result<Cause> {
    let id = run.record.id;
    let staffing = staffing(run)?;
    let prepared =
        async { Ok((profiles::definition(&run.settings.config, &staffing.agent)?, workspace::prepare(run).await?)) };
    let prepared: Result<_> = prepared.await;
    let (definition, (workspace, findings)) = match prepared {
        Ok(prepared) => prepared,
        Err(refusal) => return Ok(Cause::NotStarted(refusal.error)),
    };
    let folder = workspace.path.clone();
    let (mut prompt, resumes) = run.write(|ctx| {
        let record = placement::begin(ctx, id, Some(workspace))?;
        let messages = control::take_inbox(ctx, id)?.join("\n\n");
        if record.state.conversation.is_some() && !messages.is_empty() {
            return Ok((messages, true));
        }
        let caller = identity::caller_of(ctx.tx, &record)?;
        let prompt = brief::prompt(&ctx.acting_as(&caller), &record, &findings)?;
        Ok((if messages.is_empty() { prompt } else { format!("{prompt}\n\n## Added since\n{messages}") }, false))
    })?;

    let host = Arc::new(RunHost::new(run, &definition, &folder));
    let mut conversation = Conversation { agent: definition.open(setup(run, staffing, folder, resumes), host), run };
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
            return conclude_command(run, run.masked(&turn.text)).await;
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
        return Ok(Cause::Failed(format!("Its work did not pass the gate. {}", refusal.error)));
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

pub(super) fn setup(run: &Supervised, staffing: &Staffing, cwd: PathBuf, resumes: bool) -> Setup {
    let (home, state, profile) = (&run.engine.home, &run.record.state, &staffing.profile);
    let [binary, root] = [process::binary(), home.root()].map(|path| path.to_string_lossy().into_owned());
    let earlier =
        state.conversation.clone().filter(|_| resumes).map(|conversation| Earlier { conversation, usage: state.usage });
    Setup {
        model: profile.model.clone(),
        provider: profile.provider.clone(),
        mode: staffing.mode.clone(),
        approvals: profile.approvals,
        toolsets: profile.toolsets.clone(),
        server: [&binary, "mcp", "--home", &root, "--run", &run.record.id.to_string()].map(str::to_owned).into(),
        hook: vec![binary, "pre-tool".to_owned()],
        files: home.run(run.record.id),
        writable: Checkout::discover(&cwd).map(|checkout| checkout.git_dirs()).unwrap_or_default(),
        earlier,
        cwd,
    }
}

/// The supervisor, as an agent's adapter sees it.
pub(super) struct RunHost {
    run: Arc<Supervised>,
    folder: PathBuf,
    pub(super) env: Vec<(OsString, OsString)>,
}

impl RunHost {
    pub(super) fn new(run: &Arc<Supervised>, definition: &Definition, folder: &Path) -> Self {
        let own =
            definition.environment(|name| run.settings.dotenv.get(name).cloned(), |name| std::env::var(name).ok());
        let mut env = environment::common(&run.engine.home, &run.record, folder);
        env.extend(own.into_iter().map(|(name, value)| (name.into(), value.into())));
        Self { run: run.clone(), folder: folder.to_owned(), env }
    }
}

#[async_trait]
impl Host for RunHost {
    fn network(&self) -> ekiden_adapters::network::Network {
        self.run.settings.network()
    }

    async fn spawn(&self, launch: Launch) -> io::Result<Process> {
        let env = self
            .env
            .iter()
            .cloned()
            .chain(launch.env.into_iter().map(|(name, value)| (name.into(), value.into())))
            .collect();
        let kept =
            self.run.keepers.start(Program { command: launch.command, cwd: self.folder.clone().into(), env }).await?;
        Ok(Process {
            stdin: Box::new(kept.stdin),
            stdout: Box::new(kept.stdout),
            stderr: Box::new(kept.stderr),
            exit: kept.exit,
        })
    }

    fn transcribe(&self, text: &str) {
        self.run.transcribe(text);
    }

    fn saw(&self, action: &Action) {
        let line = self.run.masked(&action.to_string());
        if let Err(refusal) = self.run.write(|ctx| oversight::count(ctx, self.run.record.id, &line)) {
            tracing::warn!(%refusal, "a tool call was not counted");
        }
    }

    async fn permit(&self, action: &Action) -> Verdict {
        permit::permit(&self.run.engine, self.run.record.id, action, oversight::PATIENCE_SECONDS).await
    }
}
