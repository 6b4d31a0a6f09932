use rusqlite::{Connection, TransactionBehavior};

use super::sql::{Statements, digest, plain};
use crate::message::Error;

/// "TRpl", which tells our files from other programs'.
const APPLICATION_ID: i64 = 0x5452_706C;

/// Each step leads to the next version. A released step never changes.
pub(super) const MIGRATIONS: &[&str] = &[
    include_str!("v1.sql"),
    concat!(
        include_str!("v2.sql"),
        include_str!("v2_inbox.sql"),
        include_str!("v2_sessions.sql")
    ),
];

/// The tables whose rows have an `expires_at`, and the key of each. The roster drops its own,
/// since an outage must not end a term.
const EXPIRING: &[(&str, &str)] = &[
    ("records", "rowid"),
    ("seen", "inbox, key"),
    ("dedupe", "key"),
    ("sessions", "rowid"),
    ("dead_letters", "id"),
];
/// Keeps one round of pruning from holding up the writes behind it.
const PRUNED_AT_ONCE: usize = 1_000;

/// The version of a file that we may use.
pub(super) fn version(connection: &Connection, newest: usize) -> Result<usize, Error> {
    let query = "SELECT *, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    let (application, version, objects): (i64, i64, i64) = connection
        .query_row(query, [], |row| row.try_into())
        .map_err(plain)?;
    if (application, version, objects) == (0, 0, 0) {
        return Ok(0);
    }
    if application != APPLICATION_ID {
        return Err(Error::new("it is another program's database"));
    }
    let known = usize::try_from(version)
        .ok()
        .filter(|known| *known <= newest);
    known.ok_or_else(|| {
        Error::new(format!(
            "a newer release wrote it: its schema is version {version}, and this release knows up to {newest}"
        ))
    })
}

/// The first table, column or index that `steps` make and the file lacks.
pub(super) fn first_missing(file: &Connection, steps: &[&str]) -> rusqlite::Result<Option<String>> {
    let whole = Connection::open_in_memory()?;
    whole.execute_batch(&steps.concat())?;
    let parts = "SELECT type || ' ' || name FROM sqlite_schema UNION ALL
                 SELECT 'column ' || tables.name || '.' || columns.name
                 FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns
                 WHERE tables.type = 'table'";
    let present = file.rows::<(String,)>(parts, [])?;
    let mut expected = whole.rows(parts, [])?.into_iter();
    Ok(expected
        .find(|part| !present.contains(part))
        .map(|(part,)| part))
}

/// Takes all the steps that are left, or none.
pub(super) fn migrate(connection: &mut Connection, steps: &[&str]) -> Result<(), Error> {
    if version(connection, steps.len())? == steps.len() {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate);
    let transaction = transaction.map_err(plain)?;
    // Again, since another process may have got there first.
    let found = version(&transaction, steps.len())?;
    for step in &steps[found..] {
        transaction.execute_batch(step).map_err(plain)?;
    }
    if found == 1 {
        digest_keys(&transaction).map_err(plain)?;
    }
    let stamp = format!(
        "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {};",
        steps.len()
    );
    transaction.execute_batch(&stamp).map_err(plain)?;
    transaction.commit().map_err(plain)
}

/// Version 1 kept the keys of messages as they are, and SQL has no digest.
fn digest_keys(connection: &Connection) -> rusqlite::Result<()> {
    let keys = connection.rows::<(String, Vec<u8>, i64)>("DELETE FROM seen RETURNING *", [])?;
    for (inbox, key, expires_at) in keys {
        let sql = "REPLACE INTO seen VALUES (?1, ?2, ?3)";
        connection.change(sql, (inbox, digest(&key), expires_at))?;
    }
    Ok(())
}

/// Deletes some of the rows that have expired, and says whether more are left.
pub(super) fn prune(connection: &Connection, now: i64) -> rusqlite::Result<bool> {
    let mut has_more = false;
    for (table, key) in EXPIRING {
        let mut delete = connection.prepare_cached(&delete_one_expired(table, key))?;
        let mut pruned = 0;
        while pruned < PRUNED_AT_ONCE && delete.execute([now])? > 0 {
            pruned += 1;
        }
        has_more |= pruned == PRUNED_AT_ONCE;
    }
    Ok(has_more)
}

/// With `IN` for many rows, SQLite searches by only the first column of a key, and scans the rest.
fn delete_one_expired(table: &str, key: &str) -> String {
    let expired = format!("SELECT {key} FROM {table} WHERE expires_at <= ?1 LIMIT 1");
    format!("DELETE FROM {table} WHERE ({key}) = ({expired})")
}

/// Ends what processes that are gone have left claimed, so that nothing waits for it to expire.
pub(super) fn forget_processes(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch(
        "BEGIN IMMEDIATE;
         UPDATE chats SET due_at = 0, holder = NULL, token = NULL, news = 0 WHERE token NOT NULL;
         DELETE FROM dedupe WHERE committed = 0;
         DELETE FROM roster;
         COMMIT;",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at_version_1() -> Connection {
        let mut connection = Connection::open_in_memory().unwrap();
        migrate(&mut connection, &MIGRATIONS[..1]).unwrap();
        connection
            .execute("INSERT INTO inboxes VALUES ('bot', 3)", [])
            .unwrap();
        connection
    }

    #[test]
    fn only_the_steps_that_are_left_are_taken_and_rows_survive_them() {
        let mut connection = at_version_1();
        let steps = [MIGRATIONS[0], "ALTER TABLE inboxes ADD colour DEFAULT 4"];
        for _ in 0..2 {
            migrate(&mut connection, &steps).unwrap();
        }
        assert_eq!(version(&connection, 2).unwrap(), 2);
        let sum =
            connection.query_row("SELECT entries + colour FROM inboxes", [], |row| row.get(0));
        assert_eq!(sum, Ok(7));
    }

    #[test]
    fn pruning_costs_what_it_removes() {
        let steps_among = |kept: u32| {
            let mut db = Connection::open_in_memory().unwrap();
            migrate(&mut db, MIGRATIONS).unwrap();
            let fill = "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n LIMIT ?1)
                        INSERT INTO seen SELECT 'bot', randomblob(16), iif(i <= 2500, 1, 9) FROM n";
            db.execute(fill, [2_500 + kept]).unwrap();
            while prune(&db, 5).unwrap() {}
            assert_eq!(db.value("SELECT count(*) FROM seen", []), Ok(Some(kept)));
            let delete = db.prepare_cached(&delete_one_expired("seen", "inbox, key"));
            let steps = rusqlite::StatementStatus::VmStep;
            delete.unwrap().get_status(steps)
        };
        let (few, many) = (steps_among(10), steps_among(50_000));
        assert!(few > 2_500 && many < few + few / 10, "{few}, {many}");
    }

    #[test]
    fn a_step_that_fails_undoes_those_before_it() {
        let mut connection = at_version_1();
        let steps = [MIGRATIONS[0], "DELETE FROM inboxes", "NOT SQL"];
        assert!(migrate(&mut connection, &steps).is_err());
        assert_eq!(version(&connection, 3).unwrap(), 1);
        let kept = connection.query_row("SELECT entries FROM inboxes", [], |row| row.get(0));
        assert_eq!(kept, Ok(3));
    }
}
