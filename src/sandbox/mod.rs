//! Running commands that the model wrote. `policy` decides what one may see, `launcher` enforces it, and `proxy` is
//! its only way to the network.

mod abilities;
mod connect;
mod devices;
mod folders;
#[cfg(any(test, fuzzing))]
#[path = "../testing/fuzz/sandbox.rs"]
pub mod fuzz;
mod launcher;
mod plan;
mod policy;
mod probe;
mod proxy;
mod running;

use std::cell::OnceCell;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;
use std::{fs, io};

use crate::config::{Live, Settings};
use crate::net::Target;
use crate::types::LocalFuture;
pub use abilities::Report;
use abilities::{Abilities, Obstacle};
use devices::Device;
pub use devices::Devices;
use folders::Folders;
pub use plan::Exit;
use plan::{Delegation, LaunchError, Limits, Plan};
pub use probe::Probe;
use proxy::Proxy;
pub use running::{Event, Running};

pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// The kernel's bound on one argument or variable.
const LONGEST_ARGUMENT: usize = 128 * 1024 - 1;
const MB: u64 = 1024 * 1024;

/// First thing in `main`: if this process was started in one of the sandbox's roles, plays it and returns the exit code.
pub fn launcher() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    let flag = arguments.next()?;
    let role =
        [Role::Launch, Role::Trial, Role::Connect, Role::Attempt].into_iter().find(|role| role.flag() == flag)?;
    let arguments: Vec<String> = arguments.collect();
    let success = |()| ExitCode::SUCCESS;
    let outcome = match role {
        Role::Launch => launcher::run().map(success).map_err(RoleError::Launch),
        Role::Trial => launcher::trial().map(success).map_err(RoleError::Launch),
        Role::Connect => connect::run(&arguments).map(success),
        Role::Attempt => probe::attempt(&arguments),
    };
    Some(outcome.inspect_err(|reason| eprintln!("{reason}")).unwrap_or(ExitCode::FAILURE))
}

/// The parts that this program plays for the sandbox. None has any right that its caller lacks.
#[derive(Clone, Copy)]
enum Role {
    Launch,
    Trial,
    Connect,
    Attempt,
}

#[derive(Debug, thiserror::Error)]
enum RoleError {
    #[error(transparent)]
    Launch(LaunchError),
    #[error("peaclaw: expected {0}")]
    Usage(&'static str),
    #[error("peaclaw: no tunnel to {0}: {1}")]
    Tunnel(String, io::Error),
}

impl Role {
    fn flag(self) -> &'static str {
        match self {
            Role::Launch => "--sandbox-launch",
            Role::Trial => "--sandbox-trial",
            Role::Connect => "--sandbox-connect",
            Role::Attempt => "--sandbox-attempt",
        }
    }

    /// The very file that is running, even after an upgrade, and with none of the gateway's environment.
    fn command(self) -> std::process::Command {
        let mut command = std::process::Command::new("/proc/self/exe");
        command.arg0("peaclaw").arg(self.flag()).env_clear();
        command
    }

    /// The same for a shell inside the sandbox.
    fn script(self, program: &Path) -> String {
        format!("{} {}", quote(&program.to_string_lossy()), self.flag())
    }
}

fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[derive(Default)]
pub struct Command {
    pub script: String,
    /// Absolute, or relative to the workspace.
    pub workdir: Option<String>,
    pub env: Vec<(String, String)>,
    /// Supervised and limited, but not confined. The caller has the owner's approval.
    pub elevated: bool,
    /// Keep a pipe to standard input open.
    pub stdin: bool,
    /// Without it, only `allow_hosts` can be reached.
    pub egress: Option<Rc<dyn Egress>>,
    /// Keeps its temporary folder off the disk, where there are namespaces to do that with.
    pub tmp_in_memory: bool,
    /// The folders of the only skills that it may read.
    pub only_skills: Option<Vec<PathBuf>>,
    /// Folders of the workspace that look empty to it, where there are namespaces to do that with.
    pub covered: Vec<String>,
    pub devices: Devices,
}

/// Decides on a host that is not in `allow_hosts`. Asked once for each host and port, and one question at a time.
pub trait Egress {
    fn allow(&self, host: &str, port: u16) -> LocalFuture<'_, bool>;

    /// Hears of a connection that is about to be made.
    fn connects(&self, _target: &Target) {}

    /// Hears that an allowed name was refused for leading to a private address.
    fn refused_private(&self, _target: &Target) {}

    /// Whether it may be reached with no question, as long as its address is a public one.
    fn allows_if_public(&self, _: &Target) -> bool {
        false
    }

    /// Where a refusal sends the owner.
    fn setting(&self) -> &'static str {
        proxy::SETTING
    }

    fn most_connections(&self) -> usize {
        proxy::MOST_CONNECTIONS
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error("The command did not run, as it cannot be confined: {0}.")]
    Unavailable(Obstacle),
    #[error("The command did not run: {0}.")]
    Setup(#[from] SetupError),
}

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("it is longer than 128 KB or has a NUL in it. Write it to a file and run that")]
    Script,
    #[error("an elevated command takes no `env`. Set variables in the command, where the owner sees them")]
    ElevatedVariables,
    #[error("the variable {0:?} has an unusable name or value")]
    Variable(String),
    #[error("could not prepare its folders in {0}: {1}")]
    Folders(PathBuf, io::Error),
    /// What the settings say of a folder that they grant.
    #[error(transparent)]
    Grant(Box<dyn std::error::Error + Send + Sync>),
    #[error("the launcher failed: {0}")]
    Launcher(io::Error),
    #[error(transparent)]
    Launch(LaunchError),
    #[error("the launcher ended early, {0}")]
    EndedEarly(Exit),
}

