//! Who may be changing the workspace just now, and which of them a change is put down to.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::activity::Activity;
use super::step::{Author, Suspects};
use crate::types::{UnixMs, locked};
use crate::workspace::TreePath;

/// How far the time on a file may lag behind the clock.
pub const TICK: Duration = Duration::from_millis(20);

/// Where a call can make changes.
#[derive(Clone, Serialize, Deserialize)]
pub enum Scope {
    Anywhere,
    /// These, and the folders above them.
    Paths(Vec<TreePath>),
}

impl Scope {
    pub fn covers(&self, path: &TreePath) -> bool {
        match self {
            Self::Anywhere => true,
            Self::Paths(paths) => paths.iter().any(|named| path.holds(named)),
        }
    }

    pub fn is_anywhere(&self) -> bool {
        matches!(self, Self::Anywhere)
    }
}

#[derive(Clone)]
pub struct Writer {
    pub author: Author,
    pub scope: Scope,
    /// It also tells one writer from another.
    pub activity: Arc<Mutex<Activity>>,
    pub watch: Watch,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Watch {
    /// There was a look just before it began.
    Whole,
    /// That look failed, so what is found may be older than it.
    Late,
    /// It has ended with no look, so what is found may be younger than it.
    Lost,
}

/// What there is to go by.
pub struct Evidence<'a> {
    pub path: &'a TreePath,
    /// When the file last changed, if it is still there.
    pub changed: Option<UnixMs>,
    /// It belongs to a user that commands do not run as.
    pub is_foreign: bool,
    /// It may have been there all along, or was put there by peaclaw for someone.
    pub is_no_commands: bool,
}

#[derive(Default)]
pub struct Writers {
    pub list: Vec<Writer>,
    /// When the last look at the whole workspace began.
    pub surveyed: UnixMs,
}

impl Writers {
    pub fn add(&mut self, writer: Writer) {
        if self.list.len() + 1 == Suspects::MOST {
            self.list.remove(self.list.iter().position(|writer| writer.watch == Watch::Lost).unwrap_or(0));
        }
        self.list.push(writer);
    }

    pub fn authors(&self) -> Vec<Author> {
        [Author::Other].into_iter().chain(self.list.iter().map(|writer| writer.author.clone())).collect()
    }

    /// Never empty.
    pub fn suspects(&self, Evidence { path, changed, is_foreign, is_no_commands }: Evidence) -> Suspects {
        let now = UnixMs::now();
        // The files in a folder that was moved keep their times.
        let (from, to) = match changed.filter(|at| (self.surveyed..=now).contains(at)) {
            Some(at) => (UnixMs(at.0 - 1), at.plus(TICK).min(now)),
            None => (self.surveyed, now),
        };
        let names_it = |writer: &Writer| !writer.scope.is_anywhere() && writer.scope.covers(path);
        let is_named = self.list.iter().any(|writer| names_it(writer) && writer.watch != Watch::Lost);
        let could_have = |writer: &Writer| match writer.author {
            _ if is_named || !writer.scope.is_anywhere() => names_it(writer),
            Author::Tool { .. } => !is_no_commands && !locked(&writer.activity).slept_through(from, to),
            _ => true,
        };
        let (mut suspects, mut is_open) = (Suspects::default(), is_foreign && !is_named);
        for (place, writer) in (1..).zip(&self.list).filter(|(_, writer)| could_have(writer)) {
            suspects = suspects.and(Suspects::of([place].into_iter()));
            is_open |= writer.watch != Watch::Whole;
        }
        if is_open || suspects.is_empty() { suspects.and(Suspects::OTHER) } else { suspects }
    }
}
