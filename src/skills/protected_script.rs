//! A sealed skill's keys go to its one script and to no command that the model wrote. So the script's rules hold even
//! when the model is fooled, and an owner can be asked before its graver verbs.

use std::path::PathBuf;

use super::{Library, Skill};
use crate::config::HostRule;
use crate::sandbox::SYSTEM_PATH;

/// One run of such a script.
pub struct ScriptRun {
    pub env: Vec<(String, String)>,
    /// What it reaches without a question of their own.
    pub hosts: Vec<HostRule>,
    /// What an owner must allow first.
    pub question: Option<String>,
    pub acts_outside: bool,
    /// Whether its output is a stranger's text, if its skill says.
    pub shows_strangers_text: Option<bool>,
    /// A question in plain words, and the labels of the words after the first. It may be empty.
    pub wording: Vec<String>,
}

impl Library {
    /// Each sealed skill that is ready, with its script.
    pub fn protected_scripts(&self) -> impl Iterator<Item = (&Skill, PathBuf)> {
        let fixed = self.ready().filter(|skill| !skill.source.model_can_write());
        fixed.filter_map(|skill| Some((skill, skill.folder.join(&skill.manifest.protected.as_ref()?.script))))
    }
}

impl Skill {
    pub fn script_run(&self, arguments: &[&str]) -> ScriptRun {
        let mut env: Vec<_> = self.keys.iter().map(|(name, key)| (name.clone(), key.expose().to_owned())).collect();
        let mut hosts: Vec<_> = env.iter().flat_map(|(_, key)| key.split_whitespace()).filter_map(host).collect();
        env.push(("PATH".to_owned(), SYSTEM_PATH.to_owned()));

        let asks = |verbs: &[String]| verbs.iter().any(|verb| arguments.first() == Some(&verb.as_str()));
        let question = self.manifest.protected.as_ref().filter(|protected| asks(&protected.ask)).map(|protected| {
            // A skill's text grants nothing, so these count only because the owner sees them.
            let addresses = arguments.iter().copied().filter(|word| word.starts_with("https://"));
            hosts.extend(protected.hosts.iter().map(String::as_str).chain(addresses).filter_map(host));
            let reach = match protected.hosts.join(", ") {
                listed if listed.is_empty() => listed,
                listed => format!("\n\nIt may reach {listed}"),
            };
            format!("{}: {}{reach}", self.manifest.name, arguments.join("\n"))
        });
        let protected = self.manifest.protected.as_ref();
        // What it may reach is only in the question above.
        let wording = protected.filter(|it| it.hosts.is_empty()).and_then(|it| it.wording.get(*arguments.first()?));
        ScriptRun {
            env,
            hosts,
            question,
            acts_outside: protected.is_some_and(|it| asks(&it.outside)),
            shows_strangers_text: protected.and_then(|it| it.strangers.as_deref()).map(asks),
            wording: wording.cloned().unwrap_or_default(),
        }
    }
}

/// The one host in an address, or in `name.example[:port]`.
fn host(word: &str) -> Option<HostRule> {
    let authority = match word.split_once("://") {
        Some((_, rest)) => rest.split(['/', '?']).next(),
        None => word.contains('.').then_some(word),
    };
    HostRule::parse(authority.filter(|authority| !authority.contains('*'))?)
}
