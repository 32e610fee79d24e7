//! What the session tools may see and do. A session never reaches another agent's.

use std::fmt::Write;
use std::rc::Rc;

use super::Gateway;
use super::change::Change;
use super::commands::Reply;
use crate::agent::Choice;
use crate::config::Visibility;
use crate::store::transcript;
use crate::tools::sessions::Request;
use crate::types::{Caller, Place, Rights, SessionKey, UnixMs, text};

const HISTORY_BYTES: usize = 32 << 10;

impl Gateway {
    pub(super) fn serve_session_tool(self: &Rc<Self>, caller: &Caller, request: Request) -> Reply {
        match request {
            Request::Spawn(spawn) => self.spawn_child(caller, spawn),
            Request::Running => Ok(self.subagents.list(&caller.session)),
            Request::Kill { target } => {
                let mut change = Change::default();
                let reply = self.kill_child(&caller.session, target, &mut change);
                self.commit_or_owe(change);
                reply
            }
            Request::Send { target, message } | Request::Steer { target, message } => {
                match self.find(caller, target)? {
                    child if child.is_child_of(&caller.session) => self.tell_child(caller, &child, message),
                    other if matches!(request, Request::Send { .. }) => self.tell_chat(caller, &other, message),
                    other => Err(format!("{other} is not your sub-agent.")),
                }
            }
            Request::List { limit } => self.list_visible(caller, limit),
            Request::History { target, limit, with_tools } => {
                Ok(self.newest_messages(&self.find(caller, target)?, limit, HISTORY_BYTES, with_tools)?.text)
            }
            Request::Status => self.session_status(caller),
        }
    }

    fn sees(&self, caller: &Caller, other: &SessionKey) -> bool {
        let sees_all = self.settings().session.visibility == Visibility::Agent
            && caller.rights == Rights::Owner
            && caller.session.depth() == 0;
        *other == caller.session
            || other.descends_from(&caller.session)
            || (sees_all && other.agent() == caller.session.agent())
    }

    /// One that is hidden is answered like one that does not exist.
    fn find(&self, caller: &Caller, target: &str) -> Result<SessionKey, String> {
        if let Some(child) = self.subagents.find(&caller.session, target) {
            return Ok(child);
        }
        let key = match target.trim() {
            full if full.starts_with("agent:") => SessionKey::new(full),
            rest => SessionKey::of(caller.session.agent(), rest),
        };
        if self.sees(caller, &key) && transcript::last(&self.store, &key)?.is_some() {
            return Ok(key);
        }
        Err(format!("There is no session {} that you can see. sessions_list shows them.", text::line(target, 200)))
    }

    /// The turn runs with the rights of the chat that it is in, and is answered there.
    fn tell_chat(self: &Rc<Self>, caller: &Caller, session: &SessionKey, message: &str) -> Reply {
        let origin = self.origin(session)?.filter(|_| *session != caller.session);
        let mut to = origin.ok_or("Only another chat or a sub-agent of your own takes messages.")?;
        // It must not borrow what is granted to whoever happened to speak there first.
        if to.place == Place::Group {
            to.sender = caller.sender.clone();
        }
        self.pass_on(&to, format!("A message from the session {}:\n{message}", caller.session), Change::default())?;
        Ok("Sent. Any answer goes to that chat, where sessions_history can read it.".to_owned())
    }

    fn list_visible(&self, caller: &Caller, limit: usize) -> Reply {
        let mut found = std::collections::BTreeSet::new();
        for key in transcript::sessions(&self.store)?.into_iter().filter(|key| self.sees(caller, key)) {
            found.extend(transcript::last(&self.store, &key)?.map(|(_, last)| (last.at, key)));
        }
        let mut list = String::new();
        for (at, key) in found.iter().rev().take(limit) {
            let _ = writeln!(list, "{key}, last used {}", at.display(&self.settings().timezone));
        }
        Ok(list + &self.subagents.list(&caller.session))
    }

    fn session_status(&self, caller: &Caller) -> Reply {
        let session = &caller.session;
        let model = self.agents.of(session)?.model_for(&Choice::load(&self.store, session)?, caller);
        Ok(format!(
            "Time: {}\nSession: {session}\nModel: {}\nQueue mode: {}\n{}",
            UnixMs::now().display(&self.settings().timezone),
            model.map(|model| model.to_string()).unwrap_or_default(),
            self.queue_mode(session),
            self.subagents.list(session)
        ))
    }
}
