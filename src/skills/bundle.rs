//! A skill's files, held in memory so that what was reviewed is what gets written.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{MANIFEST, Skill, archive};
use crate::types::text;
use crate::workspace::Workspace;

pub const MAX_BYTES: usize = 10 << 20;
const MAX_FILES: usize = 500;
const MAX_DEPTH: usize = 12;
pub const TOO_LARGE: &str = "it is larger than the limit of 500 files and 10 MB";

/// By path. Every path is relative, and has no `..` and no hidden name.
#[derive(Default, PartialEq)]
pub struct Bundle(pub(super) BTreeMap<String, Vec<u8>>);

impl Bundle {
    /// The one skill in a folder or an archive.
    pub fn open(root: &Workspace, path: &str) -> io::Result<Self> {
        let bundle = match root.file(path) {
            Ok(file) if path.ends_with(MANIFEST) => Self([(MANIFEST.to_owned(), contents(file)?)].into()),
            Ok(file) => archive::unpack(&contents(file)?)?,
            Err(_) => Self::read(root, path)?,
        };
        bundle.narrowed()
    }

    pub(super) fn read(root: &Workspace, folder: &str) -> io::Result<Self> {
        let (mut bundle, mut outcome) = (Self::default(), Ok(()));
        root.each_file(folder, &mut |path, _| {
            if outcome.is_ok() {
                let name = path[folder.len()..].trim_start_matches('/');
                outcome = root.file(path).and_then(contents).and_then(|bytes| bundle.add(name, bytes));
            }
        })?;
        outcome.map(|()| bundle)
    }

    /// Leaves out hidden files and what archivers add.
    pub(super) fn add(&mut self, path: &str, bytes: Vec<u8>) -> io::Result<()> {
        let refuse = |why: &str| Err(io::Error::other(format!("the name {:?} {why}", text::line(path, 100))));
        let names: Vec<_> = path.split(['/', '\\']).filter(|name| !["", "."].contains(name)).collect();
        if path.starts_with(['/', '\\']) || names.contains(&"..") {
            return refuse("leads out of the skill's folder");
        }
        if !(1..=MAX_DEPTH).contains(&names.len()) || path.len() > 255 || path.contains(char::is_control) {
            return refuse("cannot be a file's");
        }
        if names.iter().any(|name| name.starts_with('.') || *name == "__MACOSX") {
            return Ok(());
        }
        if self.0.len() == MAX_FILES || self.size() + bytes.len() > MAX_BYTES {
            return Err(io::Error::other(TOO_LARGE));
        }
        self.0.insert(names.join("/"), bytes).map_or(Ok(()), |_| refuse("is there twice"))
    }

    pub(super) fn size(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    /// Only the folder that has the outermost `SKILL.md`, since archives usually wrap it in another.
    pub(super) fn narrowed(mut self) -> io::Result<Self> {
        let is_manifest =
            |path: &&String| path.rsplit('/').next().is_some_and(|name| name.eq_ignore_ascii_case(MANIFEST));
        let depth = |path: &&String| path.matches('/').count();
        let least = self.0.keys().filter(is_manifest).map(|path| depth(&path)).min();
        let outermost: Vec<_> = self.0.keys().filter(is_manifest).filter(|path| Some(depth(path)) == least).collect();
        let path = match outermost.as_slice() {
            [one] => (*one).clone(),
            [] => return Err(io::Error::other("it has no SKILL.md")),
            _ => return Err(io::Error::other("it holds several skills; name the folder of one")),
        };
        let (manifest, folder) = (self.0.remove(&path).unwrap_or_default(), &path[..path.len() - MANIFEST.len()]);
        let inside =
            self.0.into_iter().filter_map(|(path, bytes)| Some((path.strip_prefix(folder)?.to_owned(), bytes)));
        Ok(Self(inside.chain([(MANIFEST.to_owned(), manifest)]).collect()))
    }

    /// Into a folder that is not there yet.
    pub(super) fn write(&self, folder: &Path) -> io::Result<()> {
        self.write_unsynced(folder)?;
        self.0.keys().try_for_each(|name| File::open(folder.join(name))?.sync_all())
    }

    /// Modes are set outright, since commands may run as another user.
    pub(super) fn write_unsynced(&self, folder: &Path) -> io::Result<()> {
        make_folder(folder)?;
        for (name, bytes) in &self.0 {
            for (slash, _) in name.match_indices('/') {
                make_folder(&folder.join(&name[..slash]))?;
            }
            let runs = bytes.starts_with(b"#!") || bytes.starts_with(b"\x7fELF") || name.ends_with(".sh");
            let mut file = File::create_new(folder.join(name))?;
            file.set_permissions(Permissions::from_mode(if runs { 0o755 } else { 0o644 }))?;
            file.write_all(bytes)?;
        }
        Ok(())
    }
}

impl Skill {
    /// The folder that holds it, and its path there.
    pub(super) fn place(&self) -> io::Result<(Workspace, String)> {
        let inner = self.folder.strip_prefix(&self.root).map_err(io::Error::other)?;
        Ok((Workspace::existing(&self.root)?, inner.to_string_lossy().into_owned()))
    }

    pub(super) fn bundle(&self) -> io::Result<Bundle> {
        let (root, inner) = self.place()?;
        Bundle::read(&root, &inner)
    }
}

pub fn make_folder(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    fs::create_dir(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

pub fn contents(file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_BYTES {
        return Err(io::Error::other(TOO_LARGE));
    }
    Ok(bytes)
}
