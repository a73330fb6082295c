-- What is remembered of each adapter's connection.
CREATE TABLE relay_links (
    adapter TEXT PRIMARY KEY,
    -- Where to go on reading, in the service's own terms.
    cursor TEXT,
    -- Until when the service has asked for no more messages.
    quiet_until INTEGER,
    is_down INTEGER NOT NULL DEFAULT 0,
    fault TEXT,
    fault_at INTEGER
) STRICT;

-- What has arrived. A row stays without its content, so that a repeat is known.
CREATE TABLE relay_inbox (
    id INTEGER PRIMARY KEY,
    adapter TEXT NOT NULL,
    mark TEXT NOT NULL,
    at INTEGER NOT NULL,
    content TEXT,
    UNIQUE (adapter, mark)
) STRICT;

CREATE INDEX relay_unread ON relay_inbox (id) WHERE content IS NOT NULL;

CREATE TABLE relay_outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    adapter TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT,
    text TEXT NOT NULL,
    -- A JSON list.
    buttons TEXT,
    -- The row whose message this one takes the place of.
    replaces INTEGER,
    -- The agent that sent it of its own accord.
    author TEXT,
    hops INTEGER NOT NULL,
    status TEXT NOT NULL DEFAULT 'queued',
    -- It asks what has been answered since.
    is_moot INTEGER NOT NULL DEFAULT 0,
    attempts INTEGER NOT NULL DEFAULT 0,
    fault TEXT,
    created_at INTEGER NOT NULL,
    not_before INTEGER NOT NULL,
    sent_at INTEGER,
    -- What the service calls the chat and the message.
    remote_chat TEXT,
    remote_id TEXT
) STRICT;

CREATE INDEX relay_outbox_by_status ON relay_outbox (status, adapter, chat);
CREATE INDEX relay_outbox_by_sending ON relay_outbox (adapter, chat, sent_at);

-- Those who have answered for the person, or were turned away.
CREATE TABLE relay_people (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    adapter TEXT NOT NULL,
    user TEXT NOT NULL,
    name TEXT NOT NULL,
    chat TEXT NOT NULL,
    at INTEGER NOT NULL,
    turned_away TEXT,
    UNIQUE (adapter, user)
) STRICT;

-- Since when each thing has been blocked on the person.
CREATE TABLE relay_waits (need TEXT PRIMARY KEY, since INTEGER NOT NULL) STRICT;

-- Each chat that one of those was put to.
CREATE TABLE relay_asks (
    -- What its buttons carry.
    token TEXT PRIMARY KEY,
    need TEXT NOT NULL,
    adapter TEXT NOT NULL,
    chat TEXT NOT NULL,
    title TEXT NOT NULL,
    -- What an answer covers, and which answers it takes, as JSON.
    offer TEXT NOT NULL,
    message INTEGER NOT NULL,
    at INTEGER NOT NULL,
    closed_at INTEGER
) STRICT;

-- The runs whose results have been passed on. Run 0 holds when that began.
CREATE TABLE relay_results (run INTEGER PRIMARY KEY, at INTEGER NOT NULL) STRICT;
