//! Checks that each folder of a crate uses only those before it, by reading the crate's source.
//!
//! It follows paths through `super::` and re-exports to the module that defines what they name. It also finds
//! calls of the methods that a later folder adds to an earlier one's type. Unit tests may use anything.

use std::collections::HashSet;
use std::path::Path;

/// The files and folders within one module, from the lowest layer to the highest.
pub struct Layers<'a> {
    /// Its path from the crate's root, which is empty for the root itself.
    pub within: &'a [&'a str],
    /// Their names.
    pub order: &'a [&'a str],
}

/// Each use of a later layer in the crate whose `lib.rs` is in `source`, and each module that has no layer.
pub fn violations(source: &Path, layers: &[Layers]) -> Vec<String> {
    let mut modules = vec![];
    read_modules(&source.join("lib.rs"), source, vec![], &mut modules);
    let tree = ModuleTree { modules, layers };
    let mut found = Vec::from_iter(tree.unplaced_modules());
    found.extend(tree.modules.iter().flat_map(|module| tree.paths_to_later_layers(module)));
    found.extend(tree.modules.iter().flat_map(|module| tree.early_calls_of_methods(module)));
    found
}

type ModulePath = Vec<String>;

struct Module {
    path: ModulePath,
    /// Its text, without comments or tests.
    code: String,
    /// The names of the methods that it calls.
    calls: HashSet<String>,
}

fn read_modules(file: &Path, folder: &Path, path: ModulePath, modules: &mut Vec<Module>) {
    let text = std::fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    let mut code = String::new();
    let mut is_for_tests = false;
    for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
        let declared =
            line.split_once("mod ").filter(|(before, _)| before.is_empty() || before.starts_with("pub"));
        match declared.map(|(_, rest)| rest.strip_suffix(';')) {
            // A module of tests is the last thing in its file.
            Some(None) if is_for_tests => break,
            Some(Some(name)) if !is_for_tests => {
                let inner = folder.join(name);
                let file = Some(inner.join("mod.rs")).filter(|file| file.exists());
                let path = [&path[..], &[name.into()]].concat();
                read_modules(&file.unwrap_or(inner.with_extension("rs")), &inner, path, modules);
            }
            _ => code.extend([line, "\n"]),
        }
        is_for_tests = line.starts_with("#[cfg(test") || line.starts_with("#[cfg(all(test");
    }
    let is_call = |text: &&str| text[first_word(text).len()..].starts_with(['(', ':']);
    let calls = code.split('.').skip(1).filter(is_call).map(|text| first_word(text).into()).collect();
    modules.push(Module { path, code, calls });
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn first_word(text: &str) -> &str {
    text.split(|c| !is_in_word(c)).next().unwrap_or_default()
}

/// A path in the source, and the name that it has if it is imported.
struct NamedPath<'a> {
    segments: Vec<&'a str>,
    name: &'a str,
}

/// Takes a path off the front of `rest`, or all the paths of a tree such as `a::{b, c::d as e}`.
fn take_paths<'a>(rest: &mut &'a str) -> Vec<NamedPath<'a>> {
    *rest = rest.trim_start();
    if rest.starts_with('{') {
        let mut paths = vec![];
        while !rest.starts_with('}') {
            *rest = &rest[1..];
            paths.extend(take_paths(rest));
            *rest = rest.trim_start_matches(|c| c != ',' && c != '}');
        }
        *rest = &rest[1..];
        return paths;
    }
    let word = first_word(rest);
    if word.is_empty() {
        // A glob, generic arguments or the end of a list is next.
        return vec![];
    }
    *rest = &rest[word.len()..];
    let Some(tail) = rest.strip_prefix("::") else {
        let name = rest.strip_prefix(" as ").map_or(word, first_word);
        return vec![NamedPath { segments: vec![word], name }];
    };
    *rest = tail;
    let mut paths = take_paths(rest);
    if paths.is_empty() {
        return vec![NamedPath { segments: vec![word], name: "*" }];
    }
    paths.iter_mut().for_each(|path| path.segments.insert(0, word));
    paths
}

impl Module {
    /// The text from each place where a word starts with `start`.
    fn each_from<'a>(&'a self, start: &'a str) -> impl Iterator<Item = &'a str> {
        let starts_word =
            |&(at, _): &(usize, &str)| !self.code[..at].ends_with(|c| is_in_word(c) || c == ':');
        self.code.match_indices(start).filter(starts_word).map(|(at, _)| &self.code[at..])
    }

