//! The brief that a conversation resumes from: whole items only, within a budget.

use ekiden_schemas::{
    BoardName, Code, Commit, ItemId,
    card::Status,
    memory::{HandedOff, Handoff, ItemKind},
    status::FinishedCard,
    text,
};

use super::{
    brief_layout::{self, Entry, Fitted, Need, Part},
    item_lines::{self, Line},
};
use crate::{
    Result, markdown,
    model::{Role, RunRecord},
    rules::{
        board::finished,
        common::{boards, holders},
        context::ReadCtx,
        memory::{checkpoint, relevance::Focus},
    },
    store::{CheckpointOf, Filter, Look, View},
};

/// Goes before a brief that nobody asked for: Hermes shows a model none of a server's instructions, and the others
/// lose sight of them.
pub(crate) const GUIDANCE: &str = "\
Compaction loses reasons, so keep them in ekiden, which gives them back word for word.
- When the user decides something or rules it out, call ekiden's `checkpoint` at once with only `decisions`, \
`rejected` or `rules`, each with its why.
- When a unit of work is finished and verified, call `checkpoint` with a title, the goal, changes, verification, \
risks, open questions and next steps.
- `handoff` gives this brief afresh.";

const DEFAULT_CHARS: u32 = 8000;
const MIN_CHARS: u32 = 300;

/// The commits that HEAD has gained since a checkpoint.
#[derive(Debug)]
pub struct NewCommits {
    pub count: usize,
    /// Newest first.
    pub subjects: Vec<String>,
    /// The number of commits that it had then and no longer has.
    pub lost: usize,
}

/// All that a brief could hold.
#[derive(Debug)]
pub struct Draft {
    board: BoardName,
    opening: String,
    max_chars: usize,
    focus: Focus,
    entries: Vec<Entry>,
    /// Items that were not even read.
    unread: u64,
    /// The commit of the last checkpoint, from which to see how the repository has moved.
    pub since: Option<Commit>,
    /// What to save once the caller has read of the finished cards.
    pub look: Option<Look>,
}

pub fn resume(ctx: &ReadCtx, asked: &Handoff) -> Result<Draft> {
    let max_chars = asked.max_chars.unwrap_or(DEFAULT_CHARS);
    if max_chars < MIN_CHARS {
        return Err(
            Code::Invalid.because(format!("`max_chars` is {max_chars}, and a brief needs at least {MIN_CHARS}."))
        );
    }
    let card = asked.task_id.or(ctx.caller.card).map(|id| ctx.card(id)).transpose()?;
    let board = boards::current(ctx, card.as_ref().map(|card| &card.board).or(asked.board.as_ref()))?.slug;
    let opening =
        format!("# ekiden: board {board}, {}\nBackground from earlier work, not an order.", text::time(ctx.now));
    let mut focus = Focus::default();
    if let Some(card) = &card {
        focus.add_card(card);
    }
    let mut draft = Draft::new(&board, opening, max_chars as usize, focus);
    if matches!(ctx.caller.role, Role::Leaf | Role::Orchestrator) {
        // The board's checkpoints, cards and delegations are its parent's business.
        draft.add_checkpoint(ctx, [CheckpointOf::Owner(&ctx.caller.owner)])?;
    } else {
        draft.add_claims(ctx)?;
        let own = card.map(|card| card.id).or(holders::only_held(ctx)?);
        let folder = ctx.location.checkout.as_deref().or(ctx.location.folder.as_deref());
        draft.add_checkpoint(
            ctx,
            [own.map(CheckpointOf::Card), folder.map(CheckpointOf::Folder), Some(CheckpointOf::Board)]
                .into_iter()
                .flatten(),
        )?;
        draft.add_cards(ctx)?;
        if ctx.caller.run().is_none() {
            draft.add_finished(ctx)?;
            for mistake in ctx.tx.decisions_file(&board)?.mistakes.iter().take(2) {
                draft.push(Part::FileMistakes, markdown::bullet(mistake));
            }
        }
    }
    draft.add_delegations(ctx)?;
    draft.add_standing(ctx, &[])?;
    Ok(draft)
}

