//! What terminal commands can ask of the gateway. This is an edge: an error is answered as its sentence.

use std::error::Error;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::approvals::Verdict;
use super::commands::{device, permissions, sign_in};
use super::db::Tx;
use super::message::Report;
use super::state::State;
use super::status::Status;
use super::watcher::{Event, Watcher};
use super::{history, terminal};
use crate::host::task;
use crate::maintenance::backup::Spool;
use crate::schedule;
use crate::types::transcript::Role;
use crate::types::{Address, ChannelId, Rights, SessionKey, redact};

/// A report is built in memory, so it has a bound.
const TRANSCRIPT_BYTES: usize = 1 << 20;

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
    Memory(MemoryRequest),
    Nodes,
    /// With the words that follow `/nodes`.
    ManageNodes(String),
    /// With the words that follow `/signin`.
    SignIn(String),
    SignOut(String),
    /// As `Cron`, for a paired app, which is not shown family members' own jobs.
    AppsCron(Value),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MemoryRequest {
    pub session: Option<String>,
    /// The question, and the most hits. Without one, everything is indexed.
    pub search: Option<(String, usize)>,
}

/// Answers through `watcher`, and drops it at the end.
pub fn serve(state: &Rc<State>, request: Request, as_json: bool, watcher: Watcher) {
    match &request {
        Request::Talk(text) => terminal::talk(state, &state.sessions.terminal_caller(), text, watcher),
        Request::TalkIn(session, text) => match terminal::caller_in(state, session) {
            Ok(caller) => terminal::talk(state, &caller, text, watcher),
            Err(why) => watcher.tell(Event::Failed(why.to_string())),
        },
        _ => {
            let state = state.clone();
            task::spawn(async move {
                watcher.tell(match report(&state, request, &watcher).await {
                    Ok(report) if as_json => Event::Answer(redact::scrub_known(&report.json.to_string())),
                    Ok(report) => Event::Answer(redact::scrub_known(&report.text)),
                    Err(why) => Event::Failed(why.to_string()),
                });
            });
        }
    }
}