    fn imports(&self) -> impl Iterator<Item = NamedPath<'_>> {
        self.each_from("use ").flat_map(|text| take_paths(&mut &text["use ".len()..]))
    }

    fn defines(&self, keyword: &str, name: &str) -> bool {
        self.each_from(keyword).any(|text| first_word(&text[keyword.len()..]) == name)
    }

    /// The methods that it gives to types outside any trait, other than its private ones.
    fn methods(&self) -> Vec<Method<'_>> {
        let mut methods = vec![];
        let mut owner = None;
        for line in self.code.lines() {
            if let Some(header) = line.strip_prefix("impl") {
                owner = Some(first_word(after_generics(header)));
            } else if line.starts_with('}') {
                owner = None;
            } else if let Some((owner, (_, rest))) = owner.zip(line.split_once("fn "))
                && line.trim_start().starts_with("pub")
            {
                methods.push(Method { owner, name: first_word(rest) });
            }
        }
        methods
    }
}

struct Method<'a> {
    owner: &'a str,
    name: &'a str,
}

fn after_generics(text: &str) -> &str {
    let mut depth = 0;
    text.trim_start_matches(|c| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        depth > 0 || !is_in_word(c)
    })
}

struct ModuleTree<'a> {
    modules: Vec<Module>,
    layers: &'a [Layers<'a>],
}

impl ModuleTree<'_> {
    fn find(&self, path: &[String]) -> Option<&Module> {
        self.modules.iter().find(|module| module.path == path)
    }

    fn order_within(&self, path: &[String]) -> Option<&[&str]> {
        self.layers.iter().find(|layers| layers.within == path).map(|layers| layers.order)
    }

    fn is_before(&self, first: &[String], second: &[String]) -> bool {
        let shared = first.iter().zip(second).take_while(|(a, b)| a == b).count();
        let order = self.order_within(&first[..shared]).unwrap_or_default();
        let place =
            |path: &[String]| order.iter().position(|layer| path.get(shared).is_some_and(|own| own == layer));
        place(first).zip(place(second)).is_some_and(|(first, second)| first < second)
    }

    /// The module that defines what `segments` name in the module `from`.
    fn resolve(&self, from: &[String], segments: &[&str]) -> ModulePath {
        let [first, rest @ ..] = segments else { return from.to_vec() };
        let child = [from, &[first.to_string()]].concat();
        match *first {
            "crate" => self.resolve(&[], rest),
            "super" => self.resolve(&from[..from.len().saturating_sub(1)], rest),
            "self" => self.resolve(from, rest),
            _ if self.find(&child).is_some() => self.resolve(&child, rest),
            _ => {
                let is_it = |import: &NamedPath| import.name == *first && import.segments[0] != *first;
                match self.find(from).and_then(|module| module.imports().find(is_it)) {
                    Some(import) => self.resolve(from, &[&import.segments, rest].concat()),
                    None => from.to_vec(),
                }
            }
        }
    }

    fn unplaced_modules(&self) -> impl Iterator<Item = String> {
        self.modules.iter().filter_map(|module| {
            let (name, parent) = module.path.split_last()?;
            let is_placed = self.order_within(parent)?.contains(&name.as_str());
            (!is_placed).then(|| format!("`{}` has no place among the layers", module.path.join("::")))
        })
    }

    fn paths_to_later_layers(&self, module: &Module) -> Vec<String> {
        let starts = module.each_from("crate::").chain(module.each_from("super::"));
        let mut found = vec![];
        for NamedPath { segments, .. } in starts.flat_map(|mut text| take_paths(&mut text)) {
            let home = self.resolve(&module.path, &segments);
            if self.is_before(&module.path, &home) {
                let user = module.path.join("::");
                found.push(format!("`{user}` uses `{}`, of `{}`", segments.join("::"), home.join("::")));
            }
        }
        found
    }

    /// The calls, from earlier layers, of the methods that `home` adds to an earlier layer's types.
    ///
    /// Text does not show a receiver's type. So a name is passed over if an earlier layer defines it too, or
    /// calls it before the type exists, as they all do `map`.
    fn early_calls_of_methods(&self, home: &Module) -> Vec<String> {
        let earlier =
            Vec::from_iter(self.modules.iter().filter(|module| self.is_before(&module.path, &home.path)));
        let mut found = vec![];
        for Method { owner, name } in home.methods() {
            if home.defines("struct ", owner) {
                continue;
            }
            let Some(origin) = earlier.iter().find(|module| module.defines("struct ", owner)) else {
                continue;
            };
            let callers = Vec::from_iter(earlier.iter().filter(|module| module.calls.contains(name)));
            if callers.is_empty()
                || callers.iter().any(|caller| self.is_before(&caller.path, &origin.path))
                || earlier.iter().any(|module| module.defines("fn ", name))
            {
                continue;
            }
            let home = home.path.join("::");
            let describe = |caller: &&&Module| {
                format!("`{}` calls `{owner}::{name}`, of `{home}`", caller.path.join("::"))
            };
            found.extend(callers.iter().map(describe));
        }
        found
    }
}
