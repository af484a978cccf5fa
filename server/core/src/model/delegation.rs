//! Delegations and their children.

use ekiden_schemas::{BoardName, DelegationId, Timestamp, delegation::Report};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Owner;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DelegationRecord {
    pub id: DelegationId,
    pub board: BoardName,
    pub owner: Owner,
    pub created_by: String,
    pub created_at: Timestamp,
    /// A hash of what was asked, to recognise a repeated call.
    pub digest: String,
    pub finished: bool,
}

/// What only a child's run has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Child {
    /// The first line of its goal.
    pub goal: String,
    /// 1 if its parent is no child.
    pub depth: u32,
    pub may_delegate: bool,
    pub max_iterations: Option<u32>,
    /// Tool calls from before a follow-up, which no longer count toward `max_iterations`.
    pub earlier_calls: u32,
    /// Follow-ups that it has not been given yet.
    pub inbox: Vec<String>,
    pub report: Option<ChildReport>,
    /// The JSON Schema that its summary is to fit.
    pub output_schema: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChildReport {
    pub summary: String,
    failed: Option<bool>,
}

impl ChildReport {
    pub(crate) fn has_failed(&self) -> bool {
        self.failed == Some(true)
    }
}

impl From<Report> for ChildReport {
    fn from(report: Report) -> Self {
        Self { summary: report.summary, failed: report.failed }
    }
}
