//! Writing a backup.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::age::Sealer;
use super::tar::{self, Member};
use super::{FORMAT, KEPT, MANIFEST, Manifest, RECORDS, SETTINGS, STATE, is_one_of};
use crate::config::{Overlay, Secret, Settings};
use crate::maintenance::tree::{self, Node};
use crate::types::{UnixMs, text};

const MOST_NAMED: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// No settings, no keys, and not the commands' home, where programs keep their logins.
    NoSecrets,
    Whole,
    /// Small enough for a chat: without the commands' home and the workspace's `media`.
    Light,
}

pub struct Backup<'a> {
    pub settings: &'a Settings,
    /// A snapshot of the store.
    pub records: &'a File,
    pub scope: Scope,
    pub passphrase: Option<&'a Secret>,
}

impl Backup<'_> {
    /// Gives a line for each of the first files that had to be left out.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<Vec<String>> {
        let Some(passphrase) = self.passphrase else { return self.compress(out) };
        let mut sealer = Sealer::new(out, passphrase.expose())?;
        let missed = self.compress(&mut sealer)?;
        sealer.finish().map(|()| missed)
    }

    fn compress(&self, out: &mut dyn Write) -> io::Result<Vec<String>> {
        let mut gzip = GzEncoder::new(out, Compression::new(3));
        let missed = self.members(&mut gzip)?;
        tar::end(&mut gzip)?;
        gzip.finish().map(|_| missed)
    }

    fn members(&self, out: &mut dyn Write) -> io::Result<Vec<String>> {
        let made = UnixMs::now();
        let mut add = |name: &Path, size, content: &mut dyn Read| {
            let modified = made.since(UnixMs(0)).as_secs();
            tar::add(out, name, &Member::File { size, mode: 0o600, modified }, content)
        };
        let manifest = Manifest { format: FORMAT, version: env!("CARGO_PKG_VERSION").to_owned(), made };
        let (overlay, secrets) = (Overlay::of(self.settings), self.scope != Scope::NoSecrets);
        let overlay = if secrets { overlay } else { overlay.without_secrets(self.settings) };
        let texts = [
            (MANIFEST.into(), Some(serde_json::to_vec(&manifest)?)),
            (SETTINGS.into(), secrets.then(|| self.settings.standalone().into_bytes())),
            (Path::new(STATE).join("overlay.json"), Some(serde_json::to_vec(&overlay)?)),
        ];
        for (name, bytes) in texts {
            bytes.map_or(Ok(()), |bytes| add(&name, bytes.len() as u64, &mut bytes.as_slice()))?;
        }
        let mut records = self.records;
        records.rewind()?;
        add(RECORDS.as_ref(), records.metadata()?.len(), &mut records)?;

        let (mut missed, mut count) = (Vec::new(), 0);
        let mut visit = |path: &Path, node| -> io::Result<bool> {
            let wanted = self.wants(path);
            if wanted && let Some(why) = add_node(out, &Path::new(STATE).join(path), node)? {
                count += 1;
                let line = format!("Left out {}: {why}", text::line(&path.to_string_lossy(), 200));
                missed.extend((count <= MOST_NAMED).then_some(line));
            }
            Ok(wanted)
        };
        let state_dir = &self.settings.state_dir;
        tree::walk(state_dir, &mut |path, node| match node {
            // Only the owner can have made this link, as to a workspace on another drive.
            Node::Link(_) if path.iter().count() == 1 && self.wants(path) => {
                let walked = tree::walk(&state_dir.join(path), &mut |inner, node| visit(&path.join(inner), node));
                walked.map(|()| false)
            }
            node => visit(path, node),
        })?;
        missed.extend((count > MOST_NAMED).then(|| format!("Left out {count} files in all.")));
        Ok(missed)
    }

    fn wants(&self, path: &Path) -> bool {
        let mut names = path.iter().map(Path::new);
        let (top, inner) = (names.next().unwrap_or(path), names.next().and_then(Path::to_str));
        let is = |name| is_one_of(&[name], top);
        // The browser and MCP servers keep their logins in `workspace-ID.NAME`, as programs do in a home.
        let has_logins = is("home") || is("workspace") && top.extension().is_some();
        let left_out = is("overlay.json")
            || is(crate::signin::FOLDER) && self.scope == Scope::NoSecrets
            || is("skills") && inner == Some(".built-in")
            || has_logins && (self.scope != Scope::Whole || inner == Some(".cache"))
            || is("workspace") && self.scope == Scope::Light && inner == Some("media");
        is_one_of(&KEPT, top) && !left_out
    }
}

/// Gives the reason if it cannot be added.
fn add_node(out: &mut dyn Write, name: &Path, node: Node) -> io::Result<Option<String>> {
    match node {
        Node::Unreadable(error) => return Ok(Some(error.to_string())),
        Node::Folder => tar::add(out, name, &Member::Folder, &mut io::empty())?,
        Node::Link(target) => tar::add(out, name, &Member::Link(target), &mut io::empty())?,
        Node::File(mut file) => {
            let found = file.metadata()?;
            if found.len() > tar::LARGEST {
                return Ok(Some("it is over 8 GB".to_owned()));
            }
            let (mode, modified) = (found.mode() & 0o777, found.mtime().try_into().unwrap_or(0));
            tar::add(out, name, &Member::File { size: found.len(), mode, modified }, &mut file)?;
        }
    }
    Ok(None)
}
