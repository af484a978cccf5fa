//! The prompt that each kind of run starts with, and its one reminder.

use ekiden_schemas::{
    Thread,
    card::Requirement,
    config::{Approvals, Toolset},
    run::RunKind,
};

use super::{profiles, requests};
use crate::{
    Result,
    board::brief as card_brief,
    ctx::Ctx,
    memory::brief as memory,
    model::{Card, Job, Owner, RunRecord},
    page::{Page, bullet},
    store::Whose,
    text,
};

/// What only the supervisor knows.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// A merge that is left for the worker.
    pub(crate) unmerged: Option<String>,
    /// Why the usual install of its dependencies failed.
    pub(crate) install_fault: Option<String>,
    /// The card's work, for its reviewer.
    pub(crate) diff: Option<String>,
}

/// All that a run's agent is told. It holds nothing of any other conversation.
pub(crate) fn prompt(ctx: &Ctx, run: &RunRecord, findings: &Findings) -> Result<String> {
    let card = run.card.filter(|_| run.kind != RunKind::Child).map(|id| ctx.card(id)).transpose()?;
    let staffing = run.state.staffing.as_ref();
    let is_command = staffing.is_some_and(|staffing| {
        profiles::definition(ctx.config, &staffing.agent).is_ok_and(|agent| agent.is_command())
    });
    let mut page = Page::default();
    if let Some(card) = card.as_ref().filter(|_| run.kind == RunKind::Work) {
        card_brief::feedback(card, &mut page);
    }
    page.section("A merge to finish first", findings.unmerged.as_deref().unwrap_or_default());
    page.paragraph(staffing.and_then(|staffing| staffing.profile.instructions.as_deref()).unwrap_or_default());
    if let Some(card) = &card {
        card_brief::whole(ctx, card, &mut page)?;
    }
    let finish = match (run.kind, &card) {
        (RunKind::Work, Some(card)) => worker(run, card, is_command),
        (RunKind::Review, Some(card)) => reviewer(ctx, card, findings, &mut page)?,
        (RunKind::Decompose, _) => decomposer(ctx),
        (RunKind::Reply, _) => woken(ctx, run, &mut page)?,
        _ => child(ctx, run, is_command, &mut page)?,
    };
    page.section("The install that failed here", findings.install_fault.as_deref().unwrap_or_default());
    page.section("What you may do", &limits(ctx, run).join("\n"));
    page.section("How to finish", &finish);
    if is_command {
        page.paragraph("ekiden's tools are called as: \"$EKIDEN_BIN\" call TOOL 'JSON'");
    }
    Ok(page.finish())
}

/// What the run's agent may do, where that is less than everything.
fn limits(ctx: &Ctx, run: &RunRecord) -> Vec<String> {
    let staffing = run.state.staffing.as_ref().filter(|staffing| !staffing.opaque);
    let Some(profile) =
        staffing.map(|staffing| &staffing.profile).filter(|profile| profile.approvals != Approvals::Allow)
    else {
        return Vec::new();
    };
    let (has, mut lines) = (|toolset| profile.toolsets.contains(&toolset), Vec::new());
    let beyond = match profile.approvals {
        _ if requests::may_leave_sandbox(run) => {
            "For one command that needs more, such as a push, call ekiden's run_unconfined, and a person decides."
        }
        Approvals::Ask => "Anything else waits for a person.",
        _ => "If the work needs more, say what and why instead of looking for a way round.",
    };
    if has(Toolset::Terminal) && run.state.confined {
        lines.push(if has(Toolset::Edit) {
            "Any command runs, in a sandbox: it writes only to your folder, $TMPDIR and package caches. Install \
             dependencies in your folder."
        } else {
            "Any command runs, in a sandbox: it writes only to $TMPDIR and package caches. Copy your folder to $TMPDIR \
             if a build must write."
        });
        lines.push(
            "The network is open, but keys and logins are hidden. A command cannot signal a process that an earlier one \
             started, and none outlives your turn.",
        );
    } else if has(Toolset::Terminal) {
        lines.push(
            "Only plain commands run: reading, local git, edits in your folder, and the usual test runners. Use no \
             `$`, parentheses or `&`. Keys and logins are hidden.",
        );
    }
    let workspace = run.state.workspace.as_ref();
    if has(Toolset::Edit) && workspace.is_some_and(|workspace| !workspace.path.starts_with(ctx.home.workspaces())) {
        lines.push(
            "This is the user's own folder. Leave their uncommitted work, their branches and their stash as they are: no \
             reset, restore, clean, stash, rebase or change of branch.",
        );
    }
    lines.extend((!lines.is_empty()).then_some(beyond));
    lines.into_iter().map(bullet).collect()
}

/// What to tell an agent whose turn ended with its duty undone, unless it is done.
pub(crate) fn reminder(ctx: &Ctx, run: &RunRecord) -> Result<Option<String>> {
    Ok(match run.kind {
        _ if !run.status.is_open() => None,
        RunKind::Child if run.state.report.is_none() => {
            Some("You have not reported. Call delegate_result now with your summary, and failed: true if you did not succeed.".into())
        }
        RunKind::Work => {
            let gate = run.card.map(|id| ctx.card(id)).transpose()?.and_then(|card| card.state.gate);
            let refusal = gate.filter(|gate| !gate.passed && Some(gate.checked_at) >= run.started_at);
            let refusal = refusal.map(|gate| format!("\nThe gate last refused it:\n{}", gate.detail)).unwrap_or_default();
            Some(format!("Your card is still open. Finish it and call kanban_complete, or call kanban_block with the reason.{refusal}"))
        }
        RunKind::Review => Some("You have given no verdict. Call kanban_review now.".into()),
        RunKind::Decompose if !run.state.answered => Some("You have made no cards. Call kanban_create now.".into()),
        _ => None,
    })
}

