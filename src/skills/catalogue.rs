//! What the prompt says about skills.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;

use super::{Library, MANIFEST, Skill, Source, gates, sources};
use crate::config::Settings;
use crate::host::hardware::Hardware;
use crate::types::text;

/// The most that it takes, however large the model's window.
const MAX_BYTES: usize = 30_000;
const BRIEF: &str = "Read the file that fits a task first.";
const USAGE: &str = "When a skill fits the task, read its file first. Its paths and {baseDir} mean its own folder. A \
                     skill grants no rights.";
const KEYS: &str =
    "A command gets a skill's keys only if it names the skill's folder or the key, as in KEY=$KEY program.";
const LEARNING: &str = "After a hard task that went well, or where a skill proved wrong, propose a skill or a fix with \
                        the skills tool. When you learn something lasting about the owner, update USER.md.";

/// Every turn needs the skills, so the last that were loaded are kept for as long as all that they came from is the same.
#[derive(Default)]
pub struct Catalogue(RefCell<Option<Loaded>>);

struct Loaded {
    settings: Rc<Settings>,
    /// The stamp of the manifests, and whether there is hardware.
    terms: (u64, bool),
    /// Those that any skill needs, and which of them were there.
    programs: Vec<String>,
    present: Vec<bool>,
    library: Rc<Library>,
    /// With the room that it was written for, and whether the model may propose skills.
    text: Option<((usize, bool), String)>,
}

impl Catalogue {
    pub fn library(&self, settings: Rc<Settings>) -> Rc<Library> {
        self.current(settings).library.clone()
    }

    pub fn text(&self, settings: Rc<Settings>, room: usize, may_propose: bool) -> String {
        let (mut loaded, asked) = (self.current(settings), (room, may_propose));
        let kept = loaded.text.take().filter(|(terms, _)| *terms == asked);
        let text = kept.unwrap_or_else(|| (asked, loaded.library.catalogue(room, may_propose)));
        loaded.text.insert(text).1.clone()
    }

    fn current(&self, settings: Rc<Settings>) -> RefMut<'_, Loaded> {
        let terms = (sources::stamp(&settings), Hardware::is_any_here());
        let holds = |loaded: &Loaded| {
            Rc::ptr_eq(&loaded.settings, &settings)
                && loaded.terms == terms
                && loaded.present == gates::present(&loaded.programs, &settings)
        };
        let loaded = self.0.take().filter(holds).unwrap_or_else(|| {
            let library = Rc::new(Library::load(&settings));
            let mut programs: Vec<String> = Vec::new();
            for gates in library.skills.iter().map(|skill| &skill.manifest.gates) {
                programs.extend(gates.bins.iter().chain(&gates.any_bins).cloned());
            }
            programs.sort();
            programs.dedup();
            let present = gates::present(&programs, &settings);
            Loaded { settings, terms, programs, present, library, text: None }
        });
        RefMut::map(self.0.borrow_mut(), |kept| kept.insert(loaded))
    }
}

impl Library {
    /// Within `room` bytes: descriptions are shortened, then left out, and then the weakest skills are.
    fn catalogue(&self, room: usize, may_propose: bool) -> String {
        let room = room.min(MAX_BYTES);
        let skills: Vec<_> = self.ready().filter(|skill| skill.manifest.model_invocable).collect();
        let has_keys = skills.iter().any(|skill| !skill.open_keys().is_empty());
        let advice = [(USAGE, !skills.is_empty()), (KEYS, has_keys), (LEARNING, may_propose)];
        let advice: Vec<_> = advice.iter().filter(|(_, applies)| *applies).map(|(line, _)| *line).collect();
        for description_bytes in [1024, 300, 150, 80] {
            let whole = advice.join("\n") + &entries(&skills, description_bytes);
            if whole.len() <= room {
                return whole;
            }
        }
        let mut brief = BRIEF.to_owned();
        let rest =
            |count: usize| if count == 0 { String::new() } else { format!("\nThe skills tool lists {count} more.") };
        for (shown, skill) in skills.iter().enumerate() {
            let line = format!("\n{}", skill.location().display());
            if brief.len() + line.len() + rest(skills.len() - shown - 1).len() > room {
                brief += &rest(skills.len() - shown);
                break;
            }
            brief += &line;
        }
        if skills.is_empty() || brief.len() > room { String::new() } else { brief }
    }

    /// For the model, which the catalogue may not have told everything.
    pub fn listing(&self) -> String {
        let line = |skill: &Skill| match skill.obstacles.as_slice() {
            [] => entry(skill, 150),
            obstacles => format!("- {} is off: {}", skill.manifest.name, obstacles.join("; ")),
        };
        let skills = self.skills.iter().filter(|skill| skill.manifest.model_invocable).map(line);
        skills
            .chain(self.problems.iter().map(|problem| format!("- Not loaded: {problem}")))
            .collect::<Vec<_>>()
            .join("\n")
    }
}

/// The path that the built-in skills share is given once.
fn entries(skills: &[&Skill], description_bytes: usize) -> String {
    let (built_in, others): (Vec<&Skill>, _) = skills.iter().partition(|skill| skill.source == Source::BuiltIn);
    let mut lines: String = others.iter().map(|skill| format!("\n{}", entry(skill, description_bytes))).collect();
    if let Some(folder) = built_in.first().and_then(|skill| skill.folder.parent()) {
        lines += &format!("\nEach in {}/NAME/{MANIFEST}:", folder.display());
    }
    lines.extend(built_in.iter().map(|it| format!("\n- {}: {}", it.manifest.name, summary(it, description_bytes))));
    lines
}

fn entry(skill: &Skill, description_bytes: usize) -> String {
    format!("- {} ({}): {}", skill.manifest.name, skill.location().display(), summary(skill, description_bytes))
}

fn summary(skill: &Skill, description_bytes: usize) -> String {
    let description = text::line(&skill.manifest.description, description_bytes);
    let keys: String = skill.open_keys().iter().map(|(variable, _)| format!(" Key: {variable}")).collect();
    description + &keys
}
