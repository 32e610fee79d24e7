//! The shape of the source: who may import whom, and where `unsafe` may be.

use std::fs;
use std::path::{Path, PathBuf};

/// From the bottom. A module may use those before it.
const LAYERS: [&str; 23] = [
    "types",
    "host",
    "config",
    "store",
    "net",
    "signin",
    "workspace",
    "undo",
    "model",
    "sandbox",
    "memory",
    "skills",
    "schedule",
    "home",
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

/// The same inside `gateway/`: shared words, the owners of state, and then what uses them.
const GATEWAY: &str = "mode message model_names watcher \
    db agents sessions access budget channels recent outbox approvals inbox chores scheduler subagents health settings nodes \
    backups retention \
    state party people model_choice setup status history undo forget delivery turn housekeeping commands admit \
    receive terminal control port load";

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// The names that follow `prefix` in `source`, alone or in braces.
fn imports<'a>(source: &'a str, prefix: &str) -> Vec<&'a str> {
    let word = |text| str::split(text, |c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
    let mut names = Vec::new();
    for rest in source.split(prefix).skip(1) {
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
    assert_eq!(imports(source, "crate::"), ["cli", "net", "tools", "store", "api"]);
}

#[test]
fn a_module_imports_only_from_below_and_only_one_file_is_unsafe() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let level = |name: &str| LAYERS.iter().position(|layer| *layer == name).unwrap_or_else(|| panic!("{name}?"));
    for path in sources(&root).into_iter().filter(|path| path.parent() != Some(&root)) {
        let (inside, source) = (path.strip_prefix(&root).unwrap(), fs::read_to_string(&path).unwrap());
        let module = inside.iter().next().unwrap().to_str().unwrap();
        // `testing` exists only in tests, so the compiler keeps the product from using it.
        for import in imports(&source, "crate::").into_iter().filter(|import| *import != "testing") {
            assert!(level(import) <= level(module), "{} imports {import}", inside.display());
        }
        let to_the_root = "super::".repeat(inside.iter().count() - usize::from(inside.ends_with("mod.rs")));
        for layer in &LAYERS[level(module) + 1..] {
            assert!(!source.contains(&format!("{to_the_root}{layer}::")), "{} reaches {layer}", inside.display());
        }
        assert_eq!(source.contains("allow(unsafe_code)"), inside == Path::new("host/sys.rs"), "{}", inside.display());
    }
}

#[test]
fn inside_the_gateway_a_module_uses_only_those_below_and_only_db_has_the_store() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/gateway");
    let level = |name: &str| GATEWAY.split_whitespace().position(|it| it == name).unwrap_or_else(|| panic!("{name}?"));
    for path in sources(&root).into_iter().filter(|path| *path != root.join("mod.rs")) {
        let (inside, source) = (path.strip_prefix(&root).unwrap(), fs::read_to_string(&path).unwrap());
        let module = inside.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let to_the_root = "super::".repeat(inside.iter().count() - usize::from(inside.ends_with("mod.rs")));
        for import in [imports(&source, "crate::gateway::"), imports(&source, &to_the_root)].concat() {
            assert!(level(import) <= level(module), "{} imports {import}", inside.display());
        }
        let has_store = imports(&source, "crate::store::").contains(&"Store") || source.contains("store::Store:");
        assert!(!has_store || module == "db", "{} has the store", inside.display());
        assert!(!source.contains("handle_for_tools") || ["db", "agents"].contains(&module), "{}", inside.display());
    }
}

#[test]
fn an_owner_of_state_has_no_public_field() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/gateway");
    for owner in GATEWAY.split_whitespace().skip_while(|it| *it != "db").take_while(|it| *it != "state") {
        let source = fs::read_to_string(root.join(owner).join("mod.rs")).unwrap();
        let name = format!("pub struct {}{}", owner[..1].to_uppercase(), &owner[1..]);
        let body =
            source.split_once(&name.replace("Settings", "SettingsEditor")).unwrap().1.split("\n\n").next().unwrap();
        assert!(!body.contains("pub "), "{owner}: {body}");
    }
}
