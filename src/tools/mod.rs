//! What the model can do. A tool family is one file and one row of `FAMILIES`; every call passes the gate.

mod action;
mod allowlist;
mod arguments;
mod browser;
mod cron;
mod exec;
pub mod fence;
mod files;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod gate;
pub mod hooks;
mod job;
mod mcp;
pub mod media;
mod memory;
pub mod nodes;
mod output;
mod patch;
pub mod pipe;
mod policy;
mod process;
mod recipients;
mod resident;
mod rest;
mod sealed;
pub mod sessions;
mod settings;
mod shell;
mod skills;
mod target;
mod web;

use std::cell::RefCell;
use std::fmt::Write;
use std::rc::Rc;

use crate::config::{Live, Revision, Settings};
use crate::memory::Memory;
use crate::sandbox::Sandbox;
use crate::types::{Caller, LocalFuture, Permit, SessionKey, ToolSpec};
use crate::workspace::Workspace;
use arguments::Arguments;
use policy::{Policy, Verdict};

const FAMILIES: &[&[Tool]] = &[
    files::TOOLS,
    patch::TOOLS,
    exec::TOOLS,
    process::TOOLS,
    nodes::TOOLS,
    cron::TOOLS,
    settings::TOOLS,
    action::TOOLS,
    memory::TOOLS,
    skills::TOOLS,
    media::message::TOOLS,
    media::TOOLS,
    sessions::TOOLS,
    web::TOOLS,
    browser::TOOLS,
    mcp::TOOLS,
];

/// What tools need from above. There is one for each call, and a background command keeps its own.
pub trait Host {
    /// Marks the call as started, durably: after any approval, and before any side effect.
    fn starting(&self) -> LocalFuture<'_, Result<(), String>>;
    /// Asks an owner. What was allowed with "Always" is answered at once.
    fn ask(&self, question: Question) -> LocalFuture<'_, Answer>;
    /// Changes the settings, as an owner has approved.
    fn revise(&self, _revision: &Revision) -> Result<(), String> {
        Err("Settings cannot be changed from here.".to_owned())
    }
    /// Suggests a change of settings to the caller, who is an owner, and says whether they have it before them.
    fn offer(&self, _question: &str, _revision: Revision) -> bool {
        false
    }
    /// The call's command goes on in the background. `if_lost` is for its session, should the gateway die first.
    fn detach(&self, _if_lost: String) {}
    /// That command has ended. A `notice` starts a later turn in the caller's session.
    fn ended(&self, _notice: Option<String>) {}
    /// Whether the call may come every minute for years, so that even a temporary folder would wear the disk.
    fn spares_disk(&self) -> bool {
        false
    }
    /// Makes, changes or lists the jobs that the caller may.
    fn schedule(&self, request: crate::schedule::Request) -> Result<String, String>;
    /// Puts a skill before an owner, who may answer at any later time.
    fn offer_skill(&self, _id: &str, _candidate: &crate::skills::install::Candidate) {}
    fn services(&self) -> Result<&dyn media::Services, String> {
        Err("That needs a turn of the model's.".to_owned())
    }
    /// Does what a session tool asks, as far as the caller may.
    fn sessions(&self, request: sessions::Request) -> Result<String, String>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub permit: Permit,
    /// The command that wants a host.
    pub command: Option<String>,
    /// Whether to offer "Always".
    pub always: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Allowed,
    Denied,
    Expired,
    /// Too many questions are open, so nobody was asked.
    Crowded,
    /// It is for a scheduled job, so nobody was asked.
    Unattended,
    /// It is for a gateway, whose owner is not this machine's to ask.
    OnNode,
}

struct Tool {
    name: &'static str,
    /// Sent with every request, like `parameters`: each byte counts.
    description: &'static str,
    /// A JSON Schema.
    parameters: &'static str,
    /// Other names for parameters, besides their snake_case: (alias, name).
    aliases: &'static [(&'static str, &'static str)],
    /// Whether guests have it without a grant.
    guests: bool,
    /// Checks the arguments and says what the call would do. It changes nothing.
    plan: for<'a> fn(&'a Call<'a>) -> Result<Plan<'a>, Failure>,
}

/// One call of a tool.
struct Call<'a> {
    tools: &'a Tools,
    name: &'a str,
    settings: &'a Settings,
    policy: Policy<'a>,
    caller: &'a Caller,
    host: &'a Rc<dyn Host>,
    arguments: Arguments,
    /// The most bytes that the result may have.
    room: usize,
}

/// Work that has not begun. The gate decides whether it ever does.
struct Plan<'a> {
    /// What an owner must allow first, and the rule that says so.
    approval: Option<(Question, String)>,
    /// Whether doing it again after a crash could do harm.
    effects: bool,
    work: LocalFuture<'a, Outcome>,
}

impl<'a> Plan<'a> {
    fn look(work: impl Future<Output = Outcome> + 'a) -> Self {
        Self { approval: None, effects: false, work: Box::pin(work) }
    }

    fn change(work: impl Future<Output = Outcome> + 'a) -> Self {
        Self { effects: true, ..Self::look(work) }
    }
}

type Outcome = Result<String, Failure>;

/// Each holds text for the model, which says what to do next where there is something to do.
#[derive(Debug, PartialEq)]
enum Failure {
    Error(String),
    TimedOut(String),
    Refused { rule: String, reason: String },
}

