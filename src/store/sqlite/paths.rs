//! The names and modes of the store's files.

use std::{
    fs::OpenOptions,
    path::{Path, PathBuf},
};

/// The database itself, its write-ahead log, and the log's index.
pub(super) const SUFFIXES: [&str; 3] = ["", "-wal", "-shm"];

pub(super) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(super) fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// For a file that someone else made, or restored from a backup.
#[cfg(unix)]
pub(super) fn keep_private(path: &Path) {
    use std::{fs, os::unix::fs::PermissionsExt};
    for file in SUFFIXES.map(|suffix| beside(path, suffix)) {
        if fs::metadata(&file).is_ok_and(|metadata| metadata.permissions().mode() & 0o077 != 0)
            && let Err(error) = fs::set_permissions(&file, fs::Permissions::from_mode(0o600))
        {
            tracing::warn!(file = %file.display(), %error, "others can read the store");
        }
    }
}

#[cfg(not(unix))]
pub(super) fn keep_private(_: &Path) {}
