//! `ekiden kanban list`.

use std::{collections::HashMap, num::NonZeroUsize};

use clap::{Args, ValueEnum};
use ekiden_schemas::{
    Thread,
    card::{Row, Status},
    kanban::{self, Listed, Show},
    text,
};

use super::tree::{self, Branch};
use crate::{
    Result,
    commands::{cells, console::Console, flags, output::Output, runs::PAGE, table::Table},
};

/// List or search the cards
#[derive(Args)]
#[command(after_help = "Examples:\n  ekiden kanban list --status blocked\n  ekiden kanban list login form")]
pub(crate) struct List {
    /// Words that must all occur in the title or the body
    words: Vec<String>,
    /// Only the cards that stand here
    #[arg(long, ignore_case = true, value_parser = flags::word::<Status>())]
    status: Option<Status>,
    /// Only this assignee's
    #[arg(long, value_name = "NAME")]
    assignee: Option<String>,
    /// Only those assigned to you
    #[arg(long, conflicts_with = "assignee")]
    mine: bool,
    /// Only those with this label
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// Only this tenant's
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// Archived cards too
    #[arg(long)]
    archived: bool,
    /// Put each card below one that it waits for, or below its plan
    #[arg(long)]
    tree: bool,
    /// The order
    #[arg(long, value_name = "ORDER", ignore_case = true, default_value = "priority")]
    sort: Order,
    /// The most cards to list [default: all]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
}

/// Hermes's orders, in which `priority-desc` puts the lowest first and `updated` the latest to have started.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Order {
    Priority,
    PriorityDesc,
    Created,
    CreatedDesc,
    Updated,
    Status,
    Assignee,
    Title,
}

impl List {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        let asked = kanban::List {
            status: self.status,
            assignee: self.assignee.or_else(|| self.mine.then(|| console.session.name().to_owned())),
            label: self.label,
            tenant: self.tenant,
            query: flags::sentence(&self.words),
            include_archived: Some(self.archived),
            ..kanban::List::default()
        };

        let limit = self.limit.map_or(usize::MAX, NonZeroUsize::get);
        let mut listed =
            fetch_pages(console, asked.clone(), if self.sort == Order::Priority { limit } else { usize::MAX })?;
        sort(console, &mut listed.tasks, self.sort)?;
        listed.tasks.truncate(limit);
        listed.count = listed.tasks.len() as u64;
        listed.truncated = listed.count < listed.total;
        console.out.report(&listed, |out| show(out, &listed, &asked, self.tree));
        Ok(())
    }
}

/// Follows the cursor until there are `limit` cards, or no more.
pub(super) fn fetch_pages(console: &mut Console, mut asked: kanban::List, limit: usize) -> Result<Listed> {
    let mut tasks = Vec::new();
    loop {
        asked.limit = u32::try_from(PAGE.min(limit - tasks.len())).ok();
        let mut page = console.call(&asked)?;
        tasks.append(&mut page.tasks);
        if page.next_cursor.is_none() || tasks.len() >= limit {
            return Ok(Listed { count: tasks.len() as u64, tasks, ..page });
        }
        asked.cursor = page.next_cursor;
    }
}

fn sort(console: &mut Console, cards: &mut [Row], order: Order) -> Result<()> {
    match order {
        Order::Priority => {}
        Order::PriorityDesc => cards.sort_by_key(|card| card.priority),
        Order::Status => cards.sort_by_key(|card| card.status),
        Order::Assignee => cards.sort_by(|a, b| a.assignee.cmp(&b.assignee)),
        Order::Title => cards.sort_by_cached_key(|card| text::fold(&card.title)),
        Order::Created | Order::CreatedDesc | Order::Updated => {
            // Rows are kept short for models, so they have no times.
            let mut times = HashMap::new();
            for card in &*cards {
                let task = console.call(&Show { task_id: Some(Thread::Card(card.id)), ..Show::default() })?.task;
                let started = |task: &ekiden_schemas::card::Task| task.started_at.filter(|_| order == Order::Updated);
                times.insert(card.id, task.map(|task| (started(&task), task.created_at)));
            }
            cards.sort_by_key(|card| times[&card.id]);
            if order != Order::Created {
                cards.reverse();
            }
        }
    }
    Ok(())
}

fn show(out: &mut Output, listed: &Listed, asked: &kanban::List, as_tree: bool) {
    let board = &listed.board;
    let counts = cells::counts(&listed.counts);
    let is_filtered = [&asked.assignee, &asked.label, &asked.tenant, &asked.query].into_iter().any(Option::is_some);
    if listed.tasks.is_empty() {
        return out.note(match counts.as_str() {
            _ if is_filtered => format!("No card on {board} matches."),
            "" => format!("Found no card on {board}. `ekiden kanban create TITLE` adds one."),
            counts => format!("Found no such card on {board}, which has {counts}."),
        });
    }
    let mut table = Table::new(&["id", "status", "pri", "assignee", "title"]);
    let flat =
        || listed.tasks.iter().map(|card| Branch { card, indent: String::new(), also_after: String::new() }).collect();
    for Branch { card, indent, also_after } in if as_tree { tree::arrange(&listed.tasks) } else { flat() } {
        let progress = cells::optional(card.progress.map(|progress| format!("  (plan: {progress})")));
        let labels = card.labels.iter().map(|label| format!("  #{label}"));
        table.row([
            card.id.into(),
            cells::status(card.status),
            cells::optional((card.priority != 0).then_some(card.priority)).into(),
            cells::optional(card.assignee.as_deref().map(text::headline)).into(),
            [indent, text::headline(&card.title), progress, also_after]
                .into_iter()
                .chain(labels)
                .collect::<String>()
                .into(),
        ]);
    }
    out.table(table);
    let shown =
        cells::optional(listed.truncated.then(|| format!(" ({} of {} shown)", listed.tasks.len(), listed.total)));
    if listed.truncated || !out.is_piped() {
        out.note(format!("{board}: {counts}{shown}"));
    }
}
