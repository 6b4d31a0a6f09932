//! The import rules of `docs/architecture.md`.

mod imports;

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    path::Path,
};

use imports::{Crate, Name};

/// What every part of the crate may import.
const SHARED: [&str; 6] = ["message", "turn", "state", "text", "web", "util"];

fn may_import(module: &[String], other: &[String]) -> bool {
    let [area, other_area] = [module, other].map(|name| name.first().map_or("", String::as_str));
    match area {
        _ if area.is_empty() || SHARED.contains(&other_area) => true,
        "layer" => other_area == area && (module.len() == 1 || module.get(1) == other.get(1)),
        _ if SHARED.contains(&area) => false,
        _ => area == other_area || !["gateway", "testing"].contains(&other_area),
    }
}

fn forbidden_imports(source: &Crate) -> Vec<String> {
    let mut found = Vec::new();
    for module in source.modules() {
        for other in source.named_by(module) {
            if !may_import(module, &other) {
                found.push(format!("{} imports {}", module.join("/"), other.join("/")));
            }
        }
    }
    found
}

/// For each file that is in a circle, a shortest one, each circle once.
fn circles(source: &Crate) -> Vec<String> {
    let graph: BTreeMap<_, _> = source
        .modules()
        .map(|name| (name, source.used_by(name)))
        .collect();
    let mut found = Vec::new();
    for &start in graph.keys() {
        let mut came_from = BTreeMap::<&Name, &Name>::new();
        let mut queue = VecDeque::from([start]);
        while let Some(module) = queue.pop_front() {
            for next in &graph[module] {
                if !came_from.contains_key(next) {
                    came_from.insert(next, module);
                    queue.push_back(next);
                }
            }
        }
        if came_from.contains_key(start) {
            let mut circle = vec![came_from[start]];
            while circle[0] != start {
                circle.insert(0, came_from[circle[0]]);
            }
            let first = (0..circle.len())
                .min_by_key(|&index| circle[index])
                .unwrap();
            circle.rotate_left(first);
            let names: Vec<_> = circle.iter().map(|name| name.join("/")).collect();
            found.push(names.join(" -> "));
        }
    }
    found.sort();
    found.dedup();
    found
}

#[test]
fn each_part_imports_only_what_it_may() {
    let found = forbidden_imports(&Crate::read(Path::new("src")));
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let found = circles(&Crate::read(Path::new("src")));
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

#[test]
fn a_breach_is_found_through_reexports_macros_and_inline_paths() {
    let folder = tempfile::tempdir().unwrap();
    for (file, code) in [
        ("lib.rs", "pub use self::layer::{*, b::{self, B as Bee}};"),
        ("layer/mod.rs", "pub mod a;\npub mod b;"),
        ("layer/a/mod.rs", "pub use self::{x::X, y::Y};"),
        ("layer/a/x.rs", "use super::{\n    Y,\n};\n// crate::b::B"),
        ("layer/a/y.rs", "pub struct Y(crate::a::X, crate::Bee);"),
        (
            "layer/b.rs",
            "use std::fmt;\npub struct B;\nmacro_rules! m {",
        ),
        ("layer/c.rs", "use crate::m;"),
    ] {
        let path = folder.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, code).unwrap();
    }
    let source = Crate::read(folder.path());
    assert_eq!(
        forbidden_imports(&source),
        ["layer/a/y imports layer/b", "layer/c imports layer/b"]
    );
    assert_eq!(circles(&source), ["layer/a/x -> layer/a/y"]);
}
