//! The next steps that several refusals share.

use ekiden_schemas::{DelegationId, NextStep, Reader, TaskId};

pub(crate) fn name_card() -> NextStep {
    NextStep::new("Give `task_id`; kanban_list shows the ids.", "Give a card's id; `ekiden kanban list` shows them.")
}

pub(crate) fn show(card: TaskId) -> NextStep {
    NextStep::new("Call kanban_show to see why.", format!("`ekiden kanban show {card}` says why."))
}

pub(crate) fn create_card() -> NextStep {
    NextStep::new("Make a card with kanban_create.", "Make a card with `ekiden kanban create`.")
}

pub(crate) fn claim(card: TaskId) -> NextStep {
    NextStep::new(format!("Call kanban_claim for {card}."), format!("Run `ekiden kanban claim {card}`."))
}

pub(crate) fn unblock(card: TaskId) -> NextStep {
    NextStep::new("Call kanban_unblock.", format!("Run `ekiden kanban unblock {card}`."))
}

pub(crate) fn review(card: TaskId) -> NextStep {
    NextStep::new("Call kanban_review.", format!("Run `ekiden kanban review {card} approve`, or `request_changes`."))
}

pub(crate) fn release(card: TaskId) -> NextStep {
    NextStep::new(
        "kanban_update with status todo releases it.",
        format!("`ekiden kanban edit {card} --status todo` releases it."),
    )
}

pub(crate) fn reopen(card: TaskId) -> NextStep {
    NextStep::new(
        "kanban_update with status todo reopens it.",
        format!("`ekiden kanban edit {card} --status todo` reopens it."),
    )
}

pub(crate) fn delegate_anew() -> NextStep {
    NextStep::new(
        "Call delegate_task with the new goal and context.",
        "Run `ekiden delegate` with the new goal and context.",
    )
}

pub(crate) fn see_delegation(delegation: DelegationId) -> NextStep {
    NextStep::new(
        format!("Call delegate_status for {delegation}, then try again."),
        "`ekiden runs` shows when it has moved on; then try again.",
    )
}

/// Names a claim within a sentence.
pub(crate) fn a_claim(reader: Reader) -> &'static str {
    match reader {
        Reader::Model => "a kanban_claim",
        Reader::Person => "an `ekiden kanban claim`",
    }
}

/// Names an unblock within a sentence.
pub(crate) fn an_unblock(reader: Reader) -> &'static str {
    match reader {
        Reader::Model => "kanban_unblock",
        Reader::Person => "`ekiden kanban unblock`",
    }
}
