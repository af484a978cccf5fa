-- Stored JSON has fields that a binary of format 1 would drop, and such a binary confines no check.
UPDATE home SET oldest_writer = 2;

-- The folders and repositories that hold code of a confined agent. Checks and set-up are confined there too.
CREATE TABLE confined_folders (
    path      TEXT PRIMARY KEY,
    -- Whether the agent could write to the folder itself.
    is_edited INTEGER NOT NULL
) STRICT;

ALTER TABLE approvals ADD COLUMN folder TEXT;
-- The request in words that hold in any workspace, which is what `allow --always` remembers.
ALTER TABLE approvals ADD COLUMN pattern TEXT;
-- For a command to run outside the sandbox: `asked`, then `started`, and NULL once its run has the result.
ALTER TABLE approvals ADD COLUMN command TEXT;
ALTER TABLE approvals ADD COLUMN output TEXT;
ALTER TABLE approvals ADD COLUMN failure TEXT;
CREATE INDEX approvals_commands ON approvals (run) WHERE command IS NOT NULL;

CREATE TABLE remembered_approvals (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    board   TEXT NOT NULL,
    pattern TEXT NOT NULL,
    UNIQUE (board, pattern)
) STRICT;

-- The notification targets whose last announcement did not arrive. `target` is as in `outbox`.
CREATE TABLE target_failures (
    target TEXT PRIMARY KEY,
    since  INTEGER NOT NULL,
    kind   TEXT NOT NULL,
    cause  TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- Set on a ready card that overlaps one at work, so that dispatch passes over all that share it. JSON: Clash
ALTER TABLE cards ADD COLUMN clash TEXT;
CREATE INDEX cards_startable ON cards (assignee, board) WHERE status = 'ready' AND clash IS NULL;
CREATE INDEX cards_by_clash ON cards (board, clash, priority DESC, seq) WHERE clash IS NOT NULL;
CREATE INDEX cards_with_conflict ON cards (board)
    WHERE started_at IS NOT NULL AND status IN ('ready', 'running', 'review') AND state ->> 'conflict' IS NOT NULL;
CREATE INDEX cards_with_slot_number ON cards (state ->> 'slot_number', id)
    WHERE started_at IS NOT NULL AND status NOT IN ('done', 'archived') AND state ->> 'slot_number' IS NOT NULL;
CREATE INDEX cards_by_folder ON cards (workspace_path) WHERE workspace_path IS NOT NULL AND status NOT IN ('done', 'archived');

-- What `gc` has dealt with: 1 for the run's workspace, and 2 for its files as well.
ALTER TABLE runs ADD COLUMN swept INTEGER NOT NULL DEFAULT 0;
CREATE INDEX runs_to_sweep ON runs (swept, ended_at) WHERE kind <> 'claim' AND swept < 2;

CREATE TABLE flaky_checks (
    board   TEXT NOT NULL,
    verify  TEXT NOT NULL,
    times   INTEGER NOT NULL,
    last_at INTEGER NOT NULL,
    run     INTEGER NOT NULL,
    PRIMARY KEY (board, verify)
) STRICT, WITHOUT ROWID;
