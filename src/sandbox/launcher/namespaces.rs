//! Namespaces: the command gets its own processes, an empty network, and a file tree that holds only its grants.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, open};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::Mode;
use nix::unistd::{getegid, geteuid, pivot_root};

use super::{Outcome, Step};
use crate::host::sys::{self, MOUNT_NO_DEVICES, MOUNT_NO_SUID, MOUNT_READ_ONLY};
use crate::sandbox::plan::{Access, Confinement, Plan};

/// A file in every view that Landlock alone keeps closed, so that a probe can tell the two layers apart.
pub const LANDLOCK_CANARY: &str = "/dev/landlock-canary";
/// Where the host's tree hangs while the view is being built.
const HOST: &str = "/.host";
/// Both show the command's temporary folder.
const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];
const NONE: Option<&str> = None;

/// Takes each privileged step once. That `unshare` succeeds proves little: some systems grant a powerless namespace.
pub fn trial() -> Outcome {
    enter_user_and_pid()?;
    enter_the_rest()?;
    let root = mount_memory(Path::new("/proc"), "mode=755").step("mount a file system")?;
    sys::restrict_mount(root.as_fd(), MOUNT_READ_ONLY, true).step("make a mount read-only")?;
    pivot_root("/proc", "/proc").step("change the root")
}

/// The caller's next child is process 1. Returns whether a user namespace was needed, which it is not for root.
pub fn enter_user_and_pid() -> Outcome<bool> {
    let (uid, gid) = (geteuid(), getegid());
    if !uid.is_root() {
        unshare(CloneFlags::CLONE_NEWUSER).step("make a user namespace")?;
        fs::write("/proc/self/setgroups", "deny").step("fix the groups")?;
        fs::write("/proc/self/uid_map", format!("{uid} {uid} 1")).step("map the user")?;
        fs::write("/proc/self/gid_map", format!("{gid} {gid} 1")).step("map the group")?;
    }
    unshare(CloneFlags::CLONE_NEWPID).step("make a process namespace")?;
    Ok(!uid.is_root())
}

fn enter_the_rest() -> Outcome {
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWIPC).step("make namespaces")?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE).step("keep mounts from the host")?;
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).step("open a socket")?;
    sys::raise_loopback(socket.as_fd()).step("bring up loopback")
}

/// Leaves the host's file tree and network for good. Returns the temporary folder's new name.
pub fn enter_view(plan: &Plan, confinement: &Confinement, tmp: Option<&Path>) -> Outcome<&'static Path> {
    enter_the_rest()?;
    let mut view = View::enter(&plan.tmp.join("root")).step("change the root")?;
    view.add_temporary(tmp, plan.limits.memory_bytes).step("mount /tmp")?;
    view.add_proc().step("mount /proc")?;
    view.add_file(Path::new(LANDLOCK_CANARY), "").step("make a file")?;
    for (path, text) in &confinement.files {
        view.add_file(path, text).step(&format!("make {}", path.display()))?;
    }
    for (path, access) in &confinement.grants {
        view.bind(path, path, *access).step(&format!("mount {}", path.display()))?;
    }
    for (device, path) in &confinement.aliases {
        view.bind(device, path, Access::Device).step(&format!("mount {}", path.display()))?;
    }
    for (path, target) in &confinement.links {
        view.add_link(path, target).step(&format!("link {}", path.display()))?;
    }
    // A mount point cannot be renamed. Under another name, what is covered now would be open to the next command.
    let mut holders: Vec<_> = confinement.covered.iter().filter_map(|path| path.parent()).collect();
    holders.dedup();
    for path in holders.into_iter().filter(|path| path.is_dir()) {
        mount(Some(path), path, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE).step("keep a folder in its place")?;
    }
    for path in confinement.covered.iter().filter(|path| path.is_dir()) {
        view.scaffolding.push(mount_memory(path, "mode=555").step(&format!("cover {}", path.display()))?);
    }
    view.seal().step("seal the view")?;
    Ok(Path::new("/tmp"))
}

/// The tree under construction. Its root is a lasting folder on the state's disk, so that `df /` tells the truth. Only
/// its top level is on that disk: deeper mount points are made in memory, and starting a command writes nothing there.
struct View {
    /// The mounts that only hold mount points, and become read-only at the end.
    scaffolding: Vec<OwnedFd>,
    mounted: Vec<PathBuf>,
}

impl View {
    fn enter(root: &Path) -> io::Result<View> {
        let host = root.join(HOST.trim_start_matches('/'));
        fs::create_dir_all(&host)?;
        mount(Some(root), root, NONE, MsFlags::MS_BIND, NONE)?;
        pivot_root(root, &host)?;
        std::env::set_current_dir("/")?;
        Ok(View { scaffolding: vec![handle(Path::new("/"))?], mounted: Vec::new() })
    }

