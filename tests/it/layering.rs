//! The shape of the source: who may import whom, and where `unsafe` may be.

use std::fs;
use std::path::{Path, PathBuf};

/// From the bottom. A module may use those before it.
const LAYERS: [&str; 20] = [
    "types",
    "host",
    "config",
    "store",
    "net",
    "workspace",
    "model",
    "sandbox",
    "memory",
    "skills",
    "schedule",
    "maintenance",
    "appliance",
    "tools",
    "agent",
    "channel",
    "gateway",
    "api",
    "cli",
    "testing",
];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// The top-level modules that `source` names through `crate::`, alone or in braces.
fn imports(source: &str) -> Vec<&str> {
    let word = |text| str::split(text, |c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
    let mut names = Vec::new();
    for rest in source.split("crate::").skip(1) {
        names.push(word(rest));
        let mut depth = 0;
        for (index, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            if depth == 0 {
                break;
            } else if depth == 1 && "{,".contains(c) {
                names.push(word(rest[index + 1..].trim_start()));
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

#[test]
fn imports_are_found_in_every_form() {
    let source = "use crate::cli::Failure;\nuse crate::{net, tools::{Host, Tools},\n    store,\n};\ncrate::api::call()";
    assert_eq!(imports(source), ["cli", "net", "tools", "store", "api"]);
}

#[test]
fn a_module_imports_only_from_below_and_only_one_file_is_unsafe() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let level = |name: &str| LAYERS.iter().position(|layer| *layer == name).unwrap_or_else(|| panic!("{name}?"));
    for path in sources(&root).into_iter().filter(|path| path.parent() != Some(&root)) {
        let (inside, source) = (path.strip_prefix(&root).unwrap(), fs::read_to_string(&path).unwrap());
        let module = inside.iter().next().unwrap().to_str().unwrap();
        // `testing` exists only in tests, so the compiler keeps the product from using it.
        for import in imports(&source).into_iter().filter(|import| *import != "testing") {
            assert!(level(import) <= level(module), "{} imports {import}", inside.display());
        }
        let to_the_root = "super::".repeat(inside.iter().count() - usize::from(inside.ends_with("mod.rs")));
        for layer in &LAYERS[level(module) + 1..] {
            assert!(!source.contains(&format!("{to_the_root}{layer}::")), "{} reaches {layer}", inside.display());
        }
        assert_eq!(source.contains("allow(unsafe_code)"), inside == Path::new("host/sys.rs"), "{}", inside.display());
    }
}
