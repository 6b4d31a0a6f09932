-- Who has the claim.
ALTER TABLE dedupe ADD holder INTEGER;

CREATE TABLE records (
    namespace TEXT NOT NULL,
    key TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (namespace, key)
);
CREATE INDEX records_by_expiry ON records (expires_at);

-- What cannot be done within a migration. Each row goes when its work is done.
CREATE TABLE chores (name TEXT PRIMARY KEY) WITHOUT ROWID;
INSERT INTO chores VALUES ('rebuild');

-- One row, on a page of its own. It tells this file from another, and from an earlier copy of itself.
CREATE TABLE stamp (id INTEGER NOT NULL, round INTEGER NOT NULL);
INSERT INTO stamp VALUES (random(), 0);
