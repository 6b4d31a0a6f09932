-- A row without a stamp is from version 1: its state is the whole session, until it is next saved.
-- In any other, the state is the head.
ALTER TABLE sessions ADD stamp INTEGER;

CREATE TABLE session_parts (
    session TEXT NOT NULL,
    name TEXT NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (session, name)
);

CREATE TRIGGER session_deleted AFTER DELETE ON sessions BEGIN
    DELETE FROM session_parts WHERE session = old.name;
END;
