//! Where received and made files are kept, under safe names and within bounds of age and size.

use std::io;
use std::time::{Duration, SystemTime};

use crate::config::Privilege;
use crate::tools::policy::Policy;
use crate::tools::target::notes_folder;
use crate::tools::{Failure, Tools};
use crate::types::{Caller, Sink, text};
use crate::workspace::Workspace;

const RECEIVED: &str = "media/inbound";
pub(super) const MADE: &str = "media/outbound";
const MOST_NAMES: usize = 100_000;
/// What the smallest file counts as, so that their number has a bound too.
const LEAST_WEIGHT: u64 = 16 << 10;

#[derive(Debug, thiserror::Error)]
enum NoRoom {
    #[error("the file is larger than half of max_mb under [media]")]
    TooLarge,
    #[error("my disk is full")]
    DiskFull,
}

/// One caller's part of the stored media.
pub struct MediaFolder {
    workspace: Workspace,
    /// A guest's notes folder with its slash, or nothing.
    root: String,
    bounds: Bounds,
}

#[derive(Clone, Copy)]
struct Bounds {
    age: Duration,
    bytes: u64,
}

impl Tools {
    pub fn media_folder(&self, caller: &Caller) -> io::Result<MediaFolder> {
        let settings = self.live.get();
        let whole = Policy::new(&settings.tools, caller).grants(Privilege::Workspace);
        Ok(MediaFolder {
            workspace: self.workspace.try_clone()?,
            root: if whole { String::new() } else { notes_folder(&caller.session) + "/" },
            bounds: Bounds { age: settings.media.keep_for, bytes: settings.media.max_bytes },
        })
    }
}

impl MediaFolder {
    /// For a file from the chat. The same `name` and `origin` give the same path.
    pub fn inbox(&self, name: &str, origin: &str) -> io::Result<Sink> {
        self.sink(RECEIVED, name, origin)
    }

    /// Keeps a file that a tool came by, and tells the model where. It blocks.
    pub fn receive(&self, name: &str, media_type: &str, source: &mut dyn io::Read) -> Result<String, Failure> {
        let subtype = media_type.split(['/', ';']).nth(1).unwrap_or("bin");
        let name = if name.contains('.') { name.to_owned() } else { format!("{name}.{subtype}") };
        let path = self.inbox(&name, &text::random_code(8)).and_then(|sink| sink(source));
        Ok(format!("Saved as {}", self.as_seen(&path.map_err(|why| format!("The file was not saved: {why}."))?)))
    }

    /// A path in the workspace, as this caller's tools take it.
    pub fn as_seen<'a>(&self, path: &'a str) -> &'a str {
        path.strip_prefix(&self.root).unwrap_or(path)
    }

    /// Deletes what is beyond the bounds, for every caller. It blocks.
    pub fn tidy(&self) {
        tidy(&self.workspace, self.bounds, "");
    }

    pub(super) fn sink(&self, folder: &str, name: &str, origin: &str) -> io::Result<Sink> {
        let (folder, name, bounds) = (format!("{}{folder}", self.root), safe_name(name, origin), self.bounds);
        let workspace = self.workspace.try_clone()?;
        Ok(Box::new(move |source| {
            let (path, limit) = (format!("{folder}/{name}"), bounds.bytes / 2);
            let saved = workspace.enclosure(&folder).and_then(|folder| folder.save(&name, source, limit));
            saved.map_err(|error| match error.kind() {
                io::ErrorKind::FileTooLarge => io::Error::other(NoRoom::TooLarge),
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => io::Error::other(NoRoom::DiskFull),
                _ => error,
            })?;
            tidy(&workspace, bounds, &path);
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

/// The newest files stay. Guests together have half of the room, so that they cannot push out all of the owner's.
fn tidy(workspace: &Workspace, bounds: Bounds, just_saved: &str) {
    let guests =
        workspace.list("notes", MOST_NAMES).unwrap_or_default().into_iter().map(|name| format!("notes/{name}"));
    let roots = guests.filter(|root| root.ends_with('/')).chain([String::new()]);
    let mut files = Vec::new();
    for path in roots.flat_map(|root| [RECEIVED, MADE].map(|folder| format!("{root}{folder}"))) {
        // No link is followed, so nothing can be passed off as media to have it deleted.
        let Ok(folder) = workspace.list(&path, 1).and_then(|_| workspace.enclosure(&path)) else { continue };
        for name in folder.list("", MOST_NAMES).unwrap_or_default() {
            let Ok(facts) = folder.file(&name).and_then(|file| file.metadata()) else { continue };
            let age = facts.modified().ok().and_then(|at| SystemTime::now().duration_since(at).ok());
            let path = format!("{path}/{name}");
            files.push((path != just_saved, age.unwrap_or_default(), facts.len().max(LEAST_WEIGHT), path));
        }
    }
    files.sort_unstable();
    let (mut all, mut of_guests) = (0, 0);
    for (may_go, age, size, path) in files {
        let guests_after = of_guests + if path.starts_with("notes/") { size } else { 0 };
        if may_go && (age > bounds.age || all + size > bounds.bytes || guests_after > (bounds.bytes / 2).max(of_guests))
        {
            let (folder, name) = path.rsplit_once('/').unwrap_or_default();
            let removed = workspace.enclosure(folder).and_then(|folder| folder.remove(name));
            tracing::info!(path, ok = removed.is_ok(), "deleting old media");
        } else {
            (all, of_guests) = (all + size, guests_after);
        }
    }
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
