//! Named actions: the few things that root does for the gateway. Root's side trusts only root's files.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, IoSlice, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::socket::{ControlMessage, MsgFlags, getsockopt, sendmsg, sockopt};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::{ActionError, Device, about, drives, wifi};
use crate::config::{Actions, Source};
use crate::host::sys;
use crate::types::text;

const SOCKET: &str = "run/peaclaw-actions.sock";
const LONGEST_REQUEST: u64 = 4096;
const LONGEST_OUTPUT: u64 = 16 * 1024;
/// Root's side is ended sooner, by its unit.
const PATIENCE: Duration = Duration::from_secs(330);

/// One line of JSON each way.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Run {
        name: String,
        values: Vec<(String, String)>,
    },
    /// Joins a network until the connection closes, or for good if `KeepWifi` follows.
    TryWifi {
        name: String,
        password: String,
    },
    KeepWifi,
    ShowWifi,
    ListDrives,
    /// The answer comes with a handle of our folder on it.
    LendDrive {
        id: String,
    },
}

type Outcome = Result<String, ActionError>;

/// An outcome, as it goes back to the gateway.
#[derive(Serialize, Deserialize)]
enum Answer {
    Ok(String),
    Err(String),
}

/// The gateway's end.
pub struct Runner(tokio::io::BufReader<UnixStream>);

impl Runner {
    pub async fn connect() -> Result<Self, ActionError> {
        let stream = UnixStream::connect(Device::new().path(SOCKET)).await.map_err(unreached)?;
        Ok(Self(tokio::io::BufReader::new(stream)))
    }

    pub async fn order(&mut self, order: &Order) -> Outcome {
        let mut reply = String::new();
        let exchange = async {
            self.0.write_all(json_line(order).as_bytes()).await?;
            (&mut self.0).take(8 * LONGEST_OUTPUT).read_line(&mut reply).await
        };
        tokio::time::timeout(PATIENCE, exchange).await.ok();
        outcome_in(&reply)
    }
}

/// For a thread that may wait. It ends only once root's side has, and has let go of what it sent.
pub(super) fn order_and_wait(order: &Order) -> Result<(String, Option<File>), ActionError> {
    let mut stream = std::os::unix::net::UnixStream::connect(Device::new().path(SOCKET)).map_err(unreached)?;
    let mut exchange = || {
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(json_line(order).as_bytes())?;
        let mut reply = vec![0];
        let (_, handle) = sys::receive_with_descriptor(stream.as_fd(), &mut reply)?;
        (&stream).take(8 * LONGEST_OUTPUT).read_to_end(&mut reply)?;
        io::Result::Ok((reply, handle))
    };
    let (reply, handle) = exchange().map_err(|_| ActionError::NoAnswer)?;
    Ok((outcome_in(&text::decode(&reply))?, handle.map(File::from)))
}

fn unreached(error: io::Error) -> ActionError {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => ActionError::NoRunner,
        _ => ActionError::Unreachable(error),
    }
}

fn outcome_in(reply: &str) -> Outcome {
    match serde_json::from_str(reply).map_err(|_| ActionError::NoAnswer)? {
        Answer::Ok(output) => Ok(output),
        Answer::Err(why) => Err(ActionError::Refused(why)),
    }
}

/// Root's end, for one connection on standard input and output.
pub fn serve_actions(device: &Device, source: &Source) -> Result<(), ActionError> {
    let mut orders = BufReader::new(io::stdin().take(2 * LONGEST_REQUEST)).lines();
    let mut next = || serde_json::from_str::<Order>(&orders.next()?.ok()?).ok();
    match next().ok_or(ActionError::NotUnderstood)? {
        Order::Run { name, values } => answer(run(source, &name, &values)),
        Order::ShowWifi | Order::KeepWifi => answer(Ok(wifi::show(device))),
        Order::ListDrives => answer(drives::listing()),
        Order::LendDrive { id } => lend_drive(device, &id).unwrap_or_else(|error| answer(Err(error))),
        Order::TryWifi { name, password } => match wifi::Trial::begin(device, &name, &password) {
            Err(error) => answer(Err(error)),
            // Dropping the trial goes back to the networks before it.
            Ok(trial) => {
                answer(Ok(String::new()));
                if let Some(Order::KeepWifi) = next() {
                    answer(trial.keep().map(|()| String::new()));
                }
            }
        },
    }
    Ok(())
}

