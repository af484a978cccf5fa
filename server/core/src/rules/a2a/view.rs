//! Tasks as their caller sees them.

use std::collections::HashSet;

use ekiden_schemas::{
    TaskId, Timestamp,
    card::{Attachment, Status},
    event::{Change, Event},
};

use super::{
    requests::{self, Request},
    tasks,
};
use crate::{
    Result,
    model::a2a::{Changed, HandedIn, Said, State, TaskRecord},
    rules::{
        board::{attachments, view},
        context::ReadCtx,
    },
};

/// How far back a worker's last word is looked for.
const RECENT_EVENTS: u32 = 50;

#[derive(Clone, Debug, PartialEq)]
pub struct TaskView {
    pub id: TaskId,
    pub context: String,
    pub status: TaskStatus,
    pub changed: Changed,
    /// Once it is completed. The status then has the result as its text.
    pub work: Option<HandedIn>,
    /// The attachments that the caller did not send.
    pub files: Vec<Attachment>,
    pub history: Vec<Said>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TaskStatus {
    pub state: State,
    pub text: Option<String>,
    /// What the caller's next message can settle.
    pub request: Option<Request>,
}

pub struct TaskFilter {
    pub profile: String,
    pub context: Option<String>,
    /// The name of a state.
    pub state: Option<String>,
    pub changed_since: Option<Timestamp>,
    /// Where the last page ended.
    pub before: Option<Changed>,
    pub limit: usize,
}

pub struct TaskPage {
    pub tasks: Vec<TaskView>,
    /// On all pages.
    pub total: usize,
    pub next: Option<Changed>,
}

impl TaskStatus {
    /// Whether a call that waits for the task is over.
    pub fn is_settled(&self) -> bool {
        self.state.is_final() || self.state == State::InputRequired
    }
}

pub fn task(ctx: &ReadCtx, id: TaskId) -> Result<TaskView> {
    let task = tasks::own(ctx, id)?;
    let history = ctx.tx.a2a_messages(id)?;
    let sent: HashSet<_> = history.iter().flat_map(|said| &said.attachments).collect();
    let mut files = attachments::list(ctx, Some(id))?.attachments;
    files.retain(|file| {
        !sent.contains(&file.id) && task.ending.as_ref().is_none_or(|end| file.id <= end.last_attachment)
    });
    let (status, changed, work) = if let Some(ending) = task.ending {
        let status = TaskStatus { state: ending.state, text: Some(ending.text), request: None };
        (status, ending.changed, (ending.state == State::Completed).then_some(ending.work))
    } else {
        let events = ctx.tx.latest_events(id, RECENT_EVENTS)?;
        (open_status(ctx, &task, &events)?, ctx.tx.last_a2a_change(id)?, None)
    };
    Ok(TaskView { id, context: task.context, status, changed, work, files, history })
}

fn open_status(ctx: &ReadCtx, task: &TaskRecord, events: &[Event]) -> Result<TaskStatus> {
    if let Some(need) = requests::need(ctx, task)? {
        let state = if need.interrupts() { State::InputRequired } else { State::Working };
        return Ok(TaskStatus { state, text: Some(need.text), request: need.request.filter(|_| need.is_for_caller) });
    }
    let card = ctx.card(task.card)?;
    let state = if card.started_at.is_some() { State::Working } else { State::Submitted };
    let text = match view::why_waiting(ctx, &card)? {
        None if card.status() == Status::Running => {
            progress(ctx, events.iter().filter(|event| event.run_id == card.current_run))?
        }
        waiting => waiting,
    };
    Ok(TaskStatus { state, text, request: None })
}

/// The last note or comment that the worker itself has made.
fn progress<'a>(ctx: &ReadCtx, of_run: impl DoubleEndedIterator<Item = &'a Event>) -> Result<Option<String>> {
    for event in of_run.rev() {
        match &event.change {
            Change::Heartbeat { note: Some(note) } => return Ok(Some(note.clone())),
            Change::Commented { comment_id } if event.on_behalf_of.is_some() => {
                return ctx.tx.comment_body(*comment_id);
            }
            _ => {}
        }
    }
    Ok(None)
}

/// The caller's tasks, the last changed first.
pub fn list(ctx: &ReadCtx, filter: &TaskFilter) -> Result<TaskPage> {
    let mut found = Vec::new();
    for listed in ctx.tx.a2a_tasks(&ctx.caller.owner, &filter.profile, filter.context.as_deref())? {
        if !ctx.caller.sees(&listed.board) || filter.changed_since.is_some_and(|since| listed.changed.at < since) {
            continue;
        }
        let has_state = match (&filter.state, &listed.ended_as) {
            (None, _) => true,
            (Some(wanted), Some(state)) => state == wanted,
            (Some(wanted), None) => open_status(ctx, &tasks::own(ctx, listed.card)?, &[])?.state.to_string() == *wanted,
        };
        found.extend(has_state.then_some(listed));
    }
    let start = found.partition_point(|listed| filter.before.is_some_and(|before| listed.changed >= before));
    let end = found.len().min(start + filter.limit);
    let page = &found[start..end];
    Ok(TaskPage {
        tasks: page.iter().map(|listed| task(ctx, listed.card)).collect::<Result<_>>()?,
        total: found.len(),
        next: page.last().filter(|_| end < found.len()).map(|last| last.changed),
    })
}
