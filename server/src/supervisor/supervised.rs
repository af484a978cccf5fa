//! What the parts of one supervisor share.

use std::{
    ffi::OsString,
    path::Path,
    process::ExitStatus,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use ekiden_adapters::agents::Turn;
use ekiden_schemas::RunId;
use futures_util::StreamExt;
use tokio::io::AsyncRead;
use tokio_util::{io::ReaderStream, task::TaskTracker};

use super::{
    environment,
    process::{Keepers, Program},
    transcript::Transcript,
};
use crate::{
    Result,
    ctx::Ctx,
    engine::{self, Engine, Scope},
    model::RunRecord,
    runs::ending::{Cause, Exit},
    settings::Settings,
    text,
};

/// Characters of a command's output that are quoted when it fails.
const QUOTED_OUTPUT: usize = 3000;

pub(super) struct Supervised {
    pub(super) engine: Arc<Engine>,
    /// The run as it was admitted.
    pub(super) record: RunRecord,
    /// The settings as they were then.
    pub(super) settings: Arc<Settings>,
    pub(super) keepers: Keepers,
    /// Git work, which cannot be stopped half way.
    chores: TaskTracker,
    progress: Mutex<Progress>,
}

struct Progress {
    transcript: Transcript,
    last_sign_of_life: Instant,
    exit: Exit,
}

impl Supervised {
    pub(super) fn open(engine: Arc<Engine>, id: RunId) -> Result<Self> {
        let scope = engine.own_scope()?;
        let record = engine.read(&scope, |ctx| ctx.run(id))?;
        let transcript = Transcript::open(&engine.home.transcript(id), scope.settings.clone());
        let progress = Mutex::new(Progress { transcript, last_sign_of_life: Instant::now(), exit: Exit::default() });
        let keepers = Keepers::new(engine.home.clone(), id);
        Ok(Self { engine, record, settings: scope.settings, keepers, chores: TaskTracker::new(), progress })
    }

    pub(super) fn read<T>(&self, rule: impl FnOnce(&Ctx) -> Result<T>) -> Result<T> {
        self.engine.read(&self.scope()?, rule)
    }

    pub(super) fn write<T>(&self, rule: impl FnOnce(&Ctx) -> Result<T>) -> Result<T> {
        self.engine.write(&self.scope()?, rule).map(|(value, _warnings)| value)
    }

    fn scope(&self) -> Result<Scope> {
        let mut scope = self.engine.own_scope()?;
        scope.caller.lineage.on_behalf_of.clone_from(&self.record.lineage.on_behalf_of);
        Ok(scope)
    }

    /// The run as it is now.
    pub(super) fn current(&self) -> Result<RunRecord> {
        self.read(|ctx| ctx.run(self.record.id))
    }

    /// Does blocking work, which is finished before the run exits even if nobody waits for it any more.
    pub(super) async fn chore<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.chores.spawn_blocking(work).await.unwrap_or_else(|_| Err(engine::panicked()))
    }

    /// Adds to the transcript. Even empty text is a sign of life.
    pub(super) fn transcribe(&self, text: &str) {
        let mut progress = self.progress();
        progress.last_sign_of_life = Instant::now();
        progress.transcript.append(text);
    }

    pub(super) fn last_sign_of_life(&self) -> Instant {
        self.progress().last_sign_of_life
    }

    pub(super) fn masked(&self, text: &str) -> String {
        self.settings.mask().apply(text)
    }

    /// Keeps what a turn gave, in case the run is ended during the next.
    pub(super) fn note_turn(&self, turn: &Turn) {
        let exit = &mut self.progress().exit;
        exit.usage += turn.usage;
        if !turn.text.is_empty() {
            exit.text = self.masked(&turn.text);
        }
    }

    pub(super) fn note_conversation(&self, conversation: Option<&str>) {
        self.progress().exit.conversation = conversation.map(str::to_owned);
    }

    /// Runs a check or a set-up command under a keeper. If it fails, gives why, with the end of its output.
    pub(super) async fn run_command(&self, command: Vec<String>, folder: &Path) -> Result<(), String> {
        let line = shlex::try_join(command.iter().map(String::as_str)).unwrap_or_default();
        self.transcribe(&format!("$ {line}\n"));
        self.progress().transcript.forget_tail();
        let env: Vec<(OsString, OsString)> = environment::common(&self.engine.home, &self.record, folder);
        let kept = self.keepers.start(Program { command, cwd: folder.into(), env }).await;
        let kept = kept.map_err(|error| self.masked(&format!("`{line}` could not be started: {error}")))?;
        drop(kept.stdin);
        let ((), (), status): (_, _, std::io::Result<ExitStatus>) =
            tokio::join!(self.copy(kept.stdout), self.copy(kept.stderr), kept.exit);
        let how = match status {
            Ok(status) if status.success() => return Ok(()),
            Ok(status) => status.to_string(),
            Err(error) => error.to_string(),
        };
        let output = self.progress().transcript.tail();
        Err(self.masked(&format!(
            "`{line}` failed ({how}). The end of its output:\n{}",
            text::tail(output.trim_end(), QUOTED_OUTPUT)
        )))
    }

    async fn copy(&self, output: impl AsyncRead + Unpin) {
        let (mut chunks, mut pending) = (ReaderStream::new(output), Vec::new());
        while let Some(Ok(chunk)) = chunks.next().await {
            pending.extend(chunk);
            let whole = super::transcript::whole_characters(&pending);
            self.transcribe(&String::from_utf8_lossy(&pending[..whole]));
            pending.drain(..whole);
        }
        self.transcribe(&String::from_utf8_lossy(&pending));
    }

    pub(super) async fn end_processes(&self) {
        self.keepers.end_all().await;
        self.chores.close();
        self.chores.wait().await;
    }

    /// All that there is to tell of the run, with no secret in it.
    pub(super) fn exit(&self, mut cause: Cause) -> Exit {
        if let Cause::Failed(why) | Cause::OutOfQuota(why) | Cause::NotStarted(why) = &mut cause {
            *why = self.masked(why);
        }
        let mut progress = self.progress();
        Exit { cause, tail: progress.transcript.tail(), ..progress.exit.clone() }
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