fn lend_drive(device: &Device, id: &str) -> Result<(), ActionError> {
    let (socket, lost) = (io::stdout(), |error: nix::Error| ActionError::Unreachable(error.into()));
    let folder = drives::lend(device, id, getsockopt(&socket, sockopt::PeerCredentials).map_err(lost)?.uid())?;
    tracing::info!(audit = "backup", id, "lending a drive's folder");
    let (line, handles) = (json_line(&Answer::Ok(String::new())), [folder.0.as_raw_fd()]);
    let (bytes, rights) = ([IoSlice::new(line.as_bytes())], [ControlMessage::ScmRights(&handles)]);
    sendmsg::<()>(socket.as_raw_fd(), &bytes, &rights, MsgFlags::MSG_NOSIGNAL, None).map(drop).map_err(lost)
}

fn answer(outcome: Outcome) {
    let (answer, mut output) = (outcome.map_or_else(|error| Answer::Err(error.to_string()), Answer::Ok), io::stdout());
    output.write_all(json_line(&answer).as_bytes()).and_then(|()| output.flush()).ok();
}

fn json_line(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default() + "\n"
}

fn run(source: &Source, name: &str, values: &[(String, String)]) -> Outcome {
    let mut actions = Actions::new();
    for file in source.action_files().iter().filter(|file| file.exists()) {
        only_root_writes(file)?;
        actions.extend(source.actions_in(file)?);
    }
    let words = actions.get(name).ok_or(ActionError::Unknown)?.with(values)?;
    // A script among the arguments is as good as the program.
    words.iter().map(Path::new).filter(|path| path.is_absolute() && path.is_file()).try_for_each(only_root_writes)?;
    tracing::info!(audit = "action", name, command = words.join(" "), "running an action");
    output_of(&words)
}

/// Both streams, as a terminal would show them.
pub(super) fn output_of(words: &[impl AsRef<str>]) -> Outcome {
    let (program, arguments) = words.split_first().ok_or(ActionError::Unknown)?;
    let run = || {
        let (mut reader, writer) = io::pipe()?;
        let mut command = Command::new(program.as_ref());
        command.args(arguments.iter().map(AsRef::as_ref)).current_dir("/").stdin(Stdio::null());
        let mut child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
        drop(command);
        let mut output = Vec::new();
        (&mut reader).take(LONGEST_OUTPUT).read_to_end(&mut output)?;
        if io::copy(&mut reader, &mut io::sink())? > 0 {
            output.extend(b"\n[the rest is left out]");
        }
        io::Result::Ok((child.wait()?, text::decode(&output).trim().to_owned()))
    };
    match run().map_err(|error| ActionError::CannotRun(program.as_ref().to_owned(), error))? {
        (status, output) if status.success() => Ok(output),
        (status, output) => Err(ActionError::Failed(status, output)),
    }
}

/// Also of each folder on the way, before and after links are followed.
fn only_root_writes(path: &Path) -> Result<(), ActionError> {
    const OTHERS_WRITE: u32 = 0o022;
    const STICKY: u32 = 0o1000;
    let (us, real): (_, PathBuf) = (nix::unistd::geteuid().as_raw(), path.canonicalize().map_err(about(path))?);
    for step in path.ancestors().chain(real.ancestors()) {
        let found = step.metadata().map_err(about(step))?;
        let shared = found.mode() & OTHERS_WRITE != 0 && !(found.is_dir() && found.mode() & STICKY != 0);
        if shared || ![0, us].contains(&found.uid()) {
            return Err(ActionError::NotRoots(step.to_owned()));
        }
    }
    Ok(())
}
