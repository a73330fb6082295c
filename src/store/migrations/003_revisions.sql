-- Projects that follow a ref.
CREATE TABLE follows (
    scope TEXT PRIMARY KEY,
    -- The ref, and whether signatures are required. The rest of the row holds only for that.
    terms TEXT NOT NULL,
    -- The last commit that passed.
    accepted TEXT,
    pinned TEXT,
    -- Whether the pinned commit has been on the ref, so that trust covers it.
    pin_is_on_ref INTEGER NOT NULL DEFAULT 0,
    -- Why the last fetch failed.
    fetch_fault TEXT
) STRICT;

ALTER TABLE scopes ADD COLUMN rejected TEXT;
ALTER TABLE runs ADD COLUMN revision TEXT;
-- For a run that commits started, those commits, a line each.
ALTER TABLE runs ADD COLUMN commits TEXT;

-- For each live `on: commit` task, the tip of every branch that it has dealt with, as JSON.
CREATE TABLE seen_tips (
    task INTEGER PRIMARY KEY REFERENCES tasks (id) ON DELETE CASCADE,
    tips TEXT NOT NULL
) STRICT;
