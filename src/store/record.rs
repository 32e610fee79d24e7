//! How a record is named and encoded.

use redb::TableDefinition;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A type that is stored. postcard goes by position, and a reader stops after the last field that it knows.
///
/// To change one, add fields at its end, keep `VERSION`, and read the shorter rows in `upgrade`. An earlier build then
/// still reads every row, as it must when an update fails its trial. Any other change needs a higher `VERSION` as well,
/// and an earlier build passes over those rows.
pub trait Record: Serialize + DeserializeOwned {
    const KIND: Kind;
    const VERSION: u8 = 1;

    /// Reads a row that an earlier build wrote: one of a lower version, or of this one with fewer fields. The row
    /// itself stays as it is until it is next put.
    fn upgrade(_version: u8, _body: &[u8]) -> Option<Self> {
        None
    }
}

macro_rules! kinds {
    ($($(#[$note:meta])* $name:ident = $number:literal,)*) => {
        /// The first byte of every key. A number is never reused.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Kind {
            $($(#[$note])* $name = $number,)*
        }

        impl Kind {
            pub(super) fn of(stored_key: &[u8]) -> Option<Self> {
                [$(Self::$name,)*].into_iter().find(|kind| stored_key.first() == Some(&(*kind as u8)))
            }
        }
    };
}

kinds! {
    Inbox = 1,
    Outbox = 2,
    Handled = 3,
    Turn = 4,
    Today = 5,
    Transcript = 6,
    Session = 7,
    Person = 8,
    Permit = 9,
    Noted = 10,
    Cursor = 11,
    PartsSent = 12,
    SpentDay = 20,
    Choice = 21,
    ModelQuestion = 22,
    Changing = 25,
    DeletedJob = 26,
    Job = 30,
    JobTie = 35,
    LastOutput = 36,
    FollowUps = 37,
    Lookout = 38,
    Size = 40,
    Origin = 41,
    QueueMode = 42,
    Child = 43,
    Background = 44,
    McpTools = 60,
    Provenance = 61,
    Written = 62,
    Choices = 63,
    ChatOptions = 70,
    Suggestion = 80,
    Awaited = 81,
    Details = 87,
    DetailsCount = 88,
    NumberedButtons = 89,
    MovedGroup = 95,
    MatrixKeys = 97,
    Backup = 110,
    Imported = 111,
    Household = 120,
    Names = 121,
    Newcomer = 122,
    SpentByChat = 123,
    Node = 140,
    NodePairing = 141,
    Device = 150,
    Chore = 170,
    Folded = 171,
    Reviews = 172,
    PassedOver = 173,
    Forgetting = 174,
    Loss = 200,
}

pub(super) const QUEUE: &str = "queue";
pub(super) const RECORDS: &str = "records";
const TRANSCRIPTS: &str = "transcripts";
pub(super) const TABLES: [&str; 3] = [QUEUE, RECORDS, TRANSCRIPTS];

type Table<'a> = TableDefinition<'a, &'static [u8], &'static [u8]>;

pub(super) fn table(name: &str) -> Table<'_> {
    TableDefinition::new(name)
}

impl Kind {
    pub(super) fn table(self) -> Table<'static> {
        table(self.table_name())
    }

    /// Whether its rows count towards `Store::conversation_bytes`.
    pub(super) fn is_conversation(self) -> bool {
        matches!(self, Self::Transcript | Self::Session)
    }

    /// A commit rewrites a page for each level of each table that it touches, so what changes at every turn shares
    /// one small table.
    pub(super) fn table_name(self) -> &'static str {
        match self {
            Self::Inbox
            | Self::Outbox
            | Self::PartsSent
            | Self::Changing
            | Self::Handled
            | Self::Cursor
            | Self::Turn
            | Self::Size
            | Self::SpentByChat
            | Self::Today => QUEUE,
            Self::Transcript => TRANSCRIPTS,
            _ => RECORDS,
        }
    }

    /// What an owner would call these rows.
    pub(super) fn in_words(self) -> &'static str {
        match self {
            Self::Inbox | Self::ModelQuestion => "messages waiting for an answer",
            Self::Outbox => "messages waiting to be sent",
            Self::Turn | Self::Child | Self::Background | Self::Changing | Self::FollowUps => "tasks under way",
            Self::Transcript => "earlier messages",
            Self::Person => "paired people",
            Self::Household => "lists of who is family",
            Self::Names => "names of people",
            Self::Permit => "standing approvals",
            Self::DeletedJob => "deleted jobs",
            Self::Job => "reminders and schedules",
            Self::Today | Self::SpentDay | Self::SpentByChat => "records of spending",
            Self::Node | Self::NodePairing => "paired computers",
            Self::MatrixKeys => "keys for encrypted chats on Matrix",
            Self::Device => "signed-in browsers and paired apps",
            Self::Session => "summaries of conversations",
            Self::Choice | Self::Origin | Self::QueueMode | Self::ChatOptions => "settings of a chat",
            _ => "notes of my own",
        }
    }
}

/// Names and numbers in sequence, ordered as they read.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(Vec<u8>);

impl Key {
    pub fn name(name: &str) -> Self {
        Self::default().and_name(name)
    }

    pub fn number(number: u64) -> Self {
        Self::default().and_number(number)
    }

    pub fn and_name(mut self, name: &str) -> Self {
        self.0.extend(name.bytes().filter(|byte| *byte != 0));
        self.0.push(0);
        self
    }

    pub fn and_number(mut self, number: u64) -> Self {
        self.0.extend(number.to_be_bytes());
        self
    }

    pub fn first_name(&self) -> String {
        String::from_utf8_lossy(self.0.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
    }

    pub fn last_number(&self) -> u64 {
        self.0.last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
    }

    pub(super) fn stored(&self, kind: Kind) -> Vec<u8> {
        [&[kind as u8], self.0.as_slice()].concat()
    }

    pub(super) fn from_stored(bytes: &[u8]) -> Self {
        Self(bytes.get(1..).unwrap_or_default().to_vec())
    }

    /// The first stored key after all that begin with this one.
    pub(super) fn end(&self, kind: Kind) -> Vec<u8> {
        let mut end = self.stored(kind);
        while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
        if let Some(last) = end.last_mut() {
            *last += 1;
        }
        end
    }
}

pub(super) fn encode<R: Record>(record: &R) -> Vec<u8> {
    // Writing to a vector fails only for a sequence of unknown length, which no record has.
    postcard::to_extend(record, vec![R::VERSION]).unwrap_or_default()
}

pub(super) fn decode<R: Record>(bytes: &[u8]) -> Option<R> {
    let (&version, body) = bytes.split_first().filter(|(version, _)| **version <= R::VERSION)?;
    let current = if version == R::VERSION { decode_body(body) } else { None };
    current.or_else(|| R::upgrade(version, body))
}

/// Reads the body that `Record::upgrade` is given, as the type that wrote it.
pub fn decode_body<Old: DeserializeOwned>(body: &[u8]) -> Option<Old> {
    postcard::from_bytes(body).ok()
}
