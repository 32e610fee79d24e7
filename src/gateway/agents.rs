//! One `Agent` for each id, built on that agent's view of the settings when it is first needed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::agent::{self, Agent};
use crate::config::Live;
use crate::memory::Memory;
use crate::model::Models;
use crate::net;
use crate::sandbox::Sandbox;
use crate::store::Store;
use crate::tools::Tools;
use crate::types::{MAIN_AGENT, SessionKey};
use crate::workspace::Workspace;

pub struct Agents {
    settings: Live,
    client: net::Client,
    store: Store,
    nodes: Rc<crate::tools::nodes::Nodes>,
    /// The main agent's.
    pub sandbox: Rc<Sandbox>,
    built: RefCell<BTreeMap<String, Rc<Agent>>>,
}

impl Agents {
    pub fn new(
        settings: Live,
        client: net::Client,
        store: Store,
        nodes: Rc<crate::tools::nodes::Nodes>,
    ) -> Result<Self, String> {
        crate::skills::unpack(&settings.get());
        let sandbox = Rc::new(Sandbox::new(settings.clone()));
        let agents = Self { settings, client, store, nodes, sandbox, built: RefCell::default() };
        agents.get(MAIN_AGENT)?;
        Ok(agents)
    }

    /// The agent that a session belongs to.
    pub fn of(&self, session: &SessionKey) -> Result<Rc<Agent>, String> {
        self.get(session.agent())
    }

    /// Ends a session's background commands, even if its agent has left the settings. Says how many there were.
    pub fn stop_commands(&self, session: &SessionKey) -> usize {
        self.built.borrow().get(session.agent()).map_or(0, |agent| agent.tools.stop(session))
    }

    pub fn has_commands(&self, session: &SessionKey) -> bool {
        self.built.borrow().get(session.agent()).is_some_and(|agent| agent.tools.has_commands(session))
    }

    pub fn interrupt_commands(&self) {
        self.built.borrow().values().for_each(|agent| agent.tools.interrupt());
    }

    fn get(&self, id: &str) -> Result<Rc<Agent>, String> {
        if !self.settings.get().agents.has(id) {
            return Err(format!("That was for the agent \"{id}\", which is not in my settings. Please send it again."));
        }
        if let Some(agent) = self.built.borrow().get(id) {
            return Ok(agent.clone());
        }
        let agent = Rc::new(self.build(id)?);
        self.built.borrow_mut().insert(id.to_owned(), agent.clone());
        Ok(agent)
    }

    fn build(&self, id: &str) -> Result<Agent, String> {
        let (settings, sandbox) = if id == MAIN_AGENT {
            (self.settings.clone(), self.sandbox.clone())
        } else {
            let settings = self.settings.of_agent(id);
            (settings.clone(), Rc::new(self.sandbox.with_settings(settings)))
        };
        let folder = settings.get().workspace_dir();
        let workspace = Workspace::open(&folder)
            .map_err(|error| format!("cannot open the workspace {}: {error}", folder.display()))?;
        let workspace = Rc::new(workspace);
        if let Err(error) = agent::seed(&workspace) {
            tracing::warn!(%error, "could not write the workspace's starter files");
        }
        let memory = Memory::new(settings.clone(), workspace.clone(), self.store.clone(), self.client.clone());
        Ok(Agent {
            settings: settings.clone(),
            models: Models::new(settings.clone(), self.client.clone()),
            tools: Tools::new(
                settings,
                workspace.clone(),
                sandbox,
                memory,
                self.client.clone(),
                self.store.clone(),
                self.nodes.clone(),
            ),
            workspace,
        })
    }
}
