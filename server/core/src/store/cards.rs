//! Cards, their links and their attachments.

use std::path::PathBuf;

use ekiden_schemas::{
    BoardName, Code, TaskId, Timestamp,
    card::{Attachment, Status},
    text,
};

use super::{ReadTx, Tx, sql::Row};
use crate::{
    Result,
    model::{Card, CardStatus, Spec},
};

pub(super) const COLUMNS: &str = "id, board, status, title, assignee, tenant, priority, created_by, created_at, started_at, \
                       completed_at, due_at, current_run, workspace_kind, workspace_path, spec, lineage, state";

pub(super) fn card(row: &Row) -> Result<Card> {
    Ok(Card {
        id: row.get("id")?,
        board: row.get("board")?,
        status: CardStatus::initial(row.get("status")?),
        title: row.get("title")?,
        assignee: row.get("assignee")?,
        tenant: row.get("tenant")?,
        priority: row.get("priority")?,
        created_by: row.get("created_by")?,
        created_at: row.get("created_at")?,
        started_at: row.get("started_at")?,
        completed_at: row.get("completed_at")?,
        due_at: row.get("due_at")?,
        current_run: row.get("current_run")?,
        workspace_kind: row.get("workspace_kind")?,
        workspace_path: row.get("workspace_path")?,
        spec: row.get("spec")?,
        lineage: row.get("lineage")?,
        state: row.get("state")?,
    })
}

/// The same for titles that differ only in letter case and spacing.
pub(super) fn title_key(title: &str) -> i64 {
    let digest = text::digest(text::fold(title).split_whitespace().collect::<Vec<_>>().join(" "));
    i64::from_str_radix(&digest[..15], 16).unwrap_or_default()
}

