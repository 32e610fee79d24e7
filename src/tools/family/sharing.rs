//! Skills and MCP servers that an owner has shared. A member's commands run apart from the owner's, and get no key but
//! by a sealed script.

use std::path::PathBuf;

use super::{Commands, Service};
use crate::config::{Live, Settings};
use crate::sandbox::{Command, Sandbox};
use crate::skills::{Library, Skill};
use crate::tools::target::notes_folder;
use crate::tools::{Call, Failure, Tools};
use crate::types::text;

pub const EXEC_DESCRIPTION: &str = "Run a shared skill's command.";
/// A short skill is given whole, which saves a round.
const WHOLE_BYTES: usize = 3000;

#[derive(Debug, thiserror::Error)]
pub enum NotShareable {
    #[error("There is no skill or MCP server called {name}. There are: {known}.")]
    Unknown { name: String, known: String },
    #[error("The skill {0} is off, so sharing it would do nothing: {1}.")]
    Off(String, String),
    #[error(
        "The skill {0} is among the owner's own files. Propose it with the skills tool, and share it once installed."
    )]
    NotInstalled(String),
    #[error(
        "The skill {0} hands its key to any command, so sharing it would give the key away. A sealed skill does not."
    )]
    OpenKey(String),
    #[error(
        "The skill {0} works on the owner's own files or devices. The family's notes are in family-notes/ already."
    )]
    OwnersFiles(String),
    #[error("Sharing {0} would do nothing, since the setting {1} keeps its tools from everyone but owners.")]
    Barred(String, String),
}

/// These built-in skills have nothing to work on outside the owner's workspace and devices.
const FOR_OWNERS: [&str; 4] = ["notes", "morning-brief", "skill-writing", "hardware"];

/// The service of this name, and what it is for.
pub(super) fn find(settings: &Settings, name: &str) -> Result<(Service, String), NotShareable> {
    let bar = |tool: &str| {
        let mut tables = [&settings.tools.everyone, &settings.tools.guests].into_iter();
        let rule = tables.find_map(|table| table.bars(tool));
        rule.map_or(Ok(()), |rule| Err(NotShareable::Barred(name.to_owned(), rule)))
    };
    if let Some((name, server)) = settings.mcp.get_key_value(&name.to_lowercase()) {
        bar("mcp")?;
        return Ok((Service::McpServer(name.clone()), server.description.clone().unwrap_or_default()));
    }
    let library = Library::load(settings);
    let skill = library.find(name).map_err(|_| {
        let names = library.ready().map(|skill| &skill.manifest.name).chain(settings.mcp.keys());
        NotShareable::Unknown { name: text::line(name, 64), known: names.cloned().collect::<Vec<_>>().join(", ") }
    })?;
    let name = skill.manifest.name.clone();
    let commands = match &skill.manifest.protected {
        _ if !skill.obstacles.is_empty() => return Err(NotShareable::Off(name, skill.obstacles.join("; "))),
        _ if FOR_OWNERS.contains(&name.as_str()) => return Err(NotShareable::OwnersFiles(name)),
        _ if !skill.is_fixed() => return Err(NotShareable::NotInstalled(name)),
        _ if skill.has_open_keys() => return Err(NotShareable::OpenKey(name)),
        Some(_) => Commands::Script,
        None if skill.needs_commands() => Commands::Any,
        None => Commands::None,
    };
    if commands != Commands::None {
        bar("exec")?;
    }
    Ok((Service::Skill { name, commands }, text::line(&skill.manifest.description, 200)))
}

fn skills<'a>(library: &'a Library, shared: &'a [Service]) -> impl Iterator<Item = &'a Skill> {
    library.ready().filter(|skill| skill.is_fixed() && shared.iter().any(|it| it.is_skill(&skill.manifest.name)))
}

/// Which the member's file tools and commands may read.
pub fn skill_folders(settings: &Settings, shared: &[Service]) -> Vec<PathBuf> {
    if shared.is_empty() {
        return Vec::new();
    }
    skills(&Library::load(settings), shared).map(|skill| skill.folder().to_owned()).collect()
}

/// Refuses a command that no shared skill could need.
pub fn admit_command(call: &Call, is_sealed_script: bool) -> Result<(), Failure> {
    let runs_any = |it: &Service| matches!(it, Service::Skill { commands: Commands::Any, .. });
    if is_sealed_script || !call.policy.runs_apart() || call.policy.shared.iter().any(runs_any) {
        return Ok(());
    }
    let reason = "only a shared skill's script runs here: alone, by its whole path, as its instructions say.";
    Err(Failure::refused("what the owner has shared", reason))
}

/// Each chat has folders of its own for its commands, which see no grant, no host and no other skill of the owner's.
pub fn sandbox_apart(call: &Call, command: &mut Command) -> Sandbox {
    command.only_skills = Some(skill_folders(call.settings, &call.policy.shared));
    let name = format!("family-{:016x}", text::fingerprint(&notes_folder(&call.caller.session)));
    call.tools.sandbox.with_settings(Live::new(call.settings.of_parser(&name)))
}

impl Tools {
    pub(super) fn shared_skills_for_prompt(&self, shared: &[Service], mut room: usize) -> Vec<(String, String)> {
        if shared.is_empty() {
            return Vec::new();
        }
        let mut section = |skill: &Skill| {
            let file = std::fs::read_to_string(skill.location()).unwrap_or_default();
            let body = file.split_once("\n---").map_or("", |(_, body)| body.trim());
            // Setting it up is an owner's business.
            let usage = body.split("\nSet-up:").next().unwrap_or_default();
            let usage = match usage.trim().replace("{baseDir}", &skill.folder().to_string_lossy()) {
                usage if usage.len() <= WHOLE_BYTES.min(room) => usage,
                _ => format!("Read {} first. {{baseDir}} there is its folder.", skill.location().display()),
            };
            room = room.saturating_sub(usage.len());
            let about = text::line(&skill.manifest.description, 200);
            (format!("The skill {}, which the owner has shared", skill.manifest.name), format!("{about}\n{usage}"))
        };
        skills(&Library::load(&self.live.get()), shared).map(&mut section).collect()
    }
}
