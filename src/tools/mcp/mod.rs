//! Tools that MCP servers lend, as `server__tool`. The tool `mcp` finds them and calls them, so that no server has to
//! run, and no schema has to be sent, before it is wanted.

mod catalogue;
mod conduct;
mod error;
#[cfg(any(test, fuzzing))]
#[path = "../../testing/fuzz/mcp.rs"]
pub mod fuzz;
mod headers;
mod http;
mod questions;
mod requested;
mod session;
mod wire;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::Value;

use super::keep_alive::Slot;
use super::media;
use super::policy::Policy;
use super::{Call, Failure, Outcome, Plan, Tool, ToolRequest, untrusted};
use crate::config::{McpServer, Settings};
use crate::sandbox::Egress;
use crate::store::Store;
use crate::types::arguments::{self, JsonText, Schema, arguments, given};
use crate::types::{LocalFuture, ToolCall, ToolSpec, text};
use error::McpError;
use questions::Questions;
use session::Session;
use wire::{Annotations, CallResult, Content, Listed};

pub const TOOLS: &[Tool] = &[FINDER];

const FINDER: Tool = Tool::new::<Find>(
    "mcp",
    "More tools. Give server, and perhaps query, to list them; then tool and arguments (JSON) to call one. Servers:",
)
.needs(|_, settings| settings.mcp.is_empty().then_some("[mcp.NAME]"));

arguments! {
    struct Find { server: Option<String>, query: Option<String>, tool: Option<String>, arguments: Option<JsonText> }
}

/// Stands for any tool of a server's, whose name is the call's.
pub const SERVER_TOOL: Tool = Tool { name: "server__tool", plan: use_tool, ..FINDER };

#[derive(Default)]
pub struct Servers(RefCell<BTreeMap<String, Rc<Server>>>);

#[derive(Default)]
struct Server {
    slot: Slot<Session>,
    /// The last host that it was not let through to.
    refused: Cell<Option<String>>,
    /// By tool, once it has listed them.
    hints: RefCell<Option<BTreeMap<String, Annotations>>>,
}

impl Servers {
    fn get(&self, name: &str) -> Rc<Server> {
        self.0.borrow_mut().entry(name.to_owned()).or_default().clone()
    }
}

impl Egress for Server {
    fn allow(&self, host: &str, port: u16) -> LocalFuture<'_, bool> {
        self.refused.set(Some(format!("{host}:{port}")));
        Box::pin(async { false })
    }
}

/// The call that `mcp` is asked to make, if that is what this is. The gate then sees no difference from a direct one.
pub fn inner_call(call: &ToolCall) -> Option<ToolCall> {
    if !call.name.trim().eq_ignore_ascii_case(FINDER.name) {
        return None;
    }
    let request: Find = arguments::read(&arguments::parse(&call.arguments).ok()?).ok()?;
    let tool = given(&request.tool)?;
    let name = match given(&request.server) {
        Some(server) if !tool.starts_with(&format!("{server}__")) => format!("{server}__{tool}"),
        _ => tool.to_owned(),
    };
    let arguments = request.arguments.map(|json| json.0).unwrap_or_default();
    name.contains("__").then(|| ToolCall { name, arguments, ..call.clone() })
}

/// The server that a tool's name leads to, with its name and the tool's own.
pub fn server_of<'a>(settings: &'a Settings, name: &'a str) -> Option<(&'a str, &'a McpServer, &'a str)> {
    let (server, tool) = name.split_once("__")?;
    let (name, server) = settings.mcp.get_key_value(&server.to_ascii_lowercase())?;
    Some((name, server, tool))
}

/// Names the servers in `mcp`, and adds the tools that are known and small.
pub fn offer(
    mut specs: Vec<ToolSpec>,
    settings: &Settings,
    policy: &Policy,
    store: &Store,
) -> impl Iterator<Item = ToolSpec> {
    if let Some(finder) = specs.iter_mut().find(|spec| spec.name == FINDER.name) {
        for (name, server) in settings.mcp.iter().filter(|(name, _)| policy.knows_mcp_server(name)) {
            let about = server.description.as_ref().map(|about| format!(" ({about})"));
            write!(finder.description, " {name}{}.", about.unwrap_or_default()).ok();
        }
    }
    specs
        .into_iter()
        .chain(catalogue::offered(settings, store).into_iter().filter(|spec| policy.allows_mcp_tool(&spec.name)))
}

