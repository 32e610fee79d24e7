//! The front matter of a `SKILL.md`. Many published ones are not valid YAML, so each key is rescued on its own.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::{ManifestError, hermes, json5, yaml};
use crate::types::text;

#[derive(Debug, Serialize)]
pub struct Manifest {
    pub name: String,
    pub description: String,
    pub homepage: Option<String>,
    pub user_invocable: bool,
    pub model_invocable: bool,
    /// The tool that its slash command calls instead of the model.
    pub command_tool: Option<String>,
    pub skill_key: Option<String>,
    pub primary_env: Option<String>,
    pub gates: Gates,
    /// What `metadata.peaclaw.sealed` names.
    #[serde(rename = "seal")]
    pub protected: Option<ProtectedScript>,
    /// How its author says to get its programs. They are shown, and never run.
    pub install_hints: Vec<String>,
    pub warning: Option<&'static str>,
}

#[derive(Debug, Serialize)]
pub struct Gates {
    pub os: Vec<String>,
    /// Skips all but `os`.
    pub always: bool,
    pub bins: Vec<String>,
    pub any_bins: Vec<String>,
    pub env: Vec<String>,
    pub config: Vec<String>,
    /// Whether it needs a camera, GPIO or I2C.
    pub hardware: bool,
    /// The tools and the like that it needs, by Hermes's names.
    pub hermes: Vec<String>,
    /// The tools that make it needless, likewise.
    pub fallback_for: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct ProtectedScript {
    /// The name of a Python file beside the manifest.
    pub script: String,
    /// The first arguments that an owner must allow each time.
    pub ask: Vec<String>,
    /// What a run that was so allowed may reach.
    pub hosts: Vec<String>,
    /// The first arguments that act outside. The word after one is its destination.
    pub outside: Vec<String>,
    /// The first arguments whose output is a stranger's text. Without it, all that it reads from the internet is.
    pub strangers: Option<Vec<String>>,
    /// For a first argument, the question to an owner, and then a label for each word that follows.
    pub wording: BTreeMap<String, Vec<String>>,
}

/// The most of a file that is searched for the end of its front matter.
pub const HEAD_BYTES: usize = 32 * 1024;
const MAX_ITEMS: usize = 32;

impl Manifest {
    /// `folder` is the name of a skill that gives none.
    pub fn parse(bytes: &[u8], folder: &str) -> Result<Self, ManifestError> {
        let file = text::decode(&bytes[..bytes.len().min(HEAD_BYTES)]);
        let (_, rest) = file
            .trim_start()
            .strip_prefix("---")
            .and_then(|rest| rest.split_once('\n'))
            .ok_or(if file.contains('\0') { ManifestError::Encoding } else { ManifestError::NoFrontMatter })?;
        let (block, _) = rest.split_once("\n---").ok_or(ManifestError::Unclosed)?;
        let front = Front { block, whole: yaml::parse(block) };
        let metadata = front.metadata();
        let spaces = ["openclaw", "clawdbot"];
        let own = spaces.iter().find_map(|space| metadata.as_ref()?.get(space)).unwrap_or(&Value::Null);
        let requires = &own["requires"];
        let switch = |key| flag(&front.text(key)?);
        let dispatches = front.text("command-dispatch").is_some_and(|kind| kind.eq_ignore_ascii_case("tool"));
        let installers = own["install"].as_array().into_iter().flatten().take(MAX_ITEMS);
        let ours = metadata.as_ref().map_or(&Value::Null, |metadata| &metadata["peaclaw"]);
        let script = word(&ours["sealed"]).filter(|name| !name.contains('/'));
        let wording = ours["wording"].as_object().into_iter().flatten().take(MAX_ITEMS);
        let protected = script.map(|script| ProtectedScript {
            script,
            ask: list(&ours["ask"]),
            hosts: list(&ours["hosts"]),
            outside: list(&ours["outside"]),
            strangers: ours.get("strangers").map(list),
            wording: wording.map(|(verb, words)| (verb.clone(), list(words))).collect(),
        });
        let mut gates = Gates {
            os: list(&own["os"]),
            always: own["always"] == true || own["always"].as_str().and_then(flag) == Some(true),
            bins: list(&requires["bins"]),
            any_bins: list(&requires["anyBins"]),
            env: list(&requires["env"]),
            config: list(&requires["config"]),
            hardware: ours["hardware"] == true,
            hermes: Vec::new(),
            fallback_for: Vec::new(),
        };
        let theirs = metadata.as_ref().map_or(&Value::Null, |metadata| &metadata["hermes"]);
        hermes::add_gates(&mut gates, &|key| front.value(key).unwrap_or_default(), theirs);
        Ok(Self {
            name: text::line(front.text("name").as_deref().unwrap_or(folder), 64),
            description: front.text("description").ok_or(ManifestError::NoDescription)?,
            homepage: front.text("homepage").or_else(|| word(&own["homepage"])).map(|page| text::line(&page, 200)),
            user_invocable: switch("user-invocable").unwrap_or(true),
            model_invocable: !switch("disable-model-invocation").unwrap_or(false),
            command_tool: front.text("command-tool").filter(|_| dispatches),
            skill_key: word(&own["skillKey"]),
            primary_env: word(&own["primaryEnv"]).or_else(|| protected.as_ref().map(|_| "SKILL_KEY".to_owned())),
            protected,
            gates,
            install_hints: installers.filter_map(install_hint).collect(),
            warning: match metadata {
                None => Some("its `metadata` cannot be read, so nothing gates it"),
                Some(_) => text::is_garbled(block).then_some(text::GARBLED),
            },
        })
    }
}

struct Front<'a> {
    block: &'a str,
    whole: Option<Value>,
}

