//! The cards that might start now. Those that wait behind a [`Clash`] are not read while it holds.

use ekiden_schemas::{BoardName, TaskId};

use super::{
    ReadTx, Tx,
    cards::{COLUMNS, card},
};
use crate::{
    Result,
    model::{Card, Clash},
};

/// Which cards might start, beside those in review and those that someone asked to have decomposed.
pub(crate) struct Startable {
    /// The ready cards of these profiles.
    pub(crate) assignees: Vec<String>,
    /// The ready cards with no assignee.
    pub(crate) unassigned: bool,
    pub(crate) all_of_triage: bool,
    /// These cards, whose clash is over.
    pub(crate) released: Vec<String>,
}

impl ReadTx<'_> {
    /// Shows `visit` the cards that might start now, by priority and then age, for as long as it wants more. Paused boards
    /// have none.
    pub(crate) fn visit_startable(
        &self,
        wanted: &Startable,
        mut visit: impl FnMut(Card) -> Result<bool>,
    ) -> Result<()> {
        let sql = format!(
            "WITH open AS (SELECT slug FROM boards WHERE NOT paused AND NOT hidden)
             SELECT {COLUMNS} FROM cards WHERE due_at IS NULL AND seq IN (
                 SELECT seq FROM cards INDEXED BY cards_startable WHERE assignee IN (SELECT value FROM json_each(?1))
                     AND board IN open AND status = 'ready' AND clash IS NULL
                 UNION ALL SELECT seq FROM cards INDEXED BY cards_startable
                     WHERE ?2 AND assignee IS NULL AND board IN open AND status = 'ready' AND clash IS NULL
                 UNION ALL SELECT seq FROM cards WHERE id IN (SELECT value FROM json_each(?4))
                 UNION ALL SELECT seq FROM cards WHERE board IN open AND status = 'review'
                 UNION ALL SELECT seq FROM cards WHERE board IN open AND status = 'triage' AND (?3 OR state ->> 'decompose'))
             ORDER BY priority DESC, seq"
        );
        let Startable { assignees, unassigned, all_of_triage, released } = wanted;
        self.visit(&sql, &[assignees, unassigned, all_of_triage, released], &mut |row| visit(card(row)?))
    }

    /// The distinct clashes on the boards that are not paused. It takes one step in the index for each.
    pub(crate) fn clashes(&self) -> Result<Vec<(BoardName, Clash)>> {
        let sql = "WITH RECURSIVE found(slug, last) AS (
                       SELECT slug, '' FROM boards WHERE NOT paused AND NOT hidden
                       UNION ALL SELECT slug, (SELECT min(clash) FROM cards WHERE board = slug AND clash > last)
                           FROM found WHERE last IS NOT NULL)
                   SELECT slug, last FROM found WHERE last <> ''";
        self.all(sql, &[], |row| Ok((row.get("slug")?, row.get("last")?)))
    }

    /// The ids of the first cards behind a clash that `wanted` has a worker for.
    pub(crate) fn first_behind(
        &self,
        board: &BoardName,
        clash: &Clash,
        wanted: &Startable,
        limit: u32,
    ) -> Result<Vec<String>> {
        let sql = "SELECT id FROM cards INDEXED BY cards_by_clash WHERE board = ?1 AND clash = ?2 \
                   AND (assignee IN (SELECT value FROM json_each(?3)) OR (?4 AND assignee IS NULL)) \
                   ORDER BY priority DESC, seq LIMIT ?5";
        self.values(sql, &[board, clash, &wanted.assignees, &wanted.unassigned, &limit])
    }
}

impl Tx<'_> {
    /// Any other save of the card takes its clash away.
    pub(crate) fn save_clash(&self, card: TaskId, clash: &Clash) -> Result<()> {
        self.execute("UPDATE cards SET clash = ?1 WHERE id = ?2 AND clash IS NOT ?1", &[clash, &card]).map(drop)
    }
}