impl ToolRequest for Find {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let servers: Vec<_> = call.settings.mcp.iter().filter(|(name, _)| call.policy.knows_mcp_server(name)).collect();
        let found = match given(&self.server) {
            Some(wanted) => servers.iter().copied().find(|(name, _)| name.eq_ignore_ascii_case(wanted)),
            None => servers.first().copied().filter(|_| servers.len() == 1),
        };
        let names: Vec<&str> = servers.iter().map(|(name, _)| name.as_str()).collect();
        let (name, server) = found.ok_or_else(|| format!("`server` must be one of: {}.", names.join(", ")))?;
        let query = given(&self.query).or(given(&self.tool)).unwrap_or_default().to_owned();
        Ok(Plan::look(with_refusals(call, name, async move {
            let work = async |session: &mut Session| list(call, name, server, session).await;
            let mut tools = catalogue::read(name, &with_session(call, (name, server), None, work).await?);
            tools.retain(|tool| call.policy.allows_mcp_tool(&tool.name));
            Ok(catalogue::show(tools, &query, call.room.saturating_sub(untrusted::OVERHEAD)))
        })))
    }
}

/// Has the server list its tools, unless it has, since what a tool does decides whether an owner is asked.
pub async fn learn_hints(call: &Call<'_>) -> Result<(), Failure> {
    let Some((name, server, _)) = server_of(call.settings, call.name) else { return Ok(()) };
    let matters =
        call.provenance().has_strangers_text() || !requested::Requested::in_arguments(&call.arguments).is_empty();
    if matters && call.tools.servers.get(name).hints.borrow().is_none() {
        let work = async |session: &mut Session| list(call, name, server, session).await.map(|_| String::new());
        with_refusals(call, name, with_session(call, (name, server), None, work)).await?;
    }
    Ok(())
}

fn use_tool<'a>(call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
    let (name, server, tool) = server_of(call.settings, call.name).ok_or("There is no such server.")?;
    let hints = move || call.tools.servers.get(name).hints.borrow().as_ref()?.get(tool).copied();
    let (approval, mut passages) = conduct::approval(call, (name, tool), hints().unwrap_or_default())?;
    let work = with_refusals(call, name, async move {
        passages.iter_mut().for_each(|passage| passage.set_out(call));
        let questions = Questions::during(call);
        let work = async |session: &mut Session| match repaired(call, session, tool).await {
            Ok(arguments) => session.call(tool, &arguments, &questions).await.map(Ok),
            Err(refusal) => Ok(Err(refusal)),
        };
        let result = with_session(call, (name, server), Some(&questions), work).await;
        if conduct::hears_strangers(server, hints().unwrap_or_default()) {
            call.provenance().add_strangers_text();
        }
        report(call, result??, questions.unanswered.take()).await
    });
    Ok(Plan { approval, ..Plan::change(work) })
}

/// The call's arguments, with slips repaired by the tool's own schema. That is known only once its server runs, so the
/// hooks are shown the call again if it has changed.
async fn repaired(call: &Call<'_>, session: &Session, tool: &str) -> Result<Value, Failure> {
    match session.schema(tool).and_then(|schema| Schema::of_json(&schema).repair(call.arguments.clone()).ok()) {
        Some(repaired) if repaired != call.arguments => {
            call.tools.hooks.before_tool(call.caller, call.name, &repaired).await?;
            Ok(repaired)
        }
        _ => Ok(call.arguments.clone()),
    }
}

/// A server seldom says why it could not connect, and the owner needs to know which host to allow.
async fn with_refusals(call: &Call<'_>, name: &str, work: impl Future<Output = Outcome>) -> Outcome {
    let mut outcome = work.await;
    let refused = call.tools.servers.get(name).refused.take();
    if let (Some(host), Ok(text) | Err(Failure::Error(text) | Failure::TimedOut(text))) = (refused, &mut outcome) {
        write!(text, "\n[Its connection to {host} was refused. The owner can add that to [mcp.{name}] allow_hosts.]")
            .ok();
    }
    outcome
}

