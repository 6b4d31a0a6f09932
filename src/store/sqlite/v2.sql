-- Who has the claim. Nobody renews one from version 1, so it lasts for one lease.
ALTER TABLE dedupe ADD holder INTEGER;
UPDATE dedupe SET expires_at = min(expires_at, (unixepoch() + 20) * 1000) WHERE committed = 0;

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
