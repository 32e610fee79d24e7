//! What a command may see: from the settings to the list of grants that both Landlock and the mounts enforce.

use std::fs;
use std::path::{Path, PathBuf};

use super::abilities::Abilities;
use super::devices::Device;
use super::folders::Folders;
use super::plan::{Access, Confinement};
use super::{Command, Role};
use crate::config::Settings;

/// Programs, their data, and facts about the hardware. Whatever is missing on a host is left out.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /var/lib/dpkg /var/cache/fontconfig \
    /sys/block /sys/bus /sys/class /sys/dev /sys/devices /sys/firmware/devicetree";

/// The parts of /etc that ordinary programs read. The rest may hold passwords, and stays out of sight.
const ETC: &str = "alternatives ld.so.cache ld.so.conf ld.so.conf.d passwd group nsswitch.conf hosts hostname services \
    protocols localtime timezone locale.alias os-release debian_version mime.types magic terminfo fonts gitconfig \
    pip.conf python3 perl ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates pki/ca-trust pki/tls/certs \
    pki/tls/openssl.cnf crypto-policies chromium.d";

const DEVICES: &str = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty";

const LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/etc/mtab", "/proc/self/mounts"),
];

pub fn confinement(
    settings: &Settings,
    folders: &Folders,
    abilities: &Abilities,
    command: &Command,
    devices: &[Device],
) -> Confinement {
    let private = settings.private_paths.iter().chain([&settings.state_dir]);
    let mut tree = Tree { hidden: private.filter_map(|path| path.canonicalize().ok()).collect(), ..Tree::default() };
    let namespaces = abilities.namespaces.is_ok();
    let program = own_program();
    let files = if namespaces { made_up_files(folders, &program) } else { Vec::new() };

    let system = SYSTEM.split(' ').map(PathBuf::from).chain(ETC.split(' ').map(|name| Path::new("/etc").join(name)));
    for path in system.filter(|path| !files.iter().any(|(made_up, _)| made_up == path)) {
        tree.grant(&path, Access::Read);
    }
    // For ssh's way to the proxy, and for the probes.
    tree.grant(&program, Access::Read);
    DEVICES.split(' ').for_each(|device| tree.grant(Path::new(device), Access::Device));
    let asked = &settings.exec.sandbox;
    for (paths, access) in [(&asked.readable, Access::Read), (&asked.writable, Access::Write)] {
        paths.iter().for_each(|path| tree.grant(path, access));
    }
    devices.iter().for_each(|device| tree.grant(&device.node, Access::Device));
    let elsewhere = devices.iter().filter(|device| device.node != device.path);
    let aliases = elsewhere.map(|device| (device.node.clone(), device.path.clone())).collect();
    for (named, real) in [(settings.workspace_dir(), &folders.workspace), (settings.home_dir(), &folders.home)] {
        tree.grants.push((real.clone(), Access::Write));
        tree.links.push((named, real.clone()));
    }
    if command.only_skills.is_none() {
        settings.outside_skill_dirs().for_each(|folder| tree.grant(folder, Access::Read));
    }
    for named in command.only_skills.clone().unwrap_or_else(|| vec![settings.skills_dir()]) {
        let Ok(real) = named.canonicalize() else { continue };
        tree.grants.push((real.clone(), Access::Read));
        tree.links.push((named, real));
    }
    tree.links.extend(LINKS.map(|(path, target)| (path.into(), target.into())));

    let Tree { grants, links, .. } = tree;
    let (landlock, proxy) = (abilities.landlock.is_ok(), abilities.proxy(settings));
    let covered = command.covered.iter().map(|folder| folders.workspace.join(folder)).collect();
    Confinement { landlock, namespaces, proxy, grants: parents_first(grants), aliases, links, files, covered }
}

/// After an upgrade the running file is gone, and the new one in its place serves as well.
pub fn own_program() -> PathBuf {
    let path = std::env::current_exe().unwrap_or_default();
    path.to_str().and_then(|name| name.strip_suffix(" (deleted)")).map(PathBuf::from).unwrap_or(path)
}

/// ssh ignores both `HOME` and the proxy variables, so it is told through the two files that it does read.
fn made_up_files(folders: &Folders, program: &Path) -> Vec<(PathBuf, String)> {
    let (uid, gid) = match &folders.user {
        Some(user) => (user.uid, user.gid),
        None => (nix::unistd::geteuid().as_raw(), nix::unistd::getegid().as_raw()),
    };
    let accounts = fs::read_to_string("/etc/passwd").unwrap_or_default();
    let id = uid.to_string();
    let (own, others): (Vec<_>, Vec<_>) = accounts.lines().partition(|line| line.split(':').nth(2) == Some(&id));
    let name = own.first().and_then(|line| line.split(':').next()).unwrap_or("peaclaw");
    let passwd = format!("{name}:x:{uid}:{gid}:{name}:{}:/bin/sh\n{}\n", folders.home.display(), others.join("\n"));
    let connect = Role::Connect.script(program).replace('%', "%%");
    // Nobody is there to confirm a new host's key.
    let ssh = format!("ProxyCommand {connect} '%h' %p\nStrictHostKeyChecking accept-new\n");
    vec![("/etc/passwd".into(), passwd), ("/etc/ssh/ssh_config".into(), ssh)]
}

#[derive(Default)]
struct Tree {
    hidden: Vec<PathBuf>,
    grants: Vec<(PathBuf, Access)>,
    links: Vec<(PathBuf, PathBuf)>,
}

impl Tree {
    fn grant(&mut self, path: &Path, access: Access) {
        let Ok(real) = path.canonicalize() else { return };
        if !self.hidden.iter().any(|hidden| real.starts_with(hidden)) {
            self.grant_around_hidden(&real, access);
            if real != path {
                self.links.push((path.to_owned(), real));
            }
        }
    }

    /// Landlock cannot take anything out of a granted folder, and a mount that covers a file falls off when an editor
    /// replaces that file. So a folder with something to hide is not granted: the rest of its entries are.
    fn grant_around_hidden(&mut self, path: &Path, access: Access) {
        if !self.hidden.iter().any(|hidden| hidden.starts_with(path)) {
            return self.grants.push((path.to_owned(), access));
        }
        for entry in fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if let Ok(target) = entry.read_link() {
                self.links.push((entry, target));
            } else if !self.hidden.iter().any(|hidden| is_or_copies(&entry, hidden)) {
                self.grant_around_hidden(&entry, access);
            }
        }
    }
}

/// Editors leave copies such as `key~`, `key.bak` and `.key.swp` beside a file.
fn is_or_copies(entry: &Path, hidden: &Path) -> bool {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let (entry_name, hidden_name) = (name(entry), name(hidden));
    let rest = entry_name.trim_start_matches(['.', '#']).strip_prefix(hidden_name.trim_start_matches(['.', '#']));
    entry.parent() == hidden.parent() && rest.is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
}

/// Orders the grants for mounting, and drops those that add nothing to one around them.
fn parents_first(mut grants: Vec<(PathBuf, Access)>) -> Vec<(PathBuf, Access)> {
    let mut ordered: Vec<(PathBuf, Access)> = Vec::new();
    let depth = grants.iter().map(|(path, _)| path.components().count()).max().unwrap_or(0);
    for level in 1..=depth {
        for (path, access) in grants.extract_if(.., |(path, _)| path.components().count() == level) {
            let covers = |outer: Access| outer == access || (outer, access) == (Access::Write, Access::Read);
            if !ordered.iter().any(|(outer, granted)| covers(*granted) && path.starts_with(outer)) {
                ordered.push((path, access));
            }
        }
    }
    ordered
}
