//! How far plans have come. A plan's cards are its parents.

use ekiden_schemas::{TaskId, card::PlanProgress};

use super::ReadTx;
use crate::Result;

impl ReadTx<'_> {
    pub(crate) fn has_open_planned_card(&self, plan: TaskId) -> Result<bool> {
        let sql =
            "SELECT 1 FROM links JOIN cards ON id = parent WHERE child = ? AND status NOT IN ('done', 'archived')";
        Ok(self.value::<i64>(sql, &[&plan])?.is_some())
    }

    pub(crate) fn plan_progress(&self, plan: TaskId) -> Result<PlanProgress> {
        // Archiving a whole plan does not make its unfinished cards less a part of it.
        let sql = "SELECT count(completed_at) AS done, count(*) AS total FROM links JOIN cards ON id = parent WHERE child = ?1 \
                   AND (status <> 'archived' OR completed_at IS NOT NULL OR state ->> 'archived_with_plan')";
        let cost = self.total_of(&plan)?.cost;
        let progress =
            self.one(sql, &[&plan], |row| Ok(PlanProgress { done: row.get("done")?, total: row.get("total")?, cost }));
        progress.map(Option::unwrap_or_default)
    }
}
