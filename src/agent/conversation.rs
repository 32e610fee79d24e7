//! The part of a session that the model sees, held in memory for one turn.

use serde::{Deserialize, Serialize};

use super::choice::{Choice, Told};
use super::prompt::Seen;
use crate::store::transcript::{self, Entry};
use crate::store::{Batch, Key, Kind, Order, Record, Store, StoreError};
use crate::types::{Message, ModelRef, Rights, SessionKey, ToolCall, ToolResult, ToolSpec, UnixMs};

const ELIDED: &str = "[This result was removed to save room.]";

/// Rewritten only when it changes, which a plain turn does not do. Its numbers are the transcript's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Session {
    /// The first entry that the model sees.
    pub start: u64,
    /// The first entry of the epoch. Thinking before it was signed against another prefix.
    pub fresh_from: u64,
    /// Tool results before this entry are left out.
    pub elide_before: u64,
    pub epoch: Option<Epoch>,
    /// Stands for what was said before `start`.
    pub summary: String,
    pub told: Told,
}

impl Record for Session {
    const KIND: Kind = Kind::Session;
}

/// The fixed start of every request. It is stored so that not even a restart or an upgrade changes a byte of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    pub model: ModelRef,
    pub rights: Rights,
    pub system: String,
    pub tools: Vec<ToolSpec>,
    pub seen: Vec<Seen>,
    /// The window in tokens, if the provider showed it to be smaller than we took it for.
    pub window: Option<u32>,
    /// What we took it for. When the settings change that, what was learned is forgotten.
    pub stated_window: u32,
}

/// How one turn departs from the settings. It is not stored.
#[derive(Clone, Default)]
pub struct Manner {
    pub model: Option<ModelRef>,
    /// Whether the prompt holds only what a guest may see, which is little.
    pub light: bool,
}

impl Manner {
    /// The rights by which the prompt's sections are chosen.
    pub fn sight(&self, rights: Rights) -> Rights {
        if self.light { Rights::Guest } else { rights }
    }
}

#[derive(Clone)]
pub struct Conversation {
    pub manner: Manner,
    key: SessionKey,
    choice: Choice,
    session: Session,
    session_changed: bool,
    messages: Vec<Message>,
    /// The number that the next entry gets.
    next: u64,
    unsaved: Vec<(u64, Entry)>,
}

impl Conversation {
    pub fn load(store: &Store, key: &SessionKey) -> Result<Self, StoreError> {
        let session: Session = store.get(&Key::name(key.as_str()))?.unwrap_or_default();
        let (mut messages, mut next) = (Vec::new(), session.start);
        transcript::read(store, key, session.start, Order::OldestFirst, &mut |number, mut entry| {
            if let Message::ToolResult(result) = &mut entry.message
                && number < session.elide_before
            {
                result.text = ELIDED.to_owned();
            }
            messages.push(entry.message);
            next = number + 1;
            true
        })?;
        let choice = Choice::load(store, key)?;
        Ok(Self {
            manner: Manner::default(),
            key: key.clone(),
            choice,
            session,
            session_changed: false,
            messages,
            next,
            unsaved: Vec::new(),
        })
    }

    /// The number of the first entry that the model sees. A summary with nothing after it holds on to the last entry,
    /// since a session is found, and so deleted, only by its transcript.
    pub fn window_start(store: &Store, key: &SessionKey) -> Result<u64, StoreError> {
        let session: Session = store.get(&Key::name(key.as_str()))?.unwrap_or_default();
        let last = if session.summary.is_empty() { None } else { transcript::last(store, key)? };
        Ok(last.map_or(session.start, |(last, _)| session.start.min(last)))
    }

    /// For a transcript that was written elsewhere.
    pub fn begin_at(batch: &mut Batch, key: &SessionKey, start: u64, summary: String) {
        batch.put(&Key::name(key.as_str()), &Session { start, summary, ..Session::default() });
    }

    /// Deletes what is stored of a session besides its transcript.
    pub fn erase(batch: &mut Batch, key: &SessionKey) {
        batch.delete::<Session>(&Key::name(key.as_str()));
        batch.delete::<Choice>(&Key::name(key.as_str()));
    }

    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub fn next_number(&self) -> u64 {
        self.next
    }

    pub fn epoch(&self) -> Option<&Epoch> {
        self.session.epoch.as_ref()
    }

    /// The bytes of the system prompt and the tools.
    pub fn fixed_size(&self) -> usize {
        self.epoch().map_or(0, |epoch| epoch.system.len() + epoch.tools.iter().map(ToolSpec::size).sum::<usize>())
    }

    pub fn choice(&self) -> &Choice {
        &self.choice
    }

