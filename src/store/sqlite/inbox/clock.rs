//! The time of the inboxes, which does not go back when the machine's does.

use rusqlite::{Connection, Result};

use crate::store::sqlite::sql::Statements;

/// How far the noted time may lag, and so the largest step back that a busy store does not notice.
const NOTED_EVERY_MS: i64 = 1_000;

pub(super) struct Clock {
    pub(super) now: i64,
    latest: i64,
    /// Set if the machine's clock has gone back: how far this one is ahead of it from now on.
    new_lead: Option<i64>,
}

impl Clock {
    /// Writes nothing.
    pub(super) fn read(db: &Connection, machine: i64) -> Result<Self> {
        let row = db.rows("SELECT latest, ahead FROM clock", [])?.pop();
        let (latest, ahead): (i64, i64) = row.unwrap_or_default();
        let now = machine.saturating_add(ahead);
        Ok(Self {
            now: now.max(latest),
            latest,
            new_lead: (now < latest).then(|| latest.saturating_sub(machine)),
        })
    }

    /// The time, for a request that writes.
    pub(super) fn tick(db: &Connection, machine: i64) -> Result<i64> {
        let clock = Self::read(db, machine)?;
        clock.save(db, true).map(|()| clock.now)
    }

    /// Notes a step back, and if the store `is_busy` the time too. An idle store writes nothing.
    pub(super) fn save(&self, db: &Connection, is_busy: bool) -> Result<()> {
        let is_stale = self.now.saturating_sub(self.latest) >= NOTED_EVERY_MS;
        if self.new_lead.is_some() || (is_busy && is_stale) {
            let sql = "UPDATE clock SET latest = ?1, ahead = coalesce(?2, ahead)";
            db.change(sql, (self.now, self.new_lead))?;
        }
        Ok(())
    }
}
