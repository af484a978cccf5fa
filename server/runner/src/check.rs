//! A check run: gathers the facts that a card's gate wants of its files.

use std::path::Path;

use ekiden_adapters::{
    git::{Checkout, OwnCommits},
    github,
};
use ekiden_schemas::{
    Commit, PathPatterns,
    protocol::{
        CheckFacts, CheckTask, CheckoutFacts, ConfinedCode, Found, GitState, Inspection, Order, ParentWork,
        PullRequest, Report, VerifyResult, WantedFacts, Work, Workspace,
    },
};

use crate::{
    Result, check_scripts, command, retrials,
    run::Run,
    weakened_tests,
    workspace::{self, exchange, ignored},
};

pub(crate) async fn check(run: &Run, task: &CheckTask) -> Result<()> {
    run.report(Report::Starting)?;
    let inspect = {
        let task = task.clone();
        let confined_code = run.confined_code.clone();
        move || inspect(&task, &confined_code)
    };
    let inspection = run.blocking(inspect).await.unwrap_or_else(|refusal| Inspection::Failed(refusal.to_string()));
    if let Inspection::Checkout(checkout) = &inspection
        && let Some(head) = &checkout.head
    {
        exchange::push(run, head).await?;
    }
    let order = run.link.report(Report::Inspected(inspection.clone()))?;
    let mut facts = CheckFacts::new(inspection);
    match (order, &task.workspace) {
        (Order::GoOn, Some(workspace)) if !task.checks.is_empty() => {
            workspace::set_up_again(run, workspace.path()).await?;
            facts.verify = command::verify(run, &task.checks, &workspace.work_folder()).await;
            if let (Inspection::Checkout(checkout), VerifyResult::Passed) = (&facts.inspection, &facts.verify)
                && let Some(work) = work_of(workspace, checkout)
            {
                if task.wanted.tests_alone {
                    facts.tests_alone = retrials::tests_alone(run, &task.checks, &work, checkout).await?;
                }
                facts.old_tests = retrials::old_tests(run, &task.checks, &work, checkout).await?;
            }
        }
        (Order::Stop { reason: Some(reason) }, _) => run.transcribe(&format!("[ekiden] {reason}\n")),
        _ => {}
    }
    run.note_found(Found::Check(Box::new(facts)));
    Ok(())
}

fn inspect(task: &CheckTask, confined_code: &ConfinedCode) -> Result<Inspection> {
    let Some(workspace) = task.workspace.as_ref().filter(|workspace| workspace.path().is_dir()) else {
        return Ok(Inspection::NoFolder);
    };
    workspace::publish(workspace.path())?;
    let Some(checkout) = Checkout::discover(workspace.path()) else { return Ok(Inspection::Folder) };
    match inspect_checkout(&checkout, workspace, task, confined_code) {
        Err(_) if !task.wanted.needs_git => Ok(Inspection::Folder),
        facts => facts.map(|facts| Inspection::Checkout(Box::new(facts))),
    }
}

