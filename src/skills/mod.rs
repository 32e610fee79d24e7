//! Skills: folders with a `SKILL.md` that the model reads when a task calls for it. They are looked for afresh at each
//! use, so nothing watches them and nothing goes stale. A skill's text grants no rights.

mod archive;
mod built_in;
mod bundle;
mod catalogue;
mod error;
#[cfg(any(test, fuzzing))]
#[path = "../testing/fuzz/skills.rs"]
pub mod fuzz;
mod gates;
mod hermes;
pub mod hub;
pub mod install;
pub mod json5;
pub mod mail;
mod manifest;
mod passed_over;
mod protected_script;
mod report;
mod scan;
mod sources;
mod yaml;

use std::path::{Path, PathBuf};

pub use built_in::{built_in_file, unpack};
pub use bundle::Bundle;
pub use catalogue::Catalogue;
use error::ManifestError;
pub use error::SkillError;
use manifest::Manifest;
pub use passed_over::PassedOver;
use sources::Source;

use crate::config::{Secret, Settings};
use crate::types::text;

const MANIFEST: &str = "SKILL.md";

pub struct Skill {
    pub manifest: Manifest,
    source: Source,
    folder: PathBuf,
    /// The folder that reading it may not leave.
    root: PathBuf,
    /// Why it is off. Empty if it is ready.
    pub obstacles: Vec<String>,
    keys: Vec<(String, Secret)>,
}

/// The skills of one agent, as they are now.
pub struct Library {
    /// Strongest source first.
    skills: Vec<Skill>,
    /// Those whose name a stronger source has taken.
    overridden: Vec<Skill>,
    /// What could not be loaded, and why.
    problems: Vec<String>,
}

impl Library {
    pub fn load(settings: &Settings) -> Self {
        let (found, problems) = sources::discover(settings);
        let mut library = Self { skills: Vec::new(), overridden: Vec::new(), problems };
        for mut skill in found {
            if library.skills.iter().any(|stronger| stronger.manifest.name == skill.manifest.name) {
                library.overridden.push(skill);
                continue;
            }
            skill.keys = gates::keys(&skill.manifest, skill.source, settings);
            skill.obstacles = gates::obstacles(&skill.manifest, skill.source, settings);
            library.skills.push(skill);
        }
        library
    }

    pub fn ready(&self) -> impl Iterator<Item = &Skill> {
        self.skills.iter().filter(|skill| skill.obstacles.is_empty())
    }

    /// The `SKILL.md` of each that the model cannot have changed.
    pub fn approved_texts(&self) -> impl Iterator<Item = String> {
        let approved = self.ready().filter(|skill| !skill.source.model_can_write());
        approved.filter_map(|skill| std::fs::read_to_string(skill.location()).ok())
    }

    /// By its name, in any spelling that gives the same slash command.
    pub fn find(&self, name: &str) -> Result<&Skill, SkillError> {
        let exact = self.skills.iter().find(|skill| skill.manifest.name == name);
        let near = || self.skills.iter().find(|skill| slug(&skill.manifest.name) == slug(name));
        exact.or_else(near).ok_or_else(|| SkillError::Unknown(text::line(name, 64)))
    }

    /// Whether there is a skill of exactly this name that has a use for `api_key`.
    pub fn takes_key(&self, name: &str) -> bool {
        self.skills.iter().any(|skill| skill.manifest.name == name && skill.manifest.primary_env.is_some())
    }

    /// Each slash command with its skill. A name in `taken` gets a number. Skills that are off keep theirs, so that
    /// the owner is told why.
    pub fn commands(&self, taken: &[&str]) -> Vec<(String, &Skill)> {
        let mut commands: Vec<(String, &Skill)> = Vec::new();
        for skill in self.skills.iter().filter(|skill| skill.manifest.user_invocable) {
            let mut stem = slug(&skill.manifest.name).replace('-', "_");
            stem.retain(|c| c.is_ascii());
            let stem = if stem.is_empty() { "skill" } else { &stem };
            let spell = |suffix: String| format!("{}{suffix}", &stem[..stem.len().min(32 - suffix.len())]);
            let mut names = (1..).map(|count| spell(if count == 1 { String::new() } else { format!("_{count}") }));
            let free =
                names.find(|name| !taken.contains(&name.as_str()) && commands.iter().all(|(own, _)| own != name));
            commands.extend(free.map(|name| (name, skill)));
        }
        commands
    }
}

impl Skill {
    pub fn location(&self) -> PathBuf {
        self.folder.join(MANIFEST)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether the model cannot have changed it.
    pub fn is_fixed(&self) -> bool {
        !self.source.model_can_write()
    }

    pub fn has_open_keys(&self) -> bool {
        !self.open_keys().is_empty()
    }

    /// Whether it names a program, or brings files that may be scripts.
    pub fn needs_commands(&self) -> bool {
        let is_script = |name: &str| !name.starts_with(['.', '_']) && !name.ends_with(".md");
        let mut files = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
        !self.manifest.gates.bins.is_empty()
            || !self.manifest.gates.any_bins.is_empty()
            || files.any(|file| is_script(&file.file_name().to_string_lossy()))
    }

    /// Those that the model's own commands can get.
    fn open_keys(&self) -> &[(String, Secret)] {
        if self.manifest.protected.is_some() { &[] } else { &self.keys }
    }

    fn is_named_in(&self, command: &str) -> bool {
        let goes_on = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        let names = |word: &str| command.split(word).skip(1).any(|rest| !rest.starts_with(goes_on));
        names(&self.folder.to_string_lossy()) || self.keys.iter().any(|(variable, _)| names(variable))
    }
}

/// The keys of each skill whose folder or variable `command` names. Other commands have no use for them.
pub fn keys_for(settings: &Settings, command: &str) -> Vec<(String, String)> {
    if settings.skills.entries.is_empty() {
        return Vec::new();
    }
    let library = Library::load(settings);
    let keys = library.ready().filter(|skill| skill.is_named_in(command)).flat_map(Skill::open_keys);
    keys.map(|(variable, value)| (variable.clone(), value.expose().to_owned())).collect()
}

/// A name as a folder's: its letters and digits in lower case, with hyphens between the words.
fn slug(name: &str) -> String {
    let name = name.to_lowercase();
    name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

/// The name for a skill that gives none, from the path that it came by.
pub fn stem(path: &str) -> &str {
    let last = path.trim_end_matches(MANIFEST).rsplit('/').find(|name| !name.is_empty()).unwrap_or_default();
    last.split('.').next().unwrap_or_default()
}
