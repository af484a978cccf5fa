//! Runs and delegations.

use ekiden_schemas::{BoardName, Code, DelegationId, RunId, TaskId, Timestamp};

use super::{ReadTx, Tx, columns::Params, run_files, sql::Row};
use crate::{
    Result,
    model::{DelegationRecord, Owner, RunInput, RunRecord, StoredRun, StoredRunState, Submission},
};

const COLUMNS: &str = "kind, board, card, profile, owner, delegation, status, live, started_at, ended_at, expires_at, \
                       summary, error, lineage, state";

/// Runs of board ?1, and of card ?2 unless null, that are open or live if ?3.
const LISTED: &str = "board = ?1 AND (?2 IS NULL OR card = ?2) AND (NOT ?3 OR active OR expires_at IS NOT NULL)";

const DELEGATION: &str = "id, board, owner, created_by, created_at, digest, finished";

/// Delegations of board ?1, made by owner ?2 unless null.
const DELEGATED: &str = "board = ?1 AND (?2 IS NULL OR owner = ?2)";

fn run(row: &Row) -> Result<RunRecord> {
    let stored = StoredRun {
        id: row.get("id")?,
        kind: row.get("kind")?,
        board: row.get("board")?,
        card: row.get("card")?,
        profile: row.get("profile")?,
        owner: row.get("owner")?,
        delegation: row.get("delegation")?,
        status: row.get("status")?,
        live: row.get("live")?,
        started_at: row.get("started_at")?,
        ended_at: row.get("ended_at")?,
        expires_at: row.get("expires_at")?,
        summary: row.get("summary")?,
        error: row.get("error")?,
        lineage: row.get("lineage")?,
        state: row.get("state")?,
    };
    Ok(stored.into())
}

