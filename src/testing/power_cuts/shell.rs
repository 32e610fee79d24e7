//! The workload's one command. The sandbox's launcher is the real binary, which a test's process is not, so a plain
//! shell stands in for it.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use super::{Exit, Message, Running};
use crate::config::Settings;
use crate::sandbox::Command;
use crate::sandbox::folders::Folders;

impl Running {
    /// `None` for any other command.
    pub(in crate::sandbox) fn simulated(settings: &Settings, command: &Command) -> Option<Self> {
        command.script.strip_prefix(": power cuts;")?;
        let Folders { workspace, user, .. } = Folders::prepare(settings).unwrap();
        let (control, theirs) = UnixStream::pair().unwrap();
        control.set_nonblocking(true).unwrap();
        let mut shell = tokio::process::Command::new("/bin/sh");
        shell.arg("-c").arg(&command.script).current_dir(workspace);
        if let Some(user) = user {
            shell.uid(user.uid).gid(user.gid);
        }
        let mut supervisor = shell.stdin(OwnedFd::from(theirs)).stdout(Stdio::piped()).spawn().unwrap();
        let (output, heard) = (supervisor.stdout.take(), postcard::to_stdvec(&Message::Ended(Exit::Code(0))).unwrap());
        let control = tokio::net::UnixStream::from_std(control).unwrap();
        Some(Self { supervisor, control, heard, output, proxy: None, ended: None })
    }
}
