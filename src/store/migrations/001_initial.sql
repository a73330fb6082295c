-- Times are milliseconds since the Unix epoch. `scope` is the path of the home folder or a project.

-- What the person said to each version of each thing that runs unattended.
CREATE TABLE decisions (
    subject TEXT NOT NULL,
    digest TEXT NOT NULL,
    verdict TEXT NOT NULL,
    content TEXT NOT NULL,
    decided_at INTEGER NOT NULL,
    PRIMARY KEY (subject, digest)
) STRICT;

CREATE TABLE scopes (
    scope TEXT PRIMARY KEY,
    revision TEXT
) STRICT;

-- Passes that changed something.
CREATE TABLE passes (
    id INTEGER PRIMARY KEY,
    scope TEXT NOT NULL,
    at INTEGER NOT NULL,
    revision TEXT,
    changes TEXT NOT NULL
) STRICT;

-- Each task as it was last applied.
CREATE TABLE tasks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    scope TEXT NOT NULL,
    file TEXT NOT NULL,
    state TEXT NOT NULL,
    reason TEXT,
    cron TEXT,
    timezone TEXT,
    digest TEXT,
    -- Since when its present cron has been live.
    armed_at INTEGER,
    -- The latest slot that has a run. It outlives that run, so no slot fires twice.
    last_slot INTEGER,
    gone_at INTEGER,
    -- Why it is paused on this machine, by the person or by its failures.
    paused TEXT,
    -- How many runs in a row have failed.
    failures INTEGER NOT NULL DEFAULT 0,
    UNIQUE (scope, file)
) STRICT;

CREATE INDEX paused_tasks ON tasks (scope) WHERE paused IS NOT NULL;

CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task INTEGER NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    status TEXT NOT NULL,
    reason TEXT,
    trigger TEXT NOT NULL,
    scheduled_for INTEGER,
    started_at INTEGER,
    finished_at INTEGER,
    -- In the environment of every process of the run.
    token TEXT,
    cancel_requested INTEGER NOT NULL DEFAULT 0,
    -- What the run used and produced, as JSON.
    details TEXT,
    UNIQUE (task, scheduled_for)
) STRICT;

-- A task never overlaps itself.
CREATE UNIQUE INDEX one_open_run ON runs (task) WHERE status IN ('queued', 'running');
CREATE INDEX runs_by_status ON runs (status, id);

-- Tracker items that an agent holds.
CREATE TABLE claims (
    scope TEXT NOT NULL,
    item TEXT NOT NULL,
    run INTEGER NOT NULL,
    branch TEXT NOT NULL,
    worktree TEXT NOT NULL,
    claimed_at INTEGER NOT NULL,
    -- How its agent ended; NULL while that is not known.
    outcome TEXT,
    PRIMARY KEY (scope, item)
) STRICT;

CREATE TABLE chats (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- The agent's folder.
    folder TEXT NOT NULL,
    used_at INTEGER NOT NULL,
    -- What it runs on, and its last turn, as JSON.
    record TEXT,
    -- Set while a process holds the chat.
    token TEXT,
    is_warm INTEGER NOT NULL DEFAULT 0
) STRICT;
