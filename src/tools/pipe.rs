//! Exchanging JSON messages with a program in a sandbox of its own.

use std::time::{Duration, Instant};

use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::shell;
use crate::config::{Live, Settings};
use crate::sandbox::{Command, Event, Exit, Running, Sandbox, SandboxError};
use crate::types::{redact, text};

const LAST_WORDS: usize = 1000;
/// More would wear out the card, and have the journal drop peaclaw's own lines.
const LOGGED_IN_A_MINUTE: u32 = 300;
/// Passes on each line between two NULs, which neither JSON nor `read` lets through, and in one write. So it can be
/// told from the middle of a message.
const RELAY: &str = r#"while IFS= read -r line || [ -n "$line" ]; do printf '\000%.500s\000' "$line"; done"#;

#[derive(Debug, thiserror::Error)]
pub enum PipeError {
    /// Its grants are in its own table, and not in the commands'.
    #[error("{}", .0.to_string().replace("[exec]", "its table"))]
    NotStarted(#[from] SandboxError),
    #[error("it sent a message of more than {mebibytes} MiB")]
    TooLong { mebibytes: usize },
    #[error("{}", ended(*exit, last_words).trim_end())]
    Ended { exit: Exit, last_words: String },
}

fn ended(exit: Exit, last_words: &str) -> String {
    if exit.success() { format!("it ended. {last_words}") } else { format!("it ended ({exit}). {last_words}") }
}

/// How a program takes and gives JSON messages.
pub struct Framing {
    /// Shell words after the command. They give it its input and output, which are on descriptors 0 and 4.
    pub plumbing: &'static str,
    pub delimiter: u8,
    pub longest: usize,
    /// Whether all that is no message goes to the log as it comes. Not with a NUL as the delimiter.
    pub is_logged: bool,
}

/// A confined program. Dropping this kills it and all that it started.
pub struct Pipe {
    running: Running,
    framing: &'static Framing,
    input: Option<Box<dyn AsyncWrite + Unpin>>,
    unsent: Vec<u8>,
    unread: Vec<u8>,
    /// How much of `unread` is known to hold no delimiter.
    scanned: usize,
    noise: String,
    name: String,
    /// The line of standard error that has begun to come.
    complaint: Option<Vec<u8>>,
    /// When this minute began, and how many lines it has had for the log.
    logged: (Instant, u32),
}

impl Pipe {
    pub async fn start(
        sandbox: &Sandbox,
        settings: Settings,
        words: &[String],
        framing: &'static Framing,
        command: Command,
    ) -> Result<Self, PipeError> {
        let words: Vec<String> = words.iter().map(|word| shell::quote(word)).collect();
        // The sandbox has one output, so complaints that are not logged wait in `tail` until the program ends.
        let complaints = if framing.is_logged { RELAY.to_owned() } else { format!("tail -c {LAST_WORDS}") };
        let script = format!("{{ {} 2>&1 {} | {complaints}; }} 4>&1", words.join(" "), framing.plumbing);
        let name = settings.agent_id.clone();
        let sandbox = sandbox.with_settings(Live::new(settings));
        let mut running = sandbox.spawn(Command { script, stdin: true, ..command }).await?;
        let input = running.take_stdin().map(|input| Box::new(input) as _);
        let (unsent, unread, noise) = Default::default();
        let logged = (Instant::now(), 0);
        Ok(Self { running, framing, input, unsent, unread, scanned: 0, noise, name, complaint: None, logged })
    }

    /// It is written during `receive`, so neither side can block the other and no message is left half sent.
    pub fn send(&mut self, message: &str) {
        // A program that asks and asks without reading gets no more answers.
        if self.unsent.len() < self.framing.longest {
            self.unsent.extend(message.bytes().chain([self.framing.delimiter]));
        }
    }

    /// The next message. After an error the pipe is of no more use. Cancel-safe.
    pub async fn receive(&mut self) -> Result<Vec<u8>, PipeError> {
        loop {
            if let Some(message) = self.next_line() {
                if message.trim_ascii_start().starts_with(b"{") {
                    return Ok(message);
                }
                self.note(&message);
                continue;
            }
            if self.unread.len() > self.framing.longest {
                return Err(PipeError::TooLong { mebibytes: self.framing.longest >> 20 });
            }
            let (input, unsent) = (&mut self.input, &self.unsent);
            let writing = !unsent.is_empty() && input.is_some();
            tokio::select! {
                written = async { input.as_mut()?.write(unsent).await.ok() }, if writing => match written {
                    Some(length) => drop(self.unsent.drain(..length)),
                    None => self.input = None,
                },
                event = self.running.next() => match event {
                    Event::Output(bytes) if self.framing.is_logged => self.sort(&bytes),
                    Event::Output(bytes) => self.unread.extend(bytes),
                    Event::Ended(exit) => {
                        let rest = std::mem::take(&mut self.unread);
                        self.note(&rest);
                        self.scanned = 0;
                        return Err(PipeError::Ended { exit, last_words: self.noise().to_owned() });
                    }
                },
            }
            // Endless output must not keep the one thread from other chats.
            tokio::task::yield_now().await;
        }
    }

    /// The last of what it wrote that was no message.
    pub fn noise(&self) -> &str {
        self.noise.trim()
    }

    /// Whether the log has room for another line that this program causes.
    pub fn may_log(&mut self) -> bool {
        if self.logged.0.elapsed() > Duration::from_secs(60) {
            self.logged = (Instant::now(), 0);
        }
        self.logged.1 = self.logged.1.saturating_add(1);
        if self.logged.1 == LOGGED_IN_A_MINUTE + 1 {
            tracing::warn!(program = self.name, "it writes too much, so the rest of this minute is not logged");
        }
        self.logged.1 <= LOGGED_IN_A_MINUTE
    }

    /// Closes its input, and waits for its end.
    pub async fn close(&mut self) {
        self.input = None;
        while self.receive().await.is_ok() {}
    }

    fn sort(&mut self, bytes: &[u8]) {
        for byte in bytes {
            match (&mut self.complaint, byte) {
                (None, 0) => self.complaint = Some(Vec::new()),
                (None, _) => self.unread.push(*byte),
                // The relay sends no line end, so that NUL was the program's own. It must not swallow what follows.
                (Some(_), b'\n') => {
                    self.complaint = None;
                    self.unread.push(*byte);
                }
                (Some(line), 1..) if line.len() < 4 * LAST_WORDS => line.push(*byte),
                (Some(_), _) => {
                    let line = self.complaint.take().unwrap_or_default();
                    self.note(&line);
                }
            }
        }
    }

    fn next_line(&mut self) -> Option<Vec<u8>> {
        let scanned = std::mem::replace(&mut self.scanned, self.unread.len());
        let end = scanned + self.unread[scanned..].iter().position(|byte| *byte == self.framing.delimiter)?;
        let rest = self.unread.split_off(end + 1);
        self.scanned = 0;
        self.unread.pop();
        Some(std::mem::replace(&mut self.unread, rest))
    }

    fn note(&mut self, bytes: &[u8]) {
        let words = String::from_utf8_lossy(bytes);
        let words = redact::scrub_known(&words);
        if self.framing.is_logged && !words.trim().is_empty() && self.may_log() {
            tracing::info!(program = self.name, "{}", text::line(&words, LAST_WORDS));
        }
        let noise = format!("{}\n{words}", self.noise);
        self.noise = text::tail(&noise, LAST_WORDS).to_owned();
    }
}
