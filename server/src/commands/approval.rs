//! How a request for permission is shown.

use ekiden_schemas::{admin::Approval, text};

use super::{
    cells,
    output::{Output, Tone},
};

/// The action is never cut, since a person is about to allow all of it.
pub(crate) fn show_approval(out: &mut Output, approval: &Approval) {
    let Approval { approval_id: id, run_id, profile, board, .. } = approval;
    let card = cells::optional(approval.task_id.map(|card| format!(", on {card}")));
    let asker = format!("{id}  {profile} (run {run_id}{card}, board {board}) asks for:");
    out.styled(&[(Tone::Warn, "approval  "), (Tone::Plain, &asker)]);
    out.indented(10, &approval.action);
    if let Some(folder) = &approval.folder {
        out.indented(10, &format!("in {}", folder.display()));
    }
    let left = text::span(approval.expires_at.since(cells::now()));
    out.styled(&[(
        Tone::Faint,
        &format!("{:10}ekiden approvals allow {id}  (with --always, or deny; denied in {left})", ""),
    )]);
}
