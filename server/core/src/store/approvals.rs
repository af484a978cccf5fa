//! Requests for permission, and the answers that are remembered.

use std::path::Path;

use ekiden_schemas::{
    BoardName, RunId, Timestamp,
    admin::{Approval, RememberedApproval},
    protocol::CommandResult,
    run::ApprovalOutcome,
};

use super::{ReadTx, Topic, Tx, columns::Params};
use crate::{Result, model::UnconfinedCommand};

impl ReadTx<'_> {
    /// The requests of open runs that have no answer and have not expired.
    pub(crate) fn waiting_approvals(&self, now: Timestamp) -> Result<Vec<Approval>> {
        self.waiting_where("", &[&now])
    }

    fn waiting_where(&self, condition: &str, params: Params) -> Result<Vec<Approval>> {
        let sql = format!(
            "SELECT approvals.id AS id, run, board, card, profile, action, folder, approvals.expires_at AS expires_at \
             FROM approvals INDEXED BY approvals_waiting JOIN runs ON runs.id = run \
             WHERE outcome IS NULL AND approvals.expires_at > ? AND status = 'running' {condition} ORDER BY 1"
        );
        self.all(&sql, params, |row| {
            Ok(Approval {
                approval_id: row.get("id")?,
                run_id: row.get("run")?,
                board: row.get("board")?,
                task_id: row.get("card")?,
                profile: row.get("profile")?,
                action: row.get("action")?,
                folder: row.get("folder")?,
                expires_at: row.get("expires_at")?,
            })
        })
    }

    /// None while the request waits.
    pub(crate) fn approval_outcome(&self, id: i64) -> Result<Option<ApprovalOutcome>> {
        self.value("SELECT outcome FROM approvals WHERE id = ?", &[&id])
    }

    pub(crate) fn remembered_approvals(&self) -> Result<Vec<RememberedApproval>> {
        self.all("SELECT id, board, pattern FROM remembered_approvals ORDER BY id", &[], |row| {
            Ok(RememberedApproval { id: row.get("id")?, board: row.get("board")?, action: row.get("pattern")? })
        })
    }

    /// A run's commands whose result it has not been given.
    pub(crate) fn commands_of(&self, run: RunId) -> Result<Vec<UnconfinedCommand>> {
        self.commands_where("", run)
    }

    /// The next command that is allowed and has not been started.
    pub(crate) fn allowed_command(&self, run: RunId) -> Result<Option<UnconfinedCommand>> {
        Ok(self.commands_where("AND command = 'asked' AND outcome = 'allowed'", run)?.into_iter().next())
    }

    fn commands_where(&self, condition: &str, run: RunId) -> Result<Vec<UnconfinedCommand>> {
        let sql = format!(
            "SELECT id, action, folder, expires_at, output, failure FROM approvals \
             WHERE run = ? AND command IS NOT NULL {condition} ORDER BY id"
        );
        self.all(&sql, &[&run], |row| {
            let failure = row.get("failure")?;
            Ok(UnconfinedCommand {
                approval: row.get("id")?,
                line: row.get("action")?,
                folder: row.get("folder")?,
                expires_at: row.get("expires_at")?,
                result: row.get::<Option<String>>("output")?.map(|output| CommandResult { failure, output }),
            })
        })
    }
}

impl Tx<'_> {
    pub(crate) fn insert_approval(
        &self,
        run: RunId,
        action: &str,
        folder: &Path,
        pattern: &str,
        expires_at: Timestamp,
    ) -> Result<i64> {
        let columns = "run, action, folder, pattern, expires_at";
        self.insert("approvals", columns, &[&run, &action, &folder.to_owned(), &pattern, &expires_at])
    }

    pub(crate) fn save_approval_outcome(&self, id: i64, outcome: ApprovalOutcome) -> Result<()> {
        self.execute("UPDATE approvals SET outcome = ? WHERE id = ?", &[&outcome, &id]).map(drop)
    }

    /// Remembers that a request is allowed on its board, and gives the waiting requests that are the same.
    pub(crate) fn remember_approval(&self, id: i64, board: &BoardName, now: Timestamp) -> Result<Vec<Approval>> {
        let sql =
            "INSERT OR IGNORE INTO remembered_approvals (board, pattern) SELECT ?, pattern FROM approvals WHERE id = ?";
        self.execute(sql, &[board, &id])?;
        self.waiting_where(
            "AND board = ? AND pattern = (SELECT pattern FROM approvals WHERE id = ?)",
            &[&now, board, &id],
        )
    }

    pub fn forget_approval(&self, id: i64) -> Result<()> {
        self.execute("DELETE FROM remembered_approvals WHERE id = ?", &[&id]).map(drop)
    }

    /// Makes a request's action a command for the run's supervisor to run, once it is allowed.
    pub(crate) fn insert_command(&self, approval: i64) -> Result<()> {
        self.execute("UPDATE approvals SET command = 'asked' WHERE id = ?", &[&approval]).map(drop)
    }

    pub(crate) fn start_command(&self, approval: i64) -> Result<()> {
        self.execute("UPDATE approvals SET command = 'started' WHERE id = ?", &[&approval]).map(drop)
    }

    pub(crate) fn end_command(&self, approval: i64, result: &CommandResult) -> Result<()> {
        self.notify(Topic::Changes);
        let sql = "UPDATE approvals SET output = ?, failure = ? WHERE id = ?";
        self.execute(sql, &[&result.output, &result.failure, &approval]).map(drop)
    }

    pub(crate) fn delete_command(&self, approval: i64) -> Result<()> {
        self.execute("UPDATE approvals SET command = NULL, output = NULL, failure = NULL WHERE id = ?", &[&approval])
            .map(drop)
    }
}
