//! Finds which file of `src/` uses which, from the text of the code.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

/// A module's path from the crate's root, or the path of an item as it is written.
pub type Name = Vec<String>;

struct Import {
    path: Name,
    is_reexport: bool,
}

#[derive(Default)]
struct Module {
    /// By the name that each brings into scope.
    imports: Vec<(String, Import)>,
    /// The paths in its code.
    paths: BTreeSet<Name>,
    /// The macros that it defines. An exported one has its path at the crate's root.
    macros: Vec<String>,
}

pub struct Crate(BTreeMap<Name, Module>);

impl Crate {
    pub fn read(folder: &Path) -> Self {
        let mut modules = BTreeMap::new();
        read_folder(folder, &Name::new(), &mut modules);
        Self(modules)
    }

    pub fn modules(&self) -> impl Iterator<Item = &Name> {
        self.0.keys()
    }

    /// The other modules that define what `module` uses. A name that it only re-exports is not used.
    pub fn used_by(&self, module: &Name) -> BTreeSet<Name> {
        let Module { imports, paths, .. } = &self.0[module];
        let private = imports.iter().filter(|(_, import)| !import.is_reexport);
        let paths = private.map(|(_, import)| &import.path).chain(paths);
        self.definers(module, paths)
    }

    /// The other modules that define what `module` uses or re-exports.
    pub fn named_by(&self, module: &Name) -> BTreeSet<Name> {
        let Module { imports, paths, .. } = &self.0[module];
        let imports = imports.iter().map(|(_, import)| &import.path);
        self.definers(module, imports.chain(paths))
    }

    fn definers<'a>(&self, module: &Name, paths: impl Iterator<Item = &'a Name>) -> BTreeSet<Name> {
        let definers = paths.filter_map(|path| self.resolve(module, path));
        definers.filter(|definer| definer != module).collect()
    }

    /// The path of the module from which `module` re-exports `name` by a `*`.
    fn glob_with(&self, module: &Name, name: &String) -> Option<&[String]> {
        let globs = self.0[module]
            .imports
            .iter()
            .filter(|(name, import)| name == "*" && import.is_reexport);
        let mut paths = globs.map(|(_, import)| &import.path[..import.path.len() - 1]);
        paths.find(|path| {
            self.resolve(module, path).is_some_and(|source| {
                let child = [&source[..], std::slice::from_ref(name)].concat();
                let mut imports = self.0[&source].imports.iter();
                self.0.contains_key(&child) || imports.any(|(imported, _)| imported == name)
            })
        })
    }

    /// The module that defines `path`, or `None` if another crate does.
    fn resolve(&self, from: &Name, path: &[String]) -> Option<Name> {
        if let [root, name] = path
            && root == "crate"
            && let Some((definer, _)) = self.0.iter().find(|(_, own)| own.macros.contains(name))
        {
            return Some(definer.clone());
        }
        let mut module = from.clone();
        for (position, segment) in path.iter().enumerate() {
            let child = [&module[..], std::slice::from_ref(segment)].concat();
            let rest = &path[position + 1..];
            let mut imports = self.0[&module].imports.iter();
            match &segment[..] {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                // A lone word in the code is a variable, whatever the modules are called.
                _ if self.0.contains_key(&child) && path.len() > 1 => module = child,
                _ => match imports.find(|(name, _)| name == segment) {
                    Some((_, import)) if import.path[0] != *segment => {
                        return self.resolve(&module, &[&import.path, rest].concat());
                    }
                    _ => match self.glob_with(&module, segment) {
                        Some(glob) => {
                            return self.resolve(&module, &[glob, &path[position..]].concat());
                        }
                        None => return (position > 0).then_some(module),
                    },
                },
            }
        }
        Some(module).filter(|_| path.len() > 1)
    }
}

fn read_folder(folder: &Path, module: &Name, modules: &mut BTreeMap<Name, Module>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let child = [&module[..], &[stem.to_owned()]].concat();
        // The program is a crate of its own.
        if path.is_dir() && child != ["bin"] {
            read_folder(&path, &child, modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let name = if matches!(stem, "mod" | "lib") {
                module.clone()
            } else {
                child
            };
            modules.insert(name, parse(&fs::read_to_string(&path).unwrap()));
        }
    }
}

fn parse(source: &str) -> Module {
    let mut module = Module::default();
    let lines = source.lines().take_while(|line| *line != "#[cfg(test)]");
    let mut lines = lines.map(str::trim).filter(|line| !line.starts_with("//"));
    while let Some(line) = lines.next() {
        if let Some(rest) = line.strip_prefix("macro_rules! ") {
            module.macros.push(rest.trim_end_matches([' ', '{']).into());
        }
        match line.split_once("use ") {
            Some((visibility, start)) if is_visibility(visibility.trim()) => {
                let mut tree = start.to_owned();
                while !tree.ends_with(';') {
                    tree += lines.next().unwrap();
                }
                for (name, path) in flatten(&tree) {
                    let is_reexport = !visibility.is_empty();
                    module.imports.push((name, Import { path, is_reexport }));
                }
            }
            _ => module.paths.extend(paths_in(line)),
        }
    }
    module
}

fn is_visibility(words: &str) -> bool {
    words.is_empty() || words == "pub" || (words.starts_with("pub(") && words.ends_with(')'))
}

/// The names and paths of a tree such as `a::{b, c::{self, D as E}};`.
fn flatten(tree: &str) -> Vec<(String, Name)> {
    let (mut found, mut prefixes) = (Vec::new(), vec![Name::new()]);
    for part in tree.split_inclusive(['{', '}', ',', ';']) {
        let (text, end) = part.split_at(part.len() - 1);
        let (text, alias) = text.split_once(" as ").unwrap_or((text, ""));
        let segments = text
            .trim()
            .split("::")
            .filter(|segment| !segment.is_empty());
        let mut path = prefixes.last().unwrap().clone();
        path.extend(segments.map(str::to_owned));
        if end == "{" {
            prefixes.push(path);
            continue;
        }
        if !text.trim().is_empty() {
            let name = path.iter().rfind(|segment| *segment != "self").unwrap();
            found.push((if alias.is_empty() { name } else { alias }.to_owned(), path));
        }
        if end == "}" {
            prefixes.pop();
        }
    }
    found
}

fn paths_in(line: &str) -> impl Iterator<Item = Name> {
    // A `pub(in a::b)` names a module without using it.
    let line = match line.strip_prefix("pub(in ") {
        Some(rest) => rest.split_once(')').unwrap().1,
        None => line,
    };
    let outside_strings = line.split('"').step_by(2);
    let is_gap = |c: char| !(c.is_alphanumeric() || c == '_' || c == ':');
    let words = outside_strings.flat_map(move |code| code.split(is_gap));
    let paths = words.map(|word| {
        word.trim_matches(':')
            .split("::")
            .map(str::to_owned)
            .collect()
    });
    // A lone word in lower case is more often a variable than a function that the file re-exports.
    paths.filter(|path: &Name| path.len() > 1 || path[0].starts_with(char::is_uppercase))
}