    pub fn summary(&self) -> &str {
        &self.session.summary
    }

    pub fn told(&self) -> &Told {
        &self.session.told
    }

    pub fn set_told(&mut self, told: Told) {
        self.session_changed |= self.session.told != told;
        self.session.told = told;
    }

    /// Has the next answer say that messages were left out with no summary.
    pub fn note_cut(&mut self) {
        self.set_told(Told { cut_untold: true, ..self.told().clone() });
    }

    pub fn epoch_mut(&mut self) -> Option<&mut Epoch> {
        self.session_changed = true;
        self.session.epoch.as_mut()
    }

    pub fn begin_epoch(&mut self, epoch: Epoch) {
        // Whoever chose another model needs no word that the old one's fallback has stopped answering.
        if self.epoch().is_some_and(|old| old.model != epoch.model) {
            self.session.told.stand_in = None;
        }
        self.session.epoch = Some(epoch);
        self.prefix_changed();
    }

    /// The index in `messages` at which the epoch began.
    pub fn fresh_from(&self) -> usize {
        let fresh = usize::try_from(self.next.saturating_sub(self.session.fresh_from)).unwrap_or(usize::MAX);
        self.messages.len().saturating_sub(fresh)
    }

    pub fn push(&mut self, message: Message) {
        self.unsaved.push((self.next, Entry { at: UnixMs::now(), message: message.clone() }));
        self.messages.push(message);
        self.next += 1;
    }

    /// Begins an empty conversation with what the model sees of another.
    pub fn fork(&mut self, parent: Self) {
        parent.messages.into_iter().for_each(|message| self.push(message));
        self.close_open_calls("still running in the conversation that this one branched from");
        self.session.summary = parent.session.summary;
        self.prefix_changed();
    }

    pub fn replace_last(&mut self, message: Message) {
        if self.messages.pop().is_some() {
            self.next -= 1;
            self.unsaved.retain(|(number, _)| *number != self.next);
        }
        self.push(message);
    }

    pub fn enclosures(&mut self) -> impl Iterator<Item = &mut crate::types::Enclosure> {
        self.messages.iter_mut().flat_map(|message| match message {
            Message::Enclosed(files) => files.as_mut_slice(),
            _ => &mut [],
        })
    }

    /// Starts afresh. The transcript keeps what was said.
    pub fn reset(&mut self) {
        self.summarise(self.messages.len(), String::new());
        self.session.epoch = None;
        self.session.told = Told::default();
    }

    /// Puts `summary` in place of the first `count` messages and the earlier summary, from the next epoch on.
    pub fn summarise(&mut self, count: usize, summary: String) {
        self.forget(count);
        self.session.summary = summary;
    }

    /// Takes the first `count` messages out of the model's sight.
    pub fn forget(&mut self, count: usize) {
        self.messages.drain(..count.min(self.messages.len()));
        self.session.start = self.next - self.messages.len() as u64;
        self.prefix_changed();
    }

    /// Empties the tool results among the first `count` messages.
    pub fn elide(&mut self, count: usize) {
        for message in self.messages.iter_mut().take(count) {
            if let Message::ToolResult(result) = message {
                result.text = ELIDED.to_owned();
            }
        }
        self.session.elide_before = self.next - self.messages.len().saturating_sub(count) as u64;
        self.prefix_changed();
    }

    fn prefix_changed(&mut self) {
        self.session.fresh_from = self.next;
        self.session_changed = true;
    }

    /// The messages since the user last spoke.
    pub fn turn(&self) -> &[Message] {
        self.messages.rsplit(|message| matches!(message, Message::User(_))).next().unwrap_or_default()
    }

    /// The first call of the last reply that has no result. Results follow in the order of their calls.
    pub fn open_call(&self) -> Option<ToolCall> {
        let results = self.messages.iter().rev().take_while(|last| matches!(last, Message::ToolResult(_))).count();
        match self.messages.iter().nth_back(results)? {
            Message::Assistant(reply) => reply.calls().nth(results).cloned(),
            _ => None,
        }
    }

    pub fn close_open_calls(&mut self, why: &str) {
        while let Some(call) = self.open_call() {
            self.push(Message::ToolResult(ToolResult { call_id: call.id, text: why.to_owned(), failed: true }));
        }
    }

    /// What the store does not have yet.
    pub fn unsaved(&self) -> Batch {
        let mut batch = Batch::default();
        for (number, entry) in &self.unsaved {
            batch.put(&transcript::key(&self.key, *number), entry);
        }
        if self.session_changed {
            batch.put(&Key::name(self.key.as_str()), &self.session);
        }
        batch
    }

    pub fn mark_saved(&mut self) {
        self.unsaved.clear();
        self.session_changed = false;
    }
}
