//! The state directory, and which user works in it.

use std::ffi::CString;
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use nix::unistd::{self, Gid, Uid, User};

/// The mode bit of `/tmp` and its like.
const STICKY: u32 = 0o1000;
const SHARED: [&str; 10] = ["/", "/etc", "/home", "/mnt", "/opt", "/run", "/srv", "/usr", "/var", "/var/lib"];

#[derive(Debug, thiserror::Error)]
pub enum StateDirError {
    #[error("cannot use the state directory {0}: {1}; use sudo, or --profile NAME for one of your own")]
    Denied(PathBuf, io::Error),
    #[error("cannot use the state directory {0}: {1}; check state_dir")]
    Unusable(PathBuf, io::Error),
}

/// Creates the state directory and restores its modes. Root becomes the user that owns it, so that `sudo peaclaw`
/// leaves nothing behind that the service cannot use.
pub fn prepare_state_dir(folder: &Path) -> Result<(), StateDirError> {
    let prepared = create(folder).and_then(|()| become_owner(folder)).and_then(|()| restore_modes(folder));
    prepared.map_err(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => StateDirError::Denied(folder.to_owned(), error),
        _ => StateDirError::Unusable(folder.to_owned(), error),
    })
}

/// The account that the package makes.
pub fn service_user() -> Option<User> {
    User::from_name("peaclaw").ok().flatten().filter(|user| !user.uid.is_root())
}

/// If we are root and `folder` is somebody else's, gives up root for good and becomes that user.
pub fn become_owner(folder: &Path) -> io::Result<()> {
    let found = folder.metadata()?;
    let owner = Uid::from_raw(found.uid());
    if owner == unistd::geteuid() {
        return Ok(());
    }
    if !unistd::geteuid().is_root() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it belongs to another user"));
    }
    let account = User::from_uid(owner).ok().flatten();
    // A folder given away by `chown USER` keeps root's group, which must not come along.
    let folder_group = if found.gid() == 0 { found.uid() } else { found.gid() };
    let group = account.as_ref().map_or(Gid::from_raw(folder_group), |account| account.gid);
    match account {
        Some(account) => unistd::initgroups(&CString::new(account.name)?, group)?,
        None => unistd::setgroups(&[])?,
    }
    unistd::setresgid(group, group, group)?;
    Ok(unistd::setresuid(owner, owner, owner)?)
}

pub fn create(folder: &Path) -> io::Result<()> {
    if folder.exists() {
        return Ok(());
    }
    folder.parent().map_or(Ok(()), fs::create_dir_all)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    // The service's user has no use for a folder that it cannot get to, such as one in root's home.
    let reachable = || folder.ancestors().skip(1).all(|up| up.metadata().is_ok_and(|up| up.mode() & 0o001 != 0));
    match (unistd::geteuid().is_root() && reachable()).then(service_user).flatten() {
        Some(user) => chown(folder, Some(user.uid.as_raw()), Some(user.gid.as_raw())),
        None => Ok(()),
    }
}

/// Changes only what is wrong, so that an ordinary start writes nothing.
fn restore_modes(folder: &Path) -> io::Result<()> {
    let found = folder.metadata()?;
    // Closing one of these to everyone else would break the machine.
    let real = folder.canonicalize()?;
    if found.mode() & STICKY != 0 || SHARED.iter().any(|shared| real == Path::new(shared)) {
        return Err(io::Error::other("others use it too, and peaclaw needs a folder of its own"));
    }
    // Under root, commands run as another user, who must pass through to the workspace.
    let mode = if unistd::geteuid().is_root() { 0o711 } else { 0o700 };
    if found.mode() & 0o777 != mode {
        set_mode(folder, mode)?;
    }
    for entry in fs::read_dir(folder)?.flatten() {
        if let Some(file) = entry.metadata().ok().filter(|file| file.is_file() && file.mode() & 0o677 != 0o600) {
            // A file that root left here is not ours to change, and no reason to refuse to start.
            set_mode(&entry.path(), file.mode() & 0o100 | 0o600).ok();
        }
        // A command can close the workspace with chmod.
        if entry.metadata().is_ok_and(|inner| inner.is_dir() && inner.mode() & 0o700 != 0o700) {
            set_mode(&entry.path(), 0o700).ok();
        }
    }
    Ok(())
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    match fs::set_permissions(path, Permissions::from_mode(mode)) {
        // The gateway must start, to report the disk.
        Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => Ok(()),
        result => result,
    }
}
