//! What the pages refer to exists.

use std::{collections::BTreeSet, path::Path};

use crate::markdown::{assert_none, code_spans, files, heading, pages, prose, read};

/// As GitHub makes them.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let mut anchor = heading.to_lowercase().replace(' ', "-");
        anchor.retain(|c| c.is_alphanumeric() || c == '-' || c == '_');
        anchor
    };
    prose(&read(page)).filter_map(heading).map(anchor).collect()
}

fn local_links(page: &Path) -> Vec<String> {
    let text = read(page);
    let outside_code: String = prose(&text)
        .flat_map(|line| line.split('`').step_by(2))
        .collect();
    (outside_code.split("](").skip(1))
        .filter_map(|rest| rest.split([')', ' ']).next())
        .filter(|target| !target.contains("://"))
        .map(str::to_owned)
        .collect()
}

#[test]
fn each_link_resolves_and_each_page_is_linked() {
    let (mut faults, mut linked) = (Vec::new(), BTreeSet::new());
    for page in pages() {
        for link in local_links(&page) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = match file {
                "" => Ok(page.clone()),
                file => page.with_file_name(file).canonicalize(),
            };
            match target {
                Ok(target)
                    if anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor) =>
                {
                    linked.extend((!file.is_empty()).then_some(target));
                }
                _ => faults.push(format!("{}: {link} leads nowhere", page.display())),
            }
        }
    }
    for page in files("docs", "md") {
        if !linked.contains(&page.canonicalize().unwrap()) {
            faults.push(format!("no page links to {}", page.display()));
        }
    }
    assert_none(&faults);
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
}

#[test]
fn each_builder_and_layer_that_a_page_names_is_in_the_source() {
    let source: String = files("src", "rs").iter().map(read).collect();
    let known: BTreeSet<_> = words(&source).collect();
    // These are other crates'.
    let foreign = ["with_http_service", "GlobalConcurrencyLimitLayer"];
    let is_checked = |word: &&str| {
        (word.starts_with("with_") || word.ends_with("Layer") || word.ends_with("Config"))
            && *word != "with_"
            && !foreign.contains(word)
    };
    let mut faults = Vec::new();
    for page in files("docs", "md") {
        let text = read(&page);
        let named = prose(&text)
            .flat_map(code_spans)
            .flat_map(words)
            .filter(is_checked);
        let unknown = named.filter(|word| !known.contains(word));
        faults.extend(unknown.map(|word| format!("{}: {word}", page.display())));
    }
    assert_none(&faults);
}
