//! A job in OpenClaw's JSON shape, read and written.

use std::time::Duration;

use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};

use super::{Job, JobId, Nag, Payload, Prompt, Schedule, Session, phrase};
use crate::config::channels;
use crate::config::duration;
use crate::types::{Address, Caller, ChannelId, ModelRef, UnixMs, redact, text};

const TEXT_BYTES: usize = 4000;
const SHORTEST: Duration = Duration::from_secs(1);
const JUST_PASSED: Duration = Duration::from_secs(60);
const FURTHEST: Duration = Duration::from_secs(10 * 366 * 86_400);
const MOST_REPEATS: u64 = 20;
/// In `tell`, since a model does not know the id of the chat that it is in.
const MAKER: &str = "me";

/// An object whose names may be in any case, with or without underscores, and whose values may be quoted.
#[derive(Clone, Default)]
pub struct Fields(Map<String, Value>);

impl Fields {
    pub fn of(value: &Value) -> Option<Self> {
        let unquoted = value.as_str().and_then(|inner| serde_json::from_str::<Value>(inner).ok());
        let given = unquoted.as_ref().unwrap_or(value).as_object()?.iter().filter(|(_, value)| !value.is_null());
        Some(Self(given.map(|(name, value)| (fold(name), value.clone())).collect()))
    }

    fn has(&self, name: &str) -> bool {
        self.0.contains_key(&fold(name))
    }

