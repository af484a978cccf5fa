//! Saving checkpoints, and reading back what was saved and decided.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use ekiden_schemas::{
    CheckpointId, Code, ItemId, Request, TaskId,
    admin::{Items, ListItems, PublishItems, Published, RetireItem, Retired},
    memory::{self, Decision, HandedOff, HandoffAction, Item, ItemKind, Notes, Rejection, Saved},
    text,
};

use super::{
    cells,
    console::Console,
    flags,
    output::{Output, Tone},
    table::Table,
};
use crate::Result;

const EXAMPLES: &str = "\
Decisions, rejections and rules stand on the board, and come back word for word in every later conversation. Repeat a \
flag for each item of its list.

Examples:
  ekiden checkpoint --rejected 'Redis for carts' 'One more server to run'
  ekiden checkpoint 'feat(cart): keep carts' --goal 'Carts outlive a restart' \\
    --change 'Added the carts table' --verification 'cargo test passes' \\
    --next-step 'Expire old carts' --no-risks --no-open-questions";

/// Save a unit of work; with no title, only its decisions, rejections and rules
#[derive(Args)]
#[command(after_help = EXAMPLES, arg_required_else_help = true)]
pub(crate) struct Checkpoint {
    /// A Conventional Commits header
    title: Option<String>,
    /// What the work is for
    #[arg(long, value_name = "TEXT")]
    goal: Option<String>,
    /// Something that was changed
    #[arg(long, value_name = "TEXT")]
    change: Vec<String>,
    /// What was run, and its result
    #[arg(long, value_name = "TEXT")]
    verification: Vec<String>,
    /// What was decided, and why
    #[arg(long, num_args = 2, value_names = ["WHAT", "WHY"])]
    decision: Vec<String>,
    /// The standing item that the one decision replaces
    #[arg(long, value_name = "ID", requires = "decision")]
    supersedes: Option<ItemId>,
    /// What was ruled out, and why
    #[arg(long, num_args = 2, value_names = ["WHAT", "WHY"])]
    rejected: Vec<String>,
    /// A limit of scope, or what must never grow again
    #[arg(long, value_name = "TEXT")]
    rule: Vec<String>,
    /// Something that may go wrong
    #[arg(long, value_name = "TEXT")]
    risk: Vec<String>,
    /// State that there are no risks
    #[arg(long, conflicts_with = "risk")]
    no_risks: bool,
    /// Something that is not settled
    #[arg(long, value_name = "TEXT")]
    open_question: Vec<String>,
    /// State that there are no open questions
    #[arg(long, conflicts_with = "open_question")]
    no_open_questions: bool,
    /// What to do next
    #[arg(long, value_name = "TEXT")]
    next_step: Vec<String>,
    /// The card that this work belongs to
    #[arg(long, value_name = "ID")]
    task_id: Option<TaskId>,
    /// Read the tool's arguments from a JSON file instead, or with - from stdin
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["title", "goal", "change", "verification", "decision", "rejected", "rule", "risk"])]
    #[arg(conflicts_with_all = ["no_risks", "open_question", "no_open_questions", "next_step", "task_id"])]
    file: Option<PathBuf>,
}

#[derive(Subcommand)]
pub(crate) enum Handoff {
    /// Print the brief that a new conversation gets (the default)
    Resume {
        /// The size of the brief [default: 8000]
        #[arg(long, value_name = "N")]
        max_chars: Option<u32>,
        /// Resume this card's work
        #[arg(long, value_name = "ID")]
        task_id: Option<TaskId>,
    },
    /// List the checkpoints, newest first
    #[command(alias = "ls")]
    List,
    /// Print one checkpoint as Markdown
    Show {
        /// The checkpoint
        id: CheckpointId,
    },
    /// Find the decisions, rejections, rules and checkpoints that hold all of these words
    Search {
        /// The words
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Have a profile go on from the last checkpoint, in the same workspace
    Pass {
        /// The role or agent that takes over
        profile: String,
        /// The card to hand on [default: the one that you hold, else a new one]
        #[arg(long, value_name = "ID")]
        task_id: Option<TaskId>,
    },
    /// List the decisions, rejections and rules that stand, with their reasons
    Standing {
        /// Also those that were superseded or retired
        #[arg(long)]
        all: bool,
    },
    /// Write what stands to DECISIONS.toml in the repository, and keep that up to date from now on
    Publish,
    /// Stop a decision, rejection or rule from standing
    #[command(after_help = "Examples:\n  ekiden handoff retire s_1a2b3c4d We run Redis anyway now")]
    Retire {
        /// The item
        id: ItemId,
        /// Why it no longer holds
        #[arg(required = true)]
        reason: Vec<String>,
    },
}

impl Checkpoint {
    pub(crate) fn run(self, console: &mut Console) -> Result<()> {
        let saved = match &self.file {
            Some(file) => console.call_by_name(memory::Checkpoint::NAME, console.read_json(file)?)?,
            None => console.call(&self.request()?)?,
        };
        console.out.report(&saved, |out| show_saved(out, &saved));
        Ok(())
    }

