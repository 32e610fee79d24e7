//! `memory_search` and `memory_get`.

use std::fmt::Write;

use super::target::notes_folder;
use super::{Call, Failure, Plan, Provenance, Tool, ToolRequest};
use crate::config::Privilege;
use crate::memory::{DEFAULT_HITS, Reach, Reader};
use crate::types::arguments::arguments;
use crate::types::{Caller, Place, Rights, SessionKey, SessionKind, text};

pub const TOOLS: &[Tool] = &[
    Tool::new::<Search>(
        "memory_search",
        "Search notes and past conversation. Use it before answering about earlier facts, people or plans.",
    )
    .for_guests(),
    Tool::new::<Get>("memory_get", "Read more around a memory_search hit.").for_guests(),
];

arguments! {
    struct Search { query: String, max_results | limit: Option<u64> } rare { min_score: Option<f64> }
}

arguments! {
    struct Get { path: String, from | offset: Option<u64>, lines | limit: Option<u64> }
}

const MAX_PAGE: usize = 16 * 1024;
/// Kept free for the line that says how to go on.
const FOOTER_BYTES: usize = 60;

impl ToolRequest for Search {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let query = self.query;
        if query.trim().is_empty() {
            return Err("`query` is empty. Give a question or some words.".into());
        }
        let limit = count(self.max_results).map_or(DEFAULT_HITS, |limit| limit as usize);
        let least = self.min_score.unwrap_or(0.0);
        Ok(Plan::look(async move {
            let meter = call.host.services()?.meter_for_tools();
            let findings = call.tools.memory.search(reader(call), query, limit, &*meter).await;
            let mut findings = findings.map_err(|error| format!("The search failed: {error}."))?;
            findings.hits.retain(|hit| hit.score >= least);
            let mut result: String = findings.warnings.iter().map(|warning| format!("[{warning}]\n")).collect();
            if findings.hits.is_empty() {
                result.push_str("Nothing found. Other words may find something.");
            }
            // Whole hits, best first, serve a small window better than a cut through the middle of the list.
            for (shown, hit) in findings.hits.iter().enumerate() {
                note_source(call, &hit.path);
                let hit = format!("{hit}\n\n");
                if shown > 0 && result.len() + hit.len() + FOOTER_BYTES > call.room {
                    write!(result, "[No room for {} weaker hits.]", findings.hits.len() - shown).ok();
                    break;
                }
                result.push_str(&hit);
            }
            Ok(result.trim_end().to_owned())
        }))
    }
}

impl ToolRequest for Get {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let path = self.path;
        let (from, lines) = (count(self.from).unwrap_or(1), count(self.lines).unwrap_or(u32::MAX));
        let room = call.room.saturating_sub(FOOTER_BYTES).clamp(1, MAX_PAGE);
        Ok(Plan::look(async move {
            note_source(call, path.trim_start_matches("./"));
            let page =
                call.tools.memory.read(reader(call), path.trim_start_matches("./").to_owned(), from, lines, room);
            page.await.map_err(|error| format!("Cannot read {}: {error}.", text::line(&path, 200)).into())
        }))
    }
}

/// A past conversation brings back the strangers' text that it held, if only in the model's answers.
fn note_source(call: &Call, path: &str) {
    let session = match path.split('/').next() {
        Some("conversation") => home(call).unwrap_or_else(|| call.caller.session.clone()),
        Some("topic" | "job") => call.caller.session.clone(),
        _ => return,
    };
    call.provenance().recall(&Provenance::of_session(&call.tools.store, &session));
}

/// Zero counts as not given.
fn count(given: Option<u64>) -> Option<u32> {
    given.filter(|count| *count > 0).map(|count| count.try_into().unwrap_or(u32::MAX))
}

fn reader(call: &Call) -> Reader {
    let reach = match call.caller.rights {
        Rights::Owner => Reach::Everything,
        Rights::Guest if call.policy.grants(Privilege::Workspace) => Reach::Workspace,
        Rights::Guest => Reach::Folder(notes_folder(&call.caller.session)),
    };
    Reader { session: call.caller.session.clone(), home: home(call), reach }
}

/// The private conversation of the owner whose topic or job this is. A named session is shared by all owners' jobs, a
/// terminal's job reports to them all, and a guest may have been an owner in that chat, so those have none.
fn home(call: &Call) -> Option<SessionKey> {
    let Caller { session, address, place, rights, .. } = &call.caller;
    if (*place, *rights) != (Place::Private, Rights::Owner) || address.channel.is_console() {
        return None;
    }
    let home = SessionKey::of(session.agent(), &call.tools.live.get().session.private_key(address, *rights));
    let is_topic = session.as_str().starts_with(home.and("thread:").as_str());
    (is_topic || session.kind() == SessionKind::Job).then_some(home)
}
