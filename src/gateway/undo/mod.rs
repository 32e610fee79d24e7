//! `/undo`: the turns of every agent that changed files or deleted jobs, and taking one back.

mod privacy;
mod words;

use std::cmp::Reverse;
use std::error::Error;
use std::rc::Rc;

use super::message::ChatMessage;
use super::scheduler::Deletion;
use super::state::State;
use crate::types::text::first_word;
use crate::types::{Caller, UnixMs};
use crate::undo::{Doubtful, Occasion, Summary, TurnId, Undoable, Undone};
use words::Words;

const PAGE: usize = 5;
const MOST_PAGES: usize = 200;
/// How far back the newest turn that has not been undone is looked for.
const SEARCHED: [usize; 2] = [3, 100];

type Answer = Result<ChatMessage, Box<dyn Error>>;

/// All that one turn did which can be taken back.
struct Work {
    files: Undoable,
    /// The names of those that it deleted.
    jobs: Vec<String>,
}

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
        Request::Show(id) => find(state, id).await.map(|work| work.map_or_else(words::gone, |it| words.offer(&it))),
        Request::Undo(id, doubtful) => undo(state, reader, id, doubtful).await,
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
    while let Some((mut notice, _receipt)) = notices.recv().await {
        privacy::leave_out_names(&state, &mut notice);
        let message = Words { reader: None, zone: &state.settings().timezone }.notice(&notice);
        state.db.commit_or_defer(|tx| state.outbox.say_to_all(tx, &state.outbox.audience(None), message));
    }
}

/// A watcher may write a note to itself every minute, and notes are tidied unseen. An owner means neither.
async fn newest(state: &State, is_wanted: &dyn Fn(&Occasion) -> bool) -> Result<Option<Work>, Box<dyn Error>> {
    let is_it = |Work { files: it, .. }: &Work| {
        !it.is_undone
            && !matches!(it.turn.occasion, Occasion::Watcher(_) | Occasion::Tidying)
            && is_wanted(&it.turn.occasion)
    };
    for most in SEARCHED {
        if let Some(turn) = turns(state, most).await?.into_iter().find(is_it) {
            return Ok(Some(turn));
        }
    }
    Ok(None)
}

/// Newest first. One agent's turns keep their order, whatever its clock said.
async fn turns(state: &State, most: usize) -> Result<Vec<Work>, Box<dyn Error>> {
    let mut all = Vec::new();
    for undo in state.agents.undo_of_each() {
        let mut latest = UnixMs(i64::MAX);
        for files in undo.turns(most + privacy::spare_turns(state)).await? {
            latest = latest.min(files.at);
            all.push((latest, Work { files, jobs: Vec::new() }));
        }
    }
    state.scheduler.deletions()?.into_iter().for_each(|deletion| add_job(&mut all, deletion));
    all.retain_mut(|(_, work)| privacy::may_show(state, work));
    all.sort_by_key(|(at, _)| Reverse(*at));
    Ok(all.into_iter().take(most).map(|(_, turn)| turn).collect())
}

fn add_job(turns: &mut Vec<(UnixMs, Work)>, Deletion { name, at, by: turn, .. }: Deletion) {
    match turns.iter_mut().find(|(_, work)| work.files.turn.id == turn.id) {
        Some((_, work)) => work.jobs.push(name),
        None => {
            let files = Undoable { turn, at, summary: Summary::default(), is_undone: false, is_running: false };
            turns.push((at, Work { files, jobs: vec![name] }));
        }
    }
}

async fn find(state: &State, id: TurnId) -> Result<Option<Work>, Box<dyn Error>> {
    let mut found = Vec::new();
    for undo in state.agents.undo_of_each() {
        found.extend(undo.turn(id).await?.map(|files| (files.at, Work { files, jobs: Vec::new() })));
    }
    deleted_by(state, id)?.into_iter().for_each(|deletion| add_job(&mut found, deletion));
    found.retain_mut(|(_, work)| privacy::may_show(state, work));
    Ok(found.pop().map(|(_, work)| work))
}

fn deleted_by(state: &State, id: TurnId) -> Result<Vec<Deletion>, Box<dyn Error>> {
    Ok(state.scheduler.deletions()?.into_iter().filter(|deletion| deletion.by.id == id).collect())
}

async fn list(state: &State, words: &Words<'_>, page: usize) -> Answer {
    let turns = turns(state, page * PAGE + 1).await?;
    let next_page = (turns.len() > page * PAGE).then_some(page + 1);
    Ok(words.list((1..).zip(&turns).skip((page - 1) * PAGE).take(PAGE).collect(), next_page))
}

async fn undo(state: &State, caller: &Caller, id: TurnId, doubtful: Doubtful) -> Answer {
    let mut files: Option<Undone> = None;
    for undo in state.agents.undo_of_each() {
        if files.is_none() {
            files = undo.undo(id, doubtful).await?;
        }
    }
    let mut jobs = Vec::new();
    for Deletion { job, name, .. } in deleted_by(state, id)? {
        let mut tx = state.db.begin();
        state.scheduler.bring_back(&mut tx, caller, job)?;
        tx.commit()?;
        jobs.push(name);
    }
    Ok(if files.is_none() && jobs.is_empty() {
        words::gone()
    } else {
        words::done(id, &files.unwrap_or_default(), &jobs)
    })
}
