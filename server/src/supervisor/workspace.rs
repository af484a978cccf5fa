//! Makes the folder that a run works in, shows what was done there, and removes it when it holds nothing more.

use std::{fs, path::PathBuf, sync::Arc};

use ekiden_adapters::git::{Checkout, Commit, Removal};
use ekiden_schemas::{Code, RunId, admin::Collected, card::WorkspaceKind, run::RunKind};

use super::supervised::Supervised;
use crate::{
    Result,
    board::{boards, retention::Due},
    ctx::Ctx,
    home::{self, Home},
    model::{Job, RunRecord, Site, Workspace},
    runs::brief::Findings,
    text,
};

/// As much of a diff as a reviewer's brief holds.
const BRIEF_DIFF_BYTES: usize = 40_000;

/// What a run needs, as the store has it.
struct Order {
    site: Site,
    /// Names a folder that has to be made.
    name: String,
    branch: Option<String>,
    /// Where an earlier attempt worked.
    earlier: Option<Workspace>,
    /// The finished parents' commits, each with its repository.
    parents: Vec<(PathBuf, Commit)>,
}

pub(super) async fn prepare(run: &Arc<Supervised>) -> Result<(Workspace, Findings)> {
    let order = run.read(|ctx| order(ctx, &run.record))?;
    let path = run.engine.home.workspaces().join(&order.name);
    let (workspace, mut findings) = match order.site.clone() {
        Site::Dir(folder) => (run.chore(move || plain(folder, false, order.earlier)).await?, Findings::default()),
        Site::Scratch => (plain(path, true, None)?, Findings::default()),
        Site::Worktree(from) => {
            let (source, made, workspace, unmerged) = run.chore(move || worktree(&from, path, order)).await?;
            if !made.is_prepared() {
                // Recorded first, so that a set-up that fails leaves no worktree that nobody knows of.
                run.write(|ctx| record(ctx, &mut ctx.run(run.record.id)?, workspace.clone()))?;
                furnish(run, &source, &made).await?;
                made.mark_prepared()?;
            }
            (workspace, Findings { unmerged, diff: None })
        }
    };
    if run.record.kind == RunKind::Review {
        let worked_in =
            run.read(|ctx| run.record.card.map(|id| ctx.card(id)).transpose())?.and_then(|card| card.state.workspace);
        if let Some(worked_in) = worked_in.filter(|workspace| workspace.repository.is_some()) {
            let diff = run.chore(move || diff(&worked_in, false, BRIEF_DIFF_BYTES)).await;
            findings.diff = Some(run.masked(&diff.unwrap_or_else(|refusal| refusal.error)));
        }
    }
    Ok((workspace, findings))
}

fn order(ctx: &Ctx, run: &RunRecord) -> Result<Order> {
    let board = boards::existing(ctx, &run.board)?;
    let name = run.delegation.map_or(format!("run-{}", run.id), |delegation| format!("{delegation}-{}", run.id));
    let mut order =
        Order { site: Site::Scratch, name, branch: None, earlier: run.state.workspace.clone(), parents: Vec::new() };
    let card = run.card.map(|id| ctx.card(id)).transpose()?;
    match (ctx.tx.job(run.id)?, card) {
        (Some(Job::Child(job)), _) => order.site = job.site,
        (_, Some(card)) if run.kind == RunKind::Work => {
            let source = card.state.source.filter(|source| ctx.machine.is_folder(source));
            order.site = match (card.workspace_kind, card.workspace_path.or(source).or(board.folder)) {
                (WorkspaceKind::Dir, Some(folder)) => Site::Dir(folder),
                (WorkspaceKind::Worktree, Some(folder)) => Site::Worktree(folder),
                _ => Site::Scratch,
            };
            (order.name, order.branch, order.earlier) = (card.id.to_string(), card.spec.branch, card.state.workspace);
            for parent in ctx.tx.parents(card.id)? {
                let worked_in = ctx.card(parent)?.state.workspace.unwrap_or_default();
                order.parents.extend(worked_in.repository.zip(worked_in.head));
            }
        }
        // Whoever reviews, plans or answers looks at the card's work, or failing that, at the project.
        (_, card) => {
            let named = card.map(|card| [card.state.workspace.map(|workspace| workspace.path), card.workspace_path]);
            let mut folders = named.into_iter().flatten().chain([board.folder]).flatten();
            order.site = folders.find(|folder| ctx.machine.is_folder(folder)).map_or(Site::Scratch, Site::Dir);
        }
    }
    Ok(order)
}

