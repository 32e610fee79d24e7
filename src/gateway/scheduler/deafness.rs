//! Telling a job's maker that it cannot hear what it waits for, and when it can again.

use std::time::{Duration, Instant};

use super::listen::Listener;
use super::{Scheduler, show};
use crate::gateway::message::ChatMessage;
use crate::home::service_of;
use crate::schedule::{Job, JobId, Source};
use crate::types::Address;
use crate::types::words::capitalised;

/// Home Assistant restarts within this, and a shorter gap is not worth a message.
const GRACE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trouble {
    NotSetUp,
    Unreachable,
    LoginRefused,
    Forbidden,
    NoSuchEntity,
    NoReading,
}

pub(super) struct Deafness {
    trouble: Trouble,
    exact: String,
    /// When to tell of it, until that is done.
    overdue: Option<Instant>,
    /// Who knows of this trouble or the one before it, and in which words.
    told: Option<(Address, String)>,
}

impl Deafness {
    /// `None` once it has been told.
    pub fn told_in(&self, now: Instant) -> Option<Duration> {
        self.overdue.map(|at| at.saturating_duration_since(now))
    }
}

impl Trouble {
    /// Whether it is the same for every job that listens there.
    fn is_the_services(self) -> bool {
        matches!(self, Self::NotSetUp | Self::Unreachable | Self::LoginRefused)
    }

    /// What is wrong, and what can be done.
    fn in_words(self, source: &Source, subject: &str) -> (String, &'static str) {
        let (service, ask) = (service_of(source), "You can ask me to mend the job.");
        let sign_in = match source {
            Source::Topic(_) => "Ask me to set it up again.",
            _ => {
                "Make a long-lived token on your profile page there, and send me /secret home-assistant ADDRESS TOKEN."
            }
        };
        match self {
            Self::NotSetUp => (format!("I am no longer set up for {service}"), sign_in),
            Self::Unreachable => {
                (format!("I cannot reach {service}"), "I keep trying, and will tell you when it is back.")
            }
            Self::LoginRefused => (format!("{} does not let me sign in", capitalised(service)), sign_in),
            Self::Forbidden => (format!("{} does not let me listen to {subject}", capitalised(service)), ask),
            Self::NoSuchEntity => (format!("Home Assistant does not have {subject}"), ask),
            Self::NoReading => {
                (format!("I get no reading of {subject}"), "Check its sensor, or ask me to mend the job.")
            }
        }
    }
}

impl Scheduler {
    pub(super) fn go_deaf(&self, listener: &Listener, trouble: Trouble, exact: &str) {
        // Only a service that is back can say what is wrong with one job, and its return was promised.
        let is_told_outage = |old: &Deafness| old.trouble.is_the_services() && old.overdue.is_none();
        if !trouble.is_the_services() && listener.deafness.borrow().as_ref().is_some_and(is_told_outage) {
            self.hear_again(listener, true);
        }
        let (lookout, old) = (listener.lookout.borrow(), listener.deafness.take());
        if old.as_ref().is_none_or(|old| old.trouble != trouble) {
            tracing::warn!(job = %listener.job, exact, "{}", trouble.in_words(&lookout.trigger.source, "its source").0);
        }
        // Whoever has just made a job wants to know now.
        let has_worked = !lookout.is_new || lookout.last.is_some();
        let may_pass =
            has_worked && matches!(trouble, Trouble::Unreachable | Trouble::NoSuchEntity | Trouble::NoReading);
        let overdue = Instant::now() + if may_pass { GRACE } else { Duration::ZERO };
        let (overdue, told) = match old {
            Some(old) if old.trouble == trouble => (old.overdue, old.told),
            Some(old) => (Some(old.overdue.map_or(overdue, |earlier| earlier.min(overdue))), old.told),
            None => (Some(overdue), None),
        };
        listener.deafness.replace(Some(Deafness { trouble, exact: exact.to_owned(), overdue, told }));
        self.tell_of_deafness(listener);
    }

    pub(super) fn tell_of_deafness(&self, listener: &Listener) {
        let due = |it: &mut Deafness| it.told_in(Instant::now()) == Some(Duration::ZERO);
        let Some(mut deafness) = listener.deafness.borrow_mut().take_if(due) else { return };
        match self.db.get::<Job>(&listener.job.key()) {
            Ok(Some(job)) => {
                let trigger = &listener.lookout.borrow().trigger;
                let (what, remedy) = deafness.trouble.in_words(&trigger.source, &trigger.subject());
                let (who, buttons) = match deafness.trouble.is_the_services() {
                    true => ("the jobs that watch it".to_owned(), ChatMessage::default().button("My jobs", "/jobs")),
                    false => {
                        (format!("the job {}", show::title(&job)), show::with_buttons(ChatMessage::default(), &job))
                    }
                };
                let told = (job.maker.address.clone(), format!("{what}, so {who} cannot warn you. {remedy}"));
                if deafness.told.as_ref() != Some(&told) && !self.is_known(&told) {
                    let note = ChatMessage::from(told.1.as_str()).and(buttons).details(&deafness.exact);
                    self.db.commit_or_defer(|tx| self.tell_maker(tx, &job, note));
                }
                (deafness.overdue, deafness.told) = (None, Some(told));
            }
            _ => deafness.overdue = Some(Instant::now() + GRACE),
        }
        listener.deafness.replace(Some(deafness));
    }

    /// The connection works. Only a `usable` reading ends the lack of one.
    pub(super) fn hear_again(&self, listener: &Listener, usable: bool) {
        let is_over = |it: &mut Deafness| usable || it.trouble != Trouble::NoReading;
        let Some(Deafness { trouble, told, .. }) = listener.deafness.borrow_mut().take_if(is_over) else { return };
        tracing::info!(job = %listener.job, "listening again");
        if let Some((chat, _)) = told.filter(|told| !self.is_known(told)) {
            let trigger = &listener.lookout.borrow().trigger;
            let what =
                if trouble.is_the_services() { service_of(&trigger.source).to_owned() } else { trigger.subject() };
            let (chats, note) = (self.outbox.audience(Some(&chat)), format!("I can hear {what} again."));
            self.db.commit_or_defer(|tx| self.outbox.say_to_all(tx, &chats, note));
        }
    }

    /// Whether a listener that is still deaf has told this.
    fn is_known(&self, told: &(Address, String)) -> bool {
        let has_told = |it: &Listener| it.deafness.borrow().as_ref().is_some_and(|it| it.told.as_ref() == Some(told));
        self.listening.borrow().values().any(|it| has_told(&it.listener))
    }

    /// Follows a job's line in a list, and is empty while all is well.
    pub fn deafness_of(&self, id: JobId) -> String {
        let all = self.listening.borrow();
        let Some(listener) = all.get(&id).map(|it| &it.listener) else { return String::new() };
        let trigger = &listener.lookout.borrow().trigger;
        let trouble = listener.deafness.borrow().as_ref().map(|it| it.trouble);
        trouble
            .map(|it| format!(" {} just now.", it.in_words(&trigger.source, &trigger.subject()).0))
            .unwrap_or_default()
    }
}
