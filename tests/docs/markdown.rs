//! Reads the pages.

use std::{
    fs,
    path::{Path, PathBuf},
};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn read(path: impl AsRef<Path>) -> String {
    let path = root().join(path);
    let text = fs::read_to_string(&path).unwrap_or_else(|it| panic!("{}: {it}", path.display()));
    text.replace("\r\n", "\n")
}

/// The files under `folder` whose names end in `.extension`.
pub fn files(folder: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(root().join(folder)).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(files(path, extension));
        } else if path.extension().is_some_and(|it| it == extension) {
            found.push(path);
        }
    }
    found
}

pub fn pages() -> Vec<PathBuf> {
    let mut pages = files("docs", "md");
    pages.extend(["README.md", "CHANGELOG.md"].map(|name| root().join(name)));
    pages
}

/// The lines outside fences.
pub fn prose(page: &str) -> impl Iterator<Item = &str> {
    let mut in_fence = false;
    page.lines().filter(move |line| {
        let is_fence = line.trim_start().starts_with("```");
        in_fence ^= is_fence;
        !in_fence && !is_fence
    })
}

pub fn heading(line: &str) -> Option<&str> {
    line.strip_prefix('#')?
        .trim_start_matches('#')
        .strip_prefix(' ')
}

pub fn code_spans(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

/// The rows of the tables whose first column is `title`, each with the heading above it.
pub fn rows<'a>(page: &'a str, title: &str) -> Vec<(&'a str, Vec<&'a str>)> {
    let (mut rows, mut above, mut is_wanted) = (Vec::new(), "", false);
    for line in prose(page) {
        above = heading(line).unwrap_or(above);
        let Some(inner) = line.strip_prefix('|').and_then(|it| it.strip_suffix('|')) else {
            is_wanted = false;
            continue;
        };
        let cells: Vec<_> = inner.split('|').map(str::trim).collect();
        if is_wanted && cells[0] != "---" {
            rows.push((above, cells));
        } else {
            is_wanted |= cells[0] == title;
        }
    }
    rows
}

/// Each key of the config page, with its section before it, and its default as written.
pub fn config_keys() -> Vec<(String, String)> {
    let mut keys = Vec::new();
    for (heading, cells) in rows(&read("docs/config.md"), "Key") {
        let section = heading.trim_matches(['`', '[', ']']);
        keys.extend(code_spans(cells[0]).map(|key| (format!("{section}.{key}"), cells[1].into())));
    }
    keys
}

#[track_caller]
pub fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}
