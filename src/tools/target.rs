//! Which folder a file tool's path belongs to, for this caller.

use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};

use super::family::{self, FAMILY_NOTES, sharing};
use super::policy::Policy;
use super::{Call, Failure, Tools};
use crate::config::{Privilege, Revision, Verb};
use crate::types::{Caller, MAIN_AGENT, Rights, Role, SessionKey, text};
use crate::workspace::Workspace;

const SYSTEM_FOLDERS: [&str; 9] = ["/boot", "/dev", "/etc", "/proc", "/root", "/run", "/sys", "/usr", "/var/lib"];

pub fn explain(policy: &Policy, caller: &Caller) -> String {
    if policy.grants(Privilege::Workspace) {
        "File tools reach the workspace, the commands' home and granted folders.".to_owned()
    } else if policy.role == Role::Family {
        "File tools reach only this chat's notes and the family's.".to_owned()
    } else {
        format!("File tools reach only this chat's notes, in {}.", notes_folder(&caller.session))
    }
}

/// A group's topics share a folder, and no other sessions do: `_` stands only for a colon, and anything unusual is escaped.
pub fn notes_folder(session: &SessionKey) -> String {
    let mut folder = String::from("notes/");
    for byte in session.without_group_topic().as_str().bytes() {
        match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'-' => folder.push(byte.into()),
            b':' => folder.push('_'),
            _ => drop(write!(folder, "%{byte:02x}")),
        }
    }
    folder
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

/// A path, and the folder that it may not leave.
pub struct Target {
    workspace: Workspace,
    area: Area,
    path: String,
    /// The path as the model wrote it.
    pub name: String,
    /// Whether the owner is being offered to grant its folder.
    offered: bool,
}

enum Area {
    Workspace,
    /// A guest's part of the workspace, or the family's.
    Notes(String),
    Home(PathBuf),
    Granted(PathBuf),
}

impl Target {
    pub fn find(call: &Call, path: &str, access: Access) -> Result<Self, Failure> {
        let target = Self::of(call.tools, &call.policy, call.caller, path, access)?;
        let offered = matches!(target.area, Area::Workspace) && offer_folder(call, Path::new(&target.path), access);
        let folder = match &target.area {
            Area::Workspace => Some(""),
            Area::Notes(notes) => Some(notes.as_str()),
            Area::Home(_) | Area::Granted(_) => None,
        };
        if let Some(folder) = folder.filter(|_| access == Access::Write) {
            if folder == FAMILY_NOTES {
                family::note_write(call);
            }
            call.changes.expect_at(target.workspace.whereabouts(&Path::new(folder).join(&target.path)));
        }
        Ok(Self { offered, ..target })
    }

    pub fn of(tools: &Tools, policy: &Policy, caller: &Caller, path: &str, access: Access) -> Result<Self, Failure> {
        let settings = tools.live.get();
        let inside = |folder: &Path| Path::new(path).strip_prefix(folder).ok().and_then(Path::to_str);
        let grants = &settings.exec.sandbox;
        let readable = grants.readable.iter();
        let installed = settings.skills_dir();
        let readable = readable.chain([&installed]).chain(settings.outside_skill_dirs());
        let mut folders = grants.writable.iter().chain(readable.filter(|_| access == Access::Read));
        let granted = folders.find_map(|folder| Some((folder, inside(folder)?)));
        let (area, inner) = if !policy.grants(Privilege::Workspace) {
            let skills =
                if access == Access::Read { sharing::skill_folders(&settings, &policy.shared) } else { Vec::new() };
            let shared = || family::path_in_family_notes(&tools.workspace, caller, path);
            match skills.into_iter().find_map(|folder| Some((inside(&folder)?, folder))) {
                Some((inner, folder)) => (Area::Granted(folder), inner),
                None => match (policy.role == Role::Family).then(shared).flatten() {
                    Some(inner) => (Area::Notes(FAMILY_NOTES.to_owned()), inner),
                    None => (Area::Notes(notes_folder(&caller.session)), path),
                },
            }
        } else if let Some(inner) = inside(&settings.workspace_dir()) {
            (Area::Workspace, inner)
        } else if let Some(inner) = inside(Path::new("~")).or_else(|| inside(&settings.home_dir())) {
            (Area::Home(settings.home_dir()), inner)
        } else if let Some((folder, inner)) = granted {
            settings.check_grants().map_err(|error| Failure::Error(error.to_string()))?;
            match (folder.parent(), folder.file_name().and_then(|name| name.to_str())) {
                // A single file was granted.
                (Some(parent), Some(name)) if inner.is_empty() && folder.is_file() => {
                    (Area::Granted(parent.into()), name)
                }
                _ => (Area::Granted(folder.clone()), inner),
            }
        } else {
            (Area::Workspace, path)
        };
        if matches!(area, Area::Workspace) && tools.leads_to_a_members_notes(caller, inner) {
            return Err(Failure::refused("the family's privacy", "those are a family member's own notes."));
        }
        let workspace = tools.workspace.try_clone().map_err(|error| format!("Cannot open the workspace: {error}."))?;
        Ok(Self { workspace, area, path: inner.to_owned(), name: text::line(path, 200), offered: false })
    }

