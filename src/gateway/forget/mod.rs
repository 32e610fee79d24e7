//! Forgetting: showing a person where some words stand, and at their press erasing them from all that is theirs.
//!
//! The press is an inbox row, and every step can be done twice, so a restart takes it up and finishes it.

mod notes;
mod scope;
pub mod secrets;
mod transcripts;

use std::error::Error;

use serde::{Deserialize, Serialize};

use super::message::ChatMessage;
use super::party;
use super::state::State;
use crate::host::{disk, task};
use crate::store::{Key, Kind, Record};
use crate::tools::FAMILY_NOTES;
use crate::types::text::{self, first_word};
use crate::types::transcript::ChatEvent;
use crate::types::{Caller, Phrases, Rights, SessionKey};
use crate::undo::{Erasure, Undo};
use scope::Scope;

const SHOWN: usize = 8;
const CODE_LETTERS: usize = 6;
const HOW: &str = "Tell me in your own words what to forget, or send /forget with a name or a number from it. I will \
                   show you first what I find.";
const IS_ERASED: &str = "They pressed the button, and what they asked you to forget has been erased.";

type Failure = Box<dyn Error>;

/// One for each person in each conversation, from the question until the end of the erasing.
#[derive(Serialize, Deserialize)]
struct Request {
    code: String,
    /// Empty once all that is left to do is to write the store anew.
    phrases: Phrases,
    /// The conversations in which the person has said them. Erasing takes away the evidence of that.
    said_in: Vec<SessionKey>,
}

impl Record for Request {
    const KIND: Kind = Kind::Forgetting;
}

fn key_of(person: &Caller) -> Key {
    Key::name(person.session.as_str()).and_name(&person.sender.id)
}

#[derive(Default)]
struct Found {
    in_notes: usize,
    in_messages: usize,
    /// Different ones, and one more than are shown.
    sentences: Vec<String>,
}

impl Found {
    /// Returns how many `text` has.
    fn quote(&mut self, phrases: &Phrases, text: &str) -> usize {
        let sentences = phrases.sentences(text);
        for sentence in sentences.iter().map(|range| text::line(&text[range.clone()], usize::MAX)) {
            if self.sentences.len() <= SHOWN && !self.sentences.contains(&sentence) {
                self.sentences.push(sentence);
            }
        }
        sentences.len()
    }

    fn add(&mut self, phrases: &Phrases, more: &Self) {
        self.in_messages += more.in_messages;
        self.quote(phrases, &more.sentences.join("\n"));
    }

    /// With no count, since a sentence that stands in several places is shown once.
    fn places(&self) -> &'static str {
        match (self.in_notes, self.in_messages) {
            (_, 0) => "in my notes",
            (0, _) => "in our conversations",
            _ => "in my notes and in our conversations",
        }
    }
}

/// The copies that are out of our reach.
fn elsewhere(state: &State) -> &'static str {
    match state.backups.history().made {
        Some(_) => "Backups made before now still hold it, and the chat app keeps its own copy of our messages.",
        None => "The chat app keeps its own copy of our messages.",
    }
}

/// `/forget` with these arguments, which are some words or the answer to a question.
pub async fn answer(state: &State, person: &Caller, arguments: &str) -> ChatMessage {
    let answer = match first_word(arguments) {
        (verdict @ ("yes" | "no"), code) if code.len() == CODE_LETTERS => {
            decide(state, person, code, verdict == "yes").await
        }
        _ => match Phrases::new(&[arguments.to_owned()]) {
            Some(phrases) => offer(state, person, phrases).await.map(|offer| {
                offer.unwrap_or_else(|| "I found those words nowhere. Tell me in your own words what to forget.".into())
            }),
            None => Ok(HOW.into()),
        },
    };
    answer.unwrap_or_else(|why| {
        let failed = ChatMessage::from(format!("I could not finish forgetting that: {why}."));
        if first_word(arguments).0 == "yes" {
            failed.button("Try again", format!("/forget {arguments}"))
        } else {
            failed
        }
    })
}

/// The question, unless nothing is found. What it needs rides on the commit that posts it.
pub async fn offer(state: &State, person: &Caller, phrases: Phrases) -> Result<Option<ChatMessage>, Failure> {
    let (mut in_chat, mut said_in) = (Found::default(), Vec::new());
    for (session, claim) in Scope::of(state, person, None)?.sessions {
        if transcripts::search(state, &session, &claim, &phrases, &mut in_chat).await? {
            said_in.push(session);
        }
    }
    let (scope, sought) = (Scope::of(state, person, Some(&said_in))?, phrases.clone());
    let workspace = state.agents.of(&person.session)?.workspace.try_clone()?;
    let mut found = task::blocking(move || scope.notes.search(&workspace, &sought)).await?;
    found.add(&phrases, &in_chat);
    if found.in_notes + found.in_messages == 0 {
        return Ok(None);
    }
    let (code, mut question) =
        (text::random_code(CODE_LETTERS), ChatMessage::from(format!("I found this {}:", found.places())));
    if found.sentences.len() > SHOWN {
        found.sentences[SHOWN] = "… and more".to_owned();
    }
    question = found.sentences.iter().fold(question, |question, sentence| question.code(sentence));
    question = question.plain(format!("Shall I erase it for good? That cannot be undone. {}", elsewhere(state)));
    question =
        question.button("Forget it", format!("/forget yes {code}")).button("Keep it", format!("/forget no {code}"));
    state.db.defer(|tx| tx.put(&key_of(person), &Request { code, phrases, said_in }));
    Ok(Some(question))
}

