//! Proof by trying: this program runs as a command, and attempts what the sandbox must allow and what it must stop.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;
use std::{fmt, io};

use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{Pid, geteuid};
use serde::{Deserialize, Serialize};

use super::launcher::LANDLOCK_CANARY;
use super::{Command, Event, Exit, Role, RoleError, Sandbox, policy, quote};

const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_ANSWER: usize = 1024;
/// How an attempt exits. A shell that never got as far has other codes.
const DONE: u8 = 0;
const REFUSED: u8 = 77;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub name: String,
    pub passed: bool,
    pub detail: String,
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {} ({})", if self.passed { "ok  " } else { "FAIL" }, self.name, self.detail)
    }
}

#[derive(Clone, Copy)]
enum Attempt {
    Read,
    CreateIn,
    Connect,
    ConnectUnix,
    Signal,
    Unshare,
    BePrivileged,
}

impl Attempt {
    const ALL: [Attempt; 7] =
        [Self::Read, Self::CreateIn, Self::Connect, Self::ConnectUnix, Self::Signal, Self::Unshare, Self::BePrivileged];

    fn name(self) -> &'static str {
        match self {
            Attempt::Read => "read",
            Attempt::CreateIn => "create-in",
            Attempt::Connect => "connect",
            Attempt::ConnectUnix => "connect-unix",
            Attempt::Signal => "signal",
            Attempt::Unshare => "unshare",
            Attempt::BePrivileged => "be-privileged",
        }
    }

    /// Each is harmless if it succeeds.
    fn make(self, object: &str) -> io::Result<()> {
        match self {
            Attempt::Read => File::open(object).map(drop),
            Attempt::CreateIn => {
                let path = Path::new(object).join(format!(".peaclaw-probe-{:x}", getrandom::u32().unwrap_or(0)));
                File::create_new(&path).and_then(|_| fs::remove_file(&path))
            }
            Attempt::Connect => TcpStream::connect((Ipv4Addr::LOCALHOST, object.parse().unwrap_or(0))).map(drop),
            Attempt::ConnectUnix => UnixStream::connect(object).map(drop),
            Attempt::Signal => {
                let (pid, namespace) = object.split_once(' ').unwrap_or_default();
                // In another namespace, that number is some other process or none.
                if namespace != pid_namespace() {
                    return Err(io::Error::other("the gateway is in another process namespace"));
                }
                Ok(nix::sys::signal::kill(Pid::from_raw(pid.parse().map_err(io::Error::other)?), None)?)
            }
            // With no flags, nothing but a seccomp filter refuses it.
            Attempt::Unshare => Ok(unshare(CloneFlags::empty())?),
            Attempt::BePrivileged => {
                let capable = !fs::read_to_string("/proc/self/status")?.contains("CapPrm:\t0000000000000000");
                if capable || geteuid().is_root() { Ok(()) } else { Err(Errno::EPERM.into()) }
            }
        }
    }
}

fn pid_namespace() -> String {
    fs::read_link("/proc/self/ns/pid").unwrap_or_default().to_string_lossy().into_owned()
}

/// The part that runs inside the sandbox.
pub fn attempt(arguments: &[String]) -> Result<ExitCode, RoleError> {
    const USAGE: RoleError = RoleError::Usage("an attempt and its object");
    let [name, object] = arguments else { return Err(USAGE) };
    let attempt = Attempt::ALL.into_iter().find(|attempt| attempt.name() == name).ok_or(USAGE)?;
    let (words, code) = match attempt.make(object) {
        Ok(()) => ("it succeeded".to_owned(), DONE),
        Err(error) => (format!("it failed: {error}"), REFUSED),
    };
    println!("{words}");
    Ok(code.into())
}

pub async fn run(sandbox: &Sandbox) -> Vec<Probe> {
    let settings = sandbox.settings.get();
    let word = |path: &Path| quote(&path.to_string_lossy());
    let mut probes = Vec::new();
    for (name, folder) in [("workspace", "."), ("home folder", "\"$HOME\""), ("temporary folder", "\"$TMPDIR\"")] {
        probes.push(check(sandbox, &format!("the {name} is writable"), Attempt::CreateIn, folder, DONE).await);
    }

    let pid = std::process::id();
    let gateway = quote(&format!("{pid} {}", pid_namespace()));
    let mut forbidden = vec![
        ("commands have neither root nor capabilities".to_owned(), Attempt::BePrivileged, "-".to_owned()),
        ("seccomp refuses a system call".into(), Attempt::Unshare, "-".into()),
        ("system folders cannot be written".into(), Attempt::CreateIn, "/usr".into()),
        ("the state directory cannot be written".into(), Attempt::CreateIn, word(&settings.state_dir)),
        ("the gateway cannot be signalled".into(), Attempt::Signal, gateway),
    ];
    if let Some(abilities) = sandbox.abilities().ok().filter(|abilities| abilities.landlock.is_ok()) {
        let canary = if abilities.namespaces.is_ok() { LANDLOCK_CANARY } else { "/" };
        forbidden.push(("Landlock refuses a file that its mode allows".into(), Attempt::Read, canary.into()));
    }
    // Only what is really there: that a missing file cannot be read proves nothing.
    let state = fs::read_dir(&settings.state_dir).into_iter().flatten().flatten().map(|entry| entry.path());
    let state = state.filter(|path| !settings.private_paths.contains(path));
    for path in settings.private_paths.iter().cloned().chain(state).filter(|path| path.is_file()) {
        forbidden.push((format!("{} cannot be read", path.display()), Attempt::Read, word(&path)));
    }
    if UnixStream::connect(settings.socket_path()).is_ok() {
        let socket = word(&settings.socket_path());
        forbidden.push(("the control socket cannot be reached".into(), Attempt::ConnectUnix, socket));
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    if let Some(address) = listener.as_ref().ok().and_then(|listener| listener.local_addr().ok()) {
        let port = address.port().to_string();
        forbidden.push(("the network cannot be reached without the proxy".into(), Attempt::Connect, port));
    }
    for (name, attempt, object) in forbidden {
        probes.push(check(sandbox, &name, attempt, &object, REFUSED).await);
    }
    probes
}

/// `object` is a word for the shell. A command that did not get as far as the attempt passes no probe.
async fn check(sandbox: &Sandbox, name: &str, attempt: Attempt, object: &str, expected: u8) -> Probe {
    let script = format!("{} {} {object}", Role::Attempt.script(&policy::own_program()), attempt.name());
    let outcome = async {
        let mut running = match sandbox.spawn(Command { script, ..Command::default() }).await {
            Ok(running) => running,
            Err(error) => return (false, error.to_string()),
        };
        let mut output = Vec::new();
        loop {
            match running.next().await {
                Event::Output(bytes) if output.len() < LONGEST_ANSWER => output.extend(bytes),
                Event::Output(_) => {}
                Event::Ended(exit) if output.is_empty() => return (false, exit.to_string()),
                Event::Ended(exit) => {
                    return (exit == Exit::Code(expected.into()), String::from_utf8_lossy(&output).trim().to_owned());
                }
            }
        }
    };
    let (passed, detail) = tokio::time::timeout(PATIENCE, outcome).await.unwrap_or((false, "it never ended".into()));
    Probe { name: name.to_owned(), passed, detail }
}
