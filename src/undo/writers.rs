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

/// The times of a file that has taken a path.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub born: Option<UnixMs>,
    pub modified: UnixMs,
    pub changed: UnixMs,
}

/// What a file's times say of where it came from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Made,
    /// It is older than the command, so it was moved.
    Moved,
    /// It came when the command's turn was over, and the owner may well have been at work.
    Unattended,
}

#[derive(Default)]
pub struct Writers {
    /// Commands can move files in from folders that have no copies.
    pub has_granted_folders: bool,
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

    /// The most that can be said for any of the suspects.
    pub fn origin(&self, suspects: Suspects, Arrival { born, modified, changed }: Arrival) -> Origin {
        // A move out of a granted folder is a copy, which only its old time tells from new work. But `tar` and `wget`
        // set old times too, so those count only where they must.
        let oldest = match born {
            Some(born) if self.has_granted_folders => born.min(modified),
            born => born.unwrap_or(modified),
        };
        let origin = |writer: &Writer| match writer.author {
            Author::Tool { began, .. } if writer.scope.is_anywhere() => match locked(&writer.activity).left {
                _ if oldest.plus(TICK) < began => Origin::Moved,
                Some(left) if born.unwrap_or(changed) > left => Origin::Unattended,
                _ => Origin::Made,
            },
            _ => Origin::Made,
        };
        let suspected = (1..).zip(&self.list).filter(|(place, _)| suspects.meets(Suspects::of([*place].into_iter())));
        suspected.map(|(_, writer)| origin(writer)).min().unwrap_or(Origin::Made)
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
