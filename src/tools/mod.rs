//! What the model can do. A tool family is one file and one row of `FAMILIES`; every call passes the gate.

mod action;
mod allowlist;
mod approval;
mod blocking;
mod browser;
mod cooldown;
mod cron;
mod exec;
mod execution;
mod failure;
pub mod family;
mod files;
mod forget;
#[cfg(any(test, fuzzing))]
#[path = "../testing/fuzz/tools.rs"]
pub mod fuzz;
mod gate;
pub mod hooks;
mod host;
mod keep_alive;
mod line_endings;
mod manual;
mod mcp;
pub mod media;
mod memory;
pub mod nodes;
mod output;
mod patch;
pub mod pipe;
mod policy;
mod process;
mod protected_script;
mod provenance;
mod schemas;
pub mod sessions;
mod settings;
mod shell;
mod skills;
mod target;
mod text_file;
mod undo;
pub mod untrusted;
mod web;

use std::cell::RefCell;
use std::fmt::Write;
use std::rc::Rc;

use serde_json::Value;

use crate::config::{Live, Privilege, Settings};
use crate::memory::Memory;
use crate::net::Client;
use crate::sandbox::Sandbox;
use crate::skills::Catalogue;
use crate::store::Store;
use crate::types::arguments::{Argument, ArgumentError, Schema};
use crate::types::{Caller, LocalFuture, Permit, ToolSpec};
use crate::undo::Undo;
use crate::workspace::Workspace;
use approval::Approval;
pub use approval::{Answer, Question, Wording};
pub use cron::hosts_fetched_by;
pub use failure::Failure;
pub use family::FAMILY_NOTES;
pub use files::Lines;
pub use gate::Rejection;
pub use host::{Host, HostError};
use policy::{Policy, Verdict};
pub use provenance::outside::{as_lines, name_in_words};
pub use provenance::{Errand, Provenance, Source};
pub use settings::SelfRequest;
pub use target::notes_folder;

const FAMILIES: &[&[Tool]] = &[
    files::TOOLS,
    patch::TOOLS,
    undo::TOOLS,
    exec::TOOLS,
    process::TOOLS,
    &[nodes::TOOL],
    cron::TOOLS,
    settings::TOOLS,
    manual::TOOLS,
    family::TOOLS,
    action::TOOLS,
    memory::TOOLS,
    forget::TOOLS,
    skills::TOOLS,
    media::message::TOOLS,
    media::TOOLS,
    sessions::TOOLS,
    web::TOOLS,
    browser::TOOLS,
    mcp::TOOLS,
];

/// A tool's parameters, declared with `arguments!`, and what a call with them does.
trait ToolRequest: Argument {
    /// Checks the arguments and says what the call would do. It changes nothing.
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure>;
}

struct Tool {
    name: &'static str,
    /// Sent with every request, like the schema: each byte counts.
    description: &'static str,
    own_schema: fn() -> Schema,
    plan: for<'a> fn(&'a Call<'a>) -> Result<Plan<'a>, Failure>,
    /// Whether guests have it without a grant.
    guests: bool,
    /// Whether a node offers it too.
    on_nodes: bool,
    /// What must still be set up before it is offered.
    lacks: fn(&Tools, &Settings) -> Option<&'static str>,
}

impl Tool {
    const fn new<R: ToolRequest>(name: &'static str, description: &'static str) -> Self {
        Self {
            name,
            description,
            own_schema: R::schema,
            plan: |call| call.read::<R>()?.plan(call),
            guests: false,
            on_nodes: false,
            lacks: |_, _| None,
        }
    }

    const fn for_guests(self) -> Self {
        Self { guests: true, ..self }
    }

    const fn on_nodes(self) -> Self {
        Self { on_nodes: true, ..self }
    }

    const fn needs(self, lacks: fn(&Tools, &Settings) -> Option<&'static str>) -> Self {
        Self { lacks, ..self }
    }

    fn schema(&self) -> Schema {
        if self.on_nodes { (self.own_schema)().and(nodes::Machine::schema()) } else { (self.own_schema)() }
    }
}

/// One call of a tool.
struct Call<'a> {
    tools: &'a Tools,
    name: &'a str,
    settings: &'a Settings,
    policy: Policy<'a>,
    caller: &'a Caller,
    host: &'a Rc<dyn Host>,
    /// Repaired, so that hooks and owners see the very values that the tool reads.
    arguments: Value,
    /// The most bytes that the result may have.
    room: usize,
    changes: &'a undo::Changes,
}

impl Call<'_> {
    fn read<T: Argument>(&self) -> Result<T, ArgumentError> {
        T::read("arguments", &self.arguments)
    }

    /// The permit for exactly this call.
    fn permit(&self) -> Permit {
        Permit::Call { tool: self.name.to_owned(), arguments: self.arguments.to_string() }
    }
}

