//! OpenClaw's apps at the port: whether one is let in, what it may ask for, and what it has missed.

use std::time::Instant;

use super::{Accepted, PortApi};
use crate::gateway::access::{App, CodeFor, Device, Scopes};
use crate::gateway::commands::{self, paired_devices};
use crate::gateway::db::RowId;
use crate::gateway::delivery;
use crate::gateway::message::plain_text;
use crate::gateway::outbox::Outgoing;
use crate::gateway::scheduler::Ending;
use crate::gateway::watcher::Watcher;
use crate::store::StoreError;
use crate::tools::nodes::{self, Line};
use crate::types::text::{first_word, has_word};
use crate::types::{Act, Address, Caller, ChannelId, Permit, SessionKey};

/// Those that change no more than a conversation. Any other needs `Scopes::ADMIN`.
const EVERYDAY_COMMANDS: &str = "help commands start status whoami tools usage new stop continue btw queue compact context think verbose reasoning remind skill";

pub enum Standing {
    Paired(Device),
    Waiting,
    Denied,
    Unknown,
}

/// A message from a client of the WebSocket.
pub struct Sending<'a> {
    /// By which it is known again when it comes back. It has no space.
    pub client: Option<&'a str>,
    pub run: &'a str,
    pub scopes: Scopes,
}

/// What was said to a client that was not there.
pub struct Missed {
    pub run: String,
    pub session: SessionKey,
    pub text: String,
    rows: Vec<(RowId, Outgoing)>,
}

/// Each conversation of each client is a topic of the API's chat, so what it misses waits in the outbox.
pub(super) fn address(client: Option<&str>, session: &SessionKey) -> Address {
    Address { thread: client.map(|client| format!("{client} {session}")), ..Address::new(ChannelId::Api, "local") }
}

fn session_at(to: &Address, client: &str) -> Option<SessionKey> {
    let (whose, session) = to.thread.as_ref().filter(|_| to.channel == ChannelId::Api)?.split_once(' ')?;
    (whose == client).then(|| SessionKey::new(session))
}

impl PortApi {
    /// An app asks again and again with the same `code`, which only the first time uses up.
    pub fn standing(&self, app: &App, code: Option<&str>) -> Result<Standing, StoreError> {
        let (access, now) = (&self.state.access, Instant::now());
        if let Some(person) = code.and_then(|code| access.redeem(code, CodeFor::App, now)) {
            self.ask_to_pair(app, person);
        }
        let may_come = |device: &Device| app.is_node || device.scopes != Some(Scopes::NONE);
        let applicant = access.applicants(now).into_iter().find(|it| it.app.id == app.id);
        Ok(match (access.paired_app(&app.id, app.is_node)?.filter(may_come), applicant) {
            (Some(device), applicant) if code.is_none() || applicant.is_none() => Standing::Paired(device),
            (_, Some(applicant)) if applicant.is_denied => Standing::Denied,
            (_, Some(_)) => Standing::Waiting,
            (_, None) => Standing::Unknown,
        })
    }

    pub fn ask_to_pair(&self, app: &App, invited_by: Address) {
        self.state.access.add_applicant(app, invited_by, Instant::now());
        self.state.db.commit_or_defer(|tx| self.state.outbox.tell_owners(tx, paired_devices::question(app)));
    }

    /// Whether it must come in anew. A store that fails has revoked nothing.
    pub fn has_changed(&self, device: &Device, as_node: bool) -> bool {
        let now = self.state.access.paired_app(&device.id, as_node);
        now.is_ok_and(|now| now.is_none_or(|now| now.scopes != device.scopes))
    }

    /// The calls for an app that has come as a node.
    pub fn line_to(&self, device: &Device, commands: &[String]) -> Line {
        self.state.agents.nodes().connect(&device.name, nodes::usable_commands(commands))
    }

    /// Whether it is a family member's own, which an owner's app must not show.
    pub fn is_private(&self, session: &SessionKey) -> bool {
        let owner = Caller { session: session.clone(), ..self.state.sessions.terminal_caller() };
        self.state.agents.of(session).is_ok_and(|agent| agent.tools.is_private_from(&owner, session))
    }

    /// What it takes to answer the question `id`. A yes to some would give all the rest.
    pub fn scope_to_answer(&self, id: &str) -> Scopes {
        let asked = self.state.approvals.questions().into_iter().find(|asked| asked.id.eq_ignore_ascii_case(id));
        match asked.map(|asked| asked.permit) {
            None | Some(Permit::Settings { .. } | Permit::Elevated(_) | Permit::Action(_)) => Scopes::ADMIN,
            Some(Permit::Call { tool, .. }) if tool == "people" => Scopes::ADMIN,
            Some(_) => Scopes::APPROVALS,
        }
    }

    pub(super) fn scope_to_say(&self, caller: &Caller, text: &str) -> Scopes {
        match commands::meant(&self.state, caller, text) {
            Some(("approve", arguments)) => self.scope_to_answer(first_word(arguments).0),
            Some((name, _)) if !has_word(EVERYDAY_COMMANDS, name) => Scopes::ADMIN,
            _ => Scopes::WRITE,
        }
    }

    /// Takes over the client's runs that have not ended, from a connection or a process that has.
    pub fn resume(&self, client: &str) -> Vec<(String, SessionKey, Accepted)> {
        let mut runs = Vec::new();
        for (id, row) in self.state.inbox.rows(&|row| session_at(&row.caller.address, client).is_some()) {
            let Some(run) = row.input.extras().and_then(|extras| extras.message.clone()) else { continue };
            let (watcher, events) = Watcher::new();
            runs.push((run, row.caller.session, Accepted { events, spent: watcher.spent.clone() }));
            self.state.inbox.watch(id, watcher);
        }
        runs
    }

    /// For an ending that the client has not confirmed.
    pub fn keep_for(&self, client: &str, session: &SessionKey, run: &str, text: &str) {
        let act = Act::Say { reply_to: Some(run.to_owned()), silent: false };
        let row = Outgoing::new(&address(Some(client), session), act, text.into());
        self.state.db.commit_or_defer(|tx| {
            self.state.outbox.post(tx, row);
        });
    }

    /// One for each run. What answers no message, such as a sub-agent's report, is a run of its own.
    pub fn missed_by(&self, client: &str) -> Vec<Missed> {
        let mut all = Vec::<Missed>::new();
        for (id, row) in self.state.outbox.rows(&|_, row| session_at(&row.to, client).is_some()) {
            let Some(session) = session_at(&row.to, client) else { continue };
            let run = if let Act::Say { reply_to, .. } = &row.act { reply_to.clone() } else { None };
            let (text, is_file) = (plain_text(&row.message), matches!(row.act, Act::File { .. }));
            match all.last_mut().filter(|last| last.session == session && (is_file || run.as_ref() == Some(&last.run)))
            {
                Some(last) => {
                    last.text.extend(["\n\n", &text]);
                    last.rows.push((id, row));
                }
                None => {
                    let run = run.unwrap_or_else(|| format!("news-{}", id.0));
                    all.push(Missed { run, session, text, rows: vec![(id, row)] });
                }
            }
        }
        all
    }

    pub fn mark_received(&self, missed: &Missed) {
        let state = &self.state;
        for (id, row) in missed.rows.iter().filter(|(id, row)| state.outbox.has_row(&row.to, *id)) {
            state.db.defer(|tx| delivery::close(state, tx, *id, row, Ending::Delivered));
        }
    }
}