async fn decide(state: &State, person: &Caller, code: &str, is_wanted: bool) -> Result<ChatMessage, Failure> {
    let key = key_of(person);
    let Some(request) = state.db.get::<Request>(&key)?.filter(|it| it.code.eq_ignore_ascii_case(code)) else {
        return Ok("That question has been answered, or was for someone else. Tell me again what to forget.".into());
    };
    let mut answer = ChatMessage::from("I will keep it.");
    if is_wanted || request.phrases.is_empty() {
        // One that is running has read the words, and would write them down again.
        let _no_chore = state.chores.pause().await;
        answer = ChatMessage::from(format!("Forgotten. {}", elsewhere(state)));
        if !request.phrases.is_empty() {
            answer = erase(state, person, &request, answer).await?;
        }
        state.db.rewrite()?;
        tracing::info!(audit = "deletion", session = %person.session, "forgot something");
    }
    state.db.defer(|tx| tx.delete::<Request>(&key));
    Ok(answer)
}

/// Adds to `answer` what it has had to leave.
async fn erase(
    state: &State,
    person: &Caller,
    request: &Request,
    mut answer: ChatMessage,
) -> Result<ChatMessage, Failure> {
    let (agent, phrases) = (state.agents.of(&person.session)?, &request.phrases);
    let Scope { sessions, notes } = Scope::of(state, person, Some(&request.said_in))?;
    let own: Vec<_> = sessions.iter().filter(|(_, claim)| claim.is_theirs()).map(|(it, _)| it.clone()).collect();
    for session in &own {
        transcripts::wait_for_turn(state, session).await?;
    }
    // The notes go first, so that no new prompt is made from them.
    let (workspace, sought, places) = (agent.workspace.try_clone()?, phrases.clone(), notes.clone());
    let other_files = task::blocking(move || places.erase(&workspace, &sought)).await??;
    for (session, claim) in &sessions {
        transcripts::erase(state, session, claim, phrases).await?;
    }
    crate::memory::forget_notes(&agent.settings.get(), &own, notes.has_owners);
    if notes.covers(FAMILY_NOTES) {
        state.db.provenance(&SessionKey::new(FAMILY_NOTES)).forget(phrases);
    }
    // What a group has said since its last turn is stored with its next.
    for last in own.iter().filter_map(|session| state.sessions.origin(session).ok()?) {
        state.recent.borrow_mut().forget(&last.address, phrases);
    }
    if Undo::has_copies(&agent.settings.get()) {
        let covers = Box::new(move |path: &str| notes.covers(path));
        agent.tools.undo.erase(Erasure { phrases: phrases.clone(), covers, sessions: own }).await?;
    }
    let typed = state.settings().state_dir.join("chat-history");
    let is_owner = person.rights == Rights::Owner;
    if let Some(kept) = std::fs::read(&typed).ok().filter(|_| is_owner).and_then(|it| phrases.erased_from_file(&it)) {
        disk::write(&typed, disk::PRIVATE, &kept)?;
    }
    state.recent.borrow_mut().forget(&person.address, phrases);

    let mut tx = state.db.begin();
    let jobs = state.scheduler.forget(&mut tx, phrases, &|maker| party::is_same_person(state, person, maker))?;
    state.outbox.forget_details(&mut tx, &person.address, phrases)?;
    state.outbox.forget_buttons(&mut tx, &person.address, phrases)?;
    for (key, other) in state.db.all::<Request>()? {
        if phrases.are_in_bytes(&postcard::to_stdvec(&other.phrases)?) {
            tx.delete::<Request>(&key);
        }
    }
    // Or the model, which was told that nothing is forgotten yet, would ask again.
    tx.record(&person.session, ChatEvent::ForModel(IS_ERASED.to_owned()));
    tx.put(&key_of(person), &Request { code: request.code.clone(), phrases: Phrases::default(), said_in: Vec::new() });
    tx.commit()?;
    if !other_files.is_empty() {
        answer = answer.plain("It also stands in these files, which are not notes, so I have left them:");
        answer = answer.code(&other_files.join("\n"));
    }
    if jobs > 0 {
        answer = answer.plain("A reminder or a job still mentions it.").button("Show them", "/jobs");
    }
    Ok(answer)
}
