//! `ekiden kanban show`.

use clap::Args;
use ekiden_schemas::{
    Thread,
    card::{Attachment, Comment, Task},
    event::{Change, Event},
    kanban::{self, ListAttachments, Shown},
    run::{Run, RunKind},
    text,
};
use indicatif::HumanBytes;

use crate::{
    Result,
    commands::{
        cells,
        console::Console,
        output::{Output, Tone},
        runs,
        table::Cell,
    },
};

/// Show a card with its thread, runs and attachments, and why it is waiting
#[derive(Args)]
pub(crate) struct Show {
    /// The card, or "main" for the board's channel [default: your own card]
    id: Option<Thread>,
    /// Print only what its worker is told of parents' results and the board's memory
    #[arg(long)]
    context: bool,
    /// Only the runs that have this status
    #[arg(long, value_name = "STATUS")]
    state_name: Option<String>,
    // Hermes tells a run's status from its outcome. Here they are the same.
    #[arg(long, hide = true, requires = "state_name", value_parser = ["status", "outcome"])]
    state_type: Option<String>,
}

impl Show {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        let mut shown =
            console.call(&kanban::Show { task_id: self.id, history: Some(true), ..kanban::Show::default() })?;
        if let Some(name) = self.state_name {
            shown.runs.retain(|run| name.eq_ignore_ascii_case(run.status.into()));
        }
        let attachments = match &shown.task {
            Some(card) if !console.out.json => console.call(&ListAttachments { task_id: Some(card.id) })?.attachments,
            _ => Vec::new(),
        };
        console.out.report(&shown, |out| match &shown.task {
            _ if self.context => out.indented(0, &shown.worker_context),
            Some(card) => show(out, card, &shown, &attachments),
            None if shown.comments.is_empty() => out.note("Nothing has been said in the main channel."),
            None => thread(out, &shown.comments),
        });
        Ok(())
    }
}

fn show(out: &mut Output, card: &Task, shown: &Shown, attachments: &[Attachment]) {
    head(out, card);
    facts(
        out,
        [
            ("Progress", cells::optional(shown.progress)),
            ("Spent", cells::optional(shown.spent)),
            (if card.spec.is_plan { "Cards" } else { "Parents" }, text::list(&shown.parents)),
            ("Children", text::list(shown.children.iter().filter(|child| Some(**child) != card.plan_id))),
            ("Waiting", cells::optional(shown.waiting.as_deref())),
        ],
    );
    brief(out, card);
    if let Some(gate) = shown.last_gate.as_ref().filter(|gate| !gate.passed) {
        section(out, &format!("The gate failed {}", cells::age(gate.checked_at)), Some(&gate.detail));
    }
    let last =
        shown.runs.iter().rfind(|run| run.kind != RunKind::Review && run.summary.is_some() && run.error.is_none());
    let summary = last.and_then(|run| run.summary.as_ref()).filter(|summary| Some(*summary) != card.result.as_ref());
    section(out, "Summary", summary);
    section(out, "Result", card.result.as_ref());
    items(out, "Left uncommitted", &card.uncommitted);
    items(
        out,
        "Evidence",
        shown.runs.iter().rfind(|run| !run.evidence.is_empty()).map_or(&[], |run: &Run| &run.evidence),
    );
    if let Some(Event { actor, change: Change::Reviewed { verdict, note }, .. }) =
        shown.events.iter().rfind(|event| matches!(event.change, Change::Reviewed { .. }))
    {
        let note = cells::optional(note.as_ref().map(|note| format!(": {note}")));
        section(out, &format!("Last verdict, by {actor}"), Some(&format!("{verdict}{note}")));
    }
    let files = attachments.iter().map(|file| match (&file.url, &file.stored_path) {
        (Some(url), _) => format!("{}  {url}", file.filename),
        (None, path) => format!(
            "{}  {}  {}",
            file.filename,
            HumanBytes(file.size),
            cells::optional(path.as_ref().map(|path| path.display()))
        ),
    });
    items(out, "Attachments", &files.collect::<Vec<_>>());
    if !shown.comments.is_empty() {
        out.heading("Thread");
        thread(out, &shown.comments);
    }
    if !shown.runs.is_empty() {
        out.heading("Runs");
        out.table(runs::table(&shown.runs));
    }
}

