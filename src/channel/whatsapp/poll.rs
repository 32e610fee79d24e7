//! Our place in the agent's updates, and which sender is its creator.

use std::time::{Duration, Instant};

use serde_json::json;

use super::api::Sent;
use super::update::Updates;
use super::{Creator, WhatsApp};
use crate::channel::cache::Cache;
use crate::channel::{Batch, CallError, Content, Fault, MOST_IN_A_BATCH, comes_with_secret, locked};
use crate::types::text::fingerprint;

const POLL_SECONDS: u32 = 25;
/// The fault may have been an answer that was too long to read.
const MOST_AFTER_A_FAULT: usize = 4;
/// Passing over a long backlog stops this often to show that we are alive.
const PASSING_AT_A_TIME: Duration = Duration::from_secs(20);
const GREETING: &str = "You made this agent, so you are my owner.";
const PASSED_OVER: &str = "I have passed over what you wrote here until now. Say what you need, or send /help.";
const SOMEONE_ELSE: &str = "Someone else has written to me here. I answer only you.";

/// What only the receiving thread uses.
#[derive(Default)]
pub struct Position {
    /// After a fault the next poll is short, so that success is known at once.
    is_well: bool,
    has_failed: bool,
    /// How far the backlog has been passed over, and who wrote last in it.
    passed: (i64, String),
    name: String,
    strangers: Cache<()>,
}

/// Stored as `KEY OFFSET CREATOR MESSAGE`. Another key may be another agent's, whose offsets mean something else.
#[derive(Default)]
struct Cursor {
    offset: i64,
    /// Both are empty until the creator has written.
    creator: String,
    message: String,
}

impl Cursor {
    fn read(text: &str, key: &str) -> Option<Self> {
        let mut words = text.strip_prefix(&format!("{:x} ", fingerprint(key)))?.split(' ').map(str::to_owned);
        Some(Self { offset: words.next()?.parse().ok()?, creator: words.next()?, message: words.next()? })
    }

    fn write(&self, key: &str) -> String {
        format!("{:x} {} {} {}", fingerprint(key), self.offset, self.creator, self.message)
    }
}

impl WhatsApp {
    pub(super) fn next_batch(&self, at: &mut Position, cursor: Option<&str>) -> Result<Batch, CallError> {
        let batch = match cursor.and_then(|cursor| Cursor::read(cursor, self.api.key())) {
            Some(cursor) => self.poll(at, cursor),
            None => self.pass_over_backlog(at),
        };
        (at.is_well, at.has_failed) = (batch.is_ok(), batch.is_err());
        batch
    }

    fn poll(&self, at: &mut Position, mut cursor: Cursor) -> Result<Batch, CallError> {
        self.resume_from(&cursor);
        let Some(updates) = self.updates(at, cursor.offset, if at.is_well { POLL_SECONDS } else { 0 })? else {
            return Ok(Batch::default());
        };
        let mut messages = Vec::new();
        for message in updates.messages() {
            if !self.is_creator(at, &message.from, GREETING)? {
                continue;
            }
            updates.name_of(&message.from).into_iter().for_each(|name| at.name = name);
            let inbound = message.inbound(&at.name, &|id| self.quotable.get(id));
            if let Content::Text { text, extras, .. } = &inbound.content {
                if !text.is_empty() && !comes_with_secret(text, !extras.files.is_empty()) {
                    self.keep_for_quoting(&message.id, text);
                }
                cursor.message.clone_from(&message.id);
            }
            cursor.creator.clone_from(&message.from);
            messages.push(inbound);
        }
        cursor.offset = updates.next_offset.max(cursor.offset);
        Ok(Batch { messages, cursor: Some(cursor.write(self.api.key())) })
    }

    /// WhatsApp keeps 30 days of messages, which another program or an earlier card may have obeyed already.
    fn pass_over_backlog(&self, at: &mut Position) -> Result<Batch, CallError> {
        let start = Instant::now();
        while let Some(updates) = self.updates(at, at.passed.0, 0)?.filter(|it| it.next_offset > at.passed.0) {
            (at.passed.0, at.has_failed) = (updates.next_offset, false);
            updates.messages().last().into_iter().for_each(|message| at.passed.1.clone_from(&message.from));
            if start.elapsed() > PASSING_AT_A_TIME {
                return Ok(Batch::default());
            }
        }
        let (offset, writer) = at.passed.clone();
        let is_creator = !writer.is_empty() && self.is_creator(at, &writer, &format!("{GREETING} {PASSED_OVER}"))?;
        let cursor = Cursor { offset, creator: if is_creator { writer } else { String::new() }, ..Cursor::default() };
        self.resume_from(&cursor);
        Ok(Batch { messages: Vec::new(), cursor: Some(cursor.write(self.api.key())) })
    }

    fn updates(&self, at: &Position, offset: i64, seconds: u32) -> Result<Option<Updates>, CallError> {
        self.api.updates(offset, if at.has_failed { MOST_AFTER_A_FAULT } else { MOST_IN_A_BATCH }, seconds)
    }

    fn resume_from(&self, Cursor { creator, message, .. }: &Cursor) {
        let mut chat = locked(&self.chat);
        if let Creator::NotLookedFor = chat.creator {
            chat.creator = if creator.is_empty() { Creator::HasNotWritten } else { Creator::Known(creator.clone()) };
        }
        if chat.stored_message != *message {
            (chat.stored_message, chat.typing_since) = (message.clone(), None);
        }
    }

    /// An agent can write only to its creator, so a greeting that is taken proves them. Their id changes with their
    /// number, but while the one that we know is still reached, another is a stranger's.
    fn is_creator(&self, at: &Position, sender: &str, greeting: &str) -> Result<bool, CallError> {
        let known = locked(&self.chat).creator.clone();
        let reached = match known {
            Creator::Known(known) if known == sender => return Ok(true),
            _ if at.strangers.get(sender).is_some() => return Ok(false),
            Creator::Known(known) => self.tell(&known, SOMEONE_ELSE)?,
            Creator::NotLookedFor | Creator::HasNotWritten => None,
        };
        let is_creator = match reached {
            Some(sent) => sent.reader == sender,
            None => self.tell(sender, greeting)?.is_some(),
        };
        if is_creator {
            tracing::info!(audit = "claim", channel = "whatsapp", sender, "found the agent's creator");
            locked(&self.chat).creator = Creator::Known(sender.to_owned());
        } else {
            tracing::warn!(audit = "refusal", channel = "whatsapp", sender, "left out someone who is not the creator");
            at.strangers.set(sender, ());
        }
        Ok(is_creator)
    }

    /// `None` if WhatsApp will not write to them.
    fn tell(&self, person: &str, words: &str) -> Result<Option<Sent>, CallError> {
        match self.api.send(person, "text", &json!({ "body": words }), None) {
            Err(CallError::Fault(Fault::Away(_) | Fault::Refused(_))) => Ok(None),
            sent => sent.map(Some),
        }
    }
}
