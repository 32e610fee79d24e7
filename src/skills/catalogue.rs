//! What the prompt says about skills.

use super::{Library, Skill};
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

impl Library {
    /// Within `room` bytes: descriptions are shortened, then left out, and then the weakest skills are.
    pub fn catalogue(&self, room: usize, may_propose: bool) -> String {
        let room = room.min(MAX_BYTES);
        let skills: Vec<_> = self.ready().filter(|skill| skill.manifest.model_invocable).collect();
        let has_keys = skills.iter().any(|skill| !skill.open_keys().is_empty());
        let advice = [(USAGE, !skills.is_empty()), (KEYS, has_keys), (LEARNING, may_propose)];
        let advice: Vec<_> = advice.iter().filter(|(_, applies)| *applies).map(|(line, _)| *line).collect();
        for description_bytes in [1024, 300, 150, 80] {
            let lines = skills.iter().map(|skill| format!("\n{}", entry(skill, description_bytes)));
            let whole = advice.join("\n") + &lines.collect::<String>();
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

fn entry(skill: &Skill, description_bytes: usize) -> String {
    let description = text::line(&skill.manifest.description, description_bytes);
    let keys: String = skill.open_keys().iter().map(|(variable, _)| format!(" Key: {variable}")).collect();
    format!("- {} ({}): {description}{keys}", skill.manifest.name, skill.location().display())
}