impl ReadTx<'_> {
    pub fn card(&self, id: TaskId) -> Result<Option<Card>> {
        self.unless_known(&self.last_card, &id, || {
            self.one(&format!("SELECT {COLUMNS} FROM cards WHERE id = ?"), &[&id], card)
        })
    }

    pub fn body(&self, id: TaskId) -> Result<Option<String>> {
        self.value("SELECT body FROM cards WHERE id = ?", &[&id])
    }

    /// The folders that unfinished cards name.
    pub(crate) fn named_folders(&self) -> Result<Vec<PathBuf>> {
        let sql = "SELECT DISTINCT workspace_path FROM cards INDEXED BY cards_by_folder \
                   WHERE workspace_path IS NOT NULL AND status NOT IN ('done', 'archived')";
        self.values(sql, &[])
    }

    /// The cards that are on their way back from a conflict.
    pub(crate) fn cards_with_conflict(&self, board: &BoardName) -> Result<Vec<Card>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM cards INDEXED BY cards_with_conflict WHERE board = ? AND started_at IS NOT NULL \
             AND status IN ('ready', 'running', 'review') \
             AND instr(state, '\"conflict\"') AND state ->> 'conflict' IS NOT NULL"
        );
        self.all(&sql, &[board], card)
    }

    /// The slot numbers that open cards keep.
    pub(crate) fn kept_slot_numbers(&self) -> Result<Vec<(u32, TaskId)>> {
        let sql = "SELECT state ->> 'slot_number' AS number, id FROM cards INDEXED BY cards_with_slot_number \
                   WHERE started_at IS NOT NULL AND status NOT IN ('done', 'archived') \
                   AND instr(state, '\"slot_number\"') AND state ->> 'slot_number' IS NOT NULL";
        self.all(sql, &[], |row| Ok((row.get("number")?, row.get("id")?)))
    }

    pub(crate) fn finished_on_branch(&self, board: &BoardName, branch: &str) -> Result<Vec<Card>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM cards WHERE board = ? AND status IN ('done', 'archived') AND spec ->> 'branch' = ?"
        );
        self.all(&sql, &[board, &branch], card)
    }

    /// The first `limit` cards in a status that `wanted` accepts, by priority and then age.
    pub(crate) fn cards_in(
        &self,
        board: &BoardName,
        status: Status,
        limit: usize,
        mut wanted: impl FnMut(&Card) -> Result<bool>,
    ) -> Result<Vec<Card>> {
        let sql = format!("SELECT {COLUMNS} FROM cards WHERE board = ? AND status = ? ORDER BY priority DESC, seq");
        let mut cards = Vec::new();
        self.visit(&sql, &[board, &status], &mut |row| {
            let card = card(row)?;
            if cards.len() < limit && wanted(&card)? {
                cards.push(card);
            }
            Ok(cards.len() < limit)
        })?;
        Ok(cards)
    }

    /// Those of `names` that have a ready card on some board.
    pub(crate) fn with_ready_cards(&self, names: &Vec<String>) -> Result<Vec<String>> {
        let sql = "SELECT value FROM json_each(?) WHERE EXISTS (SELECT 1 FROM cards INDEXED BY cards_by_assignee \
                   WHERE assignee = value AND board IN (SELECT slug FROM boards) AND status = 'ready')";
        self.values(sql, &[names])
    }

    /// Done cards that have a worktree and have not been landed, newest first.
    pub(crate) fn unlanded_cards(&self, board: &BoardName, limit: usize) -> Result<Vec<Card>> {
        let sql = format!("SELECT {COLUMNS} FROM cards WHERE board = ? AND unlanded ORDER BY seq DESC LIMIT ?");
        self.all(&sql, &[board, &(limit as u64)], card)
    }

    /// The cards whose schedule or back-off has ended, or that are to recur.
    pub(crate) fn due_cards(&self, now: Timestamp) -> Result<Vec<TaskId>> {
        self.values("SELECT id FROM cards WHERE due_at <= ?", &[&now])
    }

    pub fn parents(&self, child: TaskId) -> Result<Vec<TaskId>> {
        self.values("SELECT parent FROM links WHERE child = ? ORDER BY parent", &[&child])
    }

    pub fn is_linked(&self, parent: TaskId, child: TaskId) -> Result<bool> {
        Ok(self.value::<i64>("SELECT 1 FROM links WHERE child = ? AND parent = ?", &[&child, &parent])?.is_some())
    }

    pub fn children(&self, parent: TaskId) -> Result<Vec<TaskId>> {
        self.values("SELECT child FROM links WHERE parent = ? ORDER BY child", &[&parent])
    }

    /// The parents that have not been completed.
    pub(crate) fn open_parents(&self, child: TaskId) -> Result<Vec<TaskId>> {
        let sql = "SELECT parent FROM links JOIN cards ON id = parent WHERE child = ? AND completed_at IS NULL";
        self.values(sql, &[&child])
    }

    pub(crate) fn has_open_parent(&self, child: TaskId) -> Result<bool> {
        let sql = "SELECT 1 FROM links JOIN cards ON id = parent WHERE child = ? AND completed_at IS NULL";
        Ok(self.value::<i64>(sql, &[&child])?.is_some())
    }

    /// The cards that wait for one that was archived unfinished, each with such a parent.
    pub(crate) fn stranded_cards(&self, board: &BoardName, limit: usize) -> Result<Vec<(TaskId, TaskId)>> {
        let sql = "SELECT child, parent FROM cards gone INDEXED BY cards_abandoned CROSS JOIN links ON parent = gone.id \
                   CROSS JOIN cards waiting ON waiting.id = child \
                   WHERE gone.board = ? AND gone.status = 'archived' AND gone.completed_at IS NULL \
                   AND waiting.status = 'todo' AND waiting.spec ->> 'is_plan' IS NULL GROUP BY child LIMIT ?";
        self.all(sql, &[board, &(limit as u64)], |row| Ok((row.get("child")?, row.get("parent")?)))
    }

    /// The cards whose run a budget has stopped.
    pub(crate) fn cards_at_cap(&self) -> Result<Vec<Card>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM cards INDEXED BY cards_at_cap \
             WHERE status = 'blocked' AND state ->> '$.stop.lifted_by.budget' IS NOT NULL"
        );
        self.all(&sql, &[], card)
    }

    /// Whether `card` is `other`, or waits for it by any chain of links.
    pub fn depends_on(&self, card: TaskId, other: TaskId) -> Result<bool> {
        let sql = "WITH RECURSIVE above(id) AS (SELECT ?1 UNION SELECT parent FROM links JOIN above ON child = id) \
                   SELECT 1 FROM above WHERE id = ?2";
        Ok(self.value::<i64>(sql, &[&card, &other])?.is_some())
    }

    /// Each `stored_path` is relative to the card's attachment folder.
    pub fn attachments(&self, card: TaskId) -> Result<Vec<Attachment>> {
        let sql = "SELECT id, filename, content_type, size, uploaded_by, stored_path, url, created_at \
                   FROM attachments WHERE card = ? ORDER BY id";
        self.all(sql, &[&card], |row| {
            Ok(Attachment {
                id: row.get("id")?,
                filename: row.get("filename")?,
                content_type: row.get("content_type")?,
                size: row.get("size")?,
                uploaded_by: row.get("uploaded_by")?,
                stored_path: row.get("stored_path")?,
                url: row.get("url")?,
                created_at: row.get("created_at")?,
            })
        })
    }
}

