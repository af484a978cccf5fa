//! What `ekiden doctor` finds of the home and its agents, each with its remedy. No model is asked anything.

use std::collections::BTreeMap;

use ekiden_adapters::{
    clients::{self, Finding, Level},
    file_system,
};
use ekiden_core::{
    model::Lineage,
    rules::{
        common::profiles,
        context::{ReadCtx, announcements},
    },
};
use ekiden_runner::{confinement::has_mounts, enforcement::Enforcement, environment, settings::Settings};
use ekiden_schemas::{config::Approvals, text};
use futures_util::future::join_all;

use super::OpenHome;
use crate::Result;

/// The findings about one thing.
pub(crate) struct Examined {
    pub(crate) subject: String,
    pub(crate) findings: Vec<Finding>,
}

/// The profiles that use one agent.
struct AgentUse {
    profiles: Vec<String>,
    /// Whether a run of the first of them could be started.
    can_start: Result<()>,
}

impl OpenHome {
    pub(crate) fn examine_home(&self) -> Vec<Finding> {
        let engine = &self.engine;
        let root = engine.home.root();
        let database = engine.home.database();
        let config = match engine.settings() {
            Ok(_) => Level::Ok.finding("The settings have no mistake."),
            Err(refusal) => Level::Problem.finding(refusal.to_string()),
        };
        let integrity = match engine.store.read(|tx| tx.first_fault()) {
            Ok(None) => Level::Ok.finding(format!("{} is intact.", database.display())),
            Ok(Some(fault)) => Level::Problem.finding(format!(
                "{} is damaged: {fault}. Stop every client, and run `ekiden restore FILE` with a file from `ekiden backup`.",
                database.display()
            )),
            Err(refusal) => Level::Problem.finding(refusal.to_string()),
        };
        let unsafe_kind = [root, &database].into_iter().find_map(file_system::unsafe_kind);
        let file_system = unsafe_kind.map(|kind| {
            Level::Problem.finding(format!(
                "{} is on {kind}, where SQLite's locks may not hold and the database can be damaged. Move it to a \
                 local disk, set EKIDEN_HOME, and run `ekiden setup` again.",
                root.display()
            ))
        });
        let mut lost = engine.store.read(|tx| tx.attachment_files(&engine.home)).unwrap_or_default();
        lost.retain(|file| !file.is_file());
        let lost = (!lost.is_empty()).then(|| {
            Level::Note.finding(format!(
                "These attachments have no file: {}. Copy them back, or `ekiden restore` a backup that has them.",
                text::list(lost.iter().map(|file| file.display()))
            ))
        });
        let settings = engine.settings().unwrap_or_default();
        let passed =
            settings.config.boards.iter().flat_map(|(slug, board)| board.pass_env.iter().map(move |name| (slug, name)));
        let unset = passed.filter(|(_, name)| settings.variable(name).is_none()).map(|(slug, name)| {
            Level::Problem.finding(format!(
                "`pass_env` of [boards.{slug}] names {name}, which is not set. Put it in the home's .env."
            ))
        });
        [config, integrity].into_iter().chain(file_system).chain(lost).chain(unset).collect()
    }

    /// The failures that the senders have recorded. Nothing is sent to find out.
    pub(crate) fn examine_notifications(&self) -> Vec<Finding> {
        let engine = &self.engine;
        // Why the settings or the database cannot be read is among the home's findings.
        let failing = engine
            .own_scope()
            .and_then(|scope| engine.read(&scope, |ctx| announcements::failing_targets(ctx.tx, ctx.config)))
            .unwrap_or_default();
        failing.iter().map(|target| Level::Problem.finding(format!("{} {}", target.detail, target.next_step))).collect()
    }