/// The title, and the short fields that are set.
pub(super) fn head(out: &mut Output, card: &Task) {
    let Cell { tone, text: status } = cells::status(card.status);
    let spec = &card.spec;
    out.styled(&[(Tone::Strong, &format!("{}  {}", card.id, card.title))]);
    out.styled(&[(Tone::Faint, "Status     "), (tone, &status)]);
    let path = card.workspace_path.as_ref().filter(|path| card.landed.is_none() || path.exists());
    let path = cells::optional(path.map(|path| format!(" {}", path.display())));
    let landed = card.landed.as_ref().map(|commit| format!("done, as {commit:.12}"));
    let rounds = cells::optional(spec.goal_max_turns.map(|turns| format!(", for {turns} rounds at most")));
    facts(
        out,
        [
            ("Board", card.board.to_string()),
            ("Plan", cells::optional(card.plan_id)),
            ("Assignee", cells::optional(card.assignee.as_ref())),
            ("Model", cells::optional(spec.model.as_ref())),
            ("Provider", cells::optional(spec.provider.as_ref())),
            ("Priority", cells::optional((card.priority != 0).then_some(card.priority))),
            ("Labels", spec.labels.join(", ")),
            ("Tenant", cells::optional(card.tenant.as_ref())),
            ("Created", format!("{} by {}", cells::time(card.created_at), card.created_by)),
            ("Starts", cells::optional(card.start_at.map(cells::time))),
            ("Repeats", cells::optional(spec.repeat.as_ref())),
            ("Budget", cells::optional(spec.budget_usd.map(text::dollars))),
            ("Completed", cells::optional(card.completed_at.map(cells::time))),
            ("Workspace", cells::optional((!spec.is_plan).then(|| format!("{}{path}", card.workspace_kind)))),
            ("Branch", cells::optional(spec.branch.as_ref())),
            ("Target", cells::optional(card.target.as_ref())),
            ("Files", spec.files.join(", ")),
            ("Skills", spec.skills.join(", ")),
            (
                "Runtime",
                cells::optional(spec.max_runtime_seconds.map(|most| cells::duration(most.into()) + " at most")),
            ),
            ("Failures", cells::optional(spec.max_retries.map(|most| format!("{most} at most")))),
            ("Verify", text::list(spec.verify.iter().chain(&spec.inherited_checks))),
            ("Forbidden", spec.forbidden_files.join(", ")),
            ("Requires", text::list(&spec.require)),
            ("Reviewer", cells::optional(spec.reviewer.as_ref())),
            ("Goal mode", cells::optional(spec.goal_mode.then(|| format!("on{rounds}")))),
            ("Landing", landed.unwrap_or_else(|| cells::optional(spec.land.then_some("before it is done")))),
        ],
    );
}

/// What the card asks for.
pub(super) fn brief(out: &mut Output, card: &Task) {
    if let Some(body) = card.body.as_ref().filter(|body| !body.trim().is_empty()) {
        out.line("");
        out.indented(0, body);
    }
    items(out, "Acceptance", &card.spec.acceptance);
    items(out, "Constraints", &card.spec.constraints);
    items(out, "References", &card.spec.references);
    items(out, "Deliverables", &card.spec.deliverables);
}

/// A body is indented, so that it cannot pass for another comment.
pub(super) fn thread(out: &mut Output, comments: &[Comment]) {
    for comment in comments {
        out.styled(&[(Tone::Busy, &comment.author), (Tone::Faint, &format!("  {}", cells::time(comment.created_at)))]);
        out.indented(2, &comment.body);
    }
}

fn facts(out: &mut Output, facts: impl IntoIterator<Item = (&'static str, String)>) {
    for (name, value) in facts.into_iter().filter(|(_, value)| !value.is_empty()) {
        let value = value.trim_end().replace('\n', &format!("\n{:11}", ""));
        out.styled(&[(Tone::Faint, &format!("{name:11}")), (Tone::Plain, &value)]);
    }
}

fn section(out: &mut Output, heading: &str, text: Option<&String>) {
    if let Some(text) = text.filter(|text| !text.trim().is_empty()) {
        out.heading(heading);
        out.indented(2, text);
    }
}

fn items(out: &mut Output, heading: &str, items: &[String]) {
    let lines: Vec<_> = items.iter().map(|item| format!("- {item}")).collect();
    section(out, heading, Some(&lines.join("\n")));
}
