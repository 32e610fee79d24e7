//! What is a person's to forget.

use super::notes::Notes;
use crate::gateway::party::{self, Person};
use crate::gateway::state::State;
use crate::schedule::Job;
use crate::store::StoreError;
use crate::tools::{FAMILY_NOTES, notes_folder};
use crate::types::{Caller, Place, Rights, Role, SessionKey, SessionKind};

#[derive(Clone, PartialEq)]
pub enum Claim {
    Whole,
    /// A group: all but other people's messages, if the person has said it there. With their id there, in small letters.
    OwnPart(String),
    /// Someone else's: only the copies of notes in its prompt, and what was recalled into it.
    Copies,
}

impl Claim {
    pub fn is_theirs(&self) -> bool {
        *self != Self::Copies
    }
}

pub struct Scope {
    pub sessions: Vec<(SessionKey, Claim)>,
    pub notes: Notes,
}

impl Scope {
    /// `said_in` are the conversations in which they have said it. Until that is known, every group may be one.
    pub fn of(state: &State, person: &Caller, said_in: Option<&[SessionKey]>) -> Result<Self, StoreError> {
        let (mut all, mut jobs) = (state.db.sessions()?, Vec::new());
        all.retain(|session| session.agent() == person.session.agent());
        state.db.each(&mut |job: Job| jobs.push((job.caller().session, job.maker)))?;
        let (own, mut sessions, mut folders) = (Person::of(state, person), Vec::new(), Vec::new());
        for session in all.iter().filter(|session| session.depth() == 0) {
            let maker = || jobs.iter().find(|(own, _)| own == session).map(|(_, maker)| maker.clone());
            let last = state.sessions.origin(session)?.or_else(maker);
            let is_party = own.as_ref().is_some_and(|own| own.has(state, session));
            let claim = match (session.kind(), &last) {
                (SessionKind::Group, _) => {
                    let here = (party::audience(session) == party::audience(&person.session)).then_some(&person.sender);
                    let id = here.map(|it| it.id.to_lowercase()).or_else(|| Some(own.as_ref()?.as_member(session)?.id));
                    id.filter(|_| said_in.is_none_or(|it| it.contains(session))).map_or(Claim::Copies, Claim::OwnPart)
                }
                _ if *session == person.session => Claim::Whole,
                (_, Some(last)) if last.rights > person.rights => Claim::Copies,
                _ if is_party => Claim::Whole,
                // Also what no search finds, such as a program's conversation.
                (_, Some(last)) if party::is_same_person(state, person, last) => Claim::Whole,
                // What is left of a job that is gone.
                (SessionKind::Job | SessionKind::SharedByJobs, None) if person.rights == Rights::Owner => Claim::Whole,
                _ => Claim::Copies,
            };
            if claim.is_theirs() && last.is_some_and(|last| last.rights == Rights::Guest) {
                folders.push(notes_folder(session));
            }
            let helpers = all.iter().filter(|other| other.descends_from(session));
            sessions.extend([session].into_iter().chain(helpers).map(|session| (session.clone(), claim.clone())));
        }
        if said_in.is_some_and(|it| !it.is_empty()) && state.access.role_of(person) >= Role::Family {
            folders.push(FAMILY_NOTES.to_owned());
        }
        if (person.rights, person.place) == (Rights::Guest, Place::Private) {
            folders.push(notes_folder(&person.session));
        }
        folders.sort();
        folders.dedup();
        Ok(Self { sessions, notes: Notes { folders, has_owners: person.rights == Rights::Owner } })
    }
}
