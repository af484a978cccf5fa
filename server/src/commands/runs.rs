//! Looking at runs, reading their transcripts, and ending them.

use std::{str::FromStr, thread, time::Duration};

use anstream::adapter::StripStr;
use clap::Args;
use ekiden_schemas::{
    Code,
    admin::{CancelRun, ListRuns, ReadTranscript},
    delegation::{Control, ControlAction},
    run::Run,
    text,
};

use super::{cells, console::Console, delegate, style::escape_controls, table::Table};
use crate::{Result, tools::RunsOf};

/// The most rows that a tool lists at a time.
pub(crate) const PAGE: usize = 200;
/// A transcript is a plain file, whose growth wakes nobody.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

/// List the board's runs, newest first, or show a delegation's results
#[derive(Args)]
#[command(after_help = "Examples:\n  ekiden runs --active\n  ekiden runs d_1a2b3c4d --wait")]
pub(crate) struct List {
    /// A card or a delegation
    id: Option<RunsOf>,
    /// Only the runs that are queued or at work
    #[arg(long)]
    active: bool,
    /// The most runs to list
    #[arg(long, value_name = "N", default_value = "30")]
    limit: std::num::NonZeroUsize,
    /// Wait until the delegation has finished
    #[arg(long, requires = "id")]
    wait: bool,
}

/// Print what an agent has said and done
#[derive(Args)]
pub(crate) struct Logs {
    /// A run's number, or a card for its latest run
    id: RunsOf,
    /// Only this much of the end
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u32).range(1..))]
    tail: Option<u32>,
    /// Keep printing until the run ends
    #[arg(long, short)]
    follow: bool,
}

/// End a run or a delegation, with all that it started
#[derive(Args)]
pub(crate) struct Cancel {
    /// Runs' numbers, or delegations; a card whose worker is ended is blocked
    #[arg(required = true, value_name = "ID")]
    ids: Vec<RunsOf>,
}

impl FromStr for RunsOf {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.parse().map(Self::Card).or_else(|_| text.parse().map(Self::Delegation)).ok();
        parsed.or(text.parse().ok().map(Self::Run)).ok_or("give a number, or an id such as t_1a2b3c4d or d_1a2b3c4d")
    }
}

impl List {
    pub(crate) fn run(self, console: &mut Console) -> Result<()> {
        let task_id = match self.id {
            Some(RunsOf::Delegation(id)) => {
                let mut delegation = delegate::status(console, id, 0)?;
                if self.wait {
                    delegation = delegate::wait(console, delegation)?;
                }
                delegate::report(console, &delegation);
                return Ok(());
            }
            _ if self.wait => {
                return Err(Code::Invalid
                    .because("--wait is for a delegation.")
                    .next("Give an id such as d_1a2b3c4d."));
            }
            Some(RunsOf::Run(id)) => {
                return Err(Code::Invalid
                    .because(format!("{id} is a run's number."))
                    .next(format!("For one run, use `ekiden logs {id}`.")));
            }
            Some(RunsOf::Card(id)) => Some(id),
            None => None,
        };
        let page = |cursor, have: usize| {
            let limit = u32::try_from(PAGE.min(self.limit.get() - have)).ok();
            ListRuns { task_id, active: Some(self.active), limit, cursor, board: None }
        };
        let mut listed = console.call(&page(None, 0))?;
        while listed.next_cursor.is_some() && listed.runs.len() < self.limit.get() {
            let more = console.call(&page(listed.next_cursor.take(), listed.runs.len()))?;
            listed.runs.extend(more.runs);
            listed.next_cursor = more.next_cursor;
        }
        console.out.report(&listed, |out| {
            if listed.runs.is_empty() {
                return out.note(format!("Found no run on {}.", listed.board));
            }
            out.table(table(&listed.runs));
            if listed.next_cursor.is_some() {
                out.note(format!("{} of {} runs. --limit shows more.", listed.runs.len(), listed.total));
            }
        });
        Ok(())
    }
}

/// It has a column of boards only if the runs are on several.
pub(crate) fn table(runs: &[Run]) -> Table {
    let with_boards = runs.iter().any(|run| run.board != runs[0].board);
    let mut table = Table::new(&["run", "status", "kind", "profile", "board", "for", "time", "cost", "last"]);
    for run in runs {
        let subject = run.delegation_id.map_or_else(|| cells::optional(run.task_id), |id| id.to_string());
        let time = run.started_at.map(|start| cells::duration(run.ended_at.unwrap_or_else(cells::now).since(start)));
        let last = [&run.error, &run.summary, &run.last_action, &run.goal].into_iter().find_map(Option::as_deref);
        table.row([
            run.id.into(),
            cells::run_status(run.status),
            run.kind.into(),
            (&run.profile).into(),
            cells::optional(with_boards.then_some(&run.board)).into(),
            subject.into(),
            cells::optional(time).into(),
            cells::cost(run.usage).into(),
            cells::optional(last.map(text::headline)).into(),
        ]);
    }
    table
}

impl Logs {
    pub(crate) fn run(self, console: &mut Console) -> Result<()> {
        let (run_id, task_id) = match self.id {
            RunsOf::Run(id) => (Some(id), None),
            RunsOf::Card(id) => (None, Some(id)),
            RunsOf::Delegation(id) => {
                return Err(Code::Invalid
                    .because("A delegation has no transcript of its own.")
                    .next(format!("Give a child's run number. `ekiden runs {id}` shows them.")));
            }
        };
        if self.follow {
            console.check_can_stream()?;
        }
        let mut asked = ReadTranscript { run_id, task_id, offset: self.tail.map(|bytes| -i64::from(bytes)) };
        let mut colours = StripStr::new();
        let mut is_first = true;
        loop {
            let part = console.call(&asked)?;
            if is_first || !part.text.is_empty() {
                console.out.report(&part, |out| {
                    out.verbatim(escape_controls(&colours.strip_next(&part.text).collect::<String>()).as_bytes());
                });
            }
            if !console.out.flush() || !part.more || (part.text.is_empty() && !self.follow) {
                return Ok(());
            }
            if part.text.is_empty() {
                thread::sleep(FOLLOW_INTERVAL);
                console.session.do_timed_work();
            }
            asked = ReadTranscript { run_id: Some(part.run_id), task_id: None, offset: Some(part.next_offset) };
            is_first = false;
        }
    }
}

impl Cancel {
    pub(crate) fn run(self, console: &mut Console) -> Result<()> {
        console.each(self.ids, |console, id| match id {
            RunsOf::Run(run_id) => console.call_and_report(&CancelRun { run_id }, |out, cancelled| {
                out.line(format!("Run {run_id} is {}.", cancelled.run.status));
            }),
            RunsOf::Delegation(delegation_id) => {
                let cancel = Control { delegation_id, action: ControlAction::Cancel, task_index: None, text: None };
                console.call_and_report(&cancel, delegate::show)
            }
            RunsOf::Card(id) => Err(Code::Invalid
                .because(format!("{id} is a card."))
                .next(format!("To stop work on a card, use `ekiden kanban block {id} REASON`."))),
        })
    }
}
