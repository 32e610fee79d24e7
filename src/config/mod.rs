//! The settings file: where it is, what it may hold, and what is wrong with it.
//!
//! A section is a struct with a `read` function in a file of its own, and a field of `Settings`. Each of its keys
//! has a line in `keys.txt`.

mod actions;
mod agent;
mod agents;
mod approvals;
mod backup;
mod browser;
mod budget;
mod built_in;
pub mod channels;
mod confined;
mod described;
mod document;
mod error;
mod exec;
mod explanation;
mod fields;
#[cfg(any(test, fuzzing))]
#[path = "../testing/fuzz/config.rs"]
pub mod fuzz;
mod grants;
mod guests;
mod heartbeat;
mod hooks;
mod last_good;
mod mcp;
mod media;
mod memory;
mod mqtt;
mod node;
mod overlay;
mod paths;
mod port;
mod prices;
mod providers;
mod reader;
mod revision;
mod sandbox;
mod secret;
mod session;
mod skills;
mod source;
mod subagents;
#[cfg(test)]
mod tests;
mod tools;
mod update;
mod web;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use jiff::tz::TimeZone;

use crate::types::{MAIN_AGENT, ModelRef, zone};

pub use actions::{Actions, ArgumentError};
pub use agent::{Agent, Prompt};
pub use agents::Agents;
pub use approvals::Approvals;
pub use backup::Backup;
pub use browser::{Browser, BrowserPlace};
pub use budget::Budget;
pub use built_in::{BUILT_IN, BuiltIn, CHATGPT, DEFAULT_MODEL, ModelKind};
pub use channels::Account;
use confined::Confined;
pub use described::{Setting, ValueKind};
pub use document::Document;
pub use document::key;
pub use document::quoted;
pub use error::{ChangeError, ConfigError};
pub use exec::{Ask, Exec};
pub use explanation::model_title;
pub use fields::HostRule;
pub use fields::duration;
#[cfg(test)]
pub use grants::GUESTS_TOOLS;
pub use grants::OWNERS_TOOLS;
pub use guests::Guests;
pub use heartbeat::Heartbeat;
pub use hooks::{Hook, HookEvent};
pub use mcp::{McpServer, McpSignIn, McpTransport};
pub use media::Media;
pub use memory::Memory;
pub use mqtt::Mqtt;
pub use node::Node;
pub use overlay::Overlay;
pub use port::Identity;
pub use port::{Auth, OutgoingWebhook, Port};
pub use prices::Price;
pub use providers::{Api, PASTED_KEY, Provider, azure_base};
use reader::Table;
pub use revision::toml_of;
pub use revision::{Revision, Verb};
pub use secret::{Program, Secret};
pub use session::{Peer, QueueMode, Session, Visibility};
pub use skills::{SkillEntry, Skills};
pub use source::Source;
pub use subagents::Subagents;
pub use tools::{Grant, Privilege, ToolPattern, ToolRules, Tools, glob};
pub use update::Update;
pub use web::{Credential, Engine, Search, Web, WebAsk};

/// The folders of the state directory that commands may write.
const WORKSPACE: &str = "workspace";
const HOME: &str = "home";
const TMP: &str = "tmp";

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The file they came from.
    pub path: Option<PathBuf>,
    pub state_dir: PathBuf,
    pub timezone: TimeZone,
    /// Whether anyone has chosen it.
    pub knows_timezone: bool,
    /// Whose `agent`, `exec` and folders these are.
    pub agent_id: String,
    pub agent: Agent,
    pub agents: Agents,
    pub session: Session,
    pub subagents: Subagents,
    pub providers: BTreeMap<String, Provider>,
    /// A key for models that no provider has yet. It is sent nowhere until an owner says whose it is.
    pub unassigned_key: Option<Secret>,
    pub channels: Vec<Account>,
    pub guests: Guests,
    pub family: Guests,
    pub backup: Backup,
    pub budget: Budget,
    pub heartbeat: Heartbeat,
    pub exec: Exec,
    pub approvals: Approvals,
    pub tools: Tools,
    pub hooks: Vec<Hook>,
    pub update: Update,
    pub actions: Actions,
    pub media: Media,
    pub memory: Memory,
    pub skills: Skills,
    pub web: Web,
    pub mcp: BTreeMap<String, McpServer>,
    pub mqtt: Option<Mqtt>,
    pub browser: Option<Browser>,
    pub port: Option<Port>,
    pub webhooks: BTreeMap<String, OutgoingWebhook>,
    pub node: Option<Node>,
    pub warnings: Vec<String>,
    /// Why some changes made from the chat are not in force.
    pub overlay_problem: Option<String>,
    /// The settings file and every secret file. Commands must never see them.
    pub private_paths: Vec<PathBuf>,
    record: reader::Record,
}

