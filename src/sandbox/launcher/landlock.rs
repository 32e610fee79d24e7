//! Landlock: the grants again, enforced by a second mechanism, or by this one alone where namespaces are forbidden.

use std::io::ErrorKind;
use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, make_bitflags,
};

use super::namespaces::handle;
use super::{Outcome, Step};
use crate::sandbox::plan::{Access, Confinement, LaunchError};

/// The newest ABI whose file rights were reviewed. An older kernel enforces those that it knows.
const NEWEST: ABI = ABI::V9;

pub fn restrict(confinement: &Confinement, tmp: Option<&Path>, proxy_port: Option<u16>) -> Outcome {
    let mut rules: Vec<_> = confinement.grants.iter().map(|(path, access)| (path.as_path(), rights(*access))).collect();
    rules.extend(tmp.map(|tmp| (tmp, rights(Access::Write))));
    rules.push((Path::new("/proc"), rights(Access::Read)));
    if confinement.namespaces {
        rules.push((Path::new("/"), AccessFs::ReadDir.into()));
        rules.push((Path::new("/dev/shm"), rights(Access::Write)));
        rules.extend(confinement.files.iter().map(|(path, _)| (path.as_path(), rights(Access::Read))));
    } else {
        // The host's: enough for POSIX semaphores and shared memory, but not to list what others keep there.
        let by_name = make_bitflags!(AccessFs::{ReadFile | WriteFile | Truncate | MakeReg | RemoveFile});
        rules.push((Path::new("/dev/shm"), by_name));
    }

    let mut ruleset = create(confinement.namespaces, proxy_port).step("create a Landlock ruleset")?;
    for (path, rights) in rules {
        match handle(path) {
            // The crate leaves out the rights that make no sense for a file.
            Ok(opened) => ruleset = ruleset.add_rule(PathBeneath::new(opened, rights)).step("add a Landlock rule")?,
            // What the user cannot reach needs no rule, and stays closed.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {}
            Err(error) => return Err(error).step(&format!("open {}", path.display())),
        }
    }
    match ruleset.restrict_self().step("enforce Landlock")?.ruleset {
        RulesetStatus::NotEnforced => Err(LaunchError::LandlockIgnored),
        RulesetStatus::FullyEnforced | RulesetStatus::PartiallyEnforced => Ok(()),
    }
}

fn create(own_network: bool, proxy_port: Option<u16>) -> Result<RulesetCreated, RulesetError> {
    // On the host's network, seccomp allows no socket at all, or TCP if this keeps it to the proxy's port.
    let only_port = proxy_port.filter(|_| !own_network);
    let mut ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset = ruleset.handle_access(AccessFs::from_all(ABI::V3))?;
    if only_port.is_some() {
        ruleset = ruleset.handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?;
    }
    ruleset = ruleset.set_compatibility(CompatLevel::BestEffort);
    let created = ruleset.handle_access(AccessFs::from_all(NEWEST))?.scope(Scope::from_all(NEWEST))?.create()?;
    match only_port {
        Some(port) => created.add_rule(NetPort::new(port, AccessNet::ConnectTcp)),
        None => Ok(created),
    }
}

fn rights(access: Access) -> BitFlags<AccessFs> {
    match access {
        Access::Read => AccessFs::from_read(NEWEST),
        Access::Write => AccessFs::from_all(NEWEST) & !make_bitflags!(AccessFs::{MakeChar | MakeBlock | IoctlDev}),
        Access::Device => make_bitflags!(AccessFs::{ReadFile | ReadDir | WriteFile | Truncate | IoctlDev}),
    }
}
