//! Delegations as MCP tasks. A task's id is its delegation's, so any server can answer for it, after a restart too.

use std::sync::Arc;

use ekiden_schemas::{
    Code, DelegationId,
    delegation::{AskStatus, Control, ControlAction, Delegation, Progress, StatusReply},
    run::RunStatus,
    text,
};
use rmcp::{
    ErrorData, RoleServer,
    model::{CreateTaskResult, DetailedTask, Task, TaskPayload, TaskStatus},
    service::RequestContext,
};
use serde_json::json;

use super::{Door, error};
use crate::tools::{Reply, Session};

const POLL_INTERVAL_MS: u64 = 2000;

/// Revision 2025-11-25 has tasks of the same name in another format.
pub(super) fn are_wanted(context: &RequestContext<RoleServer>) -> bool {
    context.protocol_version().is_some_and(|version| !version.has_initialize())
        && context.client_capabilities().is_some_and(|capabilities| capabilities.supports_tasks())
}

/// The task for a reply of `delegate_task`. There is none if that reply has something to tell a model at once.
pub(super) async fn start(session: &Arc<Session>, reply: &Reply) -> Option<CreateTaskResult> {
    let body = reply.result.as_ref().ok().filter(|_| reply.warnings.is_empty() && reply.notices.is_empty())?;
    let delegation = body.parse().ok().filter(|found: &Delegation| found.status == Progress::Running)?;
    describe(session, &delegation).await.ok().map(CreateTaskResult::new)
}

pub(super) async fn get(door: &Door, id: &str) -> Result<DetailedTask, ErrorData> {
    let session = &door.session;
    let delegation = find(session, id).await?;
    let payload = match delegation.status {
        Progress::Running => TaskPayload::Working,
        Progress::Finished if delegation.results.iter().all(|child| child.status == RunStatus::Cancelled) => {
            TaskPayload::Cancelled
        }
        Progress::Finished => {
            let reply = session.call("delegate_status", json!(status_of(delegation.delegation_id))).await;
            let page = door.first_page(reply);
            // No transport adds `structuredContent` to a result that lies inside a task.
            let structured_content = door.gives_structured_content().then(|| page.parse().ok()).flatten();
            let mut result = door.result(page);
            result.structured_content = structured_content;
            TaskPayload::Completed { result: rmcp::model::object(json!(result)) }
        }
    };
    Ok(DetailedTask::new(describe(session, &delegation).await?, payload))
}

pub(super) async fn cancel(session: &Arc<Session>, id: &str) -> Result<(), ErrorData> {
    let delegation_id = find(session, id).await?.delegation_id;
    let cancel = Control { delegation_id, action: ControlAction::Cancel, task_index: None, text: None };
    session.call_silently(cancel).await.map(drop).map_err(error)
}

pub(super) async fn find(session: &Arc<Session>, id: &str) -> Result<Delegation, ErrorData> {
    let unknown = || error(Code::NotFound.because(format!("There is no task `{}`.", text::headline(id))));
    match session.call_silently(status_of(id.parse().map_err(|_| unknown())?)).await.map_err(error)? {
        StatusReply::One(delegation) => Ok(delegation),
        StatusReply::Recent(_) => Err(unknown()),
    }
}

fn status_of(id: DelegationId) -> AskStatus {
    AskStatus { delegation_id: Some(id), wait_seconds: Some(0), ..AskStatus::default() }
}

async fn describe(session: &Arc<Session>, delegation: &Delegation) -> Result<Task, ErrorData> {
    let id = delegation.delegation_id;
    let dates = session.delegation_dates(id).await.map_err(error)?;
    let ended = delegation.results.iter().filter(|child| !child.status.is_open()).count();
    Ok(Task::new(id.to_string(), TaskStatus::Working, text::time(dates.created_at), text::time(dates.changed_at))
        .with_status_message(format!("{ended} of {} children have ended.", delegation.results.len()))
        .with_poll_interval_ms(POLL_INTERVAL_MS))
}
