//! USB drives for backups. Root mounts one, opens our folder on it and detaches the mount at once. So the drive has no
//! path by which anything else could reach it or miss it, and the kernel unmounts it when that handle is closed.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::PathBuf;
use std::process::Command;

use nix::fcntl::OFlag;
use serde::Deserialize;

use super::actions::{self, Order, output_of};
use super::{ActionError, Device, about};
use crate::types::text;

const FOLDER: &str = "peaclaw-backups";
const MOUNT_POINT: &str = "run/peaclaw-drive";
const COLUMNS: &str = "NAME,TRAN,SIZE,RO,FSTYPE,UUID,LABEL,MODEL,MOUNTPOINT";
const MOST: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum DriveError {
    #[error("the USB drive is not plugged in.")]
    Missing,
    #[error("the USB drive is read-only.")]
    ReadOnly,
    #[error("the USB drive is full.")]
    Full,
    #[error("cannot use the USB drive: {0}")]
    Unusable(ActionError),
    #[error("cannot write to the USB drive: {0}")]
    Unwritable(io::Error),
}

impl From<io::Error> for DriveError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::StorageFull => Self::Full,
            ErrorKind::ReadOnlyFilesystem => Self::ReadOnly,
            _ => Self::Unwritable(error),
        }
    }
}

/// What `lsblk --json` says.
#[derive(Deserialize)]
struct Listing {
    blockdevices: Vec<Block>,
}

#[derive(Deserialize)]
struct Block {
    name: String,
    tran: Option<String>,
    size: Option<u64>,
    ro: bool,
    fstype: Option<String>,
    uuid: Option<String>,
    label: Option<String>,
    model: Option<String>,
    mountpoint: Option<String>,
    #[serde(default)]
    children: Vec<Block>,
}

impl Block {
    fn is_in_use(&self) -> bool {
        self.mountpoint.is_some() || self.children.iter().any(Self::is_in_use)
    }
}

#[derive(Clone, Copy)]
enum Format {
    Fat,
    ExFat,
    Ext4,
}

/// The largest partition of a USB disk. A disk with anything mounted, such as the system's own, is never one.
pub struct Drive {
    /// The same in every port and on every device, until it is formatted.
    pub id: String,
    /// A stranger's text.
    pub name: String,
    pub bytes: u64,
    pub is_read_only: bool,
    format: Option<Format>,
    node: String,
}

/// Our folder on a drive, which stays mounted until this is dropped.
pub struct DriveFolder(pub(super) File);

impl DriveFolder {
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Reading,
    /// By the user of this number.
    Writing(u32),
}

impl Drive {
    /// For the gateway, which asks root. It mounts nothing.
    pub fn plugged_in() -> Result<Vec<Self>, ActionError> {
        Self::all_in(&actions::order_and_wait(&Order::ListDrives)?.0)
    }

    /// For the gateway too.
    pub fn borrow(id: &str) -> Result<DriveFolder, DriveError> {
        let drives = Self::plugged_in().map_err(DriveError::Unusable)?;
        if drives.iter().find(|drive| drive.id == id).ok_or(DriveError::Missing)?.is_read_only {
            return Err(DriveError::ReadOnly);
        }
        let lent = actions::order_and_wait(&Order::LendDrive { id: id.to_owned() });
        lent.and_then(|(_, folder)| folder.map(DriveFolder).ok_or(ActionError::NoAnswer)).map_err(DriveError::Unusable)
    }

    pub fn has_known_format(&self) -> bool {
        self.format.is_some()
    }

    pub(super) fn all_in(listing: &str) -> Result<Vec<Self>, ActionError> {
        let listing: Listing = serde_json::from_str(listing).map_err(|_| ActionError::NotUnderstood)?;
        let free = listing.blockdevices.iter().filter(|disk| disk.tran.as_deref() == Some("usb") && !disk.is_in_use());
        Ok(free.filter_map(Self::on).take(MOST).collect())
    }

    fn on(disk: &Block) -> Option<Self> {
        let part = disk.children.iter().max_by_key(|part| part.size).unwrap_or(disk);
        // An empty slot of a card reader has no size.
        let bytes = part.size.filter(|bytes| *bytes > 0)?;
        let identity = format!("{} {bytes}", part.uuid.as_deref().unwrap_or_default());
        Some(Self {
            id: format!("{:016x}", text::fingerprint(&identity)),
            name: text::line(part.label.as_deref().or(disk.model.as_deref()).unwrap_or("No name"), 48),
            bytes,
            is_read_only: part.ro,
            format: match part.fstype.as_deref() {
                Some("vfat") => Some(Format::Fat),
                Some("exfat") => Some(Format::ExFat),
                Some("ext4") => Some(Format::Ext4),
                _ => None,
            },
            node: part.name.clone(),
        })
    }

    /// Needs root.
    pub(super) fn open(&self, device: &Device, purpose: Purpose) -> Result<DriveFolder, ActionError> {
        let (access, user) = match purpose {
            Purpose::Reading => ("--read-only", 0),
            Purpose::Writing(user) => ("--rw", user),
        };
        let (kind, owner) = match self.format.ok_or(ActionError::NoDrive)? {
            Format::Fat => ("vfat", format!("uid={user},umask=077")),
            Format::ExFat => ("exfat", format!("uid={user},umask=077")),
            Format::Ext4 => ("ext4", "errors=remount-ro".to_owned()),
        };
        let point = device.path(MOUNT_POINT);
        fs::create_dir_all(&point).map_err(about(&point))?;
        let (at, options) = (point.to_string_lossy(), format!("nosuid,nodev,noexec,noatime,{owner}"));
        output_of(&["mount", "--no-mtab", "--internal-only", access, "-t", kind, "-o", &options, &self.node, &at])?;
        let path = point.join(FOLDER);
        let open = || {
            let is_writing = matches!(purpose, Purpose::Writing(_));
            if is_writing && path.symlink_metadata().is_err() {
                fs::create_dir(&path)?;
            }
            // A link on the drive must not lead root to the card.
            let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW;
            let folder = File::options().read(true).custom_flags(flags.bits()).open(&path)?;
            if is_writing && folder.metadata()?.uid() != user {
                fchown(&folder, Some(user), None)?;
            }
            Ok(DriveFolder(folder))
        };
        let folder = open().map_err(about(FOLDER.as_ref()));
        output_of(&["umount", "--no-mtab", "--lazy", &at])?;
        Ok(folder?)
    }
}

/// Without the loop devices, of which there can be very many.
pub(super) fn listing() -> Result<String, ActionError> {
    let output = Command::new("lsblk").args(["--json", "--bytes", "--paths", "--exclude=1,7", "-o", COLUMNS]).output();
    Ok(text::decode(&output.map_err(|error| ActionError::CannotRun("lsblk".to_owned(), error))?.stdout))
}

/// Root's side. It takes only the id from the gateway, and looks for the drive itself.
pub(super) fn lend(device: &Device, id: &str, user: u32) -> Result<DriveFolder, ActionError> {
    let drives = Drive::all_in(&listing()?)?;
    drives.iter().find(|drive| drive.id == id).ok_or(ActionError::NoDrive)?.open(device, Purpose::Writing(user))
}