/// A folder that is used as it is. In a repository, its first base commit is kept from one attempt to the next.
fn plain(path: PathBuf, made: bool, earlier: Option<Workspace>) -> Result<Workspace> {
    let created = if made { home::make_private(&path) } else { fs::create_dir_all(&path) };
    created.map_err(|error| {
        Code::Unavailable.because(format!("The folder {} cannot be made: {error}.", path.display()))
    })?;
    let mut workspace = Workspace { path, made, ..Workspace::default() };
    if let Some(checkout) = Checkout::discover(&workspace.path).filter(|_| !made) {
        let (head, branch) = checkout.position()?;
        workspace.repository = Some(checkout.repository().to_owned());
        (workspace.bases, workspace.base_branch) = match earlier {
            Some(earlier) if earlier.repository == workspace.repository && !earlier.bases.is_empty() => {
                (earlier.bases, earlier.base_branch)
            }
            _ => (vec![head], branch),
        };
    }
    Ok(workspace)
}

/// Makes or reopens a worktree, and merges in what it lacks. Gives its source, itself, and what is left to merge.
fn worktree(
    from: &std::path::Path,
    path: PathBuf,
    order: Order,
) -> Result<(Checkout, Checkout, Workspace, Option<String>)> {
    let source = Checkout::discover(from).ok_or_else(|| {
        Code::Unavailable
            .because(format!("{} is no longer a git repository. Restore it, or change the workspace.", from.display()))
    })?;
    let earlier = order.earlier.filter(|earlier| earlier.made);
    let branch = earlier.as_ref().and_then(|earlier| earlier.branch.clone()).or(order.branch);
    let branch = branch.unwrap_or(format!("ekiden/{}", order.name));
    // With its branch gone, as after landing, earlier work is no starting point.
    let earlier = if earlier.is_some() && source.tip(&branch)?.is_some() { earlier } else { None };
    home::make_private(path.parent().unwrap_or(&path))
        .map_err(|error| Code::Unavailable.because(format!("{}: {error}.", path.display())))?;
    let made = source.make_worktree(&path, &branch, &source.head()?)?;
    made.clear_stale_locks(&branch);

    let is_new = earlier.is_none();
    let repository = Some(source.repository().to_owned());
    let fresh = Workspace {
        path,
        made: true,
        repository,
        branch: Some(branch),
        base_branch: source.position()?.1,
        ..Workspace::default()
    };
    let mut workspace = earlier.unwrap_or(fresh);
    let parents = order.parents.into_iter().filter(|(repository, _)| repository == source.repository());
    let mut wanted: Vec<_> = parents.map(|(_, commit)| commit).collect();
    if let Some(base_branch) = workspace.base_branch.as_ref().filter(|_| std::mem::take(&mut workspace.behind)) {
        wanted.extend(source.tip(base_branch)?);
    }
    let lacking = |commits: &[Commit]| -> Result<Vec<Commit>> {
        let head = made.head()?;
        commits
            .iter()
            .filter_map(|commit| made.contains(&head, commit).map(|has| (!has).then(|| commit.clone())).transpose())
            .map(|commit| Ok(commit?))
            .collect()
    };
    let mut merged = lacking(&wanted)?;
    let left = made.merge_in(&merged)?;
    if is_new {
        merged = lacking(&merged)?;
        workspace.bases = vec![Some(made.head()?)];
    }
    merged.retain(|commit| !workspace.bases.contains(&Some(commit.clone())));
    workspace.bases.extend(merged.into_iter().map(Some));

    let conflicts = (!left.conflicts.is_empty()).then(|| {
        format!(
            "A merge is under way here, with conflicts in {}. Resolve them and commit.",
            text::list(&left.conflicts)
        )
    });
    let commits =
        (!left.commits.is_empty()).then(|| format!("Also run `git merge` for each of: {}.", text::list(&left.commits)));
    let unmerged = [conflicts, commits].into_iter().flatten().reduce(|first, second| format!("{first} {second}"));
    Ok((source, made, workspace, unmerged))
}

/// Gives a new worktree the ignored files that it needs, and runs the board's `setup` in it.
pub(super) async fn furnish(run: &Supervised, source: &Checkout, worktree: &Checkout) -> Result<()> {
    let (from, to) = (source.clone(), worktree.clone());
    run.chore(move || Ok(from.copy_included(&to)?)).await?;
    let Some(board) = run.settings.config.boards.get(&run.record.board).filter(|board| !board.setup.is_empty()) else {
        return Ok(());
    };
    let set_up = run.run_command(board.setup.clone(), worktree.root()).await;
    set_up.map_err(|fault| Code::Unavailable.because(format!("The board's setup did not succeed. {fault}")))
}

/// Records where a run works, and that its agent is about to start.
pub(super) fn begin(ctx: &Ctx, id: RunId, workspace: Workspace) -> Result<RunRecord> {
    let mut run = ctx.run(id)?;
    if !run.status.is_open() {
        return Err(Code::Superseded.because("The run was ended before it began."));
    }
    run.state.begun = true;
    record(ctx, &mut run, workspace).map(|()| run)
}

pub(super) fn mark_begun(ctx: &Ctx, id: RunId) -> Result<()> {
    let mut run = ctx.run(id)?;
    run.state.begun = true;
    ctx.tx.save_run(&run)
}

