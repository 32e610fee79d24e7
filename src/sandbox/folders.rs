//! The folders that commands write to, and the user that they run as when the gateway is root.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use super::plan::User;
use crate::config::Settings;

const NOBODY: u32 = 65534;

/// Real paths, without symbolic links.
pub struct Folders {
    pub workspace: PathBuf,
    pub home: PathBuf,
    pub tmp: PathBuf,
    pub user: Option<User>,
}

impl Folders {
    /// Makes what is missing. When all is in place, nothing is written.
    pub fn prepare(settings: &Settings) -> io::Result<Folders> {
        let make = |path: PathBuf| {
            DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
            // One command must not lock out all later ones.
            if path.metadata()?.mode() & 0o700 != 0o700 {
                fs::set_permissions(&path, Permissions::from_mode(0o700))?;
            }
            path.canonicalize()
        };
        let (workspace, home, tmp) =
            (make(settings.workspace_dir())?, make(settings.home_dir())?, make(settings.tmp_dir())?);
        // A command may have put anything in its place, which must not stop later ones.
        let made_bin = fs::create_dir(home.join("bin")).is_ok();
        let user = nix::unistd::geteuid().is_root().then(|| choose_user(&workspace)).transpose()?;
        if let Some(user) = &user {
            for folder in [&settings.state_dir, &tmp] {
                if folder.metadata()?.mode() & 0o777 != 0o711 {
                    fs::set_permissions(folder, Permissions::from_mode(0o711))?;
                }
            }
            hand_over(&workspace, user)?;
            hand_over(&home, user)?;
            if made_bin {
                lchown(home.join("bin"), Some(user.uid), Some(user.gid))?;
            }
        }
        Ok(Folders { workspace, home, tmp, user })
    }
}

/// Whoever has the workspace already, or else `peaclaw`, or else nobody.
fn choose_user(workspace: &Path) -> io::Result<User> {
    let owner = workspace.metadata()?;
    let (uid, gid) = if owner.uid() != 0 {
        (owner.uid(), owner.gid())
    } else {
        let account = nix::unistd::User::from_name("peaclaw").ok().flatten().filter(|user| !user.uid.is_root());
        account.map_or((NOBODY, NOBODY), |user| (user.uid.as_raw(), user.gid.as_raw()))
    };
    Ok(User { uid, gid: if gid == 0 { NOBODY } else { gid }, groups: Vec::new() })
}

/// Gives away what root owns. A folder goes last, so no command can swap anything in it while it is being walked.
fn hand_over(path: &Path, user: &User) -> io::Result<()> {
    let found = path.symlink_metadata()?;
    // A second name for a file may be anywhere on the disk.
    if found.uid() != 0 || !found.is_dir() && found.nlink() > 1 {
        return Ok(());
    }
    if found.is_dir() {
        for entry in fs::read_dir(path)? {
            hand_over(&entry?.path(), user)?;
        }
    }
    lchown(path, Some(user.uid), Some(user.gid))
}
