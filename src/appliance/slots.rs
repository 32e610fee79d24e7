//! The records on the card that tell U-Boot which slot to start. Their reader is `image/boot/boot.cmd`.

use std::fs::{self, File, OpenOptions};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Device, FileError, UpdateError, about};

const MIB: u64 = 1 << 20;
/// The first whole copy counts.
const KEPT_AT: [u64; 2] = [MIB, 2 * MIB];
const TRY_AT: u64 = 3 * MIB;

type Sector = [u8; 512];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Slot {
    A,
    B,
}

impl Slot {
    pub fn letter(self) -> char {
        if self == Slot::A { 'a' } else { 'b' }
    }

    pub fn other(self) -> Slot {
        if self == Slot::A { Slot::B } else { Slot::A }
    }

    fn find(matches: impl Fn(Slot) -> bool) -> Option<Slot> {
        [Slot::A, Slot::B].into_iter().find(|slot| matches(*slot))
    }
}

pub struct Slots {
    pub running: Slot,
    disk: File,
    path: PathBuf,
}

impl Slots {
    pub fn open(device: &Device) -> Result<Slots, UpdateError> {
        let arguments = fs::read_to_string(device.path("proc/cmdline")).unwrap_or_default();
        let running = Slot::find(|slot| arguments.contains(&format!("peaclaw.slot={}", slot.letter())));
        let running = running.ok_or(UpdateError::NotTheImage)?;
        let path = device.path("dev/card/disk");
        let disk = OpenOptions::new().read(true).write(true).open(&path).map_err(about(&path))?;
        Ok(Slots { running, disk, path })
    }

    /// Whether a reset would start the other slot.
    pub fn on_trial(&self) -> bool {
        let read = |offset| {
            let mut sector = [0; 512];
            self.disk.read_exact_at(&mut sector, offset).ok()?;
            Slot::find(|slot| sector == record("slot", slot))
        };
        KEPT_AT.into_iter().find_map(read).unwrap_or(Slot::A) != self.running
    }

    /// The spare copy goes first, so that one copy is whole at every moment.
    pub fn keep_running(&self) -> Result<(), FileError> {
        KEPT_AT.into_iter().rev().try_for_each(|offset| self.write(offset, &record("slot", self.running)))
    }

    /// Asks for the next start, and that one only, to be from `slot`. `None` withdraws the request.
    pub fn try_next(&self, slot: Option<Slot>) -> Result<(), FileError> {
        self.write(TRY_AT, &slot.map_or([0; 512], |slot| record("try", slot)))
    }

    fn write(&self, offset: u64, sector: &Sector) -> Result<(), FileError> {
        self.disk.write_all_at(sector, offset).and_then(|()| self.disk.sync_data()).map_err(about(&self.path))
    }
}

/// A U-Boot environment of one variable: a CRC-32, `name=value`, two zero bytes, and padding as mkenvimage pads.
fn record(name: &str, slot: Slot) -> Sector {
    let mut sector = [0xff; 512];
    let (checksum, body) = sector.split_at_mut(4);
    for (place, byte) in body.iter_mut().zip(format!("{name}={}\0\0", slot.letter()).bytes()) {
        *place = byte;
    }
    checksum.copy_from_slice(&crc32(body).to_le_bytes());
    sector
}

fn crc32(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| (crc >> 1) ^ if crc & 1 == 1 { 0xedb8_8320 } else { 0 };
    !bytes.iter().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), shift))
}
