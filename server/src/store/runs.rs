//! Runs, delegations and quota holds.

use ekiden_schemas::{BoardName, DelegationId, RunId, TaskId, Timestamp};

use super::{
    Tx,
    sql::{Params, Row},
};
use crate::{
    Result,
    model::{DelegationRecord, Hold, Job, Owner, RunRecord},
};

const COLUMNS: &str = "kind, board, card, profile, owner, delegation, status, live, started_at, ended_at, expires_at, \
                       summary, error, lineage, state";

/// Runs of board ?1, and of card ?2 unless null, that are open or live if ?3.
const LISTED: &str = "board = ?1 AND (?2 IS NULL OR card = ?2) AND (NOT ?3 OR active OR expires_at IS NOT NULL)";

const DELEGATION: &str = "id, board, owner, created_by, created_at, digest, finished";

/// Delegations of board ?1, made by owner ?2 unless null.
const DELEGATED: &str = "board = ?1 AND (?2 IS NULL OR owner = ?2)";

fn run(row: &mut Row) -> Result<RunRecord> {
    Ok(RunRecord {
        id: row.take()?,
        kind: row.take()?,
        board: row.take()?,
        card: row.take()?,
        profile: row.take()?,
        owner: row.take()?,
        delegation: row.take()?,
        status: row.take()?,
        live: row.take()?,
        started_at: row.take()?,
        ended_at: row.take()?,
        expires_at: row.take()?,
        summary: row.take()?,
        error: row.take()?,
        lineage: row.take()?,
        state: row.take()?,
    })
}

