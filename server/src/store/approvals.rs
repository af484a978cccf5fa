//! Requests for permission, the answers that are remembered, and what is known of the sandbox.

use std::path::{Path, PathBuf};

use ekiden_schemas::{
    BoardName, RunId, Timestamp,
    admin::{Approval, ApprovalOutcome, RememberedApproval},
};

use super::{Topic, Tx, sql::Params};
use crate::{
    Result,
    model::{CommandResult, UnconfinedCommand},
};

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

    /// The requests of open runs that have no answer and have not expired.
    pub(crate) fn waiting_approvals(&self, now: Timestamp) -> Result<Vec<Approval>> {
        self.waiting_where("", &[&now])
    }

    fn waiting_where(&self, condition: &str, params: Params) -> Result<Vec<Approval>> {
        let sql = format!(
            "SELECT approvals.id, run, board, card, profile, action, folder, approvals.expires_at \
             FROM approvals INDEXED BY approvals_waiting JOIN runs ON runs.id = run \
             WHERE outcome IS NULL AND approvals.expires_at > ? AND status = 'running' {condition} ORDER BY 1"
        );
        self.all(&sql, params, |row| {
            Ok(Approval {
                approval_id: row.take()?,
                run_id: row.take()?,
                board: row.take()?,
                task_id: row.take()?,
                profile: row.take()?,
                action: row.take()?,
                folder: row.take()?,
                expires_at: row.take()?,
            })
        })
    }

    /// None while the request waits.
    pub(crate) fn approval_outcome(&self, id: i64) -> Result<Option<ApprovalOutcome>> {
        self.value("SELECT outcome FROM approvals WHERE id = ?", &[&id])
    }

    pub(crate) fn settle_approval(&self, id: i64, outcome: ApprovalOutcome) -> Result<()> {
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

    pub(crate) fn remembered_approvals(&self) -> Result<Vec<RememberedApproval>> {
        self.all("SELECT id, board, pattern FROM remembered_approvals ORDER BY id", &[], |row| {
            Ok(RememberedApproval { id: row.take()?, board: row.take()?, action: row.take()? })
        })
    }

    pub(crate) fn forget_approval(&self, id: i64) -> Result<()> {
        self.execute("DELETE FROM remembered_approvals WHERE id = ?", &[&id]).map(drop)
    }

    /// Makes a request's action a command for the run's supervisor to run, once it is allowed.
    pub(crate) fn insert_command(&self, approval: i64) -> Result<()> {
        self.execute("UPDATE approvals SET command = 'asked' WHERE id = ?", &[&approval]).map(drop)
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
            let (approval, line, folder, expires_at) = (row.take()?, row.take()?, row.take()?, row.take()?);
            let (output, failure) = (row.take::<Option<String>>()?, row.take()?);
            let result = output.map(|output| CommandResult { failure, output });
            Ok(UnconfinedCommand { approval, line, folder, expires_at, result })
        })
    }

    pub(crate) fn start_command(&self, approval: i64) -> Result<()> {
        self.execute("UPDATE approvals SET command = 'started' WHERE id = ?", &[&approval]).map(drop)
    }

    pub(crate) fn end_command(&self, approval: i64, result: &CommandResult) -> Result<()> {
        self.ring(Topic::Changes);
        let sql = "UPDATE approvals SET output = ?, failure = ? WHERE id = ?";
        self.execute(sql, &[&result.output, &result.failure, &approval]).map(drop)
    }

    pub(crate) fn delete_command(&self, approval: i64) -> Result<()> {
        self.execute("UPDATE approvals SET command = NULL, output = NULL, failure = NULL WHERE id = ?", &[&approval])
            .map(drop)
    }

    pub(crate) fn add_confined_folder(&self, folder: &PathBuf, is_edited: bool) -> Result<()> {
        let sql = "INSERT INTO confined_folders (path, is_edited) VALUES (?1, ?2) \
                   ON CONFLICT DO UPDATE SET is_edited = is_edited OR ?2";
        self.execute(sql, &[folder, &is_edited]).map(drop)
    }

    pub(crate) fn is_edited_folder(&self, folder: &Path) -> Result<bool> {
        Ok(self
            .value("SELECT is_edited FROM confined_folders WHERE path = ?", &[&folder.to_owned()])?
            .unwrap_or_default())
    }

    /// Whether a folder with a confined agent's code is this one, lies above it, or lies within it.
    pub(crate) fn overlaps_confined_folder(&self, folder: &Path) -> Result<bool> {
        for above in folder.ancestors() {
            if self.value::<i64>("SELECT 1 FROM confined_folders WHERE path = ?", &[&above.to_owned()])?.is_some() {
                return Ok(true);
            }
        }
        // `0` is the character after `/`.
        let sql = "SELECT 1 FROM confined_folders WHERE path > ?1 || '/' AND path < ?1 || '0' LIMIT 1";
        Ok(self.value::<i64>(sql, &[&folder.to_owned()])?.is_some())
    }
}
