//! Runs a program on a stranger's file, in a sandbox that holds no other. This process never parses one.

use std::io::Read;
use std::ops::ControlFlow;
use std::time::Duration;

use tokio::io::AsyncWriteExt;

use crate::config::Live;
use crate::sandbox::{Command, Event, Exit, SandboxError};
use crate::skills;
use crate::tools::output::Decoder;
use crate::tools::{HostError, Tools, allowlist, shell};
use crate::types::OpenFile;

const PATIENCE: Duration = Duration::from_secs(120);
pub(super) const NO_PROGRAM: Exit = Exit::Code(127);

/// Each is for the person who sent the file.
#[derive(Debug, thiserror::Error)]
pub enum DocumentError {
    #[error("That file is not a PDF.")]
    NotAPdf,
    #[error("It is not a document.")]
    NotADocument,
    #[error("It is too large for me to open.")]
    TooLarge,
    #[error("{0}")]
    Model(HostError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error("That needs the package {0}, which is not installed on my computer.")]
    NotInstalled(&'static str),
    #[error("Reading it took too long.")]
    TimedOut,
    #[error("It is damaged or locked, or has no such page.")]
    UnreadablePdf,
    #[error("It is damaged. Please save it again, or send it as a PDF.")]
    Damaged,
    #[error("It is locked. Please send a copy without a password or copy protection.")]
    Locked,
    #[error("I do not know its format. Please save it as .docx, .xlsx, .pptx or PDF, and send that.")]
    OtherFormat,
    #[error("It holds no text, as with a scan.")]
    NoText,
    /// Two ways were tried.
    #[error("{0} {1}")]
    Both(Box<Self>, Box<Self>),
}

/// Takes what the program prints, until it has had enough.
type Each<'a> = &'a mut dyn FnMut(&str) -> ControlFlow<()>;

impl Tools {
    /// The command for a script of `skills/office`. Python loads nothing from the home, which a parser can write.
    pub(super) fn office_script(&self, name: &str) -> String {
        let path = skills::built_in_file(&self.live.get(), &format!("office/{name}"));
        format!("python3 -BEsS {}", shell::quote(&path.to_string_lossy()))
    }

    /// How the program ended. One that was stopped by `each` has succeeded.
    pub(super) async fn parse(&self, program: &str, file: &OpenFile, each: Each<'_>) -> Result<Exit, DocumentError> {
        // It gets the file that was checked, and no name. Nothing in the model's own `bin` stands in for it.
        let script = format!("PATH={}; exec {program} 2>/dev/null", allowlist::system_path());
        let command = Command { script, stdin: true, ..Command::default() };
        let apart = self.sandbox.with_settings(Live::new(self.live.get().of_parser("pdf")));
        let mut running = apart.spawn(command).await?;
        let (stdin, mut source) = (running.take_stdin(), file.reader());
        let feed = async move {
            let (mut stdin, mut block) = (stdin?, vec![0; 32 << 10]);
            while let length @ 1.. = source.read(&mut block).ok()? {
                stdin.write_all(&block[..length]).await.ok()?;
            }
            Some(())
        };
        let collect = async move {
            let mut decoder = Decoder::default();
            loop {
                match running.next().await {
                    Event::Output(bytes) if each(&decoder.push(&bytes)).is_break() => return Exit::Code(0),
                    Event::Output(_) => {}
                    Event::Ended(exit) => {
                        let _ = each(&decoder.finish());
                        return exit;
                    }
                }
            }
        };
        let both = tokio::time::timeout(PATIENCE, async { tokio::join!(feed, collect).1 });
        both.await.map_err(|_| DocumentError::TimedOut)
    }
}

pub(super) fn until(is_enough: bool) -> ControlFlow<()> {
    if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}
