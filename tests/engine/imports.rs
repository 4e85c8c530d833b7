//! The source can be read from the bottom up: imports point down the code map, and never go round in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// From the top down. A folder may import those that come after it.
const LAYERS: [&str; 14] = [
    "app",
    "bidder",
    "device_log",
    "rpc",
    "store",
    "http",
    "redis",
    "batch",
    "engine::server",
    "engine::net",
    "engine::runtime",
    "telemetry",
    "text",
    "sys",
];

/// One name of a `use`, with its path from the crate's root.
struct Import {
    path: String,
    is_reexport: bool,
}

/// Each module's imports, by its path, such as `http::head`.
struct Modules(BTreeMap<String, Vec<Import>>);

impl Modules {
    fn read() -> Self {
        let mut modules = Self(BTreeMap::new());
        for folder in LAYERS.map(|layer| layer.split("::").next().unwrap()).into_iter().collect::<BTreeSet<_>>() {
            modules.add(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder), folder);
        }
        modules
    }

    fn add(&mut self, folder: &Path, parent: &str) {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let name = path.file_stem().unwrap().to_str().unwrap();
            let module = if name == "mod" { parent.to_owned() } else { format!("{parent}::{name}") };
            if name == "tests" {
                continue;
            }
            if path.is_dir() {
                self.add(&path, &module);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let imports = imports_in(&fs::read_to_string(&path).unwrap(), &module);
                self.0.insert(module, imports);
            }
        }
    }

    /// The module that defines what `path` names, behind any re-exports.
    fn home_of<'a>(&'a self, path: &'a str) -> &'a str {
        if self.0.contains_key(path) {
            return path;
        }
        let (module, name) = path.rsplit_once("::").unwrap();
        let mut imports = self.0.get(module).into_iter().flatten();
        match imports.find(|import| import.path != path && import.path.ends_with(&format!("::{name}"))) {
            Some(import) if import.path.contains("::") => self.home_of(&import.path),
            _ => self.home_of(module),
        }
    }

    /// The other modules whose items `module` uses.
    fn used_by(&self, module: &str) -> BTreeSet<&str> {
        let used = self.0[module].iter().filter(|import| !import.is_reexport);
        used.map(|import| self.home_of(&import.path)).filter(|home| *home != module).collect()
    }
}

/// The file's own `use` statements that name something in this crate. Those of its tests are indented.
fn imports_in(source: &str, module: &str) -> Vec<Import> {
    let mut imports = Vec::new();
    for (start, is_reexport) in [("\nuse ", false), ("\npub use ", true), ("\npub(crate) use ", true)] {
        for rest in source.split(start).skip(1) {
            let statement = rest.split(';').next().unwrap();
            let (prefix, names) = statement.split_once('{').unwrap_or(("", statement));
            for name in names.trim_end_matches('}').split(',').filter_map(|name| name.split_whitespace().next()) {
                if let Some(path) = from_root(format!("{prefix}{name}").trim_end_matches("::self"), module, source) {
                    imports.push(Import { path, is_reexport });
                }
            }
        }
    }
    imports
}

/// `None` for a path into another crate.
fn from_root(path: &str, module: &str, source: &str) -> Option<String> {
    let (first, rest) = path.split_once("::")?;
    match first {
        "crate" => Some(rest.to_owned()),
        "super" => {
            let (parent, _) = module.rsplit_once("::")?;
            if rest.starts_with("super::") {
                from_root(rest, parent, source)
            } else {
                Some(format!("{parent}::{rest}"))
            }
        }
        child => source.contains(&format!("mod {child};")).then(|| format!("{module}::{path}")),
    }
}

fn layer_of(module: &str) -> Option<usize> {
    // `engine` itself only re-exports, so it stands with the highest of its parts.
    let module = if module == "engine" { "engine::server" } else { module };
    LAYERS.iter().position(|layer| format!("{module}::").starts_with(&format!("{layer}::")))
}

#[test]
fn imports_point_down_the_code_map() {
    let modules = Modules::read();
    assert!(modules.used_by("http::framing").contains("engine::server::protocol"), "re-exports are followed");
    for module in modules.0.keys() {
        for used in modules.used_by(module) {
            assert!(layer_of(module) <= layer_of(used), "{module} imports {used}");
        }
    }
}

#[test]
fn no_imports_go_round_in_a_circle() {
    let modules = Modules::read();
    let uses = BTreeMap::from_iter(modules.0.keys().map(|module| (module.as_str(), modules.used_by(module))));
    for start in uses.keys() {
        let mut seen = BTreeSet::new();
        let mut trails = vec![vec![*start]];
        while let Some(trail) = trails.pop() {
            for used in &uses[trail.last().unwrap()] {
                assert!(used != start, "a circle: {} -> {start}", trail.join(" -> "));
                if seen.insert(used) {
                    trails.push([&trail[..], &[*used]].concat());
                }
            }
        }
    }
}
