//! The import rules of `docs/architecture.md`, checked on the syntax trees of `src/`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use itertools::Itertools;
use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree, Visibility};

/// A module or an item, as the segments of its path from the crate root.
type ItemPath = Vec<String>;

/// The paths that one source file refers to, outside of its test module.
#[derive(Default)]
struct FileImports {
    references: Vec<ItemPath>,
    /// The source path of each name in a `use` declaration. A `pub use` is not a reference.
    names: BTreeMap<String, ItemPath>,
}

impl FileImports {
    fn add_use_tree(&mut self, tree: &UseTree, mut path: ItemPath, is_reexport: bool) {
        let (source, name) = match tree {
            UseTree::Path(segment) => {
                path.push(segment.ident.to_string());
                return self.add_use_tree(&segment.tree, path, is_reexport);
            }
            UseTree::Group(group) => {
                for item in &group.items {
                    self.add_use_tree(item, path.clone(), is_reexport);
                }
                return;
            }
            UseTree::Glob(_) => return self.references.push(path),
            UseTree::Name(name) => (&name.ident, &name.ident),
            UseTree::Rename(rename) => (&rename.ident, &rename.rename),
        };
        let name = if name == "self" {
            path.last().unwrap().clone()
        } else {
            name.to_string()
        };
        path.extend((source != "self").then(|| source.to_string()));
        self.names.insert(name, path.clone());
        self.references.extend((!is_reexport).then_some(path));
    }
}

impl Visit<'_> for FileImports {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_use_tree(
            &item.tree,
            Vec::new(),
            !matches!(item.vis, Visibility::Inherited),
        );
    }

    fn visit_item_mod(&mut self, item: &ItemMod) {
        if item.ident == "tests" {
            return;
        }
        let mut inline_module = Self::default();
        visit::visit_item_mod(&mut inline_module, item);
        for mut path in inline_module.references {
            if path[0] == "super" {
                path.remove(0);
            }
            self.references.push(path);
        }
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        let segments = path
            .segments
            .iter()
            .map(|segment| segment.ident.to_string())
            .collect_vec();
        // A single lowercase segment may be a local variable with the name of a module.
        if segments.len() > 1 || segments[0].starts_with(char::is_uppercase) {
            self.references.push(segments);
        }
        visit::visit_path(self, path);
    }
}

/// The library's source files, by module path.
struct SourceTree(BTreeMap<ItemPath, FileImports>);

impl SourceTree {
    fn read_library() -> Self {
        let mut tree = Self(BTreeMap::new());
        tree.add_directory(Path::new("src"), &[]);
        tree
    }

    fn add_directory(&mut self, directory: &Path, parent: &[String]) {
        for entry in std::fs::read_dir(directory).unwrap() {
            let path = entry.unwrap().path();
            let name = path.file_stem().unwrap().to_str().unwrap();
            let module = match name {
                "bin" | "tests" => continue,
                "mod" | "lib" => parent.to_vec(),
                _ => [parent, &[name.to_owned()]].concat(),
            };
            if path.is_dir() {
                self.add_directory(&path, &module);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let syntax = syn::parse_file(&std::fs::read_to_string(&path).unwrap()).unwrap();
                self.0.entry(module).or_default().visit_file(&syntax);
            }
        }
    }

    /// Returns the module that defines `path` as seen from `module`, or `None` for another crate.
    fn resolve_path(&self, module: &[String], path: &[String]) -> Option<ItemPath> {
        let Some((first, rest)) = path.split_first() else {
            return Some(module.to_vec());
        };
        let child = [module, std::slice::from_ref(first)].concat();
        match first.as_str() {
            "crate" => self.resolve_path(&[], rest),
            "self" => self.resolve_path(module, rest),
            "super" => self.resolve_path(module.split_last()?.1, rest),
            _ if self.0.contains_key(&child) => self.resolve_path(&child, rest),
            _ => match self.0[module].names.get(first) {
                Some(source) if source[0] == *first => None,
                Some(source) => {
                    let target = [source, rest].concat();
                    let is_internal = self.is_internal(module, &target);
                    is_internal.then(|| self.resolve_path(module, &target))?
                }
                None => Some(module.to_vec()),
            },
        }
    }

    fn is_internal(&self, module: &[String], path: &[String]) -> bool {
        ["crate", "self", "super"].contains(&path[0].as_str())
            || self.0.contains_key(&[module, &path[..1]].concat())
    }

