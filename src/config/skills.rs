//! `[skills]`: where skills come from, which are on, and their keys.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::slice;

use super::fields::Url;
use super::paths::passes_through;
use super::reader::Table;
use super::{Secret, Settings};
use crate::types::{redact, text};

#[derive(Clone, Debug, PartialEq)]
pub struct Skills {
    pub extra_dirs: Vec<PathBuf>,
    /// `~/.agents/skills` of the user who runs peaclaw.
    pub personal_dir: Option<PathBuf>,
    pub registry: String,
    pub token: Option<Secret>,
    pub entries: BTreeMap<String, SkillEntry>,
    /// An agent that is listed here has only these skills.
    pub agents: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SkillEntry {
    pub enabled: bool,
    /// For the variable that the skill calls its `primaryEnv`.
    pub api_key: Option<Secret>,
    pub env: Vec<(String, Secret)>,
}

impl Skills {
    pub(super) fn read(table: &mut Table) -> Self {
        let variable = table.file.variable;
        let registry = table.get("registry").or_else(|| Url::parse(&variable("CLAWHUB_URL")?));
        Self {
            extra_dirs: table.list("extra_dirs"),
            personal_dir: table.file.resolve("~/.agents/skills").ok(),
            registry: registry.map_or_else(|| "https://clawhub.ai".to_owned(), |Url(url)| url),
            token: table.get("token").or_else(|| Some(Secret::new(&variable("CLAWHUB_TOKEN")?))),
            entries: table.section("entries", |all| {
                let entries = all.names().into_iter().map(|name| {
                    let entry = all.section(name, SkillEntry::read);
                    entry.api_key.iter().for_each(|key| learn_password(name, key.expose()));
                    (name.to_owned(), entry)
                });
                entries.collect()
            }),
            agents: table
                .section("agents", |all| all.names().into_iter().map(|id| (id.to_owned(), all.list(id))).collect()),
        }
    }
}

/// A skill's key can be an account whose end is the password, which is as secret by itself.
fn learn_password(skill: &str, key: &str) {
    // Only a key that has been learned, since a rehearsal's is not.
    if !redact::holds_known(key) {
        return;
    }
    let words: Vec<_> = key.split_whitespace().collect();
    match words[..] {
        // An app password is shown in groups of letters, and works without the spaces too.
        [_address, _imap, _smtp, ref password @ ..] if skill == "mail" => {
            redact::learn(&password.join(" "));
            redact::learn(&password.concat());
        }
        [_, .., last] => redact::learn(last),
        _ => {}
    }
}

impl SkillEntry {
    fn read(table: &mut Table) -> Self {
        let mut env = Vec::new();
        table.section("env", |variables| {
            for name in variables.names() {
                if !Self::may_set(name) {
                    variables.reject(name, "a skill may not set this; it is no variable's name, or it steers programs");
                }
                env.extend(variables.get(name).map(|value| (name.to_owned(), value)));
            }
        });
        Self { enabled: table.get("enabled").unwrap_or(true), api_key: table.get("api_key"), env }
    }

    /// Whether this is a variable's name, and not one that decides what a program loads or where it connects.
    pub fn may_set(name: &str) -> bool {
        const STEERING: &str =
            "PATH HOME TMPDIR SHELL IFS ENV BASH_ENV NODE_OPTIONS PYTHONPATH PYTHONHOME PYTHONSTARTUP PERL5OPT RUBYOPT";
        let upper = name.to_ascii_uppercase();
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && !text::has_word(STEERING, &upper)
            && !upper.starts_with("LD_")
            && !upper.ends_with("_PROXY")
    }
}

impl Settings {
    /// Installed and built-in skills. Commands and the file tools can read it, and cannot write it.
    pub fn skills_dir(&self) -> PathBuf {
        self.state_dir.join("skills")
    }

    /// The folders of skills outside the state directory that commands and the file tools can read.
    pub fn outside_skill_dirs(&self) -> impl Iterator<Item = &PathBuf> {
        let all = self.skills.extra_dirs.iter().chain(&self.skills.personal_dir);
        all.filter(|folder| folder.is_dir() && self.skill_dir_fault(folder).is_none())
    }

    /// Why a folder cannot be shown to commands, or cannot be trusted with keys.
    pub fn skill_dir_fault(&self, folder: &Path) -> Option<String> {
        let folder = folder.to_owned();
        let overlaps = self.record.writable.iter().any(|inner| passes_through(inner, slice::from_ref(&folder)));
        self.reading_fault(&folder).or_else(|| overlaps.then(|| "the model can write in it".to_owned()))
    }
}
