//! Forgetting, in what is stored of a conversation. Entries keep their numbers, and calls their results.

use std::time::Duration;

use super::scope::Claim;
use super::{Failure, Found};
use crate::gateway::inbox::Input;
use crate::gateway::state::State;
use crate::host::task;
use crate::store::{Order, StoreError, transcript};
use crate::types::transcript::{Entry, Heard, Item, MEANWHILE, Origin, Role};
use crate::types::{Phrases, Presentation, SessionKey};

/// So many entries are read at a time, and chats are served in between.
const STEP: usize = 256;
const PATIENCE: Duration = Duration::from_secs(60);

/// The next entries from `from` on, which moves past them.
fn step(state: &State, session: &SessionKey, from: &mut u64) -> Result<Vec<(u64, Entry)>, StoreError> {
    let (mut entries, mut bytes) = (Vec::new(), 0);
    state.db.entries(session, *from, Order::OldestFirst, &mut |number, entry| {
        (*from, bytes) = (number + 1, bytes + entry.bytes());
        entries.push((number, entry));
        entries.len() < STEP && bytes < STEP << 10
    })?;
    Ok(entries)
}

/// Adds to `found` what is the person's to erase here, and says whether they have said it themselves.
pub(super) async fn search(
    state: &State,
    session: &SessionKey,
    claim: &Claim,
    phrases: &Phrases,
    found: &mut Found,
) -> Result<bool, StoreError> {
    let (mut from, mut has_said, mut here, mut eraser) = (0, false, Found::default(), Eraser::new(claim, phrases));
    while claim.is_theirs()
        && let entries @ [_, ..] = &mut step(state, session, &mut from)?[..]
    {
        for (_, entry) in entries {
            let (text, role) = (entry.text(), entry.role());
            if eraser.erase(entry) {
                here.in_messages += 1;
                has_said |= here.quote(phrases, &eraser.overheard) > 0;
                has_said |= matches!(role, Role::User | Role::Files) && !eraser.is_anothers && phrases.are_in(&text);
                // What a tool gave back is shown only for want of anything better.
                if !eraser.is_anothers && (matches!(role, Role::User | Role::Assistant) || here.sentences.is_empty()) {
                    here.quote(phrases, &text);
                }
            }
        }
        tokio::task::yield_now().await;
    }
    if has_said || *claim == Claim::Whole {
        found.add(phrases, &here);
    }
    Ok(has_said)
}

/// A turn in flight would write back what it has in memory. One that is itself a forgetting has nothing there.
pub async fn wait_for_turn(state: &State, session: &SessionKey) -> Result<(), Failure> {
    let is_forgetting =
        || state.inbox.rows_of(session).first().is_some_and(|it| matches!(it.1.input, Input::Forget(_)));
    let is_busy = || state.inbox.has_turn(session) && !is_forgetting();
    task::wait_while(PATIENCE, is_busy).await;
    if is_busy() { Err("other work that has it before it is still going on".into()) } else { Ok(()) }
}

pub async fn erase(state: &State, session: &SessionKey, claim: &Claim, phrases: &Phrases) -> Result<(), Failure> {
    let mut eraser = Eraser::new(claim, phrases);
    edit(state, session, &mut |entry| eraser.erase(entry), phrases, claim.is_theirs()).await
}

/// Stores the entries that `change` says it has changed, and takes the phrases out of the prompt.
pub(super) async fn edit(
    state: &State,
    session: &SessionKey,
    change: &mut dyn FnMut(&mut Entry) -> bool,
    phrases: &Phrases,
    with_summary: bool,
) -> Result<(), Failure> {
    let mut from = 0;
    loop {
        let (mut tx, mut entries) = (state.db.begin(), step(state, session, &mut from)?);
        let is_last = entries.is_empty();
        entries.retain_mut(|(_, entry)| change(entry));
        let prompt = |is_stale| state.db.erase_from_prompt(session, phrases, with_summary, is_stale);
        if !entries.is_empty() || is_last && !prompt(false)?.is_empty() {
            wait_for_turn(state, session).await?;
            for (key, entry) in entries.iter().map(|(number, entry)| (transcript::key(session, *number), entry)) {
                // It may have been deleted during the wait.
                if tx.get::<Entry>(&key)?.is_some() {
                    tx.put(&key, entry);
                }
            }
            tx.write(prompt(true)?);
            crate::memory::forget(&state.settings(), session);
            tx.commit()?;
        }
        if is_last {
            return Ok(());
        }
        tokio::task::yield_now().await;
    }
}

