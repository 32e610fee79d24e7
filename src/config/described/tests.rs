//! Holds `keys.txt` to the reader: the same keys, of the same kinds, with the same defaults.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use super::*;
use crate::config::ConfigError;
use crate::config::reader::{self, Input};

thread_local! {
    /// Each key that the reader has asked for, with its type and whether it is a list.
    pub static ASKED: RefCell<BTreeMap<String, (&'static str, bool)>> = RefCell::default();
}

/// With the example, it has every table.
const MORE: &str = "[providers.lan.headers]\nX = 'y'\n[bridge.chat.env]\nA = 'b'\n\
                    [node]\nname = 'n'\ngateway = 'g'\ngateway_key = 'AAAAAAAAAAAAAAAAAAAAAAAA'\n\
                    [tools.agents.work]\nask = 'exec'\n[tools.groups.4]\nask = 'exec'\n[tools.senders.7]\nask = 'exec'";

fn specimen() -> Document {
    let example = include_str!("../../../config/peaclaw.toml").lines();
    let in_use = example.filter(|line| !line.starts_with("# ") && *line != "#").map(|it| it.trim_start_matches('#'));
    let mut document = Document::parse(&format!("{}\n{MORE}", in_use.collect::<Vec<_>>().join("\n"))).unwrap();
    // It takes away the default of `daily_usd`.
    document.remove("budget.daily_tokens");
    document
}

fn read(document: &Document) -> Result<Settings, ConfigError> {
    let (text, path) = (&document.to_string(), Path::new("/nonexistent/peaclaw.toml"));
    let variable = |name: &str| name.ends_with("PHRASE").then(|| "sixteen-characters".to_owned());
    let input = Input { text, path, variable, secrets: &BTreeMap::new(), state_dir: path, rehearsal: true };
    reader::parse(input)
}

fn asked() -> BTreeMap<String, (&'static str, bool)> {
    read(&specimen()).expect("the specimen is valid");
    read(&Document::parse("browser.url = 'http://a:1'").unwrap()).unwrap();
    ASKED.take()
}

fn description(key: &str) -> Setting {
    let plain = segments(key).into_iter().map(super::key).collect::<Vec<_>>().join(".");
    Settings::description(&plain).unwrap_or_else(|| panic!("describe {key} in src/config/keys.txt"))
}

#[test]
fn every_key_is_described_as_what_it_is_and_nothing_else_is() {
    let asked = asked();
    for (key, (path, is_list)) in &asked {
        let Setting { kind, is_list: described_as_list, choices, title, .. } = description(key);
        let kinds: &[ValueKind] = match path.trim_end_matches('>').rsplit("::").next().unwrap() {
            "Secret" | "Loose" => &[ValueKind::Secret],
            "bool" => &[ValueKind::Switch],
            "u32" | "u64" | "NonZero<u32" => &[ValueKind::Number],
            "Duration" => &[ValueKind::Time],
            "ModelRef" | "ModelOrOff" => &[ValueKind::Model],
            "HostRule" => &[ValueKind::Host],
            "PathBuf" => &[ValueKind::Path],
            "Url" => &[ValueKind::Address],
            "String" => &[ValueKind::Text, ValueKind::Address, ValueKind::Command],
            _ => &[kind],
        };
        assert!(kinds.contains(&kind), "{key} is a {path}");
        assert!(kind == ValueKind::Command || *is_list == described_as_list, "{key}");
        assert_eq!(kind == ValueKind::Choice, choices.len() > 1, "{key}");
        assert!(!title.contains(['*', '$']), "{title}");
    }
    for Setting { key, .. } in Descriptions::load().0 {
        let pattern = segments(&key);
        let is_it = |parts: Vec<&str>| parts.len() == pattern.len() && names_in(&pattern, &parts).is_some();
        assert!(asked.keys().any(|other| is_it(segments(other))), "nothing reads {key}");
    }
}

#[test]
fn every_default_and_choice_is_the_readers() {
    let meaning = |document: &Document| {
        read(document).ok().map(|it| Settings { record: Default::default(), warnings: Vec::new(), ..it })
    };
    let specimen = specimen();
    for key in asked().into_keys().filter(|key| inherited_key(key).is_none() && !key.contains('#')) {
        let (Setting { default, choices, .. }, mut document) = (description(&key), specimen.clone());
        if !default.is_empty() && !default.starts_with('(') {
            document.set(&key, default);
            let with = meaning(&document);
            document.remove(&key);
            assert!(key == "web.search.provider" || with.is_some() && with == meaning(&document), "{key}");
        }
        for (word, _) in &choices {
            document.set_text(&key, word);
            assert!(!read(&document).is_err_and(|why| why.to_string().contains("unknown value")), "{key} = {word}");
        }
    }
}

#[test]
fn present_values_are_shown_and_no_secret_is() {
    let mut document = specimen();
    document.set_text("mcp.calendar.url", "https://calendar.example/mcp?key=hush");
    document.set("mcp.notes.command", "['node', '--key=hush']".to_owned());
    document.set_text("mcp.notes.env.ODD_NAME", "hush");
    let settings = read(&document).unwrap();
    let all = settings.described().iter().map(|it| format!("{it}\n")).collect::<String>();
    for line in ["\nagent.max_rounds = 25 [number; default 25]", "\ntelegram.bots.work.token is set", "\nmcp.*.url ["] {
        assert!(all.contains(line), "{line}");
    }
    assert!(all.contains("\ngateway.token is set") && !all.contains("hooks.token.message"));
    assert!(!all.contains("hush") && !all.contains("your-"));
    assert!(settings.record.secrets.iter().all(|(_, secret)| !all.contains(secret.expose())));
}
