CREATE INDEX chats_by_token ON chats (token) WHERE token IS NOT NULL;

-- What each connection's server offered when it was last asked.
CREATE TABLE connection_actions (
    label TEXT PRIMARY KEY,
    -- The digest of the server that was asked.
    server TEXT NOT NULL,
    -- A JSON list.
    actions TEXT,
    -- Why it gave no answer the last time.
    fault TEXT,
    needs_sign_in INTEGER NOT NULL DEFAULT 0,
    -- Why no notification comes.
    news_fault TEXT
) STRICT;

-- Each use of a connection.
CREATE TABLE connection_calls (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    label TEXT NOT NULL,
    app TEXT NOT NULL,
    -- The agent's folder, and its handle.
    folder TEXT NOT NULL,
    agent TEXT NOT NULL,
    chat INTEGER,
    action TEXT NOT NULL,
    state TEXT NOT NULL,
    -- Who cancelled it, or why it did not run.
    detail TEXT,
    at INTEGER NOT NULL,
    -- Only one that is held has these.
    input TEXT,
    runs_at INTEGER,
    is_news INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE INDEX connection_calls_by_label ON connection_calls (label, id);
CREATE INDEX connection_news ON connection_calls (id) WHERE is_news;

-- Agents' requests for access.
CREATE TABLE connection_requests (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    folder TEXT NOT NULL,
    agent TEXT NOT NULL,
    chat INTEGER,
    app TEXT NOT NULL,
    level TEXT NOT NULL,
    reason TEXT NOT NULL,
    wants_updates INTEGER NOT NULL,
    at INTEGER NOT NULL,
    -- What the agent is told.
    outcome TEXT,
    answered_at INTEGER,
    is_told INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE UNIQUE INDEX one_open_request ON connection_requests (folder, app) WHERE outcome IS NULL;

-- Access that one agent took from another.
CREATE TABLE connection_takings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    label TEXT NOT NULL,
    taker_folder TEXT NOT NULL,
    taker TEXT NOT NULL,
    folder TEXT NOT NULL,
    agent TEXT NOT NULL,
    reason TEXT NOT NULL,
    -- All that the file said of the agent, as JSON.
    before TEXT NOT NULL,
    after TEXT NOT NULL,
    at INTEGER NOT NULL,
    is_open INTEGER NOT NULL DEFAULT 1
) STRICT;

-- Connections that are switched off in one chat.
CREATE TABLE connection_switches (
    chat INTEGER NOT NULL,
    label TEXT NOT NULL,
    PRIMARY KEY (chat, label)
) STRICT;
