-- The one account. Its password is an Argon2 hash in PHC form.
CREATE TABLE owner (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    email TEXT NOT NULL,
    password TEXT NOT NULL
) STRICT;

-- Of a cookie, as of an API key, only the SHA-256 is kept.
CREATE TABLE sign_ins (
    digest TEXT PRIMARY KEY,
    used_at INTEGER NOT NULL
) STRICT;

-- Tries that have not been followed by a success, by where they came from.
CREATE TABLE sign_in_tries (
    source TEXT PRIMARY KEY,
    count INTEGER NOT NULL,
    last_at INTEGER NOT NULL
) STRICT;

CREATE TABLE api_keys (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    digest TEXT NOT NULL UNIQUE,
    created_at INTEGER NOT NULL
) STRICT;

CREATE TABLE standing_permissions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- Of the agent and its action.
    digest TEXT NOT NULL UNIQUE,
    agent TEXT NOT NULL,
    action TEXT NOT NULL,
    granted_at INTEGER NOT NULL,
    ends_at INTEGER NOT NULL,
    -- Tells the config.json that was last seen with both switches on from any later one.
    settings TEXT NOT NULL
) STRICT;

-- The agent that asks, if it has a name.
ALTER TABLE petitions ADD COLUMN agent TEXT;

-- The key that our pushes are signed with, in PKCS #8.
CREATE TABLE push_key (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    pkcs8 BLOB NOT NULL
) STRICT;

-- Browsers that get pushes.
CREATE TABLE devices (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    endpoint TEXT NOT NULL UNIQUE,
    public_key TEXT NOT NULL,
    auth TEXT NOT NULL,
    added_at INTEGER NOT NULL,
    -- Why the last push failed.
    fault TEXT
) STRICT;

-- What is blocked on the person, and whether their devices have been told.
CREATE TABLE escalations (
    need TEXT PRIMARY KEY,
    since INTEGER NOT NULL,
    is_sent INTEGER NOT NULL DEFAULT 0
) STRICT;

-- Trackers' webhook deliveries that were taken, by their id and by the digest of their body.
CREATE TABLE deliveries (
    scope TEXT NOT NULL,
    mark TEXT NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (scope, mark)
) STRICT;

CREATE INDEX deliveries_by_age ON deliveries (at);

CREATE INDEX runs_by_cost ON runs (finished_at, details ->> 'costUsd') WHERE details ->> 'costUsd' IS NOT NULL;
