//! What is given to make or change a job, in OpenClaw's JSON shape.

use std::time::Duration;

use jiff::tz::TimeZone;
use serde_json::Value;

use super::timing::zone_named;
use super::trigger_fields::TriggerFields;
use super::{Job, JobError, JobId, Nag, Payload, Prompt, Schedule, Session, phrase};
use crate::config::channels;
use crate::config::duration;
use crate::types::arguments::{self, Argument, ArgumentError, Inline, Schema, arguments, choices};
use crate::types::{Address, Caller, ChannelId, ModelRef, UnixMs, redact, text};

const TEXT_BYTES: usize = 4000;
const SHORTEST: Duration = Duration::from_secs(1);
const JUST_PASSED: Duration = Duration::from_secs(60);
const FURTHEST: Duration = Duration::from_secs(10 * 366 * 86_400);
const MOST_REPEATS: u64 = 20;
/// In `tell`, since a model does not know the id of the chat that it is in.
const MAKER: &str = "me";

arguments! {
    #[derive(Clone)]
    pub struct JobFields {
        name: Option<Text>,
        schedule: Option<ScheduleFields>,
        payload: Option<PayloadFields>,
        delivery: Option<DeliveryFields>,
        max_late: Option<Text>,
        enabled: Option<bool>,
        once: Option<bool>,
    } rare {
        delete_after_run: Option<bool>,
        session_target: Option<Text>,
    }
}

choices! {
    enum ScheduleKind { At = "at", Every = "every", Cron = "cron" }
    rare { Event = "event" | "trigger" | "state" | "mqtt" }
}

arguments! {
    #[derive(Clone)]
    struct ScheduleFields {
        kind: Option<ScheduleKind>,
        at: Option<Text>,
        every_ms: Option<Milliseconds>,
        expr: Option<Text>,
        tz: Option<Text>,
    } rare {
        at_ms: Option<u64>,
        anchor_ms: Option<u64>,
        trigger: Inline<TriggerFields>,
    }
}

choices! {
    enum PayloadKind { Reminder = "reminder", AgentTurn = "agentTurn", Watcher = "watcher" }
    rare { SystemEvent = "systemEvent" }
}

choices! {
    enum Trigger { Change = "change", Output = "output" }
}

arguments! {
    #[derive(Clone, Default, PartialEq)]
    struct PayloadFields {
        kind: Option<PayloadKind>,
        text: Option<Text>,
        message: Option<Text>,
        command: Option<Text>,
        repeat: Option<Text>,
        times: Option<u64>,
        tell: Option<Text>,
    } rare {
        on: Option<Trigger>,
        model: Option<Text>,
        light_context: Option<bool>,
        /// The job's own, which a model may put here.
        once: Option<bool>,
    }
}

choices! {
    enum DeliveryMode { Announce = "announce", Webhook = "webhook", Silent = "none" }
}

arguments! {
    #[derive(Clone, Default, PartialEq)]
    struct DeliveryFields { to: Option<Text> } rare { mode: Option<DeliveryMode> }
}

/// Text that a job stores: trimmed, bounded and without known secrets. An empty one takes a field away.
#[derive(Clone, PartialEq)]
pub(super) struct Text(String);

impl Argument for Text {
    fn schema() -> Schema {
        Schema::Text
    }

    fn read(name: &str, value: &Value) -> Result<Self, ArgumentError> {
        let text = redact::scrub_known(String::read(name, value)?.trim());
        if text.len() > TEXT_BYTES {
            return Err(ArgumentError::TooLong { name: name.to_owned(), bytes: TEXT_BYTES });
        }
        Ok(Self(text))
    }
}

/// Shown as a number, though a time such as `15m` is taken too.
#[derive(Clone)]
struct Milliseconds(Text);

impl Argument for Milliseconds {
    fn schema() -> Schema {
        Schema::AnyOf(vec![u64::schema(), Schema::Text])
    }

    fn read(name: &str, value: &Value) -> Result<Self, ArgumentError> {
        Text::read(name, &Schema::Text.repair(value.clone())?).map(Self)
    }
}

pub(super) fn filled(field: &Option<Text>) -> Option<&str> {
    field.as_ref().map(|text| text.0.as_str()).filter(|text| !text.is_empty())
}