impl Tx<'_> {
    /// Gives the run its id.
    pub(crate) fn insert_run(&self, r: &mut RunRecord) -> Result<()> {
        #[rustfmt::skip]
        let id = self.insert(
            "runs",
            &format!("{COLUMNS}, active"),
            &[
                &r.kind, &r.board, &r.card, &r.profile, &r.owner, &r.delegation, &r.status, &r.live, &r.started_at,
                &r.ended_at, &r.expires_at, &r.summary, &r.error, &r.lineage, &r.state, &r.is_active(),
            ],
        )?;
        r.id = RunId(id);
        Ok(())
    }

    pub(crate) fn save_run(&self, r: &RunRecord) -> Result<()> {
        #[rustfmt::skip]
        let params: Params = &[
            &r.profile, &r.status, &r.live, &r.is_active(), &r.started_at, &r.ended_at, &r.expires_at, &r.summary,
            &r.error, &r.state, &r.id,
        ];
        let sql = "UPDATE runs SET profile = ?, status = ?, live = ?, active = ?, started_at = ?, ended_at = ?, \
                   expires_at = ?, summary = ?, error = ?, state = ? WHERE id = ?";
        self.execute(sql, params).map(drop)
    }

    fn runs_where(&self, condition: &str, params: Params) -> Result<Vec<RunRecord>> {
        self.all(&format!("SELECT id, {COLUMNS} FROM runs WHERE {condition}"), params, run)
    }

    pub(crate) fn run_record(&self, id: RunId) -> Result<Option<RunRecord>> {
        Ok(self.runs_where("id = ?", &[&id])?.pop())
    }

    /// Oldest first, as are all lists of runs here but [`Self::recent_runs`].
    pub(crate) fn active_runs(&self) -> Result<Vec<RunRecord>> {
        self.runs_where("active ORDER BY id", &[])
    }

    /// The active runs, and every open claim.
    pub(crate) fn open_runs(&self) -> Result<Vec<RunRecord>> {
        let open = "SELECT id FROM runs WHERE active UNION SELECT id FROM runs WHERE expires_at IS NOT NULL";
        self.runs_where(&format!("id IN ({open}) ORDER BY id"), &[])
    }

    pub(crate) fn live_runs(&self) -> Result<Vec<RunId>> {
        self.values("SELECT id FROM runs WHERE active AND live", &[])
    }

    pub(crate) fn runs_of_card(&self, card: TaskId) -> Result<Vec<RunRecord>> {
        self.runs_where("card = ? ORDER BY id", &[&card])
    }

    pub(crate) fn active_runs_of_card(&self, card: TaskId) -> Result<Vec<RunRecord>> {
        self.runs_where("card = ? AND active ORDER BY id", &[&card])
    }

    pub(crate) fn runs_of_delegation(&self, delegation: DelegationId) -> Result<Vec<RunRecord>> {
        self.runs_where("delegation = ? ORDER BY id", &[&delegation])
    }

    /// The children of a run, and the checks that it asked for, that are not over.
    pub(crate) fn active_runs_below(&self, run: RunId) -> Result<Vec<RunRecord>> {
        self.runs_where("active AND owner = ? AND kind IN ('child', 'check') ORDER BY id", &[&Owner::Run(run)])
    }

    pub(crate) fn claims_of(&self, owner: &Owner) -> Result<Vec<RunRecord>> {
        let mut claims = self.runs_where("expires_at IS NOT NULL AND owner = ? ORDER BY expires_at", &[owner])?;
        claims.sort_by_key(|claim| claim.id);
        Ok(claims)
    }

    pub(crate) fn lapsed_claims(&self, now: Timestamp) -> Result<Vec<RunRecord>> {
        self.runs_where("expires_at <= ?", &[&now])
    }

    /// A page of runs from before an id, newest first, and how many there are in all.
    pub(crate) fn recent_runs(
        &self,
        board: &BoardName,
        card: Option<TaskId>,
        only_active: bool,
        before: i64,
        limit: u32,
    ) -> Result<(Vec<RunRecord>, u64)> {
        let page = format!("{LISTED} AND id < ?4 ORDER BY id DESC LIMIT ?5");
        let runs = self.runs_where(&page, &[board, &card, &only_active, &before, &limit])?;
        Ok((runs, self.count(&format!("SELECT count(*) FROM runs WHERE {LISTED}"), &[board, &card, &only_active])?))
    }

    /// Shows `visit` each run of a board in turn, without holding them all.
    pub(crate) fn each_run(&self, board: &BoardName, mut visit: impl FnMut(RunRecord) -> Result<()>) -> Result<()> {
        let sql = format!("SELECT id, {COLUMNS} FROM runs WHERE board = ? ORDER BY id");
        self.find::<()>(&sql, &[board], |row| visit(run(row)?).map(|()| None)).map(drop)
    }

    pub(crate) fn job(&self, run: RunId) -> Result<Option<Job>> {
        self.value("SELECT job FROM jobs WHERE run = ?", &[&run])
    }

    pub(crate) fn save_job(&self, run: RunId, job: &Job) -> Result<()> {
        self.put("jobs", "run, job", &[&run, job])
    }

    pub(crate) fn tree_size(&self, root: RunId) -> Result<u64> {
        self.count("SELECT size FROM trees WHERE root = ?", &[&root])
    }

    pub(crate) fn save_tree_size(&self, root: RunId, size: u64) -> Result<()> {
        self.put("trees", "root, size", &[&root, &size])
    }

    /// The earliest end of a lease, a schedule, a back-off or a quota hold. A hold's end needs no write, so one that
    /// has passed does not count.
    pub(crate) fn next_deadline(&self, now: Timestamp) -> Result<Option<Timestamp>> {
        let sql = "SELECT min(at) FROM (SELECT min(expires_at) AS at FROM runs WHERE expires_at IS NOT NULL \
                   UNION ALL SELECT min(due_at) FROM cards WHERE due_at IS NOT NULL \
                   UNION ALL SELECT min(until) FROM holds WHERE until > ?)";
        self.value(sql, &[&now])
    }

    pub(crate) fn fresh_delegation_id(&self) -> Result<DelegationId> {
        self.fresh_id("delegations")
    }

    pub(crate) fn save_delegation(&self, d: &DelegationRecord) -> Result<()> {
        let params: Params = &[&d.id, &d.board, &d.owner, &d.created_by, &d.created_at, &d.digest, &d.finished];
        self.put("delegations", DELEGATION, params)
    }

    fn delegations_where(&self, condition: &str, params: Params) -> Result<Vec<(DelegationRecord, i64)>> {
        self.all(&format!("SELECT {DELEGATION}, seq FROM delegations WHERE {condition}"), params, |row| {
            let record = DelegationRecord {
                id: row.take()?,
                board: row.take()?,
                owner: row.take()?,
                created_by: row.take()?,
                created_at: row.take()?,
                digest: row.take()?,
                finished: row.take()?,
            };
            Ok((record, row.take()?))
        })
    }

    pub(crate) fn delegation(&self, id: DelegationId) -> Result<Option<DelegationRecord>> {
        Ok(self.delegations_where("id = ?", &[&id])?.pop().map(|(record, _)| record))
    }

    pub(crate) fn unfinished_twin(&self, of: &DelegationRecord) -> Result<Option<DelegationId>> {
        let sql = "SELECT id FROM delegations WHERE owner = ? AND finished = 0 AND board = ? AND digest = ?";
        self.value(sql, &[&of.owner, &of.board, &of.digest])
    }

    /// A page of delegations with their places, newest first, and how many there are in all.
    pub(crate) fn recent_delegations(
        &self,
        board: &BoardName,
        owner: Option<&Owner>,
        before: i64,
        limit: u32,
    ) -> Result<(Vec<(DelegationRecord, i64)>, u64)> {
        let page = format!("{DELEGATED} AND seq < ?3 ORDER BY seq DESC LIMIT ?4");
        let found = self.delegations_where(&page, &[board, &owner, &before, &limit])?;
        Ok((found, self.count(&format!("SELECT count(*) FROM delegations WHERE {DELEGATED}"), &[board, &owner])?))
    }

    /// Those that have ended too, since they remember their strikes.
    pub(crate) fn holds(&self) -> Result<Vec<Hold>> {
        self.all("SELECT profile, until, strikes, reason FROM holds", &[], |row| {
            Ok(Hold { profile: row.take()?, until: row.take()?, strikes: row.take()?, reason: row.take()? })
        })
    }

    pub(crate) fn save_hold(&self, hold: &Hold) -> Result<()> {
        let Hold { profile, until, strikes, reason } = hold;
        self.put("holds", "profile, until, strikes, reason", &[profile, until, strikes, reason])
    }

    pub(crate) fn forget_ended_hold(&self, profile: &str, now: Timestamp) -> Result<()> {
        self.execute("DELETE FROM holds WHERE profile = ? AND until <= ?", &[&profile, &now]).map(drop)
    }
}
