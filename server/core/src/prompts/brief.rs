//! The brief that a conversation resumes from: whole items only, within a budget.

use ekiden_schemas::{
    BoardName, Code, Commit,
    card::Status,
    memory::{HandedOff, Handoff, ItemKind},
    status::FinishedCard,
    text,
};

use crate::{
    Result, markdown,
    model::{Role, RunRecord},
    rules::{
        board::finished,
        common::{boards, holders},
        context::ReadCtx,
        memory::checkpoint,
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

/// The sections of a brief, in the order in which they are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Claims,
    Checkpoint,
    NextSteps,
    Rules,
    Rejections,
    Decisions,
    Questions,
    Finished,
    Cards,
    Delegations,
    Repository,
}

impl Part {
    /// The order in which parts get room. Rules and rejections share the first rank, and so are dropped last.
    fn rank(self) -> u8 {
        match self {
            Self::Rules | Self::Rejections => 0,
            Self::Claims | Self::Checkpoint | Self::NextSteps => 1,
            Self::Decisions => 2,
            Self::Repository | Self::Delegations | Self::Questions | Self::Finished => 3,
            Self::Cards => 4,
        }
    }

    fn heading(self) -> &'static str {
        match self {
            Self::Claims => "Cards that you hold",
            Self::Checkpoint => "Last checkpoint",
            Self::NextSteps => "Its next steps",
            Self::Rules => "Rules",
            Self::Rejections => "Rejected: do not propose these again",
            Self::Decisions => "Decided",
            Self::Questions => "Blocked cards, each with its question",
            Self::Finished => "Finished since you last looked",
            Self::Cards => "Open cards",
            Self::Delegations => "Delegations at work",
            Self::Repository => "Since that checkpoint",
        }
    }
}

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
    /// Within a rank, the earlier gets room first.
    items: Vec<(Part, String)>,
    /// Items that were not even read.
    unread: u64,
    /// The commit of the last checkpoint, from which to see how the repository has moved.
    pub since: Option<Commit>,
    /// What to save once the caller has read of the finished cards.
    pub look: Option<Look>,
}

/// A draft, cut down to its budget.
struct Fitted {
    text: String,
    /// The number of items that did not fit.
    left_out: u64,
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
    let mut draft = Draft::new(ctx, &board, opening, max_chars as usize)?;
    if matches!(ctx.caller.role, Role::Leaf | Role::Orchestrator) {
        // The board's checkpoints, cards and delegations are its parent's business.
        draft.add_checkpoint(ctx, [CheckpointOf::Owner(&ctx.caller.owner)])?;
    } else {
        let own = card.map(|card| card.id).or(holders::only_held(ctx)?);
        let folder = ctx.location.checkout.as_deref().or(ctx.location.folder.as_deref());
        draft.add_checkpoint(
            ctx,
            [own.map(CheckpointOf::Card), folder.map(CheckpointOf::Folder), Some(CheckpointOf::Board)]
                .into_iter()
                .flatten(),
        )?;
        draft.add_claims(ctx)?;
        draft.add_cards(ctx)?;
        if ctx.caller.run().is_none() {
            draft.add_finished(ctx)?;
        }
    }
    draft.add_delegations(ctx)?;
    Ok(draft)
}

/// What stands, and the first checkpoint that `search` finds, for the brief of a run or a claim.
pub fn background<'a>(
    ctx: &ReadCtx,
    board: &BoardName,
    search: impl IntoIterator<Item = CheckpointOf<'a>>,
) -> Result<String> {
    let opening = "# Background from earlier work on this board".to_owned();
    let mut draft = Draft::new(ctx, board, opening, DEFAULT_CHARS as usize)?;
    draft.add_checkpoint(ctx, search)?;
    Ok(if draft.items.is_empty() { String::new() } else { draft.fit().text })
}

impl Draft {
    /// A draft of what stands, newest first.
    fn new(ctx: &ReadCtx, board: &BoardName, opening: String, max_chars: usize) -> Result<Self> {
        let items = ctx.tx.items(board, false)?.into_iter().rev().map(|item| {
            let (id, text, why) = (item.id, item.text, item.why.unwrap_or_default());
            match item.kind {
                ItemKind::Rule => (Part::Rules, format!("- [{id}] {text}")),
                ItemKind::Rejection => (Part::Rejections, format!("- [{id}] {text}\n  Why not: {why}")),
                ItemKind::Decision => (Part::Decisions, format!("- [{id}] {text}\n  Why: {why}")),
            }
        });
        Ok(Self {
            board: board.clone(),
            opening,
            max_chars,
            items: items.collect(),
            unread: 0,
            since: None,
            look: None,
        })
    }

