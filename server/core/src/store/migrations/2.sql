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
-- `instr` spares most writes the parsing of `state`.
CREATE INDEX cards_with_conflict ON cards (board)
    WHERE started_at IS NOT NULL AND status IN ('ready', 'running', 'review')
        AND instr(state, '"conflict"') AND state ->> 'conflict' IS NOT NULL;
CREATE INDEX cards_with_slot_number ON cards (state ->> 'slot_number', id)
    WHERE started_at IS NOT NULL AND status NOT IN ('done', 'archived')
        AND instr(state, '"slot_number"') AND state ->> 'slot_number' IS NOT NULL;
CREATE INDEX cards_by_folder ON cards (workspace_path) WHERE workspace_path IS NOT NULL AND status NOT IN ('done', 'archived');

-- What `gc` has dealt with: 1 for the run's workspace, and 2 for its files as well.
ALTER TABLE runs ADD COLUMN swept INTEGER NOT NULL DEFAULT 0;
CREATE INDEX runs_to_sweep ON runs (swept, ended_at) WHERE kind <> 'claim' AND swept < 2;

-- `bridge` stands for a [[chat]]: its kind, channel and board.
CREATE TABLE chat_bridges (
    bridge         TEXT PRIMARY KEY,
    board          TEXT NOT NULL,
    started_at     INTEGER NOT NULL,
    last_event     INTEGER NOT NULL,
    read_until     INTEGER NOT NULL,
    heard_at       INTEGER,
    listen_failure TEXT,
    send_failure   TEXT
) STRICT, WITHOUT ROWID;