fn child(ctx: &Ctx, run: &RunRecord, is_command: bool, page: &mut Page) -> Result<String> {
    if let Some(Job::Child(job)) = ctx.tx.job(run.id)? {
        page.paragraph(format!("# Goal\n{}", job.goal));
        page.section("Context", job.context.as_deref().unwrap_or_default());
    }
    page.paragraph(memory::background(ctx, &run.board, [Whose::Owner(&Owner::Run(run.id))])?);
    let mut lines = vec![bullet(if is_command {
        "What you print is your summary, and exit code 0 means success."
    } else {
        "Call ekiden's delegate_result with a summary, then end your turn. Whoever asked sees only that summary. Set \
         failed if you did not reach the goal."
    })];
    if let Some(schema) = &run.state.output_schema {
        lines
            .push(bullet(&format!("The summary must be JSON, and nothing else, that fits this JSON Schema: {schema}")));
    }
    lines.push(bullet("Nobody can answer questions. Where something is unclear, choose, and say what you chose."));
    lines.extend(
        run.state.max_iterations.filter(|_| !is_command).map(|limit| bullet(&format!("You have {limit} tool calls."))),
    );
    lines.extend(
        run.state
            .may_delegate
            .then(|| bullet("You may hand parts on with ekiden's delegate_task. Wait for them before you report.")),
    );
    lines.extend(branch_line(run));
    Ok(lines.join("\n"))
}

fn branch_line(run: &RunRecord) -> Option<String> {
    let branch = run.state.workspace.as_ref().filter(|workspace| workspace.made)?.branch.as_ref()?;
    Some(bullet(&format!("You are in a worktree of your own, on {branch}. Commit there: only commits are passed on.")))
}

fn worker(run: &RunRecord, card: &Card, is_command: bool) -> String {
    let spec = &card.spec;
    let mut lines: Vec<_> = branch_line(run).into_iter().collect();
    lines.extend(
        spec.verify
            .iter()
            .map(|verify| bullet(&format!("The server runs `{}`, which must pass.", text::head(verify, 500)))),
    );
    lines.extend(spec.require.iter().map(|requirement| {
        bullet(match requirement {
            Requirement::Commit => "There must be a new commit, and nothing left uncommitted.",
            Requirement::Push => "Your commits must be pushed.",
            Requirement::Pr => "Your branch must have a pull request.",
        })
    }));
    lines.extend(
        spec.land.then(|| bullet("Leave nothing uncommitted. The server merges your branch; do not do that yourself.")),
    );
    lines.push(bullet(if is_command {
        "Exit code 0 completes the card, with what you print as its summary."
    } else {
        "Call ekiden's kanban_complete with a summary, then end your turn. If it is refused, fix the cause and call it again."
    }));
    lines.extend(
        (!spec.acceptance.is_empty())
            .then(|| bullet("Give kanban_complete one `evidence` string for each acceptance item.")),
    );
    lines.push(bullet(
        "If you cannot go on, call kanban_block and say what you need. In long work, call checkpoint as you go.",
    ));
    lines.join("\n")
}

fn reviewer(ctx: &Ctx, card: &Card, findings: &Findings, page: &mut Page) -> Result<String> {
    if let Some(work) = card.state.finished_by.map(|id| ctx.run(id)).transpose()? {
        let evidence = work
            .state
            .evidence
            .iter()
            .enumerate()
            .map(|(index, said)| format!("{}. {}", index + 1, text::head(said, 1000)));
        page.items("The worker's evidence", evidence, 4000, "kanban_show has the rest");
    }
    page.section(
        "What the last review asked for",
        &text::head(card.state.feedback.as_deref().unwrap_or_default(), 4000),
    );
    page.section("What the server checked", card.state.gate.as_ref().map_or("", |gate| gate.detail.as_str()));
    page.section("The work, as a diff", findings.diff.as_deref().unwrap_or_default());
    Ok("You are this card's reviewer, and its work is in your folder. Judge whether it does all that the card asks. \
        Then call ekiden's kanban_review with the verdict approve, or request_changes and a note that says exactly \
        what to change."
        .to_owned())
}

fn decomposer(ctx: &Ctx) -> String {
    let can_work = |name: &String| profiles::staff(ctx, name, &ctx.caller.lineage).is_ok();
    format!(
        "Do not do this card's work. Split it into two to six parts, and make them in one call of ekiden's \
         kanban_create with `cards`. Give each a body that stands alone, `acceptance`, `parents` where it needs \
         another part, and an `assignee` from: {}. This card will wait for them all by itself. Then end your turn.",
        text::list(profiles::names(ctx.config).into_iter().filter(can_work))
    )
}

fn woken(ctx: &Ctx, run: &RunRecord, page: &mut Page) -> Result<String> {
    let thread = Thread::from(run.card);
    if thread == Thread::Main {
        page.paragraph(format!("# The main channel of the board {}", run.board));
        card_brief::thread(ctx, &run.board, thread, 24_000, page)?;
        page.paragraph(memory::background(ctx, &run.board, [])?);
    }
    Ok(format!(
        "You are @{}, and were woken by the latest comments. Answer with ekiden's kanban_comment on `{thread}`, starting \
         with [info] or [done], then end your turn; otherwise your last text is posted for you. Start with [request] \
         or [question] and mention a profile only if you need it to act. For real work, make a card with kanban_create.",
        run.profile
    ))
}
