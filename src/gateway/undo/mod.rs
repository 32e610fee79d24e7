//! `/undo`: the turns of every agent that changed files or deleted jobs, and taking one back.

mod words;

use std::cmp::Reverse;
use std::error::Error;
use std::rc::Rc;

use super::message::ChatMessage;
use super::state::State;
use crate::types::text::first_word;
use crate::types::{Caller, UnixMs};
use crate::undo::{Doubtful, Occasion, TurnId, Undoable, Undone};
use words::Words;

const PAGE: usize = 5;
const MOST_PAGES: usize = 200;
/// How far back the newest turn that has not been undone is looked for.
const SEARCHED: [usize; 2] = [3, 100];

type Answer = Result<ChatMessage, Box<dyn Error>>;

#[derive(Clone, Copy)]
pub enum Request {
    ShowNewest,
    List {
        page: usize,
    },
    Show(TurnId),
    /// It names its turn, so that running it again after a crash takes back no other.
    Undo(TurnId, Doubtful),
}

impl Request {
    pub fn parse(arguments: &str) -> Option<Self> {
        let (verb, rest) = first_word(arguments);
        match verb.to_lowercase().as_str() {
            "" => Some(Self::ShowNewest),
            "list" | "earlier" => Some(Self::List { page: rest.parse().unwrap_or(1).clamp(1, MOST_PAGES) }),
            "show" => TurnId::parse(rest).map(Self::Show),
            "yes" => TurnId::parse(rest).map(|id| Self::Undo(id, Doubtful::Leave)),
            "all" => TurnId::parse(rest).map(|id| Self::Undo(id, Doubtful::Undo)),
            _ => None,
        }
    }
}

pub async fn answer(state: &State, reader: &Caller, request: Request) -> ChatMessage {
    let words = Words { reader: Some(&reader.session), zone: &state.settings().timezone };
    let answer = match request {
        Request::ShowNewest => match newest(state, &|_| true).await {
            Ok(Some(turn)) => Ok(words.offer(&turn)),
            Ok(None) => list(state, &words, 1).await,
            Err(error) => Err(error),
        },
        Request::List { page } => list(state, &words, page).await,
        Request::Show(id) => show(state, &words, id).await,
        Request::Undo(id, doubtful) => undo(state, id, doubtful).await,
    };
    answer.unwrap_or_else(|error| format!("I could not do that: {error}.").into())
}

/// What the model offers: the newest turn of its own conversation, if that has one.
pub async fn offer(state: &State, caller: &Caller) -> Result<Option<ChatMessage>, Box<dyn Error>> {
    let is_own =
        |occasion: &Occasion| matches!(occasion, Occasion::Message { session, .. } if *session == caller.session);
    let turn = match newest(state, &is_own).await? {
        None => newest(state, &|_| true).await?,
        own => own,
    };
    Ok(turn.map(|turn| Words { reader: Some(&caller.session), zone: &state.settings().timezone }.offer(&turn)))
}

/// Tells the owners what the agents' copies have to report. Never ends.
pub async fn tell_owners(state: Rc<State>) {
    let Some(mut notices) = state.agents.take_undo_notices() else { return };
    while let Some((notice, _receipt)) = notices.recv().await {
        let message = Words { reader: None, zone: &state.settings().timezone }.notice(&notice);
        state.db.commit_or_defer(|tx| state.outbox.say_to_all(tx, &state.outbox.audience(None), message));
    }
}

/// A watcher may write a note to itself every minute, which is never what an owner means.
async fn newest(state: &State, is_wanted: &dyn Fn(&Occasion) -> bool) -> Result<Option<Undoable>, Box<dyn Error>> {
    let is_it = |it: &Undoable| {
        !it.is_undone && !matches!(it.turn.occasion, Occasion::Watcher(_)) && is_wanted(&it.turn.occasion)
    };
    for most in SEARCHED {
        if let Some(turn) = turns(state, most).await?.into_iter().find(is_it) {
            return Ok(Some(turn));
        }
    }
    Ok(None)
}

/// Newest first. One agent's turns keep their order, whatever its clock said.
async fn turns(state: &State, most: usize) -> Result<Vec<Undoable>, Box<dyn Error>> {
    let mut all = Vec::new();
    for undo in state.agents.undo_of_each() {
        let mut latest = UnixMs(i64::MAX);
        for turn in undo.turns(most).await? {
            latest = latest.min(turn.at);
            all.push((latest, turn));
        }
    }
    all.sort_by_key(|(at, _)| Reverse(*at));
    Ok(all.into_iter().take(most).map(|(_, turn)| turn).collect())
}

async fn list(state: &State, words: &Words<'_>, page: usize) -> Answer {
    let turns = turns(state, page * PAGE + 1).await?;
    let next_page = (turns.len() > page * PAGE).then_some(page + 1);
    Ok(words.list((1..).zip(&turns).skip((page - 1) * PAGE).take(PAGE).collect(), next_page))
}

async fn show(state: &State, words: &Words<'_>, id: TurnId) -> Answer {
    for undo in state.agents.undo_of_each() {
        if let Some(turn) = undo.turn(id).await? {
            return Ok(words.offer(&turn));
        }
    }
    Ok(words::gone())
}

async fn undo(state: &State, id: TurnId, doubtful: Doubtful) -> Answer {
    let mut undone: Option<Undone> = None;
    for undo in state.agents.undo_of_each() {
        if undone.is_none() {
            undone = undo.undo(id, doubtful).await?;
        }
    }
    Ok(undone.map_or_else(words::gone, |undone| words::done(id, &undone)))
}
