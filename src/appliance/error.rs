//! Why the device could not do what was asked. Each is worded to follow a colon.

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

use crate::config::{ArgumentError, ConfigError};
use crate::host::disk::FileError;
use crate::net::NetError;

#[derive(Debug, thiserror::Error)]
pub enum UpdateError {
    #[error("Name a bundle's address or file, or set update.url (on the image: update_url in peaclaw.txt).")]
    NoBundleNamed,
    #[error("bundles are for the peaclaw image and kit. Here, install a newer package or binary")]
    NoInstaller,
    #[error("only root and the peaclaw service may update")]
    Forbidden,
    #[error("the installer cannot be reached: {0}")]
    Unreachable(io::Error),
    #[error("the installer gave no answer. Another update may be under way")]
    NoAnswer,
    /// In the words of the installer, which is another process.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Download(#[from] NetError),
    #[error("the server answered with status {0}. Check the address")]
    Status(u16),
    #[error("the address redirects without end")]
    Redirects,
    #[error("it was cut short: {0}")]
    BrokenOff(io::Error),

    #[error("this system was not started from the peaclaw image")]
    NotTheImage,
    #[error("the last update is still on trial. Try again in ten minutes")]
    OnTrial,
    #[error("it is cut short, or not a peaclaw bundle")]
    NoHeader,
    #[error("it is not a peaclaw bundle. Check the address or file name")]
    NotABundle,
    #[error("its signature is not from the key that this device's peaclaw was built with")]
    Signature,
    #[error("its header cannot be read: {0}")]
    Header(serde_json::Error),
    #[error("it is for the board {theirs}, and this is {ours}")]
    OtherBoard { theirs: String, ours: String },
    #[error("{0} is not a version number")]
    Version(String),
    #[error("it is version {theirs}, which is not newer than {ours}")]
    NotNewer { theirs: String, ours: String },
    #[error("it is too large for this card's slots, so this version needs a newly flashed card")]
    TooLarge,
    #[error("it was cut short. Try again")]
    CutShort,
    #[error("it does not match its checksum: the file is damaged, or the card is failing")]
    Checksum,
    #[error(transparent)]
    File(#[from] FileError),
}

#[derive(Debug, thiserror::Error)]
pub enum ActionError {
    #[error("nothing here runs actions. They need the service: sudo peaclaw service install")]
    NoRunner,
    #[error("the unit that runs actions cannot be reached: {0}")]
    Unreachable(io::Error),
    #[error("it gave no answer, so its outcome is unknown")]
    NoAnswer,
    /// In the words of root's side, which is another process.
    #[error("{0}")]
    Refused(String),

    #[error("the request was not understood")]
    NotUnderstood,
    #[error("root's settings have no such action")]
    Unknown,
    #[error("others than root can change {0}. Mend its owner and mode")]
    NotRoots(PathBuf),
    #[error("cannot run {0}: {1}")]
    CannotRun(String, io::Error),
    #[error("it ended with {0}\n{1}")]
    Failed(ExitStatus, String),
    #[error("I manage it only on the peaclaw image or kit")]
    NotTheImage,
    #[error("no such drive is plugged in")]
    NoDrive,
    #[error("the name {0}")]
    WifiName(&'static str),
    #[error("the password {0}")]
    WifiPassword(&'static str),
    #[error(transparent)]
    Argument(#[from] ArgumentError),
    #[error(transparent)]
    Settings(#[from] ConfigError),
    #[error(transparent)]
    File(#[from] FileError),
}

/// What goes wrong in setting the system up from the boot partition.
#[derive(Debug, thiserror::Error)]
pub enum ProvisionError {
    #[error("it is too large to be settings")]
    TooLarge,
    #[error("it cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("the card's data partition is damaged, so nothing is kept. Flash a new card")]
    NoDataPartition,
    #[error("{0}: it was not restored, since this card is in use. Flash the card anew first")]
    CardInUse(String),
    #[error("{0}: to restore it, fill in backup_passphrase in peaclaw.txt")]
    NoPassphrase(String),
    #[error("{backup}: {said}")]
    NotRestored { backup: String, said: String },
    #[error(transparent)]
    File(#[from] FileError),
}
