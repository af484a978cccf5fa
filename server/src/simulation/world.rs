//! The rules over a real store, with a clock that is set by hand, and no process.

use std::path::{Path, PathBuf};

use ekiden_schemas::{RunId, TaskId, Timestamp, config::Config};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    Result,
    board::create,
    ctx::{Ctx, Effects, Here, Machine, Position},
    home::Home,
    model::{Caller, Card, RunRecord},
    runs::{
        control, dispatch,
        ending::{self, Cause},
        identity,
    },
    settings,
    store::{Store, Tx},
};

const AGENTS: &str = r#"
    [agents]
    ann = { kind = "command", command = ["scripted"] }
    bob = { kind = "acp", command = ["scripted"] }
"#;

pub(super) struct World {
    pub(super) now: Timestamp,
    pub(super) config: Config,
    pub(super) store: Store,
    /// The warnings of the last write.
    pub(super) warnings: Vec<String>,
    home: Home,
    _folder: tempfile::TempDir,
}

/// Every path is a folder, and `/shop` is a repository.
struct FakeMachine;

impl Machine for FakeMachine {
    fn has_program(&self, program: &str) -> bool {
        program == "scripted"
    }

    fn is_folder(&self, _: &Path) -> bool {
        true
    }

    fn resolve(&self, path: &Path) -> PathBuf {
        path.to_owned()
    }

    fn position(&self, folder: &Path) -> Option<Position> {
        let head = "c".repeat(40).parse().ok();
        folder.starts_with("/shop").then(|| Position { repository: "/shop".into(), head, branch: Some("main".into()) })
    }
}

impl World {
    /// With the agents `ann` and `bob`, and this much more config.
    pub(super) fn new(config: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::locate(Some(folder.path().to_owned())).unwrap();
        let config = settings::parse_config(&format!("{config}\n{AGENTS}")).unwrap();
        let (now, store) = (Timestamp(1_800_000_000), Store::new(home.clone()));
        Self { now, config, store, warnings: Vec::new(), home, _folder: folder }
    }

    pub(super) fn read<T>(&self, rule: impl FnOnce(&Ctx) -> Result<T>) -> T {
        self.store.read(|tx| self.with_ctx(tx, &Caller::server(), rule)).unwrap()
    }

    /// A write as the engine makes it, but the runs that it admits get no supervisor.
    pub(super) fn write<T>(&mut self, caller: &Caller, rule: impl FnOnce(&Ctx) -> Result<T>) -> Result<T> {
        let (value, warnings) = self.store.write(&crate::mask::Mask::default(), |tx| {
            self.with_ctx(tx, caller, |ctx| {
                dispatch::advance(ctx)?;
                let value = rule(ctx)?;
                if ctx.effects.wants_dispatch() {
                    dispatch::admit(ctx)?;
                }
                Ok((value, ctx.effects.take_warnings()))
            })
        })?;
        self.warnings = warnings;
        Ok(value)
    }

    /// A tool's rule, behind the fence that its handler has.
    pub(super) fn call<A: DeserializeOwned, T>(
        &mut self,
        caller: &Caller,
        rule: fn(&Ctx, A) -> Result<T>,
        arguments: Value,
    ) -> Result<T> {
        self.write(caller, |ctx| ctx.fence().and_then(|()| rule(ctx, serde_json::from_value(arguments).unwrap())))
    }

    fn with_ctx<T>(&self, tx: &Tx, caller: &Caller, rule: impl FnOnce(&Ctx) -> Result<T>) -> Result<T> {
        let here = &Here { folder: (!caller.remote).then(|| "/shop".into()), ..Here::default() };
        let (config, home, effects) = (&self.config, &self.home, &Effects::default());
        rule(&Ctx { tx, now: self.now, caller, here, config, home, machine: &FakeMachine, effects })
    }

    /// Moves the clock, and does what a process that keeps time would.
    pub(super) fn wait(&mut self, seconds: u32) {
        self.now = self.now.plus(seconds);
        if self.read(dispatch::has_work) {
            let dispatch = |ctx: &Ctx| {
                ctx.dispatch();
                Ok(())
            };
            self.write(&Caller::server(), dispatch).unwrap();
        }
    }

    pub(super) fn new_card(&mut self, caller: &Caller, mut fields: Value) -> TaskId {
        fields["title"] = "A card".into();
        self.call(caller, create::create, fields).unwrap().task_id.unwrap()
    }

    pub(super) fn card(&self, id: TaskId) -> Card {
        self.read(|ctx| ctx.card(id))
    }

    pub(super) fn live_runs(&self) -> Vec<RunRecord> {
        self.read(|ctx| ctx.tx.active_runs()).into_iter().filter(|run| run.live).collect()
    }

    /// What a supervisor does before it starts an agent. Gives the caller that the agent is.
    pub(super) fn begin(&mut self, id: RunId) -> Caller {
        let begun = self.write(&Caller::server(), |ctx| {
            control::take_inbox(ctx, id)?;
            let mut run = ctx.run(id)?;
            run.state.begun = true;
            ctx.tx.save_run(&run).and_then(|()| identity::caller_of(ctx.tx, &run))
        });
        begun.unwrap()
    }

    pub(super) fn exit(&mut self, id: RunId, cause: Cause) -> Option<Timestamp> {
        self.write(&Caller::server(), |ctx| ending::exit(ctx, id, &cause.into())).unwrap()
    }
}
