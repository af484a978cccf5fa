//! Profiles: the built-in roles, the config laid over them, and which agent plays each.

use ekiden_adapters::agents::{Definition, Oversight, Preset};
use ekiden_schemas::{
    Code, Refusal,
    admin::Profile,
    config::{Config, Toolset},
};
use strum::VariantArray;

use crate::{
    Result,
    ctx::Ctx,
    model::{Card, Lineage, Staffing},
    text,
};

struct BuiltIn {
    name: &'static str,
    toolsets: &'static [Toolset],
    instructions: &'static str,
}

const BUILT_IN: [BuiltIn; 8] = {
    use Toolset::{Edit, Read, Terminal, Web};
    [
        BuiltIn {
            name: "orchestrator",
            toolsets: &[Read, Terminal],
            instructions: "You coordinate. Split work into parts that can be checked on their own, give each to the \
                           profile that suits it with all the context it needs, and leave the implementing to them.",
        },
        BuiltIn {
            name: "planner",
            toolsets: &[Read, Terminal, Web],
            instructions: "You plan, and change no files. Read the code first. Give ordered steps with acceptance \
                           criteria, and name the options that you ruled out, with the reason for each.",
        },
        BuiltIn {
            name: "coder",
            toolsets: &[Read, Edit, Terminal],
            instructions: "You implement. Make the smallest change that does the whole job, in the style of the code \
                           around it. Run the tests, and report what you saw.",
        },
        BuiltIn {
            name: "reviewer",
            toolsets: &[Read, Terminal],
            instructions: "You review, and change no files. Check the work against what was asked, and run the tests. \
                           Name each fault with its file and line, the gravest first; taste is no fault.",
        },
        BuiltIn {
            name: "ops",
            toolsets: &[Read, Edit, Terminal],
            instructions: "You look after builds, CI and deployment. Look before you change, take steps that can be \
                           undone, and stop to ask before one that cannot.",
        },
        BuiltIn {
            name: "research",
            toolsets: &[Read, Terminal, Web],
            instructions: "You find things out, and change no files. Give the answer first, then its sources, and keep \
                           what you saw apart from what you infer.",
        },
        BuiltIn {
            name: "context-manager",
            toolsets: &[Read],
            instructions: "You keep the project's memory. Set down what was decided and rejected, each with its \
                           reason in the words that were used, and what comes next. Invent nothing.",
        },
        BuiltIn {
            name: "codex-lane",
            toolsets: &[Read, Edit, Terminal],
            instructions: "You carry out one well-defined change. Keep to the files and the scope that you are given, \
                           run the named check, and report anything else instead of fixing it.",
        },
    ]
};

/// Every profile: the built-in roles, the presets, and each agent and profile in the config.
pub(crate) fn names(config: &Config) -> Vec<String> {
    let fixed = BUILT_IN.iter().map(|role| role.name.to_owned()).chain(Preset::ALL.iter().map(Preset::to_string));
    let mut names: Vec<_> = fixed.chain(config.agents.keys().chain(config.profiles.keys()).cloned()).collect();
    names.sort_unstable();
    names.dedup();
    names
}

/// Every profile but the presets that are neither installed nor in the config, since nobody needs them all.
pub(crate) fn in_use(ctx: &Ctx) -> Vec<String> {
    let config = ctx.config;
    let is_in_config = |name: &str| config.profiles.contains_key(name) || config.agents.contains_key(name);
    let is_used = |name: &String| name.parse::<Preset>().is_err() || is_in_config(name) || installed(ctx, name).is_ok();
    names(config).into_iter().filter(is_used).collect()
}

pub(crate) fn exists(config: &Config, name: &str) -> bool {
    is_agent(config, name) || config.profiles.contains_key(name) || BUILT_IN.iter().any(|role| role.name == name)
}

pub(crate) fn check(config: &Config, name: &str) -> Result<()> {
    if exists(config, name) {
        return Ok(());
    }
    let known = text::list(names(config));
    Err(Code::NotFound.because(format!("There is no profile `{}`. Name one of {known}.", text::headline(name))))
}

/// The agent that a profile names, or is.
pub(super) fn own_agent(config: &Config, name: &str) -> Option<String> {
    let named = config.profiles.get(name).and_then(|entry| entry.agent.clone());
    named.or_else(|| is_agent(config, name).then(|| name.to_owned()))
}

fn is_agent(config: &Config, name: &str) -> bool {
    config.agents.contains_key(name) || name.parse::<Preset>().is_ok()
}

