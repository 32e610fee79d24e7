//! Where received and made files are kept, under safe names, and which of them go when some must.

use std::io;
use std::time::UNIX_EPOCH;

use crate::config::Privilege;
use crate::host::board::EARLIEST;
use crate::tools::policy::Policy;
use crate::tools::target::notes_folder;
use crate::tools::{Failure, Tools};
use crate::types::{Caller, Sink, UnixMs, text};
use crate::workspace::Workspace;

const RECEIVED: &str = "media/inbound";
pub const MADE: &str = "media/outbound";
const MOST_NAMES: usize = 100_000;
/// What the smallest file counts as, so that their number has a bound too.
const LEAST_WEIGHT: u64 = 16 << 10;
/// Without `max_mb`, this much is always kept, so that filling the disk is no way to delete it all.
const USUAL_BYTES: u64 = 500 << 20;

#[derive(Debug, thiserror::Error)]
enum NoRoom {
    #[error("it is larger than I may keep. An owner can ask me to allow more room for files")]
    TooLarge,
    #[error("my disk is full")]
    DiskFull,
}

/// One caller's part of the stored media.
pub struct MediaFolder {
    workspace: Workspace,
    /// A guest's notes folder with its slash, or nothing.
    root: String,
    max_bytes: Option<u64>,
}

/// Which files are to go.
#[derive(Clone, Copy)]
pub enum Surplus {
    OlderThan(UnixMs),
    /// The oldest beyond this many bytes.
    Beyond(u64),
    /// As many of the oldest as free this many bytes.
    ToFree(u64),
}

struct Stored {
    modified: UnixMs,
    bytes: u64,
    path: String,
}

impl Tools {
    pub fn media_folder(&self, caller: &Caller) -> io::Result<MediaFolder> {
        let settings = self.live.get();
        let whole = Policy::new(&settings.tools, caller).grants(Privilege::Workspace);
        Ok(MediaFolder {
            workspace: self.workspace.try_clone()?,
            root: if whole { String::new() } else { notes_folder(&caller.session) + "/" },
            max_bytes: settings.media.max_bytes,
        })
    }
}

impl MediaFolder {
    /// For a file from the chat. The same `name` and `origin` give the same path.
    pub fn inbox(&self, name: &str, origin: &str) -> io::Result<Sink> {
        self.sink(RECEIVED, name, origin)
    }

    /// The path that `inbox` gives.
    pub fn received_as(&self, name: &str, origin: &str) -> String {
        format!("{}{RECEIVED}/{}", self.root, safe_name(name, origin))
    }

    /// Keeps a file that a tool came by, and gives its path in the workspace. It blocks.
    pub fn receive(&self, name: &str, media_type: &str, source: &mut dyn io::Read) -> Result<String, Failure> {
        let subtype = media_type.split(['/', ';']).nth(1).unwrap_or("bin");
        let name = if name.contains('.') { name.to_owned() } else { format!("{name}.{subtype}") };
        let path = self.inbox(&name, &text::random_code(8)).and_then(|sink| sink(source));
        path.map_err(|why| format!("The file was not saved: {why}.").into())
    }

    /// A path in the workspace, as this caller's tools take it.
    pub fn as_seen<'a>(&self, path: &'a str) -> &'a str {
        path.strip_prefix(&self.root).unwrap_or(path)
    }

    /// How many files would go, of every caller's. It blocks.
    pub fn count(&self, surplus: Surplus) -> usize {
        choose(stored(&self.workspace), surplus, "").len()
    }

    /// Deletes them, and says how many they were. It blocks.
    pub fn delete(&self, surplus: Surplus) -> usize {
        delete(&self.workspace, surplus, "")
    }

    pub(super) fn sink(&self, folder: &str, name: &str, origin: &str) -> io::Result<Sink> {
        let (folder, name, max_bytes) = (format!("{}{folder}", self.root), safe_name(name, origin), self.max_bytes);
        let workspace = self.workspace.try_clone()?;
        Ok(Box::new(move |source| {
            let (path, limit) = (format!("{folder}/{name}"), max_bytes.unwrap_or(USUAL_BYTES) / 2);
            let saved = workspace.subfolder(&folder).and_then(|folder| folder.save(&name, source, limit));
            saved.map_err(|error| match error.kind() {
                io::ErrorKind::FileTooLarge => io::Error::other(NoRoom::TooLarge),
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => io::Error::other(NoRoom::DiskFull),
                _ => error,
            })?;
            if let Some(bytes) = max_bytes {
                delete(&workspace, Surplus::Beyond(bytes), &path);
            }
            Ok(path)
        }))
    }
}

