//! The gateway's end of a command: starting the launcher, and reading what it says.

#[cfg(test)]
#[path = "../testing/power_cuts/shell.rs"]
mod simulated;

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Stdio;

use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStdout};
use tokio::task::JoinHandle;

use super::plan::{Exit, Message, Plan};
use super::proxy::Proxy;
use super::{Role, SandboxError, SetupError};
use crate::host::sys;

const CHUNK: usize = 8192;

pub enum Event {
    /// Standard output and error, in the order written.
    Output(Vec<u8>),
    /// Comes after the last output, when no process of the command is left.
    Ended(Exit),
}

/// A started command. Dropping it closes `control`, at which the supervisor kills the whole tree.
pub struct Running {
    supervisor: Child,
    control: UnixStream,
    /// What the launcher has said so far: a few messages at most.
    heard: Vec<u8>,
    output: Option<ChildStdout>,
    proxy: Option<JoinHandle<()>>,
    ended: Option<Exit>,
}

impl Running {
    pub(super) async fn start(plan: &Plan, stdin: bool, proxy: Proxy) -> Result<Running, SandboxError> {
        let broken = |error| SandboxError::from(SetupError::Launcher(error));
        let mut running = Running::launch(plan, stdin).await.map_err(broken)?;
        let mut first = [0];
        let receive = || sys::receive_with_descriptor(running.control.as_fd(), &mut first);
        let (length, listener) = running.control.async_io(Interest::READABLE, receive).await.map_err(broken)?;
        running.heard.extend(first.iter().take(length));
        if let Some(Message::Started) = running.messages().first() {
            running.proxy = listener.map(|listener| proxy.serve(listener.into())).transpose().map_err(broken)?;
            return Ok(running);
        }
        while running.control.read_buf(&mut running.heard).await.is_ok_and(|length| length > 0) {}
        Err(SandboxError::Setup(match running.messages().into_iter().next() {
            Some(Message::Failed(error)) => SetupError::Launch(error),
            _ => SetupError::EndedEarly(running.exit()),
        }))
    }

    async fn launch(plan: &Plan, stdin: bool) -> io::Result<Running> {
        let plan = postcard::to_stdvec(plan).map_err(io::Error::other)?;
        let length = u32::try_from(plan.len()).map_err(io::Error::other)?;
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let mut control = UnixStream::from_std(ours)?;
        let mut supervisor = tokio::process::Command::from(Role::Launch.command())
            .stdin(if stdin { Stdio::piped() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .stderr(OwnedFd::from(theirs))
            .spawn()?;
        control.write_all(&[&length.to_le_bytes(), plan.as_slice()].concat()).await?;
        let output = supervisor.stdout.take();
        Ok(Running { supervisor, control, heard: Vec::new(), output, proxy: None, ended: None })
    }

    /// Cancel-safe. Once the command has ended, every call says so.
    pub async fn next(&mut self) -> Event {
        let mut chunk = vec![0; CHUNK];
        loop {
            let length = if let Some(exit) = self.ended {
                // A pipe that was smuggled to another process never closes, so only what is there already is read.
                tokio::task::yield_now().await;
                match self.output.as_ref().map(|output| nix::unistd::read(output, &mut chunk)) {
                    Some(Ok(length @ 1..)) => length,
                    _ => return Event::Ended(exit),
                }
            } else {
                tokio::select! {
                    length = read(&mut self.output, &mut chunk) => length,
                    heard = self.control.read_buf(&mut self.heard) => {
                        if !heard.is_ok_and(|length| length > 0) {
                            let _ = self.supervisor.wait().await;
                            self.ended = Some(self.exit());
                            self.close_proxy();
                        }
                        continue;
                    }
                }
            };
            chunk.truncate(length);
            return Event::Output(chunk);
        }
    }

    /// The process that all of the command's processes descend from.
    pub fn supervisor(&self) -> Option<u32> {
        self.supervisor.id()
    }

    /// The command's standard input, if it was asked for. Dropping it is the end of input.
    pub fn take_stdin(&mut self) -> Option<impl AsyncWrite + Unpin + use<>> {
        self.supervisor.stdin.take()
    }

    fn messages(&self) -> Vec<Message> {
        let (mut messages, mut bytes) = (Vec::new(), self.heard.as_slice());
        while let Ok((message, rest)) = postcard::take_from_bytes(bytes) {
            messages.push(message);
            bytes = rest;
        }
        messages
    }

    /// The last word counts: the supervisor may know better than the keeper why the shell died.
    fn exit(&self) -> Exit {
        match self.messages().pop() {
            Some(Message::Ended(exit)) => exit,
            _ => Exit::Unknown,
        }
    }

    fn close_proxy(&mut self) {
        if let Some(proxy) = self.proxy.take() {
            proxy.abort();
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.close_proxy();
    }
}

/// Waits for at least one byte, and for ever once the pipe has closed.
async fn read(output: &mut Option<ChildStdout>, chunk: &mut [u8]) -> usize {
    while let Some(pipe) = output {
        match pipe.read(chunk).await {
            Ok(length @ 1..) => return length,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            _ => *output = None,
        }
    }
    std::future::pending().await
}
