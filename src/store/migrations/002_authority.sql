-- Whether a yes also grants the never-ask level that the task's file asks for.
ALTER TABLE decisions ADD COLUMN is_full INTEGER NOT NULL DEFAULT 0;

-- Whose each live run token is.
CREATE TABLE identities (
    token TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    -- The run or chat, in words.
    place TEXT NOT NULL,
    -- The agent's own folder.
    folder TEXT NOT NULL
) STRICT;

-- Single actions that wait for the person, or that they have answered.
CREATE TABLE petitions (
    digest TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    folder TEXT NOT NULL,
    summary TEXT NOT NULL,
    content TEXT NOT NULL,
    verdict TEXT,
    changed_at INTEGER NOT NULL,
    -- The process that it is void without, if there is one.
    pid INTEGER
) STRICT;

CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    kind TEXT NOT NULL,
    actor TEXT NOT NULL,
    agent TEXT,
    place TEXT,
    subject TEXT NOT NULL,
    detail TEXT NOT NULL,
    -- For a change of settings, of the files as it left them.
    digest TEXT
) STRICT;
CREATE INDEX audit_of_settings ON audit (id) WHERE digest IS NOT NULL;
CREATE TRIGGER audit_is_not_changed BEFORE UPDATE ON audit BEGIN SELECT raise(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_is_not_cut BEFORE DELETE ON audit BEGIN SELECT raise(ABORT, 'the audit log is append-only'); END;
