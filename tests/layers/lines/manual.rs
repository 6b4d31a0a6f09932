//! Holds `docs/lines.md` to the code. `UPDATE_DOCS=1` rewrites its table.
#![cfg(feature = "cli")]

use std::fs;

use super::*;

const PAGE: &str = "docs/lines.md";
const HEAD: &str = "| Key | Default | When it is said | Form |\n| --- | --- | --- | --- |\n";

fn row(line: &Line) -> String {
    let mut form = String::from(if line.is_markdown() {
        "Markdown"
    } else {
        "text"
    });
    form.extend(line.is_required().then_some(", not empty"));
    form.extend(
        line.max_chars()
            .map(|most| format!(", at most {most} characters")),
    );
    let default = line.default_text().replace('\n', "\\n").replace('|', "\\|");
    format!(
        "| `{}` | `` {default} `` | {} | {form} |\n",
        line.key(),
        line.about()
    )
}

#[test]
fn the_page_lists_every_key_with_its_default() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (prose, table) = page.split_once(HEAD).unwrap();
    let expected: String = built_in().iter().map(row).collect();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(PAGE, [prose, HEAD, &expected].concat()).unwrap();
    }
    let difference = table.lines().zip(expected.lines()).find(|(a, b)| a != b);
    assert!(
        table == expected,
        "run this with UPDATE_DOCS=1: {difference:?}"
    );
}

/// A line that is not in the list could not be set in a config.
#[test]
fn every_line_in_the_source_is_listed() {
    let (mut folders, mut declared) = (vec!["src".into()], Vec::new());
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir::<std::path::PathBuf>(folder).unwrap() {
            let path = entry.unwrap().path();
            if path.is_dir() {
                folders.push(path);
                continue;
            }
            let source = fs::read_to_string(path).unwrap_or_default();
            let code = source
                .lines()
                .filter(|it| !it.trim_start().starts_with("//"));
            let code: String = code.collect();
            for maker in [" Line::text(", " Line::markdown("] {
                let keys = code
                    .split(maker)
                    .skip(1)
                    .filter_map(|it| it.split('"').nth(1));
                declared.extend(keys.map(str::to_owned));
            }
        }
    }
    let mut listed: Vec<_> = built_in().iter().map(Line::key).collect();
    declared.sort();
    listed.sort_unstable();
    assert_eq!(declared, listed);
}
