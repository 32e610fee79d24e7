//! The gateway's state in the shapes that OpenClaw's clients read.

use std::time::Duration;

use serde_json::{Value, json};

use crate::agent::{Choice, Conversation};
use crate::gateway::reply::Reply;
use crate::gateway::{Gateway, approvals, context, terminal};
use crate::store::Order;
use crate::store::transcript::{self, Entry};
use crate::types::job::JobId;
use crate::types::{Message, ModelRef, SessionKey, text};

/// A poll ends within a minute, so this is three in a row.
const LATELY: Duration = Duration::from_secs(180);
const MESSAGE_BYTES: usize = 24_000;
const HISTORY_BYTES: usize = 512 << 10;

/// Enough of a job to tell what has happened to it since.
#[derive(PartialEq)]
pub struct JobMark {
    pub id: JobId,
    /// A fingerprint of what its owner can change.
    pub terms: u64,
    /// The number and status of its last run.
    pub run: Option<(u32, &'static str)>,
}

impl Gateway {
    /// In the order of their ids.
    pub fn job_marks(&self) -> Option<Vec<JobMark>> {
        let mut marks = Vec::new();
        let read = self.each_job(&mut |job| {
            let terms = format!("{} {} {} {}", job.name, job.enabled, job.schedule.describe(), job.payload.words());
            let run = job.state.runs.last().map(|run| (run.number, run.status.name()));
            marks.push(JobMark { id: job.id, terms: text::fingerprint(&terms), run });
        });
        read.ok().map(|()| marks)
    }

    /// The channels that have not heard from their service lately, and the store if it cannot be written.
    pub fn failing(&self) -> Vec<String> {
        let (settings, links) = (self.settings(), self.links.borrow());
        let is_well = |channel| {
            let link = links.get(&channel).filter(|link| link.problem.borrow().is_none());
            link.and_then(|link| link.heard.get()).is_some_and(|at| at.elapsed() < LATELY)
        };
        let deaf = settings.channels.iter().filter(|it| !is_well(it.channel)).map(|it| it.channel.to_string());
        deaf.chain(self.store.problem().map(|_| "store".to_owned())).collect()
    }

    pub fn uptime_ms(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    pub fn known_models(&self) -> Vec<ModelRef> {
        context::known(&self.settings())
    }

    pub fn has_transcript(&self, session: &SessionKey) -> bool {
        matches!(transcript::last(&self.store, session), Ok(Some(_)))
    }

    pub fn session_row(&self, session: &SessionKey) -> Result<Value, String> {
        let agent = self.agents.of(session)?;
        let choice = Choice::load(&self.store, session)?;
        let model = agent.model_for(&choice, &self.terminal_caller());
        Ok(json!({
            "key": session,
            "sessionId": session,
            "kind": if session.as_str().contains(":group:") { "group" } else { "direct" },
            "updatedAt": transcript::last(&self.store, session)?.map(|(_, entry)| entry.at),
            "thinkingLevel": choice.think.to_string(),
            "modelProvider": model.as_ref().map(|model| &model.provider),
            "model": model.as_ref().map(|model| &model.name),
            "contextTokens": model.as_ref().map(|model| agent.models.window(model)),
            "hasActiveRun": self.is_busy(session),
        }))
    }

    /// Newest first.
    pub fn session_rows(&self, wanted: &dyn Fn(&SessionKey) -> bool, limit: usize) -> Result<Vec<Value>, String> {
        let mut sessions = std::collections::BinaryHeap::new();
        for session in transcript::sessions(&self.store)?.into_iter().filter(wanted) {
            sessions.extend(transcript::last(&self.store, &session)?.map(|(_, entry)| (entry.at, session)));
        }
        let newest = std::iter::from_fn(|| sessions.pop());
        Ok(newest.filter_map(|(_, session)| self.session_row(&session).ok()).take(limit).collect())
    }

    /// What was said since the last reset or compaction, oldest first.
    pub fn history(&self, session: &SessionKey, limit: usize) -> Result<Vec<Value>, String> {
        let (start, mut messages, mut bytes) = (Conversation::window_start(&self.store, session)?, Vec::new(), 0);
        transcript::read(&self.store, session, start, Order::NewestFirst, &mut |_, Entry { at, message }| {
            let (role, words) = match message {
                Message::User(said) => ("user", without_times(&said)),
                Message::Assistant(reply) => ("assistant", Reply::parse(&reply.text()).for_terminal()),
                _ => return true,
            };
            if !words.is_empty() && words != "NO_REPLY" {
                let words = text::clip(&words, MESSAGE_BYTES);
                bytes += words.len();
                messages.push(json!({ "role": role, "content": [{ "type": "text", "text": words }], "timestamp": at }));
            }
            messages.len() < limit && bytes < HISTORY_BYTES
        })?;
        messages.reverse();
        Ok(messages)
    }

    pub fn questions(&self) -> Vec<Value> {
        let shape = |asked: &approvals::Asked| {
            let request = json!({
                "command": approvals::visible(&approvals::subject(&asked.permit)),
                "agentId": asked.caller.session.agent(),
                "sessionKey": asked.caller.session,
                "prompt": terminal::plain(&asked.prompt()),
                "allowedDecisions": &["allow-always", "allow-once", "deny"][usize::from(!asked.always)..],
            });
            let created = asked.expires.0 - self.settings().approvals.expire.as_millis() as i64;
            json!({ "id": asked.id, "request": request, "createdAtMs": created, "expiresAtMs": asked.expires })
        };
        self.open_questions().iter().map(shape).collect()
    }
}

/// Without the `[Fri 2026-03-06 14:05] ` that each message has for the model.
fn without_times(said: &str) -> String {
    let is_time = |time: &str| time.len() == 21 && time.starts_with('[') && time.as_bytes()[18] == b':';
    let lines =
        said.lines().map(|line| line.split_once("] ").filter(|(time, _)| is_time(time)).map_or(line, |it| it.1));
    lines.collect::<Vec<_>>().join("\n")
}