    /// An empty text counts as none, which is how a patch takes a field away.
    pub(super) fn text(&self, name: &str) -> Result<Option<String>, String> {
        let text = match self.0.get(&fold(name)) {
            None => return Ok(None),
            Some(Value::String(text)) => redact::scrub_known(text.trim()),
            Some(plain @ (Value::Number(_) | Value::Bool(_))) => plain.to_string(),
            Some(_) => return Err(format!("`{name}` must be a single value.")),
        };
        if text.len() > TEXT_BYTES {
            return Err(format!("`{name}` is over {TEXT_BYTES} bytes. Put the rest in a file, and name the file."));
        }
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    fn read<T>(&self, name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, String> {
        self.text(name)?.map(|text| parse(&text).ok_or_else(|| format!("`{name}` must be {expected}."))).transpose()
    }

    pub(super) fn flag(&self, name: &str) -> Result<Option<bool>, String> {
        self.read(name, "true or false", |text| text.parse().ok())
    }

    fn number(&self, name: &str) -> Result<Option<u64>, String> {
        self.read(name, "a whole number", whole_number)
    }

    fn duration(&self, name: &str) -> Result<Option<Duration>, String> {
        self.read(name, "milliseconds, or a time such as 10m, from one second to ten years", |text| {
            let length = whole_number(text).map(Duration::from_millis).or_else(|| duration(text));
            length.filter(|length| (SHORTEST..=FURTHEST).contains(length))
        })
    }

    /// `here` is the chat of whoever makes the job.
    fn address(&self, name: &str, here: &Address) -> Result<Option<Address>, String> {
        if self.text("mode")?.is_some_and(|mode| mode == "webhook") {
            let named = self.text(name)?.filter(|name| !name.contains('/'));
            let named =
                named.ok_or("`to` must be the NAME of a [webhooks.NAME] in the settings, which holds the URL.")?;
            return Ok(Some(Address::new(ChannelId::Webhook, named.trim_start_matches("webhook:"))));
        }
        let in_a_chat = ![ChannelId::Terminal, ChannelId::Webhook].contains(&here.channel);
        self.read(name, "a chat's id, such as 1001 or telegram:-4001:topic:55", |text| match text {
            MAKER if in_a_chat => Some(here.clone()),
            _ => channels::address(text, if in_a_chat { here.channel } else { ChannelId::Telegram }),
        })
    }

    /// The chats that a job with these fields would write to, where they name any.
    pub fn recipients(&self, here: &Address) -> Result<Vec<Address>, String> {
        let named = |object, name| self.object(object)?.unwrap_or_default().address(name, here);
        Ok(named("delivery", "to")?.into_iter().chain(named("payload", "tell")?).collect())
    }

    pub(super) fn object(&self, name: &str) -> Result<Option<Self>, String> {
        let read = |value| Self::of(value).ok_or_else(|| format!("`{name}` must be an object."));
        self.0.get(&fold(name)).map(read).transpose()
    }

    /// Replaces the payload's `model`, which may be an alias, by the model that it means.
    pub fn resolve_model(mut self, resolve: &dyn Fn(&str) -> Result<ModelRef, String>) -> Result<Self, String> {
        if let Some(mut payload) = self.object("payload")?
            && let Some(word) = payload.text("model")?
        {
            payload.0.insert("model".to_owned(), resolve(&word)?.to_string().into());
            self.0.insert("payload".to_owned(), payload.0.into());
        }
        Ok(self)
    }

    fn names_a_change(&self) -> Result<bool, String> {
        let any = |fields: &Self, names: &str| names.split(' ').any(|name| fields.has(name));
        let (payload, delivery) = (self.object("payload")?, self.object("delivery")?);
        Ok(any(self, "schedule name enabled deleteAfterRun maxLate sessionTarget")
            || any(&payload.unwrap_or_default(), "kind text message command on repeat times tell model lightContext")
            || any(&delivery.unwrap_or_default(), "mode to"))
    }

    fn kind(&self) -> Result<Option<String>, String> {
        Ok(self.text("kind")?.map(|kind| fold(&kind)))
    }

    /// These fields over those of `old`, unless they are of another kind.
    fn over(self, old: &Value) -> Result<Self, String> {
        let (mut old, kind) = (Self::of(old).unwrap_or_default(), self.kind()?);
        if kind.is_some() && kind != old.kind()? {
            return Ok(self);
        }
        old.0.extend(self.0);
        Ok(old)
    }
}

impl Job {
    pub fn from_fields(
        id: JobId,
        maker: &Caller,
        fields: &Fields,
        now: UnixMs,
        home: &TimeZone,
    ) -> Result<Self, String> {
        let schedule =
            fields.object("schedule")?.ok_or(r#"`schedule` is missing. One is {"kind":"at","at":"20m"}."#)?;
        let payload =
            fields.object("payload")?.ok_or(r#"`payload` is missing. One is {"kind":"reminder","text":"Tea"}."#)?;
        let mut job = Self::new(id, maker, read_schedule(&schedule, now, home)?, read_payload(&payload, maker)?);
        job.read_options(fields)?;
        job.plan_checked(now, home)?;
        Ok(job)
    }

    pub fn patch(&mut self, fields: &Fields, now: UnixMs, home: &TimeZone) -> Result<(), String> {
        if !fields.names_a_change()? {
            return Err(
                r#"Nothing was changed: that names no field of a job. One is {"payload":{"text":"Tea"}}."#.to_owned()
            );
        }
        let (old, shape) = (self.clone(), self.to_json(now, home));
        if let Some(schedule) = fields.object("schedule")? {
            let cron_only = schedule.has("expr") || (schedule.has("tz") && !schedule.has("at"));
            let merges = cron_only && matches!(self.schedule, Schedule::Cron { .. });
            let schedule = if merges { schedule.over(&shape["schedule"])? } else { schedule };
            self.schedule = read_schedule(&schedule, now, home)?;
        }
        if let Some(mut payload) = fields.object("payload")? {
            // New words for a reminder must not turn it into something that calls the model.
            let keeps_kind =
                !payload.has("command") && payload.kind()?.is_none_or(|kind| kind == fold(old.payload.kind()));
            if keeps_kind
                && shape["payload"].get("text").is_some()
                && let Some(words) = payload.0.remove("message")
            {
                payload.0.entry("text").or_insert(words);
            }
            // Words that its kind has no use for mean another kind.
            let fits =
                |name: &&str| shape["payload"].get(name).is_some() || (*name == "message" && old.payload.is_watcher());
            let same_kind = ["text", "message", "command"].iter().filter(|name| payload.has(name)).all(fits);
            self.payload =
                read_payload(&if same_kind { payload.over(&shape["payload"])? } else { payload }, &old.maker)?;
        }
        if old.name == text::line(old.payload.words(), 60) {
            self.name = text::line(self.payload.words(), 60);
        }
        self.read_options(fields)?;
        if self.payload != old.payload || self.session != old.session {
            // What an owner allowed was for the job as it was.
            (self.state.permits, self.state.wanted, self.state.seen) = (Vec::new(), Vec::new(), None);
        }
        if self.schedule != old.schedule {
            self.plan_checked(now, home)?;
        } else if self.enabled && !old.enabled {
            self.resume(now, home);
        }
        Ok(())
    }

    /// What was due during a pause is not made up, unless it was the only run.
    pub fn resume(&mut self, now: UnixMs, home: &TimeZone) {
        self.enabled = true;
        if self.schedule.recurs() {
            self.plan(now, home);
        }
    }

    /// Plans a schedule that someone has just given, unless it can never run.
    pub fn plan_checked(&mut self, now: UnixMs, home: &TimeZone) -> Result<(), String> {
        self.plan(now, home);
        match (&self.schedule, self.state.next) {
            (Schedule::Every { period, .. }, _) if *period < SHORTEST => Err("Once a second is the most.".to_owned()),
            (_, Some(at)) if now.since(at) > JUST_PASSED => {
                Err(format!("{} has passed. It is {} now.", at.display(home), now.display(home)))
            }
            (_, Some(at)) if at.since(now) <= FURTHEST => Ok(()),
            _ => Err("That time does not come in the next ten years.".to_owned()),
        }
    }

    fn read_options(&mut self, fields: &Fields) -> Result<(), String> {
        if let Some(name) = fields.text("name")? {
            self.name = text::line(&name, 60);
        }
        self.enabled = fields.flag("enabled")?.unwrap_or(self.enabled);
        self.keep = fields.flag("deleteAfterRun")?.map_or(self.keep, |delete| !delete);
        if fields.has("maxLate") {
            self.max_late = fields.duration("maxLate")?;
        }
        let target = fields.read("sessionTarget", "main, isolated or session:NAME", |target| match target {
            "main" | "current" => Some(Session::Main),
            "isolated" => Some(Session::Isolated),
            _ => target
                .strip_prefix("session:")
                .filter(|name| !name.is_empty())
                .map(|name| Session::Named(text::line(name, 64))),
        })?;
        self.session = target.unwrap_or_else(|| self.session.clone());
        let delivery = fields.object("delivery")?.unwrap_or_default();
        let announce = delivery.read("mode", "announce, webhook or none", |mode| match mode {
            "announce" | "webhook" => Some(true),
            "none" => Some(false),
            _ => None,
        })?;
        self.announce = announce.unwrap_or(self.announce);
        self.to = delivery.address("to", &self.maker.address)?.or_else(|| self.to.clone());
        Ok(())
    }

    pub fn to_json(&self, now: UnixMs, home: &TimeZone) -> Value {
        let millis = |length: &Duration| length.as_millis() as u64;
        let schedule = match &self.schedule {
            Schedule::At(at) => json!({"kind": "at", "atMs": at}),
            Schedule::Every { period, anchor } => {
                json!({"kind": "every", "everyMs": millis(period), "anchorMs": anchor})
            }
            Schedule::Cron { expression, zone } => json!({"kind": "cron", "expr": expression, "tz": zone}),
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
            "deleteAfterRun": !self.keep,
            "maxLate": self.max_late.as_ref().map(millis),
            "schedule": schedule,
            "payload": payload,
            "sessionTarget": session,
            "delivery": {"mode": if self.announce { "announce" } else { "none" }, "to": self.to.as_ref().map(spell)},
            "state": {
                "nextRunAtMs": self.upcoming(now, home),
                "lastRunStatus": self.state.runs.last().map(|run| run.status.name()),
                "consecutiveErrors": self.state.failures,
                "allowed": self.state.permits,
                "wanted": self.state.wanted,
            },
        })
    }
}

fn read_schedule(fields: &Fields, now: UnixMs, home: &TimeZone) -> Result<Schedule, String> {
    let (kind, zone) = (fields.kind()?, fields.text("tz")?);
    let is = |name: &str| kind.as_deref().is_none_or(|kind| kind == name);
    let instant = |name| Ok::<_, String>(fields.number(name)?.map(|ms| UnixMs(i64::try_from(ms).unwrap_or(i64::MAX))));
    if is("cron")
        && let Some(expression) = fields.text("expr")?
    {
        return Schedule::cron(&expression, zone.as_deref(), home);
    }
    if is("every")
        && let Some(period) = fields.duration("everyMs")?
    {
        return Ok(Schedule::Every { period, anchor: instant("anchorMs")?.unwrap_or(now) });
    }
    if is("at")
        && let Some(at) = fields.text("at")?
    {
        let zone = zone.map_or(Ok(home.clone()), |name| {
            TimeZone::get(&name).map_err(|_| "`tz` must be a name such as Europe/Berlin.")
        })?;
        return match phrase::when(&at, now, &zone) {
            Some((schedule, "")) => Ok(schedule),
            _ => Err("`at` must be a time such as 2027-01-31T09:00, or a delay such as 20m.".to_owned()),
        };
    }
    let at = instant("atMs")?.filter(|_| is("at"));
    Ok(Schedule::At(at.ok_or("A schedule is kind `at` with `at`, `every` with `everyMs`, or `cron` with `expr`.")?))
}

fn read_payload(fields: &Fields, maker: &Caller) -> Result<Payload, String> {
    let (message, command) = (fields.text("message")?, fields.text("command")?);
    let implied = if command.is_some() {
        "watcher"
    } else if message.is_some() {
        "agentturn"
    } else {
        "reminder"
    };
    let words = fields.text("text")?.or(message.clone()).ok_or("The payload has no `text` or `message`.");
    let (model, light) = (fields.read("model", "provider/model", ModelRef::parse)?, fields.flag("lightContext")?);
    let prompt = |message| Prompt { message, model, light: light.unwrap_or(false) };
    Ok(match fields.kind()?.as_deref().unwrap_or(implied) {
        "reminder" => Payload::Reminder { text: words?, nag: read_nag(fields, maker)? },
        "systemevent" => Payload::SystemEvent(words?),
        "agentturn" => Payload::AgentTurn(prompt(message.map_or(words, Ok)?)),
        "watcher" => {
            let on = fields
                .read("on", "change or output", |on| ["change", "output"].contains(&on).then(|| on == "change"))?;
            let command = command.ok_or("A watcher needs a `command`.")?;
            Payload::Watcher { command, changes_only: on.unwrap_or(true), wake: message.map(prompt) }
        }
        _ => return Err("A payload's `kind` is reminder, agentTurn, systemEvent or watcher.".to_owned()),
    })
}

fn read_nag(fields: &Fields, maker: &Caller) -> Result<Option<Nag>, String> {
    let times = fields.number("times")?.unwrap_or(3);
    let tell = fields.address("tell", &maker.address)?;
    if times > MOST_REPEATS {
        return Err(format!("`times` can be {MOST_REPEATS} at most."));
    }
    match fields.duration("repeat")? {
        None if tell.is_some() => Err("`tell` needs `repeat`, the time to wait for \"Done\".".to_owned()),
        every => Ok(every.map(|every| Nag { every, times: times as u32, tell })),
    }
}

fn fold(name: &str) -> String {
    name.to_ascii_lowercase().replace('_', "")
}

/// Small models write `10.0`.
fn whole_number(text: &str) -> Option<u64> {
    text.strip_suffix(".0").unwrap_or(text).parse().ok()
}

fn spell(address: &Address) -> String {
    let topic = address.thread.as_ref().map(|thread| format!(":topic:{thread}"));
    format!("{}:{}{}", address.channel, address.chat, topic.unwrap_or_default())
}
