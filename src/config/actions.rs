//! `[actions.NAME]`: fixed commands that root runs on request.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::reader::{self, Input, Table};
use super::{ConfigError, Source, glob, source};

/// More actions, beside the settings file. The image keeps its own there.
const BESIDE: &str = "actions.toml";

pub type Actions = BTreeMap<String, Action>;

#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub help: String,
    /// A word that is `{NAME}` is replaced by that argument.
    pub command: Vec<String>,
    /// What each argument may be. `*` stands for anything plain.
    pub values: BTreeMap<String, Vec<String>>,
    pub ask: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ArgumentError {
    #[error("it takes no argument called {0:?}")]
    Unknown(String),
    #[error("`{0}` must be one of: {choices}", choices = .1.join(", "))]
    Unlisted(String, Vec<String>),
}

impl Action {
    fn read(table: &mut Table) -> Self {
        let lists = |table: &mut Table| table.names().into_iter().map(|name| (name.into(), table.list(name))).collect();
        let action = Self {
            help: table.get("help").unwrap_or_default(),
            command: table.list("command"),
            values: table.section("values", lists),
            ask: table.get("ask").unwrap_or(true),
        };
        match action.command.first() {
            Some(program) if program.starts_with('/') => {
                table.file.refuse_writable(Path::new(program)).unwrap_or_else(|why| table.reject("command", &why));
            }
            Some(program) if !program.contains(['/', ' ', '{']) => {}
            _ => table.reject("command", r#"expected ["program", "argument"], with a name or a full path first"#),
        }
        let named: Vec<_> = action.command.iter().filter_map(|word| argument(word)).collect();
        let unlisted = named.iter().any(|name| !action.values.contains_key(*name));
        if unlisted || action.values.keys().any(|name| !named.contains(&name.as_str())) {
            table
                .reject("values", "each name here stands in `command` as a word of its own, {NAME}, and no other does");
        }
        action
    }

    /// The command with `given` filled in.
    pub fn with(&self, given: &[(String, String)]) -> Result<Vec<String>, ArgumentError> {
        if let Some((name, _)) = given.iter().find(|(name, _)| !self.values.contains_key(name)) {
            return Err(ArgumentError::Unknown(name.clone()));
        }
        let fill = |word: &String| {
            let Some((name, patterns)) = argument(word).and_then(|name| self.values.get_key_value(name)) else {
                return Ok(word.clone());
            };
            let value = given.iter().find(|(other, _)| other == name).map(|(_, value)| value);
            let fits =
                |value: &&String| patterns.iter().any(|one| one == *value || is_plain(value) && glob(one, value));
            value.filter(fits).cloned().ok_or_else(|| ArgumentError::Unlisted(name.clone(), patterns.clone()))
        };
        self.command.iter().map(fill).collect()
    }
}

/// No option, path, pattern or shell syntax.
fn is_plain(value: &str) -> bool {
    let known = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"@._:-".contains(&byte));
    known && value.len() <= 128 && value.starts_with(|c: char| c.is_ascii_alphanumeric())
}

fn argument(word: &str) -> Option<&str> {
    let name = word.strip_prefix('{')?.strip_suffix('}')?;
    super::agents::is_name(name).then_some(name)
}

fn read_table(table: &mut Table) -> Actions {
    table.names().into_iter().map(|name| (name.to_owned(), table.section(name, Action::read))).collect()
}

fn read_file(input: Input) -> Result<Actions, ConfigError> {
    match source::read(input.path) {
        Ok(text) => reader::parse_section(Input { text: &text, ..input }, "actions", read_table),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Actions::new()),
        Err(error) => Err(ConfigError::whole_file(input.path, &format!("cannot read the actions: {error}"))),
    }
}

pub(super) fn read(root: &mut Table) -> Actions {
    let input = root.file.input;
    let mut actions = read_file(Input { path: &input.path.with_file_name(BESIDE), ..input }).unwrap_or_else(|error| {
        root.reject("actions", &error.to_string());
        Actions::new()
    });
    actions.extend(root.section("actions", read_table));
    actions
}

impl Source {
    /// Where actions may be listed. The later file wins.
    pub fn action_files(&self) -> [PathBuf; 2] {
        [self.path().with_file_name(BESIDE), self.path().to_owned()]
    }

    /// Reads nothing else: no secret, and nothing from the chat.
    pub fn actions_in(&self, path: &Path) -> Result<Actions, ConfigError> {
        read_file(Input { path, ..self.input("") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;

    #[test]
    fn only_listed_or_plain_values_are_filled_in() {
        let text = "[actions.a]\ncommand = ['tool', '{x}', '{{.Names}}']\nvalues.x = ['my tv', '*.service']";
        let action = &Settings::for_test(Path::new("/nonexistent"), text).actions["a"];
        let with = |value: &str| action.with(&[("x".into(), value.into())]);
        assert_eq!(with("my tv").unwrap(), ["tool", "my tv", "{{.Names}}"]);
        assert!(with("a@1.service").is_ok() && action.with(&[]).is_err());
        for value in ["other", "-f.service", "../a.service", "a b.service", "$(id).service", "a*.service"] {
            assert!(with(value).is_err(), "{value}");
        }
    }
}