impl Tx<'_> {
    fn title_key(&self, card: &Card) -> i64 {
        title_key(&self.mask().apply(&card.title))
    }

    /// Another open card on the same board with the same title. Only the latest with that title are looked at, so that
    /// a title in daily use costs no more than another.
    pub(crate) fn open_namesake(&self, card: &Card) -> Result<Option<TaskId>> {
        let sql = "SELECT id FROM (SELECT id, board, status FROM cards WHERE title_key = ? ORDER BY seq DESC LIMIT 10) \
                   WHERE board = ? AND id <> ? AND status NOT IN ('done', 'archived')";
        self.value(sql, &[&self.title_key(card), &card.board, &card.id])
    }

    pub(crate) fn fresh_card_id(&self) -> Result<TaskId> {
        self.fresh_id("cards")
    }

    pub fn insert_card(&self, c: &Card, body: Option<&str>) -> Result<()> {
        self.refuse_new_secrets(c)?;
        #[rustfmt::skip]
        let seq = self.insert(
            "cards",
            &format!("{COLUMNS}, body, title_key"),
            &[
                &c.id, &c.board, &c.status(), &c.title, &c.assignee, &c.tenant, &c.priority, &c.created_by, &c.created_at,
                &c.started_at, &c.completed_at, &c.due_at, &c.current_run, &c.workspace_kind, &c.workspace_path,
                &c.spec, &c.lineage, &c.state, &body, &self.title_key(c),
            ],
        )?;
        self.index_labels(seq, c)
    }

    /// Saves a card's status and state. The other columns are left to [`Self::save_edits`], which spares their indexes.
    pub fn save_card(&self, c: &Card) -> Result<()> {
        self.execute(
            "UPDATE cards SET status = ?, started_at = ?, completed_at = ?, due_at = ?, current_run = ?, state = ?, \
             clash = NULL WHERE id = ?",
            &[&c.status(), &c.started_at, &c.completed_at, &c.due_at, &c.current_run, &c.state, &c.id],
        )
        .map(drop)
    }

    /// Saves what a card asks for, and of whom.
    pub fn save_edits(&self, c: &Card) -> Result<()> {
        self.refuse_new_secrets(c)?;
        #[rustfmt::skip]
        let seq = self.value(
            "UPDATE cards SET title = ?, assignee = ?, tenant = ?, priority = ?, workspace_kind = ?, \
             workspace_path = ?, spec = ?, lineage = ?, title_key = ?, clash = NULL WHERE id = ? RETURNING seq",
            &[&c.title, &c.assignee, &c.tenant, &c.priority, &c.workspace_kind, &c.workspace_path, &c.spec, &c.lineage,
              &self.title_key(c), &c.id],
        )?;
        let Some(seq) = seq else { return Ok(()) };
        self.execute("DELETE FROM labels WHERE card_seq = ?", &[&seq])?;
        self.index_labels(seq, c)
    }

    /// Refuses a secret where masking would make another check or branch of it. What the card had before a value
    /// became a secret may stay, so that the card can still be edited and assigned.
    fn refuse_new_secrets(&self, card: &Card) -> Result<()> {
        fn exact_texts(spec: &Spec) -> impl Iterator<Item = (&'static str, &String)> {
            let verify = spec.verify.iter().map(|line| ("verify", line));
            let forbidden = spec.forbidden_files.iter().map(|glob| ("forbidden_files", glob));
            verify.chain(forbidden).chain(spec.branch.iter().map(|name| ("branch", name)))
        }
        for (field, text) in exact_texts(&card.spec).filter(|(_, text)| self.mask().finds(text.as_bytes())) {
            let stored = self.value::<Spec>("SELECT spec FROM cards WHERE id = ?", &[&card.id])?.unwrap_or_default();
            if !exact_texts(&stored).any(|known| known == (field, text)) {
                return Err(Code::Invalid
                    .because(format!(
                        "`{field}` holds a secret, and secrets are not stored: {}.",
                        text::headline(&self.mask().apply(text))
                    ))
                    .next("Leave it out. A check can read it from a variable that the board's `pass_env` names."));
            }
        }
        Ok(())
    }

    fn index_labels(&self, seq: i64, card: &Card) -> Result<()> {
        for label in &card.spec.labels {
            self.put("labels", "label, card_seq", &[&text::fold(&self.mask().apply(label)), &seq])?;
        }
        Ok(())
    }

    pub(crate) fn save_body(&self, id: TaskId, body: Option<&str>) -> Result<()> {
        self.execute("UPDATE cards SET body = ? WHERE id = ?", &[&body, &id]).map(drop)
    }

    /// Whether the link is new.
    pub fn link(&self, parent: TaskId, child: TaskId) -> Result<bool> {
        Ok(self.execute("INSERT OR IGNORE INTO links (child, parent) VALUES (?, ?)", &[&child, &parent])? > 0)
    }

    /// Whether there was such a link.
    pub fn unlink(&self, parent: TaskId, child: TaskId) -> Result<bool> {
        Ok(self.execute("DELETE FROM links WHERE child = ? AND parent = ?", &[&child, &parent])? > 0)
    }

    /// Gives the attachment's id; the one that it has is ignored.
    pub fn insert_attachment(&self, card: TaskId, a: &Attachment) -> Result<i64> {
        self.insert(
            "attachments",
            "card, filename, content_type, size, uploaded_by, stored_path, url, created_at",
            &[&card, &a.filename, &a.content_type, &a.size, &a.uploaded_by, &a.stored_path, &a.url, &a.created_at],
        )
    }
}