    fn add_temporary(&mut self, tmp: Option<&Path>, memory_bytes: u64) -> io::Result<()> {
        let options = format!("mode=1777,size={},nr_inodes=16384", memory_bytes / 4);
        let mut in_memory = |path: &str| {
            self.make_place(Path::new(path), true)?;
            mount_memory(Path::new(path), &options).map(drop)
        };
        in_memory("/dev/shm")?;
        let [first, second] = TEMPORARY;
        match tmp {
            Some(tmp) => self.bind(tmp, Path::new(first), Access::Write)?,
            // The disk is to be spared, or it is full and this may be the command that frees it.
            None => in_memory(first)?,
        }
        // A link would have to give way to any grant under it.
        self.make_place(Path::new(second), true)?;
        Ok(mount(Some(first), second, NONE, MsFlags::MS_BIND, NONE)?)
    }

    /// The kernel refuses a fresh /proc when parts of the host's are covered. That one then has to do: it lists the
    /// host's processes, but their memory, environment and files stay closed to another user or user namespace.
    fn add_proc(&mut self) -> io::Result<()> {
        let proc = Path::new("/proc");
        self.make_place(proc, true)?;
        let flags = MsFlags::MS_RDONLY | MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
        mount(Some("proc"), proc, Some("proc"), flags, NONE).or_else(|_| self.bind(proc, proc, Access::Read))
    }

    fn bind(&mut self, source: &Path, path: &Path, access: Access) -> io::Result<()> {
        let source = Path::new(HOST).join(source.strip_prefix("/").unwrap_or(source));
        self.make_place(path, source.metadata()?.is_dir())?;
        mount(Some(&source), path, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?;
        self.mounted.push(path.to_owned());
        let restrictions = match access {
            Access::Read => MOUNT_READ_ONLY | MOUNT_NO_DEVICES,
            Access::Write => MOUNT_NO_DEVICES,
            // A device on a read-only mount can be written, but its mode cannot be changed.
            Access::Device => MOUNT_READ_ONLY,
        };
        sys::restrict_mount(handle(path)?.as_fd(), restrictions | MOUNT_NO_SUID, true)
    }

    fn add_file(&mut self, path: &Path, text: &str) -> io::Result<()> {
        self.make_parent(path)?;
        fs::write(path, text)
    }

    fn add_link(&mut self, path: &Path, target: &Path) -> io::Result<()> {
        clear_outdated(path, Some(target));
        if path.symlink_metadata().is_ok() {
            return Ok(());
        }
        self.make_parent(path)?;
        // Another command may be adding the same link to the lasting top level.
        symlink(target, path).or_else(|error| if path.is_symlink() { Ok(()) } else { Err(error) })
    }

    fn make_place(&mut self, path: &Path, folder: bool) -> io::Result<()> {
        clear_outdated(path, None);
        if path.exists() {
            return Ok(());
        }
        self.make_parent(path)?;
        if folder { fs::create_dir_all(path) } else { File::create(path).map(drop) }
    }

    /// Makes the folders above `path` in memory. In the command's own folders, memory starts one level down.
    fn make_parent(&mut self, path: &Path) -> io::Result<()> {
        let Some(parent) = path.parent() else { return Ok(()) };
        let base = TEMPORARY.into_iter().find(|own| parent.starts_with(own)).unwrap_or("/");
        let top: PathBuf = path.components().take(Path::new(base).components().count() + 1).collect();
        if top != path && !top.is_symlink() && !self.mounted.contains(&top) {
            fs::create_dir_all(&top)?;
            self.scaffolding.push(mount_memory(&top, "mode=755")?);
            self.mounted.push(top);
        }
        fs::create_dir_all(parent)
    }

    fn seal(self) -> io::Result<()> {
        umount2(HOST, MntFlags::MNT_DETACH)?;
        self.scaffolding.iter().try_for_each(|mount| sys::restrict_mount(mount.as_fd(), MOUNT_READ_ONLY, false))
    }
}

/// The top level outlasts the command that made it, and the host's /lib, say, may have become a link since.
fn clear_outdated(path: &Path, link: Option<&Path>) {
    if path.parent() == Some(Path::new("/")) && path.read_link().ok().as_deref() != link {
        let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
    }
}

fn mount_memory(path: &Path, options: &str) -> io::Result<OwnedFd> {
    mount(Some("tmpfs"), path, Some("tmpfs"), MsFlags::MS_NOSUID | MsFlags::MS_NODEV, Some(options))?;
    handle(path)
}

pub fn handle(path: &Path) -> io::Result<OwnedFd> {
    Ok(open(path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?)
}
