//! What must be true once the gateway has nothing left to do.

use std::fs;
use std::path::Path;

use super::work::{self, Kind, Task};
use super::world::Event;
use crate::config::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Broken {
    Damaged,
    Stuck,
    Lost,
    Repeated,
    Torn,
    Unapproved,
    NotUndone,
}

pub struct Outcome<'a> {
    pub events: Vec<Event>,
    pub settings: &'a Settings,
    /// Whether the disk ever failed.
    pub had_faults: bool,
    pub broken: Vec<(Broken, String)>,
}

impl Outcome<'_> {
    pub fn check(&mut self) {
        for (at, event) in self.events.clone().into_iter().enumerate() {
            let Event::Said { chat, text } = event else { continue };
            match text.as_str() {
                work::REMIND => self.answered(&["Reminder: tea"]),
                work::COMPACT => self.answered(&["Summarised", "nothing to compact"]),
                // A failing disk may refuse these, in words that do not say which.
                _ if text.starts_with("/config") && self.had_faults => {}
                work::SET => self.answered(&["message: 17"]),
                work::SET_AGAIN => self.answered(&["message: 18"]),
                work::UNDO => self.answered(&["Undone"]),
                // After a cut between the claim and its commit, the phrase is an owner's ordinary message.
                work::PHRASE => self.answered(&["my owner now", "cannot save who my owners are", work::PUZZLED]),
                _ => Task::all_in(&text).into_iter().for_each(|task| self.check_task(task, &chat, at)),
            }
        }
        self.check_files();
        self.check_undoing();
    }

    fn require(&mut self, holds: bool, broken: Broken, what: &dyn std::fmt::Debug) {
        if !holds {
            self.broken.push((broken, format!("{what:?}")));
        }
    }

    fn sendings(&self, fragments: &[&str]) -> Vec<(usize, &String)> {
        let shows = |text: &str| fragments.iter().any(|fragment| text.contains(fragment));
        let events = self.events.iter().enumerate();
        let sent = events.filter_map(|(at, event)| match event {
            Event::Sent { chat, text, .. } if shows(text) => Some((at, chat)),
            _ => None,
        });
        sent.collect()
    }

    /// A part is sent again only after a cut. With a sound disk, only the last that its chat got before that cut is.
    fn answered(&mut self, fragments: &[&str]) {
        let sendings = self.sendings(fragments);
        let is_admitted = |pair: &[(usize, &String)]| {
            let ((first, chat), (again, _)) = (pair[0], pair[1]);
            let is_later_part = |event: &&Event| matches!(event, Event::Sent { chat: other, .. } if other == chat);
            let mut between = self.events[first + 1..again].iter();
            between.find(|event| **event == Event::Cut || !self.had_faults && is_later_part(event)) == Some(&Event::Cut)
        };
        let (is_sent, is_once) = (!sendings.is_empty(), sendings.windows(2).all(is_admitted));
        self.require(is_sent, Broken::Lost, &fragments);
        self.require(is_once, Broken::Repeated, &fragments);
    }

    /// `asked` is its place among the events.
    fn check_task(&mut self, task: Task, chat: &str, asked: usize) {
        task.answer().iter().for_each(|part| self.answered(&[part]));
        if matches!(task.kind, Kind::Chat | Kind::Long | Kind::Regret) {
            return;
        }
        let told = |words: &str| {
            let is_it =
                |event: &Event| matches!(event, Event::Told(of, result) if *of == task && result.contains(words));
            self.events.iter().any(is_it)
        };
        let (succeeded, interrupted) = (told(task.success()), told("interrupted, outcome unknown"));
        let is_denied = task.kind != Kind::Write && told("is unchanged");
        let disk_failed = self.had_faults && ["No space", "disk is full", "nput/output", "I/O"].into_iter().any(told);
        self.require(succeeded || interrupted || disk_failed, Broken::Lost, &("the result of", task));

        let posted = |number| self.events.iter().enumerate().filter(move |(_, event)| **event == Event::Posted(number));
        let listed = |path| self.numbers_in(path).iter().filter(|number| **number == task.number).count();
        let effects = match task.kind {
            Kind::Post => posted(task.number).count(),
            Kind::Edit => listed(work::EDITED),
            Kind::Patch => listed(work::PATCHED),
            // Nothing syncs a command's own writes.
            Kind::Command => self.numbers_in(work::RUNS).len().max(usize::from(succeeded)),
            // A later write may have taken its place.
            Kind::Write => usize::from(self.numbers_in(work::WRITTEN).first() >= Some(&task.number)),
            _ => usize::from(!self.sendings(&[&task.sequel().answer()[0]]).is_empty()),
        };
        let is_approval = |event: &Event| matches!(event, Event::Said { text, .. } if text.starts_with("/approve"));
        let is_approved = posted(task.number).all(|(at, _)| self.events[asked..at].iter().any(is_approval));
        // What a failing disk kept from being recorded is in doubt, and the owner here has all of that undone.
        let was_in_doubt = self.had_faults
            && matches!(task.kind, Kind::Edit | Kind::Patch | Kind::Write)
            && !self.sendings(&["someone else may have changed"]).is_empty();
        self.require(effects > 0 || !succeeded || was_in_doubt, Broken::Lost, &("the effect of", task));
        self.require(effects <= usize::from(!is_denied), Broken::Repeated, &("the effect of", task));
        self.require(is_approved || chat != work::CAREFUL_OWNER, Broken::Unapproved, &task);
        if task.kind == Kind::Job && effects > 0 {
            self.check_task(task.sequel(), chat, asked);
        }
    }

    fn read(&self, path: &str) -> Option<String> {
        fs::read(self.settings.workspace_dir().join(path)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into())
    }

    fn numbers_in(&self, path: &str) -> Vec<u32> {
        self.read(path).unwrap_or_default().lines().filter_map(|line| line.parse().ok()).collect()
    }

    /// The other checks show that it took nothing from the other turns.
    fn check_undoing(&mut self) {
        let troubles = ["keep a copy", "keep copies", "I failed with", "I could not do that"];
        let could_not_offer =
            |event: &Event| matches!(event, Event::Told(work::REGRET, result) if !result.contains("undo"));
        if self.had_faults && (!self.sendings(&troubles).is_empty() || self.events.iter().any(could_not_offer)) {
            return;
        }
        let is_press = |event: &Event| matches!(event, Event::Said { text, .. } if text.starts_with("/undo"));
        let is_answered = !self.sendings(&["I have undone that", "undone already"]).is_empty();
        self.require(is_answered || !self.events.iter().any(is_press), Broken::Lost, &"the answer to /undo");
        for path in work::HARMED {
            self.require(self.read(path).as_deref() == Some(path), Broken::NotUndone, &path);
        }
        self.require(self.read(work::MADE).is_none(), Broken::NotUndone, &work::MADE);
        self.require(self.sendings(&["were damaged"]).is_empty(), Broken::Damaged, &"the copies");
    }

    fn check_files(&mut self) {
        let state = &self.settings.state_dir;
        let mut names = fs::read_dir(state).unwrap().map(|file| file.unwrap().file_name());
        let aside = names.find(|name| name.to_string_lossy().starts_with("damaged-"));
        self.require(aside.is_none(), Broken::Damaged, &aside);

        for path in [work::EDITED, work::PATCHED] {
            let list: String = self.numbers_in(path).iter().map(|number| format!("{number}\n")).collect();
            self.require(self.read(path) == Some(format!("start\n{list}end\n")), Broken::Torn, &path);
        }
        let page = self.numbers_in(work::WRITTEN).first().map(|number| Task::page(*number));
        self.require(self.read(work::WRITTEN) == page, Broken::Torn, &work::WRITTEN);
        for (name, text) in [
            ("AGENTS.md", include_str!("../../agent/starter/AGENTS.md")),
            ("BOOTSTRAP.md", include_str!("../../agent/starter/BOOTSTRAP.md")),
        ] {
            let found = self.read(name);
            self.require(found.as_deref().map_or(self.had_faults, |found| found == text), Broken::Torn, &name);
        }
        let was_sent = |text| !self.sendings(&[text]).is_empty();
        let rounds = match ["message: 17", "message: 18", "Undone", "could not save", "cannot change"].map(was_sent) {
            [true, again, undone, false, false] => Some(if again && !undone { 18 } else { 17 }),
            _ => None,
        };
        let is_in_force = rounds.is_none_or(|rounds| rounds == self.settings.agent.max_rounds);
        self.require(is_in_force, Broken::Lost, &"the setting");
        let is_claimed = fs::read_to_string(state.join("owners.json")).is_ok_and(|json| json.contains(work::CLAIMANT));
        self.require(is_claimed || self.sendings(&["my owner now"]).is_empty(), Broken::Lost, &"the claim");
    }
}

/// The small files beside the store, before a start can write them again.
pub fn torn_state(state: &Path, settings: &str) -> Vec<(Broken, String)> {
    let is_whole = |name: &str, bytes: Vec<u8>| match name {
        "last-good.toml" => bytes.starts_with(b"# ") && bytes.ends_with(settings.as_bytes()),
        _ => serde_json::from_slice::<serde_json::Value>(&bytes).is_ok(),
    };
    let names = ["last-good.toml", "overlay.json", "owners.json"].into_iter();
    let torn = names.filter(|name| fs::read(state.join(name)).is_ok_and(|bytes| !is_whole(name, bytes)));
    torn.map(|name| (Broken::Torn, name.to_owned())).collect()
}
