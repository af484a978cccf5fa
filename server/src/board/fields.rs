//! Checks the fields that `kanban_create` and `kanban_update` share, and lays them on a card.

use ekiden_adapters::agents::Preset;
use ekiden_schemas::{Code, Refusal, Timestamp, card::WorkspaceKind, kanban::Fields};

use super::paths;
use crate::{
    Result,
    ctx::Ctx,
    model::{Board, Card, GateBase},
    runs::{approvals, profiles},
    text,
};

/// Sets each field that is given, but for `body`, which is stored apart.
pub(super) fn apply(ctx: &Ctx, board: &Board, card: &mut Card, fields: Fields) -> Result<()> {
    if let Some(assignee) = fields.assignee {
        assign(card, name(&assignee));
    }
    let spec = &mut card.spec;
    if let Some(model) = text::filled(fields.model).map(|model| model.trim().to_owned()) {
        spec.model = Some(model);
    }
    spec.provider = text::filled(fields.provider).map(|provider| provider.trim().to_owned()).or(spec.provider.take());
    if let Some(title) = fields.title {
        title.trim().clone_into(&mut card.title);
    }
    if let Some(reviewer) = fields.reviewer {
        spec.reviewer = name(&reviewer);
    }
    if let Some(verify) = text::filled(fields.verify).filter(|verify| spec.verify.as_ref() != Some(verify)) {
        check_verify(ctx, board, &verify)?;
        spec.verify = Some(verify);
    }
    if let Some(start_at) = fields.start_at {
        card.state.start_at = Some(parse_time(&start_at)?);
    }
    let lists = [
        (&mut spec.labels, fields.labels),
        (&mut spec.acceptance, fields.acceptance),
        (&mut spec.constraints, fields.constraints),
        (&mut spec.references, fields.references),
        (&mut spec.deliverables, fields.deliverables),
        (&mut spec.files, fields.files),
        (&mut spec.skills, fields.skills),
        (&mut spec.forbidden_files, fields.forbidden_files),
    ];
    for (list, given) in lists {
        if let Some(given) = given {
            *list = given.iter().map(|item| item.trim()).filter(|item| !item.is_empty()).map(str::to_owned).collect();
        }
    }
    if let Some(mut require) = fields.require {
        require.sort_unstable();
        require.dedup();
        spec.require = require;
    }
    spec.land = fields.land.unwrap_or(spec.land);
    spec.goal_mode = fields.goal_mode.unwrap_or(spec.goal_mode);
    spec.goal_max_turns = fields.goal_max_turns.or(spec.goal_max_turns).filter(|turns| *turns > 0);
    spec.max_runtime_seconds = fields.max_runtime_seconds.or(spec.max_runtime_seconds).filter(|seconds| *seconds > 0);
    spec.max_retries = fields.max_retries.or(spec.max_retries);
    spec.branch = text::filled(fields.branch).or(spec.branch.take());
    card.priority = fields.priority.unwrap_or(card.priority);
    card.tenant = text::filled(fields.tenant).or(card.tenant.take());

    if fields.workspace_kind.is_some() || fields.workspace_path.is_some() {
        card.workspace_path = fields.workspace_path.map(|path| paths::folder(ctx, board, &path)).transpose()?;
        card.workspace_kind = fields.workspace_kind.unwrap_or(WorkspaceKind::Dir);
        if card.workspace_kind == WorkspaceKind::Dir && card.workspace_path.is_none() {
            card.workspace_path = paths::own_folder(ctx, board);
        }
        check_workspace(ctx, board, card)?;
    }
    if card.checks_files() && card.state.gate_base.is_none() {
        let folder = card.workspace_path.clone().or_else(|| paths::own_folder(ctx, board));
        let position = folder.and_then(|folder| ctx.machine.position(&folder));
        card.state.gate_base = position.map(|at| GateBase { repository: at.repository, commit: at.head });
    }
    check_whole(card)
}

