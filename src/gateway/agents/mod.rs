//! One `Agent` for each id, built on that agent's view of the settings when it is first needed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use tokio::sync::{mpsc, oneshot};

use super::db::Db;
use crate::agent::{self, Agent};
use crate::config::Live;
use crate::memory::Memory;
use crate::model::Models;
use crate::net;
use crate::sandbox::Sandbox;
use crate::tools::Tools;
use crate::tools::hooks::{self, Hooks};
use crate::tools::nodes::Nodes;
use crate::types::{MAIN_AGENT, SessionKey};
use crate::undo::{self, Notice, Undo};
use crate::workspace::Workspace;

#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error("That was for the agent \"{0}\", which is not in my settings. Please send it again.")]
    Unknown(String),
    #[error("cannot open the workspace {}: {error}", folder.display())]
    Workspace { folder: PathBuf, error: std::io::Error },
}

pub struct Agents {
    settings: Live,
    client: net::Client,
    db: Rc<Db>,
    nodes: Rc<Nodes>,
    hooks: Hooks,
    sandbox: Rc<Sandbox>,
    built: RefCell<BTreeMap<String, Rc<Agent>>>,
    undo_notices: (undo::Notices, RefCell<Option<UndoNotices>>),
}

type UndoNotices = mpsc::UnboundedReceiver<(Notice, oneshot::Sender<()>)>;

impl Agents {
    pub fn new(settings: &Live, client: &net::Client, db: &Rc<Db>) -> Result<Rc<Self>, AgentError> {
        crate::skills::unpack(&settings.get());
        let (notices, noticed) = mpsc::unbounded_channel();
        let agents = Self {
            settings: settings.clone(),
            client: client.clone(),
            db: db.clone(),
            nodes: Rc::new(Nodes::new(db.handle_for_tools())),
            hooks: Hooks::new(settings.clone()),
            sandbox: Rc::new(Sandbox::new(settings.clone())),
            built: RefCell::default(),
            undo_notices: (notices, RefCell::new(Some(noticed))),
        };
        agents.get(MAIN_AGENT)?;
        Ok(Rc::new(agents))
    }

    /// The agent that a session belongs to.
    pub fn of(&self, session: &SessionKey) -> Result<Rc<Agent>, AgentError> {
        self.get(session.agent())
    }

    /// The main agent's.
    pub fn sandbox(&self) -> &Rc<Sandbox> {
        &self.sandbox
    }

    /// The connections to other machines, which all agents share.
    pub fn nodes(&self) -> &Rc<Nodes> {
        &self.nodes
    }

    pub fn run_hooks(&self, event: hooks::Event) {
        self.hooks.notify(event);
    }

    pub fn interrupt_commands(&self) {
        self.built.borrow().values().for_each(|agent| agent.tools.interrupt());
    }

    /// Of those that have any copies.
    pub fn undo_of_each(&self) -> Vec<Rc<Undo>> {
        let settings = self.settings.get();
        let ids = [MAIN_AGENT].into_iter().chain(settings.agents.others());
        let agents = ids.filter(|id| Undo::has_copies(&settings.of_agent(id))).filter_map(|id| self.get(id).ok());
        agents.map(|agent| agent.tools.undo.clone()).collect()
    }

    /// Finds what was changed by the calls that the last run did not see the end of.
    pub fn recover_changes(&self) {
        for agent in undo::interrupted_agents(&self.db.handle_for_tools()).iter().filter_map(|id| self.get(id).ok()) {
            agent.tools.undo.recover();
        }
    }

    /// For the one loop that passes them on.
    pub fn take_undo_notices(&self) -> Option<UndoNotices> {
        self.undo_notices.1.take()
    }

    fn get(&self, id: &str) -> Result<Rc<Agent>, AgentError> {
        if !self.settings.get().agents.has(id) {
            return Err(AgentError::Unknown(id.to_owned()));
        }
        if let Some(agent) = self.built.borrow().get(id) {
            return Ok(agent.clone());
        }
        let agent = Rc::new(self.build(id)?);
        agent.tools.undo.report_to(self.undo_notices.0.clone());
        self.built.borrow_mut().insert(id.to_owned(), agent.clone());
        Ok(agent)
    }

    fn build(&self, id: &str) -> Result<Agent, AgentError> {
        let (settings, sandbox) = if id == MAIN_AGENT {
            (self.settings.clone(), self.sandbox.clone())
        } else {
            let settings = self.settings.of_agent(id);
            (settings.clone(), Rc::new(self.sandbox.with_settings(settings)))
        };
        let folder = settings.get().workspace_dir();
        let workspace = Rc::new(Workspace::open(&folder).map_err(|error| AgentError::Workspace { folder, error })?);
        if let Err(error) = agent::seed(&workspace) {
            tracing::warn!(%error, "could not write the workspace's starter files");
        }
        let (store, client) = (self.db.handle_for_tools(), self.client.clone());
        let memory = Memory::new(settings.clone(), workspace.clone(), store.clone(), client.clone());
        Ok(Agent {
            settings: settings.clone(),
            models: Models::new(settings.clone(), client.clone()),
            tools: Tools::new(settings, workspace.clone(), sandbox, memory, client, store, self.nodes.clone()),
            workspace,
        })
    }
}
