-- Each tracker item that flow has taken up. `record` is JSON.
CREATE TABLE flow_items (
    scope TEXT NOT NULL,
    item TEXT NOT NULL,
    -- Counts the saves, so that no process overwrites what it has not read.
    version INTEGER NOT NULL DEFAULT 1,
    record TEXT NOT NULL,
    PRIMARY KEY (scope, item)
) STRICT;

INSERT INTO flow_items (scope, item, record)
SELECT scope, item, json_object(
    'branch', branch, 'worktree', worktree, 'run', run, 'since', strftime('%Y-%m-%dT%H:%M:%SZ', claimed_at / 1000, 'unixepoch'),
    'stage', iif(outcome LIKE '%waits for your review', 'review', 'execute'),
    'phase', CASE WHEN outcome IS NULL THEN 'working' WHEN outcome LIKE '%waits for your review' THEN 'review' ELSE 'blocked' END,
    'why', outcome
) FROM claims;
DROP TABLE claims;

-- What an agent or the person has said of an item, until a tick acts on it. `signal` is JSON.
CREATE TABLE flow_signals (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    scope TEXT NOT NULL,
    item TEXT NOT NULL,
    signal TEXT NOT NULL
) STRICT;

-- The comments and reviews that have been dealt with.
CREATE TABLE flow_heard (
    scope TEXT NOT NULL,
    item TEXT NOT NULL,
    id TEXT NOT NULL,
    PRIMARY KEY (scope, item, id)
) STRICT;

-- When each loop last ran, and the like.
CREATE TABLE flow_clock (
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    at INTEGER NOT NULL,
    note TEXT,
    PRIMARY KEY (scope, name)
) STRICT;

-- A tracker's answers, by their ETags.
CREATE TABLE http_cache (
    key TEXT PRIMARY KEY,
    etag TEXT NOT NULL,
    body TEXT NOT NULL,
    next TEXT,
    at INTEGER NOT NULL
) STRICT;