/// Work that has not begun. The gate decides whether it ever does.
struct Plan<'a> {
    approval: Option<Approval>,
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

pub struct Tools {
    live: Live,
    workspace: Rc<Workspace>,
    sandbox: Rc<Sandbox>,
    pub memory: Memory,
    pub undo: Rc<Undo>,
    client: Client,
    store: Store,
    servers: mcp::Servers,
    browser: keep_alive::Slot<browser::Chromium>,
    nodes: Rc<nodes::Nodes>,
    catalogue: Catalogue,
    schemas: schemas::Schemas,
    hooks: hooks::Hooks,
    background: execution::Background,
    cooldowns: RefCell<cooldown::Cooldowns>,
    /// Each running command holds a clone.
    commands: Rc<()>,
}

impl Tools {
    pub fn new(
        live: Live,
        workspace: Rc<Workspace>,
        sandbox: Rc<Sandbox>,
        memory: Memory,
        client: Client,
        store: Store,
        nodes: Rc<nodes::Nodes>,
    ) -> Self {
        let hooks = hooks::Hooks::new(live.clone());
        Self {
            undo: Rc::new(Undo::new(&live.get(), workspace.clone(), store.clone())),
            live,
            workspace,
            sandbox,
            memory,
            client,
            store,
            servers: mcp::Servers::default(),
            browser: keep_alive::Slot::default(),
            nodes,
            catalogue: Catalogue::default(),
            schemas: schemas::Schemas::default(),
            hooks,
            background: execution::Background::default(),
            cooldowns: RefCell::default(),
            commands: Rc::default(),
        }
    }

    pub fn offered(&self, caller: &Caller) -> Vec<ToolSpec> {
        let settings = self.live.get();
        let policy = self.policy(&settings, caller);
        let tools: Vec<_> = policy.usable().filter(|tool| (tool.lacks)(self, &settings).is_none()).collect();
        let has_nodes = tools.iter().any(|tool| tool.name == nodes::TOOL.name);
        let paired = if has_nodes { self.nodes.paired().unwrap_or_default() } else { Vec::new() };
        let spec = |tool: &Tool| {
            let mut description = tool.description.to_owned();
            let mut shown = nodes::offer(tool, &paired, &mut description);
            if tool.name == "exec" && policy.runs_apart() {
                description = family::sharing::EXEC_DESCRIPTION.to_owned();
            }
            if tool.name == web::FETCH.name && policy.grants(Privilege::Web) {
                shown = web::offer_sending(&mut description, &settings.web);
            }
            ToolSpec { name: tool.name.to_owned(), description, parameters: self.schemas.text(tool, shown) }
        };
        mcp::offer(tools.into_iter().map(spec).collect(), &settings, &policy, &self.store).collect()
    }

    /// What applies to this caller, and by which rule.
    pub fn explain(&self, caller: &Caller) -> String {
        let settings = self.live.get();
        let policy = self.policy(&settings, caller);
        let mut text = String::from("Tools here:");
        for tool in all() {
            let verdict = match (policy.verdict(tool), (tool.lacks)(self, &settings)) {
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

    /// Whether a command could be changing the workspace just now.
    pub fn is_running_commands(&self) -> bool {
        Rc::strong_count(&self.commands) > 1
    }

    /// Ends every background command before the process does, with the notices that their sessions were promised.
    pub fn interrupt(&self) {
        self.background.interrupt();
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
            let text = tool.schema().to_string();
            let schema: Value = serde_json::from_str(&text).expect(tool.name);
            for required in schema["required"].as_array().into_iter().flatten() {
                assert!(schema["properties"].get(required.as_str().unwrap()).is_some(), "{}", tool.name);
            }
            // Gemini, and servers with a grammar, need both.
            assert_eq!(text.matches(r#""enum""#).count(), text.matches(r#""type":"string","enum""#).count());
            assert_eq!(text.matches(r#""object""#).count(), text.matches(r#""properties""#).count(), "{text}");
            assert_eq!(tool.guests, crate::config::GUESTS_TOOLS.split(' ').any(|it| it == tool.name), "{}", tool.name);
            assert!(crate::config::ToolPattern::parse(tool.name).is_ok(), "{}", tool.name);
        }
    }

    #[test]
    fn tools_are_described_tersely() {
        let bytes: usize = all().map(|tool| tool.description.len() + tool.schema().to_string().len()).sum();
        // `cron` describes a whole job, and has the room of four. `browser` has that of two.
        assert!(bytes < 320 * (all().count() + 4), "{bytes}");
    }
}