pub(super) fn parsed<T>(
    name: &str,
    field: &Option<Text>,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, JobError> {
    Ok(filled(field).map(|text| parse(text).ok_or_else(|| ArgumentError::wrong(name, expected))).transpose()?)
}

pub(super) fn length(name: &str, field: &Option<Text>) -> Result<Option<Duration>, JobError> {
    parsed(name, field, "milliseconds, or a time such as 10m, from one second to ten years", |text| {
        let milliseconds = text.strip_suffix(".0").unwrap_or(text).parse().ok();
        let length = milliseconds.map(Duration::from_millis).or_else(|| duration(text));
        length.filter(|length| (SHORTEST..=FURTHEST).contains(length))
    })
}

/// `here` is the chat of whoever makes the job.
fn chat(name: &str, field: &Option<Text>, here: &Address) -> Result<Option<Address>, JobError> {
    let in_a_chat = here.channel.is_chat() && here.channel != ChannelId::Webhook;
    let has_ids = in_a_chat && here.channel != ChannelId::Page;
    parsed(name, field, "a chat's id, such as 1001 or telegram:-4001:topic:55", |text| match text {
        MAKER if in_a_chat => Some(here.clone()),
        _ => channels::address(text, if has_ids { here.channel } else { ChannelId::Telegram }),
    })
}

impl JobFields {
    /// When it would run if it were asked for at `now`, for a job that runs once.
    pub fn single_time(&self, now: UnixMs, home: &TimeZone) -> Option<UnixMs> {
        if let Schedule::At(at) = self.schedule.as_ref()?.schedule(now, home).ok()? { Some(at) } else { None }
    }

    /// The end of a snooze that is asked for at `now`.
    pub fn snooze_time(&self, now: UnixMs, home: &TimeZone) -> Result<UnixMs, JobError> {
        let expected = "a delay such as 20m, or a time to come such as 2027-01-31T09:00";
        let at = self.single_time(now, home).filter(|at| *at >= now && at.since(now) <= FURTHEST);
        Ok(at.ok_or(ArgumentError::wrong("until", expected))?)
    }

    pub(super) fn has_schedule(&self) -> bool {
        self.schedule.as_ref().is_some_and(|schedule| filled(&schedule.at).is_some())
    }

    pub fn of(value: &Value) -> Result<Self, JobError> {
        Ok(arguments::read(value)?)
    }

    /// The chats that a job with these fields would write to, where they name any.
    pub fn recipients(&self, here: &Address) -> Result<Vec<Address>, JobError> {
        let told = self.payload.as_ref().map_or(Ok(None), |payload| chat("tell", &payload.tell, here))?;
        Ok(self.destination(here)?.into_iter().chain(told).collect())
    }

    /// Those chats as they were given, for a caller that knows people by name.
    pub fn chats_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let delivery = self.delivery.as_mut().filter(|it| it.mode != Some(DeliveryMode::Webhook));
        let told = self.payload.as_mut().and_then(|it| it.tell.as_mut());
        delivery.and_then(|it| it.to.as_mut()).into_iter().chain(told).map(|Text(chat)| chat)
    }

    fn destination(&self, here: &Address) -> Result<Option<Address>, JobError> {
        match &self.delivery {
            None => Ok(None),
            Some(DeliveryFields { to, mode: Some(DeliveryMode::Webhook) }) => {
                let expected = "the NAME of a [webhooks.NAME] in the settings, which holds the URL";
                let name = filled(to).filter(|name| !name.contains('/')).ok_or(ArgumentError::wrong("to", expected))?;
                Ok(Some(Address::new(ChannelId::Webhook, name.trim_start_matches("webhook:"))))
            }
            Some(DeliveryFields { to, .. }) => chat("to", to, here),
        }
    }

    /// Replaces the payload's `model`, which may be an alias, by the model that it means.
    pub fn resolve_model<E>(mut self, resolve: &dyn Fn(&str) -> Result<ModelRef, E>) -> Result<Self, E> {
        if let Some(Text(word)) = self.payload.as_mut().and_then(|payload| payload.model.as_mut()) {
            let is_the_usual = ["", "default", "reset"].iter().any(|usual| word.eq_ignore_ascii_case(usual));
            *word = if is_the_usual { String::new() } else { resolve(word)?.to_string() };
        }
        Ok(self)
    }

    pub(super) fn names_a_change(&self) -> bool {
        [&self.name, &self.max_late, &self.session_target].iter().any(|field| field.is_some())
            || self.enabled.or(self.once).or(self.delete_after_run).is_some()
            || self.schedule.is_some()
            || self.payload.as_ref().is_some_and(|payload| *payload != PayloadFields::default())
            || self.delivery.as_ref().is_some_and(|delivery| *delivery != DeliveryFields::default())
    }
}