/// The session is out of its slot during `work`, so a failure, a time-out or `/stop` ends the server, and the next call
/// starts a new one. A tool's call has `questions`.
async fn with_session<T>(
    call: &Call<'_>,
    (name, server): (&str, &McpServer),
    questions: Option<&Questions<'_>>,
    work: impl AsyncFn(&mut Session) -> Result<T, McpError>,
) -> Result<T, Failure> {
    let state = call.tools.servers.get(name);
    let mut attempts = Box::pin(async {
        let mut lease = state.slot.lease(server.idle).await;
        loop {
            let kept = lease.held.take().filter(|session| session.transport == server.transport);
            let is_new = kept.is_none();
            let mut session = match kept {
                Some(session) => session,
                None => Session::open(call, name, server, state.clone()).await?,
            };
            let outcome = async {
                if is_new && questions.is_some() {
                    list(call, name, server, &mut session).await?;
                }
                work(&mut session).await
            };
            let outcome = outcome.await;
            match outcome {
                Err(McpError::SessionLost) if !is_new => continue,
                Ok(_) | Err(McpError::Rejected(_) | McpError::InvalidHeaders) => *lease.held = Some(session),
                Err(_) => {}
            }
            return outcome;
        }
    });
    let doubt = if questions.is_some() { " The call may have taken effect." } else { "" };
    loop {
        match tokio::time::timeout(server.timeout, &mut attempts).await {
            Ok(outcome) => return outcome.map_err(|error| explain(call, name, &error, doubt).into()),
            Err(_) if questions.is_some_and(Questions::took_time) => {}
            Err(_) => {
                return Err(Failure::TimedOut(format!(
                    "{name} did not answer in {} s.{doubt}",
                    server.timeout.as_secs()
                )));
            }
        }
    }
}

async fn list(call: &Call<'_>, name: &str, server: &McpServer, session: &mut Session) -> Result<Vec<Listed>, McpError> {
    let tools = session.list().await?;
    catalogue::remember(&call.tools.store, name, server, &tools);
    let hints = |tool: &Listed| (tool.name.clone(), Annotations::deserialize(&tool.annotations).unwrap_or_default());
    call.tools.servers.get(name).hints.replace(Some(tools.iter().map(hints).collect()));
    Ok(tools)
}

fn explain(call: &Call<'_>, name: &str, error: &McpError, doubt: &str) -> String {
    let why = untrusted::wrap(&error.to_string(), call.room.saturating_sub(untrusted::OVERHEAD));
    match error {
        McpError::Rejected(_) => format!("{name} refused:\n{why}"),
        McpError::SignInWanted { command } => format!(
            "{name} wants a sign-in. Tell the owner to send this in a private chat: {command}\n\
             Does it take a key instead? Check its `token` or `headers`."
        ),
        McpError::Forbidden | McpError::InvalidHeaders => format!("{name} was not used: {error}."),
        _ => {
            tracing::warn!(server = name, why = text::line(&error.to_string(), 1000), "an MCP server failed");
            format!("The server {name} failed.{doubt}\n{why}")
        }
    }
}

async fn report(call: &Call<'_>, result: CallResult, unanswered: Option<String>) -> Outcome {
    let mut parts = Vec::new();
    for item in result.content.into_iter().flatten() {
        let mut content: Content = serde_json::from_str(item.get()).unwrap_or_default();
        parts.push(match content.resource.take().map_or(content, |inner| *inner) {
            Content { text: Some(text), .. } => text,
            Content { data: Some(data), mime_type, .. } => {
                let saved = media::capture(call, &mime_type.unwrap_or_default(), &data).await;
                format!("[{}]", super::gate::describe(&saved))
            }
            _ => item.get().to_owned(),
        });
    }
    if parts.is_empty() {
        parts.push(result.structured_content.map_or("[no output]".to_owned(), |json| json.get().to_owned()));
    }
    parts.extend(unanswered.map(|question| format!("[It asked this, and got no answer: {question}]")));
    let text = untrusted::wrap(&parts.join("\n"), call.room.saturating_sub(untrusted::OVERHEAD));
    if result.is_error == Some(true) { Err(text.into()) } else { Ok(text) }
}
