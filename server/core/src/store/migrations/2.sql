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
