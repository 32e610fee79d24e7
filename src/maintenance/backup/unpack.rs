//! Reading a backup, to check it or to restore it.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek};
use std::os::unix::fs::{DirBuilderExt, FileExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use flate2::bufread::GzDecoder;

use super::age::{MAGIC, Opener};
use super::tar::{self, Member};
use super::{FORMAT, KEPT, MANIFEST, Manifest, RECORDS, SETTINGS, STATE, create_private, damaged, is_one_of};
use crate::store::{Store, snapshot};
use crate::types::UnixMs;

const LONGEST_TEXT: u64 = 1 << 20;
/// What must also make way for a backup: the store, and what was derived from it.
const DERIVED: [&str; 3] = ["undo", "store-v1.redb", "memory-index"];

pub struct Archive {
    pub file: File,
    pub passphrase: String,
}

#[derive(Default)]
pub struct Contents {
    pub made: UnixMs,
    pub version: String,
    /// With their keys.
    pub settings: Option<String>,
    pub records: u64,
    pub files: u64,
}

enum Part<'a> {
    Records,
    /// With its path in the state directory.
    State(&'a Path, Member),
}

type Each<'a> = &'a mut dyn FnMut(Part, &mut dyn Read) -> io::Result<u64>;

/// The names in the state directory that a backup would replace.
pub fn occupants(state_dir: &Path) -> Vec<OsString> {
    let names = fs::read_dir(state_dir).into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.filter(|name| is_one_of(&KEPT, name.as_ref()) || is_one_of(&DERIVED, name.as_ref())).collect()
}

impl Archive {
    pub fn is_encrypted(&self) -> bool {
        let mut start = [0; MAGIC.len()];
        self.file.read_exact_at(&mut start, 0).is_ok() && start == MAGIC.as_bytes()
    }

    /// Reads every byte, and writes nothing.
    pub fn verify(&self) -> io::Result<Contents> {
        let read = self.read(&mut |part, content| match part {
            Part::Records => snapshot::count(content),
            Part::State(_, member) => Ok(matches!(member, Member::File { .. }).into()),
        });
        read.map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::InvalidData | ErrorKind::InvalidInput => damaged(),
            _ => error,
        })
    }

    /// Only the holder of the lock may call this. Nothing is touched until all is unpacked, and nothing is deleted:
    /// what was there goes to the folder that is returned.
    pub fn restore(&self, state_dir: &Path) -> io::Result<Option<PathBuf>> {
        let stage = state_dir.join("restoring");
        fs::remove_dir_all(&stage).ok();
        self.unpack(&stage).inspect_err(|_| drop(fs::remove_dir_all(&stage)))?;
        nix::unistd::syncfs(File::open(&stage)?)?;
        let old = occupants(state_dir);
        let aside = (!old.is_empty()).then(|| state_dir.join(format!("replaced-{}", UnixMs::now().0)));
        if let Some(aside) = &aside {
            DirBuilder::new().mode(0o700).create(aside)?;
            old.iter().try_for_each(|name| fs::rename(state_dir.join(name), aside.join(name)))?;
        }
        occupants(&stage).iter().try_for_each(|name| fs::rename(stage.join(name), state_dir.join(name)))?;
        fs::remove_dir_all(stage)?;
        File::open(state_dir)?.sync_all().map(|()| aside)
    }

    fn unpack(&self, stage: &Path) -> io::Result<()> {
        let make_folder = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path);
        make_folder(stage)?;
        let mut links = Vec::new();
        self.read(&mut |part, content| {
            let Part::State(path, member) = part else {
                let store = Store::open(stage, false)?;
                return store.absorb(content).inspect(|_| store.close());
            };
            let path = stage.join(path);
            make_folder(path.parent().unwrap_or(stage))?;
            match member {
                Member::Folder => make_folder(&path)?,
                Member::Link(target) => links.push((target, path)),
                Member::File { mode, modified, .. } => {
                    let mut file = create_private(&path)?;
                    tar::pour(content, &mut file)?;
                    file.set_permissions(Permissions::from_mode(mode))?;
                    file.set_modified(UNIX_EPOCH + Duration::from_secs(modified))?;
                }
            }
            Ok(0)
        })?;
        // Last, when every folder is a real one, so that nothing is ever written through a link.
        links.into_iter().try_for_each(|(target, path)| symlink(target, path))
    }

    /// `each` says how many records or files it saw.
    fn read(&self, each: Each) -> io::Result<Contents> {
        (&self.file).rewind()?;
        let (mut file, mut opened) = (BufReader::new(&self.file), None);
        let compressed: &mut dyn BufRead = match self.is_encrypted() {
            true => opened.insert(BufReader::new(Opener::new(&mut file, &self.passphrase)?)),
            false => &mut file,
        };
        let (mut contents, mut has_records) = (None::<Contents>, false);
        tar::read(&mut GzDecoder::new(compressed), &mut |name, member, content| {
            match (&mut contents, name.to_str()) {
                (None, Some(MANIFEST)) => contents = Some(read_manifest(&read_text(content)?)?),
                (None, _) => return Err(damaged()),
                (Some(found), Some(SETTINGS)) => found.settings = Some(read_text(content)?),
                (Some(found), Some(RECORDS)) => (found.records, has_records) = (each(Part::Records, content)?, true),
                (Some(_), _) if name == Path::new(STATE) && matches!(member, Member::Folder) => {}
                (Some(found), _) => found.files += each(Part::State(place(name, &member)?, member), content)?,
            }
            Ok(())
        })?;
        contents.filter(|_| has_records).ok_or_else(damaged)
    }
}

/// Where a member belongs in the state directory, if it has a place there.
fn place<'a>(name: &'a Path, member: &Member) -> io::Result<&'a Path> {
    let path = name.strip_prefix(STATE).map_err(|_| damaged())?;
    let plain = path.components().all(|component| matches!(component, Component::Normal(_)));
    let known = path.iter().next().is_some_and(|top| is_one_of(&KEPT, top.as_ref()));
    let redirects = matches!(member, Member::Link(_)) && path.iter().count() == 1;
    if plain && known && !redirects { Ok(path) } else { Err(damaged()) }
}

fn read_text(content: &mut dyn Read) -> io::Result<String> {
    io::read_to_string(content.take(LONGEST_TEXT))
}

fn read_manifest(text: &str) -> io::Result<Contents> {
    match serde_json::from_str(text).map_err(|_| damaged())? {
        Manifest { format: FORMAT, version, made } => Ok(Contents { made, version, ..Contents::default() }),
        _ => Err(io::Error::other("a newer peaclaw made it; install that version")),
    }
}
