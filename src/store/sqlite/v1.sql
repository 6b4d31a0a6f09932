-- Times are milliseconds since 1970.

-- Counted here, so that checking the capacity reads one row.
CREATE TABLE inboxes (
    name TEXT PRIMARY KEY,
    entries INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    inbox TEXT NOT NULL,
    chat TEXT NOT NULL,
    stored_at INTEGER NOT NULL,
    message BLOB NOT NULL,
    progress BLOB NOT NULL
);
CREATE INDEX entries_by_chat ON entries (inbox, chat, id);

-- With a token, due_at is the end of the lease.
CREATE TABLE chats (
    inbox TEXT NOT NULL,
    chat TEXT NOT NULL,
    due_at INTEGER NOT NULL,
    holder INTEGER,
    token INTEGER,
    news INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (inbox, chat)
) WITHOUT ROWID;
CREATE INDEX chats_by_due ON chats (inbox, due_at);
CREATE INDEX chats_with_news ON chats (inbox, holder) WHERE news = 1;

CREATE TABLE seen (
    inbox TEXT NOT NULL,
    key BLOB NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (inbox, key)
) WITHOUT ROWID;
CREATE INDEX seen_by_expiry ON seen (expires_at);

CREATE TABLE dead_letters (
    id INTEGER PRIMARY KEY,
    inbox TEXT NOT NULL,
    chat TEXT NOT NULL,
    buried_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    reason TEXT NOT NULL,
    message BLOB NOT NULL,
    progress BLOB NOT NULL
);
CREATE INDEX dead_letters_by_expiry ON dead_letters (expires_at);

CREATE TABLE dedupe (
    key BLOB PRIMARY KEY,
    committed INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX dedupe_by_expiry ON dedupe (expires_at);

CREATE TABLE sessions (
    name TEXT PRIMARY KEY,
    revision INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    state BLOB NOT NULL
);
CREATE INDEX sessions_by_expiry ON sessions (expires_at);

CREATE TABLE health (
    key TEXT PRIMARY KEY,
    version INTEGER NOT NULL,
    record BLOB NOT NULL
);

-- The rowid is the order of joining.
CREATE TABLE roster (
    name TEXT NOT NULL,
    member INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    UNIQUE (name, member)
);
