//! Checks of the home, the clients and the agents, each with its remedy. No model is asked anything.

use std::{collections::BTreeMap, path::Path};

use ekiden_adapters::{
    agents::Vendor,
    clients::{self, Client, Finding, Level},
};
use ekiden_schemas::config::Approvals;
use futures_util::future::join_all;
use serde::Serialize;
use strum::VariantArray;

use super::{Globals, Output, output::Tone, progress::Progress, setup};
use crate::{
    Result,
    engine::{self, Engine},
    model::Lineage,
    notify,
    runs::profiles,
    sandbox::Restraint,
    settings::Settings,
    supervisor::environment,
    text,
};

#[derive(Serialize)]
struct Report {
    healthy: bool,
    findings: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    subject: String,
    #[serde(flatten)]
    finding: Finding,
}

pub(super) fn doctor(globals: &Globals, out: &mut Output) -> Result<()> {
    let engine = Engine::new(globals.home()?);
    let launcher = setup::launcher(&engine.home)?;
    let progress = Progress::start(out, "Starting each client's server and each agent");
    let mut findings = about("home", home(&engine));
    findings.extend(about("notifications", notifications(&engine)));
    let (clients, agents) = engine::runtime()?.block_on(async {
        let installed = Vendor::VARIANTS.iter().filter(|vendor| which::which(vendor.to_string()).is_ok());
        let clients = join_all(installed.map(|vendor| client(*vendor, launcher.home.as_deref())));
        tokio::join!(clients, agents(&engine))
    });
    drop(progress);
    findings.extend(clients.into_iter().flatten().chain(agents));

    let report = Report { healthy: findings.iter().all(|row| row.finding.level != Level::Problem), findings };
    if !report.healthy {
        out.fail();
    }
    out.report(&report, |out| show(out, &report));
    Ok(())
}

fn about(subject: &str, findings: impl IntoIterator<Item = Finding>) -> Vec<Row> {
    findings.into_iter().map(|finding| Row { subject: subject.to_owned(), finding }).collect()
}