impl Failure {
    fn refused(rule: &str, reason: &str) -> Self {
        Self::Refused { rule: rule.to_owned(), reason: reason.to_owned() }
    }
}

impl From<String> for Failure {
    fn from(text: String) -> Self {
        Self::Error(text)
    }
}

impl From<&str> for Failure {
    fn from(text: &str) -> Self {
        Self::Error(text.to_owned())
    }
}

pub struct Tools {
    live: Live,
    workspace: Rc<Workspace>,
    sandbox: Rc<Sandbox>,
    pub memory: Memory,
    client: crate::net::Client,
    store: crate::store::Store,
    servers: mcp::Servers,
    browser: resident::Slot<browser::Chromium>,
    nodes: Rc<nodes::Nodes>,
    catalogue: crate::skills::Catalogue,
    hooks: hooks::Hooks,
    jobs: job::Jobs,
    rests: RefCell<rest::Rests>,
}

impl Tools {
    pub fn new(
        live: Live,
        workspace: Rc<Workspace>,
        sandbox: Rc<Sandbox>,
        memory: Memory,
        client: crate::net::Client,
        store: crate::store::Store,
        nodes: Rc<nodes::Nodes>,
    ) -> Self {
        let hooks = hooks::Hooks::new(live.clone());
        Self {
            live,
            workspace,
            sandbox,
            memory,
            client,
            store,
            servers: mcp::Servers::default(),
            browser: resident::Slot::default(),
            nodes,
            catalogue: crate::skills::Catalogue::default(),
            hooks,
            jobs: job::Jobs::default(),
            rests: RefCell::default(),
        }
    }

    pub fn offered(&self, caller: &Caller) -> Vec<ToolSpec> {
        let spec = |tool: &Tool| ToolSpec {
            name: tool.name.to_owned(),
            description: tool.description.to_owned(),
            parameters: tool.parameters.to_owned(),
        };
        let settings = self.live.get();
        let policy = Policy::new(&settings.tools, caller);
        let specs = policy.usable().filter(|tool| self.lacks(tool, &settings).is_none()).map(spec);
        let specs = nodes::tailor(specs.collect()).into_iter();
        let specs = specs.map(|spec| web::tailor(spec, &settings.web, &policy));
        let specs = mcp::offer(specs.collect(), &settings, &policy, &self.store);
        specs.collect()
    }

    /// What must be set up before this tool is offered.
    fn lacks(&self, tool: &Tool, settings: &Settings) -> Option<&'static str> {
        if tool.name == "nodes" && self.nodes.paired().unwrap_or_default().is_empty() {
            return Some("/nodes add");
        }
        missing_setting(tool.name, settings)
    }

    /// What applies to this caller, and by which rule.
    pub fn explain(&self, caller: &Caller) -> String {
        let settings = self.live.get();
        let policy = Policy::new(&settings.tools, caller);
        let mut text = String::from("Tools here:");
        for tool in all() {
            let verdict = match (policy.verdict(tool), self.lacks(tool, &settings)) {
                (Verdict::Deny(rule), _) => format!("not allowed ({rule})"),
                (_, Some(setting)) => format!("not set up ({setting})"),
                (Verdict::Allow, _) => "allowed".to_owned(),
                (Verdict::Ask(rule), _) => format!("asks an owner first ({rule})"),
            };
            write!(text, "\n- {}: {verdict}", tool.name).ok();
        }
        write!(text, "\n\n{}", target::explain(&policy, caller)).ok();
        if policy.allows("exec") {
            write!(text, " {}", exec::explain(&settings, &policy)).ok();
        }
        text
    }

    pub fn has_commands(&self, session: &SessionKey) -> bool {
        self.jobs.of(session).iter().any(|job| job.ending().is_none())
    }

    /// Ends a session's background commands, and says how many there were.
    pub fn stop(&self, session: &SessionKey) -> usize {
        self.jobs.of(session).iter().filter(|job| job.kill()).count()
    }

    /// Ends every background command before the process does, with the notices that their sessions were promised.
    pub fn interrupt(&self) {
        self.jobs.interrupt();
    }
}

/// What the settings lack for this tool to be offered.
fn missing_setting(tool: &str, settings: &Settings) -> Option<&'static str> {
    match (tool, settings) {
        ("action", Settings { actions, .. }) if actions.is_empty() => Some("[actions.NAME]"),
        ("browser", Settings { browser: None, .. }) => Some("[browser]"),
        ("mcp", Settings { mcp, .. }) if mcp.is_empty() => Some("[mcp.NAME]"),
        _ => media::missing_setting(tool, settings),
    }
}

fn all() -> impl Iterator<Item = &'static Tool> {
    FAMILIES.iter().copied().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_tool_has_a_schema_and_a_name_that_settings_accept() {
        for tool in all() {
            let schema: serde_json::Value = serde_json::from_str(tool.parameters).expect(tool.name);
            for required in schema["required"].as_array().unwrap() {
                assert!(schema["properties"].get(required.as_str().unwrap()).is_some(), "{}", tool.name);
            }
            assert!(crate::config::ToolPattern::parse(tool.name).is_ok(), "{}", tool.name);
        }
    }

    #[test]
    fn tools_are_described_tersely() {
        let bytes: usize = all().map(|tool| tool.description.len() + tool.parameters.len()).sum();
        // `cron` describes a whole job, and has the room of four. `browser` has that of two.
        assert!(bytes < 320 * (all().count() + 4), "{bytes}");
    }
}
