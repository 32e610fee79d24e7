//! What the owner is told about skills.

use std::fmt::Write;

use serde_json::{Value, json};

use super::{Library, Skill, install, scan};
use crate::types::text;
use crate::types::words::{count, list};

impl Library {
    /// For a chat.
    pub fn overview(&self) -> String {
        let mut lines: Vec<_> =
            self.ready().map(|skill| format!("• {}: {}", skill.manifest.name, skill.summary())).collect();
        let off = self.skills.iter().filter(|skill| !skill.obstacles.is_empty());
        let off: Vec<_> = off.map(|skill| skill.manifest.name.clone()).collect();
        lines.extend((!off.is_empty()).then(|| format!("Off until something is set up: {}.", list(&off))));
        lines.extend(
            (!self.is_sound()).then(|| format!("I could not load {}.", count(self.problems.len() as u64, "skill"))),
        );
        if lines.is_empty() { "There are no skills.".to_owned() } else { lines.join("\n") }
    }

    pub fn readiness(&self) -> String {
        format!("{} of {} skills are ready.", self.ready().count(), self.skills.len())
    }

    /// Every skill, with why it is off if it is.
    pub fn list(&self) -> String {
        let off = self.skills.iter().filter(|skill| !skill.obstacles.is_empty());
        let lines = self.ready().chain(off).map(|skill| {
            let (name, description) = (&skill.manifest.name, text::line(&skill.manifest.description, 70));
            format!("{name} ({}), {}\n  {description}", skill.source.name(), skill.state())
        });
        let lines: Vec<_> = lines.chain(self.problems.iter().map(|problem| format!("Not loaded: {problem}"))).collect();
        if lines.is_empty() { "There are no skills.".to_owned() } else { lines.join("\n") }
    }

    pub fn to_json(&self) -> Value {
        json!({ "skills": self.skills.iter().map(Skill::to_json).collect::<Value>(), "problems": self.problems })
    }

    /// Whether everything that looks like a skill was loaded.
    pub fn is_sound(&self) -> bool {
        self.problems.is_empty()
    }

    /// All that needs the owner's attention.
    pub fn check(&self) -> String {
        let mut text = self.readiness();
        for skill in &self.skills {
            let off = (!skill.obstacles.is_empty()).then(|| skill.state());
            for remark in off.into_iter().chain(skill.remarks()) {
                let _ = write!(text, "\n{}: {remark}", skill.manifest.name);
            }
        }
        for skill in &self.overridden {
            let _ = write!(text, "\n{}: overrides the one in {}", skill.manifest.name, skill.folder.display());
        }
        self.problems.iter().fold(text, |text, problem| format!("{text}\nNot loaded: {problem}"))
    }
}

impl Skill {
    /// The start of its description. Never empty, which Telegram's menu would refuse.
    pub fn summary(&self) -> String {
        let first = self.manifest.description.split(". ").next().unwrap_or_default().trim_end_matches('.');
        Some(text::line(first, 100)).filter(|it| it.trim().chars().count() > 2).unwrap_or("A skill".to_owned())
    }

    /// For a chat.
    pub fn overview(&self) -> String {
        let state = if self.obstacles.is_empty() { "It is ready." } else { "It is off until something is set up." };
        format!("{}: {}\n{state}", self.manifest.name, text::line(&self.manifest.description, 1024))
    }

    pub fn info(&self) -> String {
        let manifest = &self.manifest;
        let variables: Vec<_> = self.keys.iter().map(|(variable, _)| variable.as_str()).collect();
        let facts = [
            ("State", self.state()),
            ("Source", self.source.name().to_owned()),
            ("From", install::origin(self).map(|origin| origin.to_string()).unwrap_or_default()),
            ("File", self.location().display().to_string()),
            ("Homepage", manifest.homepage.clone().unwrap_or_default()),
            ("Keys", variables.join(", ")),
            ("Its author installs its programs with", manifest.install_hints.join("; ")),
        ];
        let facts = facts.iter().filter(|(_, fact)| !fact.is_empty()).map(|(label, fact)| format!("\n{label}: {fact}"));
        let remarks = self.remarks().into_iter().map(|remark| format!("\n{remark}"));
        format!(
            "{}: {}{}",
            manifest.name,
            text::line(&manifest.description, 1024),
            facts.chain(remarks).collect::<String>()
        )
    }

    pub fn to_json(&self) -> Value {
        let mut json = json!(self.manifest);
        json["source"] = json!(self.source.name());
        json["path"] = json!(self.location().to_string_lossy());
        json["ready"] = json!(self.obstacles.is_empty());
        json["obstacles"] = json!(self.obstacles);
        json
    }

    fn state(&self) -> String {
        if self.obstacles.is_empty() { "ready".to_owned() } else { format!("off: {}", self.obstacles.join("; ")) }
    }

    fn remarks(&self) -> Vec<String> {
        let findings = match self.bundle() {
            Ok(bundle) => scan::scan(&bundle).iter().map(ToString::to_string).collect(),
            Err(error) => vec![format!("not scanned: {error}")],
        };
        self.manifest.warning.map(str::to_owned).into_iter().chain(findings).collect()
    }
}
