//! The owner's programs, told of events by one line of JSON on standard input. They run outside the sandbox.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::rc::Rc;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Mutex;

use super::{Failure, Outcome, allowlist, gate};
use crate::config::{Hook, HookEvent, Live};
use crate::host::task;
use crate::types::{Address, Caller, SessionKey, redact, text};

const MAX_WAITING: usize = 32;
/// Of a message or a result. Arguments are never cut: a hook that guards them must see them whole.
const MAX_TEXT: usize = 16 * 1024;
const MAX_REASON: usize = 500;

pub enum Event<'a> {
    Start,
    MessageIn { caller: &'a Caller, text: &'a str },
    MessageOut { to: &'a Address, text: &'a str },
    Reset { session: &'a SessionKey },
}

pub struct Hooks {
    live: Live,
    /// Runs notifications one at a time and in order. Each that waits holds a reference.
    queue: Rc<Mutex<()>>,
}

impl Hooks {
    pub fn new(live: Live) -> Self {
        Self { live, queue: Rc::default() }
    }

    /// Never waits.
    pub fn notify(&self, event: Event) {
        let clean = |text| text::clip(&redact::scrub_known(text), MAX_TEXT);
        match event {
            Event::Start => self.tell(HookEvent::Start, None, &|| json!({})),
            Event::MessageIn { caller, text } => {
                self.tell(HookEvent::MessageIn, None, &|| json!({ "caller": caller, "text": clean(text) }));
            }
            Event::MessageOut { to, text } => {
                self.tell(HookEvent::MessageOut, None, &|| json!({ "to": to, "text": clean(text) }));
            }
            Event::Reset { session } => self.tell(HookEvent::Reset, None, &|| json!({ "session": session })),
        }
    }

    /// Anything but every hook's success is a refusal.
    pub(super) async fn before_tool(&self, caller: &Caller, tool: &str, arguments: &Value) -> Result<(), Failure> {
        for hook in self.listening(HookEvent::BeforeTool, Some(tool)) {
            let input = line(HookEvent::BeforeTool, json!({ "caller": caller, "tool": tool, "arguments": arguments }));
            run(&hook, &input)
                .await
                .map_err(|reason| Failure::refused(&format!("hooks.{}", hook.name), &reason.to_string()))?;
        }
        Ok(())
    }

    pub(super) fn after_tool(&self, caller: &Caller, tool: &str, arguments: &Value, outcome: &Outcome) {
        self.tell(HookEvent::AfterTool, Some(tool), &|| {
            let result = text::clip(&gate::describe(outcome), MAX_TEXT);
            json!({ "caller": caller, "tool": tool, "arguments": arguments, "result": result, "failed": outcome.is_err() })
        });
    }

    fn listening(&self, event: HookEvent, tool: Option<&str>) -> Vec<Hook> {
        let hears = |hook: &Hook, tool| hook.tools.is_empty() || hook.tools.iter().any(|pattern| pattern.matches(tool));
        let settings = self.live.get();
        let hooks = settings.hooks.iter().filter(|hook| hook.on.contains(&event));
        hooks.filter(|hook| tool.is_none_or(|tool| hears(hook, tool))).cloned().collect()
    }

    fn tell(&self, event: HookEvent, tool: Option<&str>, fields: &dyn Fn() -> Value) {
        for hook in self.listening(event, tool) {
            if Rc::strong_count(&self.queue) > MAX_WAITING {
                tracing::warn!(hook = hook.name, event = event.name(), "a hook misses an event: too many are waiting");
                continue;
            }
            let (queue, input) = (self.queue.clone(), line(event, fields()));
            task::spawn(async move {
                let _turn = queue.lock().await;
                if let Err(reason) = run(&hook, &input).await {
                    tracing::warn!(hook = hook.name, event = event.name(), %reason, "a hook failed");
                }
            });
        }
    }
}

fn line(event: HookEvent, mut fields: Value) -> String {
    if let Some(fields) = fields.as_object_mut() {
        fields.insert("event".to_owned(), event.name().into());
    }
    redact::scrub_known(&format!("{fields}\n"))
}

/// Kills a hook's process group when the hook is abandoned.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            killpg(leader, Signal::SIGKILL).ok();
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum HookError {
    #[error("the hook could not start: {0}.")]
    NotStarted(io::Error),
    #[error("the hook did not answer in time.")]
    TimedOut,
    #[error("the hook was lost: {0}.")]
    Lost(io::Error),
    #[error("the hook ended with {0}.")]
    Failed(ExitStatus),
    /// With what it printed.
    #[error("{0}")]
    Objected(String),
}

async fn run(hook: &Hook, input: &str) -> Result<(), HookError> {
    let mut command = tokio::process::Command::from(hook.command.command());
    // The gateway's own environment may hold keys.
    command.env_clear().env("PATH", allowlist::system_path()).env("LANG", "C.UTF-8");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().map_err(HookError::NotStarted)?;
    let mut group = Group(child.id().map(|id| Pid::from_raw(id.cast_signed())));
    let (stdin, stdout) = (child.stdin.take(), child.stdout.take());

    let feed = async {
        // A hook need not read its input.
        stdin?.write_all(input.as_bytes()).await.ok()
    };
    let mut said = Vec::new();
    let listen = async {
        let mut start = stdout?.take(16 * MAX_REASON as u64);
        start.read_to_end(&mut said).await.ok();
        tokio::io::copy(&mut start.into_inner(), &mut tokio::io::sink()).await.ok()
    };
    let pipes = async {
        tokio::join!(feed, listen);
        std::future::pending().await
    };
    // What the hook leaves running may hold the pipes open, so only its own exit is waited for.
    let status = tokio::select! {
        biased;
        () = tokio::time::sleep(hook.timeout) => return Err(HookError::TimedOut),
        never = pipes => never,
        status = child.wait() => status.map_err(HookError::Lost)?,
    };
    group.0 = None;
    match text::line(&redact::scrub(&String::from_utf8_lossy(&said)), MAX_REASON) {
        _ if status.success() => Ok(()),
        reason if reason.is_empty() => Err(HookError::Failed(status)),
        reason => Err(HookError::Objected(reason)),
    }
}