/// The profile that gets a worker for this card once it is ready.
pub(crate) fn worker_of<'a>(config: &'a Config, card: &'a Card) -> Option<&'a str> {
    let name = card.assignee.as_deref().or(config.kanban.default_assignee.as_deref());
    name.filter(|name| config.kanban.dispatch && exists(config, name))
}

/// A profile as it would run now for this lineage.
pub(crate) fn describe(ctx: &Ctx, name: &str, lineage: &Lineage) -> Profile {
    let role = BUILT_IN.iter().find(|role| role.name == name);
    let entry = ctx.config.profiles.get(name).cloned().unwrap_or_default();
    let vendor = if name == "codex-lane" { Some("codex") } else { lineage.vendor.as_deref() };
    let approvals = entry.approvals.unwrap_or_default();
    Profile {
        name: name.to_owned(),
        agent: own_agent(ctx.config, name).or_else(|| default_agent(ctx, vendor)),
        model: entry.model,
        provider: entry.provider,
        instructions: entry.instructions.or(role.map(|role| role.instructions.to_owned())),
        toolsets: entry.toolsets.unwrap_or_else(|| role.map_or(Toolset::VARIANTS, |role| role.toolsets).to_vec()),
        approvals: lineage.ceiling.map_or(approvals, |ceiling| ceiling.min(approvals)),
        fallback: entry.fallback,
    }
}

/// `default_agent`, else the first preset that is installed, the vendor's own first.
pub(crate) fn default_agent(ctx: &Ctx, vendor: Option<&str>) -> Option<String> {
    let is_own = |preset: &&Preset| preset.vendor().is_some_and(|own| Some(own.to_string().as_str()) == vendor);
    let presets = Preset::ALL.iter().filter(is_own).chain(Preset::ALL).map(Preset::to_string);
    ctx.config.default_agent.clone().or_else(|| presets.into_iter().find(|name| installed(ctx, name).is_ok()))
}

/// Resolves a profile for a run, or says why no agent can start for it.
pub(crate) fn staff(ctx: &Ctx, name: &str, lineage: &Lineage) -> Result<Staffing> {
    check(ctx.config, name)?;
    let profile = describe(ctx, name, lineage);
    let agent = profile.agent.clone().ok_or_else(no_agent)?;
    let definition = installed(ctx, &agent)?;
    let config = ctx.config;
    let is_users_choice = config.agents.contains_key(&agent)
        || config.profiles.contains_key(name)
        || config.default_agent.as_ref() == Some(&agent);
    if lineage.sandboxed && !definition.can_be_confined() && !is_users_choice {
        return Err(Code::Forbidden.because(format!(
            "`{agent}` cannot be confined, so a confined run starts it only if config.toml names it. Use another profile."
        )));
    }
    let mode = ctx.config.profiles.get(name).and_then(|entry| entry.acp_mode.clone());
    Ok(Staffing { agent, mode, opaque: definition.oversight() == Oversight::Unseen, profile })
}

pub(crate) fn no_agent() -> Refusal {
    let installs = [Preset::Claude, Preset::Codex, Preset::Hermes].map(|preset| format!("`{}`", preset.install()));
    Code::Unavailable.because(format!(
        "No agent is installed. Run one of {}; or add your own to config.toml under [agents.NAME], and name it as \
         the profile or as default_agent.",
        installs.join(", ")
    ))
}

pub(crate) fn definition(config: &Config, agent: &str) -> Result<Definition> {
    Definition::resolve(agent, config.agents.get(agent)).map_err(|fault| Code::Unavailable.because(fault.to_string()))
}

pub(super) fn installed(ctx: &Ctx, agent: &str) -> Result<Definition> {
    let definition = definition(ctx.config, agent)?;
    // Such a program is looked for from the run's own folder or PATH, so only starting it can tell.
    let has_own_path = ctx.config.agents.get(agent).is_some_and(|entry| entry.env.contains_key("PATH"));
    let is_unknowable = |program: &str| has_own_path || (program.contains('/') && !program.starts_with('/'));
    match definition.program() {
        Some(program) if !is_unknowable(program) && !ctx.machine.has_program(program) => {
            let remedy = definition.preset().map_or_else(
                || format!("Install it, or correct `command` under [agents.{agent}] in config.toml"),
                |preset| format!("Install it with `{}`", preset.install()),
            );
            Err(Code::Unavailable
                .because(format!("The agent `{agent}` needs `{program}`, which was not found. {remedy}.")))
        }
        _ => Ok(definition),
    }
}
