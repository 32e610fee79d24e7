//! Root's side of an update: checks a bundle as it arrives, and puts it beside the version that is running.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use data_encoding::HEXLOWER;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use super::bundle::{HEADER_BYTES, Manifest, Part, Release};
use super::packages::{self, Package};
use super::slots::Slots;
use super::{Device, UpdateError, about, trial};

/// The one line that goes back to whoever sent the bundle.
#[derive(Serialize, Deserialize)]
pub enum Verdict {
    Installed { version: String },
    Refused { reason: String },
}

/// Takes a bundle from standard input and answers on standard output, which systemd joins to a socket.
pub fn serve_install(device: &Device) -> Result<(), UpdateError> {
    let install = if device.is_kit() { take_package } else { fill_slot };
    let outcome = install(device, &mut io::stdin().lock());
    let verdict = match &outcome {
        Ok(version) => Verdict::Installed { version: version.clone() },
        Err(error) => Verdict::Refused { reason: error.to_string() },
    };
    // The sender may be gone, which does not undo the work.
    let _ = writeln!(io::stdout(), "{}", serde_json::to_string(&verdict).unwrap_or_default());
    outcome.map(drop)
}

fn admit(device: &Device, bundle: &mut dyn Read, on_trial: bool) -> Result<Manifest, UpdateError> {
    if on_trial {
        return Err(UpdateError::OnTrial);
    }
    let mut header = [0; HEADER_BYTES];
    bundle.read_exact(&mut header).map_err(|_| UpdateError::NoHeader)?;
    Release::read(device)?.accept(&header)
}

fn take_package(device: &Device, bundle: &mut dyn Read) -> Result<String, UpdateError> {
    let manifest = admit(device, bundle, packages::on_trial(device))?;
    let path = Package::Arriving.path(device);
    let file =
        OpenOptions::new().read(true).write(true).create(true).truncate(true).open(&path).map_err(about(&path))?;
    let mut place = Place { file, path, part: &manifest.root };
    if let Err(error) = place.fill(bundle) {
        let _ = fs::remove_file(&place.path);
        return Err(error);
    }
    trial::begin(device, &manifest.version, None)?;
    Package::Arriving.promote(device, Package::Next)?;
    Ok(manifest.version)
}

fn fill_slot(device: &Device, bundle: &mut dyn Read) -> Result<String, UpdateError> {
    let slots = Slots::open(device)?;
    let manifest = admit(device, bundle, slots.on_trial())?;
    let kernel = manifest.kernel.as_ref().ok_or(UpdateError::NotABundle)?;

    let idle = slots.running.other();
    let open = |name, part| Place::partition(device.path(&format!("dev/card/{name}-{}", idle.letter())), part);
    let partitions = [open("kernel", kernel)?, open("root", &manifest.root)?];
    // From here until the last line the idle slot is not whole, and nothing points to it.
    slots.try_next(None)?;
    for mut partition in partitions {
        partition.fill(bundle)?;
    }
    trial::begin(device, &manifest.version, Some(idle))?;
    slots.try_next(Some(idle))?;
    Ok(manifest.version)
}

/// Where a part of a bundle goes.
struct Place<'a> {
    file: File,
    path: PathBuf,
    part: &'a Part,
}

impl Place<'_> {
    fn partition(path: PathBuf, part: &Part) -> Result<Place<'_>, UpdateError> {
        let mut file = OpenOptions::new().read(true).write(true).open(&path).map_err(about(&path))?;
        if file.seek(SeekFrom::End(0)).map_err(about(&path))? < part.size {
            return Err(UpdateError::TooLarge);
        }
        Ok(Place { file, path, part })
    }

    fn fill(&mut self, bundle: &mut dyn Read) -> Result<(), UpdateError> {
        let mut file = &self.file;
        file.rewind().map_err(about(&self.path))?;
        let written = pour(bundle, self.part.size, &mut |piece| file.write_all(piece)).map_err(about(&self.path))?;
        if written < self.part.size {
            return Err(UpdateError::CutShort);
        }
        if self.stored_hash().map_err(about(&self.path))? != self.part.sha256 {
            return Err(UpdateError::Checksum);
        }
        Ok(())
    }

    /// Reads back from the card, not from the cache, so that one hash checks both the download and the card.
    fn stored_hash(&mut self) -> io::Result<String> {
        self.file.sync_all()?;
        posix_fadvise(&self.file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
        self.file.rewind()?;
        let mut hash = Context::new(&SHA256);
        pour(&mut self.file, self.part.size, &mut |piece| {
            hash.update(piece);
            Ok(())
        })?;
        Ok(HEXLOWER.encode(hash.finish().as_ref()))
    }
}

/// Hands on at most `most` bytes, and says how many there were.
fn pour(from: &mut dyn Read, most: u64, to: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<u64> {
    let (mut piece, mut total) = (Vec::new(), 0);
    loop {
        // Whole pieces keep writes aligned, so the kernel need not read a block before changing it.
        piece.clear();
        if from.take((most - total).min(256 * 1024)).read_to_end(&mut piece)? == 0 {
            return Ok(total);
        }
        to(&piece)?;
        total += piece.len() as u64;
    }
}
