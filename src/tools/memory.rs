//! `memory_search` and `memory_get`, and the search that needs no call.

use std::fmt::Write;

use super::policy::Policy;
use super::target::notes_folder;
use super::{Call, FAMILY_NOTES, Failure, Plan, Provenance, Tool, ToolRequest, Tools};
use crate::config::Privilege;
use crate::memory::{CONVERSATIONS, DEFAULT_HITS, Hit, Past, Question, Reach, Reader};
use crate::types::arguments::arguments;
use crate::types::{Caller, ChannelId, Rights, Role, SessionKind, UnixMs, text};

pub const TOOLS: &[Tool] = &[
    Tool::new::<Search>(
        "memory_search",
        "Search notes and this person's chats, groups and jobs; dates narrow it. Use it before answering about \
         earlier facts, people or plans.",
    )
    .for_guests(),
    Tool::new::<Get>(
        "memory_get",
        "Read around a memory_search hit, or on through a chat. Path `conversation` lists them.",
    )
    .for_guests(),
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
            let reader = call.tools.reader(call.caller, call.host.conversations());
            let findings = call.tools.memory.search(reader.clone(), query, limit, &*meter).await;
            let mut findings = findings.map_err(|error| format!("The search failed: {error}."))?;
            findings.hits.retain(|hit| hit.score >= least);
            let mut result: String = findings.warnings.iter().map(|warning| format!("[{warning}]\n")).collect();
            if findings.hits.is_empty() {
                result.push_str("Nothing found. Other words may find something.");
                if reader.conversations.len() > 1 {
                    write!(result, " To read a chat or group, begin with memory_get and the path `{CONVERSATIONS}`.")
                        .ok();
                }
            }
            // Whole hits, best first, serve a small window better than a cut through the middle of the list.
            for (shown, hit) in findings.hits.iter().enumerate() {
                call.tools.note_source(&reader, &hit.path);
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
            let (reader, path) =
                (call.tools.reader(call.caller, call.host.conversations()), path.trim_start_matches("./"));
            call.tools.note_source(&reader, path);
            let page = call.tools.memory.read(reader, path.to_owned(), from, lines, room);
            page.await.map_err(|error| format!("Cannot read {}: {error}.", text::line(path, 200)).into())
        }))
    }
}

/// Zero counts as not given.
fn count(given: Option<u64>) -> Option<u32> {
    given.filter(|count| *count > 0).map(|count| count.try_into().unwrap_or(u32::MAX))
}

impl Tools {
    /// `conversations` are those that the caller was party to, besides the present one.
    pub fn reader(&self, caller: &Caller, mut conversations: Vec<Past>) -> Reader {
        let (settings, session) = (self.live.get(), caller.session.clone());
        let reach = match caller.rights {
            Rights::Owner => Reach::Everything,
            Rights::Guest if Policy::new(&settings.tools, caller).grants(Privilege::Workspace) => Reach::Workspace,
            Rights::Guest => Reach::Folder(notes_folder(&session)),
        };
        let own = Past { session: session.clone(), name: "in this chat".to_owned(), has_guests: false, member: None };
        conversations.insert(0, own);
        conversations.retain(|_| settings.memory.conversations);
        let shared = (self.household().role_of(caller) >= Role::Family).then_some(FAMILY_NOTES);
        Reader { session, conversations, reach, shared }
    }

    /// What `memory_search` would find for a person's `words`, if it is strong, from before the entry at which the
    /// model's window starts and within so many bytes. What is not new uses up room too, so asking twice adds nothing.
    pub async fn recall(
        &self,
        caller: &Caller,
        others: &dyn Fn() -> Vec<Past>,
        words: &str,
        (window_start, room): (u64, usize),
        is_new: &dyn Fn(&Hit) -> bool,
    ) -> Vec<Hit> {
        let settings = self.live.get();
        let question = Question::new(words, UnixMs::now(), &settings.timezone);
        let is_persons =
            !matches!(caller.address.channel, ChannelId::Api | ChannelId::Hook) && caller.session.depth() == 0;
        let is_allowed = || Policy::new(&settings.tools, caller).obstacle(TOOLS[0].name).is_none();
        if !settings.memory.recall || !is_persons || question.is_small_talk() || !is_allowed() {
            return Vec::new();
        }
        let mut reader = self.reader(caller, others());
        // What a job had to say is in the chat that it said it in.
        reader
            .conversations
            .retain(|past| !matches!(past.session.kind(), SessionKind::Job | SessionKind::SharedByJobs));
        // A request to act is not given a stranger's text, for which each of its steps would have to be approved.
        if !question.asks && !Provenance::of_session(&self.store, &caller.session).has_strangers_text() {
            reader.conversations.retain(|past| !self.may_hold_strangers_text(past));
        }
        let mut hits = self.memory.recall(reader.clone(), question, window_start, room).await;
        hits.retain(is_new);
        hits.iter().for_each(|hit| self.note_source(&reader, &hit.path));
        let shown: String = hits.iter().map(|hit| hit.snippet.as_str()).collect();
        if !shown.is_empty() && super::family::shows_doubtful_lines(self, &shown) {
            Provenance::of_session(&self.store, &caller.session).add_strangers_text();
        }
        hits
    }

    /// A past conversation brings back the strangers' text that it held, if only in the model's answers.
    fn note_source(&self, reader: &Reader, path: &str) {
        if reader.past_at(path).is_some_and(|past| self.may_hold_strangers_text(past)) {
            Provenance::of_session(&self.store, &reader.session).add_strangers_text();
        }
    }

    fn may_hold_strangers_text(&self, past: &Past) -> bool {
        past.has_guests || Provenance::of_session(&self.store, &past.session).ever_had_strangers_text()
    }
}
