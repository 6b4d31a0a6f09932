//! Copies a store that is in use.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use rusqlite::{Connection, OpenFlags};

use super::{
    paths::{beside, private},
    schema::{self, MIGRATIONS},
    sql::{connect, plain},
};
use crate::{message::Error, util::unique};

/// Copies the file at `from` over a connection of its own, which holds up no writer.
pub(super) fn back_up(from: &Path, to: &Path) -> Result<u64, Error> {
    copy(
        &connect(from, OpenFlags::SQLITE_OPEN_READ_ONLY).map_err(plain)?,
        to,
    )
}

/// Writes one snapshot to a new file, and gives its size. The name appears only when it is whole.
pub(super) fn copy(source: &Connection, to: &Path) -> Result<u64, Error> {
    let to = &std::path::absolute(to).map_err(Error::new)?;
    if to.symlink_metadata().is_ok() {
        return Err(Error::new("it exists already"));
    }
    if beside(to, "-wal").exists() {
        return Err(Error::new(
            "a -wal file of that name exists, and would damage the copy",
        ));
    }
    let partial = beside(to, &format!(".partial-{:x}", unique()));
    let file = private().create_new(true).open(&partial);
    let file = file.map_err(Error::new)?;
    let copied = fill(source, &partial).and_then(|()| {
        let size = file.sync_all().and_then(|()| file.metadata());
        let size = size.and_then(|size| publish(&partial, to).map(|()| size.len()));
        size.map_err(Error::new)
    });
    // It is gone already if it was renamed.
    let _ = fs::remove_file(&partial);
    copied
}

fn fill(source: &Connection, empty: &Path) -> Result<(), Error> {
    let version = schema::version(source, MIGRATIONS.len())?;
    if version == 0 {
        return Err(Error::new("the store is empty"));
    }
    let name = empty.to_str().ok_or("its name is not UTF-8");
    // SQLite's backup API starts over at every write, so it may never end.
    let copied = source.execute("VACUUM INTO ?1", [name.map_err(Error::new)?]);
    copied.map_err(plain)?;
    if version > 1 {
        // A process that still serves the original can then tell the two apart.
        let restamp = "PRAGMA journal_mode = OFF; UPDATE stamp SET id = random()";
        let copy = connect(empty, OpenFlags::SQLITE_OPEN_READ_WRITE);
        copy.and_then(|copy| copy.execute_batch(restamp))
            .map_err(plain)?;
    }
    Ok(())
}

fn publish(partial: &Path, to: &Path) -> io::Result<()> {
    // Unlike a rename, a link never replaces a file. But not every file system has links.
    match fs::hard_link(partial, to) {
        Err(_) if to.symlink_metadata().is_err() => fs::rename(partial, to)?,
        linked => linked?,
    }
    // Not every system can flush a folder.
    let _ = to.parent().map(|folder| File::open(folder)?.sync_all());
    Ok(())
}
