//! Reading OpenClaw's databases with the system's `sqlite3` and `zstd`, which together are larger than peaclaw.

use std::fs::{self, DirBuilder};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::{ImportError, about};
use crate::types::text;

/// A private copy, since even reading a database in WAL mode writes beside it.
pub struct Database {
    folder: PathBuf,
    origin: PathBuf,
}

impl Database {
    pub fn open(origin: &Path) -> Result<Option<Self>, ImportError> {
        if !origin.exists() {
            return Ok(None);
        }
        // Not /tmp, which is often memory.
        let parent = std::env::var_os("TMPDIR").map_or("/var/tmp".into(), PathBuf::from);
        let folder = parent.join(format!("peaclaw-{}", text::random_code(12)));
        DirBuilder::new().mode(0o700).create(&folder).map_err(about(&folder))?;
        let copy = Self { folder, origin: origin.to_owned() };
        for extension in ["sqlite", "sqlite-wal"] {
            match fs::copy(origin.with_extension(extension), copy.folder.join("copy").with_extension(extension)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(about(origin)(error).into()),
                _ => {}
            }
        }
        Ok(Some(copy))
    }

    /// Each row's one column, which must be JSON on one line. A table that does not exist has no rows.
    pub fn each(&self, query: &str, each: &mut dyn FnMut(Value) -> Result<(), ImportError>) -> Result<(), ImportError> {
        let mut command = Command::new("sqlite3");
        command.args(["-batch", "-init", "/dev/null"]).arg(self.folder.join("copy.sqlite")).arg(query);
        let mut child = start(command.stdin(Stdio::null()), "sqlite3")?;
        let mut lines = child.stdout.take().into_iter().flat_map(|rows| BufReader::new(rows).lines());
        let read = lines
            .try_for_each(|line| each(serde_json::from_str(&line.map_err(about(&self.origin))?).unwrap_or_default()));
        drop(lines);
        let ended = child.wait_with_output().map_err(about(&self.origin))?;
        let complaint = String::from_utf8_lossy(&ended.stderr);
        match ended.status.success() || complaint.contains("no such table") {
            true => read,
            false => read.and(Err(about(&self.origin)(io::Error::other(text::line(&complaint, 300))).into())),
        }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.folder).ok();
    }
}

/// JSON from the hexadecimal digits of its compressed form.
pub fn unzstd(hex: &str) -> Result<Value, ImportError> {
    let bytes = data_encoding::HEXUPPER.decode(hex.as_bytes()).map_err(|_| ImportError::Unpacking)?;
    let mut child = start(Command::new("zstd").arg("-dc").stdin(Stdio::piped()), "zstd")?;
    let input = child.stdin.take();
    let feed = std::thread::Builder::new().spawn(move || drop(input.map(|mut input| input.write_all(&bytes))));
    match feed.and_then(|_| child.wait_with_output()) {
        Ok(ended) if ended.status.success() => Ok(serde_json::from_slice(&ended.stdout).unwrap_or_default()),
        _ => Err(ImportError::Unpacking),
    }
}

pub fn has_programs() -> Result<(), ImportError> {
    ["sqlite3", "zstd"].into_iter().try_for_each(|name| {
        let child = start(Command::new(name).arg("--version").stdin(Stdio::null()), name)?;
        child.wait_with_output().map(drop).map_err(|error| ImportError::NoProgram(name, error))
    })
}

fn start(command: &mut Command, name: &'static str) -> Result<Child, ImportError> {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(|error| ImportError::NoProgram(name, error))
}