-- The messages and presses that have been acted on.
CREATE TABLE chat_read (
    bridge TEXT NOT NULL,
    board  TEXT NOT NULL,
    id     TEXT NOT NULL,
    at     INTEGER NOT NULL,
    PRIMARY KEY (bridge, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE chat_posts (
    seq         INTEGER PRIMARY KEY,
    id          INTEGER NOT NULL UNIQUE,
    bridge      TEXT NOT NULL,
    board       TEXT NOT NULL,
    card        TEXT,
    destination TEXT NOT NULL, -- JSON: Destination
    text        TEXT NOT NULL,
    ask         TEXT,          -- JSON: Ask
    event       INTEGER,
    created_at  INTEGER NOT NULL,
    is_held     INTEGER NOT NULL DEFAULT 0,
    is_tried    INTEGER NOT NULL DEFAULT 0,
    message     TEXT           -- The service's id for it, once it has arrived.
) STRICT;
CREATE INDEX chat_posts_by_message ON chat_posts (bridge, message);
CREATE INDEX chat_posts_by_card ON chat_posts (card, bridge);

CREATE TABLE chat_threads (
    bridge  TEXT NOT NULL,
    board   TEXT NOT NULL,
    thread  TEXT NOT NULL,
    card    TEXT, -- NULL for one that somebody else started.
    used_at INTEGER NOT NULL,
    PRIMARY KEY (bridge, thread)
) STRICT, WITHOUT ROWID;
CREATE INDEX chat_threads_by_card ON chat_threads (card, bridge);

CREATE TABLE github_bridges (
    board     TEXT PRIMARY KEY,
    heard_at  INTEGER,
    resume_at INTEGER,
    problems  TEXT NOT NULL -- JSON
) STRICT, WITHOUT ROWID;

CREATE TABLE github_links (
    seq        INTEGER PRIMARY KEY,
    card       TEXT NOT NULL UNIQUE,
    board      TEXT NOT NULL,
    issue      TEXT,             -- GitHub's node id.
    is_settled INTEGER NOT NULL, -- Whether GitHub has been told all of the card's end.
    link       TEXT NOT NULL     -- JSON: GithubLink
) STRICT;
CREATE INDEX github_links_by_issue ON github_links (board, issue);

CREATE TABLE flaky_checks (
    board   TEXT NOT NULL,
    verify  TEXT NOT NULL,
    times   INTEGER NOT NULL,
    last_at INTEGER NOT NULL,
    run     INTEGER NOT NULL,
    PRIMARY KEY (board, verify)
) STRICT, WITHOUT ROWID;

-- A digest of the folded title, to find a card that has the same.
ALTER TABLE cards ADD COLUMN title_key INTEGER;
UPDATE cards SET title_key = title_key(title);
CREATE INDEX cards_by_title ON cards (title_key);
CREATE INDEX cards_abandoned ON cards (board) WHERE status = 'archived' AND completed_at IS NULL;
CREATE INDEX cards_at_cap ON cards (board) WHERE status = 'blocked' AND state ->> '$.stop.lifted_by.budget' IS NOT NULL;
UPDATE cards SET state = json_set(state, '$.stop.lifted_by', 'person')
    WHERE status = 'blocked' AND state ->> '$.stop.gave_up' = 0 AND 'person' =
        (SELECT actor FROM events WHERE card = cards.id AND change ->> 'kind' = 'blocked' ORDER BY events.id DESC LIMIT 1);

ALTER TABLE notices ADD COLUMN connection INTEGER;
-- When a runner put it before its agent, in Unix milliseconds. It is kept until a later model request has had it.
ALTER TABLE notices ADD COLUMN sent_at_ms INTEGER;

-- When each caller last read a board's finished cards, in `status` or in the brief.
CREATE TABLE looks (
    board TEXT NOT NULL,
    owner TEXT NOT NULL,
    view  TEXT NOT NULL,
    at    INTEGER NOT NULL,
    seen  TEXT NOT NULL, -- JSON: the ids of the cards that had been done in that very second
    PRIMARY KEY (board, owner, view)
) STRICT, WITHOUT ROWID;

ALTER TABLE holds ADD COLUMN kind TEXT NOT NULL DEFAULT 'quota';
CREATE TABLE usage_windows (
    account      TEXT NOT NULL,
    name         TEXT NOT NULL,
    used_percent REAL NOT NULL,
    resets_at    INTEGER NOT NULL,
    PRIMARY KEY (account, name)
) STRICT, WITHOUT ROWID;

-- The ledger: one row for each model request. Deleting a run, a plan or a board takes only its name out.
CREATE TABLE charges (
    run                INTEGER,
    request            TEXT NOT NULL,
    at                 INTEGER NOT NULL,
    day                TEXT NOT NULL,    -- The local date.
    board              TEXT,
    plan               TEXT,
    profile            TEXT NOT NULL,
    model              TEXT,
    input_tokens       INTEGER NOT NULL, -- With the cached ones.
    cache_read_tokens  INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    output_tokens      INTEGER NOT NULL,
    cost_usd           REAL,             -- NULL if the model has no known price.
    counted_usd        REAL NOT NULL,
    is_open            INTEGER NOT NULL, -- Whether its turn has yet to end.
    UNIQUE (run, request)
) STRICT;
CREATE INDEX charges_by_time ON charges (at);

-- Sums of the ledger, so that a cap is checked with one read. `payer` is a local date or a card's id.
CREATE TABLE totals (
    payer           TEXT PRIMARY KEY,
    tokens          INTEGER NOT NULL,
    unpriced_tokens INTEGER NOT NULL,
    cost_usd        REAL,
    counted_usd     REAL NOT NULL
) STRICT, WITHOUT ROWID;

-- The budgets that a person has been told of. `payer` is as in `totals`, or a run's id.
CREATE TABLE budget_alerts (
    payer    TEXT NOT NULL,
    cap      TEXT NOT NULL,
    is_spent INTEGER NOT NULL,
    ends_at  INTEGER, -- For a day.
    PRIMARY KEY (payer, cap, is_spent)
) STRICT, WITHOUT ROWID;

INSERT INTO charges
    SELECT id, 'before the ledger', at, date(at, 'unixepoch', 'localtime'), board, NULL, profile, model, input, 0, 0, output,
        cost, coalesce(cost, 0), 0
    FROM (SELECT id, board, profile, coalesce(ended_at, started_at, 0) AS at, state ->> '$.staffing.profile.model' AS model,
            min(state ->> '$.usage.input_tokens', 1 << 40) AS input, min(state ->> '$.usage.output_tokens', 1 << 40) AS output,
            state ->> '$.usage.cost_usd' AS cost FROM runs)
    WHERE input > 0 OR output > 0 OR cost > 0;
INSERT INTO totals
    SELECT payer, sum(tokens), sum(iif(cost_usd IS NULL, tokens, 0)), sum(cost_usd), sum(counted_usd)
    FROM (SELECT day AS payer, input_tokens + output_tokens AS tokens, cost_usd, counted_usd FROM charges
        UNION ALL SELECT card, input_tokens + output_tokens, cost_usd, counted_usd FROM charges JOIN runs ON id = run WHERE card IS NOT NULL)
    GROUP BY payer;

ALTER TABLE items ADD COLUMN source TEXT NOT NULL DEFAULT 'agent';
ALTER TABLE items ADD COLUMN goes_against TEXT;
-- Whether DECISIONS.toml had it when that was last read or written.
ALTER TABLE items ADD COLUMN is_in_file INTEGER NOT NULL DEFAULT 0;
UPDATE items SET source = 'person' WHERE created_by = 'person';
UPDATE items SET goes_against = earlier.id
    FROM (SELECT id, seq, board, kind, lower(text) AS text FROM items WHERE kind <> 'rule' AND end_reason IS NULL) AS earlier
    WHERE (earlier.board, earlier.text) = (items.board, lower(items.text)) AND earlier.seq < items.seq
        AND items.kind NOT IN ('rule', earlier.kind);
CREATE INDEX items_standing ON items (board, kind, seq, end_reason) WHERE end_reason IS NULL;
CREATE INDEX items_opposing ON items (board) WHERE goes_against IS NOT NULL;

-- The stems of the decisions and rejections that stand. `item` is the item's `seq`.
CREATE TABLE item_words (
    board TEXT NOT NULL,
    stem  TEXT NOT NULL,
    place INTEGER NOT NULL,
    item  INTEGER NOT NULL,
    PRIMARY KEY (board, stem, place, item)
) STRICT, WITHOUT ROWID;
INSERT INTO item_words
    SELECT board, word.key, word.value, seq FROM items, json_each(words_of_item(kind, text, why)) AS word WHERE end_reason IS NULL;

CREATE TABLE decisions_files (
    board        TEXT PRIMARY KEY,
    stamp        TEXT,
    is_published INTEGER NOT NULL,
    is_behind    INTEGER NOT NULL,
    mistakes     TEXT NOT NULL -- JSON
) STRICT, WITHOUT ROWID;

-- The cards that were made for A2A callers.
CREATE TABLE a2a_tasks (
    card    TEXT PRIMARY KEY,
    board   TEXT NOT NULL,
    owner   TEXT NOT NULL,
    profile TEXT NOT NULL,
    context TEXT NOT NULL,
    shown   TEXT, -- The id of the request that the reply to its last message showed.
    ending  TEXT  -- JSON: Ending
) STRICT;
CREATE INDEX a2a_tasks_by_context ON a2a_tasks (owner, context);

CREATE TABLE a2a_messages (
    seq     INTEGER PRIMARY KEY,
    card    TEXT NOT NULL,
    board   TEXT NOT NULL,
    digest  TEXT UNIQUE,  -- Of a caller's message, by which a repeat is known.
    message TEXT NOT NULL -- JSON: Said
) STRICT;
CREATE INDEX a2a_messages_by_card ON a2a_messages (card);

-- The machines that run `ekiden worker`.
CREATE TABLE workers (
    id           INTEGER PRIMARY KEY,
    name         TEXT NOT NULL UNIQUE,
    token        TEXT NOT NULL,
    machine      TEXT NOT NULL,
    offer        TEXT NOT NULL, -- JSON: Offer
    seen_at      INTEGER NOT NULL,
    expires_at   INTEGER,       -- The end of its lease. NULL once it is offline.
    is_connected INTEGER NOT NULL,
    is_drained   INTEGER NOT NULL
) STRICT;
CREATE INDEX workers_by_expiry ON workers (expires_at) WHERE expires_at IS NOT NULL;

-- The agents in those offers, so that one is found without reading them all.
CREATE TABLE worker_agents (
    name       TEXT NOT NULL,
    worker     TEXT NOT NULL,
    agent      TEXT NOT NULL, -- JSON: OfferedAgent
    is_default INTEGER NOT NULL,
    PRIMARY KEY (name, worker)
) STRICT, WITHOUT ROWID;

-- The live runs that are on workers. Only a request that shows the fence is the run's.
CREATE TABLE tickets (
    run    INTEGER PRIMARY KEY,
    worker TEXT NOT NULL,
    fence  TEXT NOT NULL
) STRICT;

-- What the requests of those runs were answered with, for when one is sent again after a cut.
CREATE TABLE worker_answers (
    run     INTEGER NOT NULL,
    request TEXT NOT NULL,
    answer  TEXT NOT NULL, -- JSON
    at      INTEGER NOT NULL,
    PRIMARY KEY (run, request)
) STRICT;
CREATE INDEX worker_answers_by_time ON worker_answers (at);
