//! The gateway's state in the shapes that OpenClaw's clients read.

use std::error::Error;

use serde_json::{Value, json};

use super::PortApi;
use crate::gateway::message::visible;
use crate::gateway::outbox::MarkedAnswer;
use crate::gateway::{approvals, model_names};
use crate::schedule::Job;
use crate::store::{Order, StoreError};
use crate::types::job::JobId;
use crate::types::transcript::Role;
use crate::types::{ModelRef, SessionKey, SessionKind, text};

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

impl PortApi {
    /// In the order of their ids.
    pub fn job_marks(&self) -> Option<Vec<JobMark>> {
        let mut marks = Vec::new();
        let read = self.state.db.each(&mut |job: Job| {
            let terms = format!("{} {} {:?} {}", job.name, job.enabled, job.schedule, job.payload.words());
            let run = job.state.runs.last().map(|run| (run.number, run.status.name()));
            marks.push(JobMark { id: job.id, terms: text::fingerprint(&terms), run });
        });
        read.ok().map(|()| marks)
    }

    pub fn failing(&self) -> Vec<String> {
        self.state.health.failing()
    }

    pub fn is_busy(&self, session: &SessionKey) -> bool {
        self.state.subagents.is_at_work(session)
    }

    pub fn uptime_ms(&self) -> u64 {
        self.state.health.uptime().as_millis() as u64
    }

    pub fn known_models(&self) -> Vec<ModelRef> {
        model_names::known(&self.settings())
    }

    pub fn has_transcript(&self, session: &SessionKey) -> bool {
        matches!(self.state.db.last_entry(session), Ok(Some(_)))
    }

    pub fn session_row(&self, session: &SessionKey) -> Result<Value, Box<dyn Error>> {
        let agent = self.state.agents.of(session)?;
        let choice = self.state.db.choice(session)?;
        let model = agent.model_for(&choice, &self.state.sessions.terminal_caller());
        Ok(json!({
            "key": session,
            "sessionId": session,
            "kind": if session.kind() == SessionKind::Group { "group" } else { "direct" },
            "updatedAt": self.state.db.last_entry(session)?.map(|(_, at)| at),
            "thinkingLevel": choice.think.to_string(),
            "modelProvider": model.as_ref().map(|model| &model.provider),
            "model": model.as_ref().map(|model| &model.name),
            "contextTokens": model.as_ref().map(|model| agent.models.window(model)),
            "hasActiveRun": self.is_busy(session),
        }))
    }

    /// Newest first.
    pub fn session_rows(&self, wanted: &dyn Fn(&SessionKey) -> bool, limit: usize) -> Result<Vec<Value>, StoreError> {
        let mut sessions = std::collections::BinaryHeap::new();
        for session in self.state.db.sessions()?.into_iter().filter(wanted) {
            sessions.extend(self.state.db.last_entry(&session)?.map(|(_, at)| (at, session)));
        }
        let newest = std::iter::from_fn(|| sessions.pop());
        Ok(newest.filter_map(|(_, session)| self.session_row(&session).ok()).take(limit).collect())
    }

    /// What was said since the last reset or compaction, oldest first.
    pub fn history(&self, session: &SessionKey, limit: usize) -> Result<Vec<Value>, StoreError> {
        let (start, mut messages, mut bytes) = (self.state.db.window_start(session)?, Vec::new(), 0);
        self.state.db.entries(session, start, Order::NewestFirst, &mut |_, entry| {
            // OpenClaw's clients know three roles.
            let (kind, words) = (entry.role(), entry.text());
            let (role, words) = match kind {
                Role::User | Role::Files | Role::Command => ("user", words),
                Role::Assistant => ("assistant", MarkedAnswer::parse(&words).for_terminal()),
                Role::Notice | Role::Reminder | Role::Stop | Role::Failure => ("system", words),
                Role::System | Role::Context | Role::Pictures | Role::Tool | Role::Shown => return true,
            };
            if !words.is_empty() && words != "NO_REPLY" {
                let words = text::clip(&words, MESSAGE_BYTES);
                bytes += words.len();
                let content = json!([{ "type": "text", "text": words }]);
                messages.push(json!({ "role": role, "kind": kind, "content": content, "timestamp": entry.sent() }));
            }
            messages.len() < limit && bytes < HISTORY_BYTES
        })?;
        messages.reverse();
        Ok(messages)
    }

    pub fn questions(&self) -> Vec<Value> {
        let shape = |asked: &approvals::Asked| {
            let request = json!({
                "command": visible(&approvals::subject(&asked.permit)),
                "agentId": asked.caller.session.agent(),
                "sessionKey": asked.caller.session,
                "prompt": asked.prompt().text(),
                "allowedDecisions": &["allow-always", "allow-once", "deny"][usize::from(!asked.always)..],
            });
            let created = asked.expires.0 - self.settings().approvals.expire.as_millis() as i64;
            json!({ "id": asked.id, "request": request, "createdAtMs": created, "expiresAtMs": asked.expires })
        };
        self.state.approvals.questions().iter().map(shape).collect()
    }
}