/// Gives a card to someone. A model that was chosen for another assignee may mean nothing to this one's agent.
pub(crate) fn assign(card: &mut Card, assignee: Option<String>) {
    if card.assignee.is_some() && card.assignee != assignee {
        (card.spec.model, card.spec.provider) = (None, None);
    }
    card.assignee = assignee;
}

/// Empties one field.
pub(super) fn clear(card: &mut Card, field: &str) -> Result<()> {
    let spec = &mut card.spec;
    match field {
        "body" => {}
        "assignee" => assign(card, None),
        "model" => (spec.model, spec.provider) = (None, None),
        "provider" => spec.provider = None,
        "priority" => card.priority = 0,
        "labels" => spec.labels.clear(),
        "acceptance" => spec.acceptance.clear(),
        "constraints" => spec.constraints.clear(),
        "references" => spec.references.clear(),
        "deliverables" => spec.deliverables.clear(),
        "files" => spec.files.clear(),
        "skills" => spec.skills.clear(),
        "forbidden_files" => spec.forbidden_files.clear(),
        "require" => spec.require.clear(),
        "land" => spec.land = false,
        "goal_mode" => spec.goal_mode = false,
        "tenant" => card.tenant = None,
        "start_at" => card.state.start_at = None,
        "verify" => spec.verify = None,
        "reviewer" => spec.reviewer = None,
        "branch" => spec.branch = None,
        "goal_max_turns" => spec.goal_max_turns = None,
        "max_runtime_seconds" => spec.max_runtime_seconds = None,
        "max_retries" => spec.max_retries = None,
        _ => {
            return Err(Code::Invalid.because(format!(
                "`{}` cannot be cleared. `clear` takes the name of any field but title, workspace_kind and \
                 workspace_path, such as body, labels or verify.",
                text::headline(field)
            )));
        }
    }
    Ok(())
}

/// Warns of an assignee or a reviewer for whom no agent will start.
pub(super) fn warn_of_staffing(ctx: &Ctx, card: &Card) {
    let reviewer = card.reviewer().filter(|name| *name != "person");
    let assignee = card.assignee.as_deref().or(ctx.config.kanban.default_assignee.as_deref());
    for (name, waits_for) in [(assignee, "kanban_claim"), (reviewer, "kanban_review")] {
        match name {
            Some(name) if !profiles::exists(ctx.config, name) => ctx.warn(format!(
                "`{name}` is not a profile, so no agent starts for it: the card waits for a person or a {waits_for}."
            )),
            Some(name) => {
                drop(profiles::staff(ctx, name, &card.lineage).inspect_err(|lack| ctx.warn(&lack.to_string())))
            }
            None => {}
        }
    }
    let staffing = assignee.and_then(|name| profiles::staff(ctx, name, &card.lineage).ok());
    let Some(agent) = staffing.and_then(|staffing| profiles::definition(ctx.config, &staffing.agent).ok()) else {
        return;
    };
    if card.spec.model.is_some() && agent.is_command() {
        ctx.warn("The assignee's agent is a command, which takes no `model`.");
    } else if card.spec.provider.is_some() && agent.preset() != Some(Preset::Hermes) {
        ctx.warn("Only Hermes takes a `provider`. The assignee's agent uses its own.");
    }
}

/// A model's or a provider's name goes on an agent's command line, where it must not pass for an option.
pub(crate) fn is_model_name(name: &str) -> bool {
    !name.starts_with('-') && !name.contains(char::is_control)
}

pub(super) fn name(given: &str) -> Option<String> {
    Some(text::fold(given.trim().trim_start_matches('@'))).filter(|name| !name.is_empty() && name != "none")
}