impl ScheduleFields {
    fn schedule(&self, now: UnixMs, home: &TimeZone) -> Result<Schedule, JobError> {
        let (is, zone) = (|kind| self.kind.is_none_or(|given| given == kind), filled(&self.tz));
        let instant = |ms: u64| UnixMs(i64::try_from(ms).unwrap_or(i64::MAX));
        if let Some(trigger) = self.trigger.0.trigger()? {
            return Ok(Schedule::Event(Box::new(trigger)));
        }
        if let Some(expression) = filled(&self.expr).filter(|_| is(ScheduleKind::Cron)) {
            return Schedule::cron(expression, zone, home);
        }
        if is(ScheduleKind::Every)
            && let Some(period) = length("everyMs", &self.every_ms.clone().map(|it| it.0))?
        {
            return Ok(Schedule::Every { period, anchor: self.anchor_ms.map_or(now, instant) });
        }
        if let Some(at) = filled(&self.at).filter(|_| is(ScheduleKind::At)) {
            return match phrase::when(at, now, &zone.map_or(Ok(home.clone()), zone_named)?) {
                Some((schedule, "")) => Ok(schedule),
                _ => Err(ArgumentError::wrong("at", "a time such as 2027-01-31T09:00, or a delay such as 20m").into()),
            };
        }
        let at = self.at_ms.filter(|_| is(ScheduleKind::At)).ok_or(JobError::IncompleteSchedule)?;
        Ok(Schedule::At(instant(at)))
    }

    /// A new expression keeps the old one's zone, and a new zone its expression.
    fn over(mut self, old: &Schedule) -> Result<Self, JobError> {
        let names_a_time = filled(&self.at).or(filled(&self.expr)).is_some()
            || self.at_ms.is_some()
            || self.every_ms.as_ref().is_some_and(|it| !it.0.0.is_empty());
        if let Some(old) = old.trigger().filter(|_| !names_a_time) {
            self.trigger.0 = self.trigger.0.over(old)?;
        }
        let is_cron = self.kind.is_none_or(|kind| kind == ScheduleKind::Cron);
        if let Schedule::Cron { expression, zone } = old
            && is_cron
            && (self.expr.is_some() || (self.tz.is_some() && self.at.is_none()))
        {
            self.expr.get_or_insert(Text(expression.clone()));
            self.tz = self.tz.or(zone.clone().map(Text));
        }
        Ok(self)
    }
}

impl PayloadFields {
    fn payload(&self, maker: &Caller) -> Result<Payload, JobError> {
        let [text, message, command] =
            [&self.text, &self.message, &self.command].map(|it| filled(it).map(str::to_owned));
        let model = parsed("model", &self.model, "provider/model", ModelRef::parse)?;
        let prompt = |message| Prompt { message, model, light: self.light_context.unwrap_or(false) };
        let implied = match (&command, &message) {
            (Some(_), _) => PayloadKind::Watcher,
            (_, Some(_)) => PayloadKind::AgentTurn,
            _ => PayloadKind::Reminder,
        };
        Ok(match self.kind.unwrap_or(implied) {
            PayloadKind::Reminder => {
                Payload::Reminder { text: text.or(message).ok_or(JobError::NoText)?, nag: self.nag(maker)? }
            }
            PayloadKind::SystemEvent => Payload::SystemEvent(text.or(message).ok_or(JobError::NoText)?),
            PayloadKind::AgentTurn => Payload::AgentTurn(prompt(message.or(text).ok_or(JobError::NoText)?)),
            PayloadKind::Watcher => Payload::Watcher {
                command: command.ok_or(JobError::NoCommand)?,
                changes_only: self.on != Some(Trigger::Output),
                wake: message.map(prompt),
            },
        })
    }

    fn nag(&self, maker: &Caller) -> Result<Option<Nag>, JobError> {
        let (times, tell) = (self.times.unwrap_or(3), chat("tell", &self.tell, &maker.address)?);
        if times > MOST_REPEATS {
            return Err(ArgumentError::wrong("times", &format!("{MOST_REPEATS} at most")).into());
        }
        match length("repeat", &self.repeat)? {
            None if tell.is_some() => Err(JobError::NeedsRepeat("tell")),
            None if self.times > Some(1) => Err(JobError::NeedsRepeat("times")),
            every => Ok(every.map(|every| Nag { every, times: times as u32, tell })),
        }
    }

    /// These fields over those of `old`, unless they describe another kind of payload.
    fn over(mut self, old: Self) -> Self {
        let same_kind = self.kind.is_none_or(|kind| Some(kind) == old.kind);
        // New words for a reminder must not turn it into something that calls the model.
        if same_kind && self.command.is_none() && old.text.is_some() {
            self.text = self.text.or(self.message.take());
        }
        let has_no_use = (self.text.is_some() && old.text.is_none())
            || (self.command.is_some() && old.command.is_none())
            || (self.message.is_some() && old.text.is_some());
        if !same_kind || has_no_use {
            return self;
        }
        let stops_repeating = self.repeat.is_some() && filled(&self.repeat).is_none();
        Self {
            kind: old.kind,
            text: self.text.or(old.text),
            message: self.message.or(old.message),
            command: self.command.or(old.command),
            repeat: self.repeat.or(old.repeat),
            tell: self.tell.or(old.tell),
            times: self.times.or(old.times.filter(|_| !stops_repeating)),
            on: self.on.or(old.on),
            model: self.model.or(old.model),
            light_context: self.light_context.or(old.light_context),
            once: self.once,
        }
    }
}

