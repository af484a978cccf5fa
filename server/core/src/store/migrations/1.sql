-- Format version 1. Times are Unix seconds. `seq` is the order of creation, since ids are random.
-- Columns that hold JSON say so, and name their type in src/model.

CREATE TABLE home (
    -- The oldest format version whose binaries may still write.
    oldest_writer INTEGER NOT NULL,
    paused        INTEGER NOT NULL
) STRICT;
INSERT INTO home VALUES (1, 0);

CREATE TABLE boards (
    slug          TEXT PRIMARY KEY,
    name          TEXT,
    description   TEXT,
    folder        TEXT,
    is_repository INTEGER NOT NULL,
    paused        INTEGER NOT NULL,
    hidden        INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO boards VALUES ('default', NULL, NULL, NULL, 0, 0, 0);

-- The board of each repository. '' stands for all that lies outside one.
CREATE TABLE bindings (repository TEXT PRIMARY KEY, board TEXT NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE cards (
    seq            INTEGER PRIMARY KEY,
    id             TEXT NOT NULL UNIQUE,
    board          TEXT NOT NULL,
    status         TEXT NOT NULL,
    title          TEXT NOT NULL,
    assignee       TEXT,
    tenant         TEXT,
    priority       INTEGER NOT NULL,
    created_by     TEXT NOT NULL,
    created_at     INTEGER NOT NULL,
    started_at     INTEGER,
    completed_at   INTEGER,
    due_at         INTEGER,
    current_run    INTEGER,
    workspace_kind TEXT NOT NULL,
    workspace_path TEXT,
    spec           TEXT NOT NULL, -- JSON: Spec
    lineage        TEXT NOT NULL, -- JSON: Lineage
    state          TEXT NOT NULL, -- JSON: CardState
    body           TEXT,          -- Stored last, so that reading the other columns does not touch it.
    unlanded       INTEGER AS (status = 'done' AND workspace_kind = 'worktree' AND state ->> '$.workspace.made'
                               AND state ->> 'landed' IS NULL)
) STRICT;
CREATE INDEX cards_by_status ON cards (board, status, priority DESC, seq);
CREATE INDEX cards_by_assignee ON cards (assignee, board, status, priority DESC, seq) WHERE assignee IS NOT NULL;
CREATE INDEX cards_by_tenant ON cards (tenant, board, status, priority DESC, seq) WHERE tenant IS NOT NULL;
CREATE INDEX cards_by_completion ON cards (board, status, coalesce(completed_at, 0) DESC, seq) WHERE status = 'done';
CREATE INDEX cards_unlanded ON cards (board) WHERE unlanded;
CREATE INDEX cards_by_due ON cards (due_at) WHERE due_at IS NOT NULL;

-- Kept by triggers, so that a list costs the same on a board of any size.
CREATE TABLE card_counts (
    board  TEXT NOT NULL,
    status TEXT NOT NULL,
    count  INTEGER NOT NULL,
    PRIMARY KEY (board, status)
) STRICT, WITHOUT ROWID;
CREATE TRIGGER count_new_card AFTER INSERT ON cards BEGIN
    INSERT INTO card_counts (board, status, count) VALUES (new.board, new.status, 1)
        ON CONFLICT DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER count_moved_card AFTER UPDATE OF status ON cards WHEN old.status <> new.status BEGIN
    UPDATE card_counts SET count = count - 1 WHERE board = old.board AND status = old.status;
    INSERT INTO card_counts (board, status, count) VALUES (new.board, new.status, 1)
        ON CONFLICT DO UPDATE SET count = count + 1;
END;

-- An index of `spec`'s labels.
CREATE TABLE labels (label TEXT NOT NULL, card_seq INTEGER NOT NULL, PRIMARY KEY (label, card_seq))
    STRICT, WITHOUT ROWID;
CREATE INDEX labels_by_card ON labels (card_seq);

CREATE TABLE links (child TEXT NOT NULL, parent TEXT NOT NULL, PRIMARY KEY (child, parent)) STRICT, WITHOUT ROWID;
CREATE INDEX links_by_parent ON links (parent);

-- `thread` is a card's id, or 'main'.
CREATE TABLE comments (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    board      TEXT NOT NULL,
    thread     TEXT NOT NULL,
    author     TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    body       TEXT NOT NULL
) STRICT;
CREATE INDEX comments_by_thread ON comments (board, thread);

CREATE TABLE threads (
    board    TEXT NOT NULL,
    thread   TEXT NOT NULL,
    wakes    INTEGER NOT NULL,
    messages INTEGER NOT NULL,
    last_at  INTEGER NOT NULL,
    braked   INTEGER NOT NULL,
    PRIMARY KEY (board, thread)
) STRICT, WITHOUT ROWID;

CREATE TABLE attachments (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    card         TEXT NOT NULL,
    filename     TEXT NOT NULL,
    content_type TEXT,
    size         INTEGER NOT NULL,
    uploaded_by  TEXT NOT NULL,
    stored_path  TEXT, -- Relative to the card's attachment folder, so that a home can be moved.
    url          TEXT,
    created_at   INTEGER NOT NULL
) STRICT;
CREATE INDEX attachments_by_card ON attachments (card);

-- AUTOINCREMENT, because an id fences writes and names a folder, and so must never come back.
CREATE TABLE runs (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    kind       TEXT NOT NULL,
    board      TEXT NOT NULL,
    card       TEXT,
    profile    TEXT NOT NULL,
    owner      TEXT NOT NULL,
    delegation TEXT,
    status     TEXT NOT NULL,
    live       INTEGER NOT NULL,
    active     INTEGER NOT NULL, -- RunRecord::is_active
    started_at INTEGER,
    ended_at   INTEGER,
    expires_at INTEGER,
    summary    TEXT,
    error      TEXT,
    lineage    TEXT NOT NULL,    -- JSON: Lineage
    state      TEXT NOT NULL     -- JSON: RunState
) STRICT;
CREATE INDEX runs_by_card ON runs (card) WHERE card IS NOT NULL;
CREATE INDEX runs_by_delegation ON runs (delegation) WHERE delegation IS NOT NULL;
CREATE INDEX runs_by_expiry ON runs (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX runs_active ON runs (id) WHERE active;

CREATE TABLE jobs (run INTEGER PRIMARY KEY, job TEXT NOT NULL /* JSON: Job */) STRICT;

-- The runs and cards that each root run and its descendants have caused.
CREATE TABLE trees (root INTEGER PRIMARY KEY, size INTEGER NOT NULL) STRICT;

CREATE TABLE delegations (
    seq        INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    board      TEXT NOT NULL,
    owner      TEXT NOT NULL,
    created_by TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    digest     TEXT NOT NULL,
    finished   INTEGER NOT NULL
) STRICT;
CREATE INDEX delegations_by_board ON delegations (board);
CREATE INDEX delegations_by_owner ON delegations (owner, finished);

CREATE TABLE holds (
    profile TEXT PRIMARY KEY,
    until   INTEGER NOT NULL,
    strikes INTEGER NOT NULL,
    reason  TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE approvals (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    run        INTEGER NOT NULL,
    action     TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    outcome    TEXT -- NULL while it waits.
) STRICT;
CREATE INDEX approvals_waiting ON approvals (run) WHERE outcome IS NULL;

CREATE TABLE notices (
    id      INTEGER PRIMARY KEY,
    owner   TEXT NOT NULL,
    board   TEXT NOT NULL,
    subject TEXT NOT NULL,
    text    TEXT NOT NULL
) STRICT;
CREATE INDEX notices_by_owner ON notices (owner);

-- What each idempotency key first gave.
CREATE TABLE repeats (
    board  TEXT NOT NULL,
    tool   TEXT NOT NULL,
    key    TEXT NOT NULL,
    answer TEXT NOT NULL, -- JSON
    PRIMARY KEY (board, tool, key)
) STRICT, WITHOUT ROWID;

CREATE TABLE checkpoints (
    seq        INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    board      TEXT NOT NULL,
    card       TEXT,
    owner      TEXT NOT NULL,
    shared     INTEGER NOT NULL,
    folder     TEXT,
    created_by TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    checkout   TEXT,         -- JSON: RepositoryState
    notes      TEXT NOT NULL -- JSON: Notes
) STRICT;
CREATE INDEX checkpoints_by_board ON checkpoints (board, shared);
CREATE INDEX checkpoints_by_card ON checkpoints (card) WHERE card IS NOT NULL;
CREATE INDEX checkpoints_by_folder ON checkpoints (folder) WHERE folder IS NOT NULL;
CREATE INDEX checkpoints_by_owner ON checkpoints (owner, board);

-- Decisions, rejections and rules.
CREATE TABLE items (
    seq        INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    board      TEXT NOT NULL,
    kind       TEXT NOT NULL,
    text       TEXT NOT NULL,
    why        TEXT,
    created_by TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    end_reason TEXT -- NULL while it stands.
) STRICT;
CREATE INDEX items_by_board ON items (board, kind);

-- ACP sessions. `seq` is the order of their last use.
CREATE TABLE sessions (
    seq        INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    owner      TEXT NOT NULL,
    cwd        TEXT NOT NULL,
    updated_at INTEGER NOT NULL,
    state      TEXT NOT NULL -- JSON: SessionState
) STRICT;
CREATE INDEX sessions_by_owner ON sessions (owner);

-- What loading a session replays.
CREATE TABLE history (
    seq     INTEGER PRIMARY KEY,
    session TEXT NOT NULL,
    entry   TEXT NOT NULL -- JSON: an ACP session update
) STRICT;
CREATE INDEX history_by_session ON history (session);

-- The last event is never deleted, so ids never come back.
CREATE TABLE events (
    id           INTEGER PRIMARY KEY,
    board        TEXT,
    card         TEXT,
    run          INTEGER,
    actor        TEXT NOT NULL,
    on_behalf_of TEXT,
    created_at   INTEGER NOT NULL,
    change       TEXT NOT NULL -- JSON: Change
) STRICT;
CREATE INDEX events_by_card ON events (card) WHERE card IS NOT NULL;

-- `target` is a digest, since a target's address is a secret.
CREATE TABLE outbox (
    target       TEXT NOT NULL,
    event        INTEGER NOT NULL,
    failures     INTEGER NOT NULL,
    due_at       INTEGER NOT NULL,
    announcement TEXT NOT NULL, -- JSON: Announcement
    PRIMARY KEY (target, event)
) STRICT, WITHOUT ROWID;

CREATE TABLE tokens (
    name       TEXT PRIMARY KEY,
    role       TEXT NOT NULL,
    boards     TEXT NOT NULL, -- JSON: a list of slugs
    created_at INTEGER NOT NULL,
    hash       TEXT NOT NULL UNIQUE
) STRICT;
