//! What it means for a card that its pull request was opened, closed, reopened or merged.

use ekiden_schemas::{
    Commit, TaskId,
    card::Status,
    event::Change,
    github::{Item, Landing, Publication, PullFacts, PullState, PullStep},
    protocol::Workspace,
    run::RunStatus,
    text,
};

use super::{links, verdict};
use crate::{
    Result,
    model::{Card, GithubLink, Move, PullLink, PullStatus, PullWait, RunRecord},
    rules::{
        board::{
            attachments::{self, Upload},
            flow, landing, landing_result, threads, work,
        },
        context::Ctx,
        runs::outcome,
    },
};

/// A pull request that was opened is recorded even if its landing has been called off meanwhile.
pub fn published(ctx: &Ctx, landing: &Landing, outcome: Publication) -> Result<()> {
    let board = ctx.tx.run_record(landing.run)?.map(|run| run.board);
    let (Some(board), Some(mut card)) = (board, ctx.tx.card(landing.card)?) else { return Ok(()) };
    let mut link = ctx.tx.github_link(card.id)?.unwrap_or_else(|| GithubLink::new(card.id, board));
    let run = links::landing_of(ctx, card.id)?.filter(|run| run.id == landing.run);
    let target = &landing.target;
    let (mut run, why) = match (outcome, run) {
        (Publication::Published { pull, branch, replaced }, _) => {
            let upload = Upload {
                filename: format!("Pull request {}", pull.number),
                content_type: None,
                size: 0,
                stored_path: None,
                url: Some(pull.url.clone()),
            };
            attachments::attach(ctx, &card, upload)?;
            link.pull = Some(pushed(ctx, link.pull.take(), landing, pull, branch, replaced));
            link.pushed_by_others = None;
            return ctx.tx.save_github_link(&link);
        }
        (_, None) => return Ok(()),
        (Publication::AlreadyThere(tip), Some(_)) => return landed(ctx, &mut card, target, &tip),
        (Publication::Diverged(tip), Some(mut run)) => {
            let is_news = link.pushed_by_others.replace(tip.clone()).as_ref() != Some(&tip);
            ctx.tx.save_github_link(&link)?;
            let why = format!(
                "Someone else has pushed to its branch on GitHub, and your branch lacks their commit {tip}. Merge that \
                 if it is not merged yet, and do not rewrite it."
            );
            let mut card = links::fail_for_rework(ctx, &mut run, &why)?;
            let send_back = if is_news { flow::send_back_blameless } else { flow::send_back };
            return send_back(ctx, &mut card, &why);
        }
        (Publication::NoTarget, Some(run)) => {
            let other = format!("`ekiden kanban edit {} --target BRANCH`", card.id);
            (run, format!("GitHub has no branch {target}. Push that, or name another with {other}."))
        }
        (Publication::ForeignCommits(subjects), Some(run)) => {
            let subjects = text::list(subjects.iter().map(|subject| format!("{:?}", text::headline(subject))));
            let why = format!(
                "Its history has commits that {target} on GitHub lacks, and that passed no gate: {subjects}. Nothing \
                 was pushed. Push those to {target} yourself, or send the card back to be rebased without them."
            );
            (run, why)
        }
        (Publication::Withheld(why), Some(run)) => (run, why),
        (Publication::Rejected(why), Some(run)) => (run, format!("GitHub would not open its pull request. {why}")),
    };
    landing_result::leave_to_person(ctx, &mut run, &why)
}

/// The link after a push. The same pull request keeps what its worker was told.
fn pushed(
    ctx: &Ctx,
    earlier: Option<PullLink>,
    landing: &Landing,
    item: Item,
    branch: String,
    replaced: Option<Commit>,
) -> PullLink {
    let earlier = earlier.filter(|earlier| earlier.item.node_id == item.node_id);
    let (told, conflicts) = earlier.map(|earlier| (earlier.told, earlier.conflicts)).unwrap_or_default();
    PullLink {
        item,
        branch,
        repository: landing.work.repository.clone(),
        status: PullStatus::Open,
        run: landing.run,
        pushed: landing.work.head.clone(),
        replaced,
        head: landing.work.head.clone(),
        head_since: ctx.now,
        passed_since: None,
        told,
        had_red_base: false,
        conflicts,
        refusal: None,
        wait: PullWait { reason: verdict::WAITS_FOR_CHECKS.to_owned(), needs_person: false },
        announced: None,
    }
}

