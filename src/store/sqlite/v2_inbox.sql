
-- Whose share of the inbox the entry takes.
ALTER TABLE entries ADD sender TEXT;
CREATE INDEX entries_by_sender ON entries (inbox, sender) WHERE sender NOT NULL;

-- The parts that follow entries.progress. They are kept apart, since a change to an entry's row
-- writes its message again.
CREATE TABLE progress (
    entry INTEGER NOT NULL,
    number INTEGER NOT NULL,
    part BLOB NOT NULL,
    PRIMARY KEY (entry, number)
) WITHOUT ROWID;
CREATE TRIGGER progress_goes_with_its_entry AFTER DELETE ON entries
BEGIN DELETE FROM progress WHERE entry = old.id; END;

-- One term for all of a holder's chats, whose due_at is then the largest integer.
CREATE TABLE holders (
    inbox TEXT NOT NULL,
    holder INTEGER NOT NULL,
    term INTEGER NOT NULL,
    remaining INTEGER NOT NULL,
    checked_at INTEGER NOT NULL,
    PRIMARY KEY (inbox, holder)
) WITHOUT ROWID;
CREATE INDEX chats_by_holder ON chats (inbox, holder) WHERE holder NOT NULL;

-- The time of entries, chats and holders is the machine's plus `ahead`, and never before `latest`.
CREATE TABLE clock (latest INTEGER NOT NULL, ahead INTEGER NOT NULL);
INSERT INTO clock VALUES (0, 0);

CREATE INDEX dead_letters_by_chat ON dead_letters (chat);
