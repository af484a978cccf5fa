//! Checks the fields that `kanban_create` and `kanban_update` share, and lays them on a card.

use std::path::Path;

use ekiden_schemas::{
    Code, PathPatterns,
    card::{Requirement, WorkspaceKind},
    checks,
    kanban::Fields,
    protocol::{Workspace, worker_of},
    text,
};

use super::{forbidden, work};
use crate::{
    Result,
    model::{Board, Card, GateBase, Reviewer},
    rules::{
        common::{
            next_step, paths, profiles,
            times::{self, Direction},
        },
        context::{Ctx, ReadCtx},
    },
};

/// Sets each field that is given, but for `body`, which is stored apart. The caller then [checks the whole](check_whole).
pub(super) fn apply(ctx: &ReadCtx, board: &Board, card: &mut Card, fields: Fields) -> Result<()> {
    let is_new = card.title.is_empty();
    let before = (card.workspace_kind, card.workspace_path.clone());
    let known_forbidden = card.spec.forbidden_files.clone();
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
        spec.reviewer = name(&reviewer).map(Reviewer::from);
    }
    if let Some(verify) = text::filled(fields.verify).filter(|verify| spec.verify.as_ref() != Some(verify)) {
        check_verify(ctx, board, &verify)?;
        spec.verify = Some(verify);
    }
    if let Some(pattern) = text::filled(fields.repeat)
        .map(|pattern| pattern.trim().to_owned())
        .filter(|pattern| spec.repeat.as_ref() != Some(pattern))
    {
        if ctx.caller.run().is_some() {
            return Err(Code::Forbidden
                .because("A run makes no card that recurs, since nothing would end that.")
                .next("Leave `repeat` out."));
        }
        let first = times::next_repeat(ctx, &pattern)?;
        if card.started_at.is_none() && !spec.is_plan {
            card.state.start_at = Some(first);
        }
        spec.repeat = Some(pattern);
    }
    if let Some(start_at) = fields.start_at {
        card.state.start_at = Some(times::parse(ctx, "start_at", &start_at, Direction::Ahead)?);
    }
    spec.budget_usd = fields.budget_usd.or(spec.budget_usd).filter(|usd| *usd > 0.0);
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
        // For a worktree, a new path names another checkout to branch from.
        let stays_worktree = !is_new && card.workspace_kind == WorkspaceKind::Worktree;
        card.workspace_kind =
            fields.workspace_kind.unwrap_or(if stays_worktree { WorkspaceKind::Worktree } else { WorkspaceKind::Dir });
        if card.workspace_kind == WorkspaceKind::Dir && card.workspace_path.is_none() {
            card.workspace_path = paths::own_folder(ctx, board);
        }
        check_workspace(ctx, board, card)?;
    }
    if card.workspace_path != before.1 {
        card.state.target = None;
    }
    if is_new
        || (card.workspace_kind, &card.workspace_path) != (before.0, &before.1)
        || (card.spec.land && card.target().is_none())
    {
        work::fix_origin(ctx, board, card)?;
    }
    if let Some(target) = text::filled(fields.target).filter(|target| card.target() != Some(target)) {
        set_target(ctx, board, card, target)?;
    }
    forbidden::normalise(ctx, board, card, &known_forbidden)
}

/// Notes where the repository stands when a card first has a gate.
pub(super) fn fix_gate_base(ctx: &ReadCtx, board: &Board, card: &mut Card) {
    if (card.checks_files() || card.spec.land) && card.state.gate_base.is_none() {
        let folder = card.workspace_path.clone().or_else(|| paths::own_folder(ctx, board));
        let position = folder.and_then(|folder| ctx.machine.position(&folder));
        // A card that gets a worker takes them from there.
        let tips =
            |root| if profiles::worker_of(ctx, card).is_some() { Vec::new() } else { ctx.machine.branch_tips(root) };
        card.state.gate_base = position.as_ref().map(|at| GateBase {
            repository: at.repository.clone(),
            commit: at.head.clone(),
            others: tips(&at.root),
        });
    }
}

