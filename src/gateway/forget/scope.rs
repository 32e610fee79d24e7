//! What is a person's to forget.

use super::notes::Notes;
use crate::gateway::state::State;
use crate::schedule::Job;
use crate::store::StoreError;
use crate::tools::{FAMILY_NOTES, notes_folder};
use crate::types::{Caller, Place, Rights, Role, SessionKey, SessionKind};

#[derive(Clone, Copy, PartialEq)]
pub enum Claim {
    Whole,
    /// A group: all but other people's messages, if the person has said it there.
    OwnPart,
    /// Someone else's: only the copies of notes in its prompt, and what was recalled into it.
    Copies,
}

impl Claim {
    pub fn is_theirs(self) -> bool {
        self != Self::Copies
    }
}

pub struct Scope {
    pub sessions: Vec<(SessionKey, Claim)>,
    pub notes: Notes,
}

/// In a group, only what they did in that group counts, so that nothing private is shown there.
pub fn is_same_person(state: &State, person: &Caller, other: &Caller) -> bool {
    let is_same_id =
        (person.address.channel.service(), &person.sender.id) == (other.address.channel.service(), &other.sender.id);
    if person.place == Place::Group || other.place == Place::Group {
        return is_same_id && (person.place == Place::Private || person.address.chat == other.address.chat);
    }
    let home = |it: &Caller| state.settings().session.private_key(&it.address, it.rights);
    // Whoever is at the terminal is any owner, unless there is only one.
    let is_console =
        other.address.channel.is_console() || person.address.channel.is_console() && state.access.owners().len() == 1;
    let are_owners = (person.rights, other.rights) == (Rights::Owner, Rights::Owner);
    person.rights >= other.rights && (is_same_id || home(person) == home(other)) || are_owners && is_console
}

impl Scope {
    /// `said_in` are the conversations in which they have said it. Until that is known, every group may be one.
    pub fn of(state: &State, person: &Caller, said_in: Option<&[SessionKey]>) -> Result<Self, StoreError> {
        let (mut all, mut jobs) = (state.db.sessions()?, Vec::new());
        all.retain(|session| session.agent() == person.session.agent());
        state.db.each(&mut |job: Job| jobs.push((job.caller().session, job.maker)))?;
        let (mut sessions, mut folders) = (Vec::new(), Vec::new());
        for session in all.iter().filter(|session| session.depth() == 0) {
            let maker = || jobs.iter().find(|(own, _)| own == session).map(|(_, maker)| maker.clone());
            let last = state.sessions.origin(session)?.or_else(maker);
            let claim = match (session.kind(), &last) {
                (SessionKind::Group, _) => {
                    let is_here = session.without_group_topic() == person.session.without_group_topic();
                    let is_near = last
                        .as_ref()
                        .is_some_and(|it| it.address.channel.service() == person.address.channel.service());
                    let may_be = is_here || person.place == Place::Private && is_near;
                    if may_be && said_in.is_none_or(|it| it.contains(session)) { Claim::OwnPart } else { Claim::Copies }
                }
                _ if *session == person.session => Claim::Whole,
                (_, Some(last)) if is_same_person(state, person, last) => Claim::Whole,
                // What is left of a job that is gone.
                (SessionKind::Job | SessionKind::SharedByJobs, None) if person.rights == Rights::Owner => Claim::Whole,
                _ => Claim::Copies,
            };
            if claim.is_theirs() && last.is_some_and(|last| last.rights == Rights::Guest) {
                folders.push(notes_folder(session));
            }
            let helpers = all.iter().filter(|other| other.descends_from(session));
            sessions.extend([session].into_iter().chain(helpers).map(|session| (session.clone(), claim)));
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
