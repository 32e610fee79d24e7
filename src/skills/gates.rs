//! Whether a skill can work here, and which keys it gets.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{Manifest, Source, hermes};
use crate::config::{Secret, Settings, SkillEntry};
use crate::host::hardware::Hardware;
use crate::sandbox;

/// They go by the name alone: with `skillKey`, a skill could claim another's.
pub fn keys(manifest: &Manifest, source: Source, settings: &Settings) -> Vec<(String, Secret)> {
    let Some(entry) = settings.skills.entries.get(&manifest.name).filter(|_| !source.model_can_write()) else {
        return Vec::new();
    };
    let primary = manifest.primary_env.clone().filter(|name| SkillEntry::may_set(name));
    primary.zip(entry.api_key.clone()).into_iter().chain(entry.env.iter().cloned()).collect()
}

/// Each reason why the skill is off.
pub fn obstacles(manifest: &Manifest, source: Source, settings: &Settings) -> Vec<String> {
    let (Manifest { name, gates, .. }, agent) = (manifest, &settings.agent_id);
    let is_off = |key: &&String| settings.skills.entries.get(*key).is_some_and(|entry| !entry.enabled);
    if let Some(key) = [name].into_iter().chain(&manifest.skill_key).find(is_off) {
        return vec![format!("turned off; to turn it on, send /config unset skills.entries.{key}.enabled")];
    }
    if settings.skills.agents.get(agent).is_some_and(|names| !names.contains(name)) {
        return vec![format!("not listed for {agent}; to list it, send /config add skills.agents.{agent} {name}")];
    }
    if !gates.os.is_empty() && !gates.os.iter().any(|os| os.eq_ignore_ascii_case("linux")) {
        return vec![format!("only for {}", gates.os.join(", "))];
    }
    if gates.always {
        return Vec::new();
    }

    let environment = sandbox::environment(settings, Some(&settings.home_dir()));
    let lacks = |program: &&String| !is_on_path(&environment, program);
    let mut found: Vec<_> =
        gates.bins.iter().filter(lacks).map(|program| format!("needs the program {program}")).collect();
    if !gates.any_bins.is_empty() && gates.any_bins.iter().all(|program| lacks(&program)) {
        found.push(format!("needs one of the programs {}", gates.any_bins.join(", ")));
    }
    if gates.hardware && !Hardware::is_any_here() {
        found.push("needs a USB camera, GPIO or I2C".to_owned());
    }
    let keys = keys(manifest, source, settings);
    let given: Vec<_> = keys.iter().map(|(name, _)| name).chain(environment.iter().map(|(name, _)| name)).collect();
    for variable in gates.env.iter().filter(|variable| !given.contains(variable)) {
        found.push(if source.model_can_write() {
            format!("needs {variable}, and gets no key while the model can write it: install it first")
        } else if manifest.primary_env.as_ref() == Some(variable) {
            format!("needs {variable}: send /secret {name} and the key")
        } else {
            format!("needs {variable}: send /secret skills.entries.{name}.env.{variable} and its value")
        });
    }
    let is_channel =
        |key: &str| settings.channels.iter().any(|it| key.starts_with(&format!("channels.{}", it.channel)));
    let unmet = gates.config.iter().filter(|key| !is_channel(key));
    found.extend(unmet.map(|key| format!("needs OpenClaw's setting {key}")));
    let is_here = |tool: &&String| hermes::has_like(tool, settings);
    found.extend(gates.hermes.iter().filter(|tool| !is_here(tool)).map(|tool| format!("needs Hermes's {tool}")));
    found.extend(
        gates.fallback_for.iter().find(is_here).map(|tool| format!("only stands in for {tool}, which is here")),
    );
    found
}

/// Whether commands have each of these programs.
pub fn present(programs: &[String], settings: &Settings) -> Vec<bool> {
    let environment = sandbox::environment(settings, Some(&settings.home_dir()));
    programs.iter().map(|program| is_on_path(&environment, program)).collect()
}

fn is_on_path(environment: &[(String, String)], program: &str) -> bool {
    let path = environment.iter().find(|(variable, _)| variable == "PATH").map_or("", |(_, path)| path);
    let runs = |folder| {
        let found = Path::new(folder).join(program).metadata();
        found.is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    !program.contains('/') && path.split(':').any(runs)
}
