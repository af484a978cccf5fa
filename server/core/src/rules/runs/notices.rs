//! Telling whoever is at work of what has changed meanwhile.

use ekiden_schemas::{
    BoardName, RunId,
    memory::{Item, ItemKind},
    run::RunKind,
};

use crate::{
    Result,
    model::{Notice, RunRecord},
    rules::context::Ctx,
};

/// Claude Code puts a hook's text of over 10,000 characters in a file, and shows the model only a preview.
const MAX_SENT_CHARS: usize = 8000;

/// Tells a run's agent or a claim's holder, unless that is the caller. A notice about its card holds its completion.
pub(crate) fn tell(ctx: &Ctx, run: &RunRecord, subject: &impl ToString, text: &str) -> Result<()> {
    let connection = run.connection.as_ref().filter(|_| run.kind() == RunKind::Claim).map(|connection| connection.id);
    let is_callers = run.holder() == ctx.caller.owner && connection.is_none_or(|id| ctx.is_own_connection(id));
    if is_callers {
        return Ok(());
    }
    let subject = subject.to_string();
    ctx.tx.add_notice(&Notice {
        to: run.holder(),
        connection,
        board: run.board.clone(),
        subject,
        text: text.to_owned(),
    })
}

/// Tells everyone at work on a board of a new rule, and of what someone outside any run has decided or rejected.
pub(crate) fn tell_of_item(ctx: &Ctx, board: &BoardName, item: &Item, at_work: &[RunRecord]) -> Result<()> {
    if item.kind != ItemKind::Rule && ctx.caller.run().is_some() {
        return Ok(());
    }
    let text = describe_item(item);
    for run in at_work.iter().filter(|run| run.board == *board && run.status.is_open()) {
        let agent = run.state.agent().filter(|_| run.has_begun && run.live && run.kind() != RunKind::Session);
        match (run.kind(), agent, run.card) {
            // A command has to start over to read news, which only a rule is worth.
            (RunKind::Work, Some(agent), Some(card)) if !agent.profile.is_opaque || item.kind == ItemKind::Rule => {
                tell(ctx, run, &card, &text)?;
            }
            (RunKind::Claim, ..) | (_, Some(_), _) => tell(ctx, run, &item.id, &text)?,
            _ => {}
        }
    }
    Ok(())
}

pub(crate) fn describe_item(item: &Item) -> String {
    let verb = match item.kind {
        ItemKind::Rule => "added a rule",
        ItemKind::Rejection => "rejected an option",
        ItemKind::Decision => "decided",
    };
    let why = item.why.as_ref().map(|why| format!(" Why: {why}")).unwrap_or_default();
    ekiden_schemas::text::head(&format!("{} {verb}: {}{why}", item.created_by, item.text), 2000).into_owned()
}

/// The news that a runner is to put before its agent now.
pub(crate) fn send(ctx: &Ctx, run: RunId, board: &BoardName, at_ms: i64) -> Result<Option<String>> {
    let notices = ctx.tx.send_notices(run, board, MAX_SENT_CHARS, at_ms)?;
    Ok((!notices.is_empty()).then(|| in_words(&notices)))
}

pub(crate) fn in_words(notices: &[String]) -> String {
    format!(
        "News from ekiden, which came while you worked. Take it into account before you go on.\n{}",
        notices.join("\n")
    )
}
