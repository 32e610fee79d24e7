//! What terminal commands can ask of the gateway.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Gateway;
use super::approvals::Verdict;
use super::change::Change;
use super::terminal::{Event, Watcher};
use crate::host::task;
use crate::types::{Rights, SessionKey, redact};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Talk(String),
    /// In this session.
    TalkIn(String, String),
    /// The keys of the sessions that the terminal may talk in, a line each.
    OwnSessions,
    /// The key of one of those, or of a new one by this name.
    FindSession(String),
    Status,
    /// Says something to every owner.
    Notify(String),
    /// Over this many days.
    Usage(Option<u32>),
    Sessions,
    Transcript(String, usize),
    /// One page of a transcript, from this entry on.
    Export(String, u64),
    DeleteSession(String),
    Pairings,
    ApprovePairing(String),
    RevokePairing(String),
    Approvals,
    Approve(String, Verdict),
    AllowHost(String),
    RevokePermit(String),
    Doctor,
    /// Copies the store into the spool with this code.
    Snapshot(String),
    /// With the arguments of the `cron` tool.
    Cron(Value),
    /// A job, and the code of what it asks for.
    AllowJob(String, String),
    Memory(super::MemoryRequest),
    Nodes,
    /// With the words that follow `/nodes`.
    ManageNodes(String),
}

/// The same facts for a person and for a program.
pub struct Report {
    pub text: String,
    pub json: Value,
}

impl Report {
    pub fn list(lines: String, if_empty: &str, json: Value) -> Self {
        Self { text: if lines.is_empty() { if_empty } else { lines.trim_end() }.to_owned(), json }
    }
}

impl Gateway {
    /// Answers through `watcher`, and drops it at the end.
    pub fn control(self: &Rc<Self>, request: Request, as_json: bool, watcher: Watcher) {
        match &request {
            Request::Talk(text) => return self.talk(self.terminal_caller(), text, watcher),
            Request::TalkIn(session, text) => {
                return match self.terminal_in(session) {
                    Ok(caller) => self.talk(caller, text, watcher),
                    Err(why) => watcher.tell(Event::Failed(why)),
                };
            }
            _ => {}
        }
        let gateway = self.clone();
        task::spawn(async move {
            watcher.tell(match gateway.report(request, &watcher).await {
                Ok(report) if as_json => Event::Answer(redact::scrub_known(&report.json.to_string())),
                Ok(report) => Event::Answer(redact::scrub_known(&report.text)),
                Err(why) => Event::Failed(why),
            });
        });
    }

    async fn report(self: &Rc<Self>, request: Request, watcher: &Watcher) -> Result<Report, String> {
        let mut change = Change::default();
        let done = match request {
            Request::Talk(_) | Request::TalkIn(..) | Request::Status => {
                let status = self.status();
                return Ok(Report { text: status.text(Rights::Owner), json: json!(status) });
            }
            Request::Usage(days) => return self.report_usage(days),
            Request::OwnSessions => self.own_sessions()?,
            Request::FindSession(name) => self.terminal_in(&name)?.session.to_string(),
            Request::Sessions => return self.list_sessions(),
            Request::Transcript(key, last) => return self.show_session(&SessionKey::new(&key), last),
            Request::Memory(request) => return self.memory_report(request, watcher).await,
            Request::Export(key, from) => return self.export_page(&SessionKey::new(&key), from),
            Request::DeleteSession(key) => self.delete_session(&SessionKey::new(&key))?,
            Request::Cron(arguments) => return self.schedule_for_terminal(&arguments),
            Request::AllowJob(id, code) => self.allow_job(&self.terminal_caller(), &id, &code, &mut change)?,
            Request::Doctor => {
                return self.diagnose().await.map(|found| Report { text: found.to_string(), json: json!(found) });
            }
            Request::Snapshot(code) => return self.snapshot_for_terminal(&code).await,
            Request::Nodes => return self.list_nodes(),
            Request::ManageNodes(words) => self.manage_nodes(&words, &mut change)?,
            Request::Pairings => return self.list_pairings(),
            Request::Approvals => return self.list_approvals(),
            Request::Notify(text) => match self.tell_owners(&text, &mut change) {
                0 => return Err("There is no owner to tell. Add one to allow_from, or claim the bot.".to_owned()),
                _ => "Queued for the owners.".to_owned(),
            },
            Request::ApprovePairing(code) => self.approve_pairing(&code, &mut change)?,
            Request::RevokePairing(who) => self.revoke_pairing(&who, &mut change)?,
            Request::Approve(id, verdict) => self.approve(&id, verdict, "terminal", &mut change)?,
            Request::AllowHost(target) => self.allow_host(&target, &mut change)?,
            Request::RevokePermit(target) => self.revoke_permit(&target, &mut change)?,
        };
        self.commit(change)?;
        Ok(Report { json: json!({ "done": done }), text: done })
    }
}
