//! Secrets in their four forms, and the programs that settings may name.

use std::fmt;
use std::fs;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use toml::de::DeValue;

use super::error::suggest;
use super::paths;
use super::reader::{Field, File, Value, ValueError};
use crate::types::redact;

const LONGEST: u64 = 16 * 1024;
const PROGRAM_TIME: Duration = Duration::from_secs(10);
const FORMS: ValueError =
    ValueError::Expected(r#""text", { env = "NAME" }, { file = "path" } or { exec = ["program", "argument"] }"#);

#[derive(Clone, Default, PartialEq)]
pub struct Secret(String);

impl Secret {
    /// From here on, the value is removed from logs and messages.
    pub fn new(value: &str) -> Self {
        let value = value.trim_matches(|c: char| c.is_whitespace() || ['\u{200b}', '\u{feff}'].contains(&c));
        redact::learn(value);
        Self(value.to_owned())
    }

    /// For text that holds secrets without being one.
    pub(super) fn unlisted(text: &str) -> Self {
        Self(text.to_owned())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Whether it can go in a header or a URL as it is.
    pub fn is_one_word(&self) -> bool {
        self.0.bytes().all(|byte| byte.is_ascii_graphic())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

impl Field for Secret {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let text = fetch(value)?;
        let secret = if value.file.input.rehearsal { Self::unlisted(&text) } else { Self::new(&text) };
        value.digest(secret.expose());
        value.mark_secret(&secret);
        match secret.expose() {
            "" => Err(ValueError::EmptySecret),
            text if text.contains(char::is_control) => Err(ValueError::SeveralLines),
            text if text.starts_with("${") && text.ends_with('}') => Err(ValueError::Unexpanded),
            _ => Ok(secret),
        }
    }
}

fn fetch(value: &Value) -> Result<String, ValueError> {
    if let Some(text) = value.text() {
        return Ok(text.to_owned());
    }
    let only_entry = value.toml.as_table().filter(|table| table.len() == 1).and_then(|table| table.iter().next());
    let (form, argument) = only_entry.ok_or(FORMS)?;
    let text = || argument.get_ref().as_str().map(str::trim).ok_or(FORMS);
    match form.get_ref().as_ref() {
        "env" => from_variable(value.file, text()?),
        "file" => from_file(value.file, text()?),
        "exec" => Program::new(value.file, argument.get_ref())?.output(PROGRAM_TIME),
        other => Err(ValueError::Unknown { what: "kind of secret", hint: suggest(other, &["env", "file", "exec"]) }),
    }
}

fn from_variable(file: &File, name: &str) -> Result<String, ValueError> {
    // Anything else may be the secret itself.
    let is_name = name.bytes().all(|b| b.is_ascii_uppercase() || b.is_ascii_digit() || b == b'_');
    let shown = if is_name { name } else { "of that name" };
    file.secret_variable(name).ok_or_else(|| ValueError::UnsetVariable(shown.to_owned()))
}

fn from_file(file: &File, name: &str) -> Result<String, ValueError> {
    let beside = file.resolve(name)?;
    let credential = (file.variable)("CREDENTIALS_DIRECTORY").map(|folder| Path::new(&folder).join(name));
    // The unit's credentials come from here, where `sudo peaclaw` can read them too.
    let stored = PathBuf::from(format!("/etc/credstore/peaclaw.{name}"));
    let mut places = credential.into_iter().chain([beside.clone(), stored]).filter(|_| !name.contains('/'));
    let path = places.find(|path| path.exists()).unwrap_or(beside);
    file.keep_private(&path)?;
    // A pipe with no writer would hang the start.
    let opened = fs::File::options().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(&path);
    let text = opened.and_then(|opened| paths::read_text(opened, LONGEST));
    text.map_err(|error| ValueError::Unreadable(path, error))
}

/// A program that runs outside the sandbox, so neither it nor a script in its arguments is where the model can write.
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    pub path: PathBuf,
    arguments: Vec<String>,
    folder: PathBuf,
}

impl Field for Program {
    fn read(value: &Value) -> Result<Self, ValueError> {
        Self::new(value.file, value.toml)
    }
}

impl Program {
    /// It runs in the folder of the settings file, in a process group of its own.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.args(&self.arguments).current_dir(&self.folder).process_group(0);
        command
    }

    fn new(file: &File, toml: &DeValue) -> Result<Self, ValueError> {
        let words: Option<Vec<&str>> =
            toml.as_array().and_then(|words| words.iter().map(|word| word.get_ref().as_str()).collect());
        let words = words.unwrap_or_default();
        let (name, arguments) = words.split_first().ok_or(ValueError::Expected(r#"["program", "argument"]"#))?;
        let path = if name.contains('/') { file.resolve(name)? } else { on_path(file, name)? };
        file.runs_unconfined(&path)?;
        // Word by word, to see the script in `sh -c "python3 SCRIPT"` and in `--config=FILE`.
        let between = |c: char| c.is_whitespace() || "=\"'`;<>()&|:,".contains(c);
        let mentioned = arguments.iter().flat_map(|argument| argument.split(between)).chain(arguments.iter().copied());
        mentioned.filter_map(|word| file.resolve(word).ok()).try_for_each(|path| file.runs_unconfined(&path))?;
        let arguments = arguments.iter().map(|argument| (*argument).to_owned()).collect();
        Ok(Self { path, arguments, folder: file.folder().to_owned() })
    }

    /// Its standard error is dropped, since it might hold the secret.
    fn output(&self, time: Duration) -> Result<String, ValueError> {
        let failure = |error| ValueError::ProgramFailed(self.path.clone(), error);
        let mut command = self.command();
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().map_err(failure)?;
        let output = collect(&mut child, Instant::now() + time);
        if let Ok(None) = child.try_wait() {
            killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL).ok();
            child.wait().ok();
        }
        output.map_err(failure)
    }
}

fn on_path(file: &File, name: &str) -> Result<PathBuf, ValueError> {
    let folders = (file.variable)("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let mut candidates = folders.split(':').map(|folder| Path::new(folder).join(name));
    candidates.find(|path| path.is_absolute() && path.is_file()).ok_or(ValueError::NotOnPath)
}

fn collect(child: &mut Child, deadline: Instant) -> io::Result<String> {
    let pipe = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let output = paths::read_text(Timed { pipe, deadline }, LONGEST)?;
    loop {
        match child.try_wait()? {
            Some(status) if status.success() => return Ok(output),
            Some(status) => return Err(io::Error::other(format!("it ended with {status}; run it by hand to see why"))),
            None if Instant::now() >= deadline => return Err(io::ErrorKind::TimedOut.into()),
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

struct Timed {
    pipe: ChildStdout,
    deadline: Instant,
}

impl Read for Timed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        let timeout = PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX);
        match poll(&mut [PollFd::new(self.pipe.as_fd(), PollFlags::POLLIN)], timeout)? {
            0 => Err(io::ErrorKind::TimedOut.into()),
            _ => self.pipe.read(buffer),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_hangs_is_ended() {
        for script in ["sleep 600", "echo partial; exec >&-; sleep 600"] {
            let arguments = vec!["-c".into(), script.into()];
            let program = Program { path: "/bin/sh".into(), arguments, folder: "/".into() };
            let error = program.output(Duration::from_millis(100)).unwrap_err();
            assert_eq!(error.to_string(), "/bin/sh gave no secret: timed out");
        }
    }
}
