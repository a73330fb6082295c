-- What a chat is for, if it is not one that the person opened.
ALTER TABLE chats ADD COLUMN purpose TEXT;
CREATE UNIQUE INDEX chats_by_purpose ON chats (folder, purpose) WHERE purpose IS NOT NULL;

-- Turns that a message starts. Queued rows are the queue, and all rows are what limits count.
CREATE TABLE errands (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- The agent's folder.
    agent TEXT NOT NULL,
    cause TEXT NOT NULL,
    -- Which of the agent's conversations for that cause.
    place TEXT NOT NULL,
    input TEXT NOT NULL,
    chain INTEGER NOT NULL,
    depth INTEGER NOT NULL,
    status TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    not_before INTEGER NOT NULL,
    chat INTEGER,
    -- The agent's answer, or why there is none.
    result TEXT
) STRICT;

CREATE INDEX open_errands ON errands (status, not_before) WHERE status IN ('queued', 'running');
CREATE INDEX errands_by_age ON errands (cause, created_at, place);
CREATE INDEX errands_by_chain ON errands (cause, chain, agent);

CREATE TABLE room_posts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    room TEXT NOT NULL,
    kind TEXT NOT NULL,
    author TEXT NOT NULL,
    text TEXT NOT NULL,
    at INTEGER NOT NULL,
    -- A JSON list of names in the room's attachments folder.
    attachments TEXT
) STRICT;

CREATE INDEX room_posts_by_room ON room_posts (room, id);

-- Where each agent stands in each room.
CREATE TABLE room_seats (
    room TEXT NOT NULL,
    agent TEXT NOT NULL,
    -- The last post that it has been shown.
    read_up_to INTEGER NOT NULL DEFAULT 0,
    -- The post that its last turn ended with, which its conversation has already.
    answered_with INTEGER,
    -- Its last post, or the person's last mention of it.
    engaged_by INTEGER,
    PRIMARY KEY (room, agent)
) STRICT;

-- Why each chain went quiet, so that a room is told once.
CREATE TABLE room_silences (
    chain INTEGER NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (chain, reason)
) STRICT;

-- When the person was last here.
CREATE TABLE presence (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    seen_at INTEGER NOT NULL
) STRICT;
