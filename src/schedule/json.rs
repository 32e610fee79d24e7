//! A job as `--json` shows it, in OpenClaw's shape. `JobFields` reads the same shape.

use std::time::Duration;

use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::{Job, Nag, Payload, Prompt, Schedule, Session};
use crate::types::{Address, ModelRef, UnixMs};

impl Job {
    pub fn to_json(&self, now: UnixMs, home: &TimeZone) -> Value {
        let millis = |length: &Duration| length.as_millis() as u64;
        let schedule = match &self.schedule {
            Schedule::At(at) => json!({"kind": "at", "atMs": at}),
            Schedule::Every { period, anchor } => {
                json!({"kind": "every", "everyMs": millis(period), "anchorMs": anchor})
            }
            Schedule::Cron { expression, zone } => json!({"kind": "cron", "expr": expression, "tz": zone}),
            Schedule::Event(trigger) => trigger.to_json(),
        };
        let prompt = |Prompt { message, model, light }: &Prompt| json!({"message": message, "model": model.as_ref().map(ModelRef::to_string), "lightContext": light});
        let mut payload = match &self.payload {
            Payload::Reminder { text, nag: Some(Nag { every, times, tell }) } => {
                json!({"text": text, "repeat": millis(every), "times": times, "tell": tell.as_ref().map(spell)})
            }
            Payload::Reminder { text, .. } | Payload::SystemEvent(text) => json!({"text": text}),
            Payload::AgentTurn(turn) => prompt(turn),
            Payload::Watcher { command, changes_only, wake } => {
                let mut payload = wake.as_ref().map_or_else(|| json!({}), prompt);
                payload["command"] = command.as_str().into();
                payload["on"] = if *changes_only { "change" } else { "output" }.into();
                payload
            }
        };
        payload["kind"] = self.payload.kind().into();
        let session = match &self.session {
            Session::Main => "main".to_owned(),
            Session::Isolated => "isolated".to_owned(),
            Session::Named(name) => format!("session:{name}"),
        };
        json!({
            "id": self.id.to_string(),
            "name": self.name,
            "enabled": self.enabled,
            "once": self.once,
            "deleteAfterRun": !self.keep,
            "maxLate": self.max_late.as_ref().map(millis),
            "schedule": schedule,
            "payload": payload,
            "sessionTarget": session,
            "delivery": {"mode": if self.announce { "announce" } else { "none" }, "to": self.to.as_ref().map(spell)},
            "state": {
                "nextRunAtMs": self.upcoming(now, home),
                "lastRunStatus": self.state.runs.last().map(|run| run.status.name()),
                "lastDoneAtMs": self.last_done().map(|done| done.at),
                "consecutiveErrors": self.state.failures,
                "allowed": self.state.permits,
                "wanted": self.state.wanted,
            },
        })
    }
}

fn spell(address: &Address) -> String {
    let topic = address.thread.as_ref().map(|thread| format!(":topic:{thread}"));
    format!("{}:{}{}", address.channel, address.chat, topic.unwrap_or_default())
}