    /// Returns the modules that each module refers to, as `a/b` names.
    fn build_graph(&self) -> BTreeMap<String, BTreeSet<String>> {
        let find_targets = |(module, file): (&ItemPath, &FileImports)| {
            let targets = file
                .references
                .iter()
                .filter_map(|path| self.resolve_path(module, path));
            let targets = targets.filter(|target| target != module);
            (
                module.join("/"),
                targets.map(|target| target.join("/")).collect(),
            )
        };
        self.0.iter().map(find_targets).collect()
    }
}

fn get_top_level_module(module: &str) -> &str {
    module.split('/').next().unwrap()
}

/// Parses the module table of the manual into the modules that each top-level module may import.
fn read_import_rules() -> BTreeMap<String, BTreeSet<String>> {
    let manual = std::fs::read_to_string("docs/architecture.md").unwrap();
    let parse_names = |cell: &str| {
        let names = cell.split('`').skip(1).step_by(2);
        names
            .map(|name| {
                name.trim_end_matches(".rs")
                    .trim_end_matches('/')
                    .to_owned()
            })
            .collect_vec()
    };
    let table = manual
        .lines()
        .skip_while(|line| !line.starts_with("| In `src/`"));
    let rows = table.take_while(|line| line.starts_with('|')).skip(2);
    rows.map(|row| {
        let cells = row.split('|').collect_vec();
        (
            parse_names(cells[1]).remove(0),
            parse_names(cells[3]).into_iter().collect(),
        )
    })
    .collect()
}

#[test]
fn modules_import_only_what_the_manual_lists() {
    let rules = read_import_rules();
    let graph = SourceTree::read_library().build_graph();
    let top_level_modules = graph.keys().map(|module| get_top_level_module(module));
    assert_eq!(
        BTreeSet::from_iter(
            top_level_modules
                .filter(|name| !name.is_empty())
                .chain(["bin"])
        ),
        BTreeSet::from_iter(rules.keys().map(|name| get_top_level_module(name))),
    );
    let mut violations = Vec::new();
    for (module, targets) in graph.iter().filter(|(module, _)| !module.is_empty()) {
        let importer = get_top_level_module(module);
        let mut allowed = rules[importer]
            .iter()
            .map(String::as_str)
            .chain([importer])
            .collect_vec();
        if !["kernel", "bucket"].contains(&importer) {
            allowed.extend(["common", "kernel", "bucket"]);
        }
        for target in targets {
            let is_within = |name: &&str| Path::new(target).starts_with(name);
            if !allowed.iter().any(is_within) {
                violations.push(format!("{module} imports {target}"));
            }
        }
    }
    assert!(violations.is_empty(), "{}", violations.join("\n"));
}

#[test]
fn kernel_and_bucket_do_not_refer_to_datafusion() {
    for (module, file) in SourceTree::read_library().0 {
        if module
            .first()
            .is_some_and(|name| name == "kernel" || name == "bucket")
        {
            let is_datafusion = |path: &ItemPath| path.concat().starts_with("datafusion");
            assert!(!file.references.iter().any(is_datafusion), "{module:?}");
        }
    }
}

/// Returns a shortest import cycle through `start`.
fn find_cycle<'a>(
    graph: &'a BTreeMap<String, BTreeSet<String>>,
    start: &'a str,
) -> Option<Vec<&'a str>> {
    let mut visited = BTreeSet::new();
    let mut queue = std::collections::VecDeque::from([vec![start]]);
    while let Some(path) = queue.pop_front() {
        for target in &graph[*path.last()?] {
            if target == start {
                return Some(path);
            } else if visited.insert(target) {
                queue.push_back([&path[..], &[target]].concat());
            }
        }
    }
    None
}

#[test]
fn files_have_no_import_cycles() {
    let graph = SourceTree::read_library().build_graph();
    assert!(
        graph["session"].contains("planner"),
        "imports were not resolved"
    );
    let cycles = graph.keys().filter_map(|module| find_cycle(&graph, module));
    let cycles = cycles.unique_by(|cycle| BTreeSet::from_iter(cycle.clone()));
    let report = cycles.map(|cycle| cycle.join(" -> ")).join("\n");
    assert!(report.is_empty(), "import cycles:\n{report}");
}
