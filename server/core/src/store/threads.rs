//! Comments, and the loop brake's counters.

use ekiden_schemas::{BoardName, Thread, card::Comment};

use super::{ReadTx, Tx, sql::Row};
use crate::{Result, model::ThreadState};

pub(super) fn comment(row: &Row) -> Result<Comment> {
    Ok(Comment {
        id: row.get("id")?,
        author: row.get("author")?,
        created_at: row.get("created_at")?,
        body: row.get("body")?,
    })
}

impl ReadTx<'_> {
    /// The last `limit` comments, oldest first.
    pub fn comments(&self, board: &BoardName, thread: Thread, limit: u32) -> Result<Vec<Comment>> {
        let sql = "SELECT id, author, created_at, body FROM comments WHERE board = ? AND thread = ? \
                   ORDER BY id DESC LIMIT ?";
        let mut comments = self.all(sql, &[board, &thread, &limit], comment)?;
        comments.reverse();
        Ok(comments)
    }

    pub(crate) fn thread_state(&self, board: &BoardName, thread: Thread) -> Result<ThreadState> {
        let sql = "SELECT wakes, messages, last_at, braked FROM threads WHERE board = ? AND thread = ?";
        let state = self.one(sql, &[board, &thread], |row| {
            Ok(ThreadState {
                wakes: row.get("wakes")?,
                messages: row.get("messages")?,
                last_at: row.get("last_at")?,
                braked: row.get("braked")?,
            })
        })?;
        Ok(state.unwrap_or_default())
    }

    pub(crate) fn braked_threads(&self, board: &BoardName) -> Result<Vec<Thread>> {
        self.values("SELECT thread FROM threads WHERE board = ? AND braked", &[board])
    }
}

impl Tx<'_> {
    /// Gives the comment's id; the one that it has is ignored.
    pub fn insert_comment(&self, board: &BoardName, thread: Thread, comment: &Comment) -> Result<i64> {
        let columns = "board, thread, author, created_at, body";
        self.insert("comments", columns, &[board, &thread, &comment.author, &comment.created_at, &comment.body])
    }

    pub(crate) fn save_thread_state(&self, board: &BoardName, thread: Thread, state: &ThreadState) -> Result<()> {
        let ThreadState { wakes, messages, last_at, braked } = state;
        let columns = "board, thread, wakes, messages, last_at, braked";
        self.put("threads", columns, &[board, &thread, wakes, messages, last_at, braked])
    }
}
