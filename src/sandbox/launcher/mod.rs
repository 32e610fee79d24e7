//! The launcher: this program started again, with one thread, to run one command.
//!
//! ```text
//! gateway ── supervisor   outside the cgroup and the view; ends the tree and cleans up
//!            └─ keeper    process 1 of the namespaces; reaps, and reports how the shell ended
//!               └─ shell  confined, as is everything it starts
//! ```
//!
//! `supervise`, `keep` and `become_shell` are the whole sequence, in order. If any step fails, the command does not run.

mod cleanup;
mod landlock;
mod limits;
mod namespaces;
mod seccomp;

use std::fmt::Display;
use std::io::{self, IoSlice, Read};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::Signal;
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use nix::sys::stat::{Mode, umask};
use nix::sys::{prctl, wait};
use nix::unistd::{self, Gid, Uid};

use super::plan::{Exit, LaunchError, Message, Plan, User};
use crate::host::sys;
use cleanup::Scratch;
use limits::Cgroup;
pub use namespaces::{LANDLOCK_CANARY, trial};

/// The proxy's port inside a network namespace, where every port is free.
pub const PROXY_PORT: u16 = 3128;

type Outcome<T = ()> = Result<T, LaunchError>;

/// Names the step that failed.
trait Step<T> {
    fn step(self, name: &str) -> Outcome<T>;
}

impl<T, E: Display> Step<T> for Result<T, E> {
    fn step(self, name: &str) -> Outcome<T> {
        self.map_err(|error| failure(name, &error))
    }
}

fn failure(name: &str, error: &dyn Display) -> LaunchError {
    LaunchError::Step { step: name.to_owned(), cause: error.to_string() }
}

/// The gateway passes its socket as standard error. The command gets standard output in that place.
pub fn run() -> Outcome {
    let control = UnixStream::from(io::stderr().as_fd().try_clone_to_owned().step("keep the gateway's socket")?);
    unistd::dup2_stderr(io::stdout()).step("join error and output")?;
    finish(&control, supervise(&control))
}

fn supervise(control: &UnixStream) -> Outcome {
    let plan = read_plan(control)?;
    // Or `top` and the kernel's log would say "exe".
    prctl::set_name(c"peaclaw-sandbox").step("name the supervisor")?;
    // No terminal to type into, and no Ctrl-C meant for the gateway.
    unistd::setsid().step("leave the session")?;
    umask(Mode::S_IWGRP | Mode::S_IWOTH);
    limits::yield_to_gateway()?;
    let scratch = (!plan.tmp_in_memory).then(|| Scratch::create(&plan.tmp, plan.user.as_ref()));
    let cgroup = Cgroup::create(&plan.limits)?;

    let own_user_namespace = has_namespaces(&plan) && namespaces::enter_user_and_pid()?;
    // The kernel counts processes for each user of each user namespace.
    let threads = if own_user_namespace { 0 } else { limits::threads_of(plan.user.as_ref()) };
    // From here on, no process of the same user can read or trace the supervisor or the keeper.
    prctl::set_dumpable(false).step("hide the supervisor")?;
    // Orphans come to us, even those that left the session.
    prctl::set_child_subreaper(true).step("adopt orphans")?;
    let (keeper_gone, keeper_alive) = io::pipe().step("make a pipe")?;
    let Some(keeper) = sys::fork().step("start the keeper")? else {
        finish(control, keep(&plan, scratch.as_ref().and_then(Scratch::path), cgroup.as_ref(), threads, control))
    };
    drop(keeper_alive);

    // The socket closes when the gateway drops the command and when it dies, however it dies.
    let mut ends = [control.as_fd(), keeper_gone.as_fd()].map(|end| PollFd::new(end, PollFlags::POLLIN));
    while poll(&mut ends, PollTimeout::NONE) == Err(Errno::EINTR) {}
    if let Some(cgroup) = &cgroup {
        cgroup.kill();
    }
    cleanup::end_tree(keeper);
    if cgroup.as_ref().is_some_and(Cgroup::ran_out_of_memory) {
        send(control, &Message::Ended(Exit::OutOfMemory), &[])?;
    }
    Ok(())
}

fn keep(plan: &Plan, tmp: Option<&Path>, cgroup: Option<&Cgroup>, threads: u64, control: &UnixStream) -> Outcome {
    // When process 1 of a namespace dies, the kernel kills the rest.
    prctl::set_pdeathsig(Signal::SIGKILL).step("tie the keeper to the supervisor")?;
    if let Some(cgroup) = cgroup {
        cgroup.join()?;
    }
    let tmp = match &plan.confinement {
        Some(confinement) if confinement.namespaces => Some(namespaces::enter_view(plan, confinement, tmp)?),
        _ => tmp,
    };
    let Some(shell) = sys::fork().step("start the shell")? else {
        finish(control, become_shell(plan, tmp, threads, control))
    };
    let exit = loop {
        match wait::wait() {
            Ok(wait::WaitStatus::Exited(pid, code)) if pid == shell => break Exit::Code(code),
            Ok(wait::WaitStatus::Signaled(pid, signal, _)) if pid == shell => break Exit::Signal(signal as i32),
            // nix has no name for a real-time signal, and reaps a process that died of one without saying which.
            Err(_) if nix::sys::signal::kill(shell, None).is_err() => break Exit::Unknown,
            _ => {}
        }
    };
    send(control, &Message::Ended(exit), &[])
}