    /// Does something to the file, and words any failure for the model.
    pub fn attempt<T>(&self, verb: &str, act: impl FnOnce(&Workspace, &str) -> io::Result<T>) -> Result<T, Failure> {
        let folder = match &self.area {
            Area::Workspace => self.workspace.try_clone(),
            Area::Notes(notes) => self.workspace.subfolder(notes),
            Area::Home(home) => Workspace::open(home),
            Area::Granted(folder) => Workspace::existing(folder),
        };
        let _demoted = matches!(self.area, Area::Granted(_)).then(|| self.workspace.act_as_owner());
        folder.and_then(|folder| act(&folder, &self.path)).map_err(|error| self.failure(verb, &error))
    }

    fn failure(&self, verb: &str, error: &io::Error) -> Failure {
        let name = &self.name;
        // The folder's refusals, unlike the kernel's, have no number.
        let escapes = error.kind() == io::ErrorKind::PermissionDenied && error.raw_os_error().is_none();
        match error.kind() {
            _ if escapes && matches!(self.area, Area::Notes(_)) => {
                Failure::refused("tools.guests", &format!("{name} is not in this chat's notes. Use a relative path."))
            }
            _ if escapes && self.offered => Failure::refused(
                "the workspace boundary",
                &format!(
                    "{name} is outside the workspace. The owner has been asked to grant its folder; you will hear."
                ),
            ),
            _ if escapes => Failure::refused(
                "the workspace boundary",
                &format!("{name} is outside the workspace and the folders granted to {verb}. Use a relative path."),
            ),
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                format!("Cannot {verb} {name}: the disk is full. The file is unchanged. Tell the user.").into()
            }
            _ => format!("Cannot {verb} {name}: {error}.").into(),
        }
    }
}

/// Only a folder that may well hold the owner's own files is worth a question.
fn offer_folder(call: &Call, path: &Path, access: Access) -> bool {
    let hidden = |path: &Path| path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
    if call.caller.rights != Rights::Owner || !path.is_absolute() || hidden(path) {
        return false;
    }
    let folder = path.ancestors().find(|folder| folder.is_dir()).and_then(|folder| folder.canonicalize().ok());
    let Some(folder) = folder.filter(|folder| folder.iter().count() > 2 && !hidden(folder)) else { return false };
    if SYSTEM_FOLDERS.iter().any(|system| folder.starts_with(system)) || folder.parent() == Some(Path::new("/home")) {
        return false;
    }
    let list = if access == Access::Read { "readable" } else { "writable" };
    let key = match call.settings.agent_id.as_str() {
        MAIN_AGENT => format!("exec.{list}"),
        agent => format!("agents.{agent}.exec.{list}"),
    };
    let Ok(add) = Revision::of_text(Verb::Add, &key, &folder.to_string_lossy()) else { return false };
    let words = add.explain(call.settings, &|_| None);
    call.host.offer(&format!("I was refused a folder. {} {}", words.question, words.risk), add)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_groups_topics_share_notes() {
        assert_eq!(notes_folder(&SessionKey::new("telegram:group:-4")), "notes/agent_main_telegram_group_-4");
        assert_eq!(notes_folder(&SessionKey::new("telegram:group:-4:topic:7")), "notes/agent_main_telegram_group_-4");
        assert_eq!(notes_folder(&SessionKey::new("a_/..")), "notes/agent_main_a%5f%2f%2e%2e");
    }
}
