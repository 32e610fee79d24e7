//! What is recorded: who changed which path from what to what.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::types::{SessionKey, UnixMs, text};
use crate::workspace::TreePath;

const PERSONA_FILES: [&str; 7] =
    ["MEMORY.md", "USER.md", "SOUL.md", "IDENTITY.md", "AGENTS.md", "TOOLS.md", "HEARTBEAT.md"];
pub const BLOCK: u64 = 4096;

/// Short enough to type, where a chat has no buttons.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TurnId(u64);

impl TurnId {
    /// The same for the same `name`.
    pub fn of(name: &str) -> Self {
        let print = text::fingerprint(name);
        Self((print ^ print >> 40) & 0xff_ffff_ffff)
    }

    pub fn random() -> Self {
        Self::of(&text::random_code(12))
    }

    pub fn parse(word: &str) -> Option<Self> {
        u64::from_str_radix(word, 16).ok().map(Self)
    }
}

impl fmt::Display for TurnId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:010x}", self.0)
    }
}

/// What is undone at one press.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Turn {
    pub id: TurnId,
    pub occasion: Occasion,
}

/// By what an owner can recognise a turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Occasion {
    Unknown,
    Message {
        session: SessionKey,
        sender: String,
        words: String,
    },
    Job(String),
    /// All of one day's checks.
    Watcher(String),
    /// One pass over the notes.
    Tidying,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Author {
    /// A person, another program, or peaclaw itself with no tool.
    Other,
    Tool {
        name: String,
        turn: Turn,
        began: UnixMs,
    },
    /// It has an id too, so that it can be undone.
    Undo {
        id: TurnId,
        of: Selection,
    },
}

impl Author {
    pub fn turn(&self) -> Option<TurnId> {
        match self {
            Self::Other => None,
            Self::Tool { turn: Turn { id, .. }, .. } | Self::Undo { id, .. } => Some(*id),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Selection {
    Turn(TurnId),
    /// What one step did to the memory and persona files.
    Edit(u64),
}

/// Those of a step's authors who may have made a change, one bit each.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Suspects(u64);

impl Suspects {
    pub const MOST: usize = 64;
    /// The first author of every step is `Author::Other`.
    pub const OTHER: Self = Self(1);

    pub fn of(places: impl Iterator<Item = usize>) -> Self {
        Self(places.filter(|place| *place < Self::MOST).fold(0, |bits, place| bits | 1 << place))
    }

    pub fn and(self, others: Self) -> Self {
        Self(self.0 | others.0)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn meets(self, others: Self) -> bool {
        self.0 & others.0 != 0
    }

    pub fn is_within(self, others: Self) -> bool {
        self.0 & !others.0 == 0
    }

    pub fn among(self, authors: &[Author]) -> impl DoubleEndedIterator<Item = (usize, &Author)> {
        authors.iter().enumerate().filter(move |(place, _)| self.meets(Self::of([*place].into_iter())))
    }
}

/// All that one look found changed. Its `Change`s follow it in its file, in the order of their paths.
#[derive(Serialize, Deserialize)]
pub struct Step {
    pub number: u64,
    pub time: Time,
    /// The ledger's count of retired bytes before this step added to it.
    pub retired_before: u64,
    pub authors: Vec<Author>,
    /// Those who are suspected of anything in it.
    pub involved: Suspects,
}

impl Step {
    pub fn involved(&self) -> impl DoubleEndedIterator<Item = (usize, &Author)> {
        self.involved.among(&self.authors)
    }
}

/// The wall clock, and beside it one that no leap of the wall clock moves by more than a day.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Time {
    pub wall: UnixMs,
    pub steady: UnixMs,
}

impl Time {
    pub const DAY: std::time::Duration = std::time::Duration::from_secs(86_400);

    pub fn advanced_to(self, wall: UnixMs) -> Self {
        Self { wall, steady: self.steady.plus(wall.since(self.wall).min(Self::DAY)) }
    }

    /// What both clocks agree on.
    pub fn since(self, earlier: Self) -> std::time::Duration {
        self.wall.apart(earlier.wall).min(self.steady.since(earlier.steady))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Change {
    pub path: TreePath,
    pub before: Version,
    pub after: Version,
    pub suspects: Suspects,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Version {
    /// Nothing, or what holds no data, such as a socket.
    Absent,
    File(FileCopy),
    /// A file that was too large to copy, or could not be read.
    Unkept {
        bytes: u64,
        modified: Modified,
    },
    Folder {
        mode: u32,
    },
    Link(Vec<u8>),
}

/// Seconds and nanoseconds.
pub type Modified = (i64, u32);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileCopy {
    pub number: u64,
    pub bytes: u64,
    pub checksum: u32,
    pub mode: u32,
    pub modified: Modified,
}

impl Version {
    /// What its copy takes of the disk.
    pub fn weight(&self) -> u64 {
        if let Self::File(copy) = self { weight(copy.bytes) } else { 0 }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub fn is_unkept(&self) -> bool {
        matches!(self, Self::Unkept { .. })
    }

    /// A file's size and time, which a move leaves as they are.
    pub fn likeness(&self) -> Option<(u64, Modified)> {
        match *self {
            Self::File(FileCopy { bytes, modified, .. }) | Self::Unkept { bytes, modified } => Some((bytes, modified)),
            _ => None,
        }
    }
}

pub fn weight(bytes: u64) -> u64 {
    bytes.max(1).div_ceil(BLOCK).saturating_mul(BLOCK)
}

/// Windows and macOS let another case pass, so it does here.
pub fn is_persona_file(path: &TreePath) -> bool {
    let mut names = path.names();
    let is_listed = |name: &[u8]| PERSONA_FILES.iter().any(|file| name.eq_ignore_ascii_case(file.as_bytes()));
    names.next().is_some_and(is_listed) && names.next().is_none()
}

/// A persona file, the folder `memory`, or anything in that.
pub fn is_memory(path: &TreePath) -> bool {
    is_persona_file(path) || path.names().next().is_some_and(|name| name.eq_ignore_ascii_case(b"memory"))
}

/// Some of many paths, for a message.
#[derive(Clone, Debug, Default)]
pub struct Names {
    pub count: usize,
    pub first: Vec<String>,
}

impl Names {
    pub const SHOWN: usize = 5;

    pub fn add(&mut self, path: &TreePath) {
        self.count += 1;
        if self.first.len() < Self::SHOWN {
            self.first.push(text::line(&path.to_string(), 100));
        }
    }
}