/// Nothing that a path, a shell or a program's options would take for more than a name.
fn safe_name(name: &str, origin: &str) -> String {
    let plain = |part: &str, bytes| {
        let words: Vec<_> = part.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        text::head(&words.join("_"), bytes).to_owned()
    };
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    let (stem, extension) = (plain(stem, 80), plain(&extension.to_lowercase(), 12));
    let (stem, dot) = (if stem.is_empty() { "file" } else { &stem }, if extension.is_empty() { "" } else { "." });
    format!("{stem}-{:010x}{dot}{extension}", text::fingerprint(origin) & 0xff_ffff_ffff)
}

/// Oldest first.
fn stored(workspace: &Workspace) -> Vec<Stored> {
    let guests =
        workspace.list("notes", MOST_NAMES).unwrap_or_default().into_iter().map(|name| format!("notes/{name}"));
    let roots = guests.filter(|root| root.ends_with('/')).chain([String::new()]);
    let mut files = Vec::new();
    for path in roots.flat_map(|root| [RECEIVED, MADE].map(|folder| format!("{root}{folder}"))) {
        // No link is followed, so nothing can be passed off as media to have it deleted.
        let Ok(folder) = workspace.list(&path, 1).and_then(|_| workspace.subfolder(&path)) else { continue };
        for name in folder.list("", MOST_NAMES).unwrap_or_default() {
            let Ok(facts) = folder.file(&name).and_then(|file| file.metadata()) else { continue };
            let since_1970 = facts.modified().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
            let modified = UnixMs::default().plus(since_1970.unwrap_or_default());
            files.push(Stored { modified, bytes: facts.len().max(LEAST_WEIGHT), path: format!("{path}/{name}") });
        }
    }
    files.sort_unstable_by_key(|file| file.modified);
    files
}

/// Guests together have half of the room, so that they cannot push out all of the owner's files.
fn choose(mut files: Vec<Stored>, surplus: Surplus, just_saved: &str) -> Vec<Stored> {
    let of_guests = |file: &Stored| if file.path.starts_with("notes/") { file.bytes } else { 0 };
    let (mut all, mut guests): (u64, u64) = (files.iter().map(|it| it.bytes).sum(), files.iter().map(of_guests).sum());
    files.retain(|file| file.path != just_saved);
    let (limit, is_setting) = match surplus {
        // A file that was saved before the clock was set has no known age.
        Surplus::OlderThan(time) => {
            return files.extract_if(.., |it| (EARLIEST..time).contains(&it.modified)).collect();
        }
        Surplus::Beyond(bytes) => (bytes, true),
        Surplus::ToFree(bytes) => (all.saturating_sub(bytes).max(USUAL_BYTES), false),
    };
    let mut chosen = Vec::new();
    for is_guests_round in [true, false] {
        chosen.extend(files.extract_if(.., |file| {
            let goes = match is_guests_round {
                true => of_guests(file) > 0 && guests > limit / 2 && (is_setting || all > limit),
                false => all > limit,
            };
            if goes {
                (all, guests) = (all - file.bytes, guests - of_guests(file));
            }
            goes
        }));
    }
    chosen
}

fn delete(workspace: &Workspace, surplus: Surplus, just_saved: &str) -> usize {
    let is_deleted = |Stored { path, .. }: &Stored| {
        let (folder, name) = path.rsplit_once('/').unwrap_or_default();
        let ok = workspace.subfolder(folder).and_then(|folder| folder.remove(name)).is_ok();
        tracing::info!(path, ok, "deleting old media");
        ok
    };
    choose(stored(workspace), surplus, just_saved).into_iter().filter(is_deleted).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_becomes_a_plain_one() {
        let long = "é".repeat(300);
        for (name, stem, extension) in [
            ("März Report (2).PDF", "März_Report_2", ".pdf"),
            ("../../AGENTS.md", "AGENTS", ".md"),
            ("-rf $(reboot)\n\u{202e}", "rf_reboot", ""),
            (".bashrc", "file", ".bashrc"),
            ("..", "file", ""),
            (&long, &long[..80], ""),
        ] {
            assert_eq!(safe_name(name, ""), format!("{stem}-e484222325{extension}"));
        }
    }
}