impl ReadTx<'_> {
    fn runs_where(&self, condition: &str, params: Params) -> Result<Vec<RunRecord>> {
        self.all(&format!("SELECT id, {COLUMNS} FROM runs WHERE {condition}"), params, run)
    }

    /// The highest that was ever given.
    fn last_run_id(&self) -> Result<RunId> {
        Ok(self.value("SELECT seq FROM sqlite_sequence WHERE name = 'runs'", &[])?.unwrap_or_default())
    }

    pub fn run_record(&self, id: RunId) -> Result<Option<RunRecord>> {
        self.unless_known(&self.last_run, &id, || Ok(self.runs_where("id = ?", &[&id])?.pop()))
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

    /// Those on this machine.
    pub fn live_runs(&self) -> Result<Vec<RunId>> {
        self.values("SELECT id FROM runs WHERE active AND live AND id NOT IN (SELECT run FROM tickets)", &[])
    }

    pub(crate) fn queued_landings(&self) -> Result<Vec<RunRecord>> {
        self.runs_where("active AND kind = 'land' AND status = 'queued' ORDER BY id", &[])
    }

    pub fn runs_of_card(&self, card: TaskId) -> Result<Vec<RunRecord>> {
        self.runs_where("card = ? ORDER BY id", &[&card])
    }

    pub(crate) fn active_runs_of_card(&self, card: TaskId) -> Result<Vec<RunRecord>> {
        self.runs_where("card = ? AND active ORDER BY id", &[&card])
    }

    pub fn runs_of_delegation(&self, delegation: DelegationId) -> Result<Vec<RunRecord>> {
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
    pub fn each_run(&self, board: &BoardName, mut visit: impl FnMut(RunRecord) -> Result<()>) -> Result<()> {
        let sql = format!("SELECT id, {COLUMNS} FROM runs WHERE board = ? ORDER BY id");
        self.visit(&sql, &[board], &mut |row| visit(run(row)?).map(|()| true))
    }

    /// The runs that may still have a workspace, and those that ended by `ended_by` and may still have files.
    pub(crate) fn runs_to_sweep(&self, ended_by: Timestamp) -> Result<Vec<RunRecord>> {
        let unswept = "SELECT id FROM runs INDEXED BY runs_to_sweep WHERE kind <> 'claim' AND swept < 2";
        let condition =
            format!("id IN ({unswept} AND swept = 0 UNION ALL {unswept} AND swept = 1 AND ended_at <= ?) ORDER BY id");
        self.runs_where(&condition, &[&ended_by])
    }

    pub(crate) fn run_input(&self, run: RunId) -> Result<Option<RunInput>> {
        self.value("SELECT job FROM jobs WHERE run = ?", &[&run])
    }

    /// The completion that a check run is about.
    pub(crate) fn submission(&self, check: RunId) -> Result<Submission> {
        match self.run_input(check)? {
            Some(RunInput::Check(submission)) => Ok(*submission),
            _ => Err(Code::Internal.because(format!("Run {check} has no completion to check."))),
        }
    }

    pub(crate) fn tree_size(&self, root: RunId) -> Result<u64> {
        self.count("SELECT size FROM trees WHERE root = ?", &[&root])
    }

    /// Whether a lease, a schedule or a back-off has ended.
    pub(crate) fn has_due_work(&self, now: Timestamp) -> Result<bool> {
        let sql = "SELECT 1 FROM runs WHERE expires_at <= ?1 UNION ALL SELECT 1 FROM cards WHERE due_at <= ?1 \
                   UNION ALL SELECT 1 FROM workers WHERE expires_at <= ?1";
        Ok(self.value::<i64>(sql, &[&now])?.is_some())
    }

    /// The earliest end of a lease, a schedule, a back-off, a hold, a usage window or a day whose budget is spent. The last
    /// three need no write, so one that has passed does not count.
    pub fn next_deadline(&self, now: Timestamp) -> Result<Option<Timestamp>> {
        let sql = "SELECT min(at) FROM (SELECT min(expires_at) AS at FROM runs WHERE expires_at IS NOT NULL \
                   UNION ALL SELECT min(due_at) FROM cards WHERE due_at IS NOT NULL \
                   UNION ALL SELECT min(expires_at) FROM workers WHERE expires_at IS NOT NULL \
                   UNION ALL SELECT min(until) FROM holds WHERE until > ?1 \
                   UNION ALL SELECT min(resets_at) FROM usage_windows WHERE resets_at > ?1 \
                   UNION ALL SELECT min(ends_at) FROM budget_alerts WHERE ends_at > ?1)";
        self.value(sql, &[&now])
    }

    fn delegations_where(&self, condition: &str, params: Params) -> Result<Vec<(DelegationRecord, i64)>> {
        self.all(&format!("SELECT {DELEGATION}, seq FROM delegations WHERE {condition}"), params, |row| {
            let record = DelegationRecord {
                id: row.get("id")?,
                board: row.get("board")?,
                owner: row.get("owner")?,
                created_by: row.get("created_by")?,
                created_at: row.get("created_at")?,
                digest: row.get("digest")?,
                finished: row.get("finished")?,
            };
            Ok((record, row.get("seq")?))
        })
    }

    pub fn delegation(&self, id: DelegationId) -> Result<Option<DelegationRecord>> {
        Ok(self.delegations_where("id = ?", &[&id])?.pop().map(|(record, _)| record))
    }

    pub(crate) fn identical_unfinished_delegation(&self, of: &DelegationRecord) -> Result<Option<DelegationId>> {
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
}

impl Tx<'_> {
    /// Gives the run its id.
    pub fn insert_run(&self, r: &mut RunRecord) -> Result<()> {
        let mut id = RunId(self.last_run_id()?.0 + 1);
        // An older database may have been put in a home that has the files of later runs.
        while run_files::exist(self.home, id) {
            id.0 += 1;
        }
        #[rustfmt::skip]
        self.insert(
            "runs",
            &format!("{COLUMNS}, active, id"),
            &[
                &r.kind(), &r.board, &r.card, &r.profile, &r.owner, &r.delegation, &r.status, &r.live, &r.started_at,
                &r.ended_at, &r.expires_at, &r.summary, &r.error, &r.lineage, &StoredRunState::of(r), &r.is_active(), &id,
            ],
        )?;
        r.id = id;
        Ok(())
    }

    pub(crate) fn save_run(&self, r: &RunRecord) -> Result<()> {
        #[rustfmt::skip]
        let params: Params = &[
            &r.profile, &r.status, &r.live, &r.is_active(), &r.started_at, &r.ended_at, &r.expires_at, &r.summary,
            &r.error, &StoredRunState::of(r), &r.id,
        ];
        let sql = "UPDATE runs SET profile = ?, status = ?, live = ?, active = ?, started_at = ?, ended_at = ?, \
                   expires_at = ?, summary = ?, error = ?, state = ?, swept = 0 WHERE id = ?";
        self.execute(sql, params).map(drop)
    }

    /// Notes that a run has no workspace left.
    pub(crate) fn mark_swept(&self, run: RunId, has_files: bool) -> Result<()> {
        let swept: u32 = if has_files { 1 } else { 2 };
        self.execute("UPDATE runs SET swept = ? WHERE id = ? AND NOT active", &[&swept, &run]).map(drop)
    }

    pub(crate) fn save_run_input(&self, run: RunId, input: &RunInput) -> Result<()> {
        self.put("jobs", "run, job", &[&run, input])
    }

    pub(crate) fn save_tree_size(&self, root: RunId, size: u64) -> Result<()> {
        self.put("trees", "root, size", &[&root, &size])
    }

    pub(crate) fn fresh_delegation_id(&self) -> Result<DelegationId> {
        self.fresh_id("delegations")
    }

    pub fn save_delegation(&self, d: &DelegationRecord) -> Result<()> {
        let params: Params = &[&d.id, &d.board, &d.owner, &d.created_by, &d.created_at, &d.digest, &d.finished];
        self.put("delegations", DELEGATION, params)
    }
}
