//! Copying workspaces and skills. A file that is there already is never replaced, unless it is an untouched starter.

use std::fs::{File, Permissions};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use super::{ImportError, Report, about};
use crate::maintenance::tree::{self, Node};
use crate::workspace::Workspace;

pub struct Copier<'a> {
    pub state_dir: &'a Path,
    /// The names and texts of the files that a new workspace gets.
    pub starters: &'a [(&'a str, &'a str)],
    pub dry: bool,
}

impl Copier<'_> {
    /// `to` is in the state directory.
    pub fn copy(&self, from: &Path, to: &Path, report: &mut Report) -> Result<(), ImportError> {
        if self.state_dir.starts_with(from) {
            return Err(ImportError::HoldsOurState(from.to_owned()));
        }
        let (present, mut target) = (Workspace::existing(to).ok(), None);
        let mut starters = Vec::new();
        for (name, text) in self.starters {
            let untouched =
                |folder: &&Workspace| folder.read_text(name, text.len() + 1).is_ok_and(|found| found == *text);
            if let Some(folder) = present.as_ref().filter(untouched)
                // An assistant that has a past needs no first run.
                && (from.join(name).exists() || *name == "BOOTSTRAP.md")
            {
                starters.push(*name);
                if !self.dry {
                    folder.remove(name).map_err(about(to))?;
                }
            }
        }
        if !self.dry {
            target = Some(self.folder(to).map_err(about(to))?);
        }
        let mut copied = 0;
        let walked = tree::walk(from, &mut |path, node| {
            let mut leave = |why: &str| report.leave(format!("{}: {why}.", from.join(path).display()));
            let Some(name) = path.to_str() else {
                leave("its name is not UTF-8");
                return Ok(false);
            };
            match node {
                Node::Link(_) => leave("it is a link"),
                Node::Unreadable(error) => leave(&error.to_string()),
                Node::Folder => drop(target.as_ref().map(|target| target.subfolder(name))),
                Node::File(file) => {
                    match present.as_ref().filter(|_| !starters.contains(&name)).map(|folder| folder.file(name)) {
                        Some(Ok(ours)) if same(&ours, &file)? => {}
                        Some(Ok(_)) => leave("yours differs, and is kept"),
                        Some(Err(error)) if error.kind() != ErrorKind::NotFound => leave(&error.to_string()),
                        _ => {
                            target.as_ref().map_or(Ok(()), |target| save(target, name, file))?;
                            copied += 1;
                        }
                    }
                }
            }
            Ok(true)
        });
        walked.map_err(|cause| ImportError::Copy { from: from.to_owned(), to: to.to_owned(), cause })?;
        if copied > 0 {
            report.carry(format!("{copied} files from {}.", from.display()));
        }
        Ok(())
    }

    /// Says whether it was missing.
    pub fn add(&self, to: &Path, name: &str, text: &str) -> Result<bool, ImportError> {
        let missing = !to.join(name).exists();
        if missing && !self.dry {
            self.folder(to).and_then(|folder| folder.write(name, text.as_bytes())).map_err(about(to))?;
        }
        Ok(missing)
    }

    /// Made through the state directory, so that under sudo it goes to that one's owner.
    fn folder(&self, to: &Path) -> io::Result<Workspace> {
        Workspace::existing(to).or_else(|_| {
            Workspace::existing(self.state_dir)?.subfolder(&to.file_name().unwrap_or_default().to_string_lossy())
        })
    }
}

fn save(target: &Workspace, path: &str, mut file: File) -> io::Result<()> {
    let found = file.metadata()?;
    let (folder, name) = path.rsplit_once('/').unwrap_or((".", path));
    let folder = target.subfolder(folder)?;
    folder.save(name, &mut file, u64::MAX)?;
    let copy = folder.file(name)?;
    copy.set_permissions(Permissions::from_mode(found.mode() & 0o755 | 0o600))?;
    copy.set_modified(found.modified()?)
}

fn same(one: &File, other: &File) -> io::Result<bool> {
    let (mut one, mut other) = (BufReader::new(one), BufReader::new(other));
    loop {
        let (these, those) = (one.fill_buf()?, other.fill_buf()?);
        let length = these.len().min(those.len());
        if length == 0 || these[..length] != those[..length] {
            return Ok(these.is_empty() && those.is_empty());
        }
        one.consume(length);
        other.consume(length);
    }
}
