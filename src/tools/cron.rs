//! `cron`: making and managing jobs. The gateway keeps them, and decides who may have which.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::json;

use super::provenance::outside::labelled;
use super::provenance::{Spelling, addresses};
use super::{Approval, Call, Failure, Host, Plan, Tool, ToolRequest, Tools, Wording, gate};
use crate::config::Settings;
use crate::net::Target;
use crate::schedule::finding::FINDING_BYTES;
use crate::schedule::words::every;
use crate::schedule::{CronArguments, Job, JobId, Payload, Request};
use crate::types::{Caller, Permit, Rights, ToolCall, UnixMs, text};

pub const TOOLS: &[Tool] = &[Tool::new::<CronArguments>("cron", "Schedule jobs. Prefer a reminder: its text is sent as is, free; repeat (10m) nags until Done or you call done, but stops after times (3, max 20) and tells tell (me or a name). agentTurn gives you message. watcher runs command and sends new output, or gives it to you with message; once ends it at its first report. at is a local ISO time or a delay from their message (20m). A run later than maxLate is dropped. run tries a job now.").for_guests()];

const WATCHER_SECONDS: u64 = 60;
/// Of a watcher's output, this much is kept to compare with the next.
const OUTPUT_BYTES: usize = 256 << 10;

impl ToolRequest for CronArguments {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let mut request = self.request()?;
        let is_for_family = super::family::relay::address_job(call, &mut request)?;
        let effects = request.changes_anything();
        // A guest's job for another chat is refused outright.
        let approval = match &request {
            _ if is_for_family => None,
            Request::Add(job) | Request::Update(_, job) if call.caller.rights == Rights::Owner => {
                let chats = job.recipients(&call.caller.address)?;
                let is_for_one = chats.iter().filter(|chat| **chat != call.caller.address).count() == 1;
                let outline = outline(call, &request).filter(|_| is_for_one);
                Approval::for_recipients(call, chats).map(|it| outline.into_iter().fold(it, Approval::worded))
            }
            _ => None,
        };
        Ok(Plan { effects, approval, ..Plan::look(async { Ok(call.host.schedule(request)?) }) })
    }
}

/// What a new job would send, and when.
fn outline(call: &Call, request: &Request) -> Option<Wording> {
    let (Request::Add(fields), now, zone) = (request, UnixMs::now(), &call.settings.timezone) else { return None };
    let job = Job::from_fields(JobId::from_random(0), call.caller, fields, now, zone).ok()?;
    let (label, task) = match &job.payload {
        Payload::Reminder { .. } => ("reminder", None),
        Payload::Watcher { wake, .. } => ("whatever this command prints", wake.as_ref()),
        _ => ("my answer to this task", None),
    };
    let lines = [
        Some(labelled("name", &job.name)).filter(|_| job.name != job.payload.words()),
        Some(labelled(label, job.payload.words())),
        task.map(|task| labelled("and my answer to this task", &task.message)),
        Some(labelled("when", &job.schedule.in_words(now, zone))),
        job.payload.nag().map(|nag| labelled("until Done is pressed", &every(nag.every))),
    ];
    Some(Wording::new("", &lines.into_iter().flatten().collect::<Vec<_>>().join("\n")))
}

/// The hosts that a command plainly downloads from, less those that the settings allow.
pub fn hosts_fetched_by(command: &str, settings: &Settings) -> Vec<Permit> {
    let mut permits = Vec::new();
    if ["curl", "wget", "urlopen"].iter().any(|program| command.contains(program)) {
        for url in addresses(&command.replace(['\'', '|', ';'], " "), Spelling::WithScheme) {
            let Target { host, port } = url.target;
            let is_listed = settings.exec.allow_hosts.iter().any(|rule| rule.matches(&host, port));
            let (is_variable, permit) = (host.contains(['$', '{']), Permit::Host { host, port });
            if !is_listed && !is_variable && !permits.contains(&permit) {
                permits.push(permit);
            }
        }
    }
    permits
}

impl Tools {
    /// Runs a watcher's command through the gate, and returns its output.
    pub async fn watch(&self, command: &str, caller: &Caller, host: &Rc<dyn Host>) -> Result<String, Failure> {
        let (name, arguments) = match command.split_whitespace().collect::<Vec<_>>().as_slice() {
            ["action", name, values @ ..] => {
                let values: BTreeMap<_, _> =
                    values.iter().map(|pair| pair.split_once('=').unwrap_or((pair, ""))).collect();
                ("action", json!({"name": name, "values": values}))
            }
            _ => ("exec", json!({"command": command, "timeout": WATCHER_SECONDS, "yieldMs": u32::MAX})),
        };
        let (name, arguments) = (name.to_owned(), arguments.to_string());
        let call = ToolCall { id: "watcher".to_owned(), name, arguments, signature: None };
        let shown = |outcome, room| text::clip(gate::describe(&outcome).trim_end(), room);
        match self.outcome(&call, caller, host, OUTPUT_BYTES).await {
            Ok(output) if !output.is_empty() => Ok(shown(Ok(output), OUTPUT_BYTES)),
            Ok(_) | Err(Failure::FoundNothing) => Ok(String::new()),
            failure => Err(Failure::Error(shown(failure, FINDING_BYTES))),
        }
    }
}
