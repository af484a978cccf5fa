//! Comments, the loop brake's counters, and notices.

use ekiden_schemas::{BoardName, Thread, card::Comment};

use super::{ReadTx, Tx, sql::Row};
use crate::{
    Result,
    model::{Notice, Owner, ThreadState},
};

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

    /// The boards on which there is news for an owner.
    pub fn boards_with_notices(&self, to: &Owner) -> Result<Vec<BoardName>> {
        self.values("SELECT DISTINCT board FROM notices WHERE owner = ?", &[to])
    }

    /// The notices about one card or delegation, oldest first.
    pub(crate) fn notices_about(&self, to: &Owner, subject: &impl ToString) -> Result<Vec<String>> {
        self.values("SELECT text FROM notices WHERE owner = ? AND subject = ? ORDER BY id", &[to, &subject.to_string()])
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

    pub(crate) fn add_notice(&self, notice: &Notice) -> Result<()> {
        let Notice { to, board, subject, text } = notice;
        self.insert("notices", "owner, board, subject, text", &[to, board, subject, text]).map(drop)
    }

    /// Removes and gives the oldest notices that fit in `max_chars`, and at least one.
    pub fn take_notices(&self, to: &Owner, board: &BoardName, max_chars: usize) -> Result<Vec<String>> {
        let sql = "SELECT id, text FROM notices WHERE owner = ? AND board = ? ORDER BY id LIMIT 10";
        let (mut texts, mut chars) = (Vec::new(), 0);
        for (id, text) in self.all(sql, &[to, board], |row| Ok((row.get::<i64>("id")?, row.get::<String>("text")?)))? {
            chars += text.chars().count();
            if chars > max_chars && !texts.is_empty() {
                break;
            }
            self.execute("DELETE FROM notices WHERE id = ?", &[&id])?;
            texts.push(text);
        }
        Ok(texts)
    }

    pub fn drop_notices(&self, to: &Owner, subject: &impl ToString) -> Result<()> {
        self.execute("DELETE FROM notices WHERE owner = ? AND subject = ?", &[to, &subject.to_string()]).map(drop)
    }

    pub(crate) fn drop_all_notices(&self, to: &Owner) -> Result<()> {
        self.execute("DELETE FROM notices WHERE owner = ?", &[to]).map(drop)
    }
}
