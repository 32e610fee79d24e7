//! Where skills are looked for.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::manifest::{HEAD_BYTES, Manifest};
use super::{MANIFEST, ManifestError, Skill, built_in};
use crate::config::Settings;
use crate::types::{UnixMs, text};
use crate::workspace::Workspace;

pub const MANIFEST_BYTES: usize = 256_000;
/// For each source, so that no folder can make a turn slow.
const MAX_VISITS: usize = 300;
const MAX_DEPTH: usize = 3;

/// OpenClaw's precedence, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Source {
    Extra,
    BuiltIn,
    Installed,
    Personal,
    /// The commands' `HOME`.
    Home,
    Workspace,
}

impl Source {
    pub fn model_can_write(self) -> bool {
        self >= Self::Home
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Extra => "extra",
            Self::BuiltIn => "built-in",
            Self::Installed => "installed",
            Self::Personal => "personal",
            Self::Home => "home",
            Self::Workspace => "workspace",
        }
    }
}

/// Every skill, strongest first and not yet gated, and what could not be loaded.
pub fn discover(settings: &Settings) -> (Vec<Skill>, Vec<String>) {
    let mut skills = Vec::new();
    let problems = search(settings, places(settings), &mut |source, root, folder, file| {
        let (manifest, folder, root) = (read(file, folder)?, folder.to_owned(), root.to_owned());
        skills.push(Skill { manifest, source, folder, root, obstacles: Vec::new(), keys: Vec::new() });
        Ok(())
    });
    (skills, problems)
}

/// Changes when any manifest does. It reads none of them.
pub fn stamp(settings: &Settings) -> u64 {
    let (mut hasher, now) = (DefaultHasher::new(), UnixMs::now());
    let mut places = places(settings);
    // Only a start changes those.
    places.retain(|(source, ..)| *source != Source::BuiltIn);
    search(settings, places, &mut |_, _, folder, file| {
        (folder.as_os_str(), Workspace::stamp(&nix::sys::stat::fstat(file)?, now)).hash(&mut hasher);
        Ok(())
    });
    hasher.finish()
}

fn read(file: File, folder: &Path) -> io::Result<Manifest> {
    if file.metadata()?.len() > MANIFEST_BYTES as u64 {
        return Err(io::Error::other(ManifestError::TooLarge));
    }
    let mut head = Vec::with_capacity(HEAD_BYTES.min(4096));
    file.take(HEAD_BYTES as u64).read_to_end(&mut head)?;
    Manifest::parse(&head, &folder.file_name().unwrap_or_default().to_string_lossy()).map_err(io::Error::other)
}

/// Takes a skill's source, that source's folder, the skill's own, and its manifest.
type Found<'a> = dyn FnMut(Source, &Path, &Path, File) -> io::Result<()> + 'a;

/// A source, its folder, and where in that the search begins.
type Place = (Source, PathBuf, &'static str);

/// Strongest first. An extra folder is there even if it is missing, so that the owner is told.
fn places(settings: &Settings) -> Vec<Place> {
    let mut places = vec![
        (Source::Workspace, settings.workspace_dir(), "skills"),
        (Source::Workspace, settings.workspace_dir(), ".agents/skills"),
        (Source::Home, settings.home_dir(), ".agents/skills"),
    ];
    let personal = settings.skills.personal_dir.iter().filter(|folder| folder.exists());
    places.extend(personal.map(|folder| (Source::Personal, folder.clone(), "")));
    places.extend([(Source::Installed, settings.skills_dir(), ""), (Source::BuiltIn, built_in::folder(settings), "")]);
    places.retain(|(_, root, start)| !matches!(root.join(start).try_exists(), Ok(false)));
    places.extend(settings.skills.extra_dirs.iter().rev().map(|folder| (Source::Extra, folder.clone(), "")));
    places
}

/// Returns what could not be loaded.
fn search(settings: &Settings, places: Vec<Place>, found: &mut Found) -> Vec<String> {
    let mut problems = Vec::new();
    for (source, root, start) in places {
        let outside = matches!(source, Source::Extra | Source::Personal);
        let fault = outside.then(|| settings.skill_dir_fault(&root)).flatten();
        match fault.map_or_else(|| Workspace::existing(&root), |fault| Err(io::Error::other(fault))) {
            Ok(handle) => {
                Search { source, root: &root, handle, visits: 0, found, problems: &mut problems }.visit(start, 0);
            }
            Err(error) if error.kind() == ErrorKind::NotFound && !outside => {}
            Err(error) => problems.push(format!("{}: {error}", root.display())),
        }
    }
    problems
}

struct Search<'a> {
    source: Source,
    root: &'a Path,
    handle: Workspace,
    visits: usize,
    found: &'a mut Found<'a>,
    problems: &'a mut Vec<String>,
}

impl Search<'_> {
    fn visit(&mut self, inner: &str, depth: usize) {
        let folder = self.root.join(inner).components().collect::<PathBuf>();
        self.visits += 1;
        let file = match self.visits {
            ..=MAX_VISITS => self.handle.file(&Path::new(inner).join(MANIFEST).to_string_lossy()),
            _ => Err(io::Error::other(format!("it and those after it are past the limit of {MAX_VISITS} folders"))),
        };
        let problem = match file.and_then(|file| (self.found)(self.source, self.root, &folder, file)) {
            Ok(()) => return,
            Err(error) if error.kind() == ErrorKind::NotADirectory => return,
            Err(error) if error.kind() == ErrorKind::NotFound => return self.descend(inner, depth),
            Err(error) if error.kind() == ErrorKind::PermissionDenied && error.raw_os_error().is_none() => {
                format!("it is a link that leaves {}", self.root.display())
            }
            Err(error) => error.to_string(),
        };
        self.problems.push(text::line(&format!("{}: {problem}", folder.join(MANIFEST).display()), 500));
    }

    fn descend(&mut self, inner: &str, depth: usize) {
        if depth == MAX_DEPTH {
            return;
        }
        for name in self.handle.list(inner, MAX_VISITS).unwrap_or_default() {
            let name = name.trim_end_matches('/');
            let skipped = name.starts_with('.') || name == "node_modules" || name.contains(char::is_control);
            if name.to_lowercase().trim_end_matches(".txt") == "skill.md" {
                let path = self.root.join(inner).join(name);
                self.problems.push(text::line(&format!("{}: rename it to {MANIFEST}", path.display()), 500));
            } else if !skipped && self.visits <= MAX_VISITS {
                self.visit(&Path::new(inner).join(name).to_string_lossy(), depth + 1);
            }
        }
    }
}