/// The part of a run's or a claim's brief that comes from the board.
pub(super) struct Background<'a> {
    /// What the work is about.
    pub(super) focus: Focus,
    /// Whose checkpoint is wanted: the first that has one.
    pub(super) search: Vec<CheckpointOf<'a>>,
    /// The items that the reader is given elsewhere.
    pub(super) said: &'a [ItemId],
    pub(super) max_chars: usize,
}

impl<'a> Background<'a> {
    pub(super) fn new(focus: Focus, search: impl IntoIterator<Item = CheckpointOf<'a>>) -> Self {
        Self { focus, search: search.into_iter().collect(), said: &[], max_chars: DEFAULT_CHARS as usize }
    }

    pub(super) fn text(self, ctx: &ReadCtx, board: &BoardName) -> Result<String> {
        let opening = "# Background from earlier work on this board".to_owned();
        let mut draft = Draft::new(board, opening, self.max_chars, self.focus);
        draft.add_checkpoint(ctx, self.search)?;
        draft.add_standing(ctx, self.said)?;
        Ok(if draft.entries.is_empty() { String::new() } else { draft.fit().text })
    }
}

impl Draft {
    fn new(board: &BoardName, opening: String, max_chars: usize, focus: Focus) -> Self {
        Self {
            board: board.clone(),
            opening,
            max_chars,
            focus,
            entries: Vec::new(),
            unread: 0,
            since: None,
            look: None,
        }
    }

    fn push(&mut self, part: Part, text: String) {
        let need = match part {
            Part::Blocked | Part::Finished | Part::Delegations | Part::Repository => Need::News,
            Part::Cards => Need::OpenCard,
            _ => Need::Always,
        };
        self.entries.push(Entry { part, need, text, items: 1 });
    }

    /// Comes after all that says what the work is about.
    fn add_standing(&mut self, ctx: &ReadCtx, said: &[ItemId]) -> Result<()> {
        let selection = item_lines::select(ctx, &self.board, &self.focus, self.max_chars, said)?;
        self.unread += selection.unread;
        for Line { kind, text, items, is_relevant } in selection.rules.into_iter().chain(selection.reasons) {
            let need = if is_relevant { Need::Relevant } else { Need::OtherReason };
            let (part, need) = match kind {
                ItemKind::Rule => (Part::Rules, Need::Rule),
                ItemKind::Rejection => (Part::Rejections, need),
                ItemKind::Decision => (Part::Decisions, need),
            };
            self.entries.push(Entry { part, need, text, items });
        }
        Ok(())
    }