/// It is given a session's entries in order.
struct Eraser<'a> {
    claim: &'a Claim,
    phrases: &'a Phrases,
    /// Whether the last entry was another person's message, or a file of that.
    is_anothers: bool,
    /// What the person said in the last entry without calling on the assistant.
    overheard: String,
}

impl<'a> Eraser<'a> {
    fn new(claim: &'a Claim, phrases: &'a Phrases) -> Self {
        Self { claim, phrases, is_anothers: false, overheard: String::new() }
    }

    /// Each line is a message, as `#5 Name (id): words`, or a reaction that quotes one.
    fn erase_overheard(&mut self, own_id: &str, text: &mut String) -> bool {
        let mut kept = String::new();
        for line in text.split_inclusive('\n') {
            let said = line.split_once("): ").and_then(|(who, words)| Some((who.rsplit_once(" (")?.1, words)));
            match said.filter(|(id, _)| id.to_lowercase() == own_id) {
                Some((_, words)) => {
                    let mut rest = words.to_owned();
                    self.phrases.erase(&mut rest);
                    self.overheard.push_str(words);
                    kept.extend([&line[..line.len() - words.len()], rest.as_str()]);
                }
                None if line.starts_with('#') || !line.contains(" #") => kept.push_str(line),
                None => {
                    let mut reaction = line.to_owned();
                    self.phrases.erase(&mut reaction);
                    kept.push_str(&reaction);
                }
            }
        }
        std::mem::replace(text, kept) != *text
    }

    /// Says whether the entry has changed.
    fn erase(&mut self, entry: &mut Entry) -> bool {
        self.is_anothers = match entry.sender() {
            Some(sender) => matches!(self.claim, Claim::OwnPart(id) if *id != sender.id.to_lowercase()),
            None => self.is_anothers && matches!(entry.role(), Role::Files | Role::Pictures),
        };
        self.overheard.clear();
        if let (Claim::OwnPart(id), Item::Heard(Heard { text, origin: Origin::Context, .. })) =
            (self.claim, &mut entry.item)
            && text.starts_with(MEANWHILE.0)
        {
            return self.erase_overheard(id, text);
        }
        let erase = |text: &mut String| self.phrases.erase(text);
        match &mut entry.item {
            Item::Heard(Heard { text, origin: Origin::Context, .. }) => {
                (self.claim.is_theirs() || text.contains(" now reads:]\n")) && erase(text)
            }
            Item::Heard(Heard { text, origin: Origin::Recalled, .. }) => erase(text),
            _ if !self.claim.is_theirs() => false,
            Item::Heard(Heard { text, origin: Origin::Person(said), .. }) => {
                said.quoted.as_mut().is_some_and(erase) | (!self.is_anothers && erase(text))
            }
            _ if self.is_anothers => false,
            Item::Heard(Heard { text, .. }) => erase(text),
            Item::ToolResult(result) => erase(&mut result.text),
            Item::Pictures(pictures) => {
                pictures.iter_mut().fold(false, |any, picture| match &mut picture.presentation {
                    Presentation::Described(description) => erase(description) | any,
                    _ => any,
                })
            }
            Item::Reply(reply) => reply.edit(&erase, &|bytes| self.phrases.are_in_bytes(bytes)),
            Item::Event(event) => event.edit(&erase),
        }
    }
}