fn inspect_checkout(
    checkout: &Checkout,
    workspace: &Workspace,
    task: &CheckTask,
    confined_code: &ConfinedCode,
) -> Result<CheckoutFacts> {
    let wanted = &task.wanted;
    let state = checkout.state()?;
    let git = workspace.git().cloned().unwrap_or_default();
    let repository = checkout.user_repo()?;
    let mut facts = CheckoutFacts {
        folder: ignored::subfolder_of(checkout, &workspace.work_folder()),
        head: state.head,
        branch: state.branch,
        uncommitted_files: state.dirty,
        ..CheckoutFacts::default()
    };
    let target = git.base_branch.as_deref().map(|branch| repository.tip(branch)).transpose()?.flatten();
    facts.others = arrivals(&repository, workspace, &facts, target.as_ref(), wanted)?;
    let own_commits =
        |facts: &CheckoutFacts| work_of(workspace, facts).map(|work| repository.own_commits(&work)).transpose();
    let mut own = own_commits(&facts)?;
    if !wanted.forbidden_files.is_empty() {
        // Ignored files that were too many to note must not pass unseen.
        if !git.has_noted(&wanted.forbidden_files) {
            ignored::forbidden_ignored_files(&workspace.work_folder(), &wanted.forbidden_files)?;
        }
        facts.changed_files = changed_files(checkout, workspace, &git, &facts, own.as_ref())?;
    }
    // A worker can write these refs, so they keep commits from landing, and excuse no forbidden change.
    if let Some(target) = git.base_branch.as_deref().filter(|_| checkout.is_clone() && !wanted.is_pushed) {
        let mut fetched = checkout.remote_tips(target)?;
        fetched.retain(|tip| !facts.others.contains(tip));
        if !fetched.is_empty() {
            facts.others.extend(fetched);
            own = own_commits(&facts)?;
        }
    }
    if let Some((work, own)) = work_of(workspace, &facts).zip(own) {
        if wanted.needs_git {
            checkout.refuse_secrets(&work.head, &own)?;
        }
        let tests = PathPatterns::new(&wanted.test_globs)?.also_from(&facts.folder);
        facts.has_own_work = own.has_work();
        facts.has_own_changes = !own.files.is_empty();
        facts.own_commits = own.ids().take(1000).cloned().collect();
        facts.changed_tests = own.files.iter().filter(|file| tests.matches(file)).cloned().collect();
        let is_workflow =
            |file: &&String| [".github/workflows/", ".github/actions/"].iter().any(|top| file.starts_with(top));
        facts.changed_workflows = own.files.iter().filter(is_workflow).cloned().collect();
        facts.shrunk_tests = repository.shrunk_files(&work, &own, &facts.changed_tests)?;
        facts.changed_scripts = check_scripts::changed(&repository, &work.head, &own, &task.checks, &facts.folder)?;
        // A test is the worker's to write, even where a check runs it as a program. A shell script among the tests
        // is more often what runs them, unless the card is to prove its tests.
        let is_shell = |file: &String| Path::new(file).extension().is_none_or(|ending| ending == "sh");
        facts.changed_scripts.retain(|file| !tests.matches(file) || (is_shell(file) && !wanted.tests_alone));
        if wanted.old_tests {
            let mut files = own.files.clone();
            // The check has run on these too, whoever changed them.
            if !facts.uncommitted_files.is_empty() {
                files.extend(checkout.full_state()?.dirty);
            }
            let unchanged = own.ids().next().is_none().then_some(&work.head);
            let by_base = repository.by_base(&work, &own, &files)?.into_iter();
            let changed: Vec<_> =
                by_base.filter_map(|(base, files)| Some((base.or(unchanged)?.clone(), files))).collect();
            facts.weakened_tests = weakened_tests::find(&repository, checkout, &changed, &tests)?;
        }
    }
    facts.missing_parents = missing_parents(&repository, &wanted.parents, [facts.head.as_ref(), target.as_ref()])?;
    if wanted.conflict_markers {
        let merged_in: Vec<_> = git.bases.iter().skip(1).flatten().collect();
        facts.files_with_conflict_markers = checkout.files_with_conflict_markers(&merged_in)?;
    }
    if wanted.is_pushed {
        // A confined agent could have written the remote-tracking branches of its own worktree.
        let is_distrusted = confined_code.is_in_workspace && checkout.is_clone();
        facts.is_pushed = if is_distrusted { checkout.is_surely_pushed()? } else { checkout.is_pushed()? };
    }
    if let Some(branch) = facts.branch.as_ref().filter(|_| wanted.pull_request) {
        facts.pull_request = match github::has_pull_request(checkout, branch, facts.head.as_ref()) {
            Ok(true) => PullRequest::Found,
            Ok(false) => PullRequest::NotFound,
            Err(error) => PullRequest::Unknown(error.to_string()),
        };
    }
    Ok(facts)
}

/// The work as it is if these facts pass the gate.
fn work_of(workspace: &Workspace, facts: &CheckoutFacts) -> Option<Work> {
    let mut workspace = workspace.clone();
    let git = workspace.git_mut()?;
    git.head.clone_from(&facts.head);
    git.add_others(facts.others.clone());
    workspace.work()
}

/// The tips of the target, here and on the remotes, which the card may have merged by itself.
fn arrivals(
    repository: &Checkout,
    workspace: &Workspace,
    facts: &CheckoutFacts,
    target: Option<&Commit>,
    wanted: &WantedFacts,
) -> Result<Vec<Commit>> {
    let (Some(branch), Some(head)) = (workspace.git().and_then(|git| git.base_branch.as_deref()), &facts.head) else {
        return Ok(Vec::new());
    };
    if workspace.worktree().is_some_and(|worktree| worktree.branch == branch) {
        return Ok(Vec::new());
    }
    // A card that has to push may have pushed to the target.
    let mut tips = if wanted.is_pushed { Vec::new() } else { repository.remote_tips(branch)? };
    tips.extend(target.cloned());
    if workspace.is_ours() {
        return Ok(tips);
    }
    // In the user's folder a card may commit on the target itself, or merge its branch there.
    let mut arrivals = Vec::new();
    for tip in tips.into_iter().filter(|_| facts.branch.as_deref() != Some(branch)) {
        if !repository.contains(&tip, head)? {
            arrivals.push(tip);
        }
    }
    Ok(arrivals)
}

/// The heads of those parents whose work none of the tips has.
fn missing_parents(repository: &Checkout, parents: &[ParentWork], tips: [Option<&Commit>; 2]) -> Result<Vec<Commit>> {
    let mut missing = Vec::new();
    let works = parents.iter().map(|parent| &parent.work);
    'parents: for work in works.filter(|work| work.repository == repository.repository()) {
        workspace::publish_work(repository, work)?;
        for tip in tips.into_iter().flatten() {
            if repository.has_work(tip, work)? {
                continue 'parents;
            }
        }
        missing.push(work.head.clone());
    }
    Ok(missing)
}

fn changed_files(
    checkout: &Checkout,
    workspace: &Workspace,
    git: &GitState,
    facts: &CheckoutFacts,
    own: Option<&OwnCommits>,
) -> Result<Vec<String>> {
    let mut changed = match own.filter(|_| workspace.is_ours()) {
        Some(own) => [own.files.clone(), checkout.full_state()?.dirty].concat(),
        // In the user's folder any change counts, whoever committed it. With no base, that is what is uncommitted.
        None => checkout.changed_since(git.bases.first().unwrap_or(&facts.head).as_ref())?,
    };
    if let Some(before) = &git.ignored {
        changed.extend(ignored::changed_since(&workspace.work_folder(), before)?);
    }
    changed.sort();
    changed.dedup();
    Ok(changed)
}