fn become_shell(plan: &Plan, tmp: Option<&Path>, threads: u64, control: &UnixStream) -> Outcome {
    let mut shell = Command::new(if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" });
    shell.args(["-c", "--", &plan.script]).env_clear().envs(tmp.map(|tmp| ("TMPDIR", tmp)));
    let proxy = match &plan.confinement {
        Some(confinement) if confinement.proxy => Some(listen(confinement.namespaces, &mut shell)?),
        _ => None,
    };
    shell.envs(plan.env.iter().cloned());

    // Before giving up root, since the way to the workspace may be closed to the user.
    std::env::set_current_dir(&plan.workspace).step("enter the workspace")?;
    limits::apply(&plan.limits, threads)?;
    if let Some(user) = &plan.user {
        become_user(user).step("give up root")?;
    }
    if unistd::geteuid().is_root() || unistd::getuid().is_root() {
        return Err(LaunchError::Root);
    }
    sys::drop_capabilities().step("drop capabilities")?;
    prctl::set_no_new_privs().step("forbid new privileges")?;
    if let Some(confinement) = &plan.confinement {
        let reach = "reach the workspace as the commands' user (move state_dir out of any folder closed to others)";
        plan.workspace.metadata().step(reach)?;
        if confinement.landlock {
            landlock::restrict(confinement, tmp, proxy.as_ref().map(|(_, port)| *port))?;
        }
        seccomp::restrict(confinement)?;
    }
    sys::close_others_on_exec().step("close inherited descriptors")?;
    if let Some(workdir) = &plan.workdir {
        std::env::set_current_dir(workdir).step(&format!("enter the workdir {workdir}"))?;
    }

    send(control, &Message::Started, proxy.as_ref().map(|(listener, _)| listener.as_raw_fd()).as_slice())?;
    let error = shell.exec();
    eprintln!("peaclaw: could not run the shell: {error}");
    process::exit(126)
}

/// Opens the port on which the gateway will serve its proxy, and tells the command where it is.
fn listen(own_network: bool, shell: &mut Command) -> Outcome<(TcpListener, u16)> {
    let address = (Ipv4Addr::LOCALHOST, if own_network { PROXY_PORT } else { 0 });
    let listener = TcpListener::bind(address).step("open the proxy's port")?;
    let port = listener.local_addr().step("find the proxy's port")?.port();
    for name in ["http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"] {
        shell.env(name, format!("http://127.0.0.1:{port}"));
    }
    shell.env("NODE_USE_ENV_PROXY", "1");
    Ok((listener, port))
}

fn become_user(user: &User) -> nix::Result<()> {
    let (uid, gid) = (Uid::from_raw(user.uid), Gid::from_raw(user.gid));
    // `>/dev/stderr` opens the pipe anew, which only its owner may.
    unistd::fchown(io::stdout(), Some(uid), Some(gid))?;
    if nix::sys::stat::fstat(io::stdin())?.st_mode & nix::libc::S_IFMT == nix::libc::S_IFIFO {
        unistd::fchown(io::stdin(), Some(uid), Some(gid))?;
    }
    unistd::setgroups(&user.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
    unistd::setresgid(gid, gid, gid)?;
    unistd::setresuid(uid, uid, uid)
}

fn has_namespaces(plan: &Plan) -> bool {
    plan.confinement.as_ref().is_some_and(|confinement| confinement.namespaces)
}

fn read_plan(mut control: &UnixStream) -> Outcome<Plan> {
    let mut length = [0; 4];
    control.read_exact(&mut length).step("read the plan")?;
    let mut bytes = Vec::new();
    control.take(u32::from_le_bytes(length).into()).read_to_end(&mut bytes).step("read the plan")?;
    postcard::from_bytes(&bytes).step("understand the plan")
}

fn send(control: &UnixStream, message: &Message, descriptors: &[RawFd]) -> Outcome {
    let bytes = postcard::to_stdvec(message).step("write to the gateway")?;
    let rights = (!descriptors.is_empty()).then_some(ControlMessage::ScmRights(descriptors));
    sendmsg::<()>(control.as_raw_fd(), &[IoSlice::new(&bytes)], rights.as_slice(), MsgFlags::MSG_NOSIGNAL, None)
        .map(drop)
        .step("write to the gateway")
}

/// Ends any of the three processes. A forked one runs no destructor, so cleaning up is left to the supervisor.
fn finish(control: &UnixStream, outcome: Outcome) -> ! {
    let Err(reason) = outcome else { process::exit(0) };
    // If this fails, the gateway is gone and there is nobody left to tell.
    let _ = send(control, &Message::Failed(reason), &[]);
    process::exit(1)
}