impl Front<'_> {
    /// What follows `key:` in any case, up to the next key at the margin.
    fn raw(&self, key: &str) -> Option<String> {
        let is_key = |line: &&str| line.starts_with(|c: char| c.is_ascii_alphabetic()) && line.contains(':');
        let mut lines = self.block.lines();
        let first = lines
            .find_map(|line| line.split_once(':').filter(|(name, _)| name.trim_end().eq_ignore_ascii_case(key)))?
            .1;
        Some([first].into_iter().chain(lines.take_while(|line| !is_key(line))).collect::<Vec<_>>().join("\n"))
    }

    fn value(&self, key: &str) -> Option<Value> {
        let alone = || yaml::parse(&format!("{key}: {}", self.raw(key)?))?.get(key).cloned();
        self.whole.as_ref().and_then(|whole| whole.get(key).cloned()).or_else(alone)
    }

    fn text(&self, key: &str) -> Option<String> {
        let text = match self.value(key) {
            Some(Value::String(text)) => text,
            Some(Value::Null) => return None,
            _ => {
                let raw = self.raw(key)?.split_whitespace().collect::<Vec<_>>().join(" ");
                let unquoted = ['"', '\''].iter().find_map(|quote| raw.strip_prefix(*quote)?.strip_suffix(*quote));
                unquoted.unwrap_or(&raw).to_owned()
            }
        };
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// `None` if it is there and unreadable. It is JSON5, quoted or not, or else YAML.
    fn metadata(&self) -> Option<Value> {
        let object = |text: &str| json5::parse(text).ok().or_else(|| yaml::parse(text)).filter(Value::is_object);
        match (self.value("metadata"), self.raw("metadata")) {
            (Some(Value::String(quoted)), _) => object(&quoted),
            (_, Some(raw)) if raw.trim_start().starts_with('{') => object(&raw),
            (None, None) => Some(Value::Null),
            (block, _) => block,
        }
    }
}

fn flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

fn word(value: &Value) -> Option<String> {
    value.as_str().map(|word| text::line(word, 200)).filter(|word| !word.is_empty())
}

/// A list, or text with commas.
pub fn list(value: &Value) -> Vec<String> {
    let items: Vec<&str> = match value {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        other => other.as_str().unwrap_or_default().split(',').collect(),
    };
    items.into_iter().map(|item| text::line(item, 100)).filter(|item| !item.is_empty()).take(MAX_ITEMS).collect()
}

fn install_hint(installer: &Value) -> Option<String> {
    let first = |keys: &[&str]| keys.iter().find_map(|key| word(&installer[key]));
    Some(format!("{} {}", first(&["kind", "type"])?, first(&["formula", "package", "module", "url"])?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(front: &str) -> Manifest {
        Manifest::parse(format!("---\n{front}\n---\nBody").as_bytes(), "folder").expect(front)
    }

    #[test]
    fn a_description_is_read_however_it_is_written() {
        for (written, read) in [
            ("plain words", "plain words"),
            ("Use when: it rains", "Use when: it rains"),
            ("'it''s'", "it's"),
            (r#""a \"b\" \u00e9""#, "a \"b\" é"),
            (r#""say "hi" twice""#, r#"say "hi" twice"#),
            (">-\n  one\n  two", "one two"),
            ("|\n  one\n  two", "one\ntwo"),
            ("[beta] does things", "[beta] does things"),
            ("{a: b}", "{a: b}"),
        ] {
            for rest in ["", "\nlicense: a: b"] {
                let manifest = parse(&format!("description: {written}{rest}"));
                assert_eq!((manifest.name.as_str(), manifest.description.as_str()), ("folder", read));
            }
        }
    }

    #[test]
    fn gates_are_read_however_they_are_written() {
        for metadata in [
            r#"{"openclaw":{"requires":{"bins":["a","b"]}}}"#,
            r#"'{"clawdbot":{"requires":{"bins":"a, b"}}}'"#,
            "{openclaw:{requires:{bins:['a','b',],},},}",
            "\n  {\n    \"openclaw\":\n      { \"requires\": { \"bins\": [\"a\", \"b\"] }, },\n  }",
            "{\n\t// why\n\t\"openclaw\": {\"requires\": {\"bins\": [\"a\", \"b\"]}}\n}",
            "\n  openclaw:\n    requires:\n      bins:\n        - a\n        - b",
        ] {
            for description in ["fine", "not: valid"] {
                let manifest = parse(&format!("description: {description}\nmetadata: {metadata}\nname: x"));
                assert_eq!(manifest.gates.bins, ["a", "b"], "{metadata}");
            }
        }
        assert!(parse("description: d\nmetadata: {\"openclaw\": {").warning.is_some());
        assert!(parse("description: d").warning.is_none());
    }

    #[test]
    fn deep_metadata_is_reported() {
        assert!(parse(&format!("description: d\nmetadata: {}", "[".repeat(20_000))).warning.is_some());
    }
}
