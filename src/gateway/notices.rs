//! What the owners are told unasked: once for each trouble, and never as a stream.

use std::rc::Rc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::change::Change;
use super::{Gateway, Mode};
use crate::config::Settings;
use crate::host::board::{Board, Trouble};
use crate::store::{Key, Kind, Record};
use crate::types::{Address, ChannelId, UnixMs, text};

/// A trouble that comes and goes, or outlasts restarts, is mentioned no more often than this.
const QUIET: Duration = Duration::from_secs(6 * 3600);
const CHECK_EVERY: Duration = Duration::from_secs(45);

/// When each recent topic was last mentioned, by its fingerprint.
#[derive(Default, Serialize, Deserialize)]
struct Noted(Vec<(u64, UnixMs)>);

impl Record for Noted {
    const KIND: Kind = Kind::Noted;
}

#[derive(Default)]
pub struct Troubles {
    /// Those that have been mentioned and have not gone away.
    active: Vec<Trouble>,
    store_failing: bool,
    checked: Option<Instant>,
}

impl Gateway {
    /// Returns how many owners there are.
    pub(super) fn tell_owners(&self, text: &str, change: &mut Change) -> usize {
        let owners = self.owners();
        owners.iter().for_each(|owner| change.say(owner, text));
        owners.len()
    }

    pub(super) fn note_once(self: &Rc<Self>, topic: &str, text: &str) {
        let (topic, now) = (text::fingerprint(topic), UnixMs::now());
        let mut noted: Noted = self.store.get(&Key::default()).ok().flatten().unwrap_or_default();
        // The clock may have been set back since, as it is at each boot of a board without a battery.
        noted.0.retain(|(_, at)| now.since(*at).max(at.since(now)) < QUIET);
        let mut change = Change::default();
        if noted.0.iter().all(|(other, _)| *other != topic) && self.tell_owners(text, &mut change) > 0 {
            noted.0.push((topic, now));
            change.batch.put(&Key::default(), &noted);
            self.commit_or_owe(change);
        }
    }

    pub(super) fn note_crash(self: &Rc<Self>) {
        tracing::warn!("the last run did not stop cleanly");
        self.note_once("crash", "I am back after a crash or a power cut, and will finish anything that was under way.");
    }

    pub(super) fn note_moved(self: &Rc<Self>, old: &Address, new: &Address) {
        let key = crate::config::channels::groups_key(old.channel);
        let note = format!("The group {} has a new id. Send /config add {key} {}", old.chat, new.chat);
        self.note_once(&note, &note);
    }

    pub(super) fn note_undelivered(self: &Rc<Self>, to: &Address, why: &str) {
        tracing::error!(chat = to.chat, "gave up on a message: {why}");
        let note = format!("I could not deliver a message to {} on {}: {why}", to.chat, to.channel);
        self.note_once(&format!("undelivered {}", to.chat), &note);
    }

    /// `problem` is what is wrong with the settings file, if older settings are in force.
    pub fn set_settings_problem(self: &Rc<Self>, problem: Option<String>) {
        if let Some(problem) = &problem {
            tracing::error!("keeping the last good settings: {problem}");
            let note = format!("My settings file has a mistake, so I am keeping the last good settings.\n{problem}");
            if self.mode == Mode::Service {
                self.note_once(problem, &note);
            }
        }
        self.settings_problem.replace(problem);
        self.publish_status();
    }

    /// Tells those whom `new` no longer names as owners, while they can still be reached.
    pub async fn take_leave(self: &Rc<Self>, new: &Settings) {
        let (staying, mut change) = (self.owners_by(new), Change::default());
        for owner in self.owners().iter().filter(|owner| new.channels.is_empty() || !staying.contains(owner)) {
            change.say(owner, "My settings file has changed, and by it you are no longer my owner here.");
        }
        if !change.is_empty() && self.owners().iter().any(|owner| self.is_well(owner.channel)) {
            self.commit_or_owe(change);
            super::wait_while(Duration::from_secs(3), || !self.settings().connects_like(new) && self.is_sending())
                .await;
        }
    }

    pub fn note_overlay_problem(self: &Rc<Self>, why: &str) {
        tracing::error!("leaving out changes made from the chat: {why}");
        self.note_once(why, &format!("I am leaving out a change made from the chat, which no longer fits. {why}"));
    }

    /// Rides on the polls, so that it needs no timer.
    pub(super) fn check_health_now_and_then(self: &Rc<Self>) {
        self.check_store();
        if self.troubles.borrow().checked.is_some_and(|at| at.elapsed() < CHECK_EVERY) {
            return;
        }
        self.troubles.borrow_mut().checked = Some(Instant::now());
        let found = Board::read(&self.settings().state_dir).troubles();
        let known = std::mem::replace(&mut self.troubles.borrow_mut().active, found.clone());
        for trouble in found.iter().filter(|trouble| !known.contains(trouble)) {
            tracing::warn!("{trouble}");
            // A disk that stopped the store has been reported as that.
            if self.store.problem().is_none() || !matches!(trouble, Trouble::DiskFull | Trouble::DiskReadOnly) {
                self.note_once(&trouble.to_string(), &trouble.to_string());
            }
        }
    }

    pub(super) fn check_store(self: &Rc<Self>) {
        let mut change = Change::default();
        if let Some(path) = self.store.take_set_aside() {
            let note = format!(
                "My store was damaged, so I have set it aside as {} and started a new one. Earlier conversations and \
                 guests' pairings are not in it. Your files and settings are untouched.",
                path.display()
            );
            tracing::error!("{note}");
            if self.tell_owners(&note, &mut change) == 0 {
                change.say(&Address::new(ChannelId::Terminal, "local"), note);
            }
            return self.commit_or_owe(change);
        }
        if let Some(unreadable) = self.store.take_unreadable() {
            self.note_once(&unreadable.to_string(), &unreadable.notice());
        }
        let problem = self.store.problem();
        if std::mem::replace(&mut self.troubles.borrow_mut().store_failing, problem.is_some()) == problem.is_some() {
            return;
        }
        match problem {
            Some(why) => {
                tracing::error!("the store cannot be written: {why}");
                let note = format!(
                    "I cannot save anything, because {why}. /status still works. Your other messages will wait, and I \
                     will answer them by myself once I can."
                );
                self.tell_owners(&note, &mut change);
                self.owe(change);
            }
            None => tracing::info!("the store can be written again"),
        }
        self.publish_status();
    }
}
