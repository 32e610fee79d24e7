//! Markdown files as a collection.

use std::io::{self, Cursor};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use nix::sys::stat::FileStat;

use super::collection::{Collection, Opened};
use super::dates::Day;
use super::disk::hash_numbers;
use crate::config::Settings;
use crate::types::{SessionKey, UnixMs, locked, text};
use crate::workspace::{TreeWatch, Workspace};

/// A UTF-16 file is converted in memory, so only this much of one is searched.
const UTF16_BYTES: usize = 512 << 10;
/// From so many notes on, a look at each would be most of a turn's work.
const MANY: usize = 500;
/// A watch misses changes to a network drive, so it is believed for no longer.
const WATCH_LASTS: Duration = Duration::from_secs(3600);

/// What the last listing of the workspace's notes found.
#[derive(Default)]
pub struct Listed {
    digest: u64,
    count: usize,
    /// It began before that listing.
    watch: Option<(TreeWatch, Instant)>,
}

pub struct Notes {
    label: String,
    root: Workspace,
    /// The files and folders to search, within the root.
    starts: Vec<String>,
    /// Put before a path within the root to make a document's name.
    prefix: String,
    zone: TimeZone,
    /// Whether `.txt` and `.csv` files count too, as which a chat's lists may be kept.
    has_lists: bool,
    /// With it, many notes are listed again only when the kernel tells of a change.
    listed: Option<Arc<Mutex<Listed>>>,
}

impl Notes {
    pub const WORKSPACE: &str = "the workspace's memory";
    pub const SHARED: &str = "the family's notes";
    pub const OF_WORKSPACE: [&str; 2] = ["MEMORY.md", "memory"];

    pub fn of_workspace(root: Workspace, zone: TimeZone, listed: Option<Arc<Mutex<Listed>>>) -> Self {
        let starts = Self::OF_WORKSPACE.map(String::from).into();
        Self { label: Self::WORKSPACE.into(), root, starts, prefix: String::new(), zone, has_lists: false, listed }
    }

    pub fn label_of(session: &SessionKey) -> String {
        format!("the notes of {session}")
    }

    /// A guest's own folder, or the family's.
    pub fn of_folder(label: String, root: Workspace, zone: TimeZone) -> Self {
        Self { label, root, starts: vec![String::new()], prefix: String::new(), zone, has_lists: true, listed: None }
    }

    /// One of `extra_paths`. If commands can write a folder above it, they could swap it for a link, so the way down
    /// from that folder is taken by handle.
    pub fn of_extra_path(path: &Path, settings: &Settings) -> io::Result<Self> {
        let workspace = settings.workspace_dir();
        let writable = settings.exec.sandbox.writable.iter().chain([&workspace]).map(PathBuf::as_path);
        let root = match writable.filter(|folder| path.starts_with(folder)).min_by_key(|it| it.as_os_str().len()) {
            Some(folder) => folder,
            None if settings.model_can_write(path) => {
                return Err(io::Error::other("it leads into a folder that commands can write; give its real path"));
            }
            None if path.metadata()?.is_dir() => path,
            None => path.parent().unwrap_or(path),
        };
        Ok(Self {
            label: path.display().to_string(),
            root: Workspace::existing(root)?,
            starts: vec![path.strip_prefix(root).unwrap_or(path).display().to_string()],
            prefix: root.join("").display().to_string(),
            zone: settings.timezone.clone(),
            has_lists: false,
            listed: None,
        })
    }

    fn is_note(&self, path: &str) -> bool {
        let is_of = |kinds: [&str; 2]| {
            path.rsplit_once('.').is_some_and(|(_, end)| kinds.iter().any(|kind| end.eq_ignore_ascii_case(kind)))
        };
        is_of(["md", "markdown"]) || self.has_lists && is_of(["txt", "csv"]) && !path.starts_with("media/")
    }

    fn within<'a>(&self, name: &'a str) -> Option<&'a str> {
        let path = name.strip_prefix(&self.prefix)?;
        let plain = path.split('/').all(|part| !part.is_empty() && !part.starts_with('.'));
        let started = self.starts.iter().any(|start| Path::new(path).starts_with(start));
        (plain && started && self.is_note(path)).then_some(path)
    }
}

impl Collection for Notes {
    fn label(&self) -> &str {
        &self.label
    }

    fn list(&self, visit: &mut dyn FnMut(&str, u64) -> io::Result<()>) -> io::Result<()> {
        let (now, mut name) = (UnixMs::now(), self.prefix.clone());
        for start in &self.starts {
            let mut outcome = Ok(());
            // A start that is missing or leads outside has no documents. Only the visitor's errors count.
            let listed = self.root.each_file(start, &mut |path, status| {
                if self.is_note(path) && outcome.is_ok() {
                    name.truncate(self.prefix.len());
                    name.push_str(path);
                    outcome = visit(&name, stamp(status, now));
                }
            });
            outcome?;
            if let Err(error) = listed.as_ref().map_err(io::Error::kind)
                && !matches!(error, io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied)
            {
                return listed;
            }
        }
        Ok(())
    }

    fn has_digest(&self, digest: u64) -> io::Result<bool> {
        let Some(mut listed) = self.listed.as_deref().map(locked) else { return Ok(self.digest()?.0 == digest) };
        let is_quiet = |(watch, since): &(TreeWatch, Instant)| since.elapsed() < WATCH_LASTS && watch.is_unchanged();
        if listed.digest != digest || !listed.watch.as_ref().is_some_and(is_quiet) {
            listed.watch = None;
            let watch = (listed.count >= MANY).then(|| self.root.watch(&Self::OF_WORKSPACE).ok()).flatten();
            let (digest, count) = self.digest()?;
            *listed = Listed { digest, count, watch: watch.map(|watch| (watch, Instant::now())) };
        }
        Ok(listed.digest == digest)
    }

    fn is_watched(&self) -> bool {
        self.listed.as_deref().is_some_and(|listed| locked(listed).count >= MANY)
    }

    fn holds(&self, name: &str) -> bool {
        self.within(name).is_some()
    }

    fn open(&self, name: &str) -> io::Result<Opened> {
        let path = self.within(name).ok_or(io::ErrorKind::NotFound)?;
        let file = self.root.file(path)?;
        let named = self.title(name).get(..10).and_then(|start| start.parse().ok()).map(Day::of_date);
        let day = named.unwrap_or(Day::of(UnixMs(file.metadata()?.mtime().saturating_mul(1000)), &self.zone));
        let mut start = [b' '; 2];
        file.read_at(&mut start, 0)?;
        if text::is_utf16(&start) {
            return Ok(Opened::whole(Box::new(Cursor::new(self.root.read_text(path, UTF16_BYTES)?)), day));
        }
        Ok(Opened::whole(Box::new(file), day))
    }

    fn title<'a>(&self, name: &'a str) -> &'a str {
        let title = Path::new(name).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
        if title == "MEMORY" { "" } else { title }
    }
}

fn stamp(status: &FileStat, now: UnixMs) -> u64 {
    hash_numbers(&Workspace::stamp(status, now))
}