pub struct Sandbox {
    settings: Live,
    cgroup: Option<Delegation>,
    abilities: OnceCell<Abilities>,
}

impl Sandbox {
    /// Call it before starting any other process: a cgroup is taken over only while the gateway is alone in it.
    pub fn new(settings: Live) -> Sandbox {
        Sandbox::within(settings, abilities::take_cgroup())
    }

    /// The sandbox of another agent.
    pub fn with_settings(&self, settings: Live) -> Sandbox {
        Sandbox::within(settings, self.cgroup.clone())
    }

    fn within(settings: Live, cgroup: Option<Delegation>) -> Sandbox {
        // The file tools act as the workspace's owner from the start. A failure comes up again with the first command.
        if nix::unistd::geteuid().is_root() {
            let _ = Folders::prepare(&settings.get());
        }
        Sandbox { settings, cgroup, abilities: OnceCell::new() }
    }

    pub fn report(&self) -> Report {
        let same_user = !nix::unistd::geteuid().is_root();
        match self.abilities() {
            Ok(abilities) => abilities.report(&self.settings.get(), self.cgroup.as_ref(), same_user),
            Err(reason) => Report::refusing(&reason),
        }
    }

    pub async fn spawn(&self, command: Command) -> Result<Running, SandboxError> {
        #[cfg(test)]
        if let Some(running) = Running::simulated(&self.settings.get(), &command) {
            return Ok(running);
        }
        let proxy = Proxy::new(self.settings.clone(), command.egress.clone());
        let stdin = command.stdin;
        Running::start(&self.plan(command)?, stdin, proxy).await
    }

    /// Tries for real, from inside the sandbox, what must work and what must not.
    pub async fn probe(&self) -> Vec<Probe> {
        probe::run(self).await
    }

    fn abilities(&self) -> Result<&Abilities, SetupError> {
        if let Some(abilities) = self.abilities.get() {
            return Ok(abilities);
        }
        let found = Abilities::find().map_err(SetupError::Launcher)?;
        Ok(self.abilities.get_or_init(|| found))
    }

    fn plan(&self, command: Command) -> Result<Plan, SandboxError> {
        check(&command)?;
        let settings = self.settings.get();
        let folders =
            Folders::prepare(&settings).map_err(|error| SetupError::Folders(settings.state_dir.clone(), error))?;
        let devices = command.devices.find(&settings);
        let confinement = if command.elevated {
            None
        } else {
            let abilities = self.abilities()?;
            if let Some(obstacle) = abilities.obstacle() {
                return Err(SandboxError::Unavailable(obstacle));
            }
            // Links and mounts may have changed since the settings were loaded.
            settings.check_grants().map_err(|error| SetupError::Grant(error.into()))?;
            Some(policy::confinement(&settings, &folders, abilities, &command, &devices))
        };
        let mut env = environment(&settings, (!command.elevated).then_some(folders.home.as_path()));
        env.extend(command.env);
        let Folders { workspace, tmp, mut user, .. } = folders;
        user.iter_mut().for_each(|user| user.groups.extend(devices.iter().filter_map(Device::group)));
        let (script, workdir, limits) = (command.script, command.workdir, self.limits(&settings));
        let tmp_in_memory = command.tmp_in_memory && confinement.as_ref().is_some_and(|walls| walls.namespaces);
        Ok(Plan { script, env, workspace, workdir, tmp, tmp_in_memory, user, limits, confinement })
    }

    fn limits(&self, settings: &Settings) -> Limits {
        let asked = &settings.exec.sandbox;
        Limits {
            memory_bytes: asked.memory_mb.map_or_else(|| installed_memory() / 2, |mb| u64::from(mb) * MB),
            processes: asked.processes.into(),
            file_bytes: u64::from(asked.file_mb) * MB,
            cpu_percent: asked.cpu_percent,
            cgroup: self.cgroup.clone(),
        }
    }
}

fn check(command: &Command) -> Result<(), SetupError> {
    if command.script.len() > LONGEST_ARGUMENT || command.script.contains('\0') {
        return Err(SetupError::Script);
    }
    if command.elevated && !command.env.is_empty() {
        return Err(SetupError::ElevatedVariables);
    }
    match command.env.iter().find(|(name, value)| name.is_empty() || name.contains(['=', '\0']) || value.contains('\0'))
    {
        Some((name, _)) => Err(SetupError::Variable(name.clone())),
        None => Ok(()),
    }
}

/// Built from nothing. An elevated command has no `home`, since the model can plant programs and start-up files there.
pub fn environment(settings: &Settings, home: Option<&Path>) -> Vec<(String, String)> {
    let home = home.map(|home| home.to_string_lossy());
    let path = home.as_ref().map_or(SYSTEM_PATH.into(), |home| format!("{home}/bin:{home}/.local/bin:{SYSTEM_PATH}"));
    let fixed = [("LANG", "C.UTF-8"), ("TERM", "dumb"), ("SHELL", "/bin/sh"), ("GIT_TERMINAL_PROMPT", "0")];
    // git refuses to commit without an address, and takes this one only if it has no other.
    let fixed = fixed.into_iter().chain([("EMAIL", "peaclaw@localhost")]);
    let chosen = [("PATH", path.as_str()), ("HOME", home.as_deref().unwrap_or("/nonexistent"))];
    let zone = settings.timezone.iana_name().map(|name| ("TZ", name));
    fixed.chain(chosen).chain(zone).map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// In bytes. If the kernel does not say, that of the smallest board.
fn installed_memory() -> u64 {
    let facts = fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let total = facts.strip_prefix("MemTotal:").and_then(|rest| rest.split_whitespace().next()?.parse::<u64>().ok());
    total.map_or(512 * MB, |kb| kb * 1024)
}