fn set_target(ctx: &ReadCtx, board: &Board, card: &mut Card, target: String) -> Result<()> {
    if ctx.caller.run().is_some() {
        return Err(Code::Forbidden
            .because("A card that a run makes lands where the run's own does.")
            .next("Leave `target` out."));
    }
    let repository = work::origin(ctx, board, card).map(|origin| origin.repository);
    // Workers take their branches from the remote, which may have more than the server's clone.
    let may_exist =
        |repository: &Path| ctx.config.is_on_workers(&board.slug) || ctx.machine.tip(repository, &target).is_some();
    if !is_branch_name(&target) || !repository.as_deref().is_some_and(may_exist) {
        return Err(Code::Invalid
            .because(format!("The card's repository has no branch {:?}.", text::headline(&target)))
            .next("Make it first, or name another."));
    }
    if let Some(git) = card.state.workspace.as_mut().and_then(Workspace::git_mut) {
        git.base_branch = Some(target.clone());
    }
    card.state.target = Some(target);
    card.state.landed = None;
    Ok(())
}

/// Gives a card to someone. A model that was chosen for another assignee may mean nothing to this one's agent.
pub fn assign(card: &mut Card, assignee: Option<String>) {
    if card.assignee.is_some() && card.assignee != assignee {
        card.spec.model = None;
        card.spec.provider = None;
    }
    card.assignee = assignee;
}

