//! Imports point only down, in every crate of the workspace.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

const FLOORS: [&str; 9] = ["base", "system", "model", "records", "seams", "run", "agent", "features", "outlets"];

type Module = Vec<String>;

/// The paths that each module of a crate names, with `use` trees spelled out.
struct Crate(BTreeMap<Module, Vec<Module>>);

impl Crate {
    fn read(source: &Path) -> Self {
        let files = ignore::Walk::new(source).flatten().map(ignore::DirEntry::into_path);
        let modules = files.filter(|file| file.extension().is_some_and(|end| end == "rs")).map(|file| {
            let name = file.strip_prefix(source).unwrap().with_extension("");
            let mut module: Module = name.iter().map(|part| part.to_string_lossy().into_owned()).collect();
            module.pop_if(|last| ["mod", "lib", "main"].contains(&last.as_str()));
            (module, std::fs::read_to_string(file).unwrap())
        });
        Self::of(modules)
    }

    fn of(modules: impl IntoIterator<Item = (Module, String)>) -> Self {
        let noise = Regex::new(r"(?m)^\s*//.*$|(?s)#\[cfg\(test\)\]\nmod tests.*").unwrap();
        let paths = Regex::new(r"\buse ([^;\x22]+);|\b((?:crate|super)(?:::\w+)+)").unwrap();
        let named = |text: &str| {
            let text = noise.replace_all(text, "");
            paths.captures_iter(&text).flat_map(|found| spelled_out(found.extract::<1>().1[0])).collect()
        };
        let mut all = BTreeMap::<Module, Vec<Module>>::new();
        modules.into_iter().for_each(|(module, text)| all.entry(module).or_default().extend::<Vec<_>>(named(&text)));
        Self(all)
    }

    /// The module in which `path` is declared, following re-exports.
    fn resolve(&self, from: &Module, path: &[String]) -> Module {
        let Some((first, rest)) = path.split_first() else { return from.clone() };
        let child = [from.clone(), vec![first.clone()]].concat();
        match first.as_str() {
            "crate" => self.resolve(&Vec::new(), rest),
            "super" => self.resolve(&from[..from.len().saturating_sub(1)].to_vec(), rest),
            _ if self.0.contains_key(&child) => self.resolve(&child, rest),
            _ => match self.0[from].iter().find(|used| used.last() == Some(first) && used[0] != *first) {
                Some(used) => self.resolve(from, used),
                None => from.clone(),
            },
        }
    }

    /// Which modules import which, among siblings at the top of the crate and one level down.
    fn imports(&self) -> BTreeSet<(String, String)> {
        let mut imports = BTreeSet::new();
        for (from, paths) in &self.0 {
            for path in paths.iter().filter(|path| ["crate", "super"].contains(&path[0].as_str())) {
                let to = self.resolve(from, path);
                if let Some(level @ 0..2) = from.iter().zip(&to).position(|(one, other)| one != other) {
                    imports.insert((from[..=level].join("::"), to[..=level].join("::")));
                }
            }
        }
        imports
    }

    /// The imports that are left when all that are no part of a circle have been taken away.
    fn circles(&self) -> BTreeSet<(String, String)> {
        let mut imports = self.imports();
        loop {
            let before = imports.clone();
            imports.retain(|(from, to)| {
                before.iter().any(|(next, _)| next == to) && before.iter().any(|(_, last)| last == from)
            });
            if imports == before {
                return imports;
            }
        }
    }
}

fn spelled_out(tree: &str) -> Vec<Module> {
    let (mut paths, mut stems, mut path) = (Vec::new(), vec![Module::new()], Module::new());
    for token in format!("{tree},").split_inclusive(['{', '}', ',', ':']) {
        let (word, mark) = token.split_at(token.len() - 1);
        path.extend(word.split_whitespace().next().filter(|word| *word != "self").map(str::to_owned));
        match mark {
            ":" => continue,
            "{" => stems.push(path.clone()),
            _ if word.trim().is_empty() => {}
            _ => paths.push(path),
        }
        stems.truncate(stems.len() - usize::from(mark == "}"));
        path = stems.last().cloned().unwrap_or_default();
    }
    paths
}

#[test]
fn each_floor_of_the_library_imports_only_those_below() {
    let library = Crate::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let floor = |name: &str| FLOORS.iter().position(|floor| *floor == name).expect("each folder is a floor");
    let between_floors: Vec<_> = library.imports().into_iter().filter(|(from, _)| !from.contains("::")).collect();
    assert!(between_floors.contains(&("run".into(), "seams".into())));
    for (from, to) in between_floors {
        assert!(floor(&from) > floor(&to), "{from} imports {to}");
    }
}

#[test]
fn no_crate_has_modules_that_import_each_other() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().read_dir().unwrap();
    let sources = crates.map(|folder| folder.unwrap().path().join("src"));
    let circles = sources.map(|source| (Crate::read(&source).circles(), source)).filter(|(found, _)| !found.is_empty());
    assert_eq!(circles.collect::<Vec<_>>(), []);
}

#[test]
fn a_circle_is_found_through_a_re_export() {
    let files =
        [("", "pub use b::B;"), ("a", "use crate::{c::{self, C}, B};"), ("b", "fn f() { super::a::f() }"), ("c", "")];
    let modules = files.map(|(name, text)| (name.split_terminator('/').map(str::to_owned).collect(), text.to_owned()));
    assert_eq!(Crate::of(modules).circles(), [("a".into(), "b".into()), ("b".into(), "a".into())].into());
}

#[test]
fn each_system_is_spoken_to_only_in_its_own_folders() {
    // On Windows, `canonicalize` gives a path that equals no other of ours.
    let of_a_system =
        Regex::new(r"::(unix|windows)::|std::os::|\b(libc|rustix|windows_sys)::|\.canonicalize\(").unwrap();
    let is_a_system =
        |name: &std::ffi::OsStr| ["os", "unix", "linux", "macos", "windows"].iter().any(|own| name == *own);
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = ignore::WalkBuilder::new(source).filter_entry(move |entry| !is_a_system(entry.file_name())).build();
    let files: Vec<_> = files.flatten().map(ignore::DirEntry::into_path).collect();
    let strays =
        files.iter().filter(|file| std::fs::read_to_string(file).is_ok_and(|text| of_a_system.is_match(&text)));
    assert!(files.len() > 100);
    assert_eq!(Vec::from_iter(strays), Vec::<&std::path::PathBuf>::new());
}