    fn request(self) -> Result<memory::Checkpoint> {
        let pairs = |words: &[String]| words.as_chunks::<2>().0.to_vec().into_iter();
        let supersedes = self.supersedes;
        if supersedes.is_some() && self.decision.len() > 2 {
            return Err(Code::Invalid.because("--supersedes goes with one --decision.").next("Save the others apart."));
        }
        let decisions = pairs(&self.decision).map(|[decision, why]| Decision { decision, why, supersedes });
        let stated = |list, is_empty: bool| flags::given(list).or(is_empty.then(Vec::new));
        let notes = Notes {
            title: self.title,
            goal: self.goal,
            changes: flags::given(self.change),
            verification: flags::given(self.verification),
            decisions: flags::given(decisions.collect()),
            rejected: flags::given(pairs(&self.rejected).map(|[option, why]| Rejection { option, why }).collect()),
            rules: flags::given(self.rule),
            risks: stated(self.risk, self.no_risks),
            open_questions: stated(self.open_question, self.no_open_questions),
            next_steps: flags::given(self.next_step),
        };
        Ok(memory::Checkpoint { notes, task_id: self.task_id, board: None })
    }
}

fn show_saved(out: &mut Output, saved: &Saved) {
    if let Some(checkpoint) = &saved.checkpoint {
        out.line(format!("Saved {} in {}", checkpoint.checkpoint_id, checkpoint.path.display()));
        if !checkpoint.missing.is_empty() {
            out.warn(format!("A complete unit of work would also have {}.", text::list(&checkpoint.missing)));
        }
    } else if saved.standing.is_empty() {
        out.line("All of that stands already.");
    }
    saved.standing.iter().for_each(|item| out.line(format!("The {} {} now stands.", item.kind, item.id)));
}

impl Default for Handoff {
    fn default() -> Self {
        Self::Resume { max_chars: None, task_id: None }
    }
}

impl Handoff {
    pub(crate) fn run(self, console: &mut Console) -> Result<()> {
        let action = |action| memory::Handoff { action: Some(action), ..memory::Handoff::default() };
        let mut asked = match self {
            Self::Resume { max_chars, task_id } => {
                memory::Handoff { max_chars, task_id, ..action(HandoffAction::Resume) }
            }
            Self::List => action(HandoffAction::List),
            Self::Show { id } => memory::Handoff { checkpoint_id: Some(id), ..action(HandoffAction::Show) },
            Self::Search { words } => {
                memory::Handoff { query: flags::sentence(&words), ..action(HandoffAction::Search) }
            }
            Self::Pass { profile, task_id } => {
                memory::Handoff { to: Some(profile), task_id, ..action(HandoffAction::Pass) }
            }
            Self::Standing { all } => {
                return console.call_and_report(&ListItems { include_ended: Some(all), board: None }, show_items);
            }
            Self::Publish => {
                let said = |out: &mut Output, published: &Published| {
                    out.line(format!("{} has the {} item(s) that stand.", published.path.display(), published.items));
                    out.note("Commit it, and every clone gets them. ekiden keeps it up to date.");
                };
                return console.call_and_report(&PublishItems::default(), said);
            }
            Self::Retire { id, reason } => {
                let said = |out: &mut Output, retired: &Retired| {
                    out.line(format!("The {} {id} no longer stands.", retired.item.kind));
                };
                return console.call_and_report(&RetireItem { item_id: id, reason: reason.join(" ") }, said);
            }
        };
        let mut reply = console.call(&asked)?;
        while let HandedOff::Checkpoints { checkpoints, next_cursor: next_cursor @ Some(_), .. } = &mut reply {
            asked.cursor = next_cursor.take();
            if let HandedOff::Checkpoints { checkpoints: more, next_cursor: after, .. } = console.call(&asked)? {
                checkpoints.extend(more);
                *next_cursor = after;
            }
        }
        console.out.report(&reply, |out| show(out, &reply));
        Ok(())
    }
}

fn show(out: &mut Output, reply: &HandedOff) {
    match reply {
        HandedOff::Brief { brief: text, .. } | HandedOff::Markdown { markdown: text, .. } => {
            for line in text.trim_end().lines() {
                out.styled(&[(if line.starts_with('#') { Tone::Strong } else { Tone::Plain }, line)]);
            }
        }
        HandedOff::Checkpoints { board, total: 0, items, .. } if items.is_empty() => {
            out.note(format!("Found no checkpoint on {board}. `ekiden handoff standing` lists what was decided."));
        }
        HandedOff::Checkpoints { checkpoints, items, more_items, .. } => {
            for item in items {
                show_item(out, item);
            }
            if *more_items > 0 {
                out.note(format!("{more_items} more item(s) hold these words. Add a word to narrow that."));
            }
            if checkpoints.is_empty() {
                return;
            }
            let mut table = Table::new(&["id", "saved", "by", "card", "", "title"]);
            for row in checkpoints {
                table.row([
                    row.checkpoint_id.into(),
                    cells::age(row.created_at).into(),
                    (&row.created_by).into(),
                    cells::optional(row.task_id).into(),
                    if row.complete { "" } else { "incomplete" }.into(),
                    (&row.title).into(),
                ]);
            }
            out.table(table);
        }
        HandedOff::Passed { task_id, to } => out.line(format!("{to} goes on with {task_id}.")),
    }
}

/// Not a table, since a reason must be read whole.
fn show_items(out: &mut Output, items: &Items) {
    if items.items.is_empty() {
        return out
            .note(format!("Nothing stands on {}. `ekiden checkpoint --decision WHAT WHY` adds to it.", items.board));
    }
    items.items.iter().for_each(|item| show_item(out, item));
}

fn show_item(out: &mut Output, item: &Item) {
    let tone = match item.kind {
        _ if item.end_reason.is_some() => Tone::Faint,
        ItemKind::Rule => Tone::Warn,
        ItemKind::Rejection => Tone::Bad,
        ItemKind::Decision => Tone::Good,
    };
    let source = format!("  {}, {}", item.created_by, cells::age(item.created_at));
    out.styled(&[(Tone::Strong, &format!("{}  ", item.id)), (tone, item.kind.into()), (Tone::Faint, &source)]);
    out.indented(2, &item.text);
    item.why.iter().for_each(|why| out.indented(2, &format!("Why: {why}")));
    item.end_reason.iter().for_each(|why| out.indented(2, &format!("Ended: {why}")));
}