fn check_verify(ctx: &Ctx, board: &Board, line: &str) -> Result<()> {
    let shown = text::headline(line);
    let words = shlex::split(line).filter(|words| !words.is_empty());
    let words = words.ok_or_else(|| invalid(format!("`verify` has an open quote: {shown}. Close it.")))?;
    if !ctx.caller.is_person() && !approvals::is_allowed_check(line, &ctx.config.allowed_checks(&board.slug)) {
        return Err(Code::Forbidden.because(format!(
            "`{shown}` is not among the checks that an agent may give as `verify`. Use the project's usual test \
             command, or ask the user to add it to allowed_checks under [boards.{}] in config.toml.",
            board.slug
        )));
    }
    let is_operator = |word: &String| ["&&", "||", "|", ">", "2>&1"].contains(&word.as_str());
    if words.iter().any(is_operator) {
        return Err(invalid(format!("`verify` runs without a shell, so `{shown}` cannot work. Put it in a script.")));
    }
    if words[0].split_once('=').is_some_and(|(name, _)| !name.contains('/')) {
        return Err(invalid(format!("`verify` runs without a shell, so `{shown}` cannot work. Put `env` before it.")));
    }
    Ok(())
}

fn parse_time(text: &str) -> Result<Timestamp> {
    // Replies give Unix seconds. Fewer digits would be a year or a date.
    if let Some(at) = text.trim().parse().ok().filter(|at| (1_000_000_000..100_000_000_000).contains(at)) {
        return Ok(Timestamp(at));
    }
    let time: jiff::Timestamp = text.trim().parse().map_err(|_| {
        invalid(format!("`start_at` is {:?}. Give RFC 3339, such as 2030-01-31T09:00:00+09:00.", text::headline(text)))
    })?;
    Ok(Timestamp(time.as_second() + i64::from(time.subsec_nanosecond() > 0)))
}

fn check_workspace(ctx: &Ctx, board: &Board, card: &Card) -> Result<()> {
    Err(match (card.workspace_kind, &card.workspace_path) {
        (WorkspaceKind::Scratch, Some(_)) => {
            invalid("A scratch workspace is made and deleted by ekiden, so it takes no path. Use workspace_kind dir.")
        }
        (WorkspaceKind::Dir, None) => invalid("A dir workspace needs `workspace_path`, as this board has no folder."),
        (WorkspaceKind::Worktree, None) if !board.repository && card.state.source.is_none() => invalid(format!(
            "The board `{}` has no repository to make a worktree of. Give one as `workspace_path`, or use scratch.",
            board.slug
        )),
        (WorkspaceKind::Worktree, Some(path)) if ctx.machine.position(path).is_none() => invalid(format!(
            "{} is not in a git repository. For a worktree, `workspace_path` names the checkout to branch from.",
            path.display()
        )),
        _ => return Ok(()),
    })
}

pub(crate) fn check_whole(card: &Card) -> Result<()> {
    let spec = &card.spec;
    if card.title.is_empty() {
        return Err(invalid("A card needs a `title` that is not blank."));
    }
    if let Some(name) = card.reviewer().filter(|name| *name != "person" && Some(*name) == card.assignee.as_deref()) {
        return Err(invalid(format!("`{name}` cannot review its own work. Name another `reviewer`, or \"person\".")));
    }
    if spec.provider.is_some() && spec.model.is_none() {
        return Err(invalid("`provider` says whose `model` to use. Give that too, or leave both out."));
    }
    if let Some(name) = spec.model.iter().chain(&spec.provider).find(|name| !is_model_name(name)) {
        let name = text::headline(name);
        return Err(invalid(format!("{name:?} cannot name a model or a provider. Leave it out to use the profile's.")));
    }
    if spec.land && card.workspace_kind == WorkspaceKind::Scratch {
        return Err(invalid("`land` needs a git repository, and this card's workspace is scratch. Use a worktree."));
    }
    if let Some(branch) = spec.branch.as_ref().filter(|branch| !is_branch_name(branch)) {
        return Err(invalid(format!(
            "{:?} cannot be a branch. Give a name such as fix/login.",
            text::headline(branch)
        )));
    }
    super::gate::globs(&spec.files).and(super::gate::globs(&spec.forbidden_files)).map(drop)
}

/// Git has the last word; this only keeps out what it could take for an option or a revision.
fn is_branch_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./+".contains(c);
    name.starts_with(char::is_alphanumeric) && name.chars().all(is_plain) && !name.contains("..") && name != "HEAD"
}

fn invalid(error: impl Into<String>) -> Refusal {
    Code::Invalid.because(error)
}