    /// Examines each agent once, however many profiles use it, and then the config's references to profiles.
    pub(crate) async fn examine_agents(&self) -> Vec<Examined> {
        // Why the settings or the database cannot be read is among the home's findings.
        let Ok(scope) = self.engine.own_scope() else { return Vec::new() };
        let found = self.engine.read(&scope, |ctx| Ok((agents_in_use(ctx), missing_profiles(ctx))));
        let Ok((agents, missing)) = found else { return Vec::new() };
        let settings = &scope.settings;
        let checks = agents.into_iter().map(|(name, used)| async move {
            let finding = match (&name, used.can_start) {
                (Some(name), Ok(())) => examine_agent(settings, name).await,
                (Some(_), Err(refusal)) => Level::Problem.finding(refusal.to_string()),
                // The board and the memory work without an agent, so having none is no problem.
                (None, started) => {
                    Level::Note.finding(started.err().map(|refusal| refusal.to_string()).unwrap_or_default())
                }
            };
            let confinement = name.as_ref().and_then(|name| confinement(settings, name));
            Examined {
                subject: format!("agent {} (for {})", name.as_deref().unwrap_or("none"), text::list(used.profiles)),
                findings: [finding].into_iter().chain(confinement).collect(),
            }
        });
        let mut examined = join_all(checks).await;
        examined.push(Examined { subject: "profiles".to_owned(), findings: missing });
        examined
    }
}

/// By the agent's name, which is None for the profiles that have no agent.
fn agents_in_use(ctx: &ReadCtx) -> BTreeMap<Option<String>, AgentUse> {
    let mut agents = BTreeMap::new();
    for name in profiles::in_use(ctx) {
        let agent = profiles::describe(ctx, &name, &Lineage::default()).agent;
        let first_use = || AgentUse {
            profiles: Vec::new(),
            can_start: profiles::resolve(ctx, &name, &Lineage::default()).map(drop),
        };
        agents.entry(agent).or_insert_with(first_use).profiles.push(name);
    }
    agents
}

fn missing_profiles(ctx: &ReadCtx) -> Vec<Finding> {
    let config = ctx.config;
    let named = [&config.delegation.profile, &config.kanban.default_assignee].into_iter().flatten();
    let named = named.chain([&config.kanban.orchestrator_profile]);
    let named = named.chain(config.profiles.values().flat_map(|profile| &profile.fallback));
    let problem = |name| {
        Level::Problem.finding(format!(
            "config.toml names the profile `{name}`, which does not exist. Correct it, or add [profiles.{name}]."
        ))
    };
    named.filter(|name| !profiles::exists(ctx, name)).map(problem).collect()
}

/// What limits an agent's commands under `safe` and `ask`.
fn confinement(settings: &Settings, agent: &str) -> Option<Finding> {
    let enforcement = Enforcement::of(&settings.agent(agent).ok()?, Approvals::Safe);
    let level = if enforcement == Enforcement::Sandbox(Vec::new()) { Level::Ok } else { Level::Note };
    let mounts = if enforcement.is_sandbox() && !has_mounts() {
        " You have no mount namespaces, so a worktree is safer for it than a folder of your own."
    } else {
        ""
    };
    Some(level.finding(format!("Under safe and ask, its commands {enforcement}.{mounts}")))
}

async fn examine_agent(settings: &Settings, name: &str) -> Finding {
    let definition = match settings.agent(name) {
        Ok(definition) => definition,
        Err(refusal) => return Level::Problem.finding(refusal.to_string()),
    };
    let own = environment::of_agent(&definition, settings, &BTreeMap::new());
    if let Some(absent) = definition.pass_env().iter().find(|name| !own.contains_key(*name)) {
        return Level::Problem
            .finding(format!("`pass_env` names {absent}, which is not set. Put it in the home's .env."));
    }
    let inherited = environment::inherited(settings).into_iter();
    let mut finding = match (definition.preset(), definition.program()) {
        (Some(preset), _) => {
            clients::examine_preset(preset, definition.command(), &inherited.chain(own).collect()).await
        }
        (None, Some(program)) if which::which(program).is_ok() => {
            Level::Ok.finding(format!("{program} is there. `ekiden profiles test {name}` runs it."))
        }
        (None, Some(program)) if program.starts_with('~') => {
            Level::Problem.finding(format!("No shell expands the `~` in {program}. Give the whole path."))
        }
        (None, _) => {
            Level::Note.finding(format!("Only a run can tell whether it starts: `ekiden profiles test {name}`."))
        }
    };
    finding.text = settings.mask().apply(&finding.text);
    finding
}