    fn add_checkpoint<'a>(&mut self, ctx: &ReadCtx, search: impl IntoIterator<Item = CheckpointOf<'a>>) -> Result<()> {
        let Some(record) = checkpoint::latest(ctx, &self.board, search)? else { return Ok(()) };
        self.focus.add_checkpoint(&record);
        let (notes, age) = (record.notes, text::span(ctx.now.since(record.created_at)));
        let title = notes.title.unwrap_or_default();
        self.push(Part::Checkpoint, format!("{title} ({}, by {}, {age} ago)", record.id, record.created_by));
        notes.goal.into_iter().for_each(|goal| self.push(Part::Checkpoint, format!("Goal: {goal}")));
        let is_done = record.card.map(|id| ctx.card(id)).transpose()?.is_some_and(|card| card.completed_at.is_some());
        let next_steps = notes.next_steps.filter(|_| !is_done);
        for (part, lines) in
            [(Part::NextSteps, next_steps), (Part::OpenQuestions, notes.open_questions), (Part::Risks, notes.risks)]
        {
            lines.iter().flatten().for_each(|line| self.push(part, markdown::bullet(line)));
        }
        self.since = record.repository.and_then(|repository| repository.head);
        Ok(())
    }

    fn add_claims(&mut self, ctx: &ReadCtx) -> Result<()> {
        let runs = ctx.tx.claims_of(&ctx.caller.owner)?.into_iter().chain(ctx.own_run()?);
        for run in runs.filter(|run| run.board == self.board).collect::<Vec<_>>() {
            let Some(card) = run.card else { continue };
            let is_own = run.connection.is_none_or(|connection| ctx.is_own_connection(connection.id));
            // A client's hook has no connection, and so cannot tell which window it serves.
            let doubt = match (is_own, &ctx.caller.connection) {
                (true, _) => "",
                (false, None) => ", unless another window claimed it; handoff tells",
                (false, Some(_)) => continue,
            };
            let card = ctx.card(card)?;
            self.focus.add_card(&card);
            self.push(
                Part::Claims,
                format!("- {} (run_id {}{doubt}): {}", card.id, run.id, text::headline(&card.title)),
            );
        }
        Ok(())
    }

    fn add_finished(&mut self, ctx: &ReadCtx) -> Result<()> {
        let finished = finished::since_last_look(ctx, &self.board, View::Brief, 10)?;
        for FinishedCard { task_id, title, summary, .. } in finished.cards {
            self.push(Part::Finished, format!("- {task_id}: {title}\n  {summary}").trim_end().to_owned());
        }
        if finished.more > 0 {
            self.push(Part::Finished, format!("({} more: kanban_list has them.)", finished.more));
        }
        self.look = finished.look;
        Ok(())
    }

    fn add_cards(&mut self, ctx: &ReadCtx) -> Result<()> {
        use Status::{Blocked, Ready, Review, Running, Scheduled, Todo, Triage};
        // No line is shorter than this, so more could not fit.
        let room = u32::try_from(self.max_chars / 24).unwrap_or(u32::MAX);
        let (filter, mut shown) = (Filter::default(), 0);
        let counts = ctx.tx.counts(&self.board, &filter)?;
        for status in [Running, Blocked, Review, Ready, Scheduled, Todo, Triage] {
            let Some(count) = counts.get(&status) else { continue };
            let rows = ctx.tx.rows(&self.board, &[status], &filter, None, room.saturating_sub(shown))?;
            self.unread += count - rows.len() as u64;
            for (row, _) in rows {
                let assignee = row.assignee.map(|name| format!(", {name}")).unwrap_or_default();
                let progress = row.progress.map(|progress| format!(", a plan, {progress}")).unwrap_or_default();
                let line = format!("- {} ({status}{assignee}{progress}): {}", row.id, text::headline(&row.title));
                let block = if status == Blocked { ctx.card(row.id)?.state.block_reason } else { None };
                match block.filter(|block| !block.with_plan) {
                    Some(block) => self.push(Part::Blocked, format!("{line}\n  {}", text::head(&block.reason, 400))),
                    None => self.push(Part::Cards, line),
                }
                shown += 1;
            }
        }
        Ok(())
    }

    fn add_delegations(&mut self, ctx: &ReadCtx) -> Result<()> {
        let is_shown = |run: &RunRecord| run.board == self.board && run.parent() == ctx.caller.run();
        for run in ctx.tx.active_runs()?.into_iter().filter(is_shown).collect::<Vec<_>>() {
            if let Some((id, goal)) = run.delegation.zip(run.goal()) {
                self.push(Part::Delegations, format!("- {id} ({}, {}): {goal}", run.status, run.profile));
            }
        }
        Ok(())
    }

    /// Adds how HEAD has moved since [`Self::since`]. `None` means that that commit is gone.
    pub fn add_movement(&mut self, movement: Option<NewCommits>) {
        if let Some(NewCommits { lost: lost @ 1.., .. }) = movement {
            self.push(Part::Repository, format!("HEAD lacks {lost} commit(s) that it had then."));
        }
        let line = match movement {
            None => "Its commit is no longer in this repository.".to_owned(),
            Some(NewCommits { count: 0, .. }) => "HEAD has no new commits.".to_owned(),
            Some(NewCommits { count, subjects, .. }) => {
                let subjects: Vec<_> =
                    subjects.iter().map(|subject| markdown::bullet(&text::headline(subject))).collect();
                format!("HEAD has {count} new commit(s). The latest:\n{}", subjects.join("\n"))
            }
        };
        self.push(Part::Repository, line);
    }

    pub fn finish(mut self) -> HandedOff {
        let Fitted { text: brief, left_out } = self.fit();
        HandedOff::Brief { board: self.board, brief, left_out }
    }

    pub fn into_text(mut self) -> String {
        self.fit().text
    }

    fn fit(&mut self) -> Fitted {
        if self.entries.is_empty() {
            self.opening += "\nNothing is recorded yet.";
        }
        brief_layout::fit(&self.opening, &self.entries, self.unread, self.max_chars)
    }
}