impl Settings {
    fn read(root: &mut Table, default_state_dir: PathBuf) -> Self {
        // What commands can write comes first, since no secret or program may be there.
        let state_dir = root.get("state_dir").unwrap_or(default_state_dir);
        root.file.add_writable(&[WORKSPACE, HOME, TMP].map(|name| state_dir.join(name)));
        Agents::add_writable(root, &state_dir);
        let exec = root.section("exec", Exec::read);
        let mcp = root.section("mcp", mcp::read);
        let browser = root.section("browser", Browser::read);
        let mut providers = root.section("providers", providers::read);
        let unassigned_key = providers::unassigned_key(root, &mut providers);
        let agents = Agents::read(root, &providers);
        let agent = root.section("agent", |table| Agent::read(table, &providers));
        let (chosen_zone, hosts_zone) = (root.get("timezone"), zone::of_this_host());
        // A host says UTC until someone tells it otherwise.
        let is_utc = hosts_zone.iana_name().is_some_and(|name| name.ends_with("UTC"));
        let settings = Self {
            path: None,
            state_dir,
            knows_timezone: chosen_zone.is_some() || !is_utc || (root.file.variable)("TZ").is_some(),
            timezone: chosen_zone.unwrap_or(hosts_zone),
            memory: root.section("memory", |table| Memory::read(table, &providers)),
            media: root.section("media", |table| Media::read(table, &agent, &providers)),
            agent,
            agent_id: MAIN_AGENT.to_owned(),
            session: root.section("session", Session::read),
            heartbeat: root.section("heartbeat", |table| Heartbeat::read(table, &providers)),
            subagents: root.section("subagents", |table| Subagents::read(table, &providers)),
            unassigned_key,
            providers,
            channels: channels::read(root),
            guests: root.section("guests", |table| Guests::read(table, 60, 200_000)),
            family: root.section("family", |table| Guests::read(table, 300, 2_000_000)),
            backup: root.section("backup", Backup::read),
            budget: root.section("budget", Budget::read),
            exec,
            approvals: root.section("approvals", Approvals::read),
            tools: root.section("tools", |table| Tools::read(table, &agents)),
            port: root.section("gateway", |table| Port::read(table, &agents)),
            webhooks: root.section("webhooks", port::read_webhooks),
            agents,
            hooks: root.section("hooks", hooks::read),
            update: root.section("update", Update::read),
            actions: actions::read(root),
            skills: root.section("skills", Skills::read),
            web: root.section("web", Web::read),
            mcp,
            mqtt: root.section("mqtt", Mqtt::read),
            browser,
            node: root.section("node", Node::read),
            warnings: Vec::new(),
            overlay_problem: None,
            private_paths: Vec::new(),
            record: reader::Record::default(),
        };
        settings
            .idle_grants()
            .iter()
            .for_each(|idle| root.warn("tools", &format!("in {}, {}", idle.key(), idle.sentence())));
        settings
    }

    pub fn workspace_dir(&self) -> PathBuf {
        self.agent_dir(WORKSPACE)
    }

    /// The `HOME` of commands.
    pub fn home_dir(&self) -> PathBuf {
        self.agent_dir(HOME)
    }

    /// The `TMPDIR` of commands.
    pub fn tmp_dir(&self) -> PathBuf {
        self.state_dir.join(TMP)
    }

    pub fn socket_path(&self) -> PathBuf {
        self.state_dir.join("control.sock")
    }

    /// Whether a command could change what this absolute path leads to, by writing the file or any link on the way.
    pub fn model_can_write(&self, path: &Path) -> bool {
        paths::passes_through(path, &self.record.writable)
    }

    /// Whether this model is served by a subscription, and so only to its owner.
    pub fn is_plan(&self, model: &ModelRef) -> bool {
        self.providers.get(&model.provider).is_some_and(|provider| provider.is_plan)
    }

    /// Whether the settings have this model by default, and not by anybody's choice.
    pub fn is_default(&self, model: &ModelRef) -> bool {
        let serves_guests = || {
            self.agent.model.as_ref().is_some_and(|it| self.is_plan(it))
                && self.model_of_a_key().as_ref() == Some(model)
        };
        self.record.defaults.contains(model) || serves_guests()
    }

    /// The settings file and the changes made from the chat, as they are on the disk.
    pub fn texts(&self) -> impl Iterator<Item = String> {
        let paths = self.path.clone().into_iter().chain([self.state_dir.join(overlay::NAME)]);
        paths.filter_map(|path| std::fs::read_to_string(path).ok())
    }

    /// The programs that run outside the sandbox, and the files that their arguments name.
    pub fn programs(&self) -> impl Iterator<Item = &PathBuf> {
        self.record.programs.iter()
    }

    /// The dotted keys that were added, removed or changed. A secret counts by its value.
    pub fn changed_keys(&self, newer: &Self) -> Vec<String> {
        let (old, new) = (&self.record.digests, &newer.record.digests);
        let removed = old.keys().filter(|key| !new.contains_key(*key));
        new.keys().filter(|key| old.get(*key) != new.get(*key)).chain(removed).cloned().collect()
    }

    /// Settings from `text`, with nothing taken from the environment.
    #[cfg(test)]
    pub fn for_test(state_dir: &Path, text: &str) -> Self {
        let (path, secrets) = (&state_dir.join("peaclaw.toml"), &BTreeMap::new());
        reader::parse(reader::Input { text, path, variable: |_| None, secrets, state_dir, rehearsal: false }).unwrap()
    }
}

/// The settings in force. Call `get` at each use, so that a reload reaches everything.
#[derive(Clone)]
pub struct Live(Rc<InForce>);

struct InForce {
    settings: RefCell<Rc<Settings>>,
    /// Those of other agents, which follow these.
    views: RefCell<Vec<Live>>,
    replaced: tokio::sync::Notify,
}

impl Live {
    pub fn new(settings: Settings) -> Self {
        let (views, replaced) = Default::default();
        Self(Rc::new(InForce { settings: RefCell::new(Rc::new(settings)), views, replaced }))
    }

    pub fn of_agent(&self, id: &str) -> Self {
        let view = Self::new(self.get().of_agent(id));
        self.0.views.borrow_mut().push(view.clone());
        view
    }

    pub fn get(&self) -> Rc<Settings> {
        self.0.settings.borrow().clone()
    }

    pub fn set(&self, settings: Settings) {
        for view in self.0.views.borrow().iter() {
            view.set(settings.of_agent(&view.get().agent_id));
        }
        self.0.settings.replace(Rc::new(settings));
        self.0.replaced.notify_waiters();
    }

    /// Resolves at the next `set`.
    pub async fn replaced(&self) {
        self.0.replaced.notified().await;
    }
}
