//! Attaches the files that the person at the keyboard names. No layer ever opens a path.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use tower_reply::message::{Attachment, MediaKind, MediaSource};

/// It only bounds the memory. The limits in `[media]` are lower.
const LARGEST_FILE: u64 = 256 << 20;

pub const USAGE: &str = "/attach PATH [message] sends a file.";

/// The path and the message of an `/attach` line. The path may be quoted or escaped, as it is when a
/// file is dragged into a terminal.
pub fn parse(line: &str) -> Option<(PathBuf, &str)> {
    let rest = line.trim_start().strip_prefix("/attach")?;
    if rest.starts_with(|c: char| !c.is_whitespace()) {
        return None;
    }
    let mut rest = rest.trim_start().chars();
    let (mut path, mut quote) = (String::new(), None);
    while let Some(c) = rest.next() {
        match (c, quote) {
            ('\'' | '"', None) if path.is_empty() => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            ('\\', None) if !cfg!(windows) => path.extend(rest.next()),
            (_, None) if c.is_whitespace() => break,
            _ => path.push(c),
        }
    }
    let path = match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(path), Some(home)) => home.join(path),
        _ => path.into(),
    };
    Some((path, rest.as_str().trim()))
}

/// `MediaLayer` tells what kind of file it is.
pub async fn read(path: PathBuf) -> Result<Attachment, String> {
    if path.as_os_str().is_empty() {
        return Err(USAGE.into());
    }
    let reading = tokio::task::spawn_blocking(move || {
        let cannot = |error| format!("cannot attach {}: {error}", path.display());
        let data = MediaSource::Bytes(bytes_of(&path).map_err(cannot)?.into());
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Ok(Attachment::new(MediaKind::File, data).with_name(name))
    });
    reading.await.map_err(|error| error.to_string())?
}

fn bytes_of(path: &Path) -> io::Result<Vec<u8>> {
    // Before it is opened, since opening a pipe may wait for ever.
    let about = path.metadata()?;
    if !about.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    if about.len() > LARGEST_FILE {
        return Err(io::Error::other("it is larger than 256 MiB"));
    }
    let mut data = Vec::new();
    File::open(path)?
        .take(LARGEST_FILE)
        .read_to_end(&mut data)?;
    Ok(data)
}