impl Job {
    pub fn from_fields(
        id: JobId,
        maker: &Caller,
        fields: &JobFields,
        now: UnixMs,
        home: &TimeZone,
    ) -> Result<Self, JobError> {
        let schedule = fields.schedule.as_ref().ok_or(JobError::NoSchedule)?;
        let payload = fields.payload.as_ref().ok_or(JobError::NoPayload)?;
        let mut job = Self::new(id, maker, schedule.schedule(now, home)?, payload.payload(maker)?);
        job.set_options(fields)?;
        job.plan_checked(now, home)?;
        Ok(job)
    }

    pub fn patch(&mut self, fields: &JobFields, now: UnixMs, home: &TimeZone) -> Result<(), JobError> {
        if !fields.names_a_change() {
            return Err(JobError::NothingToChange);
        }
        let old = self.clone();
        if let Some(schedule) = fields.schedule.clone() {
            self.schedule = schedule.over(&old.schedule)?.schedule(now, home)?;
        }
        if let Some(payload) = fields.payload.clone() {
            self.payload = payload.over(arguments::read(&old.to_json(now, home)["payload"])?).payload(&old.maker)?;
        }
        if old.name == text::line(old.payload.words(), 60) {
            self.name = text::line(self.payload.words(), 60);
        }
        self.set_options(fields)?;
        if self.payload != old.payload || self.session != old.session {
            // What an owner allowed was for the job as it was.
            (self.state.permits, self.state.wanted, self.state.seen) = (Vec::new(), Vec::new(), None);
        }
        // A new count holds for the reminder that is waiting, too.
        match (old.payload.nag(), self.payload.nag(), &mut self.state.again) {
            (Some(_), None, again) => *again = None,
            (before, Some(nag), Some(again)) => {
                again.left = (again.left + nag.times).saturating_sub(before.map_or(0, |nag| nag.times));
            }
            _ => {}
        }
        if self.schedule != old.schedule {
            self.plan_checked(now, home)?;
        } else if self.enabled && (!old.enabled || fields.enabled.is_some() && old.is_finished()) {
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
    pub fn plan_checked(&mut self, now: UnixMs, home: &TimeZone) -> Result<(), JobError> {
        self.plan(now, home);
        match (&self.schedule, self.state.next) {
            (Schedule::Every { period, .. }, _) if *period < SHORTEST => Err(JobError::TooOften),
            (Schedule::Event(_), _) => Ok(()),
            (_, Some(at)) if now.since(at) > JUST_PASSED => {
                Err(JobError::Passed { at: at.display(home), now: now.display(home) })
            }
            (_, Some(at)) if at.since(now) <= FURTHEST => Ok(()),
            _ => Err(JobError::TooFar),
        }
    }

    fn set_options(&mut self, fields: &JobFields) -> Result<(), JobError> {
        if let Some(name) = filled(&fields.name) {
            self.name = text::line(name, 60);
        }
        self.enabled = fields.enabled.unwrap_or(self.enabled);
        self.once = fields.once.or(fields.payload.as_ref().and_then(|payload| payload.once)).unwrap_or(self.once);
        let is_timed_reminder = self.payload.is_reminder() && self.schedule.trigger().is_none();
        if is_timed_reminder && std::mem::take(&mut self.once) && self.schedule.recurs() {
            return Err(JobError::OnceForReminder);
        }
        self.keep = fields.delete_after_run.map_or(self.keep, |delete| !delete);
        if fields.max_late.is_some() {
            self.max_late = length("maxLate", &fields.max_late)?;
        }
        let session = |target: &str| match target {
            "main" | "current" => Some(Session::Main),
            "isolated" => Some(Session::Isolated),
            _ => target
                .strip_prefix("session:")
                .filter(|name| !name.is_empty())
                .map(|name| Session::Named(text::line(name, 64))),
        };
        if let Some(session) =
            parsed("sessionTarget", &fields.session_target, "main, isolated or session:NAME", session)?
        {
            self.session = session;
        }
        if let Some(mode) = fields.delivery.as_ref().and_then(|delivery| delivery.mode) {
            self.announce = mode != DeliveryMode::Silent;
        }
        self.to = fields.destination(&self.maker.address)?.or(self.to.take());
        Ok(())
    }
}
