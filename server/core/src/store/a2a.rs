//! A2A tasks, and their messages.

use ekiden_schemas::{BoardName, TaskId};

use super::{ReadTx, Tx, columns::Exact, sql::Row};
use crate::{
    Result,
    model::{
        Owner,
        a2a::{Changed, Said, TaskRecord},
    },
};

const COLUMNS: &str = "card, board, owner, profile, context, shown, ending";

/// An agent's tool calls and its exit are not seen by a task's caller, and may follow the question that it waits on.
const CHANGES_TASK: &str = "change ->> 'kind' NOT IN ('run_acted', 'run_denied', 'run_exited')";

/// What a list needs to know of a task before it reads it.
pub(crate) struct ListedTask {
    pub(crate) card: TaskId,
    pub(crate) board: BoardName,
    /// The name of its state, if it has ended.
    pub(crate) ended_as: Option<String>,
    pub(crate) changed: Changed,
}

fn task(row: &Row) -> Result<TaskRecord> {
    Ok(TaskRecord {
        card: row.get("card")?,
        board: row.get("board")?,
        owner: row.get("owner")?,
        profile: row.get("profile")?,
        context: row.get("context")?,
        shown: row.get("shown")?,
        ending: row.get("ending")?,
    })
}

impl ReadTx<'_> {
    pub(crate) fn a2a_task(&self, card: TaskId) -> Result<Option<TaskRecord>> {
        self.one(&format!("SELECT {COLUMNS} FROM a2a_tasks WHERE card = ?"), &[&card], task)
    }

    /// An owner's tasks for one profile, the last changed first.
    pub(crate) fn a2a_tasks(&self, owner: &Owner, profile: &str, context: Option<&str>) -> Result<Vec<ListedTask>> {
        let sql = format!(
            "SELECT task.card AS card, task.board AS board, ending ->> 'state' AS state, \
                     coalesce(ending ->> '$.changed.at', created_at, 0) AS at, \
                     coalesce(ending ->> '$.changed.event', id, 0) AS event \
                   FROM a2a_tasks task \
                   LEFT JOIN events ON ending IS NULL AND id = (SELECT max(id) FROM events WHERE card = task.card AND {CHANGES_TASK}) \
                   WHERE owner = ?1 AND profile = ?2 AND (?3 IS NULL OR context = ?3) ORDER BY at DESC, event DESC"
        );
        self.all(&sql, &[owner, &profile, &context], |row| {
            Ok(ListedTask {
                card: row.get("card")?,
                board: row.get("board")?,
                ended_as: row.get("state")?,
                changed: Changed { at: row.get("at")?, event: row.get("event")? },
            })
        })
    }

    /// When a task that has not ended last changed.
    pub(crate) fn last_a2a_change(&self, card: TaskId) -> Result<Changed> {
        let sql =
            format!("SELECT id, created_at FROM events WHERE card = ? AND {CHANGES_TASK} ORDER BY id DESC LIMIT 1");
        let mut last =
            self.all(&sql, &[&card], |row| Ok(Changed { at: row.get("created_at")?, event: row.get("id")? }))?;
        Ok(last.pop().unwrap_or_default())
    }

    /// The completed tasks of a context that no other completed one builds on, the latest first.
    pub(crate) fn latest_a2a_results(&self, owner: &Owner, context: &str, limit: u32) -> Result<Vec<TaskId>> {
        let sql = "WITH done AS (SELECT card, ending ->> '$.changed.event' AS event FROM a2a_tasks \
                     WHERE owner = ? AND context = ? AND ending ->> 'state' = 'completed') \
                   SELECT card FROM done WHERE card NOT IN (SELECT parent FROM links JOIN done ON child = card) \
                   ORDER BY event DESC LIMIT ?";
        self.values(sql, &[owner, &context, &limit])
    }

    pub(crate) fn a2a_messages(&self, card: TaskId) -> Result<Vec<Said>> {
        self.values("SELECT message FROM a2a_messages WHERE card = ? ORDER BY seq", &[&card])
    }

    /// The task that a message with this digest went to.
    pub(crate) fn a2a_task_of_message(&self, digest: &str) -> Result<Option<TaskId>> {
        self.value("SELECT card FROM a2a_messages WHERE digest = ?", &[&Exact(digest)])
    }

    /// The cards that a card's runs have made.
    pub(crate) fn cards_caused_by(&self, board: &BoardName, cause: TaskId) -> Result<Vec<TaskId>> {
        self.values("SELECT id FROM cards WHERE board = ? AND lineage ->> 'cause' = ?", &[board, &cause])
    }
}

impl Tx<'_> {
    pub(crate) fn save_a2a_task(&self, t: &TaskRecord) -> Result<()> {
        self.put("a2a_tasks", COLUMNS, &[&t.card, &t.board, &t.owner, &t.profile, &t.context, &t.shown, &t.ending])
    }

    pub(crate) fn add_a2a_message(&self, task: &TaskRecord, digest: Option<&str>, message: &Said) -> Result<()> {
        let columns = "card, board, digest, message";
        self.insert("a2a_messages", columns, &[&task.card, &task.board, &digest.map(Exact), message]).map(drop)
    }
}