/// Empties one field.
pub(super) fn clear(card: &mut Card, field: &str) -> Result<()> {
    let spec = &mut card.spec;
    match field {
        "body" => {}
        "assignee" => assign(card, None),
        "model" => {
            spec.model = None;
            spec.provider = None;
        }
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
        "repeat" => spec.repeat = None,
        "budget_usd" | "budget" => spec.budget_usd = None,
        "verify" => spec.verify = None,
        "inherited_checks" => spec.inherited_checks.clear(),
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

/// Warns of an assignee or a reviewer for whom no agent will start, and of a model that its agent cannot take.
pub(super) fn warn_of_missing_agents(ctx: &Ctx, card: &Card) {
    let resolve = |name: &str, waits_for: &str| {
        if !profiles::exists(ctx, name) {
            ctx.warn(format!(
                "`{name}` is not a profile, so no agent starts for it: the card waits for a person or \
             {waits_for}."
            ));
            return None;
        }
        profiles::resolve(ctx, name, &card.lineage).inspect_err(|refusal| ctx.warn(refusal.words(ctx.reader))).ok()
    };
    let assignee = card.assignee.as_deref().or(ctx.config.kanban.default_assignee.as_deref());
    let worker = assignee.and_then(|name| resolve(name, next_step::a_claim(ctx.reader)));
    if let Some(name) = card.reviewer().and_then(Reviewer::name) {
        resolve(name, "an outside agent's review");
    }
    let Some(agent) = worker.and_then(|worker| profiles::agent(ctx, &worker.agent).ok()) else { return };
    if card.spec.model.is_some() && agent.is_command {
        ctx.warn("The assignee's agent is a command, which takes no `model`.");
    } else if card.spec.provider.is_some() && !agent.preset.is_some_and(|preset| preset.takes_provider) {
        ctx.warn("Only Hermes takes a `provider`. The assignee's agent uses its own.");
    }
}

/// An assignee's or a reviewer's name as it is stored. None for nobody.
pub fn name(given: &str) -> Option<String> {
    Some(text::fold(given.trim().trim_start_matches('@'))).filter(|name| !name.is_empty() && name != "none")
}

fn check_verify(ctx: &ReadCtx, board: &Board, line: &str) -> Result<()> {
    let shown = text::headline(line);
    let words = shlex::split(line).filter(|words| !words.is_empty());
    let words = words
        .ok_or_else(|| Code::Invalid.because(format!("`verify` has an open quote: {shown}.")).next("Close it."))?;
    if !ctx.caller.is_person() && !checks::is_allowed_verify(line, &ctx.config.allowed_checks(&board.slug)) {
        return Err(Code::Forbidden
            .because(format!("`{shown}` is not among the checks that an agent may give as `verify`."))
            .next(format!(
                "Use the project's usual test command, or ask the user to add it to allowed_checks under \
         [boards.{}] in config.toml.",
                board.slug
            )));
    }
    let is_operator = |word: &String| ["&&", "||", "|", ">", "2>&1"].contains(&word.as_str());
    if words.iter().any(is_operator) {
        return Err(Code::Invalid
            .because(format!("`verify` runs without a shell, so `{shown}` cannot work."))
            .next("Put it in a script."));
    }
    if words[0].split_once('=').is_some_and(|(name, _)| !name.contains('/')) {
        return Err(Code::Invalid
            .because(format!("`verify` runs without a shell, so `{shown}` cannot work."))
            .next("Put `env` before it."));
    }
    Ok(())
}

fn check_workspace(ctx: &ReadCtx, board: &Board, card: &Card) -> Result<()> {
    Err(match (card.workspace_kind, &card.workspace_path) {
        (_, Some(path)) if worker_of(path).is_some() => Code::Invalid
            .because("A card cannot name a folder on a worker, since it may run on another machine.")
            .next("Use a worktree or scratch, and give no path."),
        (WorkspaceKind::Scratch, Some(_)) => Code::Invalid
            .because("A scratch workspace is made and deleted by ekiden, so it takes no path.")
            .next("Use workspace_kind dir."),
        (WorkspaceKind::Dir, None) => {
            Code::Invalid.because("A dir workspace needs `workspace_path`, as this board has no folder.")
        }
        (WorkspaceKind::Worktree, None) if !board.repository && card.state.source.is_none() => Code::Invalid
            .because(format!("The board `{}` has no repository to make a worktree of.", board.slug))
            .next("Give one as `workspace_path`, or use scratch."),
        (WorkspaceKind::Worktree, Some(path)) if ctx.machine.position(path).is_none() => {
            Code::Invalid.because(format!(
                "{} is not in a git repository. For a worktree, `workspace_path` names the checkout to branch from.",
                path.display()
            ))
        }
        _ => return Ok(()),
    })
}

pub fn check_whole(card: &Card) -> Result<()> {
    let spec = &card.spec;
    if card.title.is_empty() {
        return Err(Code::Invalid.because("A card needs a `title` that is not blank."));
    }
    if let Some(name) = card.reviewer().and_then(Reviewer::name).filter(|name| Some(*name) == card.assignee.as_deref())
    {
        return Err(Code::Invalid
            .because(format!("`{name}` cannot review its own work."))
            .next("Name another `reviewer`, or \"person\"."));
    }
    if spec.provider.is_some() && spec.model.is_none() {
        return Err(Code::Invalid
            .because("`provider` says whose `model` to use.")
            .next("Give that too, or leave both out."));
    }
    if let Some(name) = spec.model.iter().chain(&spec.provider).find(|name| !profiles::is_model_name(name)) {
        let name = text::headline(name);
        return Err(Code::Invalid
            .because(format!("{name:?} cannot name a model or a provider."))
            .next("Leave it out to use the profile's."));
    }
    if spec.land && card.workspace_kind == WorkspaceKind::Scratch {
        return Err(Code::Invalid
            .because("`land` needs a git repository, and this card's workspace is scratch.")
            .next("Use a worktree."));
    }
    if let Some(branch) = spec.branch.as_ref().filter(|branch| !is_branch_name(branch)) {
        return Err(Code::Invalid
            .because(format!("{:?} cannot be a branch.", text::headline(branch)))
            .next("Give a name such as fix/login."));
    }
    if spec.require.contains(&Requirement::Test) && spec.verify.is_none() {
        return Err(Code::Invalid
            .because("`require` with test needs the command that runs the tests.")
            .next("Give it as `verify`."));
    }
    PathPatterns::new(&spec.files).and(PathPatterns::new(&spec.forbidden_files)).map(drop)
}

/// Git has the last word; this only keeps out what it could take for an option or a revision.
pub(crate) fn is_branch_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./+".contains(c);
    name.starts_with(char::is_alphanumeric) && name.chars().all(is_plain) && !name.contains("..") && name != "HEAD"
}