fn home(engine: &Engine) -> Vec<Finding> {
    let (root, database) = (engine.home.root(), engine.home.database());
    let config = match engine.settings() {
        Ok(_) => Level::Ok.finding("The settings have no mistake."),
        Err(refusal) => Level::Problem.finding(refusal.to_string()),
    };
    let integrity = match engine.store.read(|tx| tx.first_fault()) {
        Ok(None) => Level::Ok.finding(format!("{} is intact.", database.display())),
        Ok(Some(fault)) => Level::Problem.finding(format!(
            "{} is damaged: {fault}. Stop every client, move it and its -wal file away, and put a file from \
             `ekiden backup` in its place.",
            database.display()
        )),
        Err(refusal) => Level::Problem.finding(refusal.to_string()),
    };
    let remote = is_on_network(root).then(|| {
        Level::Problem.finding(format!(
            "{} is on a network file system, where SQLite's locks do not hold and the database can be damaged. Move \
             it to a local disk, set EKIDEN_HOME, and run `ekiden setup` again.",
            root.display()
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
    [config, integrity].into_iter().chain(remote).chain(unset).collect()
}

/// What the senders have met with. Nothing is sent to find out.
fn notifications(engine: &Engine) -> Vec<Finding> {
    // Why the settings or the database cannot be read is among the home's findings.
    let failing = engine.own_scope().and_then(|scope| engine.read(&scope, notify::failing_targets)).unwrap_or_default();
    failing.iter().map(|target| Level::Problem.finding(format!("{} {}", target.detail, target.next_step))).collect()
}

#[cfg(target_os = "linux")]
fn is_on_network(folder: &Path) -> bool {
    /// From `linux/magic.h`: NFS, SMB, CIFS, SMB2, 9P, Ceph, AFS, kAFS and Coda.
    const NETWORK: [u32; 9] =
        [0x6969, 0x517B, 0xFF53_4D42, 0xFE53_4D42, 0x0102_1997, 0x00C3_6400, 0x5346_414F, 0x6B41_4653, 0x7375_7245];
    rustix::fs::statfs(folder).is_ok_and(|found| NETWORK.iter().any(|magic| i128::from(*magic) == found.f_type.into()))
}

#[cfg(not(target_os = "linux"))]
fn is_on_network(folder: &Path) -> bool {
    const MNT_LOCAL: u64 = 0x1000;
    rustix::fs::statfs(folder).is_ok_and(|found| u64::from(found.f_flags) & MNT_LOCAL == 0)
}

async fn client(vendor: Vendor, home: Option<&str>) -> Vec<Row> {
    let findings = match Client::locate(vendor) {
        Ok(client) => client.examine(home).await,
        Err(error) => vec![Level::Problem.finding(error.to_string())],
    };
    about(&vendor.to_string(), findings)
}

/// Each agent once, however many profiles use it.
async fn agents(engine: &Engine) -> Vec<Row> {
    // Why the settings or the database cannot be read is among the home's findings.
    let Ok(scope) = engine.own_scope() else { return Vec::new() };
    let (mut faults, mut users) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    let _ = engine.read(&scope, |ctx| {
        let config = ctx.config;
        for name in profiles::in_use(ctx) {
            let agent = profiles::describe(ctx, &name, &Lineage::default()).agent;
            let staffed = profiles::staff(ctx, &name, &Lineage::default()).map(drop);
            users.entry(agent).or_default().push((name, staffed));
        }
        let named = [&config.delegation.profile, &config.kanban.default_assignee].into_iter().flatten();
        let named = named.chain([&config.kanban.orchestrator_profile]);
        let named = named.chain(config.profiles.values().flat_map(|profile| &profile.fallback));
        faults.extend(named.filter(|name| !profiles::exists(config, name)).map(|name| {
            format!(
                "config.toml names the profile `{name}`, which does not exist. Correct it, or add [profiles.{name}]."
            )
        }));
        Ok(())
    });
    let settings = &scope.settings;
    let checks = users.into_iter().map(|(name, users)| async move {
        let finding = match (&name, &users[0].1) {
            (Some(name), Ok(())) => agent(settings, name).await,
            (Some(_), Err(refusal)) => Level::Problem.finding(&refusal.to_string()),
            // The board and the memory need none.
            (None, _) => Level::Note.finding(profiles::no_agent().to_string()),
        };
        let restraint = name.as_ref().and_then(|name| restraint(settings, name));
        let users = text::list(users.iter().map(|(name, _)| name));
        about(
            &format!("agent {} (for {users})", name.as_deref().unwrap_or("none")),
            [finding].into_iter().chain(restraint),
        )
    });
    let faults = about("profiles", faults.into_iter().map(|fault| Level::Problem.finding(fault)));
    join_all(checks).await.into_iter().flatten().chain(faults).collect()
}

/// What holds an agent's commands under `safe` and `ask`.
fn restraint(settings: &Settings, agent: &str) -> Option<Finding> {
    let restraint = Restraint::of(&profiles::definition(&settings.config, agent).ok()?, Approvals::Safe);
    let level = if restraint == Restraint::Sandbox(Vec::new()) { Level::Ok } else { Level::Note };
    Some(level.finding(format!("Under safe and ask, its commands {restraint}.")))
}

async fn agent(settings: &Settings, name: &str) -> Finding {
    let definition = match profiles::definition(&settings.config, name) {
        Ok(definition) => definition,
        Err(refusal) => return Level::Problem.finding(refusal.to_string()),
    };
    let own = environment::of_agent(&definition, settings, &Lineage::default());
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

fn show(out: &mut Output, report: &Report) {
    for rows in report.findings.chunk_by(|a, b| a.subject == b.subject) {
        out.styled(&[(Tone::Strong, &rows[0].subject)]);
        for Row { finding, .. } in rows {
            let label = match finding.level {
                Level::Ok => (Tone::Good, "  ok       "),
                Level::Note => (Tone::Warn, "  note     "),
                Level::Problem => (Tone::Bad, "  problem  "),
            };
            out.styled(&[label, (Tone::Plain, &finding.text)]);
        }
    }
}
