//! `[agents.ID]`: the agents besides `main`, and the chats that each answers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::reader::Table;
use super::{Agent, Exec, HOME, Peer, Provider, Settings, WORKSPACE};
use crate::types::{Address, MAIN_AGENT};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Agents {
    others: BTreeMap<String, (Agent, Exec)>,
    bindings: BTreeMap<Peer, String>,
}

impl Agents {
    /// Notes what their commands can write, which must be known before any secret is read.
    pub(super) fn add_writable(root: &mut Table, state_dir: &Path) {
        let mut agents = root.child("agents");
        for id in agents.names() {
            root.file.add_writable(&[WORKSPACE, HOME].map(|name| folder(state_dir, name, id)));
            root.file.add_writable(&agents.child(id).child("exec").list("writable"));
        }
    }

    /// A key that an agent leaves out is taken from `[agent]` or `[exec]`.
    pub(super) fn read(root: &mut Table, providers: &BTreeMap<String, Provider>) -> Self {
        let (usual_agent, usual_exec) = (root.child("agent"), root.child("exec"));
        let mut agents = Self::default();
        root.section("agents", |all| {
            for id in all.names() {
                if !is_name(id) {
                    all.reject(id, "an agent's id has up to 64 small letters, digits, - and _");
                }
                all.section(id, |table| {
                    for peer in table.list("bind") {
                        if agents.bindings.insert(peer, id.to_owned()).is_some() {
                            table.reject("bind", "one of these is bound to an agent already");
                        }
                    }
                    if id != MAIN_AGENT {
                        let exec = table.section("exec", |exec| Exec::read(exec.or(&usual_exec)));
                        agents.others.insert(id.to_owned(), (Agent::read(table.or(&usual_agent), providers), exec));
                    }
                });
            }
        });
        agents
    }

    /// All but `main`.
    pub fn others(&self) -> impl Iterator<Item = &str> {
        self.others.keys().map(String::as_str)
    }

    pub fn has(&self, id: &str) -> bool {
        id == MAIN_AGENT || self.others.contains_key(id)
    }

    /// The agent that answers at `address`, in OpenClaw's order: by the topic, the chat, the channel, or else `main`.
    pub fn bound_to(&self, Address { channel, chat, thread }: &Address) -> &str {
        let tiers = [(Some(chat), thread.as_ref()), (Some(chat), None), (None, None)];
        let mut peers = tiers.into_iter().map(|(chat, thread)| Peer {
            channel: *channel,
            chat: chat.map(|chat| chat.to_lowercase()),
            thread: thread.cloned(),
        });
        peers.find_map(|peer| self.bindings.get(&peer)).map_or(MAIN_AGENT, String::as_str)
    }
}

impl Settings {
    /// These settings as one agent sees them.
    pub fn of_agent(&self, id: &str) -> Self {
        let mut view = Self { agent_id: id.to_owned(), ..self.clone() };
        if let Some(own) = self.agents.others.get(id) {
            (view.agent, view.exec) = own.clone();
            // One alias of its own takes no other away.
            let is_new = |(name, _): &&(String, _)| own.0.aliases.iter().all(|(other, _)| other != name);
            view.agent.aliases.extend(self.agent.aliases.iter().filter(is_new).cloned());
        }
        view
    }

    /// A folder of this agent's own in the state directory.
    pub fn agent_dir(&self, name: &str) -> PathBuf {
        folder(&self.state_dir, name, &self.agent_id)
    }

    /// The workspaces and homes of every other agent.
    pub(super) fn others_folders(&self) -> Vec<PathBuf> {
        let others = self.agents.others().chain([MAIN_AGENT]).filter(|id| *id != self.agent_id);
        others.flat_map(|id| [WORKSPACE, HOME].map(|name| folder(&self.state_dir, name, id))).collect()
    }
}

/// The dotted key whose value an agent's key has if it is left out.
pub(super) fn inherited_key(key: &str) -> Option<String> {
    let (_, rest) = key.strip_prefix("agents.")?.split_once('.').filter(|(_, rest)| *rest != "bind")?;
    Some(if rest.starts_with("exec.") { rest.to_owned() } else { format!("agent.{rest}") })
}

fn folder(state_dir: &Path, name: &str, agent: &str) -> PathBuf {
    if agent == MAIN_AGENT { state_dir.join(name) } else { state_dir.join(format!("{name}-{agent}")) }
}

/// Whether it is safe in a session's key and in a folder's name.
pub(super) fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
}
