//! Every owner of state, for the code above them. Each owner holds only those before it.

use std::cell::RefCell;
use std::rc::Rc;

use tokio::sync::Notify;

use super::access::Access;
use super::agents::Agents;
use super::approvals::Approvals;
use super::backups::Backups;
use super::budget::Budget;
use super::channels::Channels;
use super::chores::Chores;
use super::db::Db;
use super::health::Health;
use super::inbox::Inbox;
use super::mode::Mode;
use super::nodes::Nodes;
use super::outbox::Outbox;
use super::recent::Recent;
use super::retention::Retention;
use super::scheduler::Scheduler;
use super::sessions::Sessions;
use super::settings::SettingsEditor;
use super::subagents::Subagents;
use crate::config::{Live, Settings};
use crate::net;
use crate::types::{SessionKey, SessionKind};

pub struct State {
    pub mode: Mode,
    pub live: Live,
    pub client: net::Client,
    /// The chat commands, which lie above those who tell the model of them.
    pub commands: crate::channel::Menu,
    pub db: Rc<Db>,
    pub agents: Rc<Agents>,
    pub sessions: Rc<Sessions>,
    pub access: Rc<Access>,
    pub budget: Rc<Budget>,
    pub channels: Rc<Channels>,
    pub recent: Rc<RefCell<Recent>>,
    pub outbox: Rc<Outbox>,
    pub approvals: Rc<Approvals>,
    pub inbox: Rc<Inbox>,
    pub chores: Rc<Chores>,
    pub scheduler: Rc<Scheduler>,
    pub subagents: Rc<Subagents>,
    pub health: Rc<Health>,
    pub editor: Rc<SettingsEditor>,
    pub nodes: Rc<Nodes>,
    pub backups: Rc<Backups>,
    pub retention: Rc<Retention>,
    /// Rung when an owner asks for a restart.
    pub restart: Rc<Notify>,
}

impl State {
    pub fn settings(&self) -> Rc<Settings> {
        self.live.get()
    }

    /// Whose conversation it is: a person's name, a group's title, or else plain words.
    pub fn name_of_session(&self, session: &SessionKey) -> String {
        match (session.kind(), self.sessions.origin(session)) {
            (SessionKind::Job | SessionKind::SharedByJobs, _) => "a scheduled job".to_owned(),
            (SessionKind::Subagent { .. }, _) => "a sub-agent".to_owned(),
            (_, Ok(Some(last))) => self.access.name_of_chat(&last.address),
            (SessionKind::Group, _) => "a group".to_owned(),
            _ => "a conversation".to_owned(),
        }
    }
}
