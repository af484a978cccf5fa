//! What the parts of one supervisor share.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use ekiden_adapters::agents::Turn;
use ekiden_schemas::{RunId, run::RunKind};
use tokio_util::task::TaskTracker;

use super::{process::Keepers, transcript::Transcript};
use crate::{
    Result,
    ctx::Ctx,
    engine::{self, Engine, Scope},
    model::RunRecord,
    runs::{
        ending::{Cause, Exit},
        profiles,
    },
    settings::Settings,
};

pub(super) struct Supervised {
    pub(super) engine: Arc<Engine>,
    /// The run as it was admitted.
    pub(super) record: RunRecord,
    /// The settings as they were then.
    pub(super) settings: Arc<Settings>,
    /// Whether the kernel confines its agent's commands.
    pub(super) is_confined: bool,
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
        // The user's own client decides what a session's agent may do.
        let staffing = record.state.staffing.as_ref().filter(|_| record.kind != RunKind::Session);
        let is_confined = staffing.is_some_and(|staffing| {
            let definition = profiles::definition(&scope.settings.config, &staffing.agent);
            definition.is_ok_and(|agent| crate::sandbox::Restraint::of(&agent, staffing.profile.approvals).is_sandbox())
        });
        Ok(Self {
            engine,
            record,
            settings: scope.settings,
            is_confined,
            keepers,
            chores: TaskTracker::new(),
            progress,
        })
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
            exit.text.clone_from(&turn.text);
        }
    }

    pub(super) fn note_conversation(&self, conversation: Option<&str>) {
        self.progress().exit.conversation = conversation.map(str::to_owned);
    }

    /// The end of the transcript since [`Self::forget_tail`].
    pub(super) fn tail(&self) -> String {
        self.progress().transcript.tail()
    }

    pub(super) fn forget_tail(&self) {
        self.progress().transcript.forget_tail();
    }

    pub(super) async fn end_processes(&self) {
        self.keepers.end_all().await;
        self.chores.close();
        self.chores.wait().await;
    }

    /// All that there is to tell of the run.
    pub(super) fn exit(&self, cause: Cause) -> Exit {
        let mut progress = self.progress();
        Exit { cause, tail: progress.transcript.tail(), ..progress.exit.clone() }
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