    fn add_checkpoint<'a>(&mut self, ctx: &ReadCtx, search: impl IntoIterator<Item = CheckpointOf<'a>>) -> Result<()> {
        let Some(record) = checkpoint::latest(ctx, &self.board, search)? else { return Ok(()) };
        let (notes, age) = (record.notes, text::span(ctx.now.since(record.created_at)));
        let title = notes.title.unwrap_or_default();
        self.items.push((Part::Checkpoint, format!("{title} ({}, by {}, {age} ago)", record.id, record.created_by)));
        self.items.extend(notes.goal.map(|goal| (Part::Checkpoint, format!("Goal: {goal}"))));
        let is_done = record.card.map(|id| ctx.card(id)).transpose()?.is_some_and(|card| card.completed_at.is_some());
        if !is_done {
            self.items.extend(notes.next_steps.iter().flatten().map(|step| (Part::NextSteps, markdown::bullet(step))));
        }
        self.since = record.repository.and_then(|repository| repository.head);
        Ok(())
    }

    fn add_claims(&mut self, ctx: &ReadCtx) -> Result<()> {
        let runs = ctx.tx.claims_of(&ctx.caller.owner)?.into_iter().chain(ctx.own_run()?);
        for run in runs.filter(|run| run.board == self.board) {
            let Some(card) = run.card else { continue };
            let is_own = run.connection.is_none_or(|connection| ctx.is_own_connection(connection.id));
            // A client's hook has no connection, and so cannot tell which window it serves.
            let doubt = match (is_own, &ctx.caller.connection) {
                (true, _) => "",
                (false, None) => ", unless another window claimed it; handoff tells",
                (false, Some(_)) => continue,
            };
            self.items.push((
                Part::Claims,
                format!("- {card} (run_id {}{doubt}): {}", run.id, text::headline(&ctx.card(card)?.title)),
            ));
        }
        Ok(())
    }

    fn add_finished(&mut self, ctx: &ReadCtx) -> Result<()> {
        let finished = finished::since_last_look(ctx, &self.board, View::Brief, 10)?;
        for FinishedCard { task_id, title, summary, .. } in finished.cards {
            self.items.push((Part::Finished, format!("- {task_id}: {title}\n  {summary}").trim_end().to_owned()));
        }
        self.items.extend(
            (finished.more > 0).then(|| (Part::Finished, format!("({} more: kanban_list has them.)", finished.more))),
        );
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
                self.items.push(match block.filter(|block| !block.with_plan) {
                    Some(block) => (Part::Questions, format!("{line}\n  {}", text::head(&block.reason, 400))),
                    None => (Part::Cards, line),
                });
                shown += 1;
            }
        }
        Ok(())
    }

    fn add_delegations(&mut self, ctx: &ReadCtx) -> Result<()> {
        let is_shown = |run: &RunRecord| run.board == self.board && run.parent() == ctx.caller.run();
        for run in ctx.tx.active_runs()?.into_iter().filter(is_shown).collect::<Vec<_>>() {
            if let Some((id, goal)) = run.delegation.zip(run.goal()) {
                self.items.push((Part::Delegations, format!("- {id} ({}, {}): {goal}", run.status, run.profile)));
            }
        }
        Ok(())
    }

    /// Adds how HEAD has moved since [`Self::since`]. `None` means that that commit is gone.
    pub fn add_movement(&mut self, movement: Option<NewCommits>) {
        if let Some(NewCommits { lost: lost @ 1.., .. }) = movement {
            self.items.push((Part::Repository, format!("HEAD lacks {lost} commit(s) that it had then.")));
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
        self.items.push((Part::Repository, line));
    }

    pub fn finish(mut self) -> HandedOff {
        let Fitted { text: brief, left_out } = self.fit();
        HandedOff::Brief { board: self.board, brief, left_out }
    }

    pub fn into_text(mut self) -> String {
        self.fit().text
    }

    fn fit(&mut self) -> Fitted {
        if self.items.is_empty() {
            self.opening += "\nNothing is recorded yet.";
        }
        let closing =
            |count: u64| format!("\n\n{count} item(s) left out: call handoff with a larger max_chars for them.");
        let length = |text: &str| text.chars().count();
        let total = self.items.len() as u64 + self.unread;
        let budget = self.max_chars.saturating_sub(length(&self.opening) + length(&closing(total)));
        self.items.sort_by_key(|(part, _)| part.rank());

        let (mut room, mut kept, mut parts) = (budget, Vec::new(), Vec::new());
        let mut last_rank = u8::MAX;
        for (part, line) in &self.items {
            let cost = length(line) + 1 + if parts.contains(part) { 0 } else { part.heading().len() + 5 };
            if part.rank() > last_rank {
                break;
            } else if cost <= room {
                room -= cost;
                kept.push((*part, line));
                parts.extend((!parts.contains(part)).then_some(*part));
            } else if cost <= budget {
                // Nothing of a lower rank takes the place of this. One that could never fit holds nothing back.
                last_rank = part.rank();
            }
        }
        kept.sort_by_key(|(part, _)| *part);
        let mut brief = self.opening.clone();
        for section in kept.chunk_by(|a, b| a.0 == b.0) {
            brief.extend(["\n\n## ", section[0].0.heading()]);
            brief.extend(section.iter().flat_map(|(_, line)| ["\n", line.as_str()]));
        }
        let left_out = total - kept.len() as u64;
        brief.extend((left_out > 0).then(|| closing(left_out)));
        Fitted { text: brief, left_out }
    }
}