async fn report(state: &State, request: Request, watcher: &Watcher) -> Result<Report, Box<dyn Error>> {
    let is_apps = matches!(request, Request::AppsCron(_));
    Ok(match request {
        Request::Talk(_) | Request::TalkIn(..) | Request::Status => {
            let status = Status::of(state);
            Report::new(status.text(Rights::Owner), status)
        }
        Request::Usage(days) => state.budget.report(days)?,
        Request::OwnSessions => Report::done(terminal::own_sessions(state)?),
        Request::FindSession(name) => Report::done(terminal::caller_in(state, &name)?.session.to_string()),
        Request::Sessions => history::list(state)?,
        Request::Transcript(key, last) => {
            history::newest_messages(state, &SessionKey::new(&key), last, TRANSCRIPT_BYTES, &|role| {
                !matches!(role, Role::Context | Role::Shown)
            })?
        }
        Request::Export(key, from) => history::export_page(state, &SessionKey::new(&key), from)?,
        Request::DeleteSession(key) => Report::done(history::delete(state, &SessionKey::new(&key))?),
        Request::Memory(request) => search_memory(state, request, watcher).await?,
        Request::SignIn(words) => Report::done(sign_in::sign_in(state, &Address::terminal(), &words).await?.text()),
        Request::SignOut(name) => Report::done(sign_in::sign_out(state, &name).await?.text()),
        Request::Nodes => state.nodes.list()?,
        Request::Pairings => state.access.list_people()?,
        Request::Approvals => state.approvals.list()?,
        Request::Doctor => device::diagnose(state).await.map(|found| Report::new(found.to_string(), found))?,
        Request::Snapshot(code) => {
            state.backups.snapshot(Spool::claim(&state.settings().state_dir, &code)).await?;
            Report::new("Copied.".to_owned(), true)
        }
        Request::Cron(mut arguments) | Request::AppsCron(mut arguments) => {
            let mut caller = state.sessions.terminal_caller();
            if is_apps {
                caller.address.channel = ChannelId::Api;
            }
            if let Some(Value::String(named)) = arguments.get_mut("jobId") {
                *named = state.scheduler.find(&caller, named)?.to_string();
            }
            let request = schedule::Request::parse(&arguments)?;
            let serve = |tx: &mut Tx| {
                let done = state.scheduler.serve(tx, &caller, request);
                for (job, _) in done.iter().flat_map(|done| &done.task) {
                    state.db.job_provenance(*job).typed_by_a_person(&arguments);
                }
                done
            };
            committed(state, serve)?.report
        }
        Request::AllowJob(id, code) => {
            let caller = state.sessions.terminal_caller();
            let id = state.scheduler.find(&caller, &id)?;
            Report::done(committed(state, |tx| state.scheduler.allow(tx, &caller, id, &code))?)
        }
        Request::Notify(_) if state.access.owners().is_empty() => {
            return Err("There is no owner to tell. Add one to allow_from, or claim the bot.".into());
        }
        Request::Notify(text) => {
            let mut tx = state.db.begin();
            state.outbox.tell_owners(&mut tx, text);
            tx.commit().map(|()| Report::done("Queued for the owners.".to_owned()))?
        }
        Request::ManageNodes(words) => {
            Report::done(committed(state, |tx| permissions::manage_nodes(state, tx, &words))?)
        }
        Request::ApprovePairing(code) => {
            Report::done(committed(state, |tx| super::people::pair(state, tx, &code, crate::types::Role::Guest))?)
        }
        Request::RevokePairing(who) => Report::done(committed(state, |tx| permissions::unpair(state, tx, &who))?),
        // As in a chat, an answer counts even while the store fails.
        Request::Approve(id, verdict) => {
            let mut tx = state.db.begin();
            let reply = permissions::decide(state, &mut tx, &id, verdict, "terminal")?;
            tx.commit_or_defer();
            Report::done(reply)
        }
        Request::AllowHost(target) => Report::done(committed(state, |tx| permissions::allow_host(state, tx, &target))?),
        Request::RevokePermit(target) => Report::done(committed(state, |tx| state.approvals.revoke(tx, &target))?),
    })
}

pub fn committed<T, E: Into<Box<dyn Error>>>(
    state: &State,
    write: impl FnOnce(&mut Tx) -> Result<T, E>,
) -> Result<T, Box<dyn Error>> {
    let mut tx = state.db.begin();
    let done = write(&mut tx).map_err(Into::into)?;
    tx.commit()?;
    Ok(done)
}

async fn search_memory(state: &State, request: MemoryRequest, watcher: &Watcher) -> Result<Report, Box<dyn Error>> {
    let mut caller = state.sessions.terminal_caller();
    caller.session = request.session.map_or(caller.session, |key| SessionKey::new(&key));
    let agent = state.agents.of(&caller.session)?;
    let reader = agent.tools.reader(&caller, super::party::other_conversations(state, &caller));
    let (question, limit) = request.search.clone().unwrap_or_default();
    let findings = loop {
        let meter = super::turn::BudgetMeter::of_terminal(state);
        let findings = agent.tools.memory.search(reader.clone(), question.clone(), limit, &meter).await;
        let findings = findings.map_err(|error| format!("the search failed: {error}"))?;
        findings.warnings.iter().for_each(|warning| watcher.tell(Event::Note(warning.clone())));
        if request.search.is_some() || !findings.unfinished || !watcher.is_there() {
            break findings;
        }
    };
    if request.search.is_some() {
        let lines = findings.hits.iter().map(|hit| format!("{hit}\n\n")).collect();
        return Ok(Report::list(lines, "Nothing found.", findings.hits));
    }
    let (passages, bytes, complete) = (findings.passages, findings.index_bytes, findings.warnings.is_empty());
    let text = format!(
        "{passages} {} indexed, in {} KB.",
        if passages == 1 { "passage is" } else { "passages are" },
        bytes.div_ceil(1000)
    );
    Ok(Report { text, json: json!({ "passages": passages, "bytes": bytes, "complete": complete }) })
}
