//! Other kernels, users and networks for a test, made with what the real kernel offers and no switch in the product.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;

use nix::libc;
use nix::unistd::geteuid;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::skip;

/// Set for a test that runs again in namespaces of its own.
const INSIDE: &str = "PEACLAW_TEST_INSIDE";

/// What the kernel lets the sandbox use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kernel {
    Full,
    /// As on stock Raspberry Pi OS.
    WithoutLandlock,
    /// As in a container, or on Ubuntu.
    WithoutNamespaces,
    WithNeither,
}

impl Kernel {
    pub const CONFINING: [Kernel; 3] = [Kernel::Full, Kernel::WithoutLandlock, Kernel::WithoutNamespaces];
    pub const WITH_NAMESPACES: [Kernel; 2] = [Kernel::Full, Kernel::WithoutLandlock];

    pub fn has_landlock(self) -> bool {
        matches!(self, Kernel::Full | Kernel::WithoutNamespaces)
    }

    pub fn has_namespaces(self) -> bool {
        Kernel::WITH_NAMESPACES.contains(&self)
    }

    /// Runs `test` on a thread whose seccomp filter hides what this kernel lacks. Every process it starts inherits that.
    pub fn run(self, test: impl FnOnce(Kernel) + Send) {
        if self.has_landlock() && !landlock_works() || self.has_namespaces() && !namespaces_work() {
            return skip(&format!("this host cannot play the kernel {self:?}"));
        }
        let mut hidden = BTreeMap::new();
        if !self.has_landlock() {
            hidden.insert(libc::SYS_landlock_create_ruleset as _, Vec::new());
        }
        if !self.has_namespaces() {
            hidden.insert(libc::SYS_unshare as _, vec![with_flag(libc::CLONE_NEWPID)]);
        }
        let missing = SeccompAction::Errno(libc::ENOSYS as u32);
        let filter =
            SeccompFilter::new(hidden, SeccompAction::Allow, missing, std::env::consts::ARCH.try_into().unwrap());
        let filter: BpfProgram = filter.unwrap().try_into().unwrap();
        println!("with the kernel {self:?}");
        let filtered = || {
            seccompiler::apply_filter(&filter).unwrap();
            test(self);
        };
        let thread = thread::Builder::new().name(thread::current().name().unwrap_or_default().to_owned());
        thread::scope(|scope| drop(thread.spawn_scoped(scope, filtered).unwrap()));
    }
}

fn with_flag(flag: i32) -> SeccompRule {
    let condition = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(flag as u64), flag as u64);
    SeccompRule::new(vec![condition.unwrap()]).unwrap()
}

fn landlock_works() -> bool {
    use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::Truncate).is_ok()
}

fn namespaces_work() -> bool {
    unshare().arg("true").stderr(Stdio::null()).status().is_ok_and(|status| status.success())
}

fn unshare() -> Command {
    let mut command = Command::new("unshare");
    if !geteuid().is_root() {
        command.args(["--map-current-user", "--keep-caps"]);
    }
    command.args(["--mount", "--net"]);
    command
}

/// Whether commands will find the program. If not, says that something is skipped.
pub fn installed(program: &str) -> bool {
    let folders = ["/usr/local/bin", "/usr/bin", "/usr/sbin", "/bin", "/sbin"];
    let found = folders.iter().any(|folder| Path::new(folder).join(program).exists());
    if !found {
        skip(&format!("{program} is not installed"));
    }
    found
}

/// Runs the test `name` again, with mounts of its own and a network that has only loopback. There it calls `body`.
pub fn in_own_namespaces(name: &str, body: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        ip("link set lo up");
        body();
    } else if !namespaces_work() {
        skip("this user cannot make namespaces");
    } else if installed("ip") {
        pass(
            unshare()
                .arg(std::env::current_exe().unwrap())
                .args(["--include-ignored", "--exact", name])
                .env(INSIDE, "1"),
        );
    }
}

/// Root's commands take another way into the sandbox than the service's do, so root runs a module's tests twice.
pub fn again_as_ordinary_user(module: &str) {
    const NOBODY: u32 = 65534;
    let as_nobody = || {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.uid(NOBODY).gid(NOBODY).current_dir("/").env_remove("TMPDIR");
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command
    };
    if !geteuid().is_root() {
        println!("this is that run");
    } else if as_nobody().arg("--list").output().is_ok() {
        pass(as_nobody().arg(format!("{module}::")));
    } else {
        skip("an ordinary user cannot reach the test program");
    }
}

fn pass(tests: &mut Command) {
    let output = tests.stdin(Stdio::null()).stderr(Stdio::inherit()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && !report.contains(" 0 passed"), "{report}");
}

/// Runs `ip` in the calling thread's network namespace.
#[track_caller]
pub fn ip(arguments: &str) {
    let status = Command::new("ip").env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").args(arguments.split(' ')).status();
    assert!(status.unwrap().success(), "ip {arguments}");
}
