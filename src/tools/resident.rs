//! Helpers that outlast a call, such as an MCP server: started on first use, lent to one call at a time, and ended
//! when idle. With none running, there is no task and no timer.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{Mutex, MutexGuard};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::timeout;

use super::{Call, Outcome, shell, target};
use crate::config::{Live, Settings};
use crate::sandbox::{Command, Event, Running};
use crate::types::{LocalFuture, redact, text};

const FAREWELL: Duration = Duration::from_secs(5);
const LAST_WORDS: usize = 1000;

pub trait Resident: 'static {
    /// Answers whatever it says between calls, and resolves when it has gone. Cancel-safe.
    fn attend(&mut self) -> LocalFuture<'_, ()>;
    /// Lets it end in good order. It is dropped afterwards, done or not.
    fn dismiss(&mut self) -> LocalFuture<'_, ()>;
}

pub struct Slot<T> {
    held: Rc<Mutex<Option<T>>>,
    keeper: RefCell<Option<JoinHandle<()>>>,
}

pub struct Lease<'a, T: Resident> {
    pub held: MutexGuard<'a, Option<T>>,
    _afterwards: Afterwards<'a, T>,
}

/// Hands the resident to a keeper, even if the call was dropped while it waited for its turn.
struct Afterwards<'a, T: Resident>(&'a Slot<T>, Duration);

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self { held: Rc::default(), keeper: RefCell::default() }
    }
}

impl<T: Resident> Slot<T> {
    pub async fn lease(&self, idle: Duration) -> Lease<'_, T> {
        self.replace_keeper(None);
        let _afterwards = Afterwards(self, idle);
        Lease { held: self.held.lock().await, _afterwards }
    }

    fn replace_keeper(&self, keeper: Option<JoinHandle<()>>) {
        if let Some(earlier) = self.keeper.replace(keeper) {
            earlier.abort();
        }
    }
}

impl<T: Resident> Drop for Afterwards<'_, T> {
    fn drop(&mut self) {
        let (held, idle) = (self.0.held.clone(), self.1);
        // The lock is fair, so calls that are waiting come first.
        self.0.replace_keeper(Some(spawn_local(async move {
            let mut held = held.lock().await;
            if let Some(resident) = held.as_mut() {
                timeout(idle, resident.attend()).await.ok();
            }
            dismiss(held.take()).await;
        })));
    }
}

pub async fn dismiss(resident: Option<impl Resident>) {
    if let Some(mut resident) = resident {
        timeout(FAREWELL, resident.dismiss()).await.ok();
    }
}

/// How a program takes and gives JSON messages.
pub struct Framing {
    /// Shell words after the command. They give it its input and output, which are on descriptors 0 and 4.
    pub plumbing: &'static str,
    pub delimiter: u8,
    pub longest: usize,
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
}

impl Pipe {
    pub async fn start(
        call: &Call<'_>,
        settings: Settings,
        words: &[String],
        framing: &'static Framing,
        command: Command,
    ) -> Result<Self, String> {
        let words: Vec<String> = words.iter().map(|word| shell::quote(word)).collect();
        // The sandbox has one output, so the program's complaints wait in `tail` until it ends.
        let script = format!("{{ {} 2>&1 {} | tail -c {LAST_WORDS}; }} 4>&1", words.join(" "), framing.plumbing);
        let sandbox = call.tools.sandbox.with_settings(Live::new(settings));
        let started = sandbox.spawn(Command { script, stdin: true, ..command }).await;
        let mut running = started.map_err(|error| error.to_string().replace("[exec]", "its table"))?;
        let input = running.take_stdin().map(|input| Box::new(input) as _);
        Ok(Self { running, framing, input, unsent: Vec::new(), unread: Vec::new(), scanned: 0, noise: String::new() })
    }

    /// It is written during `receive`, so neither side can block the other and no message is left half sent.
    pub fn send(&mut self, message: &str) {
        // A program that asks and asks without reading gets no more answers.
        if self.unsent.len() < self.framing.longest {
            self.unsent.extend(message.bytes().chain([self.framing.delimiter]));
        }
    }

    /// The next message. After an error the pipe is of no more use. Cancel-safe.
    pub async fn receive(&mut self) -> Result<Vec<u8>, String> {
        loop {
            if let Some(message) = self.next_line() {
                if message.trim_ascii_start().starts_with(b"{") {
                    return Ok(message);
                }
                self.note(&message);
                continue;
            }
            if self.unread.len() > self.framing.longest {
                return Err(format!("it sent a message of more than {} MiB", self.framing.longest >> 20));
            }
            let (input, unsent) = (&mut self.input, &self.unsent);
            let writing = !unsent.is_empty() && input.is_some();
            tokio::select! {
                written = async { input.as_mut()?.write(unsent).await.ok() }, if writing => match written {
                    Some(length) => drop(self.unsent.drain(..length)),
                    None => self.input = None,
                },
                event = self.running.next() => match event {
                    Event::Output(bytes) => self.unread.extend(bytes),
                    Event::Ended(exit) => {
                        let rest = std::mem::take(&mut self.unread);
                        self.note(&rest);
                        self.scanned = 0;
                        let how = if exit.success() { String::new() } else { format!(" ({exit})") };
                        return Err(format!("it ended{how}. {}", self.noise.trim()).trim_end().to_owned());
                    }
                },
            }
            // Endless output must not keep the one thread from other chats.
            tokio::task::yield_now().await;
        }
    }

    /// Closes its input, and waits for its end.
    pub async fn close(&mut self) {
        self.input = None;
        while self.receive().await.is_ok() {}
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
        let noise = format!("{}\n{}", self.noise, redact::scrub_known(&String::from_utf8_lossy(bytes)));
        self.noise = text::tail(&noise, LAST_WORDS).to_owned();
    }
}

/// Puts a picture or another file with the caller's media, and says where.
pub async fn capture(call: &Call<'_>, media_type: &str, base64: &str) -> Outcome {
    let bytes = BASE64_STANDARD.decode(base64).map_err(|_| "A file came that is not valid base64.")?;
    let (shelf, media_type) = (call.tools.shelf(call.caller)?, media_type.to_owned());
    target::blocking(move || Ok(shelf.receive("capture", &media_type, &mut bytes.as_slice())?)).await
}