fn record(ctx: &Ctx, run: &mut RunRecord, workspace: Workspace) -> Result<()> {
    if let Some(id) = run.card.filter(|_| run.kind == RunKind::Work) {
        let mut card = ctx.card(id)?;
        card.state.workspace = Some(workspace.clone());
        ctx.tx.save_card(&card)?;
        // Its brief holds every comment so far.
        ctx.tx.drop_notices(&run.holder(), &id)?;
    }
    run.state.workspace = Some(workspace);
    ctx.tx.save_run(run)
}

pub(super) fn repository(workspace: &Workspace) -> Result<Checkout> {
    let folder = workspace.repository.clone().unwrap_or_default();
    Checkout::open(&folder)
        .ok_or_else(|| Code::Unavailable.because(format!("The repository {} is gone. Restore it.", folder.display())))
}

/// What was done in a workspace. A folder of the user's own goes on changing after the card is done, so then only the
/// commit that was handed in counts.
pub(crate) fn diff(workspace: &Workspace, is_done: bool, limit: usize) -> Result<String> {
    let handed_in = workspace.head.as_ref().filter(|_| !workspace.bases.contains(&workspace.head));
    let folder = Checkout::discover(&workspace.path)
        .filter(|_| workspace.path.is_dir() && (workspace.made || !is_done || handed_in.is_none()));
    let repository = repository(workspace)?;
    let tip = match (&folder, &workspace.branch) {
        (Some(folder), _) => folder.position()?.0,
        (None, Some(branch)) => repository.tip(branch)?.or(workspace.head.clone()),
        (None, None) => workspace.head.clone(),
    };
    // The latest base that has been merged leaves out the most of other cards' work.
    let is_merged = |base: &&Commit| tip.as_ref().is_some_and(|tip| repository.contains(tip, base).unwrap_or_default());
    let base = workspace
        .bases
        .iter()
        .flatten()
        .rfind(is_merged)
        .or(workspace.bases.first().map_or(tip.as_ref(), Option::as_ref));
    let patch = match (folder, &tip) {
        (Some(folder), _) => folder.diff(base, limit)?,
        (None, Some(tip)) => repository.diff_between(base, tip, limit)?,
        (None, None) => return Err(Code::Conflict.because("The card's workspace is gone, and it left no commit.")),
    };
    Ok(if patch.truncated {
        format!("{}\n[The diff is cut here, at {limit} bytes.]\n", patch.text)
    } else {
        patch.text
    })
}

/// Removes a worktree with its branch, or says why it stays.
pub(super) fn remove_worktree(workspace: &Workspace) -> Result<Option<String>> {
    let Some((branch, base)) = workspace.branch.as_ref().zip(workspace.base_branch.as_ref()) else {
        return Ok(Some("It has no base branch that could hold its commits.".to_owned()));
    };
    Ok(match repository(workspace)?.remove_worktree(&workspace.path, branch, base)? {
        Removal::Removed => None,
        Removal::Dirty(files) => Some(format!("It has uncommitted files: {}.", text::list(files))),
        Removal::Unmerged => Some(format!("It has commits that {base} lacks.")),
    })
}

/// Deletes what is due. Only folders in the home are ever deleted, whatever the store says.
pub(crate) fn collect(home: &Home, due: Due, dry_run: bool) -> Collected {
    let mut collected = Collected::default();
    let workspaces = due.workspaces.into_iter().filter(|workspace| workspace.path.starts_with(home.workspaces()));
    let run_folders = due.runs.into_iter().map(|run| Workspace { path: home.run(run), ..Workspace::default() });
    for workspace in workspaces.chain(run_folders).filter(|workspace| workspace.path.exists()) {
        let kept = match (workspace.repository.is_some(), dry_run) {
            (true, true) => holds_work(&workspace).unwrap_or_else(|refusal| Some(refusal.error)),
            (true, false) => remove_worktree(&workspace).unwrap_or_else(|refusal| Some(refusal.error)),
            (false, true) => None,
            (false, false) => fs::remove_dir_all(&workspace.path).err().map(|error| error.to_string()),
        };
        match kept {
            Some(why) => drop(collected.kept.insert(workspace.path, why)),
            None => collected.removed.push(workspace.path),
        }
    }
    collected
}

fn holds_work(workspace: &Workspace) -> Result<Option<String>> {
    let (repository, state) =
        (repository(workspace)?, Checkout::open(&workspace.path).map(|folder| folder.state()).transpose()?);
    let base = workspace.base_branch.as_ref().map(|branch| repository.tip(branch)).transpose()?.flatten();
    let is_spent = match state.filter(|state| state.dirty.is_empty()).and_then(|state| state.head).zip(base) {
        Some((head, base)) => repository.contains(&base, &head)?,
        None => false,
    };
    Ok((!is_spent).then(|| "It holds uncommitted or unmerged work.".to_owned()))
}
