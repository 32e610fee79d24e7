//! What the gateway and the launcher say to each other. The launcher decides nothing: it carries out a `Plan`.

use std::fmt;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub script: String,
    /// The whole environment, but for the variables that name the temporary folder and the proxy.
    pub env: Vec<(String, String)>,
    pub workspace: PathBuf,
    /// Where the command starts: absolute, or relative to the workspace.
    pub workdir: Option<String>,
    /// The folder in which the launcher makes the command's temporary folder.
    pub tmp: PathBuf,
    /// It makes none there, and mounts one in memory.
    pub tmp_in_memory: bool,
    /// Whom to become. Set when the gateway is root.
    pub user: Option<User>,
    pub limits: Limits,
    /// `None` only for an elevated command.
    pub confinement: Option<Confinement>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Limits {
    pub memory_bytes: u64,
    pub processes: u64,
    pub file_bytes: u64,
    pub cpu_percent: Option<u32>,
    pub cgroup: Option<Delegation>,
}

/// A cgroup that is ours to divide, and the controllers that its children get.
#[derive(Clone, Serialize, Deserialize)]
pub struct Delegation {
    pub path: PathBuf,
    pub memory: bool,
    pub pids: bool,
    pub cpu: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Confinement {
    pub landlock: bool,
    pub namespaces: bool,
    /// Whether the command gets a port that leads to the gateway's proxy.
    pub proxy: bool,
    /// Real paths without symbolic links, parents first.
    pub grants: Vec<(PathBuf, Access)>,
    /// Granted devices, each with the usual path at which it is shown too. Some programs pass over a link.
    pub aliases: Vec<(PathBuf, PathBuf)>,
    /// Symbolic links and files that are made up for the command. Only namespaces can show them.
    pub links: Vec<(PathBuf, PathBuf)>,
    pub files: Vec<(PathBuf, String)>,
    /// Folders within a grant that are shown empty. The folders that hold them cannot be moved.
    pub covered: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
    Device,
}

/// From the launcher: `Failed`, or `Started` (one byte, which carries the proxy's listener) and then `Ended`.
#[derive(Serialize, Deserialize)]
pub enum Message {
    Started,
    Failed(LaunchError),
    Ended(Exit),
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum LaunchError {
    /// The cause is in words, since it crosses from one process to another.
    #[error("could not {step}: {cause}")]
    Step { step: String, cause: String },
    #[error("no command runs as root")]
    Root,
    #[error("the kernel did not enforce Landlock")]
    LandlockIgnored,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    OutOfMemory,
    /// Killed, and nobody could tell by what.
    Unknown,
}

impl Exit {
    pub fn success(self) -> bool {
        self == Exit::Code(0)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Exit::Code(code) => write!(f, "exit code {code}"),
            Exit::Signal(number) => match Signal::try_from(number) {
                Ok(Signal::SIGXFSZ) => f.write_str("killed for writing a file larger than [exec] max_file_mb"),
                Ok(signal) => write!(f, "killed by {}", signal.as_str()),
                Err(_) => write!(f, "killed by signal {number}"),
            },
            Exit::OutOfMemory => f.write_str("killed for using more memory than [exec] max_memory_mb"),
            Exit::Unknown => f.write_str("killed"),
        }
    }
}
