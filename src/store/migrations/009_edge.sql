-- A key for an outside agent opens the A2A gateway and nothing else.
ALTER TABLE api_keys ADD COLUMN is_outsiders INTEGER NOT NULL DEFAULT 0;

-- When each occasional thing was last tried, such as a check-in, and why that failed.
CREATE TABLE attempts (
    name TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    fault TEXT
) STRICT;