/// `is_examined` says whether the facts have the checks and the comments.
pub fn followed(ctx: &Ctx, id: TaskId, facts: &PullFacts, is_examined: bool) -> Result<PullStep> {
    let Some(stored) = ctx.tx.github_link(id)? else { return Ok(PullStep::Nothing) };
    let mut link = stored.clone();
    let Some(pull) = &mut link.pull else { return Ok(PullStep::Nothing) };
    let before = pull.status;
    pull.status = match facts.state {
        PullState::Open => PullStatus::Open,
        PullState::Closed => PullStatus::Closed,
        PullState::Merged(_) => PullStatus::Merged,
    };
    let landing = links::landing_of(ctx, id)?;
    let mut step = PullStep::Nothing;
    match (ctx.tx.card(id)?, &facts.state, before) {
        (Some(mut card), PullState::Merged(commit), PullStatus::Open | PullStatus::Closed) => {
            pull.head = facts.head.clone();
            link.pushed_by_others = None;
            merged(ctx, &mut card, pull, facts, commit)?;
        }
        (Some(mut card), PullState::Closed, PullStatus::Open) => closed(ctx, &mut card, landing, pull)?,
        (Some(mut card), PullState::Open, PullStatus::Closed)
            if card.status() == Status::Review && card.state.needs_person == Some(closed_note(pull)) =>
        {
            card.state.needs_person = None;
            ctx.log_card(&card, &Change::Status { status: Status::Running })?;
            landing::queue(ctx, &mut card)?;
        }
        (Some(card), PullState::Open, PullStatus::Open) => {
            if let Some(run) = landing.filter(|run| is_examined && run.id == pull.run) {
                step = verdict::judge(ctx, &card, run, pull, facts)?;
                if facts.fetched.is_some() && facts.head != pull.pushed {
                    link.pushed_by_others = Some(facts.head.clone());
                }
            }
        }
        _ => {}
    }
    if link != stored {
        ctx.tx.save_github_link(&link)?;
    }
    Ok(step)
}

pub fn was_closed_by_us(ctx: &Ctx, card: TaskId) -> Result<()> {
    links::change(ctx, card, |link| link.pull.iter_mut().for_each(|pull| pull.status = PullStatus::Closed))
}

pub fn merge_was_refused(ctx: &Ctx, card: TaskId, why: &str) -> Result<()> {
    links::change(ctx, card, |link| {
        link.pull.iter_mut().for_each(|pull| pull.refusal = Some((ctx.now, why.to_owned())));
    })
}

fn closed_note(pull: &PullLink) -> String {
    format!(
        "{} was closed and not merged. Reopen it, or approve the card to open another, or send it back, or archive it.",
        pull.item.url
    )
}

fn closed(ctx: &Ctx, card: &mut Card, landing: Option<RunRecord>, pull: &PullLink) -> Result<()> {
    let Some(mut run) = landing else {
        let reason = format!("{} was closed and not merged. Archive the card, or unblock it to go on.", pull.item.url);
        return if card.status() == Status::Blocked { Ok(()) } else { links::stop(ctx, card, reason) };
    };
    let note = closed_note(pull);
    landing_result::fail(ctx, &mut run, &note)?;
    if card.current_run != Some(run.id) {
        return Ok(());
    }
    card.state.needs_person = Some(note);
    flow::request_review(ctx, card)
}

fn merged(ctx: &Ctx, card: &mut Card, pull: &PullLink, facts: &PullFacts, commit: &Commit) -> Result<()> {
    let is_whole = card.head().is_some_and(|head| [&pull.pushed, &facts.head].contains(&head));
    let is_at_work = !is_whole || (card.is_open() && !work::is_handed_in(ctx, card)?);
    if let Some(git) = card.state.workspace.as_mut().and_then(Workspace::git_mut) {
        git.base_branch = Some(facts.base.clone());
        // What was handed in since has not landed, and so keeps its worktree from being removed.
        if !is_whole {
            git.head = Some(pull.pushed.clone());
            git.passed.clear();
            card.state.checked_head = Some(pull.pushed.clone());
        }
    }
    card.state.target = Some(facts.base.clone());
    landed(ctx, card, &facts.base, commit)?;
    if is_at_work {
        let note = format!(
            "[info] {} was merged while the card was worked on again. Whatever was done after {} is not in it, and \
             stays in the card's workspace.",
            pull.item.url,
            pull.pushed.short()
        );
        threads::record(ctx, &card.board, Some(card), note)?;
    }
    Ok(())
}

/// Records that a branch on GitHub has the card's work, with that of the parents which came along.
fn landed(ctx: &Ctx, card: &mut Card, branch: &str, commit: &Commit) -> Result<()> {
    let change = Change::Landed { branch: branch.to_owned(), commit: commit.to_string() };
    for parent in work::of_parents(ctx, card)? {
        let mut other = ctx.card(parent.card)?;
        let came_along = parent.is_checked && !parent.work.is_in_users_folder && other.target() == Some(branch);
        if came_along && other.state.landed.is_none() && card.spec.land {
            other.state.landed = Some(commit.clone());
            ctx.log_card(&other, &change)?;
            ctx.tx.save_card(&other)?;
        }
    }
    ctx.log_card(card, &change)?;
    card.state.landed = Some(commit.clone());
    if let Some(mut run) = links::landing_of(ctx, card.id)? {
        outcome::end(ctx, &mut run, RunStatus::Completed, None)?;
    }
    if !Move::Override.is_legal_from(card.status()) {
        return ctx.tx.save_card(card);
    }
    flow::take_back(ctx, card, "Its pull request was merged.")?;
    flow::finish(ctx, card, Move::Override).map(drop)
}
